"""The columns of each kind of result."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from jaxlim._arrays import Numeric
from jaxlim._results.average import Average
from jaxlim._results.belt import Belt
from jaxlim._results.cls import BAND, CLsLimit, CLsValue
from jaxlim._results.coverage import Coverage
from jaxlim._results.fits import Fit, Scan
from jaxlim._results.impacts import Impacts
from jaxlim._results.interval import Interval
from jaxlim._results.posterior import Posterior
from jaxlim._results.pvalue import PValue
from jaxlim._results.region import Region
from jaxlim._results.sensitivity import Sensitivity


class Columns(NamedTuple):
    """Arrays that broadcast to the shape of the batch, followed by ``depth`` more axes."""

    keys: dict[str, Numeric]  # What tells the rows apart.
    values: dict[str, Numeric]
    depth: int = 0

    def adding(self, **values: Numeric) -> "Columns":
        return self._replace(values=self.values | values)


@functools.singledispatch
def columns_of(result: Any) -> Columns:
    raise TypeError(f"a {type(result).__name__} is not a result that can be exported")


def _fields(result: Any, *names: str) -> dict[str, Numeric]:
    return {name: getattr(result, name) for name in names}


def _toys(result: Any) -> dict[str, Numeric]:
    return _fields(result, "toys") if np.any(result.toys) else {}


def _band(values: Numeric, errors: Numeric) -> dict[str, Numeric]:
    columns = {name: values[..., i] for i, name in enumerate(BAND)}
    return columns | {f"{n}_error": errors[..., i] for i, n in enumerate(BAND) if np.any(errors)}


def _elements(name: str, values: Numeric, leading: int) -> dict[str, Numeric]:
    """A column for each element of a vector parameter."""
    values = np.asarray(values)
    return {
        name + (str(list(index)) if index else ""): values[(..., *index)]
        for index in np.ndindex(values.shape[leading:])
    }


def _pieces(result: Interval) -> np.ndarray:
    """As text, where there are gaps."""
    counts = np.asarray(result.piece_count)
    texts, pieces = np.full(counts.shape, "", object), np.asarray(result.pieces)
    for index in map(tuple, np.argwhere(counts > 1)):
        texts[index] = " and ".join(map(str, pieces[index][: counts[index]].tolist()))
    return texts


@columns_of.register
def _interval(result: Interval) -> Columns:
    values = {"parameter": result.poi} | _fields(result, "lower", "upper", "estimate", "cl")
    values |= {"lower_error": result.error[..., 0], "upper_error": result.error[..., 1]}
    values |= {"empty": result.empty, "pieces": _pieces(result)}
    return Columns({}, values | _toys(result))


@columns_of.register
def _cls_limit(result: CLsLimit) -> Columns:
    return _interval(result).adding(**_band(result.expected, result.expected_error))


@columns_of.register
def _pvalue(result: PValue) -> Columns:
    values = {"pvalue": result.value, "pvalue_error": result.error}
    return Columns({}, values | _fields(result, "sigma", "statistic") | _toys(result))


@columns_of.register
def _cls_value(result: CLsValue) -> Columns:
    values = _pvalue(result).values | _fields(result, "clsb", "clb")
    if result.symbol == "CLs":  # A ratio of tails is no p-value, and has no Gaussian equivalent.
        values = {k.replace("pvalue", "cls"): v for k, v in values.items() if k != "sigma"}
    return Columns({}, values | _band(result.expected, result.expected_error))


@columns_of.register
def _sensitivity(result: Sensitivity) -> Columns:
    values = {"parameter": result.poi, "quantity": result.quantity}
    values |= _band(result.expected, result.expected_error)
    values |= {"mean": result.mean, "mean_error": result.error}
    return Columns({}, values | _fields(result, "cl", "empty_rate") | _toys(result))


@columns_of.register
def _average(result: Average) -> Columns:
    return Columns({}, _fields(result, "value", "minus", "plus", "chi2", "count"))


@columns_of.register
def _fit(result: Fit) -> Columns:
    def in_order(values: dict[str, Numeric]) -> np.ndarray:
        named: dict[str, Numeric] = {}
        for name, value in values.items():
            named |= _elements(name, value, np.ndim(result.ok))
        return np.stack([named[name] for name in result.names], axis=-1)

    values = {"value": in_order(result.params), "error": in_order(result.errors)}
    return Columns({"parameter": np.array(result.names, object)}, values, 1)


@columns_of.register
def _impacts(result: Impacts) -> Columns:
    values = {name: column.to_numpy() for name, column in result.to_pandas().items()}
    return Columns({"parameter": np.array(result.names, object)}, values, 1)


@columns_of.register
def _scan(result: Scan) -> Columns:
    values = {"statistic": result.statistic}
    for prefix, group in ("profiled", result.params), ("slope", result.slopes or {}):
        for whole, array in group.items():
            elements = _elements(whole, array, np.ndim(result.statistic))
            values |= {f"{prefix}_{n}": v for n, v in elements.items() if n != result.poi}
    return Columns({result.poi: result.grid}, values, 1)


@columns_of.register
def _belt(result: Belt) -> Columns:
    critical, values = np.asarray(result.critical), _fields(result, "critical")
    if critical.ndim > np.ndim(result.grid):
        values = {"critical_lower": critical[..., 0], "critical_upper": critical[..., 1]}
    if not np.isnan([result.lower, result.upper]).all():
        values |= _fields(result, "lower", "upper")
    return Columns({result.poi: result.grid}, values | _fields(result, "cl"), 1)


@columns_of.register
def _region(result: Region) -> Columns:
    keys = dict(zip(result.pois, np.meshgrid(*result.axes, indexing="ij"), strict=True))
    values = _fields(result, "statistic", "critical", "critical_error", "pvalue", "pvalue_error")
    values["inside"] = result._excess < 0
    if not np.ndim(result.cl):
        return Columns(keys, values | {"cl": result.cl}, len(keys))
    levels = np.reshape(result.cl, (-1,) + (1,) * len(keys))
    return Columns({"cl_" if "cl" in keys else "cl": levels} | keys, values, len(keys) + 1)


@columns_of.register
def _posterior(result: Posterior) -> Columns:
    x = np.unique(result.quantile(ndtr(np.linspace(-4, 4, 201))))
    return Columns({result.poi: x}, {"density": result.density(x), "cdf": result.cdf(x)}, 1)


@columns_of.register
def _coverage(result: Coverage) -> Columns:
    batch = np.ndim(result.value)
    keys: dict[str, Numeric] = {}
    for name, value in result.truth.items():
        keys |= _elements(name, value, batch)
    values = {"coverage": result.value, "coverage_error": result.error}
    values |= _fields(result, "failed", "cl")
    # Only the means that are at hand: the others take an interval for every data set.
    for name, (mean, error) in result._means.items():
        values |= _elements(name, mean, batch) | _elements(f"{name}_error", error, batch)
    if not np.size(result.power):
        return Columns(keys, values)
    depth = np.ndim(result.power) - batch
    keys, values = ({k: with_axes(v, depth) for k, v in part.items()} for part in (keys, values))
    keys |= {f"against_{name}": value for name, value in result.against.items()}
    return Columns(keys, values | _fields(result, "power", "power_error"), depth)


def with_axes(values: Numeric, count: int) -> np.ndarray:
    """With more axes at the end."""
    return np.reshape(values, np.shape(values) + (1,) * count)
