"""What every distribution offers, and the ones that wrap another or a user's function."""

import math
import reprlib
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import Node, Numeric, as_float, check_size, common_shape, is_traced, require
from jaxlim._model.user_functions import explaining


class Support(NamedTuple):
    """The values of each element: a range, its whole numbers, or a list."""

    low: Numeric = -np.inf
    high: Numeric = np.inf
    values: Numeric | None = None


class Distribution(Node):
    """A family of elementwise distributions. Invalid arguments give a NaN density."""

    _static: ClassVar[tuple[str, ...]] = ("is_auxiliary",)
    _convex_in: ClassVar[tuple[str, ...]] = ()  # The cost is convex in these, the rest held.

    is_auxiliary = False
    discrete = False
    lowest = -np.inf  # No parameter value allows data below this.

    def log_prob(self, x: Numeric) -> Array:
        """The log-density of each element."""
        raise NotImplementedError

    def sample(self, key: Array) -> Array:
        """One draw."""
        raise NotImplementedError

    @property
    def mean(self) -> Numeric | None:
        return None

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of a draw, if it is known."""
        return np.broadcast_shapes(*(leaf.shape for leaf in jax.tree.leaves(self)))

    @property
    def support(self) -> Support | None:
        return Support(self.lowest)

    @property
    def can_sample(self) -> bool:
        return True

    def cost(self, x: Numeric, barrier: Numeric) -> Array:
        """``-log_prob`` up to a term in ``x`` alone.

        Where the density ends at a wall in its arguments, a logarithmic barrier of the given
        weight keeps a minimiser off it.
        """
        return -self.log_prob(x)

    def typical(self, x: Numeric) -> Numeric:
        """Data at which the cost's curvature is the Fisher information, or else ``x``."""
        return x

    def convexity_terms(self) -> tuple[list[Any], list[Any]] | None:
        """The cost is convex in parameters if the first are affine and the second constant."""
        fields = {name: v for name, v in vars(self).items() if name not in self._static}
        return [fields.pop(name) for name in self._convex_in], list(fields.values())

    def _as_data(self, x: Any) -> Numeric:
        x = as_float(x, "x")
        common_shape(x=x, distribution=jax.ShapeDtypeStruct(self.shape or (), float))
        return x

    def iid(self, n: int) -> "Distribution":
        """A sample of ``n`` independent draws, along a new first axis.

        >>> jl.Normal(0, 1).iid(5).shape
        (5,)
        """
        return _Repeated(self, n)


def as_key(key: Any) -> Array:
    form = getattr(key, "dtype", np.dtype(float)), getattr(key, "shape", None)
    is_typed = jnp.issubdtype(form[0], jax.dtypes.prng_key) and form[1] == ()
    if not is_typed and form != (np.uint32, (2,)):
        raise TypeError(
            f"key must be one JAX key, such as jax.random.key(0), not {reprlib.repr(key)}"
        )
    return key


def wall(distance: Numeric, barrier: Numeric) -> Array:
    """The logarithmic barrier at ``distance`` from a wall; 0 without a barrier or a wall."""
    return -barrier * jnp.log(jnp.where((barrier > 0) & (distance < jnp.inf), distance, 1.0))


class _Repeated(Distribution):
    _static = ("is_auxiliary", "n", "discrete", "lowest")

    def __init__(self, single: Distribution, n: int) -> None:
        if is_traced(n):
            raise TypeError(
                "iid(n) sets a shape, so n cannot be an argument of the model: write it in the "
                "function, or bind it with functools.partial"
            )
        count = as_float(n, "n of iid(n)")
        if count.ndim or not 0 <= count < np.inf or count % 1:
            raise ValueError(f"iid(n) needs a whole number n >= 0, not {reprlib.repr(n)}")
        each = None if isinstance(single, Custom) else single.shape  # That would trace its sampler.
        check_size(count * math.prod(each or ()), "a sample")
        self.single, self.n, self.is_auxiliary = single, int(n), single.is_auxiliary
        self.discrete, self.lowest = single.discrete, single.lowest

    def log_prob(self, x: Numeric) -> Array:
        return jax.vmap(self.single.log_prob)(jnp.asarray(x))

    def cost(self, x: Numeric, barrier: Numeric) -> Array:
        return jax.vmap(self.single.cost, (0, None))(jnp.asarray(x), barrier)

    def typical(self, x: Numeric) -> Numeric:
        return jax.vmap(self.single.typical)(x)

    def sample(self, key: Array) -> Array:
        return jax.vmap(self.single.sample)(jax.random.split(as_key(key), self.n))

    def convexity_terms(self) -> tuple[list[Any], list[Any]] | None:
        return self.single.convexity_terms()

    @property
    def mean(self) -> Numeric | None:
        mean = self.single.mean
        return None if mean is None else jnp.broadcast_to(mean, (self.n, *jnp.shape(mean)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, *(self.single.shape or ()))

    @property
    def support(self) -> Support | None:
        return self.single.support

    @property
    def can_sample(self) -> bool:
        return self.single.can_sample


class Custom(Distribution):
    """A distribution from a hand-written JAX log-density.

    ``log_prob(x)`` may return one value or one for each element. Toys need ``sample(key)``, and
    expected data need ``mean``. With a ``support`` the data can be enumerated or integrated
    exactly: give a tuple ``(low, high)`` for a continuous range, a list, array or ``range`` of
    the possible values, or ``"counts"`` for 0, 1, 2 and so on.

    >>> def decay(tau):
    ...     return {"t": jl.Custom(lambda t: -t / tau - jnp.log(tau), support=(0, jnp.inf))}
    >>> model = jl.Model(decay, tau=jl.Parameter(lower=0))
    >>> print(f"{jl.fit(model, {'t': 2.5}).params['tau']:.3f}")
    2.500
    """

    _static = ("is_auxiliary", "_log_prob", "_sample", "discrete", "lowest")

    def __init__(
        self,
        log_prob: Callable[[Array], Numeric],
        *,
        sample: Callable[[Array], Numeric] | None = None,
        support: Any = None,
        mean: Numeric | None = None,
    ) -> None:
        if not callable(log_prob) or not (sample is None or callable(sample)):
            raise TypeError("Custom needs functions: log_prob(x), and sample(key) if it is given")
        self._log_prob, self._sample = log_prob, sample
        self._mean = None if mean is None else as_float(mean, "the mean")
        self._support = None
        if isinstance(support, str) and support == "counts":
            self._support, self.discrete, self.lowest = Support(0.0), True, 0.0
        elif isinstance(support, tuple) and len(support) == 2:
            low, high = (as_float(end, "the support") for end in support)
            require(low < high, low, "the support's lower end", "it must lie below the upper one")
            self._support = Support(low, high)
        elif support is not None:
            values = as_float(support, 'a support other than "counts" or (low, high)').ravel()
            if not values.size:
                raise ValueError("the support is empty")
            require(abs(values) < np.inf, values, "the support", "it must be finite")
            self._support, self.discrete = Support(values.min(), values.max(), values), True

    def log_prob(self, x: Numeric) -> Array:
        x = jnp.asarray(x, jnp.float64)
        with explaining("a log-density"):
            value = jnp.asarray(as_float(self._log_prob(x), "a log-density"))
        if self._support is None:
            return value
        outside = (x < self._support.low) | (x > self._support.high)
        return jnp.where(outside if value.shape == x.shape else outside.any(), -jnp.inf, value)

    def cost(self, x: Numeric, barrier: Numeric) -> Array:
        value = -self.log_prob(x)
        if self._support is None or self.discrete:
            return value
        # Only an edge that moves is a wall: data may lie exactly on a fixed one.
        distances = x - self._support.low, self._support.high - x
        walls = (
            wall(distance, barrier).sum()
            for distance, edge in zip(distances, self._support[:2], strict=True)
            if is_traced(edge)
        )
        return value + sum(walls) / value.size

    def sample(self, key: Array) -> Array:
        if self._sample is None:
            raise ValueError("this Custom distribution cannot be sampled: give it sample=")
        with explaining("a sampler"):
            return jnp.asarray(as_float(self._sample(key), "a sampler's draw"))

    def convexity_terms(self) -> None:
        return None

    @property
    def mean(self) -> Numeric | None:
        return self._mean

    @property
    def shape(self) -> tuple[int, ...] | None:
        if self._sample is None:
            return None
        traced = jax.make_jaxpr(self.sample)(jax.eval_shape(jax.random.key, 0))
        (key,) = traced.jaxpr.invars
        # Traced once, np.random would give every toy the same number.
        if not any(v is key for step in traced.eqns for v in step.invars):
            raise ValueError("a sampler must draw with its key: use jax.random, not np.random")
        return traced.out_avals[0].shape

    @property
    def support(self) -> Support | None:
        return self._support

    @property
    def can_sample(self) -> bool:
        return self._sample is not None


def as_distribution(candidate: Any, name: str) -> Distribution:
    """Wrap any object with ``log_prob``, such as one of numpyro's."""
    if isinstance(candidate, Distribution):
        return candidate
    if not hasattr(candidate, "log_prob") or isinstance(candidate, type):
        hint = ": SciPy's cannot be compiled or differentiated" * hasattr(candidate, "rvs")
        raise TypeError(
            f"{name} must be a distribution, such as jl.Poisson(rate), "
            f"not {reprlib.repr(candidate)}{hint}"
        )
    try:
        mean = candidate.mean
    except (AttributeError, NotImplementedError):
        mean = None
    sample = getattr(candidate, "sample", None)
    wrapped = Custom(candidate.log_prob, sample=sample, mean=mean() if callable(mean) else mean)
    return wrapped._with(**_declared_support(getattr(candidate, "support", None)))


def _declared_support(constraint: Any) -> dict[str, Any]:
    """The attributes of a `Custom` for one of numpyro's constraints, if it is a plain range."""
    low, high = (getattr(constraint, name, None) for name in ("lower_bound", "upper_bound"))
    kind = type(constraint).__name__
    if kind == "_Boolean":
        low, high = 0, 1
    elif low is None and high is None and kind != "_Real":
        return {}
    ends = -np.inf if low is None else low, np.inf if high is None else high
    return {
        "_support": Support(*(as_float(end, "the support") for end in ends)),
        "discrete": bool(getattr(constraint, "is_discrete", False)),
        "lowest": 0.0 if isinstance(low, int | float) and low == 0 else -np.inf,
    }


def auxiliary(distribution: Any) -> Distribution:
    """Mark a measurement of a nuisance parameter, for the methods that treat such data apart.

    >>> jl.auxiliary(jl.Normal(0.9, 0.1)).is_auxiliary
    True
    """
    return as_distribution(distribution, "an auxiliary measurement")._with(is_auxiliary=True)
