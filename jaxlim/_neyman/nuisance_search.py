"""The search for the nuisance values at which a p-value is largest.

It only chooses points: the p-value there is computed afresh, so noise cannot inflate it.
"""

from collections.abc import Callable

import numpy as np

from jaxlim._neyman.nuisance_pool import Pool
from jaxlim._neyman.nuisance_region import NuisanceRegion
from jaxlim._neyman.nuisance_teeth import highest_teeth

_MOST_ROUNDS = 60
_LINE = np.array([-0.75, -0.5, -0.25, 0.25, 0.5, 0.75])
_ASCENT = np.array([1 / 16, 1 / 4, 1 / 2, 1, 2, 4])


def _ascent(
    region: NuisanceRegion, pool: Pool, points: np.ndarray, rows: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A ``step`` uphill from each point; with the points polled to find it, and their p-values."""
    count = len(region.axes)
    offsets = step[:, None, None] * np.concatenate([region.axes, -region.axes])
    polled = region.pulled_in(points[:, None] + offsets, rows)
    p = pool.pvalues(polled, rows)
    slope = p[:, :count] - p[:, count:]
    direction = np.nan_to_num(slope / np.linalg.norm(slope, axis=1, keepdims=True))
    return step[:, None] * direction @ region.axes, polled, p


def _highest(points: np.ndarray, p: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-p, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(points, order[..., None], 1), np.take_along_axis(p, order, 1)


def _by_value(region: NuisanceRegion, points: np.ndarray, p: np.ndarray, count: int) -> np.ndarray:
    """The ``count`` best points of each tested value."""
    best = np.repeat(region.fitted[:, None], count, axis=1)
    for value in np.unique(region.owners):
        own = region.owners == value
        order = np.argsort(-p[own].ravel(), kind="stable")
        best[value] = points[own].reshape(-1, points.shape[-1])[np.resize(order, count)]
    return best


def climb(
    region: NuisanceRegion, pool: Pool, radii: int, starts: int, level: float, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` best points of each tested value, climbing from the best of each design; and
    how much higher its p-value could be at a tooth that was not found.

    With a ``level``, a climb ends once it is clear on which side of it the top lies.
    """
    design, rows = region.design(radii), np.arange(len(region.centres))
    heights = pool.pvalues(design, rows)
    points, p = _highest(design, heights, starts)
    shape, rows = p.shape, rows.repeat(p.shape[1])
    points, p = points.reshape(len(rows), -1), p.ravel()
    steps = np.full(len(p), 1 / radii)
    gain = p * (0.3 if len(region.axes) == 1 else 2)  # What a climb may still find.
    for _ in range(_MOST_ROUNDS if len(region.axes) else 0):
        top = np.zeros(len(region.fitted))
        np.maximum.at(top, region.owners[rows], p)
        top = top[region.owners[rows]]
        worthwhile = (p + gain >= np.maximum(top, level)) & (top <= (level or 1))
        active = np.flatnonzero(worthwhile & (gain > pool.resolution * p) & (steps > 1e-7))
        if not active.size:
            break
        here, own, size = points[active], rows[active], steps[active]
        if len(region.axes) == 1:
            tried = region.pulled_in(
                here[:, None] + np.outer(size, _LINE)[..., None] * region.axes, own
            )
            found = pool.pvalues(tried, own)
            # The median leaves out the jumps: what remains is the slope up to the next one.
            rises = abs(np.diff(np.insert(found, len(_LINE) // 2, p[active], axis=1)))
            steps[active], spread = size / 4, 2 * np.sort(rises)[:, len(_LINE) // 2]
        else:
            uphill, polled, around = _ascent(region, pool, here, own, size / 2)
            line = region.pulled_in(here[:, None] + _ASCENT[:, None] * uphill[:, None], own)
            tried = np.concatenate([line, polled], axis=1)
            found = np.concatenate([pool.pvalues(line, own), around], axis=1)
            lengths = np.append(_ASCENT, np.ones(around.shape[1]))[found.argmax(axis=1)]
            moved = found.max(axis=1) > p[active] * (1 + 1e-6)
            steps[active] = np.minimum(size * np.where(moved, lengths.clip(0.5, 2), 0.25), 1)
            spread = 4 * len(region.axes) * (found.max(1).clip(p[active]) - around.min(1))
        best, highest = (array[:, 0] for array in _highest(tried, found, 1))
        better = highest > p[active]
        points[active[better]], p[active[better]] = best[better], highest[better]
        gain[active] = spread
    best = _by_value(region, points.reshape(*shape, -1), p.reshape(shape), count)
    top, doubt = np.zeros((2, len(best)))
    if pool.has_teeth and region.free:
        np.maximum.at(top, region.owners[rows], p)
        best[:, 0], doubt = highest_teeth(region, pool, best[:, 0], top, level)
    return best, doubt


def climb_with_toys(
    region: NuisanceRegion,
    pool_at: Callable[[np.ndarray], Pool],
    pool: Pool,
    rounds: int,
    count: int,
) -> np.ndarray:
    """The ``count`` best points of each tested value.

    Weights degenerate far from where toys were drawn, so each round draws its own: along the
    slope that the last round showed at its best point, and at the centre. ``pool`` is the first's.
    """
    rows, points = np.arange(len(region.centres)), pool.points
    p = pool.pvalues(points, rows)
    small = np.full(len(rows), 0.02)
    for _ in range(rounds - 1):
        best = _highest(points, p, 1)[0]
        uphill = _ascent(region, pool, best[:, 0], rows, small)[0][:, None] / small[0]
        outward = _ascent(region, pool, region.centres, rows, small)[0][:, None] / small[0]
        centres = region.centres[:, None]
        line = best + np.array([[0], [0.25], [1]]) * uphill
        ray = centres + np.array([[0], [0.5], [1]]) * (region.edges(outward, rows) - centres)
        points = region.pulled_in(np.concatenate([line, ray], axis=1), rows)
        pool = pool_at(points)
        p = pool.pvalues(points, rows)
    return _by_value(region, points, p, count)
