"""Scalar distributions cut to a window: their shapes, their integrals and their samplers.

Arrays of ranges have the shape (ranges, partitions), where the last axis may have length 1.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from jaxlim._arrays import Numeric
from jaxlim._model.distribution import Custom, Distribution, Support
from jaxlim._model.families import LOG_ROOT_TWO_PI, Exponential, LogNormal, Normal, Uniform
from jaxlim._numerics.mesh import Axis, Mesh
from jaxlim._numerics.vectors import once

_FAR_TAIL = -30.0


def pick(values: Numeric, partition: Array) -> Array:
    """A partition's element, of one for all or one for each."""
    values = jnp.atleast_1d(values)
    return values[..., 0] if values.shape[-1] == 1 else values[..., partition]


class Component:
    """A flat density. The methods that take a ``partition`` are for a single event."""

    def __init__(self, distribution: Any, window: Array) -> None:
        self.distribution, self.support = distribution, distribution.support or Support()
        shape = len(window), int(np.prod(shape_of(distribution)))
        self.low = jnp.broadcast_to(jnp.maximum(window[:, :1], self.support.low), shape)
        self.high = jnp.broadcast_to(jnp.minimum(window[:, 1:], self.support.high), shape)
        self.is_empty = self.high <= self.low

    def log_shape(self, x: Array, partition: Array) -> Array:
        """The log-density, up to a constant."""
        low, high = (pick(edge, partition) for edge in self.support[:2])
        return jnp.where((x < low) | (x > high), -jnp.inf, 0.0)

    def log_masses(self) -> Array:
        """The logarithm of the shape's integral over each range."""
        width = jnp.where(self.is_empty, 1.0, self.high - self.low)
        return jnp.where(self.is_empty, -jnp.inf, jnp.log(width))

    def draw(self, share: Array, part: Array, partition: Array) -> Array:
        """A value in one ``part`` of the window, from a uniform ``share``."""
        low, high = self.ends(part, partition)
        return low + share * (high - low)

    def ends(self, part: Array, partition: Array) -> tuple[Array, Array]:
        return pick(self.low[part], partition), pick(self.high[part], partition)


class _Exponential(Component):
    """In a finite window the rate may also be zero or negative."""

    def log_shape(self, x: Array, partition: Array) -> Array:
        return super().log_shape(x, partition) - pick(self.distribution.rate, partition) * x

    def log_masses(self) -> Array:
        rate, is_open = self.distribution.rate, jnp.isinf(self.high)
        width = jnp.where(is_open | self.is_empty, 1.0, self.high - self.low)
        fall = rate * width
        is_flat = jnp.abs(fall) < 1e-2
        steep = jnp.where(is_flat, 1.0, jnp.abs(fall))
        log_mean = jnp.where(
            is_flat,
            fall * (fall * (1 / 24 - fall**2 / 2880) - 0.5),
            jnp.maximum(-fall, 0) + jnp.log(-jnp.expm1(-steep) / steep),
        )
        endless = -jnp.log(jnp.where(is_open, jnp.where(rate > 0, rate, jnp.nan), 1.0))
        logs = jnp.where(is_open, endless, jnp.log(width) + log_mean) - rate * self.low
        return jnp.where(self.is_empty, -jnp.inf, logs)

    def draw(self, share: Array, part: Array, partition: Array) -> Array:
        (low, high), rate = self.ends(part, partition), pick(self.distribution.rate, partition)
        distance = -jnp.log1p(share * jnp.expm1(-jnp.abs(rate) * (high - low))) / rate
        flat = super().draw(share, part, partition)
        return jnp.where(rate == 0, flat, jnp.where(rate > 0, low, high) + distance)


@jax.custom_jvp
def _lower_tail(z: Array) -> tuple[Array, Array]:
    """The logarithm of the Normal distribution function, and its slope."""
    is_far = z < _FAR_TAIL
    near, far = jnp.where(is_far, 0.0, z), jnp.where(is_far, z, _FAR_TAIL)
    r = (1 / far) ** 2
    series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r))))
    value = once(jnp.where(is_far, series * (-1 / far), 0.5 * jax.lax.erfc(-near * 0.5**0.5)))
    log_density = -0.5 * z**2 - LOG_ROOT_TWO_PI
    slope = jnp.where(is_far, 1.0, jnp.exp(log_density)) / value
    return once((jnp.log(value) + jnp.where(is_far, log_density, 0.0), slope))


@_lower_tail.defjvp
def _lower_tail_change(primals: Any, tangents: Any) -> Any:
    """JAX's own second derivatives of the branches take seconds to compile."""
    (z,), (change,) = primals, tangents
    value, slope = _lower_tail(z)
    return (value, slope), (slope * change, -slope * (z + slope) * change)


def _pulls(low: Array, high: Array, loc: Array, scale: Array) -> tuple[Array, Array, Array]:
    """The ends in standard deviations, mirrored into the lower tail, which keeps its digits."""
    ends = jnp.stack([low, high])
    is_open = jnp.isinf(ends)
    z = jnp.where(is_open, jnp.sign(ends) * 1e50, (jnp.where(is_open, 0.0, ends) - loc) / scale)
    side = jnp.where(z[0] + z[1] > 0, -1.0, 1.0)
    return jnp.where(side < 0, -z[1], z[0]), jnp.where(side < 0, -z[0], z[1]), side


class _Normal(Component):
    def __init__(self, distribution: Any, window: Array) -> None:
        super().__init__(distribution, window)
        self.loc = distribution.loc
        self.scale = jnp.where(distribution.scale > 0, distribution.scale, jnp.nan)

    def log_shape(self, x: Array, partition: Array) -> Array:
        return -0.5 * ((x - pick(self.loc, partition)) / pick(self.scale, partition)) ** 2

    def log_masses(self) -> Array:
        low = jnp.where(self.is_empty, 0.0, self.low)
        high = jnp.where(self.is_empty, 1.0, self.high)
        a, b, _ = _pulls(low, high, self.loc, self.scale)
        # Across a range much narrower than the curve, the difference of two tails cancels.
        is_narrow = (b - a) * (1 - a) < 1e-3
        width, middle = jnp.where(is_narrow, high - low, 1.0), jnp.where(is_narrow, (a + b) / 2, 0)
        bend = (middle**2 - 1) * jnp.where(is_narrow, b - a, 0.0) ** 2 / 24
        narrow = jnp.log(width) - 0.5 * middle**2 + bend
        below, upto = _lower_tail(jnp.stack([jnp.where(is_narrow, b - 1, a), b]))[0]
        wide = upto + jnp.log((1 - jnp.exp(below - upto)) * self.scale) + LOG_ROOT_TWO_PI
        return jnp.where(self.is_empty, -jnp.inf, jnp.where(is_narrow, narrow, wide))

    def draw(self, share: Array, part: Array, partition: Array) -> Array:
        low, high = self.ends(part, partition)
        loc, scale = pick(self.loc, partition), pick(self.scale, partition)
        a, b, side = _pulls(low, high, loc, scale)
        below, upto = _lower_tail(jnp.stack([a, b]))[0]
        goal = upto + jnp.log(share + (1 - share) * jnp.exp(below - upto))
        far = b
        for _ in range(3):  # Far out, the tail is the density over |z| + 1 / |z|.
            far = -jnp.sqrt(b**2 - 2 * (goal - upto + jnp.log((far + 1 / far) / (b + 1 / b))))
        x = loc + scale * side * jnp.where(b < _FAR_TAIL, far, ndtri(jnp.exp(goal)))
        return jnp.where((b - a) * (1 - a) < 1e-8, low + share * (high - low), x)


class _LogNormal(Component):
    def __init__(self, distribution: Any, window: Array) -> None:
        super().__init__(distribution, window)
        logs = jnp.where(window > 0, jnp.log(jnp.where(window > 0, window, 1.0)), -jnp.inf)
        self.logs = _Normal(Normal(jnp.log(distribution.median), distribution.log_width), logs)

    def log_shape(self, x: Array, partition: Array) -> Array:
        log_x = jnp.log(jnp.where(x > 0, x, 1.0))
        return jnp.where(x > 0, self.logs.log_shape(log_x, partition) - log_x, -jnp.inf)

    def log_masses(self) -> Array:
        return self.logs.log_masses()

    def draw(self, share: Array, part: Array, partition: Array) -> Array:
        return jnp.exp(self.logs.draw(share, part, partition))


class _Numerical(Component):
    """Any log-density. It is sampled from its own mesh, so sampler and density cannot differ."""

    def __init__(self, distribution: Any, window: Array) -> None:
        super().__init__(distribution, window)
        self.shape = shape_of(distribution)
        low, high = self.support[:2]
        # Some point of the support stands in for those outside, where slopes may be NaN.
        self.inner = jax.lax.stop_gradient(Axis(low, high).at(jnp.float64(0.4))[0])
        self.mesh = Mesh.of(self._many, Axis(self.low, self.high))

    def _one(self, x: Array) -> Array:
        outside = (x < self.support.low) | (x > self.support.high)
        value = self.distribution.log_prob(jnp.where(outside, self.inner, x))
        return jnp.where(outside, -jnp.inf, value)

    def _many(self, x: Array) -> Array:
        return jax.vmap(self._one)(x.reshape(-1, *self.shape)).reshape(x.shape)

    def log_shape(self, x: Array, partition: Array) -> Array:
        return pick(self._one(jnp.broadcast_to(x, self.shape)), partition)

    def log_masses(self) -> Array:
        return self.mesh.log_integrals()

    def draw(self, share: Array, part: Array, partition: Array) -> Array:
        return self.mesh.draw(share, (part, partition * (self.low.shape[1] > 1)))


COMPONENTS: dict[type, type[Component]] = {
    Uniform: Component,
    Exponential: _Exponential,
    Normal: _Normal,
    LogNormal: _LogNormal,
    Custom: _Numerical,
}


def shape_of(distribution: Distribution) -> tuple[int, ...]:
    """The shape of the log-density of one number."""
    if not isinstance(distribution, Custom):
        return distribution.shape or ()
    own = jax.eval_shape(lambda x: distribution.log_prob(x), np.float64(0)).shape
    return np.broadcast_shapes(own, *map(np.shape, (distribution.support or Support())[:2]))
