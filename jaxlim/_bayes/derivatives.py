"""Derivatives of credible intervals: the nodes stay where they are, and their weights move."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from jaxlim._arrays import Numeric, frozen
from jaxlim._bayes.marginal import Marginal
from jaxlim._bayes.tabulate import Plan, Table, log_values
from jaxlim._bayes.target import Target
from jaxlim._numerics.stretch import Stretch
from jaxlim._run.flow import TRACED


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def with_derivative(function: Callable[[Any, Any], Any], value: Any, live: Any, fixed: Any) -> Any:
    """``value``, with the derivative of ``function(live, fixed)``, which runs only if needed."""
    return value


def _derivative(function: Callable[[Any, Any], Any], primals: Any, tangents: Any) -> Any:
    value, live, fixed = primals
    (leaves, structure), changes = jax.tree.flatten(live), jax.tree.leaves(tangents[1])
    # An input that does not change may have an infinite slope, as a count of zero has.
    moving = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]

    def of_moving(*values: Numeric) -> Any:
        given = dict(zip(moving, values, strict=True))
        merged = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
        return function(jax.tree.unflatten(structure, merged), fixed)

    primals, tangents = ([part[i] for i in moving] for part in (leaves, changes))
    return value, jax.jvp(of_moving, primals, tangents)[1]


with_derivative.defjvp(_derivative, symbolic_zeros=True)


def _moving_bounds(target: Target, stretch: Stretch, index: int) -> Stretch:
    """The stretch, with the derivatives of its bounds, which may be walls of the likelihood."""

    def barrier(x: Numeric, target: Target) -> Numeric:
        """Minus the logarithm of the distance to each wall that the distributions know of."""
        return target.problem._replace(barrier=1.0).cost((x,)) - target.problem.cost((x,))

    ends, fixed = [], frozen(target)
    for end, bound, side in zip(stretch[2:], target.model.box, (1, -1), strict=True):
        is_wall = end != frozen(bound[index])
        step = side * jnp.maximum(1e-9 * stretch.width, 1e-14 * abs(end))
        near = jnp.where(is_wall, end + step, stretch.centre)
        steepness = jax.grad(barrier)(near, fixed)
        # A wall where the density has died away may move as it likes; an unknown one may not.
        matters = is_wall & (fixed.log_density((near,)) > target.floor + 185)
        matters &= ~jnp.isfinite(fixed.problem.cost((near - 2 * step,)))  # Else it is a prior's.
        rate = jnp.where(abs(steepness * step) > 0.1, -1 / steepness, jnp.nan)
        live = jax.tree.map(lambda a, b, on=matters: jnp.where(on, a, b), target, fixed)
        change = barrier(near, live) * jnp.where(matters, rate, 0.0)
        change = jnp.where(matters, change, 0.0)
        ends.append(_with_change(end, jnp.where(is_wall, change, bound[index])))
    return stretch._replace(lower=ends[0], upper=ends[1])


@jax.custom_jvp
def _with_change(value: Numeric, source: Numeric) -> Numeric:
    return value


_with_change.defjvp(lambda primals, tangents: (primals[0], tangents[1]))


def _meets_wall(marginal: Marginal) -> Numeric:
    """Whether the density drops to zero within five widths of its maximum, along any axis."""
    modes, model = marginal.modes, marginal.target.model
    size, continuous = len(model.start), ~model.layout.flags("discrete")
    room = 0.999 * jnp.stack([bound - modes.x[0] for bound in model.box])
    steps = jnp.clip(5 * jnp.stack([-modes.width[0], modes.width[0]]), *room)
    points = modes.x[0] + (jnp.where(continuous, steps, 0)[:, None] * jnp.eye(size))
    return (jax.vmap(marginal.target.log_density)(points.reshape(-1, size)) == -jnp.inf).any()


def revalued(target: Target, marginal: Marginal, table: Table, plan: Plan) -> tuple[Table, Numeric]:
    """The table at the same nodes, as a differentiable function of the target.

    Also whether that derivative is whole: it misses a wall that moves among nuisance parameters,
    and a change in the power of a pole.
    """
    target = target._with(floor=jnp.minimum(table.offset, marginal.modes.height[0]) - 200)
    if marginal.has_nuisances:
        lower, upper = (bound[plan.poi] for bound in target.model.box)
        stretch = table.stretch._replace(lower=lower, upper=upper)
        is_smooth = ~_meets_wall(marginal)
    else:
        stretch, is_smooth = _moving_bounds(target, table.stretch, plan.poi), jnp.bool_(True)
    marginal, u = marginal._with(target=target), table.panels.nodes
    logs, _, factor = log_values(TRACED, marginal, stretch, table.poles, plan, u)
    panels = table.panels._replace(estimates=jnp.exp(logs - table.offset) * factor)
    masses = table.panels.integrals(table.panels.values)
    is_smooth &= masses @ table.poles.covers(u.mean(-1)) < 1e-4 * masses.sum()
    return table._replace(stretch=stretch, panels=panels), is_smooth
