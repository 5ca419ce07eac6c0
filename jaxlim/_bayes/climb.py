"""The nearest maxima in unbounded coordinates.

They only place the rules of integration. Without bounds, a plain Newton iteration around one small
kernel serves, and compiles several times faster than a second copy of the fitter's solver.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Numeric, select, take
from jaxlim._bayes.target import Unbounded
from jaxlim._numerics.vectors import join
from jaxlim._run.flow import HOST, Flow


class Summit(NamedTuple):
    y: Numeric
    x: Numeric
    cost: Numeric
    gradient: Numeric
    curvature: Numeric  # With a unit row for each held coordinate.
    converged: Numeric


class _State(NamedTuple):
    best: Summit
    step: Numeric
    share: Numeric  # Of the step, to be tried next.
    done: Numeric
    steps: Numeric


def _expand(space: Unbounded, y: Array) -> Summit:
    held = space.is_plain

    def cost(y: Array) -> tuple[Array, Array]:
        # No slope may reach a held coordinate, where it can be infinite.
        x, log_slope = space.parameters(jnp.where(held, jax.lax.stop_gradient(y), y))
        return -space.target.log_density(x) - log_slope, join(x)

    def slope(y: Array) -> tuple[Array, tuple[Array, ...]]:
        (value, x), gradient = jax.value_and_grad(cost, has_aux=True)(y)
        return gradient, (x, value, gradient)

    curvature, (x, value, gradient) = jax.jacfwd(slope, has_aux=True)(y)
    curvature = jnp.where(held | held[:, None], jnp.eye(len(y)), curvature)
    return Summit(y, x, value, gradient, curvature, jnp.bool_(False))


def climb(flow: Flow, space: Unbounded, starts: Numeric, most_steps: int = 120) -> Summit:
    """From each row of ``starts``, with the plain coordinates held."""
    xp, identity = flow.xp, np.eye(starts.shape[-1])
    is_logarithmic = xp.isfinite(space.box.lower) | xp.isfinite(space.box.upper)

    def advance(state: _State) -> _State:
        best, step, share, done, steps = state
        trial = flow.map(_expand, space, best.y + share[:, None] * step)
        usable = xp.isfinite(trial.cost + trial.gradient.sum(-1) + trial.curvature.sum((1, 2)))
        noise = 1e-14 * (1 + abs(trial.cost))
        accepted = (usable & (trial.cost <= best.cost + noise) & ~done) | (steps == 0)

        gradient = xp.where(usable[:, None], trial.gradient, 0)
        curvature = xp.where(usable[:, None, None], trial.curvature, identity)
        scale = xp.sqrt(abs(xp.diagonal(curvature, axis1=1, axis2=2)))
        scale = xp.maximum(scale, abs(gradient) / xp.sqrt(4 + 4 * abs(trial.cost))[:, None])
        scale = xp.where(scale > 0, scale, 1.0)
        values, vectors = xp.linalg.eigh(curvature / scale[:, None] / scale[:, :, None])
        slopes = (vectors * (gradient / scale)[:, :, None]).sum(1)
        # A step along a slope with no curvature gains at most a few times the cost.
        least = slopes**2 / (4 + 4 * abs(trial.cost))[:, None]
        moves = slopes / xp.maximum(abs(values), xp.maximum(least, 1e-13))
        aim = xp.where(space.is_plain, 0, -(vectors * moves[:, None]).sum(2) / scale)
        longest = xp.where(is_logarithmic, abs(aim), 0).max(-1, keepdims=True)
        aim *= xp.minimum(1, 8 / longest)

        converged = usable & ((slopes * moves).sum(-1) < 1e-10 + 10 * noise)
        best = select(accepted, trial._replace(converged=converged), best)
        share = xp.where(accepted, 1.0, 0.3 * share)
        done |= best.converged | (share < 1e-5) | ((steps == 0) & ~usable) | (steps >= most_steps)
        return _State(best, select(accepted, aim, step), xp.where(done, 0, share), done, steps + 1)

    def advance_unfinished(state: _State) -> _State:
        rows = np.flatnonzero(~state.done)
        for whole, part in zip(
            *map(jax.tree.leaves, (state, advance(take(state, rows)))), strict=True
        ):
            whole[rows] = part
        return state

    zero = xp.zeros(len(starts))
    flat = xp.zeros((*starts.shape, starts.shape[-1]))
    nothing = Summit(starts, starts, zero, flat[:, 0], flat, zero > 0)
    state = jax.tree.map(xp.array, _State(nothing, flat[:, 0], zero, zero > 0, zero))
    step = advance_unfinished if flow is HOST else advance
    return flow.while_loop(lambda state: ~state.done.all(), step, state).best
