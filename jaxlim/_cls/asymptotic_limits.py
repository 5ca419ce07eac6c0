"""The observed and the five expected limits of the large-sample formulas, found together.

Each search is a row: first the ends of the observed pieces, then the expected limits.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Numeric, frozen, namespace, put_last, select, special, take
from jaxlim._cls.asimov import FEWEST_COUNTS, asimov_problems, effective_counts
from jaxlim._cls.formulas import HOW, Roots, log_tails, root_of
from jaxlim._cls.options import SIGMAS, Options
from jaxlim._cls.root_table import signed_roots, walker
from jaxlim._inference.calls import fit_status, fitter_for
from jaxlim._inference.problem import Problem
from jaxlim._inference.profiling import Profile, surveyed
from jaxlim._inference.ratio_interval import may_have_gaps
from jaxlim._inference.ratios import moving_minimum
from jaxlim._inference.strategy import Strategy
from jaxlim._numerics.implicit import implicit_minimum, implicit_root
from jaxlim._numerics.objective import UNCONVERGED, Box, Minimum, evaluate
from jaxlim._numerics.roots import find_crossings
from jaxlim._results.cls import CLsLimit
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST

_MOST_TRACED_ENDS = 7
_BANDS = len(SIGMAS)
_AT_BACKGROUND = 1e-4  # In widths. CLs+b, which jumps there, can exclude every signal.


class _Found(NamedTuple):
    ends: Numeric
    end_count: Numeric  # Of the observed pieces, without the lowest end.
    width: Numeric
    best: Minimum
    status: Numeric
    null: Any = None  # The fit with no signal.
    tops: Numeric = None  # The best fits of the observed and the Asimov data sets.
    fits: Numeric = None  # At each end: of the observed data, and of its Asimov data.


def _needed_roots(alpha: Numeric, options: Options) -> Numeric:
    """The Asimov root at each expected limit."""
    functions = special(alpha)
    return SIGMAS - functions.ndtri(alpha * functions.ndtr(SIGMAS) ** options.divides)


def _observed_excess(z: Numeric, a: Numeric, alpha: Numeric, options: Options) -> Numeric:
    """Positive where the value is excluded, and close to linear in it."""
    xp, ndtri = namespace(z, a, alpha), special(z, a, alpha).ndtri
    log_value = xp.maximum(log_tails(z, a, options)[0], -700)
    return ndtri(alpha / 2) - ndtri(xp.exp(log_value) / 2)


def _excess(roots: Roots, alpha: Numeric, options: Options) -> Numeric:
    """For rows of the search. ``roots.expected`` has the last five, and the others the rest."""
    observed = _observed_excess(roots.observed, roots.asimov, alpha, options)
    expected = roots.expected - _needed_roots(alpha, options)
    return namespace(observed, expected).concatenate([observed, expected])


def _rough_width(asimov: Profile, background: Numeric) -> Numeric:
    """The signal at which the Asimov root is about 1, with the nuisance parameters held."""
    fitter, (poi,), peak = asimov
    xp, room = fitter.flow.xp, fitter.model.box.upper[poi] - background

    def advance(state: tuple[Numeric, ...]) -> tuple[Numeric, ...]:
        size, low, high, _, steps = state
        point = put_last(peak.best.x, poi, background + size)[None]
        cost = fitter.few_costs(point)
        root = xp.sqrt(2 * xp.maximum(cost[0] - peak.best.cost, 0))
        low, high = xp.where(root < 1, size, low), xp.where(root < 1, high, size)
        leap = 10.0 ** xp.minimum(2.0**steps, 16)
        ahead = xp.where(low == 0, size / leap, xp.sqrt(low) * xp.sqrt(high))
        ahead = xp.where(high == xp.inf, xp.minimum(size * leap, room), ahead)
        found = (root > 0.3) & (root < 5)
        return xp.where(found, size / root, ahead), low, high, found, steps + 1

    first = xp.minimum(1.0, room)
    start = first, np.float64(0), np.float64(np.inf), np.False_, np.int64(0)
    size, _, high, found, _ = fitter.flow.while_loop(
        lambda state: ~state[3] & (state[1] < room) & (state[4] < 20), advance, start
    )
    return xp.minimum(xp.where(found | (high < xp.inf), size, first), room)


def _brackets(values: Numeric, excess: Numeric, most_ends: int | None) -> tuple[Numeric, ...]:
    """From the observed and expected excess (6, values): each row's accepted and excluded node."""
    xp = namespace(values, excess)
    accepted = xp.pad((excess <= 0) | (values == values[0]), [(0, 0), (0, 1)])
    changes = accepted[:, :-1] != accepted[:, 1:]
    count = changes[0].sum()
    cells = xp.argsort(~changes[0], stable=True)[: most_ends or count]
    cells = xp.where(np.arange(len(cells)) < count, cells, cells[0])
    falls = accepted[0, cells]
    last = len(values) - 1 - xp.argmax(changes[1:, ::-1], axis=1)
    return xp.append(cells + ~falls, last), xp.append(cells + falls, last + 1), count


def _search(
    problem: Problem,
    background: Numeric,
    alpha: Numeric,
    strategy: Strategy,
    options: Options,
    needs_fits: bool,
) -> _Found:
    fitter, poi = fitter_for(problem, strategy, alpha), options.poi
    flow, xp, model = fitter.flow, fitter.flow.xp, fitter.model
    background, upper = xp.asarray(background), model.box.upper[poi]
    if has_gaps := may_have_gaps(fitter):
        observed, survey = surveyed(fitter, poi)
    else:
        observed = Profile(fitter, (poi,), fitter.peak(model.box))
    best, null = observed.peak.best, take(observed.fits(background[None, None]), 0)
    point = select(null.converged, null.x, put_last(best.x, poi, background))
    failed, asimovs = null.state == UNCONVERGED, []
    for each in asimov_problems(problem, strategy, options, point):
        own = fitter_for(each, strategy, alpha)
        asimovs.append(Profile(own, (poi,), own.peak(model.box)))
        failed |= ~asimovs[-1].peak.best.converged
    status = fit_status(best.state) | flag(best.converged & failed, Status.FIT_FAILED)
    if flow is HOST and status:
        return _Found(np.full(1 + _BANDS, np.nan), np.int64(1), np.float64(1), best, status)
    walk_observed = walker(observed, background, point, needs_fits)
    walks = [walker(each, background, each.peak.best.x, needs_fits) for each in asimovs]

    width, needed = _rough_width(asimovs[0], background), _needed_roots(alpha, options)
    if flow is HOST:  # One fit shows how much the nuisance parameters widen it.
        trial = np.minimum(background + 2 * width, upper)[None]
        root = walks[0](trial, point[None])[0][0]
        width = (trial[0] - background) / np.clip(root, 0.1, 20) if root >= 0 else width

    nodes, excess = background[None], -np.ones((1 + _BANDS, 1))
    if has_gaps:
        values = xp.maximum(survey.x[:, poi], background)
        z = signed_roots(observed, values, survey).clip(0)
        starts = xp.broadcast_to(point, survey.x.shape)
        a = [walk(values, starts)[0].clip(0) for walk in walks]
        more = xp.vstack([_observed_excess(z, a[0], alpha, options), a[-1] - needed[:, None]])
        nodes, excess = xp.append(nodes, values), xp.hstack([excess, more])
    inside, outside, count = _brackets(nodes, excess, None if flow is HOST else _MOST_TRACED_ENDS)
    own_rows = len(inside) - _BANDS
    origin, limit = nodes[inside], xp.append(nodes, upper)[outside]
    guesses = xp.append(
        xp.full(own_rows, xp.maximum(best.x[poi], background) + abs(needed[2]) * width),
        background + xp.maximum(needed, 0.1) * width,
    )
    onwards = xp.maximum(guesses, 2 * origin - background)
    first = xp.where(outside == len(nodes), onwards, 0.5 * (origin + limit))
    near = background + _AT_BACKGROUND * width * (not options.divides)

    def probe(values: Numeric, starts: Numeric) -> tuple[Numeric, Numeric]:
        z, fits = walk_observed(values[:own_rows], starts[:own_rows, 0])
        parts = [np.s_[:]] if len(walks) == 1 else [np.s_[:own_rows], np.s_[own_rows:]]
        found = [w(values[rows], starts[rows, 1]) for w, rows in zip(walks, parts, strict=True)]
        a, more_fits = map(xp.concatenate, zip(*found, strict=True))
        roots = Roots(z.clip(0), a[:own_rows].clip(0), a[own_rows:].clip(0))
        fits = xp.concatenate([fits, starts[own_rows:, 0]])
        value = xp.where(values < near, 0.0, _excess(roots, alpha, options))
        return value, xp.stack([fits, more_fits], axis=1)

    at_origin = xp.asarray(excess)[
        np.append(np.zeros(own_rows, int), 1 + np.arange(_BANDS)), inside
    ]
    at_background = xp.append(xp.full(own_rows, -abs(needed[2])), -abs(needed))
    start = origin, xp.where(origin == background, at_background, at_origin)
    memory = xp.broadcast_to(xp.stack([best.x, point]), (len(origin), 2, len(point)))
    ends, memory = find_crossings(flow, probe, start, first, limit, memory, 1e-8)

    fit = memory[own_rows + _BANDS // 2, 1] if len(walks) == 1 else memory[0, 1]
    counts = effective_counts(model, point, fit, needed[2] ** 2)
    status |= flag(counts < FEWEST_COUNTS, Status.FEW_COUNTS)
    status |= flag(count > own_rows, Status.TOO_MANY_PIECES)
    ends = xp.where(ends < near, background, ends)
    tops = xp.stack([each.peak.best.x for each in (observed, *asimovs)])
    fits = null._replace(x=point), tops, memory
    return _Found(ends, xp.minimum(count, own_rows), width, best, status, *fits)


def _residual(options: Options, inputs: Any, ends: Numeric) -> Numeric:
    problems, tops, fits, alpha, is_root = inputs

    def roots(which: int, rows: slice) -> Numeric:
        problem, box = problems[which], problems[which].model.box
        top = implicit_minimum(problem, box, tops[which])

        def rise(value: Numeric, x: Numeric, is_fit: Numeric) -> Numeric:
            bounds = select(is_fit > 0, box, Box(x, x))
            here = implicit_minimum(problem, bounds.holding(options.poi, value), x)
            return (evaluate(problem, here) - evaluate(problem, top)) * (value > top[options.poi])

        return root_of(2 * jax.vmap(rise)(ends[rows], fits[rows, abs(which)], is_root[rows]))

    own, expected = np.s_[:-_BANDS], np.s_[-_BANDS:]
    excess = _excess(Roots(roots(0, own), roots(1, own), roots(-1, expected)), alpha, options)
    return jnp.where(is_root > 0, excess, ends)


@functools.partial(jax.jit, static_argnums=0)
def _moving_ends(options: Options, problems: list[Problem], alpha: Numeric, found: _Found) -> Array:
    """The ends, with their derivatives in the observed and Asimov problems and in the level."""
    ends, poi, model = found.ends, options.poi, problems[0].model
    background, upper = found.null.x[poi], model.box.upper[poi]
    # An end that is no root is replaced by a harmless point, so no NaN reaches a gradient.
    is_root = (ends > background) & (ends < upper)
    roots = jnp.where(is_root, ends, background + found.width)
    fits = put_last(select(is_root, found.fits, found.null.x[None, None]), poi, roots[:, None])
    inputs = problems, found.tops, fits, alpha, 1.0 * is_root
    roots = implicit_root(functools.partial(_residual, options), inputs, roots)
    return jnp.where(is_root, roots, jnp.where(ends == upper, upper, ends))


def asymptotic_limit(
    problem: Problem, cl: Numeric, strategy: Strategy, options: Options
) -> CLsLimit:
    model, xp, poi = problem.model, namespace(problem, cl), options.poi
    background, bounds = options.background(model), take(model.box, poi)
    problem = problem._replace(model=options.fitted(model))
    valid = (cl > 0) & (cl < 1)
    alpha = namespace(cl).where(valid, 1 - cl, 0.5)
    found = _search(*frozen((problem, background, alpha)), strategy, options, xp is not np)
    ends, count, best = found.ends, found.end_count, found.best
    status = found.status | flag(~valid, Status.BAD_INPUT)
    if xp is not np and found.fits is not None:
        moving = moving_minimum(problem, problem.model.box.holding(poi, background), found.null)
        point = select(found.null.converged, moving, found.null.x)
        problems = [problem, *asimov_problems(problem, strategy, options, point)]
        ends = _moving_ends(options, problems, alpha, found)
    ok = status & int(Status.FAILURES) == 0
    pieces, count = xp.append(bounds[0], ends[:-_BANDS]).reshape(-1, 2), (count + 1) // 2
    used = (np.arange(len(pieces)) < count)[:, None] & ok
    lost = (xp.isnan(pieces) & used).any() | (xp.isnan(ends[-_BANDS:]).any() & ok)
    return CLsLimit(
        xp.where(used, pieces, xp.nan),
        count,
        expected=xp.where(ok, ends[-_BANDS:], xp.nan),
        expected_error=np.zeros(_BANDS),
        poi=model.layout.names[poi],
        bounds=bounds,
        estimate=moving_minimum(problem, problem.model.box, best)[poi],
        cl=cl,
        status=status | flag(lost, Status.END_NOT_FOUND),
        procedure=options.sentence(model, "upper limit for", HOW),
    )
