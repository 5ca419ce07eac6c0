"""Maps on nested lattices, each twice as fine as the last along every continuous axis."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

HIGHEST = 40.0  # Heights are in standard deviations; infinite ones are cut to this.

# By the number of continuous axes: the most nodes along each, how often they are halved at first,
# and how many of these halvings are undone only for a thin region.
_SIZES = {0: (1, 0, 0), 1: (1025, 4, 0), 2: (1025, 5, 2), 3: (129, 3, 1), 4: (25, 2, 0)}
_FEWEST_NODES_ACROSS = 12
MOST_AXES = max(_SIZES)


def axis_length(continuous_axes: int) -> int:
    return _SIZES[continuous_axes][0]


class Lattice(NamedTuple):
    """The finest axes, of which every ``2 ** coarseness``-th node is in use."""

    finest: tuple[np.ndarray, ...]
    continuous: tuple[bool, ...]
    coarseness: int

    @classmethod
    def coarsest(cls, axes: Sequence[np.ndarray], continuous: Sequence[bool]) -> "Lattice":
        return cls(tuple(axes), tuple(continuous), _SIZES[sum(continuous)][1])

    @property
    def axes(self) -> list[np.ndarray]:
        strides = (2**self.coarseness if flag else 1 for flag in self.continuous)
        return [axis[::stride] for axis, stride in zip(self.finest, strides, strict=True)]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def steps_left(self) -> int:
        """Refinements until the usual resolution."""
        return self.coarseness - _SIZES.get(sum(self.continuous), (0, 0, 0))[2]

    def is_final(self, height: np.ndarray, levels: np.ndarray) -> bool:
        if not self.coarseness or self.steps_left > 0:
            return not self.coarseness
        return self.resolves(height < levels.min())

    def resolves(self, inside: np.ndarray) -> bool:
        core = ~self.around(~inside)
        # A strip n nodes across has two of them on its edges.
        return bool(inside.any() and core.sum() >= (1 - 2 / _FEWEST_NODES_ACROSS) * inside.sum())

    def points(self, chosen: np.ndarray) -> np.ndarray:
        indices = np.nonzero(chosen)
        return np.stack([axis[i] for axis, i in zip(self.axes, indices, strict=True)], axis=1)

    def finer(self) -> "Lattice":
        return self._replace(coarseness=self.coarseness - 1)

    def refined(self, values: np.ndarray, fill: float | None = None) -> np.ndarray:
        """A map on the next finer lattice: new nodes are interpolated, or get ``fill``."""
        for axis in np.flatnonzero(self.continuous):
            old = np.moveaxis(values, axis, 0)
            new = np.empty((2 * len(old) - 1, *old.shape[1:]), old.dtype)
            new[::2], new[1::2] = old, 0.5 * (old[1:] + old[:-1]) if fill is None else fill
            values = np.moveaxis(new, 0, axis)
        return values

    def _window(self, reach: int = 1) -> list[int]:
        return [2 * reach * flag + 1 for flag in self.continuous]

    def around(self, values: np.ndarray) -> np.ndarray:
        """The largest value among each node and its neighbours."""
        return ndimage.maximum_filter(values, self._window(), mode="nearest")

    def near(self, height: np.ndarray, levels: np.ndarray, reserve: float = 0.3) -> np.ndarray:
        """Nodes beside which a level may be crossed, if only by a valley narrower than a cell."""
        high, low = self.around(height), -self.around(-height)
        # The steep wall of a forbidden range is no sign of a valley.
        slack = reserve * np.minimum(high - low, 2 * levels.max())
        crossed = ((low - slack <= level) & (level <= high + slack) for level in levels)
        return functools.reduce(np.logical_or, crossed)

    def beside(self, points: np.ndarray) -> np.ndarray:
        """The nodes around the given points."""
        marks = np.zeros(self.shape, bool)
        indices = [
            axis.searchsorted(x).clip(0, len(axis) - 1)
            for axis, x in zip(self.axes, points.T, strict=True)
        ]
        marks[tuple(indices)] = True
        return self.around(marks)


class Surface:
    """A map that is measured where asked, and interpolated from coarser lattices elsewhere."""

    def __init__(self, lattice: Lattice, measure: Callable[[np.ndarray], np.ndarray]) -> None:
        self.lattice, self._measure = lattice, measure
        self.values, self.known = np.zeros(lattice.shape), np.zeros(lattice.shape, bool)
        self.learn(lambda: ~self.known)

    def learn(self, wanted: Callable[[], np.ndarray]) -> None:
        """Measure until every wanted node is known, so that a valley is followed to its end."""
        while (missing := wanted() & ~self.known).any():
            self.values[missing] = self._measure(self.lattice.points(missing))
            self.known |= missing

    def refine(self) -> None:
        self.values = self.lattice.refined(self.values)
        self.known = self.lattice.refined(self.known, False)
        self.lattice = self.lattice.finer()

    def trace(self, levels: np.ndarray, seeds: np.ndarray, shift: np.ndarray | float = 0.0) -> None:
        """Learn the edges at which the map plus ``shift`` meets the levels, and on coarse lattices
        what they enclose. ``seeds`` are points that may lie on islands."""
        lattice, beside = self.lattice, self.lattice.beside(seeds)

        def wanted() -> np.ndarray:
            height = self.values + shift
            inside = (height < levels.max() + 1) & (lattice.steps_left >= 2)
            return lattice.near(height, levels) | inside | beside

        self.learn(wanted)
