"""A minimiser for costs with kinks: BFGS with a weak Wolfe line search.

Its metric collapses across each kink and so follows it (Lewis and Overton, Mathematical
Programming 141, 2013). No slope vanishes at such a minimum, so one is accepted only when a
descent from nearby ends at the same cost.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Numeric, select
from jaxlim._numerics.curvature import diagonal_units, slope_of
from jaxlim._numerics.newton import noise_in
from jaxlim._numerics.objective import (
    CONVERGED,
    INVALID_START,
    RUNNING,
    UNCONVERGED,
    Box,
    Minimum,
    Objective,
    evaluate,
)
from jaxlim._numerics.vectors import Vector, join, split

_MOST_DESCENTS = 8
_EVALUATIONS_PER_PARAMETER = 300
_NUDGE = 0.03  # In widths. A descent cannot begin on a kink.
_ON_BOUND = 1e-8  # In widths.


class _Descent(NamedTuple):
    """The line search tries ``move + share * root @ -slope``, with ``slope`` in the metric."""

    move: Array
    cost: Array
    gradient: Array
    root: Array
    share: Array
    too_short: Array
    too_long: Array
    evaluations: Array


def _descend(objective: Objective, origin: Array, unit: Array, box: Box, nudge: Array) -> Minimum:
    size = len(origin)

    def cost_and_gradient(move: Array) -> tuple[Array, Array]:
        # Outside the box the cost rises linearly, which makes a bound one more kink.
        aim = origin + unit * move
        x = jnp.clip(aim, *box)
        cost, gradient = slope_of(objective, x)
        is_free = (x == aim) & (unit > 0)
        beyond = jnp.where(x == aim, 0.0, abs(aim - x) / unit)
        return cost + beyond.sum(), jnp.where(is_free, gradient * unit, jnp.sign(aim - x))

    def advance(state: _Descent) -> _Descent:
        move, cost, gradient, root, share, too_short, too_long, evaluations = state
        step = -share * gradient @ root
        ahead = move + root @ step
        new_cost, new_gradient = cost_and_gradient(ahead)
        length, change = step @ step, (new_gradient - gradient) @ root
        bend = step @ change
        falls = (new_cost <= cost - 1e-4 * length / share) & jnp.isfinite(bend)
        turns = bend >= 0.5 * length / share
        across = step * jax.lax.rsqrt(bend * length) - change / bend
        root = jnp.where(evaluations == 0, root, root + jnp.outer(root @ step, across))
        zero, count = jnp.float64(0), evaluations + 1
        taken = _Descent(ahead, new_cost, new_gradient, root, zero + 1, zero, zero + jnp.inf, count)
        too_short, too_long = jnp.where(falls, share, too_short), jnp.where(falls, too_long, share)
        share = jnp.where(too_long < jnp.inf, 0.5 * (too_short + too_long), 4 * share)
        again = _Descent(*state[:4], share, too_short, too_long, count)
        return select((falls & turns) | (evaluations == 0), taken, again)

    def goes_on(state: _Descent) -> Array:
        slope = state.gradient @ state.root
        at_stake = (state.too_long - state.too_short).clip(max=state.share) * (slope @ slope)
        useful = (at_stake > noise_in(state.cost)) & (
            state.evaluations < _EVALUATIONS_PER_PARAMETER * size
        )
        return useful | (state.evaluations == 0)

    zero, infinity = jnp.float64(0), jnp.float64(jnp.inf)
    first = nudge, infinity, 0 * nudge, jnp.eye(size), zero + 1, zero, infinity, jnp.int64(0)
    last = jax.lax.while_loop(goes_on, advance, _Descent(*first))
    x = origin + unit * last.move
    x = jnp.where(x - box.lower <= _ON_BOUND * unit, box.lower, x)
    return Minimum(jnp.where(box.upper - x <= _ON_BOUND * unit, box.upper, x), last.cost, RUNNING)


def minimise(objective: Objective, start: Vector, box: Box, tolerance: Numeric) -> Minimum:
    """Descend again and again, each time from near the best point so far."""
    box = Box(join(box.lower), join(box.upper))

    def once_more(state: tuple[Minimum, Array]) -> tuple[Minimum, Array]:
        best, number = state
        unit = jnp.minimum(diagonal_units(objective, best.x)[0], box.upper - box.lower)
        nudge = _NUDGE * 0.5**number * jnp.sin((number + 1) * np.arange(2.0, 2 + len(unit)) ** 1.5)
        is_outside = jnp.clip(aim := best.x + unit * nudge, *box) != aim
        found = _descend(objective, best.x, unit, box, jnp.where(is_outside, -nudge, nudge))
        agrees = abs(found.cost - best.cost) < tolerance + 100 * noise_in(found.cost)
        x, cost, _ = select(found.cost < best.cost, found, best)
        failure = jnp.where(cost < jnp.inf, UNCONVERGED, INVALID_START)
        otherwise = jnp.where(number + 1 < _MOST_DESCENTS, RUNNING, failure)
        return Minimum(x, cost, jnp.where(agrees, CONVERGED, otherwise).astype(int)), number + 1

    x = jnp.clip(join(start), *box)
    first = Minimum(x, jnp.fmin(evaluate(objective, x), jnp.inf), jnp.int64(RUNNING))
    best, _ = jax.lax.while_loop(lambda s: s[0].state == RUNNING, once_more, (first, jnp.int64(0)))
    return best._replace(x=split(best.x))
