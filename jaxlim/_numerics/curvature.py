"""Second derivatives, and Newton steps that stay safe where the curvature is not positive.

Every safeguard compares quantities of the same units, so no step depends on a coordinate's scale.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxlim._arrays import Numeric
from jaxlim._numerics.objective import Objective, evaluate
from jaxlim._numerics.vectors import Vector, each, once, put

_FLAT = 1e-13  # A pivot this far below its diagonal element is rounding error.
_NEGATIVE = 1e-9
_ESCAPE = 0.1  # The least gain sought along negative curvature: above every tolerance.


class Expansion(NamedTuple):
    cost: Array
    gradient: Vector
    hessian: Any  # Rows of the same form as the gradient.


class Step(NamedTuple):
    direction: Vector
    decrement: Array  # Twice the gain that the quadratic model predicts.
    escape: Array  # The same for the part of the step that leaves a saddle or a maximum.
    solve: Callable[[Vector], Vector]  # Applies the inverse of the safeguarded Hessian.
    root: Any = None  # For a flat vector, that inverse is ``root @ root.T``,
    move: Any = None  # and the direction is ``root @ move``.


slope_of = jax.jit(jax.value_and_grad(evaluate, argnums=1))


def dense_hessian(objective: Objective, x: Array) -> Array:
    return jax.jacfwd(lambda y: slope_of(objective, y)[1])(x)


def diagonal_units(objective: Objective, x: Array) -> tuple[Array, Array]:
    """For each coordinate alone, the move that changes the cost by about 1; and the gradient."""
    gradient, curve = jax.linearize(jax.grad(lambda y: evaluate(objective, y)), x)
    indices = jnp.arange(len(x))
    diagonal = jax.lax.map(lambda i: curve(1.0 * (indices == i))[i], indices, batch_size=32)
    gain = 1 + jnp.abs(evaluate(objective, x))
    unit = jax.lax.rsqrt(jnp.maximum(jnp.abs(diagonal), gradient**2 / gain))
    usable = jnp.isfinite(unit) & (unit > 0)
    return jnp.where(usable, unit, jnp.where(x == 0, 1.0, jnp.abs(x))), gradient


@jax.jit
def expand(objective: Objective, x: Vector, far: Numeric | None = None) -> Expansion:
    """The cost with its first and second derivatives."""
    cost, gradient = once(slope_of(objective, x))
    curved = objective if far is None else objective.far_from_minimum(x, far)
    if not isinstance(x, tuple):
        return Expansion(cost, gradient, dense_hessian(curved, x))

    def column(i: int) -> Vector:
        def along(value: Array) -> Vector:
            return slope_of(curved, put(x, i, value))[1]

        return jax.jvp(along, (x[i],), (jnp.ones_like(x[i]),))[1]

    size = range(len(x))
    columns = [once(column(i)[: i + 1]) for i in size]
    rows = tuple(tuple(columns[max(i, j)][min(i, j)] for j in size) for i in size)
    return Expansion(cost, gradient, rows)


def newton_step(expansion: Expansion, held: Vector, inward: Vector) -> Step:
    """The step in the coordinates that are not ``held``; ``inward`` signs break exact ties."""
    gradient = each(lambda g, h: jnp.where(h, 0.0, g), expansion.gradient, held)
    # A cost near its natural zero cannot fall by more than itself: this bounds steps along slopes.
    largest_gain = 4 * (1 + jnp.abs(expansion.cost))
    method = _unrolled_step if isinstance(gradient, tuple) else _dense_step
    return method(expansion.hessian, gradient, held, inward, largest_gain)


def _safe_pivot(
    pivot: Array, diagonal: Numeric, slope: Array, inward: Numeric, largest_gain: Array
) -> tuple[Array, Array, Array, Array]:
    """The inverse pivot, the move, the decrement and the escape along a decoupled direction."""
    safe = jnp.maximum(jnp.maximum(jnp.abs(pivot), _FLAT * diagonal), slope**2 / largest_gain)
    inverse = 1 / jnp.where(safe == 0, jnp.inf, safe)
    decrement = slope**2 * inverse
    escapes = (pivot < -_NEGATIVE * diagonal) & (decrement < _ESCAPE)
    downhill = jnp.where(slope == 0, inward, -jnp.sign(slope))
    move = jnp.where(escapes, downhill * jnp.sqrt(_ESCAPE * inverse), -slope * inverse)
    return inverse, move, decrement, jnp.where(escapes, _ESCAPE, 0.0)


def _unrolled_step(
    hessian: Any, gradient: Vector, held: Vector, inward: Vector, largest_gain: Array
) -> Step:
    size = len(gradient)
    rest = [
        [jnp.where(held[i] | held[j], float(i == j), hessian[i][j]) for j in range(i + 1)]
        for i in range(size)
    ]
    diagonal = [jnp.abs(rest[i][i]) for i in range(size)]
    slope, factor, pivots = list(gradient), {}, []
    for j in range(size):
        pivot, slope[j] = once((rest[j][j], slope[j])) if j else (rest[j][j], slope[j])
        pivots.append(_safe_pivot(pivot, diagonal[j], slope[j], inward[j], largest_gain))
        for i in range(j + 1, size):
            factor[i, j] = once(rest[i][j] * pivots[j][0])
            slope[i] -= factor[i, j] * slope[j]
            for k in range(j + 1, i + 1):
                rest[i][k] -= factor[i, j] * rest[k][j]
    inverse, moves, decrements, escapes = zip(*pivots, strict=True)

    def substitute_back(values: list[Array]) -> Vector:
        for i in reversed(range(size)):
            values[i] = once(values[i])
            for j in range(i):
                values[j] -= factor[i, j] * values[i]
        return tuple(values)

    def solve(right: Vector) -> Vector:
        values = [jnp.where(h, 0.0, r) for h, r in zip(held, right, strict=True)]
        for i, j in sorted(factor):
            values[i] -= factor[i, j] * values[j]
        return substitute_back([v * w for v, w in zip(values, inverse, strict=True)])

    return Step(substitute_back(list(moves)), once(sum(decrements)), once(sum(escapes)), solve)


# One lane at a time: few need it, and jaxlib's batched eigh can deadlock inside a loop, where it
# waits on the thread pool from one of that pool's threads.
@jax.custom_batching.sequential_vmap
def _diagonalised(regular: Array, matrix: Array, axes: Array) -> tuple[Array, Array]:
    """Pivots and axes: the given ones for a regular matrix, and otherwise its eigensystem."""
    return jax.lax.cond(
        regular, lambda: (jnp.ones(len(matrix)), axes), lambda: tuple(jnp.linalg.eigh(matrix))
    )


def _dense_step(
    hessian: Array, gradient: Array, held: Array, inward: Array, largest_gain: Array
) -> Step:
    identity = jnp.eye(len(gradient))
    hessian = jnp.where(held[:, None] | held, identity, hessian)
    diagonal = jnp.maximum(jnp.abs(jnp.diag(hessian)), gradient**2 / largest_gain)
    unit = jnp.where(diagonal > 0, jax.lax.rsqrt(diagonal), 0.0)
    scaled = jnp.where((diagonal == 0) & (identity == 1), 1.0, hessian * unit * unit[:, None])
    root = jnp.linalg.cholesky(scaled)
    regular = jnp.min(jnp.diag(root)) ** 2 > _FLAT
    axes = jax.scipy.linalg.solve_triangular(root, identity, lower=True).T
    pivots, axes = _diagonalised(regular, scaled, axes)
    axes = jnp.where(held, 0.0, unit)[:, None] * axes
    ties = jnp.where(inward @ axes < 0, -1.0, 1.0)
    inverse, moves, decrement, escape = _safe_pivot(
        pivots, 1.0, gradient @ axes, ties, largest_gain
    )

    def solve(right: Array) -> Array:
        return axes @ (inverse * (jnp.where(held, 0.0, right) @ axes))

    widths = jnp.sqrt(inverse)
    move = jnp.where(widths > 0, moves / widths, 0.0)
    return Step(axes @ moves, decrement.sum(), escape.sum(), solve, axes * widths, move)


def pressed(x: Vector, gradient: Vector, lower: Vector, upper: Vector) -> Vector:
    """Which coordinates are fixed, or lie on a bound that the slope presses against."""
    return each(
        lambda v, g, low, high: (low == high) | ((v <= low) & (g > 0)) | ((v >= high) & (g < 0)),
        *(x, gradient, lower, upper),
    )
