"""The standard distributions."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxlim._arrays import Numeric, as_float, common_shape, is_traced, require
from jaxlim._model.distribution import Distribution, Support, as_key, wall
from jaxlim._model.poisson_terms import (
    binomial_log_prob,
    half_deviance,
    poisson_log_prob,
    saturated,
)
from jaxlim._model.samplers import sample_binomial, sample_poisson

LOG_ROOT_TWO_PI = 0.9189385332046728


def _count_cost(count: Numeric, rate: Numeric, barrier: Numeric) -> Array:
    # A fraction of a count is a logarithmic barrier at rate 0.
    return half_deviance(jnp.where(count == 0, barrier, count), rate)


def _log_of_positive(value: Numeric) -> Array:
    return jnp.log(jnp.where(value > 0, value, jnp.nan))


def _unless_negative(value: Numeric) -> Array:
    return jnp.where(value >= 0, value, jnp.nan)


class Poisson(Distribution):
    """Counts with the given mean. Counts need not be whole, so expected data can be fitted.

    >>> print(f"{jnp.exp(jl.Poisson(3).log_prob(0)):.4f}")
    0.0498
    """

    _convex_in = ("rate",)
    discrete, lowest = True, 0.0

    def __init__(self, rate: Numeric) -> None:
        self.rate = as_float(rate, "a Poisson rate")

    def log_prob(self, x: Numeric) -> Array:
        return poisson_log_prob(self._as_data(x), self.rate)

    def cost(self, x: Numeric, barrier: Numeric) -> Array:
        return _count_cost(x, self.rate, barrier)

    def typical(self, x: Numeric) -> Numeric:
        return self.rate

    def sample(self, key: Array) -> Array:
        return sample_poisson(as_key(key), self.rate)

    @property
    def mean(self) -> Numeric:
        return self.rate


class Binomial(Distribution):
    """Successes in ``trials`` trials, each with probability ``p``.

    >>> print(f"{jnp.exp(jl.Binomial(4, 0.5).log_prob(2)):.3f}")
    0.375
    """

    _convex_in = ("p",)
    discrete, lowest = True, 0.0

    def __init__(self, trials: Numeric, p: Numeric) -> None:
        self.trials, self.p = as_float(trials, "trials"), as_float(p, "a binomial probability")
        common_shape(trials=self.trials, p=self.p)

    def log_prob(self, x: Numeric) -> Array:
        return binomial_log_prob(self._as_data(x), self.trials, self.p)

    def cost(self, x: Numeric, barrier: Numeric) -> Array:
        failures = _count_cost(self.trials - x, self.trials * (1 - self.p), barrier)
        cost = _count_cost(x, self.mean, barrier) + failures
        # The trials may be a parameter. If not, this term is constant and leaves the fit's loop.
        cost -= saturated(self.trials - x) - saturated(self.trials)
        return jnp.where(x > self.trials, jnp.inf, cost)

    def typical(self, x: Numeric) -> Numeric:
        return self.mean

    def sample(self, key: Array) -> Array:
        return sample_binomial(as_key(key), self.trials, self.p)

    @property
    def mean(self) -> Numeric:
        return self.trials * self.p

    @property
    def support(self) -> Support:
        return Support(0.0, self.trials)


class Normal(Distribution):
    """A Gaussian with mean ``loc`` and standard deviation ``scale``.

    >>> print(f"{jl.Normal(0, 1).log_prob(1):.4f}")
    -1.4189
    """

    _convex_in = ("loc",)

    def __init__(self, loc: Numeric, scale: Numeric) -> None:
        self.loc, self.scale = as_float(loc, "a Normal mean"), as_float(scale, "a Normal width")
        common_shape(loc=self.loc, scale=self.scale)

    def log_prob(self, x: Numeric) -> Array:
        pull = (self._as_data(x) - self.loc) / self.scale
        return -0.5 * pull**2 - _log_of_positive(self.scale) - LOG_ROOT_TWO_PI

    def sample(self, key: Array) -> Array:
        return self.loc + _unless_negative(self.scale) * jax.random.normal(
            as_key(key), self.shape or ()
        )

    @property
    def mean(self) -> Numeric:
        return jnp.broadcast_to(self.loc, self.shape or ())


class LogNormal(Distribution):
    """A positive quantity whose logarithm is Normal, with width ``log_width``.

    >>> print(f"{jl.LogNormal(1, 0.2).mean:.4f}")
    1.0202
    """

    lowest = 0.0

    def __init__(self, median: Numeric, log_width: Numeric) -> None:
        self.median, self.log_width = as_float(median, "a median"), as_float(log_width, "a width")
        common_shape(median=self.median, log_width=self.log_width)

    def log_prob(self, x: Numeric) -> Array:
        x = self._as_data(x)
        log_x = jnp.log(jnp.where(x <= 0, 1.0, x))
        value = Normal(jnp.log(self.median), self.log_width).log_prob(log_x) - log_x
        return jnp.where(x <= 0, -jnp.inf, value)

    def sample(self, key: Array) -> Array:
        return jnp.exp(Normal(jnp.log(self.median), self.log_width).sample(key))

    @property
    def mean(self) -> Numeric:
        return self.median * jnp.exp(0.5 * self.log_width**2)


class Exponential(Distribution):
    """A waiting time with the given rate.

    >>> print(jl.Exponential(4).mean)
    0.25
    """

    _convex_in = ("rate",)
    lowest = 0.0

    def __init__(self, rate: Numeric) -> None:
        self.rate = as_float(rate, "an exponential rate")

    def log_prob(self, x: Numeric) -> Array:
        x = self._as_data(x)
        return jnp.where(x < 0, -jnp.inf, jnp.log(self.rate) - self.rate * x)

    def typical(self, x: Numeric) -> Numeric:
        return self.mean

    def sample(self, key: Array) -> Array:
        return jax.random.exponential(as_key(key), self.rate.shape) / _unless_negative(self.rate)

    @property
    def mean(self) -> Numeric:
        return 1 / self.rate


class Uniform(Distribution):
    """A flat density from ``low`` to ``high``. Either edge may depend on parameters.

    >>> print(f"{jl.Uniform(0, 4).log_prob(1):.4f}")
    -1.3863
    """

    def __init__(self, low: Numeric, high: Numeric) -> None:
        self.low, self.high = as_float(low, "a lower edge"), as_float(high, "an upper edge")
        common_shape(low=self.low, high=self.high)

    def log_prob(self, x: Numeric) -> Array:
        x = self._as_data(x)
        outside = (x < self.low) | (x > self.high)
        return jnp.where(outside, -jnp.inf, 0 * x - _log_of_positive(self.high - self.low))

    def cost(self, x: Numeric, barrier: Numeric) -> Array:
        width = self.high - self.low
        distances = (x - self.low) / width, (self.high - x) / width
        # Data may lie exactly on an edge that does not move.
        walls = (
            wall(jnp.where(distance == 0, 1e-300, distance), barrier) for distance in distances
        )
        return jnp.where((x < self.low) | (x > self.high), jnp.inf, sum(walls) - self.log_prob(x))

    def sample(self, key: Array) -> Array:
        width = _unless_negative(self.high - self.low)
        return self.low + width * jax.random.uniform(as_key(key), self.shape or ())

    @property
    def mean(self) -> Numeric:
        return 0.5 * (self.low + self.high)

    @property
    def support(self) -> Support:
        return Support(self.low, self.high)


class MultivariateNormal(Distribution):
    """A Gaussian vector with mean ``loc`` and covariance matrix ``cov``.

    >>> print(f"{jl.MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]]).log_prob([0, 0]):.4f}")
    -1.6940
    """

    _convex_in = ("loc",)

    def __init__(self, loc: Numeric, cov: Numeric) -> None:
        self.loc, self.cov = as_float(loc, "a mean vector"), as_float(cov, "a covariance")
        if self.loc.ndim != 1 or self.cov.shape != 2 * self.loc.shape:
            raise ValueError(
                f"MultivariateNormal needs n means and an n x n covariance, "
                f"not shapes {self.loc.shape} and {self.cov.shape}"
            )
        if not is_traced(self.cov):
            require(self._is_symmetric(), self.cov, "cov", "a covariance must be symmetric")

    def _is_symmetric(self) -> Numeric:
        """Up to the rounding of a printed matrix."""
        variances = abs(self.cov.diagonal())
        return ~((self.cov - self.cov.T) ** 2 > 1e-6 * variances * variances[:, None])

    def _root(self) -> Array:
        # JAX would take the mean of the two triangles.
        return jnp.linalg.cholesky(jnp.where(self._is_symmetric(), self.cov, jnp.nan))

    def log_prob(self, x: Numeric) -> Array:
        root = self._root()
        residual = self._as_data(x) - self.loc
        pull = jax.scipy.linalg.solve_triangular(root, residual, lower=True)
        return -jnp.sum(0.5 * pull**2 + jnp.log(jnp.diag(root)) + LOG_ROOT_TWO_PI)

    def sample(self, key: Array) -> Array:
        return self.loc + self._root() @ jax.random.normal(as_key(key), self.loc.shape)

    @property
    def mean(self) -> Numeric:
        return self.loc

    @property
    def shape(self) -> tuple[int, ...]:
        return self.loc.shape

    @property
    def support(self) -> None:
        return None  # The elements are not independent, so they cannot be integrated one by one.
