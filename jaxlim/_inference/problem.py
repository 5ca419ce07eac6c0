"""A model with its data, as something to minimise."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxlim._arrays import Numeric, placeholder, signature
from jaxlim._model.distribution import Custom
from jaxlim._model.model import Model
from jaxlim._model.structure import Data
from jaxlim._numerics.kinks import may_have_kinks
from jaxlim._numerics.objective import evaluate
from jaxlim._numerics.vectors import Vector
from jaxlim._run.programs import largest_array

_MANY = 1 << 20


class Problem(NamedTuple):
    model: Model
    data: Data
    barrier: Numeric = 0.0

    @property
    def has_kinks(self) -> bool:
        """Whether the model's function or a hand-written density may have any."""
        return not getattr(self.model, "is_smooth", False) and _has_kinks(signature(self[:2]))

    @property
    def work_for_data(self) -> int:
        """The size of the arrays in the cost that data sets at one point do not share."""
        return _work_for_data(signature(self[:2]))

    def terms(self, x: Vector) -> Data:
        distributions = self.model.distributions(x)
        return {key: each.cost(self.data[key], self.barrier) for key, each in distributions.items()}

    def cost(self, x: Vector) -> Array:
        """Minus the log-likelihood, up to a term in the data alone."""
        first, *others = (term.sum() for term in self.terms(x).values())
        return sum(others, first)

    def far_from_minimum(self, x: Vector, far: Numeric) -> "Problem":
        """Fisher scoring, which crosses any distance in one step for a count linear in ``x``."""
        data = {
            key: jnp.where(far, each.typical(self.data[key]), self.data[key])
            for key, each in self.model.distributions(jax.lax.stop_gradient(x)).items()
        }
        # Only the curvature at x is used, for which a model may have a cheaper form.
        model = getattr(self.model, "to_second_order", lambda: self.model)()
        return Problem(model, data, self.barrier)


def _costs_of_many(model: Model, data: Data) -> Array:
    many = {key: jnp.broadcast_to(v, (_MANY, *v.shape)) for key, v in data.items()}
    return jax.vmap(lambda one: evaluate(Problem(model, one), model.start))(many)


@functools.lru_cache(maxsize=512)
def _work_for_data(key: Any) -> int:
    model, data = placeholder(key)
    numbers = sum(values.size for values in data.values())
    return max(largest_array(_costs_of_many, model, data) // _MANY, numbers)


@functools.lru_cache(maxsize=512)
def _has_kinks(key: Any) -> bool:
    def written_by_the_user(x: Array, model: Model, data: Data) -> list[Any]:
        # The standard distributions branch only where they end.
        return [
            each.log_prob(data[name])
            for name, each in model.distributions(x).items()
            if isinstance(getattr(each, "single", each), Custom)
        ]

    model, data = placeholder(key)
    jaxpr = jax.make_jaxpr(written_by_the_user)(model.start, model, data).jaxpr
    return may_have_kinks(jaxpr, jaxpr.invars[:1])
