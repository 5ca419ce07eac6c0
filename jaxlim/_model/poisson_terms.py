"""The Poisson log-density, in two parts that each keep their digits at any count."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxlim._arrays import Numeric
from jaxlim._numerics.logarithm import log


@jax.custom_jvp
def reciprocal(x: Array) -> Array:
    """Its derivative never forms ``1 / x**2``, which overflows for a rate below 1e-154."""
    return 1 / x


reciprocal.defjvps(lambda change, value, _: -(value * change) * value)


def _ratio(count: Numeric, rate: Numeric) -> Array:
    return jnp.where(count == 0, 1.0, jnp.divide(rate, count))


@jax.custom_jvp
def half_deviance(count: Numeric, rate: Numeric) -> Array:
    """``log P(count | count) - log P(count | rate)``; NaN for a negative count or rate."""
    ratio = _ratio(count, rate)
    value = jnp.where(count == 0, rate, count * ((ratio - 1) - log(ratio)))
    return jnp.where((rate < 0) | (count < 0), jnp.nan, value)


def _half_deviance_change(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (count, rate), (count_change, rate_change) = primals, tangents
    value = half_deviance(count, rate)
    changes = []
    if not isinstance(rate_change, SymbolicZero):
        changes.append((1 - count * reciprocal(jnp.where(count == 0, 1.0, rate))) * rate_change)
    if not isinstance(count_change, SymbolicZero):
        changes.append(-jnp.log(_ratio(count, rate)) * count_change)
    return value, jnp.broadcast_to(sum(changes[1:], changes[0]), value.shape)


half_deviance.defjvp(_half_deviance_change, symbolic_zeros=True)


def saturated(count: Numeric) -> Array:
    """``log P(count | count)``, by Stirling's series where the direct form cancels."""
    large, small = jnp.maximum(count, 30.0), jnp.minimum(count, 30.0)
    square = 1 / large**2
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / large
    direct = small * jnp.log(jnp.where(count == 0, 1.0, small)) - small - jax.lax.lgamma(small + 1)
    return jnp.where(count > 30, -0.5 * jnp.log(2 * jnp.pi * large) - series, direct)


def poisson_log_prob(count: Numeric, rate: Numeric) -> Array:
    return jnp.where(count < 0, -jnp.inf, saturated(count) - half_deviance(count, rate))


def binomial_log_prob(count: Numeric, trials: Numeric, p: Numeric) -> Array:
    """Successes and failures as two Poisson counts, given their sum."""
    both = poisson_log_prob(count, trials * p) + poisson_log_prob(trials - count, trials * (1 - p))
    return both - saturated(trials)
