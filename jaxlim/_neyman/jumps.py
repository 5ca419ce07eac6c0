"""Where within a cell of tested values an exact p-value jumps, to guide the next tests."""

import numpy as np

from jaxlim._neyman.ensemble import Block
from jaxlim._neyman.tails import Sums


def sums_with_jumps(block: Block, shape: tuple[int, int], between: bool) -> Sums:
    """``extra`` has, for each cell, three moments of the places at which data sets change sides.

    A place is a share of the cell, on a straight line between the margins at its ends.
    """
    sums = Sums.of(block, shape, between)
    if not between:
        return sums
    margins = block.margins.reshape(len(block.margins), shape[0], -1)
    sets, cells, tails = np.nonzero(np.diff(margins >= 0, axis=1))
    before, after = margins[sets, cells, tails], margins[sets, cells + 1, tails]
    places = before / (before - after)
    weights = block.weights[sets, cells * shape[1]]
    moments = [np.bincount(cells, weights * places**power, shape[0] - 1) for power in range(3)]
    return sums._replace(extra=np.stack(moments))


def jump_places(sums: Sums, cells: int) -> np.ndarray:
    """For each cell, the place of its jump; NaN unless nearly all of that is at one place."""
    if np.shape(sums.extra) != (3, cells):
        return np.full(cells, np.nan)
    _, mean, square = sums.extra / np.asarray(sums.extra)[0]
    return np.where(square - mean**2 < 1e-5, mean, np.nan)
