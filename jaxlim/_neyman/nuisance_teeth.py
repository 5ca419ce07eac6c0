"""The highest tooth of a p-value that jumps with the nuisance values, by branch and bound.

A tooth can be arbitrarily narrow, so no climb is sure to meet it. A box of nuisance values is cut
up for as long as the outcomes that may be in the tail somewhere in it could beat the best point.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxlim._arrays import take
from jaxlim._neyman.nuisance_pool import Pool
from jaxlim._neyman.nuisance_region import NuisanceRegion

_MOST_TERMS = 40_000_000  # Outcomes times points.
_FEWEST_SPLITS = 8  # In a round.
_ROUNDS = 30
_THIRDS = np.array([[-2.0], [0], [2]])
_INSIDE = 1 - 1e-9  # A bound may make outcomes impossible, and their ranks undefined.


class _Boxes(NamedTuple):
    rows: np.ndarray  # Of the region.
    centres: np.ndarray
    reaches: np.ndarray
    bounds: np.ndarray  # On the p-value within.
    cuts: np.ndarray  # The parameter along which most probability changes sides.

    def thirds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        is_cut = self.cuts[:, None] == np.arange(self.centres.shape[1])
        reaches = np.where(is_cut, self.reaches / 3, self.reaches)
        centres = self.centres[:, None] + _THIRDS * (reaches * is_cut)[:, None]
        return self.rows.repeat(3), np.vstack(centres), reaches.repeat(3, axis=0)


def highest_teeth(
    region: NuisanceRegion, pool: Pool, points: np.ndarray, p: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Points at least as good as the given one of each tested value, whose p-values are ``p``.

    With them comes how much higher a tooth could still be. With a ``level``, only a tooth that
    changes the verdict is sought.
    """
    points, p, free = points.copy(), p.copy(), np.array(region.free)
    steps = _INSIDE * np.eye(points.shape[1])[free]
    star = np.vstack([0 * steps[0], steps, -steps])

    def examined(rows: np.ndarray, centres: np.ndarray, reaches: np.ndarray) -> _Boxes:
        tried, owners = centres[:, None] + star * reaches[:, None], region.owners[rows]
        found, bounds, flips = pool.bounds(tried)
        heights = region.height(tried, rows)
        found = np.where(heights <= 1, found, 0.0)
        np.maximum.at(p, owners, found.max(axis=1))
        box, place = np.nonzero((found == p[owners, None]) & (found > 0))
        points[owners[box]] = tried[box, place]
        falls = np.fmax(heights[:, :1] - np.minimum(*np.split(heights[:, 1:], 2, axis=1)), 0)
        bounds[heights[:, 0] - 1.5 * falls.sum(axis=1) > 1] = 0
        return _Boxes(rows, centres, reaches, bounds, free[flips.argmax(axis=1)])

    def gains(boxes: _Boxes) -> np.ndarray:
        best = p[region.owners[boxes.rows]]
        if level:
            return np.where((best <= level) & (boxes.bounds > level), boxes.bounds - best, 0.0)
        return np.where(boxes.bounds > best * (1 + pool.resolution), boxes.bounds - best, 0.0)

    design = region.design(1)
    low, high = design.min(axis=1), design.max(axis=1)
    boxes = examined(np.arange(len(design)), (low + high) / 2, (high - low) / 2)
    splits = max(_MOST_TERMS // (3 * _ROUNDS * len(star) * pool.size), _FEWEST_SPLITS)
    for _ in range(_ROUNDS):
        gain = gains(boxes)
        order = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain)]
        if not order.size:
            break
        parts = examined(*take(boxes, order[:splits]).thirds()), take(boxes, order[splits:])
        boxes = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    doubt = np.zeros(len(p))
    np.maximum.at(doubt, region.owners[boxes.rows], gains(boxes))
    return points, doubt
