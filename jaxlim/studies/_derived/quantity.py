"""A user's function of the parameters."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._model.model import Model
from jaxlim._model.parameter import unknown_name
from jaxlim._model.user_functions import explaining
from jaxlim._numerics.vectors import Vector
from jaxlim._run.lanes import map_lanes


@dataclass(frozen=True)  # The same function shares its compiled code between calls.
class Quantity:
    function: Callable[..., Any]
    names: tuple[str, ...] | None  # Of its arguments, or None if it takes one dict.

    @classmethod
    def of(cls, function: Any, model: Model) -> "Quantity":
        if not callable(function):
            raise TypeError(f"give a function, such as lambda s, b: s + b, not {function!r}")
        known = [*model.layout.spans, *model.constants]
        arguments = inspect.signature(function).parameters.values()
        names = tuple(each.name for each in arguments if each.default is each.empty)
        takes_dict = len(names) == 1 and names[0] not in known
        for name in () if takes_dict else set(names) - set(known):
            raise unknown_name(name, "an argument of the model", known)
        quantity = cls(function, None if takes_dict else names)
        with explaining("the function"):
            shape = jax.eval_shape(quantity, model, model.start).shape
        if shape:
            raise ValueError(f"the function must give one number, not an array of shape {shape}")
        return quantity

    def __call__(self, model: Model, x: Vector) -> Array:
        values = _Arguments(model.layout.unpack(x) | model.constants)
        if self.names is None:
            return jnp.asarray(self.function(values), jnp.float64)
        return jnp.asarray(
            self.function(**{name: values[name] for name in self.names}), jnp.float64
        )

    def at(self, model: Model, points: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, points.shape[-1])
        return map_lanes(self, model, flat).reshape(points.shape[:-1])

    def influences(self, model: Model, centre: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """For each parameter, how much a step of its width changes the value."""
        widths = np.where(np.isfinite(widths) & (widths > 0), widths, 1.0)
        room = model.box.upper - centre, centre - model.box.lower
        steps = np.where(room[0] >= room[1], 1, -1) * np.minimum(widths, 0.5 * np.maximum(*room))
        steps = np.where(model.layout.flags("discrete"), 0.0, steps)
        # Off centre, where the value may be stationary or infinite.
        origin = centre + 0.37 * steps
        moved = self.at(model, np.vstack([origin, origin + np.diag(steps)]))
        return np.nan_to_num(abs(moved[1:] - moved[0]), nan=np.inf)


class _Arguments(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise unknown_name(name, "an argument of the model", self)


class Found(NamedTuple):
    pieces: np.ndarray
    estimate: float
    is_extreme: tuple[bool, bool]  # For each outer end: the function cannot go beyond it.
    error: np.ndarray
    status: int

    @classmethod
    def failure(cls, status: int) -> "Found":
        return cls(np.full((1, 2), np.nan), np.nan, (False, False), np.full(2, np.nan), status)
