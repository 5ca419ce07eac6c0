"""Regions of highest posterior density."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from jaxlim._arrays import take
from jaxlim._bayes.marginal import Marginal
from jaxlim._regions.lattice import HIGHEST, Lattice, Surface
from jaxlim._regions.likelihood_map import region_on
from jaxlim._regions.window import Request
from jaxlim._results.posterior import Posterior
from jaxlim._results.region import Region
from jaxlim._results.status import Status

_POINTS_AT_ONCE = 1024
_OMITTED = 1e-4  # The probability beyond each end of an axis, over 1 - cl.
_BULK = np.array(0.9)  # A level whose region has the posterior's own shape.
_TOLERABLE_ERROR = 0.02  # Of the density.


class PosteriorMap:
    """The root of -2 ln of the marginal density, relative to its value at the mode."""

    def __init__(self, marginal: Marginal, lattice: Lattice) -> None:
        self.status = Status(int(marginal.modes.status))
        modes = np.asarray(marginal.modes.x)[:, marginal.held]
        self._marginal, self._seeds = marginal, modes
        everywhere = lattice.points(np.ones(lattice.shape, bool))
        self._middle, self._continuous = np.median(everywhere, axis=0), lattice.continuous
        probes = np.vstack([modes, everywhere[:: max(len(everywhere) // 64, 1)]])
        # More nodes over the nuisance parameters, until the density stops changing.
        logs, error = marginal.log_density(probes)
        while self._marginal.has_nuisances:
            if (finer := self._marginal.finer()) is None:
                self.status |= Status.INTEGRAL_ROUGH
                break
            better, _ = finer.log_density(probes)
            matters = better > np.nanmax(better) - 8
            if np.maximum(abs(better - logs), error)[matters].max() < _TOLERABLE_ERROR / 4:
                break
            self._marginal, (logs, error) = finer, finer.log_density(probes)
        logs = self._log_density(np.vstack([modes, everywhere]))
        # A margin above the top keeps the root smooth there, and allows for a higher point.
        self._top = logs[np.isfinite(logs)].max(initial=-1e300) + 1
        self.surface = Surface(lattice, self.roots)

    def _log_density(self, values: np.ndarray) -> np.ndarray:
        parts = np.array_split(values, -(-len(values) // _POINTS_AT_ONCE))
        return np.concatenate([self._marginal.log_density(part)[0] for part in parts])

    def roots(self, values: np.ndarray) -> np.ndarray:
        logs = self._log_density(values)
        # A density that diverges on a bound is taken just inside it.
        if (singular := logs == np.inf).any():
            inside = values[singular] + 1e-3 * (self._middle - values[singular]) * self._continuous
            logs[singular] = self._log_density(inside)
        fall = np.nan_to_num(self._top - logs, nan=np.inf).clip(None, HIGHEST**2 / 2)
        return np.sign(fall) * np.sqrt(2 * abs(fall))

    def outside(self) -> np.ndarray:
        """At each node, the posterior probability of lower densities."""
        lattice, roots = self.surface.lattice, self.surface.values
        widths = [
            np.convolve(np.diff(axis), [0.5, 0.5]) if continuous else np.ones(len(axis))
            for axis, continuous in zip(lattice.axes, lattice.continuous, strict=True)
        ]
        masses = (
            functools.reduce(np.multiply.outer, widths) * np.exp(-0.5 * roots * abs(roots))
        ).ravel()
        _, order, rank = np.unique(-roots.ravel(), return_index=True, return_inverse=True)
        masses = np.bincount(rank, masses / masses.sum(), len(order))
        return (masses.cumsum() - masses / 2)[rank].reshape(roots.shape)

    def levels(self, cl: np.ndarray) -> np.ndarray:
        outside, roots = self.outside().ravel(), self.surface.values.ravel()
        order = outside.argsort()
        return np.interp(1 - cl, outside[order], roots[order])

    def _tail(self, reach: float) -> Callable[[], np.ndarray]:
        return lambda: self.surface.lattice.around(self.surface.values < reach)

    def refine(self, cl: np.ndarray) -> None:
        surface = self.surface
        while not surface.lattice.is_final(surface.values, self.levels(cl)):
            is_thin = not surface.lattice.resolves(surface.values < self.levels(_BULK))
            surface.refine()
            # The probability outside needs the whole tail.
            if surface.lattice.steps_left > 0 or is_thin:
                surface.learn(self._tail(self.levels(cl).max() + 2.5))
            surface.trace(self.levels(cl), self._seeds)

    def close_up(self, levels: np.ndarray) -> Surface | None:
        """Of a region that is too thin for the lattice of the whole posterior."""
        lattice, roots = self.surface.lattice, self.surface.values
        if not any(lattice.continuous) or lattice.resolves(roots < levels.min()):
            return None
        points = lattice.points(lattice.around(roots <= max(levels.max(), roots.min())))
        margins = 0.25 * np.ptp(points, axis=0)
        ends = np.transpose([points.min(axis=0) - margins, points.max(axis=0) + margins])
        axes = [
            np.linspace(max(pair[0], axis[0]), min(pair[1], axis[-1]), len(axis))
            if is_continuous
            else axis
            for axis, pair, is_continuous in zip(
                lattice.finest, ends, lattice.continuous, strict=True
            )
        ]
        if all(
            np.ptp(new) > 0.5 * np.ptp(old) for new, old in zip(axes, lattice.finest, strict=True)
        ):
            return None
        surface = Surface(Lattice.coarsest(axes, lattice.continuous), self.roots)
        while not surface.lattice.is_final(surface.values, levels):
            surface.refine()
            surface.trace(levels, self._seeds)
        return surface


def _axis(shadow: Posterior, bounds: tuple[float, float], tail: float, length: int) -> np.ndarray:
    """Nodes that follow the parameter's own posterior, however long its tails."""
    shares = ndtr(np.linspace(1, -1, 8 * length) * ndtri(tail))
    x = shadow.quantile(shares)
    near = 0.1 * (shadow.quantile(0.84) - shadow.quantile(0.16))
    x[[0, -1]] = np.where(abs(x[[0, -1]] - bounds) < near, bounds, x[[0, -1]])
    # Half by distance, so that neither a gap nor the neighbourhood of a bound goes without nodes.
    marks = np.linspace(0, 1, len(x)) + (x - x[0]) / (x[-1] - x[0])
    return np.interp(np.linspace(0, 2, length), marks, x)


def credible_region(
    marginal: Marginal, request: Request, cl: np.ndarray, shadows: list[Posterior], ingredients: str
) -> Region:
    """``shadows`` are the posteriors of the parameters of interest, one by one."""
    model, by_index = marginal.target.model, dict(zip(request.held, shadows, strict=True))
    status = Status(int(np.bitwise_or.reduce([shadow.status for shadow in shadows])))
    status |= Status(int(marginal.modes.status))
    tail = _OMITTED * (1 - cl.max())

    def axis(index: int, length: int) -> np.ndarray:
        if status & Status.FAILURES:
            return np.linspace(0, 1, length)
        return _axis(by_index[index], take(model.box, index), tail, length)

    lattice = request.lattice(model, axis)
    roots, outside = np.full((2, *lattice.shape), np.nan)
    levels, lowest = np.full(cl.shape, np.nan), 0.0
    if not status & Status.FAILURES:
        found = PosteriorMap(marginal, lattice)
        found.refine(cl.ravel())
        lattice, roots, outside = found.surface.lattice, found.surface.values, found.outside()
        levels, lowest, status = found.levels(cl), roots.min(), status | found.status
        # The levels need the whole posterior, which the map that is shown may not span.
        grid = request.grid
        shown = found.close_up(levels.ravel()) if grid is None else Surface(grid, found.roots)
        if shown is not None:
            order = np.argsort(roots, axis=None)
            outside = np.interp(shown.values, roots.ravel()[order], outside.ravel()[order])
            lattice, roots = shown.lattice, shown.values
    levels = np.multiply.outer(levels, np.ones(roots.shape))
    return region_on(
        lattice,
        model,
        request,
        np.asarray(marginal.modes.x[0]),
        status,
        cl=cl,
        excess=roots - levels,
        statistic=roots * abs(roots) - lowest * abs(lowest),
        critical=levels * abs(levels) - lowest * abs(lowest),
        pvalue=outside,
        procedure=f"Highest-density credible region for {', '.join(request.names)}, {ingredients}",
    )
