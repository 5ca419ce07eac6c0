"""Checks of what the plots are given."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import as_float, is_traced, require
from jaxlim._inference.calls import as_number


def check(result: Any, kind: type | tuple[type, ...], *, whole: bool = False) -> None:
    """``whole`` asks for a single result that has not failed."""
    if not isinstance(result, kind):
        names = " or ".join(k.__name__ for k in (kind if isinstance(kind, tuple) else [kind]))
        raise TypeError(f"this plot needs a {names}, not a {type(result).__name__}")
    found: Any = result
    if is_traced(found):
        raise TypeError("only concrete results can be drawn: do it outside jit and grad")
    if whole and not found.is_single:
        raise ValueError("this plot shows one result, not a batch")
    if whole and not found.ok:
        raise ValueError(f"a failed result has nothing to draw. {found.status.describe()[0]}")


def listed(results: Any, kinds: tuple[type, ...]) -> list[Any]:
    if isinstance(results, Mapping):
        results = list(results.values())
    results = list(results) if isinstance(results, list | tuple) else [results]
    for result in results:
        check(result, kinds)
    if not any(np.size(result.ok) for result in results):
        raise ValueError("there are no results to draw")
    return results


def positions(at: Any, count: int) -> tuple[str, np.ndarray]:
    """The name and the values of the axis along which several results lie."""
    if at is None:
        return "Index", np.arange(count, dtype=float)
    if not isinstance(at, Mapping) or len(at) != 1:
        raise TypeError('at must be a dict with one entry, such as {"mass": [100, 200]}')
    ((name, values),) = at.items()
    values = as_float(values, f"at[{name!r}]")
    if values.shape != (count,):
        raise ValueError(f"at[{name!r}] has shape {values.shape}, but there are {count} results")
    require(np.isfinite(values), values, f"at[{name!r}]", "it must be finite")
    return name, values


def as_mark(observed: Any) -> float:
    observed = as_number(observed, "observed")
    require(np.isfinite(observed), observed, "observed", "it must be finite")
    return float(observed)


def check_count(name: str, count: Any, most: int) -> None:
    if not isinstance(count, numbers.Integral) or not 1 <= int(count) <= most:
        raise ValueError(f"{name} must be a whole number from 1 to {most:,}, not {count!r}")
