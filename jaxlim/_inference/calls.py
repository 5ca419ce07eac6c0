"""What the entry points share: checks of their arguments, and the handling of failures."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxlim._arrays import (
    Numeric,
    as_float,
    as_number,
    check_size,
    frozen,
    is_traced,
    namespace,
    require,
    signature,
    take,
    to_host,
)
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.problem import Problem
from jaxlim._inference.slopes import is_differentiated
from jaxlim._inference.starts import MOST_TRIES, valid_start_guess
from jaxlim._inference.strategy import Strategy
from jaxlim._model.model import Model
from jaxlim._numerics.objective import CONVERGED, INVALID_START, Box
from jaxlim._results.status import Result, Status, flag, warn_of_failures
from jaxlim._run.drafts import allowing_drafts
from jaxlim._run.flow import HOST, flow_for
from jaxlim._run.lanes import map_lanes
from jaxlim._run.programs import jitted
from jaxlim._run.progress import reporting

Outcome = TypeVar("Outcome", bound=Result)

LOWEST_LEVEL = 1e-3  # Methods work with 1 - cl, in which a smaller level loses its digits.
MOST_SIGMAS = 8  # Beyond this, the level rounds to 1.
MOST_GRID_VALUES = 1_000_000
# Alone, a data set gets the second solver and finer rules of integration.
_MENDED_ALONE = int(Status.FIT_FAILED), int(Status.INTEGRAL_FAILED)


def sigma(n: Numeric) -> Numeric:
    """The confidence level of ``n`` Gaussian standard deviations, two-sided.

    >>> round(jl.sigma(1), 4)
    0.6827
    """
    n = as_float(n, "the number of standard deviations")
    name = "the number of standard deviations"
    require(n > 0, n, name, "it must be positive")
    rule = f"a level beyond {MOST_SIGMAS} all but rounds to 1: give delta=n**2 / 2 in place of cl"
    require(n <= MOST_SIGMAS, n, name, rule)
    if is_traced(n):
        return jax.lax.erf(n / math.sqrt(2))
    cl = np.vectorize(math.erf, [float])(n / math.sqrt(2))
    return cl if cl.ndim else float(cl)


def as_level(cl: Any) -> Numeric:
    cl = as_number(cl, "cl")
    hint = f": for {cl:g} % write cl={cl / 100:g}" if not is_traced(cl) and 1 < cl < 100 else ""
    require((cl > 0) & (cl < 1), cl, "cl", f"it must lie strictly between 0 and 1{hint}")
    require(cl >= LOWEST_LEVEL, cl, "cl", f"it must be at least {LOWEST_LEVEL:g}")
    return cl


def level_or_delta(cl: Any, delta: Any) -> tuple[Numeric | None, Numeric | None]:
    """Both, checked. Exactly one is None."""
    if (cl is None) == (delta is None):
        raise TypeError("give either cl, such as cl=0.9, or delta")
    if delta is None:
        return as_level(cl), None
    delta = as_number(delta, "delta")
    rule = f"it must be positive: at least {LOWEST_LEVEL**2 / 2:g}, and finite"
    require((delta >= LOWEST_LEVEL**2 / 2) & (delta < np.inf), delta, "delta", rule)
    return None, delta


def check_option(name: str, value: Any, allowed: Any) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def is_allowed(model: Model, index: int, values: Numeric) -> Numeric:
    """Whether a parameter can take the values; concrete values that it cannot take raise."""
    name = model.layout.names[index]
    lower, upper = model.box.lower[index], model.box.upper[index]
    allowed = (values >= lower) & (values <= upper)
    require(allowed, values, repr(name), f"its bounds are {lower} and {upper}")
    if name in model.choices:
        allowed &= (values[..., None] == model.choices[name]).any(-1)
        require(allowed, values, repr(name), f"its choices are {model.choices[name]}")
    return allowed


def as_grid(model: Model, index: int, grid: Any) -> Numeric:
    """Values of one parameter; NaN where a traced one is not allowed."""
    grid = as_float(grid, "the grid")
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"the grid must be a list of values, not of shape {grid.shape}")
    check_size(grid.size, "the grid", MOST_GRID_VALUES, "values")
    check_size(grid.size * len(model.start), "the parameters along the grid")
    require(abs(grid) < np.inf, grid, "grid", "it must be finite")
    return namespace(model, grid).where(is_allowed(model, index, grid), grid, np.nan)


def locate(model: Model, point: Mapping[str, Any]) -> tuple[tuple[int, ...], Numeric]:
    """The indices and values of the parameters that a point fixes; NaN if a traced one is bad."""
    held, values = model.layout.locate(point)
    xp = namespace(model.box, model.choices, values)
    allowed = [is_allowed(model, index, values[i]) for i, index in enumerate(held)]
    return held, xp.where(xp.array(allowed, bool), values, xp.nan)


def locate_test(
    model: Model, point: Mapping[str, Any], *, only_one: bool = False
) -> tuple[tuple[int, ...], Numeric]:
    """`locate` for a point that is tested."""
    held, values = locate(model, point)
    if not held:
        raise ValueError("the point must fix at least one parameter")
    if only_one and len(held) > 1:
        raise ValueError("the point must fix one parameter: for several, use jl.unified.pvalue")
    return held, values


def fit_status(state: Numeric) -> Numeric:
    invalid = state == INVALID_START
    return flag(invalid, Status.BAD_INPUT) | flag(
        ~invalid & (state != CONVERGED), Status.FIT_FAILED
    )


@jax.jit
def _worst_terms(problem: Problem, box: Box) -> dict[str, Numeric]:
    def lowest(best: Any, number: Numeric) -> tuple[Any, None]:
        terms = problem.terms(jnp.clip(valid_start_guess(problem, number), *box))
        return jax.tree.map(jnp.fmin, best, terms), None

    first = problem.terms(jnp.clip(problem.model.start, *box))
    return jax.lax.scan(lowest, first, jnp.arange(MOST_TRIES))[0]


def no_valid_start(problem: Problem, box: Box) -> ValueError:
    """The error for a likelihood that is finite nowhere, with the datum that causes it."""
    for key, costs in to_host(_worst_terms(problem, box)).items():
        for index in np.argwhere(~np.isfinite(costs)):
            datum = f"data[{key!r}]"
            if np.shape(costs) == np.shape(problem.data[key]):
                value = problem.data[key][tuple(index)]
                datum += f"{index.tolist() if index.size else ''} = {value:g}"
            if np.isnan(costs[tuple(index)]):
                return ValueError(
                    f"the density of {datum} is NaN at every start that was tried: check that the "
                    "model's rates, widths, probabilities and covariances are valid, or give "
                    "parameters an init"
                )
            return ValueError(f"no allowed parameter values were found that can produce {datum}")
    return ValueError(
        "no start was found at which the likelihood and its slope are finite for all the data "
        "at once: give the parameters an init"
    )


def fitter_for(problem: Problem, strategy: Strategy, *inputs: Any) -> Fitter:
    """A fitter for the problem's values alone, on the host if they and the inputs are concrete."""
    model, data, _ = frozen(problem)
    flow = flow_for(model, data, inputs)
    if flow is not HOST:
        model, data = jax.tree.map(jnp.asarray, (model, data))
    return Fitter(model, take(data, None), strategy, flow)


@contextlib.contextmanager
def on_host(progress: bool | None, label: str) -> Iterator[None]:
    """Compute now, even inside a trace. Searches use NaN and infinity freely, as JAX does."""
    with jax.core.eval_context(), np.errstate(all="ignore"), reporting(progress, label):
        yield


@functools.cache
def _for_one_data_set(method: Callable[..., Any], options: tuple[Any, ...]) -> Callable[..., Any]:
    return lambda shared, data: method(Problem(shared[0], data), shared[1], *options)


def compute(
    method: Callable[..., Outcome],
    problem: Problem,
    inputs: Any,
    *options: Any,
    box: Box | None = None,
    batch: bool = False,
    progress: bool | None = None,
) -> Outcome:
    """Call ``method(problem, inputs, *options)``, for one data set or a batch.

    Outside JAX transformations, a failure raises or warns.
    """
    function, shared = _for_one_data_set(method, options), (problem.model, inputs)
    if is_traced(problem, inputs):
        if batch and is_differentiated(problem, inputs):  # Or else each call would compile.
            function = jitted(function)
        with np.errstate(all="ignore"):
            return (jax.vmap(function, (None, 0)) if batch else function)(shared, problem.data)
    with on_host(progress, "Fits"), allowing_drafts():
        if batch:
            result = map_lanes(function, shared, problem.data)
            failures = result._status & int(Status.FAILURES)
            for row in np.flatnonzero(np.isin(failures, _MENDED_ALONE)):
                _overwrite(result, row, to_host(function(shared, take(problem.data, row))))
        else:
            result = to_host(function(shared, problem.data))
            if result._status & Status.BAD_INPUT:
                raise no_valid_start(problem, box or problem.model.box)
    warn_of_failures([result])
    return result


def _overwrite(batch: Result, row: Any, single: Result) -> None:
    """Unless the result has more pieces than the batch has room for."""
    own = take(batch, row)
    both = own.stack([own, single])
    if signature(both)[1] != signature(own.stack([own, own]))[1]:
        return
    for name, whole in vars(batch).items():
        if whole is not None and name not in batch._static:
            jax.tree.map(lambda a, part: operator.setitem(a, row, part[1]), whole, vars(both)[name])
