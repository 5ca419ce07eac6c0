"""Integrals and quantiles of log-densities, on panels that adapt inside a JAX trace.

Every array ends in the axes of the bounds, so that many integrals share one loop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from numpy.polynomial import legendre, polynomial

_FIRST_PANELS, _PANELS = 32, 128
_GOAL, _TOLERABLE = np.log(1e-13), np.log(1e-7)
_UNIT, _REACH = 1e-12, 90.0  # An infinite range is covered from 1e-12 to 1e27.

_NODES, _WEIGHTS = legendre.leggauss(8)
# The second rule is Lobatto's, which sees a step next to an edge, but stays off a pole on it.
_CHECK_NODES = np.r_[-1 + 1e-6, legendre.Legendre.basis(8).deriv().roots().real, 1 - 1e-6]
_CHECK_WEIGHTS = 2 * np.linalg.inv(legendre.legvander(_CHECK_NODES, 8))[0]
_ANTIDERIVATIVE = polynomial.polyint(np.linalg.inv(polynomial.polyvander(_NODES, 7)), lbnd=-1)


class Axis(NamedTuple):
    """Ranges as images of [0, 1]: linear ones if finite, and otherwise logarithmic far out."""

    low: Array
    high: Array

    def at(self, t: Array) -> tuple[Array, Array]:
        """The position, and the logarithm of its slope."""
        has_low, has_high = jnp.isfinite(self.low), jnp.isfinite(self.high)
        low, high = jnp.where(has_low, self.low, 0.0), jnp.where(has_high, self.high, 0.0)
        bounded, pace = has_low & has_high, jnp.where(has_low | has_high, _REACH, 2 * _REACH)
        width = jnp.where(bounded & (high > low), high - low, 1.0)
        angle = pace * t - _REACH * ~has_low
        x = jnp.where(bounded, low + width * t, low + high + _UNIT * jnp.sinh(angle))
        return x, jnp.log(jnp.where(bounded, width, _UNIT * pace * jnp.cosh(angle)))

    def is_last(self, left: Array, width: Array) -> Array:
        """Whether a panel lies at a finite edge, and is as narrow as the digits there allow."""
        edge = jnp.where(left == 0, self.low, self.high)
        is_exact = (left == 0) & (edge == 0)
        at_edge = ((left == 0) | (left + width == 1)) & jnp.isfinite(edge)
        return at_edge & (width < jnp.where(is_exact, 1e-15, 2e-9))


class Mesh(NamedTuple):
    axis: Axis
    left: Array  # (panels, ...)
    width: Array
    logs: Array  # The log-integrand, times half the panel's width: (nodes, panels, ...)
    log_error: Array
    power: Array  # Below 1 for a panel that stands for a pole: see `_as_poles`.

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], axis: Axis) -> "Mesh":
        """``log_density`` is elementwise, with any leading axes."""

        def logs_at(nodes: np.ndarray, left: Array, width: Array) -> tuple[Array, Array, Array]:
            """Of the integrand; then the positions and the log-densities."""
            x, log_slope = axis.at(left + width * _leading(0.5 + 0.5 * nodes, left))
            logs = log_density(x)
            return logs + log_slope + jnp.log(0.5 * width), x, logs

        def measure(left: Array, width: Array) -> tuple[Array, ...]:
            logs = jax.lax.stop_gradient(logs_at(np.r_[_NODES, _CHECK_NODES], left, width)[0])
            top = logs.max(axis=0)
            values = jnp.exp(logs - jnp.where(top == -jnp.inf, 0.0, top))
            rules = np.r_[_WEIGHTS, 0 * _CHECK_WEIGHTS], np.r_[_WEIGHTS, -_CHECK_WEIGHTS]
            sums = ((_leading(rule, left) * values).sum(axis=0) for rule in rules)
            return left, width, *(top + jnp.log(jnp.abs(each)) for each in sums)

        left, width, masses, errors = _refined(measure, axis)
        # Where the density vanishes its derivatives may be NaN, so such panels are not evaluated.
        matters = (masses > masses.max(axis=0) - 60) & (axis.high > axis.low)
        best = masses.argmax(axis=0)[None]
        left, width = (
            jnp.where(matters, each, jnp.take_along_axis(each, best, 0)) for each in (left, width)
        )
        # Whatever lies in the outermost panel of an infinite range may go on beyond it.
        is_outermost = ((left == 0) & jnp.isinf(axis.low)) | (
            (left + width == 1) & jnp.isinf(axis.high)
        )
        errors = jnp.where(is_outermost & matters, masses, errors)
        logs, x, heights = logs_at(_NODES, left, width)
        is_last = matters & axis.is_last(left, width)
        poles, doubts, power = _as_poles(axis, left, x, heights, is_last)
        is_pole = matters & (power < 1) & (doubts < errors)
        logs = jnp.where(is_pole, poles - np.log(2), jnp.where(matters, logs, -jnp.inf))
        errors, power = jnp.where(is_pole, doubts, errors), jnp.where(is_pole, power, 1.0)
        log_error = jnp.where(axis.high > axis.low, logsumexp(errors, axis=0), -jnp.inf)
        return cls(axis, left, width, logs, log_error, power)

    def log_integrals(self) -> Array:
        """NaN unless their sum along the first axis is accurate."""
        top = jax.lax.stop_gradient(self.logs.max(axis=(0, 1)))
        is_empty = top == -jnp.inf
        values = _leading(_WEIGHTS, self.left) * jnp.exp(self.logs - jnp.where(is_empty, 0.0, top))
        logs = top + jnp.log(jnp.where(is_empty, 1.0, values.sum(axis=(0, 1))))
        accurate = self.log_error.max(axis=0) < logs.max(axis=0) + _TOLERABLE
        return jnp.where(accurate, logs, jnp.nan)

    def draw(self, share: Array, index: tuple[Array, ...]) -> Array:
        """The point of the range at ``index`` for a uniform ``share``; not in order of it."""
        values = jnp.exp(self.logs - self.logs.max(axis=(0, 1)))
        ends = jnp.tensordot(_WEIGHTS, values, 1).cumsum(axis=0)[:, *index]
        panel = (ends < share * ends[-1]).sum()
        rest = share * ends[-1] - jnp.where(panel > 0, ends[panel - 1], 0.0)
        coefficients = jnp.tensordot(_ANTIDERIVATIVE[::-1], values, 1)[:, panel, *index]

        def halve(step: Array, u: Array) -> Array:
            return u + jnp.where(jnp.polyval(coefficients, u) < rest, 0.5, -0.5) * 0.5**step

        u = jax.lax.fori_loop(0, 40, halve, jnp.float64(0))
        left, width, power = (a[panel, *index] for a in (self.left, self.width, self.power))
        side = jnp.where(left == 0, 1, -1)
        distance = jnp.maximum(width * (0.5 + 0.5 * side * u) ** (1 / power), 1e-200)
        axis = Axis(*(end[index] for end in self.axis))
        x = axis.at(jnp.where(left == 0, distance, left + width - distance))[0]
        # On a pole itself the density is infinite.
        return jnp.clip(x, jnp.nextafter(axis.low, axis.high), jnp.nextafter(axis.high, axis.low))


def _as_poles(
    axis: Axis, left: Array, x: Array, logs: Array, wanted: Array
) -> tuple[Array, Array, Array]:
    """Log-masses, log-errors and powers, if the mass is a power of the distance to the edge.

    No halving resolves such a pole: x^-0.99 has a thousandth of its mass below 1e-300.
    """
    edge, rows = jnp.where(left == 0, *axis), (0, 3, 7)
    distances = [jnp.where(wanted, abs(x[row] - edge), 1.0 + row) for row in rows]
    first, middle, last = map(jnp.log, distances)
    heights = [jnp.where(wanted, logs[row], 0.0) for row in rows]
    power = 1 + (heights[0] - heights[2]) / (first - last)
    other = 1 + (heights[0] - heights[1]) / (first - middle)
    power = jnp.where(power > 1e-6, power, 1.0)
    length = distances[0] + distances[2]  # The nodes are symmetric.
    mass = heights[2] + last + power * (jnp.log(length) - last) - jnp.log(power)
    return mass, jax.lax.stop_gradient(mass + jnp.log(abs(other / power - 1) + 1e-300)), power


def _leading(values: np.ndarray, other: Array) -> np.ndarray:
    return values.reshape(-1, *[1] * other.ndim)


def _refined(measure: Callable[[Array, Array], Any], axis: Axis) -> Any:
    """Halve the worst panel until done: left edges, widths, log-masses and log-errors."""
    shape = axis.low.shape
    slot = np.arange(_PANELS).reshape(-1, *[1] * len(shape))
    width = jnp.full((_FIRST_PANELS, *shape), 1 / _FIRST_PANELS)
    spare = [(0, _PANELS - _FIRST_PANELS)] + [(0, 0)] * len(shape)
    first = [
        jnp.pad(each, spare, constant_values=-np.inf)
        for each in measure(jnp.asarray(slot[:_FIRST_PANELS] * width), width)
    ]

    def curable(panels: Any) -> Array:
        return jnp.where(axis.is_last(*panels[:2]), -jnp.inf, panels[3])

    def unfinished(state: Any) -> Array:
        used, panels = state
        is_rough = curable(panels).max(axis=0) > panels[2].max(axis=0) + _GOAL
        return (used < _PANELS) & is_rough.any()

    def halve(state: Any) -> Any:
        used, panels = state
        worst = curable(panels).argmax(axis=0)[None]
        left, width = (jnp.take_along_axis(each, worst, 0)[0] for each in panels[:2])
        halves = measure(jnp.stack([left, left + width / 2]), jnp.stack([width, width]) / 2)
        return used + 1, [
            jnp.where(slot == worst, new[0], jnp.where(slot == used, new[1], old))
            for new, old in zip(halves, panels, strict=True)
        ]

    return jax.lax.while_loop(unfinished, halve, (jnp.int64(_FIRST_PANELS), first))[1]
