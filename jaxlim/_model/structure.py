"""What can be known about a model without evaluating it, and the checks of data against that."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np

from jaxlim._arrays import (
    Numeric,
    as_float,
    check_size,
    is_traced,
    placeholder,
    require,
    signature,
    to_host,
)
from jaxlim._model.distribution import Distribution
from jaxlim._model.event_lists import check_events, check_window, prepare_events
from jaxlim._model.events import Events
from jaxlim._model.parameter import unknown_name
from jaxlim._numerics.affine import AFFINE, CONSTANT, output_degrees
from jaxlim._numerics.vectors import LONGEST_UNROLLED, Vector

Data: TypeAlias = dict[str, Numeric]

LARGEST_COUNT = 1e15  # Whole numbers are exact in 64 bits up to 9e15.


class Likelihood(Protocol):
    start: Numeric

    def distributions(self, x: Vector) -> dict[str, Distribution]: ...


class Datum(NamedTuple):
    shape: tuple[int, ...] | None
    discrete: bool
    lowest: float
    has_support: bool
    has_mean: bool
    can_sample: bool
    is_auxiliary: bool
    is_list: bool = False  # Of events, padded with NaN.
    partitions: int = 0


class Structure(dict[str, Datum]):
    @property
    def lists(self) -> list[str]:
        return [key for key, datum in self.items() if datum.is_list]

    def require(self, ability: str, purpose: str, argument: str) -> None:
        for key, datum in self.items():
            if datum.is_list and not getattr(datum, ability):
                raise ValueError(
                    f"{key!r} is a list of Events, and has no {argument}, which is needed for "
                    f"{purpose}: use model.sample, or bin the events and use jl.Poisson"
                )
            if not getattr(datum, ability):
                raise ValueError(
                    f"the distribution of {key!r} has no {argument}, which is needed for "
                    f"{purpose}: give it one with jl.Custom(..., {argument}=)"
                )


def structure_of(model: Likelihood) -> Structure:
    return _structure(signature(model))


@functools.lru_cache(maxsize=512)
def _structure(key: Any) -> Structure:
    found = Structure()

    def inspect(model: Likelihood) -> None:
        for name, each in model.distributions(model.start).items():
            abilities = each.support is not None, each.mean is not None, each.can_sample
            found[name] = Datum(
                each.shape, each.discrete, each.lowest, *abilities, each.is_auxiliary
            )
            check_size(math.prod(found[name].shape or ()), f"the model's {name!r}")
            if isinstance(each, Events):
                found[name] = found[name]._replace(is_list=True, partitions=each.partitions)

    jax.eval_shape(inspect, placeholder(key))
    return found


def is_convex(model: Likelihood, held: tuple[int, ...] = ()) -> bool:
    """Whether the model's form proves a single maximum, with the ``held`` parameters fixed."""
    return len(held) == len(model.start) or _is_convex(signature(model), held)


@functools.lru_cache(maxsize=512)
def _is_convex(key: Any, held: tuple[int, ...]) -> bool:
    model = placeholder(key)
    size = model.start.shape[0]
    if size <= LONGEST_UNROLLED:
        x = (jax.ShapeDtypeStruct((), np.float64),) * size
        degrees = [CONSTANT if i in held else AFFINE for i in range(size)]
    else:
        x, degrees = model.start, [AFFINE]

    def terms(x: Vector, model: Likelihood) -> Any:
        pairs = [each.convexity_terms() for each in model.distributions(x).values()]
        return None if None in pairs else tuple(zip(*pairs, strict=True))

    traced, shapes = jax.make_jaxpr(terms, return_shape=True)(x, model)
    if shapes is None:
        return False
    found = output_degrees(traced.jaxpr, degrees + [CONSTANT] * len(key[1]))
    affine = len(jax.tree.leaves(shapes[0]))
    return all(d <= (AFFINE if i < affine else CONSTANT) for i, d in enumerate(found))


@jax.jit
def _outlines(model: Likelihood, x: Vector) -> dict[str, tuple[Numeric, Numeric]]:
    parts = model.distributions(x).items()
    return {key: (each.window, each.total) for key, each in parts if isinstance(each, Events)}


def list_outlines(model: Likelihood, x: Vector) -> dict[str, tuple[Numeric, Numeric]]:
    """The window and the expected length of each list of events, also inside a trace."""
    with jax.core.eval_context():
        outlines = to_host(_outlines(model, x))
    for window, _ in outlines.values():
        check_window(window)
    return outlines


def _is_histogram(value: Any) -> bool:
    return hasattr(value, "axes") and callable(getattr(value, "values", None))


def bin_contents(value: Any) -> Any:
    """Of a histogram that follows the UHI protocol. Anything else stays as it is."""
    return value.values() if _is_histogram(value) else value


@functools.lru_cache(maxsize=512)
def _density_shape(key: Any, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    def density(model: Likelihood, x: Numeric) -> Numeric:
        return model.distributions(model.start)[name].log_prob(x)

    return jax.eval_shape(density, placeholder(key), jax.ShapeDtypeStruct(shape, np.float64)).shape


def _check_shape(model: Likelihood, key: str, shape: tuple[int, ...], batch: bool) -> None:
    wanted = structure_of(model)[key].shape
    if wanted is None:  # A hand-written density broadcasts, and would count a datum many times.
        wanted = _density_shape(signature(model), key, shape)
        wanted = wanted if math.prod(wanted) > max(math.prod(shape), 1) else shape
    if shape != wanted:
        hint = " (for many data sets, pass batch=True)" * (not batch and shape[1:] == wanted)
        hint *= len(shape) > len(wanted)
        raise ValueError(f"data[{key!r}] has shape {shape}, but the model gives {wanted}{hint}")


def prepare_data(model: Likelihood, data: Mapping[str, Any], batch: bool = False) -> Data:
    """Check the data and convert them to floats. A bad element of a batch fails alone, later."""
    structure = structure_of(model)
    if not hasattr(data, "keys"):
        example = ", ".join(f"{key!r}: ..." for key in structure)
        raise TypeError(f"the data must be a dict such as {{{example}}}, not {type(data).__name__}")
    for key in data.keys() - structure.keys() if isinstance(data, Mapping) else ():
        raise unknown_name(key, "among the model's data", structure)
    prepared = {}
    for key, datum in structure.items():
        name = f"data[{key!r}]"
        if key not in data:
            raise ValueError(f"{name} is missing: the model has {list(structure)}")
        if datum.is_list:
            if _is_histogram(data[key]):
                raise TypeError(f"{name} must be a list of events, not a histogram")
            values = prepared[key] = prepare_events(data[key], name, datum.partitions, batch)
            if not is_traced(model):
                window = list_outlines(model, model.start)[key][0]
                if not batch and not is_traced(values):
                    check_events(values, name, window, datum.partitions)
            continue
        values = prepared[key] = as_float(bin_contents(data[key]), name)
        if batch and not values.ndim:
            raise ValueError(f"with batch=True, {name} needs a first axis that counts data sets")
        if datum.shape != (shape := values.shape[bool(batch) :]):
            _check_shape(model, key, shape, batch)
        if not batch and not is_traced(values):
            require(np.isfinite(values), values, name, "data must be finite numbers")
            require(values >= datum.lowest, values, name, "it cannot be negative")
            if datum.discrete:
                require(values <= LARGEST_COUNT, values, name, f"the limit is {LARGEST_COUNT:g}")
        elif datum.discrete and not is_traced(values) and (values > LARGEST_COUNT).any():
            prepared[key] = np.where(values > LARGEST_COUNT, np.nan, values)
    if batch and len(lengths := {len(values) for values in prepared.values()}) > 1:
        raise ValueError(f"the data have different numbers of data sets: {sorted(lengths)}")
    return prepared
