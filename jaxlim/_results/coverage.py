"""The result of a study of coverage."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric
from jaxlim._options import checks_options
from jaxlim._results.formatting import percent, quote
from jaxlim._results.status import Result, Status


class _Later:
    """Computes means on request. It holds the model and the method, which no file does."""

    def __init__(self, compute: Callable[[str], dict[str, Numeric]] | None = None) -> None:
        self.compute = compute

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Later, ()


def _mean(name: str, row: int, text: str) -> Any:
    return property(lambda self: self._read(name)[row], doc=text)


class Coverage(Result):
    """How a method behaves at each point of ``truth``, whose arrays have the shape of the grid.

    ``value`` is the probability of a result that holds the truth. ``failed`` is that of a failure,
    which counts as a miss and is added to ``error``. ``power`` is the probability to exclude each
    of the values ``against``, which add their axes to those of the grid.

    >>> found = jl.coverage(jl.profile.interval, jl.models.gaussian(), {"mu": 1}, "mu", cl=0.9)
    >>> found
    coverage of mu: 0.9000 at 90 % CL
    """

    __slots__ = ("_later",)  # So that it is no part of the pytree.
    _static = ("pois", "method", "_discrete")

    def __init__(
        self,
        value: Numeric,
        *,
        error: Numeric,
        failed: Numeric,
        power: Numeric,
        power_error: Numeric,
        truth: dict[str, Numeric],
        against: dict[str, Numeric],
        pois: tuple[str, ...],
        discrete: tuple[str, ...],
        cl: Numeric,
        status: Numeric,
        method: str,
        toys: Numeric,
        means: dict[str, Numeric],
        later: Callable[[str], dict[str, Numeric]] | None = None,
    ) -> None:
        """Each of the ``means`` has a first axis for its value and its error."""
        self.value, self.error, self.failed = value, error, failed
        self.power, self.power_error, self.against = power, power_error, against
        self.truth, self.pois, self._discrete, self.cl = truth, pois, discrete, cl
        self._status, self.method, self.toys = status, method, toys
        self._means, self._later = means, _Later(later)

    mean_length = _mean("mean_length", 0, "Without the gaps; an empty interval has length 0.")
    mean_length_error = _mean("mean_length", 1, "The numerical error of `mean_length`.")
    mean_lower = _mean("mean_lower", 0, "The mean lower end of the intervals that are not empty.")
    mean_upper = _mean("mean_upper", 0, "The mean upper end of the intervals that are not empty.")
    empty = _mean("empty", 0, "The probability that no value is accepted.")
    empty_error = _mean("empty", 1, "The numerical error of `empty`.")
    bias = _mean("bias", 0, "The mean estimate less the truth; for a region, along a last axis.")
    bias_error = _mean("bias", 1, "The numerical error of `bias`.")

    @checks_options
    def save(self, path: str | os.PathLike[str], *, lengths: bool = True) -> None:
        """Write a JSON file for `jl.load`, with the means that were not yet read.

        Those need an interval for each data set: ``lengths=False`` leaves them out.
        """
        super().save(path)  # First what there is, in case the rest is interrupted.
        missing = [name for name in ("empty", "bias") if name not in self._means]
        if lengths and missing and self._compute:
            for name in missing:
                self._read(name)
            super().save(path)

    @property
    def _compute(self) -> Callable[[str], dict[str, Numeric]] | None:
        return getattr(self, "_later", _Later()).compute

    def _read(self, name: str) -> Numeric:
        if len(self.pois) > 1 and name.startswith("mean_"):
            raise AttributeError(f"a region has no {name}: study each parameter's interval")
        if name not in self._means:
            if (compute := self._compute) is None:
                raise AttributeError(
                    f"this result was stored or merged without its {name}: give jl.coverage "
                    "lengths=True"
                )
            self._means = (
                {name: np.full((2, *np.shape(self.value)), np.nan)} | compute(name) | self._means
            )
        return self._means[name]

    @property
    def min(self) -> float:
        """The lowest coverage on the grid."""
        return float(np.min(self.value))

    @property
    def mean(self) -> float:
        """The mean coverage of the grid's points."""
        return float(np.mean(self.value))

    @property
    def worst(self) -> dict[str, float]:
        """The true point of the lowest coverage."""
        return {name: float(np.ravel(x)[np.argmin(self.value)]) for name, x in self.truth.items()}

    @checks_options
    def average(self, priors: Mapping[str, Any] | None = None) -> float:
        """The Bayesian coverage: the integral over the grid, with priors normalised on it.

        A prior is a distribution or a log-density, and is flat by default. Each axis of the grid
        must belong to one parameter.

        >>> model, truth = jl.models.poisson(), {"s": np.linspace(0, 12, 400)}
        >>> found = jl.coverage(jl.profile.interval, model, truth, "s", cl=0.9)
        >>> print(f"{found.average({'s': jl.Exponential(1.0)}):.2f}")
        0.93
        """
        weights, owners = np.ones(np.shape(self.value)), set[int]()
        for name in (priors or {}).keys() - self.truth.keys():
            raise ValueError(f"{name!r} has a prior, but the truth has {list(self.truth)[:20]}")
        for name, x in self.truth.items():
            axes = {axis for axis in range(np.ndim(x)) if np.ptp(x, axis=axis).any()}
            if len(axes) > 1 or axes & owners:
                raise ValueError(
                    f"{name!r} has no axis of its own, so the truth is no grid to integrate over: "
                    "for points drawn from a prior, use .mean"
                )
            owners |= axes
            for axis in axes:
                weights = weights * _density((priors or {}).get(name, "flat"), name, x)
                weights = weights * (1.0 if name in self._discrete else _widths(x, axis))
        if not 0 < weights.sum() < np.inf:
            raise ValueError("the priors must be finite on the grid, and not 0 all over it")
        return float(np.sum(weights * self.value, where=weights > 0) / weights.sum())

    def _summary(self) -> str:
        head, level = f"coverage of {', '.join(self.pois)}:", f"at {percent(float(self.cl))} CL"
        error = float(np.max(self.error))
        resolution = min(max(0.5 * error, 2e-3 * (1 - float(self.cl))), 0.01)
        source = f", from {self.toys:,} toys" * bool(self.toys)
        notes = f" (+- {error:.2g}{source})" if source or 0.5 * error >= resolution / 10 else ""
        if np.max(self.failed) > 0:
            notes += f"; up to {np.max(self.failed):.2g} of the results fail and count as misses"
        if self.is_single:
            return f"{head} {quote(float(self.value), resolution)} {level}{notes}"
        varied = [name for name, x in self.truth.items() if np.ptp(x)][:4]
        place = " at " * bool(varied) + ", ".join(f"{n} = {self.worst[n]:.4g}" for n in varied)
        return (
            f"{head} mean {quote(self.mean, resolution)}, lowest {quote(self.min, resolution)}"
            f"{place}, over {np.size(self.value):,} points {level}{notes}"
        )

    def __repr__(self) -> str:
        status = Status(int(np.bitwise_or.reduce(np.ravel(self._status)))) & ~Status.TOYS_FAILED
        return "\n  ".join([self._summary(), *status.describe()])


def _density(prior: Any, name: str, x: np.ndarray) -> Numeric:
    if isinstance(prior, str) and prior == "flat":
        return 1.0
    if not callable(log_density := getattr(prior, "log_prob", prior)):
        raise TypeError(f"the prior of {name!r} must be 'flat', a distribution or a log-density")
    values = np.asarray(log_density(x))
    with np.errstate(invalid="ignore"):
        return np.exp(values - values.max())


def _widths(x: np.ndarray, axis: int) -> np.ndarray:
    """The weights of the trapezoidal rule, for values in any order."""
    order = np.argsort(x, axis=axis)
    steps = np.moveaxis(np.diff(np.take_along_axis(x, order, axis), axis=axis), axis, 0)
    steps = np.pad(steps, [(1, 1)] + [(0, 0)] * (x.ndim - 1))
    widths = np.moveaxis(steps[:-1] + steps[1:], 0, axis) / 2
    return np.take_along_axis(widths, np.argsort(order, axis=axis), axis)
