"""The tested values of a belt, where the user gives neither a grid nor data."""

import jax
import numpy as np
from scipy.special import ndtri

from jaxlim._inference.fitter import Fitter
from jaxlim._inference.ratio_interval import find_ends
from jaxlim._model.distribution import Distribution
from jaxlim._model.model import Model
from jaxlim._model.structure import Data, structure_of

_VALUES = 101
_RESERVE = 2.5  # Standard deviations beyond Wilks' interval.
_OFFSETS = 10.0 ** np.arange(-40, 40, 0.01)


def _median(distribution: Distribution) -> np.ndarray:
    """Roughly, from the density of a single number alone."""
    assert distribution.support is not None
    low, high, values = distribution.support
    if values is None:
        centres = np.array([0.0, np.min(low), np.max(high)])
        values = (centres[np.isfinite(centres), None] + np.append(-_OFFSETS, _OFFSETS)).ravel()
        values = (values.round() if distribution.discrete else values).clip(*centres[1:])
    values, shape = np.unique(values), distribution.shape or ()
    data = np.multiply.outer(values, np.ones(shape))
    logs = np.reshape(jax.vmap(distribution.log_prob)(data), (len(values), -1)).sum(axis=1)
    logs = np.where(np.isfinite(logs), logs + np.log(np.gradient(values)), -np.inf)
    below = np.logaddexp.accumulate(logs)
    return data[below.searchsorted(below[-1] - np.log(2))]


def typical_data(model: Model, pinned: dict[int, float]) -> Data:
    """Stands in for observed data in a belt, which uses them only to set scales."""
    start = np.array([pinned.get(index, value) for index, value in enumerate(model.start)])
    params, kinds = model.layout.unpack(start), structure_of(model)
    if all(kind.has_mean for kind in kinds.values()):
        return model.expected(params)
    if all(kind.has_support and not kind.can_sample for kind in kinds.values()):
        return {key: _median(each) for key, each in model.distributions(start).items()}
    kinds.require("can_sample", "a belt without data=", "sample")
    return model.sample(jax.random.key(0), params)


def belt_grid(fitter: Fitter, index: int, cl: float) -> np.ndarray:
    model = fitter.model
    if model.layout.flags("discrete")[index]:
        return np.unique(model.choices[model.layout.names[index]])
    for reach in (_RESERVE - ndtri((1 - cl) / 2)) / 2.0 ** np.arange(8):
        points, count, _ = find_ends(fitter, index, np.float64(reach**2 / 2), (-1, 1))
        ends = points[0, 0, index], points[max(count - 1, 0), 1, index]
        if np.isfinite(ends).all():
            is_log = model.layout.flags("log")[index] and ends[0] > 0
            return (np.geomspace if is_log else np.linspace)(*ends, _VALUES)
    raise ValueError("the data do not confine the parameter to a range: give the belt a grid=")
