"""Nodes and weights over all of R^d, for integrands of about unit width around the origin.

A rule comes as several estimates whose spread gives its error: the sub-grids of a trapezoidal
grid in few dimensions, and independently scrambled Sobol sequences in many.
"""

import functools
from typing import NamedTuple

import numpy as np

from jaxlim._arrays import Numeric

GRID_EDGE = 40.0  # A grid's nodes reach a little beyond this.

_HALF_RANGE = 4.8
_GRID_SIDES = {1: 64, 2: 32, 3: 16}  # Of each sub-grid, at level 0.
_GRID_LEVELS = {0: 1, 1: 8, 2: 4, 3: 3}
_SEQUENCES, _SOBOL_POINTS = 16, 256  # At level 0.
_COSTLY, _MOST_WORK = 1000, 1 << 29


class Rule(NamedTuple):
    """Blocks have the same shape at every level, so that one kernel serves them all."""

    nodes: Numeric  # (blocks, estimates, nodes, dimensions)
    log_weights: Numeric


class Scheme(NamedTuple):
    """Rules by level. Each level halves the grid's step, or has four times the points."""

    dimensions: int
    work: int = 1  # The size of the arrays behind one value of the integrand.

    @property
    def is_costly(self) -> bool:
        return self.work >= _COSTLY

    @property
    def is_sampled(self) -> bool:
        return self.dimensions > (1 if self.is_costly else max(_GRID_SIDES))

    @property
    def goal(self) -> float:
        """The relative error that is within reach."""
        return 2e-3 if self.is_sampled or self.dimensions > 2 else 1e-5

    @property
    def levels(self) -> range:
        """Much data make an integrand costly, but also keep its shape: few points then do."""
        first = -3 if self.is_costly and self.is_sampled else 0
        stop = 4 if self.dimensions <= 30 else 3
        stop = stop if self.is_sampled else _GRID_LEVELS[self.dimensions]
        while stop > first + 1 and self.work_at(stop - 1) > _MOST_WORK:
            stop -= 1
        return range(first, stop)

    def work_at(self, level: int) -> float:
        if self.is_sampled:
            return self.work * _SEQUENCES * _SOBOL_POINTS * 4.0**level
        return self.work * (_GRID_SIDES.get(self.dimensions, 1) << (level + 1)) ** self.dimensions

    def rule(self, level: int, seed: int) -> Rule:
        return _rule(self.dimensions, self.is_sampled, self.levels[0], level, seed)


@functools.lru_cache(maxsize=16)
def _rule(dimensions: int, is_sampled: bool, first: int, level: int, seed: int) -> Rule:
    if dimensions == 0:
        return Rule(np.zeros((1, 1, 1, 0)), np.zeros((1, 1, 1)))
    nodes, log_weights = _sobol(dimensions, level, seed) if is_sampled else _grid(dimensions, level)
    blocks = (4 if is_sampled else 2**dimensions) ** (level - first)
    return Rule(
        nodes.reshape(len(nodes), blocks, -1, dimensions).swapaxes(0, 1),
        log_weights.reshape(len(nodes), blocks, -1).swapaxes(0, 1),
    )


def _grid(dimensions: int, level: int) -> tuple[np.ndarray, np.ndarray]:
    side = _GRID_SIDES[dimensions] << level
    step = 2 * _HALF_RANGE / side
    shifts = np.indices((2,) * dimensions).reshape(dimensions, -1).T
    cells = np.indices((side,) * dimensions).reshape(dimensions, -1).T
    # Off centre: the sub-grids of a symmetric grid agree on a symmetric integrand, right or wrong.
    t = step * (cells + 0.5 * shifts[:, None] + 0.07) - _HALF_RANGE
    return np.sinh(t), np.log(step * np.cosh(t)).sum(-1)


def _sobol(dimensions: int, level: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    count = int(_SOBOL_POINTS * 4.0**level)
    generators = np.random.default_rng(seed).spawn(_SEQUENCES)
    normal = ndtri([Sobol(dimensions, rng=each).random(count) + 2.0**-31 for each in generators])
    # Tails heavier than exponential keep the weights' variance finite. In many dimensions they
    # must set in later, or the weights degenerate.
    onset = (6 * dimensions) ** 0.25
    log_weights = 0.5 * (normal**2 + np.log(2 * np.pi)) + np.log(np.cosh(normal / onset))
    return onset * np.sinh(normal / onset), log_weights.sum(-1) - np.log(count)
