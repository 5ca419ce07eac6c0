"""Adaptive Clenshaw-Curtis quadrature that keeps the integrand, as a polynomial on each panel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from jaxlim._arrays import Numeric, namespace
from jaxlim._run.flow import Flow

ORDER = 15  # Nodes on a panel. They include its ends, so that no jump hides between panels.

_NODES = chebyshev.chebpts2(ORDER)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, ORDER - 1)).T
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_NODES, ORDER - 1)).T
_TO_INTEGRAL = polynomial.polyint(_TO_POWERS, lbnd=-1, axis=1)
WEIGHTS = chebyshev.chebval(1.0, chebyshev.chebint(_TO_CHEBYSHEV.T, lbnd=-1))


def nodes(left: Numeric, right: Numeric) -> Numeric:
    return left[..., None] * (0.5 - 0.5 * _NODES) + right[..., None] * (0.5 + 0.5 * _NODES)


class Polynomials(NamedTuple):
    """Polynomials in the position on a panel, which runs from -1 to 1."""

    left: Numeric
    right: Numeric
    coefficients: Numeric

    def covering(self, u: Numeric) -> "Polynomials":
        """The panel of each point."""
        xp = namespace(self, u)
        started = (self.left <= xp.expand_dims(u, -1)) & (self.left < self.right)
        panel = xp.maximum(started.sum(-1) - 1, 0)
        return Polynomials(*(xp.asarray(part)[panel] for part in self))

    def expand(self, u: Numeric) -> tuple[Numeric, Numeric, Numeric]:
        """Each polynomial's value and two derivatives at its own point."""
        scale = 2 / (self.right - self.left)
        t = (u - self.left) * scale - 1
        value, slope, bend = self.coefficients[..., -1], 0.0, 0.0
        for power in range(self.coefficients.shape[-1] - 2, -1, -1):
            bend, slope = bend * t + slope, slope * t + value
            value = value * t + self.coefficients[..., power]
        return value, slope * scale, 2 * bend * scale**2

    def at(self, u: Numeric) -> tuple[Numeric, Numeric, Numeric]:
        return self.covering(u).expand(u)


class Panels(NamedTuple):
    """A function's values at the nodes. Spare panels have no width, and come last."""

    edges: Numeric
    estimates: Numeric  # (independent estimates of the function, panels, ORDER)

    @property
    def nodes(self) -> Numeric:
        return nodes(self.edges[:-1], self.edges[1:])

    @property
    def half_widths(self) -> Numeric:
        return 0.5 * (self.edges[1:] - self.edges[:-1])

    @property
    def values(self) -> Numeric:
        return self.estimates.mean(0)

    def integrals(self, values: Numeric) -> Numeric:
        return (values * WEIGHTS).sum(-1) * self.half_widths

    def errors(self, values: Numeric) -> Numeric:
        """For each panel, a cautious bound on the error of an integral over any part of it."""
        last = (abs((values * _TO_CHEBYSHEV[:, order]).sum(-1)) for order in (-1, -2))
        return sum(last) * self.half_widths

    def scales(self, tail: Numeric) -> Numeric:
        """What each panel's error is to be compared with, for a tail of the given mass.

        A panel that lies higher throughout is no part of that tail, and only normalises it.
        """
        return namespace(self, tail).maximum(2 * self.values.min(-1) * self.half_widths, tail)

    def roughness(self) -> Numeric:
        """The part of each panel's error that the noise of the estimates explains."""
        xp, masses = namespace(self), self.integrals(self.estimates)
        factors = masses.mean(0) / xp.where(masses > 0, masses, 1.0)
        deviations = self.estimates * factors[..., None] - self.values
        return xp.where(masses > 0, self.errors(deviations), 0).mean(0) / len(masses) ** 0.5

    def interpolant(self, values: Numeric) -> Polynomials:
        return Polynomials(self.edges[:-1], self.edges[1:], values @ _TO_POWERS)

    def running_share(self) -> Polynomials:
        """The integral up to a point, over the whole integral."""
        masses = self.integrals(self.values)
        before = (np.tri(len(masses), k=-1) * masses).sum(-1)
        within = (self.values @ _TO_INTEGRAL) * self.half_widths[:, None]
        coefficients = within + before[:, None] * (np.arange(ORDER + 1) == 0)
        return Polynomials(self.edges[:-1], self.edges[1:], coefficients / masses.sum())


def padded(edges: Numeric, estimates: Numeric, capacity: int) -> Panels:
    """Panels with room to be refined."""
    xp, spare = namespace(edges, estimates), capacity - len(edges) + 1
    last = xp.broadcast_to(estimates[:, -1:, -1:], (len(estimates), spare, ORDER))
    return Panels(
        xp.concatenate([edges, xp.broadcast_to(edges[-1], spare)]),
        xp.concatenate([estimates, last], axis=1),
    )


class Goal(NamedTuple):
    rtol: float
    tail: Numeric  # The smallest share of the integral that must have that relative accuracy.
    rounding: Numeric  # Of the function's values, relative to them.


def refine(
    flow: Flow,
    function: Callable[[Numeric], Numeric],
    panels: Panels,
    goal: Goal,
    at_once: int,
) -> Panels:
    """Halve the worst panels until each meets the goal.

    It also stops when no spare panel is left, so the caller must check the errors.
    """
    xp, slots = flow.xp, np.arange(len(panels.edges) - 1)

    def excess(panels: Panels) -> Numeric:
        masses, errors = panels.integrals(panels.values), panels.errors(panels.values)
        noise = goal.rounding * masses  # Halving does not cure it.
        if len(panels.estimates) > 1:
            noise += panels.roughness()
        scale = panels.scales(goal.tail * masses.sum())
        divisible = panels.half_widths > 1e-14 * (1 + abs(panels.edges[1:]))
        has_room = panels.half_widths[-1] == 0
        return xp.where(divisible & has_room, (errors - noise) / scale - goal.rtol, 0)

    def halve(state: tuple[Panels, Numeric]) -> tuple[Panels, Numeric]:
        (edges, estimates), errors = state
        worst = xp.argmax(errors)[None] if at_once == 1 else xp.argsort(-errors)[:at_once]
        wanted = (errors[worst] > 0) & (np.arange(at_once) < xp.sum(edges[:-1] == edges[-1]))
        if xp is np:
            worst, wanted = worst[wanted], wanted[wanted]
        left, right = edges[worst], edges[worst + 1]
        middle = 0.5 * (left + right)
        fresh = function(nodes(xp.concatenate([left, middle]), xp.concatenate([middle, right])))
        chosen = (slots[:, None] == worst) & wanted
        is_halved, turn = chosen.any(-1), chosen.argmax(-1)
        first_slot = slots + xp.cumsum(is_halved) - is_halved
        source = xp.searchsorted(first_slot, slots, side="right") - 1
        is_second, turn = slots > first_slot[source], turn[source]
        halved = Panels(
            xp.append(xp.where(is_second, middle[turn], edges[source]), edges[-1]),
            xp.where(
                is_halved[source, None],
                fresh[:, turn + len(worst) * is_second],
                estimates[:, source],
            ),
        )
        return halved, excess(halved)

    return flow.while_loop(lambda state: (state[1] > 0).any(), halve, (panels, excess(panels)))[0]


def solve_rising(
    flow: Flow,
    function: Callable[[Numeric], tuple[Numeric, Numeric]],
    bracket: tuple[Numeric, Numeric],
    start: Numeric,
    tolerance: float,
) -> Numeric:
    """Newton's method, kept in a bracket, for functions that give their value and slope."""
    xp = flow.xp

    def advance(state: tuple[Numeric, ...]) -> tuple[Numeric, ...]:
        x, low, high, last_move, done, steps = state
        value, slope = function(x)
        low, high = xp.where(value < 0, x, low), xp.where(value < 0, high, x)
        aim = x - value / slope
        useful = (aim >= low) & (aim <= high) & (abs(aim - x) < 0.7 * last_move)
        # The last Newton step is taken unseen: it squares an error that is already small.
        finished = (useful & (abs(value) < tolerance)) | (value == 0)
        finished |= ~(high - low > 1e-15 * abs(x))
        aim = xp.where(done | (value == 0), x, xp.where(useful, aim, 0.5 * (low + high)))
        return aim, low, high, xp.where(useful, abs(aim - x), xp.inf), done | finished, steps + 1

    zero = xp.zeros(np.shape(start))
    state = (start + zero, bracket[0] + zero, bracket[1] + zero, zero + xp.inf, zero > 0, 0)
    return flow.while_loop(lambda state: ~state[4].all() & (state[5] < 100), advance, state)[0]
