"""Grids of true or tested values, and data that are typical of a point."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlim._arrays import as_float, require, to_host
from jaxlim._inference.calls import fitter_for, is_allowed
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import Strategy
from jaxlim._model.distribution import Distribution
from jaxlim._model.model import Model
from jaxlim._model.structure import prepare_data, structure_of

MOST_POINTS = 1_000_000


class Grid(NamedTuple):
    shape: tuple[int, ...]
    rows: np.ndarray  # (points, parameters)

    def by_name(self, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {name: self.rows[:, i].reshape(self.shape)[()] for i, name in enumerate(names)}


def as_grid(model: Model, given: Mapping[str, Any], wanted: tuple[int, ...], what: str) -> Grid:
    """Values of the ``wanted`` parameters. The last axes of a vector's values are its own."""
    layout = model.layout
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict of values by name, not {given!r}")
    for name in given.keys() & model.constants.keys():
        raise ValueError(f"{name!r} is a known constant, not part of {what}: use model.replace()")
    shapes = {slot.name: slot.shape for slot in layout.slots}
    own = {name: shapes.get(name, ()) for name in given}
    indices, _ = layout.locate({name: np.zeros(shape) for name, shape in own.items()})
    if odd := sorted(set(indices) ^ set(wanted)):
        problem = "has no value for" if odd[0] in wanted else "cannot give a value for"
        raise ValueError(f"{what} {problem} {layout.names[odd[0]]!r}")
    arrays = {name: as_float(value, f"{what}[{name!r}]") for name, value in given.items()}
    outer = {name: a.shape[: a.ndim - len(own[name])] for name, a in arrays.items()}
    for name, array in arrays.items():
        if array.shape != outer[name] + own[name]:
            raise ValueError(f"the shape of {what}[{name!r}] must end in {own[name]}")
        require(np.isfinite(array), array, f"{what}[{name!r}]", "it must be finite")
    try:
        shape = np.broadcast_shapes(*outer.values())
    except ValueError:
        raise ValueError(
            f"the shapes in {what} do not broadcast: {outer}. For a map, write one as x[:, None]"
        ) from None
    if not 0 < (size := math.prod(shape)) <= MOST_POINTS:
        raise ValueError(f"{what} must have from 1 to {MOST_POINTS:,} points, not {size:,}")
    rows = np.hstack(
        [np.broadcast_to(a, shape + own[name]).reshape(size, -1) for name, a in arrays.items()]
    )
    for column, index in enumerate(indices):
        is_allowed(model, index, rows[:, column].reshape(shape))
    return Grid(shape, rows[:, [indices.index(index) for index in wanted]])


def _inside(distribution: Distribution) -> float:
    """Some value of a hand-written distribution that has nothing but a support."""
    assert distribution.support is not None
    low, high, values = to_host(distribution.support)
    if values is not None:
        return np.sort(values)[len(values) // 2]
    if np.isfinite(high - low):
        return np.round((low + high) / 2) if distribution.discrete else (low + high) / 2
    return np.clip(0.0, low + 1, high - 1)


def typical_fitter(model: Model, point: np.ndarray, strategy: Strategy) -> Fitter:
    """With data that stand in for observed ones, which only set shapes and scales."""
    structure, params = structure_of(model), model.layout.unpack(point)
    if all(kind.has_mean for kind in structure.values()):
        data = model.expected(params)
    elif all(kind.can_sample for kind in structure.values()):
        data = model.sample(jax.random.key(0), params)
    else:
        structure.require("has_support", "coverage without toys", "support")
        data = {
            key: np.full(each.shape or (), _inside(each) if each.mean is None else each.mean)
            for key, each in model.distributions(point).items()
        }
    try:
        return fitter_for(Problem(model, prepare_data(model, data)), strategy)
    except ValueError as error:
        raise invalid_truth(model, point) from error


def invalid_truth(model: Model, point: np.ndarray) -> ValueError:
    values = ", ".join(f"{n} = {x:g}" for n, x in zip(model.layout.names[:20], point, strict=False))
    return ValueError(
        f"the model has no distribution at the truth {values}: check that its rates, widths and "
        "probabilities are valid there"
    )
