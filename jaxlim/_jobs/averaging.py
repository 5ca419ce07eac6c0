"""The weighted mean of independent runs, for each kind of result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxlim._results.status import ON_BOUND, Status

# The part of an end's error that runs have in common, as they interpolate between the same values.
# Against exact ends, six means of 40 to 60 runs were off by 0.06 to 0.8 of one run's error.
_SHARED_BY_ENDS = 0.5
_IN_ALL_RUNS = int(ON_BOUND)


class _Mean:
    """``shared`` is the fraction of a run's error that more runs do not reduce."""

    def __init__(self, runs: list[Any], shared: float) -> None:
        self.runs, self.shared = runs, shared
        self._toys = np.array([max(run.toys, 1) for run in runs], float)

    def _weighted(self, values: Any) -> tuple[np.ndarray, np.ndarray]:
        """A run has no weight where it has no value."""
        values = np.asarray(values, float)
        weights = self._toys.reshape(-1, *[1] * (values.ndim - 1)) * ~np.isnan(values)
        return weights / weights.sum(0), np.where(np.isnan(values), 0, values)

    def value(self, values: Any) -> Any:
        weights, known = self._weighted(values)
        # What all runs agree on, such as a bound, stays exactly as it is.
        return np.where((known == values[0]).all(0), values[0], (weights * known).sum(0))[()]

    def error(self, errors: Any, shared: float = 0.0) -> Any:
        weights, errors = self._weighted(errors)
        parts, common = weights * errors, max(shared, self.shared) ** 2
        return np.sqrt((1 - common) * (parts**2).sum(0) + common * parts.sum(0) ** 2)

    def log_value(self, name: str) -> Any:
        """Of the mean, for probabilities that may lie below the smallest float."""
        logs = np.array(self.of(f"log_{name}"))
        top = np.nan_to_num(logs.max())
        return top + np.log(self.value(np.exp(logs - top)))

    def of(self, name: str) -> list[Any]:
        return [getattr(run, name) for run in self.runs]

    def with_error(self, name: str, shared: float = 0.0) -> dict[str, Any]:
        error = f"{name}_error"
        return {name: self.value(self.of(name)), error: self.error(self.of(error), shared)}


def _pvalue(mean: _Mean) -> dict[str, Any]:
    return {"log_value": mean.log_value("value"), "error": mean.error(mean.of("error"))}


def _cls_value(mean: _Mean) -> dict[str, Any]:
    tails = {f"log_{name}": mean.log_value(name) for name in ("clsb", "clb")}
    return _pvalue(mean) | tails | mean.with_error("expected")


def _interval(mean: _Mean) -> dict[str, Any]:
    """Gaps are those of the largest run, which comes first."""
    ends = np.column_stack([mean.of("lower"), mean.of("upper")])
    if (np.isfinite(ends) != np.isfinite(ends[0])).any() or len(set(mean.of("empty"))) > 1:
        raise ValueError(
            "the runs disagree on whether the interval is empty or open: use more toys"
        )
    (lower, upper), pieces = mean.value(ends), mean.runs[0].pieces
    error = mean.error(mean.of("error"), _SHARED_BY_ENDS)
    fields = {"lower": lower, "upper": upper, "_error": error}
    if len(pieces) > 1:
        gaps = pieces.ravel()[1:-1].reshape(-1, 2)
        gaps = gaps[(gaps[:, 0] >= lower) & (gaps[:, 1] <= upper)]
        pieces = np.concatenate([[lower], gaps.ravel(), [upper]]).reshape(-1, 2)
    has_gaps = len(pieces) > 1
    return fields | {"_pieces": pieces if has_gaps else None, "piece_count": np.int64(len(pieces))}


def _cls_limit(mean: _Mean) -> dict[str, Any]:
    return _interval(mean) | mean.with_error("expected", _SHARED_BY_ENDS)


def _on_axes(region: Any, name: str, axes: list[Any]) -> np.ndarray:
    from scipy.interpolate import interpn

    values = getattr(region, name)
    if all(np.array_equal(a, b.values) for a, b in zip(region.axes, axes, strict=True)):
        return values
    nodes = [axis.position(axis.values) for axis in region._axes]
    places = np.stack(np.meshgrid(*(a.position(a.values) for a in axes), indexing="ij"), axis=-1)
    levels = values.reshape(-1, *region.statistic.shape)
    moved = [interpn(nodes, each, places, bounds_error=False) for each in levels]
    return np.reshape(moved, values.shape[: -len(axes)] + places.shape[:-1])


def _region(mean: _Mean) -> dict[str, Any]:
    """On the axes of the largest run."""

    def maps(name: str) -> list[np.ndarray]:
        return [_on_axes(run, name, mean.runs[0]._axes) for run in mean.runs]

    errors = ("critical_error", "pvalue_error")
    fields = {name: mean.value(maps(name)) for name in ("_excess", "critical", "pvalue")}
    return fields | {name: mean.error(maps(name)) for name in errors}


def _coverage(mean: _Mean) -> dict[str, Any]:
    means = {}
    for name in set.intersection(*map(set, mean.of("_means"))):
        values, errors = zip(*(each[name] for each in mean.of("_means")), strict=True)
        means[name] = np.stack([mean.value(values), mean.error(errors)])
    # The probability of a failure is a part of the error that more toys do not reduce.
    failed = mean.value(mean.of("failed"))
    noise = [np.maximum(run.error - run.failed, 0) for run in mean.runs]
    fields = {"value": mean.value(mean.of("value")), "error": mean.error(noise) + failed}
    return fields | mean.with_error("power") | {"failed": failed, "_means": means}


_RULES: dict[str, Callable[[_Mean], dict[str, Any]]] = {
    "PValue": _pvalue,
    "CLsValue": _cls_value,
    "Interval": _interval,
    "CLsLimit": _cls_limit,
    "Region": _region,
    "Coverage": _coverage,
}


def can_average(result: Any) -> bool:
    return type(result).__name__ in _RULES


def averaged(runs: list[Any], is_biased: bool) -> Any:
    """The error of runs that are all biased alike does not fall."""
    first = runs[0]
    totals = {
        name: sum(getattr(run, name) for run in runs)
        for name in ("toys", "failed_toys")
        if name in vars(first)
    }
    # Failed fits weigh as much as the noise when they number the root of the toys.
    doubt = max(getattr(run, "failed_toys", 0) / max(run.toys, 1) ** 0.5 for run in runs)
    with np.errstate(all="ignore"):
        fields = _RULES[type(first).__name__](_Mean(runs, min(max(doubt, is_biased), 1.0)))
    codes = np.array([run._status for run in runs])
    status = np.bitwise_or.reduce(codes) & ~(_IN_ALL_RUNS | int(Status.GAPS))
    status |= np.bitwise_and.reduce(codes) & _IN_ALL_RUNS
    status |= int(Status.GAPS) * (fields.get("piece_count", 0) > 1)
    merged = object.__new__(type(first))
    vars(merged).update(vars(first) | fields | totals, _status=status)
    return merged
