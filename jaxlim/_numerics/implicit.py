"""Derivatives of minima and roots, from the equations that they solve.

Each function returns the solution that it is given, and costs nothing unless differentiated.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._numerics.curvature import Expansion, Step, expand, newton_step, pressed, slope_of
from jaxlim._numerics.newton import GOOD_ENOUGH
from jaxlim._numerics.objective import Box, Minimum, Objective, evaluate
from jaxlim._numerics.vectors import join, split


@jax.custom_jvp
def implicit_minimum(objective: Objective, box: Box, x: Array) -> Array:
    """``x``, as the minimum of the objective in the box. A coordinate on a bound follows it."""
    return x


@implicit_minimum.defjvp
def _move_minimum(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    objective, box, x = primals
    objective_change, box_change, _ = tangents
    x = implicit_minimum(objective, box, x)
    expansion = expand(objective, split(x))
    held = pressed(x, join(expansion.gradient), *box)
    bound_change = jnp.where(x <= box.lower, box_change.lower, box_change.upper)
    forced = jnp.where(held, bound_change, 0.0)
    slope = jax.grad(evaluate, argnums=1)
    slope_change = jax.jvp(slope, (objective, x), (objective_change, forced))[1]
    step = newton_step(expansion, split(held), split(jnp.ones_like(x)))
    change = forced - join(step.solve(split(slope_change)))
    if objective.has_kinks:  # On one the slope is not 0, so the equation does not hold.
        cost_change = jax.jvp(evaluate, (objective, x), (objective_change, forced))[1]
        on_kink = jnp.fmax(step.decrement, _jump(objective, x, held, step, expansion)) > GOOD_ENOUGH
        change += jnp.where(on_kink, jnp.nan, 0.0) * cost_change
    return x, change


def _jump(objective: Objective, x: Array, held: Array, step: Step, expansion: Expansion) -> Array:
    """The decrement of the slope's change across a point. On a tie JAX averages the two slopes."""
    curvature = jnp.diag(jnp.asarray(expansion.hessian))
    widths = jnp.where(held | ~(curvature > 0), 0.0, 1e-6 * jax.lax.rsqrt(curvature))
    move = widths * np.cos(np.arange(len(x)))
    ahead, behind = (slope_of(objective, split(x + side * move))[1] for side in (1, -1))
    jump = jnp.where(held, 0.0, join(ahead) - join(behind))
    return jump @ join(step.solve(split(jump)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def implicit_root(residual: Callable[[Any, Array], Array], inputs: Any, root: Array) -> Array:
    """``root``, as the solution of ``residual(inputs, root) == 0``."""
    return root


@implicit_root.defjvp
def _move_root(
    residual: Callable[[Any, Array], Array], primals: tuple[Any, ...], tangents: tuple[Any, ...]
) -> tuple[Array, Array]:
    inputs, root = primals
    root = implicit_root(residual, inputs, root)
    change = jax.jvp(lambda values: residual(values, root), (inputs,), (tangents[0],))[1]
    slope = jax.jvp(lambda value: residual(inputs, value), (root,), (jnp.ones_like(root),))[1]
    return root, -change / slope


def implicit_cost(objective: Objective, box: Box, minimum: Minimum) -> Array:
    """The minimum's cost, with the derivatives of the cost at the moving minimum."""
    return _with_derivatives_of(
        minimum.cost, evaluate(objective, implicit_minimum(objective, box, minimum.x))
    )


@jax.custom_jvp
def _with_derivatives_of(value: Array, other: Array) -> Array:
    return value


@_with_derivatives_of.defjvp
def _borrow_change(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    return _with_derivatives_of(*primals), tangents[1]
