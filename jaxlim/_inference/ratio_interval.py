"""The values of one parameter at which the profile likelihood is within a factor of its maximum."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Numeric, put_last, select, take
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.problem import Problem
from jaxlim._inference.profiling import Profile, surveyed
from jaxlim._numerics.implicit import implicit_minimum, implicit_root
from jaxlim._numerics.level import seek_level
from jaxlim._numerics.objective import UNCONVERGED, Box, Minimum, evaluate
from jaxlim._numerics.roots import find_crossings
from jaxlim._numerics.vectors import join, split
from jaxlim._run.flow import HOST

MOST_TRACED_PIECES = 16


class Ends(NamedTuple):
    points: Numeric  # Every parameter's value at each end: (pieces, 2, parameters).
    count: Numeric  # May exceed the number of pieces held.
    best: Minimum


def _cross(
    profile: Profile, delta: Numeric, inside: Minimum, outside: Numeric, limit: Numeric
) -> Numeric:
    """Follow the profile from accepted fits, through the points ``outside``, to the level."""
    fitter, (index,), peak = profile
    xp = fitter.flow.xp

    def excess(cost: Numeric) -> Numeric:
        # The root of the rise is close to linear in the parameter.
        root = xp.sqrt(xp.maximum(cost - peak.best.cost, 0) / delta)
        return xp.where(xp.isnan(root), xp.inf, root - 1)

    def probe(values: Numeric, last: Numeric) -> tuple[Numeric, Numeric]:
        fits = profile.fits(values[:, None], xp.stack([last, inside.x, outside], axis=1))
        value = excess(fits.cost)
        # Any point below the level is accepted, even where its fit did not converge.
        return xp.where((fits.state == UNCONVERGED) & (value > 0), xp.nan, value), fits.x

    start = inside.x[:, index], excess(inside.cost)
    found = find_crossings(fitter.flow, probe, start, outside[:, index], limit, inside.x, 1e-10)
    return put_last(found.memory, index, found.position)


def _single_piece(fitter: Fitter, index: int, delta: Numeric, sides: tuple[int, ...]) -> Ends:
    flow, xp, box = fitter.flow, fitter.flow.xp, fitter.model.box
    peak = fitter.peak(box)
    best, signs = peak.best, np.array(sides, float)
    tops = jax.tree.map(lambda value: xp.stack([value] * len(sides)), best)
    points, found = tops.x, np.zeros(len(sides), bool)
    if flow is not HOST and fitter.strategy.solver == "newton":
        # The quick way is one more thing to compile, which pays only over many data sets.
        problem, bounds = Problem(fitter.model, take(fitter.data, 0)), Box(*map(split, box))

        def seek(side: Array) -> tuple[Array, Array]:
            level = seek_level(problem, split(best.x), bounds, index, side, best.cost, delta)
            return join(level.x), level.found

        points, found = jax.lax.map(seek, signs)

    def bracketed() -> Numeric:
        profile = Profile(fitter, (index,), fitter.measured(peak))
        first = best.x[index] + signs * xp.sqrt(2 * delta) * profile.peak.unit[index]
        limit = xp.where(signs < 0, box.lower[index], box.upper[index])
        limit = xp.where(found, best.x[index], limit)
        crossed = _cross(profile, delta, tops, put_last(tops.x, index, first), limit)
        return select(found, points, crossed)

    points = flow.only_if(~found.all() & best.converged, bracketed, points)
    both = [points[sides.index(side)] if side in sides else best.x for side in (-1, 1)]
    return Ends(xp.stack(both)[None], np.int64(1), best)


def _all_pieces(fitter: Fitter, index: int, delta: Numeric) -> Ends:
    xp, box = fitter.flow.xp, fitter.model.box
    profile, survey = surveyed(fitter, index)
    best, values = profile.peak.best, survey.x[:, index]
    inside = survey.cost <= best.cost + delta
    edged = xp.pad(inside, 1)
    starts, stops = inside & ~edged[:-2], inside & ~edged[2:]
    count = starts.sum()
    size = max(count, 1) if fitter.flow is HOST else MOST_TRACED_PIECES
    rows = xp.stack([xp.argsort(~edge, stable=True)[:size] for edge in (starts, stops)], 1).ravel()
    beyond = rows + np.tile([-1, 1], size)

    # Past the grid, the search goes on outwards as far as the bound.
    span = values[-1] - values[0]
    firsts = xp.concatenate([values[:1] - span, values, values[-1:] + span])
    limits = xp.concatenate([box.lower[index, None], values, box.upper[index, None]])
    outside = put_last(survey.x[beyond.clip(0, len(values) - 1)], index, firsts[beyond + 1])
    limit = xp.where(np.arange(2 * size) < 2 * count, limits[beyond + 1], values[rows])
    points = _cross(profile, delta, take(survey, rows), outside, limit)
    # A failed fit just above the level may hide a piece.
    doubtful = (survey.state == UNCONVERGED) & ~inside & (survey.cost < best.cost + 2 * delta + 2)
    return Ends(points.reshape(size, 2, -1), count, best.failing(doubtful.any()))


def _accepted_choices(fitter: Fitter, index: int, delta: Numeric) -> Ends:
    xp, model = fitter.flow.xp, fitter.model
    peak = fitter.measured(fitter.peak(model.box))
    choices = xp.sort(model.choices[model.layout.names[index]])
    fits = Profile(fitter, (index,), peak).fits(choices[:, None])
    inside = fits.cost <= peak.best.cost + delta
    points = fits.x[xp.argsort(~inside, stable=True)]
    best = peak.best.failing((fits.state == UNCONVERGED).any())
    return Ends(xp.stack([points, points], axis=1), inside.sum(), best)


def may_have_gaps(fitter: Fitter) -> bool:
    model = fitter.model
    return bool(fitter.strategy.is_global or model.choices or model.layout.flags("periodic").any())


def find_ends(fitter: Fitter, index: int, delta: Numeric, sides: tuple[int, ...]) -> Ends:
    """Where the log-likelihood is ``delta`` below its maximum. Only ``sides`` need be right."""
    if fitter.model.layout.flags("discrete")[index]:
        return _accepted_choices(fitter, index, delta)
    if may_have_gaps(fitter):
        return _all_pieces(fitter, index, delta)
    return _single_piece(fitter, index, delta, sides)


@functools.partial(jax.jit, static_argnums=1)
def differentiable_ends(problem: Problem, index: int, delta: Numeric, ends: Ends) -> Array:
    """The parameter's value at the ends, with its derivatives in the model, data and level."""
    lower, upper = (bound[index] for bound in problem.model.box)
    if problem.model.layout.flags("discrete")[index]:
        return ends.points[..., index]

    def excess(inputs: Any, value: Array) -> Array:
        problem, delta, best, point, is_root = inputs
        box = problem.model.box
        top = implicit_minimum(problem, box, best)
        here = implicit_minimum(problem, box.holding(index, value), point)
        return evaluate(problem, here) - evaluate(problem, top) - delta + (1 - is_root) * value

    def end(point: Array) -> Array:
        value = point[index]
        is_root = (value > lower) & (value < upper)
        # An end that is no root is replaced by a harmless point, so no NaN reaches a gradient.
        point = jnp.where(is_root, point, ends.best.x)
        inputs = problem, delta, ends.best.x, point, 1.0 * is_root
        value = jnp.where(is_root, implicit_root(excess, inputs, point[index]), value)
        return jnp.where(value == lower, lower, jnp.where(value == upper, upper, value))

    return jax.vmap(jax.vmap(end))(ends.points)
