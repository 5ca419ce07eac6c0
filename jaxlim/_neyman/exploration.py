"""A first, coarse set of tested values that spans everything a test can accept."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from jaxlim._arrays import take
from jaxlim._neyman.tails import Tails
from jaxlim._numerics.objective import Minimum

_SPACING = 0.5  # In standard deviations of the observed likelihood.
_RESERVE = 1.3  # Beyond Wilks' interval, in the same units.
_CLEARLY_REJECTED = 0.1  # Of 1 - cl.
_ROUNDING = 1e-5  # In the root of the statistic.
_OPEN_BEYOND = 1e7  # Times the span of the likely values.


class Stretch(NamedTuple):
    """Tested values in order, and how far the search may go on each side of them."""

    nodes: np.ndarray
    limits: tuple[float, float]


def _turns(x: np.ndarray, height: np.ndarray) -> np.ndarray:
    """The ridges and the dips, but for the lowest."""
    steps = np.diff(height)
    moves = np.flatnonzero(abs(steps) > _ROUNDING)
    rows = moves[1:][np.diff(steps[moves] > 0)]
    return x[rows[height[rows] > height.min() + 100 * _ROUNDING]]


def likely_stretches(
    survey: Minimum, index: int, bounds: tuple[float, float], alpha: float
) -> list[Stretch]:
    """Values evenly spaced in the root of the observed profile statistic, around each maximum."""
    values, rows = np.unique(survey.x[:, index], return_index=True)
    highest = _RESERVE - ndtri(alpha / 2)
    root = np.nan_to_num(np.sqrt(2 * (survey.cost[rows] - np.nanmin(survey.cost))), nan=np.inf)
    likely = np.convolve(root < highest, np.ones(3), "full")[1:-1] > 0
    edges = np.flatnonzero(np.diff(np.pad(likely, 1))).reshape(-1, 2)
    groups = []
    for start, stop in edges:
        x, height = values[start:stop], np.minimum(root[start:stop], highest + 1)
        # A little length for each step spaces the values along a plateau too.
        arc = np.append(0, np.cumsum(abs(np.diff(height)) + _SPACING / max(len(x), 16)))
        first, last = (height[[0, -1]] - highest).clip(0)
        count = max(round((arc[-1] - first - last) / _SPACING / 4), 1) * 4 + 1
        nodes = np.interp(np.linspace(first, arc[-1] - last, count), arc, x)
        # At a low level, little but the maximum is accepted.
        top = x[height.argmin()]
        if nodes[0] < top < nodes[-1]:
            nodes[1 + abs(nodes[1:-1] - top).argmin()] = top
        # Values on both sides of a turn can have the same distribution, which hides the turn.
        turns = _turns(x, height)
        turns = turns[(turns > nodes[0]) & (turns < nodes[-1])]
        groups.append(np.union1d(nodes, turns))
    gaps = [0.5 * (left[-1] + right[0]) for left, right in itertools.pairwise(groups)]
    limits = itertools.pairwise([bounds[0], *gaps, bounds[1]])
    return [Stretch(*pair) for pair in zip(groups, limits, strict=True)]


def with_guides(survey: Minimum, index: int, guides: tuple[float, ...]) -> Minimum:
    """The survey, with values that count as likely added."""
    if not guides:
        return survey
    x, cost = survey.x[:, index], np.nan_to_num(survey.cost, nan=np.inf)
    lowest = cost.argmin()
    new = [g for g in guides if np.interp(g, x, cost.clip(max=1e300)) > cost[lowest] + 1]
    rows = np.append(np.flatnonzero(~np.isin(x, new)), np.full(len(new), lowest))
    points = survey.x[rows]
    points[len(rows) - len(new) :, index] = new
    return take(take(survey, rows)._replace(x=points), np.argsort(points[:, index], kind="stable"))


def in_groups(nodes: np.ndarray, size: int) -> list[np.ndarray]:
    """Runs of at most ``size`` values; neighbouring runs share one."""
    return [nodes[i : i + size] for i in range(0, max(len(nodes) - 1, 1), size - 1)]


def explore(
    test: Callable[[np.ndarray], Tails], stretch: Stretch, alpha: float, size: int, one_sided: bool
) -> tuple[list[Tails], list[bool]]:
    """Test a stretch, and go on outwards until the test rejects clearly or a limit is reached.

    Also says, for each side, whether the last verdict holds all the way to the limit.
    """
    nodes, limits = stretch
    groups = [test(group) for group in in_groups(nodes, size)]
    span = nodes[-1] - nodes[0] or max(abs(nodes[0]), 1.0)
    continues = []
    for end, side in ((0, -1), (-1, 1)):
        step = span / 4
        while True:
            x, p = (array[::side] for array in (groups[end].values[:, 0], groups[end].p))
            falling = len(p) > 1 and p[-1] <= p[-2] + groups[end].error[end]
            rejected = p[-1] < _CLEARLY_REJECTED * alpha and falling
            saturated = one_sided and p[-1] > 1 - _CLEARLY_REJECTED * min(alpha, 1 - alpha)
            endless = abs(x[-1] - nodes[end]) > _OPEN_BEYOND * span
            if x[-1] == limits[end] or rejected or saturated or endless:
                continues.append(not rejected)
                break
            further = x[-1] + side * step * np.array([0, 0.25, 0.5, 0.75, 1])
            groups.insert(len(groups) * -end, test(np.unique(further.clip(*limits))))
            step *= max(2, min(step / span, 30))
    return groups, continues
