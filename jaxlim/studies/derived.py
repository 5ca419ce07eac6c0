"""Intervals for a function of the parameters (Zech, section 6.5)."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from jaxlim._arrays import Numeric, is_traced, require
from jaxlim._bayes.priors import parse_priors
from jaxlim._bayes.target import Target
from jaxlim._inference.calls import as_level, check_option, fitter_for, no_valid_start, on_host
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import choose_strategy
from jaxlim._inference.table_edges import rise_for_a_posterior, short_tables
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._model.structure import prepare_data
from jaxlim._results.interval import Interval
from jaxlim._results.status import Status, warn_of_failures
from jaxlim.studies._derived.credible import HIGHEST_LEVEL, credible_range
from jaxlim.studies._derived.extremes import profiled_range
from jaxlim.studies._derived.quantity import Found, Quantity

_LIMITS = {"upper": "upper limit", "lower": "lower limit"}
_KINDS = {
    "profile": {"two-sided": "interval", **_LIMITS},
    "bayesian": {"shortest": "shortest interval", "central": "central interval", **_LIMITS},
}


@long_call
def derived(
    model: Model,
    data: Mapping[str, Any],
    function: Callable[..., Numeric],
    *,
    cl: Numeric,
    method: str = "profile",
    kind: str | None = None,
    priors: Mapping[str, Any] | None = None,
    name: str | None = None,
    search: str = "global",
    seed: int = 0,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Interval:
    """The interval for a JAX ``function`` of the model's arguments, by name or as one dict.

    ``method="profile"`` has the ``kind`` ``"two-sided"``, ``"upper"`` or ``"lower"``.
    ``method="bayesian"`` has ``"shortest"``, ``"central"``, ``"upper"`` or ``"lower"``, and takes
    ``priors`` for the parameters. The other side of a limit is open.

    >>> model, data = jl.models.gaussian(), {"x": 0.5}
    >>> print(f"{jl.derived(model, data, lambda mu: mu**2, cl=0.9, method='bayesian').upper:.3f}")
    3.381
    """
    strategy = choose_strategy(model, search, None)
    check_option("method", method, _KINDS)
    kind = next(iter(_KINDS[method])) if kind is None else kind
    check_option("kind", kind, _KINDS[method])
    cl, problem = as_level(cl), Problem(model, prepare_data(model, data))
    parsed, quantity = parse_priors(model, priors), Quantity.of(function, model)
    if is_traced(problem, parsed, cl):
        raise TypeError(
            "derived needs concrete values: under jit and grad, make the function a parameter "
            "of the model, and use jl.profile or jl.bayesian"
        )
    own_name = getattr(function, "__name__", "")
    name = str(name or (own_name if own_name.isidentifier() else "f"))
    sides = {"upper": (1,), "lower": (-1,)}.get(kind, (-1, 1))
    with on_host(progress, "Fits"):
        if method == "profile":
            if priors is not None:
                raise TypeError("priors are for method='bayesian'")
            require(len(sides) == 2 or cl > 0.5, cl, "cl", "a one-sided limit needs cl > 0.5")
            delta = 0.5 * ndtri((1 - cl) / len(sides)) ** 2
            found = profiled_range(fitter_for(problem, strategy), quantity, delta, sides)
            family = "Profile-likelihood"
            details = "the likelihood maximised at each value and the threshold of Wilks' theorem"
        else:
            require(cl <= HIGHEST_LEVEL, 1 - cl, "1 - cl", "a posterior's tails end at 1e-7")
            target = Target(problem, parsed)
            found = credible_range(target, quantity, strategy, kind, cl, int(seed))
            family, details = "Bayesian", parsed.describe(model)
        if found.status & Status.BAD_INPUT:
            raise no_valid_start(problem, parsed.confine(model).box)
        rise = 2 * delta if method == "profile" else rise_for_a_posterior(cl)
        if status := short_tables(problem, strategy, rise):
            found = found._replace(pieces=np.full((1, 2), np.nan), status=found.status | status)
    pieces = _opened(found, sides)
    result = Interval(
        pieces,
        np.int64(len(pieces)),
        poi=name,
        bounds=tuple(np.where(found.is_extreme, found.pieces.ravel()[[0, -1]], np.nan)),
        estimate=np.float64(found.estimate),
        cl=cl[()],
        status=np.int64(found.status),
        error=found.error,
        procedure=(
            f"{family} {_KINDS[method][kind]} for {name}, a function of the parameters, with "
            f"{details}, within the parameters' bounds"
        ),
    )
    warn_of_failures([result])
    return result


def _opened(found: Found, sides: tuple[int, ...]) -> np.ndarray:
    """A limit accepts everything on the other side of the estimate."""
    pieces = found.pieces.copy()
    if len(sides) == 2 or found.status & Status.FAILURES:
        return pieces
    own = max(int(np.sum(pieces[:, 0] <= found.estimate)) - 1, 0)
    if sides == (1,):
        pieces[own, 0] = -np.inf
        return pieces[own:]
    pieces[own, 1] = np.inf
    return pieces[: own + 1]
