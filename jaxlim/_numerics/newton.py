"""A projected Newton minimiser for a box.

One pass of the loop is one evaluation, whether it starts a step or shortens one, so under
``vmap`` no lane waits for another's line search.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxlim._arrays import Numeric, select
from jaxlim._numerics.curvature import expand, newton_step, pressed
from jaxlim._numerics.objective import (
    CONVERGED,
    INVALID_START,
    RUNNING,
    UNCONVERGED,
    Box,
    Minimum,
    Objective,
)
from jaxlim._numerics.vectors import Vector, any_true, each, once, smallest, total

_MOST_EVALUATIONS = 400
_MOST_WITH_KINKS = 60  # Steps across a kink only shrink; another minimiser takes over.
FAR = 12.0  # The decrement above which the objective's long-range curvature is used.
GOOD_ENOUGH = 1e-6  # The decrement that passes when rounding in the cost stops the search.


class _Point(NamedTuple):
    x: Vector
    cost: Array
    direction: Vector
    decrement: Array
    gain: Array  # The decrement, with the escape from negative curvature.
    reach: Array  # The share of the direction at which it meets a bound.


class _Search(NamedTuple):
    point: _Point
    share: Array
    evaluations: Array
    state: Array


def reach_of(x: Array, direction: Array, lower: Array, upper: Array) -> Array:
    share = (jnp.where(direction < 0, lower, upper) - x) / direction
    # Slightly long, so that clipping lands the step exactly on the bound.
    return jnp.where(share > 0, share * (1 + 1e-12), jnp.inf)


def noise_in(cost: Array) -> Array:
    return 4e-15 * (1 + jnp.abs(cost))


def shorter(predicted: Array, drop: Array, on_bound: Array) -> Array:
    """The factor for a step that lowered the cost by too little."""
    parabola = jnp.clip(0.5 * predicted / (predicted - drop), 0.1, 0.5)
    # A cost that diverges on the bound has its minimum near it, on a logarithmic scale.
    return jnp.where(on_bound, 0.8, jnp.where(drop > -jnp.inf, parabola, 0.4))


def _shorten(point: _Point, share: Array, cost: Array) -> Array:
    """The next share of the direction to try, after a step that did not lower the cost."""
    factor = shorter(share * point.gain, point.cost - cost, share == point.reach)
    return jnp.where(share > point.reach, point.reach, share * factor)


def minimise(
    objective: Objective, start: Vector, box: Box, tolerance: Numeric, patience: Numeric
) -> Minimum:
    """Descend until the decrement is below ``tolerance``, or for ``patience`` evaluations.

    The box has the form of ``start``.
    """
    lower, upper = box
    most = _MOST_WITH_KINKS if objective.has_kinks else _MOST_EVALUATIONS

    def advance(search: _Search) -> _Search:
        point, share, evaluations, _ = search
        first = evaluations == 0
        aim = each(lambda x, d: x + share * d, point.x, point.direction)
        x = once(each(jnp.clip, aim, lower, upper))
        far = first | (point.decrement > FAR)
        expansion = expand(objective, x, far)

        # A coordinate that has just met its bound sits out one step, which stops zigzags.
        clipped = each(jnp.not_equal, aim, x)
        held = pressed(x, expansion.gradient, lower, upper)
        waiting = any_true(each(lambda c, h: c & ~h, clipped, held))
        inward = each(lambda v, high: jnp.where(v >= high, -1.0, 1.0), x, upper)
        step = newton_step(expansion, once(each(jnp.logical_or, held, clipped)), inward)
        reach = once(smallest(each(reach_of, x, step.direction, lower, upper)))
        gain = step.decrement + step.escape
        trial = _Point(x, expansion.cost, step.direction, step.decrement, gain, reach)

        noise = noise_in(trial.cost)
        on_bound = share >= point.reach
        drop = point.cost - trial.cost
        usable = jnp.isfinite(trial.cost + total(each(lambda d: 0 * d, step.direction)))
        needed = jnp.where(on_bound, 0, 1e-4 * share * point.gain)
        accepted = once(usable & (drop + noise >= needed))
        # A small decrement that grows is a steep wall being left, not a minimum.
        shrinking = gain <= jnp.maximum(0.9 * point.gain, 1e-8 * tolerance)
        converged = accepted & (gain < tolerance) & shrinking & (reach >= 1) & ~(far | waiting)
        stalled = ~on_bound & jnp.where(
            accepted, (share < 1) & (drop <= noise), share * point.gain < 1e-30
        )
        point = select(accepted | first, trial, point)
        stopped = stalled | (evaluations >= most)
        passes = converged | (stopped & (point.decrement < GOOD_ENOUGH) & ~(accepted & waiting))
        state = jnp.where(passes, CONVERGED, jnp.where(stopped, UNCONVERGED, RUNNING))
        return _Search(
            point,
            jnp.where(accepted, 1.0, _shorten(point, share, trial.cost)),
            evaluations + 1,
            jnp.where(first & ~usable, INVALID_START, state),
        )

    zero, infinity = jnp.float64(0), jnp.float64(jnp.inf)
    x = each(jnp.clip, start, lower, upper)
    point = _Point(x, infinity, each(jnp.zeros_like, x), zero, zero, infinity)
    search = _Search(point, jnp.float64(1), jnp.int64(0), jnp.int64(RUNNING))
    point, _, _, state = jax.lax.while_loop(
        lambda s: (s.state == RUNNING) & (s.evaluations < patience), advance, search
    )

    # The last step needs no evaluation: it squares an error that is already small.
    polish = (point.gain < tolerance) & (point.reach >= 1)
    x = each(
        lambda v, d, low, high: jnp.where(polish, jnp.clip(v + d, low, high), v),
        *(point.x, point.direction, lower, upper),
    )
    return Minimum(x, point.cost - jnp.where(polish, point.decrement / 2, 0), state)
