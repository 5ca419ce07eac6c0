"""What the minimisers need from a problem, and what they return."""

from typing import NamedTuple, Protocol

import jax

from jaxlim._arrays import Numeric, put_last, select
from jaxlim._numerics.vectors import Vector

RUNNING, CONVERGED, UNCONVERGED, INVALID_START = range(4)


class Objective(Protocol):
    """A pytree with a cost in natural units: a change of 1 matters, and 1e-8 does not."""

    @property
    def barrier(self) -> Numeric:
        """The weight of a term that keeps the minimum off the edge of the cost's domain."""
        ...

    @property
    def has_kinks(self) -> bool:
        """Whether the slope may jump."""
        ...

    def cost(self, x: Vector) -> Numeric: ...

    def far_from_minimum(self, x: Vector, far: Numeric) -> "Objective":
        """Where ``far``, an objective whose curvature at ``x`` gives better long steps."""
        ...


class Box(NamedTuple):
    """Bounds. A coordinate is held fixed by making its two bounds equal."""

    lower: Numeric
    upper: Numeric

    def holding(self, index: int, value: Numeric) -> "Box":
        return Box(put_last(self.lower, index, value), put_last(self.upper, index, value))


class Minimum(NamedTuple):
    x: Numeric
    cost: Numeric
    state: Numeric

    @property
    def converged(self) -> Numeric:
        return self.state == CONVERGED

    def failing(self, condition: Numeric) -> "Minimum":
        """Marked as unconverged where it had converged and the condition holds."""
        return self._replace(state=select(condition & self.converged, UNCONVERGED, self.state))


@jax.jit
def evaluate(objective: Objective, x: Vector) -> Numeric:
    """The cost, traced once for all its uses."""
    return objective.cost(x)
