"""Credible intervals and posteriors, with the nuisance parameters integrated out."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, is_traced, namespace, require, special
from jaxlim._bayes.credible import KINDS, RATIO
from jaxlim._bayes.curves import Continuous, Discrete
from jaxlim._bayes.density import Density
from jaxlim._bayes.discrete import weigh_choices
from jaxlim._bayes.intervals import credible_interval, cuts_of, plan_for, quality
from jaxlim._bayes.marginal import Marginal, marginalise
from jaxlim._bayes.priors import parse_priors
from jaxlim._bayes.tabulate import tabulate
from jaxlim._bayes.target import Target
from jaxlim._inference.calls import (
    check_option,
    compute,
    level_or_delta,
    no_valid_start,
    on_host,
)
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import Strategy, choose_strategy
from jaxlim._inference.table_edges import rise_for_a_posterior, short_tables
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._model.structure import prepare_data
from jaxlim._options import checks_options
from jaxlim._regions.posterior_map import credible_region
from jaxlim._regions.window import Request, as_levels
from jaxlim._results.interval import Interval
from jaxlim._results.posterior import Posterior
from jaxlim._results.region import Region
from jaxlim._results.status import NumericalWarning, Status, flag, warn_of_failures
from jaxlim._run.flow import HOST

__all__ = ["interval", "posterior", "region"]

_NAMES = {
    "shortest": "Shortest (highest-density) Bayesian credible interval",
    "central": "Central Bayesian credible interval",
    "upper": "Bayesian upper limit",
    "lower": "Bayesian lower limit",
    "symmetric": "Bayesian credible interval, symmetric about the posterior mean,",
    RATIO: "Likelihood-ratio interval on the integrated likelihood",
}
_HIGHEST_LEVEL = 1 - 1e-13  # Sums of probabilities near 1 have no more digits.
_POSTERIOR_TAIL = 0.1  # The checks of a posterior are those of an interval at 90 %.


@long_call
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: Numeric | None = None,
    delta: Numeric | None = None,
    kind: str = "shortest",
    priors: Mapping[str, Any] | None = None,
    search: str = "global",
    seed: int = 0,
    batch: bool = False,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Interval:
    """The values of ``poi`` that hold the posterior probability ``cl``.

    ``kind`` is ``"shortest"``, ``"central"``, ``"upper"``, ``"lower"`` or ``"symmetric"`` (about
    the mean). ``priors`` gives, by parameter, ``"flat"`` (the default), ``"jeffreys"``,
    ``"inverse"``, a distribution or a log-density. With ``delta`` in place of ``cl``, the interval
    is where the integrated log-likelihood lies within ``delta`` of its maximum. It works under
    ``jit``, ``vmap`` and ``grad``.

    >>> jl.bayesian.interval(jl.models.poisson(), {"n": 3}, "s", cl=jl.sigma(1))
    s in [1.553, 5.148] at 68.27 % CL
    """
    strategy = choose_strategy(model, search, None)
    check_option("kind", kind, KINDS)
    index, parsed = model.layout.index(poi), parse_priors(model, priors)
    cl, delta = level_or_delta(cl, delta)
    level = delta if cl is None else cl
    if cl is not None:
        require(cl <= _HIGHEST_LEVEL, 1 - cl, "1 - cl", "a posterior's tails end at 1e-13")
    else:
        if kind != "shortest" or parsed.covers(index):
            raise ValueError(
                f"delta gives a likelihood-ratio interval, which has no kind and no prior for "
                f"{poi!r}: give cl for a credible interval"
            )
        kind = RATIO
    problem = Problem(model, prepare_data(model, data, batch))
    options = strategy, index, kind, int(seed)
    box = parsed.confine(model).box
    return compute(
        _interval, problem, (level, parsed), *options, box=box, batch=batch, progress=progress
    )


def _interval(
    problem: Problem, inputs: Any, strategy: Strategy, index: int, kind: str, seed: int
) -> Interval:
    (level, priors), model = inputs, problem.model
    valid = (level > 0) & (level < (np.inf if kind == RATIO else 1))
    valid &= (level <= _HIGHEST_LEVEL) | (kind == RATIO)
    safe = namespace(level).where(valid, level, 0.5)
    found = credible_interval(Target(problem, priors), safe, strategy, index, kind, seed)
    xp = namespace(found[:-1], valid)
    status = found.status | flag(~valid, Status.BAD_INPUT)
    rise = 2 * safe if kind == RATIO else rise_for_a_posterior(safe)
    status |= short_tables(problem, strategy, rise)
    ok = status & int(Status.FAILURES) == 0
    used = (np.arange(len(found.pieces)) < found.count)[:, None] & ok
    name = model.layout.names[index]
    return Interval(
        xp.where(used, found.pieces, xp.nan),
        xp.maximum(found.count, 1),
        poi=name,
        bounds=(model.box.lower[index], model.box.upper[index]),
        estimate=xp.where(ok, found.estimate, xp.nan),
        cl=1 - 2 * special(level).ndtr(-((2 * level) ** 0.5)) if kind == RATIO else level,
        status=status | flag(ok & xp.isfinite(found.cuts).any(), Status.TAIL_CUT),
        error=xp.where(ok, found.error, xp.nan),
        procedure=f"{_NAMES[kind]} for {name}, {_ingredients(found.marginal, found.cuts, ok)}",
    )


def _ingredients(marginal: Marginal, cuts: Numeric, ok: Numeric) -> str:
    model = marginal.target.model
    text = f"with {marginal.target.priors.describe(model)}, within the parameters' bounds"
    if marginal.scheme.is_sampled:
        text += (
            ", and the nuisance parameters integrated out by quasi-Monte Carlo importance "
            f"sampling (seed {marginal.seed})"
        )
    elif marginal.has_nuisances:
        text += ", and the nuisance parameters integrated out by quadrature"
    if is_traced(cuts):
        return f"{text}; where the status says so, a negligible improper tail is cut at 1e6 widths"
    if ok and np.isfinite(cuts).any():
        places = " and ".join(f"{cut:.6g}" for cut in cuts[np.isfinite(cuts)])
        text += (
            f"; the posterior is strictly improper and is cut at "
            f"{model.layout.names[marginal.held[0]]} = {places}, where the cut does not matter"
        )
    return text


@checks_options
def posterior(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    priors: Mapping[str, Any] | None = None,
    search: str = "global",
    seed: int = 0,
    progress: bool | None = None,
) -> Posterior:
    """The posterior of ``poi``: its density, quantiles, moments and correlations.

    >>> found = jl.bayesian.posterior(jl.models.gaussian(1.1, -1, 1), {"x": 0}, "mu")
    >>> print(f"{found.rms:.3f}")
    0.546
    """
    strategy = choose_strategy(model, search, None)
    index, parsed = model.layout.index(poi), parse_priors(model, priors)
    problem = Problem(model, prepare_data(model, data))
    if is_traced(problem, parsed):
        raise TypeError("posterior needs concrete values: jl.bayesian.interval works under jit")
    with on_host(progress, "Integrals"):
        target = Target(problem, parsed)
        marginal = marginalise(HOST, target, strategy, (index,), int(seed))
        if marginal.modes.status & Status.BAD_INPUT:
            raise no_valid_start(problem, target.model.box)
        curve: Continuous | Discrete
        if model.layout.flags("discrete")[index]:
            found, marginal = weigh_choices(HOST, marginal, _POSTERIOR_TAIL)
            curve, cuts = Discrete(found, marginal), np.full(2, np.nan)
            status, noise, error = found.status, found.noise, 0.0
        else:
            plan = plan_for(target, index)._replace(is_thorough=True)
            table, marginal = tabulate(HOST, marginal, plan, _POSTERIOR_TAIL)
            curve, cuts = Continuous(Density.of(table), marginal), cuts_of(HOST, table)
            status, noise, error = table.status, table.noise, table.error
        status |= short_tables(problem, strategy, rise_for_a_posterior(1 - _POSTERIOR_TAIL))
        ok, name = status == 0, model.layout.names[index]
        notes = quality(marginal, noise) | flag(np.isfinite(cuts).any(), Status.TAIL_CUT)
        result = Posterior(
            curve,
            curve.summaries(),
            poi=name,
            names=model.layout.names,
            error=float(error + 0.5 * noise),
            status=status | ok * notes,
            method=f"Posterior of {name}, {_ingredients(marginal, cuts, ok)}.",
        )
    warn_of_failures([result])
    return result


@long_call
def region(
    model: Model,
    data: Mapping[str, Any],
    pois: Sequence[str],
    *,
    cl: Numeric,
    priors: Mapping[str, Any] | None = None,
    grid: Any = None,
    search: str = "global",
    seed: int = 0,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Region:
    """The region of highest posterior density in two or more parameters. ``cl`` may be a list.

    Its ``statistic`` is -2 ln of the density over its maximum, and its ``pvalue`` the posterior
    probability of all lower densities.

    >>> model, data = jl.models.on_off(tau=2), {"on": 6, "off": 2}
    >>> print(jl.bayesian.region(model, data, ("s", "b"), cl=0.9).contains({"s": 5, "b": 1}))
    True
    """
    strategy = choose_strategy(model, search, None)
    request, levels = Request.checked(model, pois, grid), as_levels(cl)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NumericalWarning)
        options: dict[str, Any] = {"priors": priors, "search": search, "seed": seed}
        shadows = [posterior(model, data, poi, progress=progress, **options) for poi in pois]
    with on_host(progress, "Integrals"):
        target = Target(Problem(model, prepare_data(model, data)), parse_priors(model, priors))
        marginal = marginalise(HOST, target, strategy, request.held, int(seed))
        ingredients = _ingredients(marginal, np.full(2, np.nan), True)
        result = credible_region(marginal, request, levels, shadows, ingredients)
    warn_of_failures([result])
    return result
