"""A function that returns distributions, with its free parameters and known constants."""

import functools
import inspect
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxlim._arrays import (
    Node,
    Numeric,
    as_array,
    as_float,
    check_size,
    is_traced,
    namespace,
    require,
)
from jaxlim._model.distribution import Distribution, as_distribution, as_key
from jaxlim._model.event_lists import size_class
from jaxlim._model.events import Events
from jaxlim._model.parameter import MOST_PARAMETERS, Layout, Parameter, Slot, unknown_name
from jaxlim._model.structure import Data, list_outlines, prepare_data, structure_of
from jaxlim._model.user_functions import explaining
from jaxlim._numerics.objective import Box
from jaxlim._numerics.vectors import Vector
from jaxlim._options import check_flag, checks_options


def _as_constant(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_constant(item, f"{name}[{key!r}]") for key, item in value.items()}
    if isinstance(value, Node):
        return value
    if any(each is Parameter or isinstance(each, Parameter) for each in jax.tree.leaves(value)):
        raise TypeError(
            f"{name} can be free only as one argument of the model: write s=jl.Parameter(), or "
            "for a vector, s=jl.Parameter([1, 1])"
        )
    if isinstance(value, np.ndarray | Array) and value.ndim and value.dtype.kind in "biu":
        # Masks and indices stay so. Narrow or unsigned integers would wrap around in arithmetic.
        value = value if is_traced(value) else as_array(value, name)
        return value if value.dtype.kind == "b" else value.astype(np.int64, copy=False)
    value = as_float(value, name)
    if not is_traced(value):
        require(~np.isnan(value), value, name, "a known constant must be a number")
    return value


def result_of(
    function: Callable[..., Any], arguments: Mapping[str, Any], what: str
) -> Mapping[str, Any]:
    """What a user's model function returns, checked."""
    with explaining(what):
        result = function(**arguments)
    has_mixed_keys = isinstance(result, Mapping) and len({isinstance(k, str) for k in result}) > 1
    if not isinstance(result, Mapping) or not result or has_mixed_keys:
        raise TypeError(
            f"{what} must return a dict of distributions, one for each key of the data, such as "
            f'{{"n": jl.Poisson(s + b)}}, not {reprlib.repr(result)}'
        )
    return result


class Model(Node):
    """A likelihood: ``function`` returns a dict of distributions, one for each key of the data.

    Each argument of the function is a `Parameter`, or a known number or array. Changing a number
    does not recompile, but a new function does.

    >>> def on_off(s, b, tau):
    ...     return {"on": jl.Poisson(s + b), "off": jl.Poisson(tau * b)}
    >>> jl.Model(on_off, s=jl.Parameter(lower=0), b=jl.Parameter(lower=0), tau=2.0)
    Model(on_off, s=Parameter(init=1.0, lower=0.0), b=Parameter(init=1.0, lower=0.0), tau=2.0)
    """

    _static = ("function", "layout", "unimodal")

    def __init__(self, function: Callable[..., Mapping[str, Any]], /, **arguments: Any) -> None:
        if not callable(function):
            raise TypeError(f"a model begins with its function, not a {type(function).__name__}")
        try:
            inspect.signature(function).bind(**arguments)
        except TypeError as error:
            raise TypeError(f"{list(arguments)} do not fit the model's function: {error}") from None
        free = {name: value for name, value in arguments.items() if isinstance(value, Parameter)}
        self.function, self.unimodal = function, False
        self.constants = {
            name: _as_constant(value, name) for name, value in arguments.items() if name not in free
        }
        self.choices = {name: p.choices for name, p in free.items() if p.choices is not None}
        self.layout = Layout(
            tuple(Slot(n, p.shape, p.log, p.periodic, n in self.choices) for n, p in free.items())
        )

        def flat(value: Callable[[Parameter], Numeric]) -> Numeric:
            parts = [(value(p), p.shape) for p in free.values()]
            xp = namespace(parts)
            return xp.concatenate(
                [np.zeros(0), *(xp.broadcast_to(*part).ravel() for part in parts)]
            )

        self.box = Box(flat(lambda p: p.lower), flat(lambda p: p.upper))
        check_size(len(self.box.lower), "a model", MOST_PARAMETERS, "free parameters")
        self.start = flat(Parameter.start)

    @property
    def arguments(self) -> dict[str, Any]:
        """The parameters and constants, by name."""
        start, lower, upper = map(self.layout.unpack, (self.start, *self.box))
        free = {
            name: Parameter(
                start[name],
                lower=lower[name],
                upper=upper[name],
                log=log,
                periodic=periodic,
                choices=self.choices.get(name),
            )
            for name, _, log, periodic, _ in self.layout.slots
        }
        return free | self.constants

    def replace(self, **changes: Any) -> "Model":
        """The same model with some arguments changed, freed or fixed.

        >>> print(jl.models.on_off(tau=2).replace(b=3.0).layout.names)
        ('s',)
        """
        arguments = self.arguments
        for name in changes.keys() - arguments.keys():
            raise unknown_name(name, "an argument of the model", arguments)
        # Freeing a constant can add maxima.
        freed = any(isinstance(changes.get(name), Parameter) for name in self.constants)
        changed = Model(self.function, **(arguments | changes))
        return changed.with_options(unimodal=self.unimodal and not freed)

    def with_options(self, *, unimodal: bool) -> "Model":
        """Declare that the likelihood has a single maximum, so that no other is searched for.

        >>> jl.models.gaussian().with_options(unimodal=False).unimodal
        False
        """
        check_flag(unimodal, "unimodal")
        return self._with(unimodal=bool(unimodal))

    def is_on_bound(self, index: Any, value: Numeric) -> Numeric:
        """Whether a value of a parameter lies on an edge of a continuous range."""
        has_edges = ~(self.layout.flags("periodic") | self.layout.flags("discrete"))[index]
        return ((value == self.box.lower[index]) | (value == self.box.upper[index])) & has_edges

    def distributions(self, x: Vector) -> dict[str, Distribution]:
        """The function's result at a flat vector of parameters."""
        arguments = self.layout.unpack(x) | self.constants
        result = result_of(self.function, arguments, "the model's function")
        return {key: as_distribution(result[key], f"the model's {key!r}") for key in sorted(result)}

    def log_prob(self, params: Mapping[str, Any], data: Mapping[str, Any]) -> Array:
        """The log-density of the data.

        >>> print(f"{jl.models.poisson(b=1).log_prob({'s': 2}, {'n': 0}):.1f}")
        -3.0
        """
        return log_density(self, self.layout.pack(params), prepare_data(self, data))

    @checks_options
    def sample(
        self, key: Array, params: Mapping[str, Any], *, most_events: int | None = None
    ) -> Data:
        """One data set.

        Under ``jit`` or ``vmap`` a list of events comes as `PaddedEvents`. If the parameters are
        traced, ``most_events`` must set its length.

        >>> sorted(jl.models.on_off(tau=2).sample(jax.random.key(0), {"s": 3, "b": 1}))
        ['off', 'on']
        """
        key = as_key(key)
        if most_events is not None and not (most_events >= 0 and most_events % 1 == 0):
            raise ValueError(f"most_events must be a whole number >= 0, not {most_events}")
        structure_of(self).require("can_sample", "sampling", "sample")
        x = self.layout.pack(params)
        if structure_of(self).lists:
            return _sample_lists(self, x, key, most_events)
        return draw(self, x, key)

    def expected(self, params: Mapping[str, Any]) -> Data:
        """The mean of the data: the Asimov data set.

        >>> print(jl.models.poisson(b=1).expected({"s": 2})["n"])
        3.0
        """
        structure_of(self).require("has_mean", "expected data", "mean")
        return means(self, self.layout.pack(params))

    def __repr__(self) -> str:
        arguments = "".join(f", {name}={value}" for name, value in self.arguments.items())
        return f"Model({getattr(self.function, '__name__', self.function)}{arguments})"


@jax.jit
def log_density(model: Model, x: Vector, data: Data) -> Array:
    terms = (each.log_prob(data[key]).sum() for key, each in model.distributions(x).items())
    return sum(terms, jnp.float64(0))


@functools.partial(jax.jit, static_argnames="lengths")
def draw(model: Model, x: Vector, key: Array, lengths: tuple[tuple[str, int], ...] = ()) -> Data:
    """Each list of events that has one of the ``lengths`` comes as `PaddedEvents`."""
    distributions, length = model.distributions(x), dict(lengths)
    keys = jax.random.split(key, len(distributions))
    return {
        name: each.sample_padded(keys[i], length[name])
        if isinstance(each, Events) and name in length
        else each.sample(keys[i])
        for i, (name, each) in enumerate(distributions.items())
    }


def _sample_lists(model: Model, x: Vector, key: Array, most_events: int | None) -> Data:
    names = structure_of(model).lists
    if most_events is not None and is_traced(model, x, key):
        return draw(model, x, key, tuple((name, size_class(most_events)) for name in names))
    if is_traced(model, x):
        raise TypeError("with traced parameters, sampling a list of events needs most_events=")
    lengths = []
    for name, (_, total) in list_outlines(model, x).items():
        require(total >= 0, total, f"the expected length of {name!r}", "no count can be negative")
        # A Poisson count exceeds this with a probability below 1e-25.
        lengths.append((name, size_class(total + 11 * total**0.5 + 20)))
    data = draw(model, x, key, tuple(lengths))
    if is_traced(data):
        return data
    for name in names:
        values, count = map(np.asarray, data[name])
        require(count <= len(values), count, f"the length of {name!r}", "its model must be valid")
        data[name] = values[: int(count)]
    return data


@jax.jit
def means(model: Model, x: Vector) -> Data:
    return {key: each.mean for key, each in model.distributions(x).items()}
