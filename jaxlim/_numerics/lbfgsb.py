"""jaxopt's L-BFGS-B as the second minimiser. It needs no Hessian matrix."""

import functools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxlim._arrays import Numeric
from jaxlim._numerics.curvature import diagonal_units, pressed
from jaxlim._numerics.objective import (
    CONVERGED,
    INVALID_START,
    UNCONVERGED,
    Box,
    Minimum,
    Objective,
    evaluate,
)
from jaxlim._numerics.vectors import Vector, join, split

_MOST_ROUNDS = 40


@functools.cache
def _solver_class() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # It announces that it is unmaintained.
        from jaxopt import LBFGSB
    return LBFGSB


def minimise(objective: Objective, start: Vector, box: Box, tolerance: Numeric) -> Minimum:
    """Run L-BFGS-B in rounds, each in coordinates scaled to the curvature where it begins."""
    lower, upper = join(box.lower), join(box.upper)

    def one_round(state: Any) -> Any:
        origin, before, _, rounds = state
        unit, _ = diagonal_units(objective, origin)
        low, high = (lower - origin) / unit, (upper - origin) / unit

        def position(move: Array) -> Array:
            inside = jnp.where(move >= high, upper, origin + unit * move)
            return jnp.where(move <= low, lower, inside)

        def cost_and_slope(move: Array) -> tuple[Array, Array]:
            cost, slope = jax.value_and_grad(evaluate, argnums=1)(objective, position(move))
            slope = jnp.where(lower == upper, 0.0, slope * unit)
            # The line search needs finite values to back away from a forbidden point.
            usable = jnp.isfinite(cost + jnp.sum(slope))
            return jnp.where(usable, cost - before, 1 + move @ move), jnp.where(usable, slope, move)

        solver = _solver_class()(
            cost_and_slope, value_and_grad=True, tol=1e-7, maxiter=100, implicit_diff=False
        )
        x = position(solver.run(jnp.zeros_like(origin), bounds=(low, high)).params)
        cost = evaluate(objective, x)
        x, cost = jnp.where(cost < before, x, origin), jnp.fmin(cost, before)
        return x, cost, before - cost, rounds + 1

    x = jnp.clip(join(start), lower, upper)
    cost = evaluate(objective, x)
    valid = jnp.isfinite(cost)
    x, cost, _, rounds = jax.lax.while_loop(
        lambda state: valid & (state[2] > 1e-3 * tolerance) & (state[3] < _MOST_ROUNDS),
        one_round,
        (x, cost, jnp.float64(jnp.inf), jnp.int64(0)),
    )
    unit, gradient = diagonal_units(objective, x)
    remaining = jnp.where(pressed(x, gradient, lower, upper), 0.0, gradient * unit)
    converged = (remaining @ remaining < tolerance) & (rounds < _MOST_ROUNDS)
    state = jnp.where(valid, jnp.where(converged, CONVERGED, UNCONVERGED), INVALID_START)
    return Minimum(split(x), cost, state.astype(jnp.int64))
