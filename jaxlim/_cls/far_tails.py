"""Where to draw toys for a tail that those of neither hypothesis would fill."""

from collections.abc import Callable

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.fitter import Fitter
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.toys import Toys

_FAR = 2.0  # The fall in log-likelihood beyond which a hypothesis' own toys seldom reach the data.
_VERY_FAR = 8.0  # Beyond this, the likeliest data sets in the tail can be unlike the observed one.
_SCOUTS, _ELITE, _MOST_STEPS = 128, 8, 40
_FIRST_STREAM = 2**32 - 2**10


def _rises(fitter: Fitter, points: np.ndarray, best: np.ndarray) -> np.ndarray:
    costs = fitter.costs_at(np.vstack([points, best]))[0]
    return np.nan_to_num(costs[:-1] - costs[-1], nan=np.inf, posinf=np.inf)


def _likeliest_in_tail(
    toys: Toys, start: np.ndarray, target: np.ndarray, in_tail: Callable[[Data], np.ndarray]
) -> np.ndarray:
    """The cross-entropy method: refit to the tail toys that the ``target`` hypothesis favours."""
    point, rise = start, _rises(toys.fitter, target, start)[0]
    for step in range(_MOST_STEPS):
        data = toys._replace(stream=_FIRST_STREAM + step).draw_at(np.tile(point, (_SCOUTS, 1)), 0)
        costs = toys.fitter._replace(data=data).costs_at(np.stack([point, target]))
        inside = np.flatnonzero(in_tail(data))
        if len(inside) < _ELITE:
            break
        elite = inside[np.argsort(np.diff(costs)[inside, 0])[:_ELITE]]
        mean = toys.fitter._replace(data={k: v[elite].mean(axis=0)[None] for k, v in data.items()})
        fit = take(mean.local_fits(point[None], mean.model.box), 0)
        if not (np.isfinite(fit.cost) and (lower := _rises(mean, target, fit.x)[0]) < rise):
            break
        point, rise = fit.x, lower
    return point


def tail_flanks(
    toys: Toys, points: np.ndarray, closest: np.ndarray, in_tail: Callable[[Data], np.ndarray]
) -> np.ndarray:
    """``closest`` fits the observed data best in the toys' model, where signals may be negative."""
    rises, model = _rises(toys.fitter, points, closest), toys.fitter.model
    rise, nearest = rises.min(), points[rises.argmin()]
    if not rise > _FAR:
        return points[:0]
    # A fit may end on a rate of 0, whose toys are all the same.
    flanks = [closest, closest + (nearest - closest) / rise]
    if rise > _VERY_FAR and len(closest) > 1 and not structure_of(model).lists:
        flanks += [_likeliest_in_tail(toys, flanks[1], nearest, in_tail)] * 2
    return np.stack(flanks)
