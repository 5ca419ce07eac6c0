"""The accepted values of an exact test.

A discrete test can accept a sliver beyond a rejected value, so no search that follows one sign
change is safe. A cell is split for as long as its bounds on p leave both verdicts open.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from jaxlim._neyman.exploration import in_groups
from jaxlim._neyman.jumps import jump_places
from jaxlim._neyman.tails import Tails

GROUP = 9
_PARTS = 8
_MOST_OPEN_CELLS = 400
_LEFT_OUT = 3e-8  # Of the level: the outcomes that are too unlikely to be summed.
_RUNGS = np.array([0.5, 0.05, 0.005])  # Times the error that a straight line would have.


def _jumps(tails: Tails) -> np.ndarray:
    """Cells that hold a jump, if they are narrow: for continuous data too, next to a bound."""
    is_steep = (abs(np.diff(tails.p)) > 0.1) & (not tails.is_discrete)
    return tails.jumps | np.diff(tails.possible) | is_steep


def _finest(tails: Tails) -> np.ndarray:
    """The width at which a cell is final, over the interval's length."""
    # The more outcomes there are, the dearer a test is, and the smaller its jumps are.
    on_jump = 1e-9 if tails.sums.size < 5000 else 1e-4
    return np.where(_jumps(tails), on_jump, max(on_jump, 3e-5))


def _bounds(tails: Tails) -> tuple[np.ndarray, np.ndarray]:
    """On p within each cell. A continuous p can turn between two values, or meet its other tail."""
    low, high = tails.between
    if tails.is_discrete:
        return low, high
    steps = np.diff(tails.p)
    turns = np.pad(np.where(steps[:-1] * steps[1:] < 0, np.diff(steps), 0), 1)
    low = low - np.maximum(turns[:-1], turns[1:]).clip(0)
    high = high - np.minimum(turns[:-1], turns[1:]).clip(max=0)
    if tails.sums.tail.shape[-1] > 1:
        is_first = tails.sums.tail[:, 0, 0] < tails.sums.tail[:, 0, 1]
        high = np.where(np.diff(is_first), 1.0, high)
    return low, high


def _guesses(tails: Tails, alpha: float) -> np.ndarray:
    """The share of each cell at which p seems to pass the level or to jump; NaN if unclear."""
    height = ndtri(tails.p.clip(1e-300, 1) / 2) - ndtri(alpha / 2)
    crossings = np.where(np.diff(height > 0), -height[:-1] / np.diff(height), np.nan)
    crossings[np.diff(tails.possible)] = np.nan
    return np.where(tails.jumps, jump_places(tails.sums, len(crossings)), crossings)


def _nodes(left: float, right: float, guess: float, scale: float, finest: float) -> np.ndarray:
    """Values across a cell, which close in on the guess if there is one."""
    width = right - left
    if not 0 <= guess <= 1 or width > scale / 4:
        return np.linspace(left, right, _PARTS + 1)
    offsets = np.maximum(_RUNGS * width**2 / scale, 0.4 * finest)
    nodes = left + guess * width + np.append(-offsets, offsets)
    # The middle halves the cell even if the guess is bad.
    return np.union1d(nodes.clip(left, right), [left, left + width / 2, right])


def refine_exactly(
    test: Callable[[np.ndarray], Tails], groups: list[Tails], alpha: float, length: float
) -> tuple[np.ndarray, ...]:
    """Tested values in order, their p-values, errors of position for a crossing after each, and
    how much a search may have missed of each p-value.

    ``length`` is about that of the interval.
    """
    found: dict[float, float] = {}
    errors: dict[float, float] = {}
    missed: dict[float, float] = {}
    impossible: set[float] = set()
    while groups:
        for tails in groups:
            found.update(zip(tails.values[:, 0], tails.p, strict=True))
            if np.any(shortfall := getattr(tails, "shortfall", 0.0)):
                missed.update(zip(tails.values[:, 0], np.ravel(shortfall), strict=True))
            impossible.update(tails.values[~tails.possible, 0])
        cells: list[tuple[bool, np.ndarray]] = []
        for tails in (tails for tails in groups if len(tails.values) > 1):
            x, (low, high) = tails.values[:, 0], _bounds(tails)
            width, size = np.diff(x), np.maximum(abs(x[:-1]), abs(x[1:]))
            # An end far smaller than the length still gets its leading digits.
            scale = np.clip(length, 1e-6 * size, np.maximum(100 * size, 1e-6 * length))
            finest = np.maximum(_finest(tails) * scale, 1e-14 * size)
            crosses = np.diff(tails.p > alpha)
            is_open = (low <= alpha) & (high > alpha) & (width > finest)
            rows = np.column_stack([x[:-1], x[1:], _guesses(tails, alpha), scale, finest])
            cells += [(crosses[i], _nodes(*rows[i])) for i in np.flatnonzero(is_open)]
            doubt = np.maximum(tails.error[:-1], tails.error[1:]) + _LEFT_OUT * alpha
            doubt /= abs(np.diff(tails.p))
            error = np.where(
                _jumps(tails), width / 12**0.5, width**2 / np.maximum(length, width) + width * doubt
            )
            errors.update(zip(x[:-1], error, strict=True))
        runs: list[np.ndarray] = []
        cells = sorted(cells, key=lambda cell: (not cell[0], cell[1][0]))[:_MOST_OPEN_CELLS]
        for _, nodes in sorted(cells, key=lambda cell: cell[1][0]):
            joins = runs and runs[-1][-1] == nodes[0]
            runs.append(np.append(runs.pop(), nodes[1:]) if joins else nodes)
        groups = [test(nodes) for run in runs for nodes in in_groups(run, 4 * _PARTS)]
    values = sorted(found)
    for end, inner in ((0, 1), (-1, -2)) if len(values) > 1 else ():
        # A bound at which the data cannot occur still ends the values accepted up to it.
        if values[end] in impossible and abs(values[end] - values[inner]) < 1e-9 * length:
            found[values[end]] = found[values[inner]]
    return (
        np.array(values),
        np.array([found[value] for value in values]),
        *(np.array([table.get(value, 0.0) for value in values]) for table in (errors, missed)),
    )
