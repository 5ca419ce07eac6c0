"""The fits that an ordering needs, for every data set of an ensemble."""

from typing import NamedTuple

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.fitter import Fitter, Peak
from jaxlim._inference.profiling import holding
from jaxlim._inference.starts import GROUP_SIZE
from jaxlim._neyman.atlas import Atlas
from jaxlim._neyman.ensemble import data_count
from jaxlim._neyman.rough_fits import rough_fits
from jaxlim._numerics.objective import CONVERGED, UNCONVERGED, Box, Minimum

_NUMBERS_PER_SEARCH = 1 << 22
_AFTER_A_FAILURE = 2  # Groups of candidates, for a fit that had only its warm start.


class Effort(NamedTuple):
    """How many starts each fit tries beyond its warm one.

    They are the best of groups of blind candidates, or for a free fit come from the ``atlas``.
    """

    free: int = 0
    conditional: int = 0
    atlas: Atlas | None = None
    tolerance: float | None = None  # Of rough fits, in place of the usual one.


class Trials(NamedTuple):
    """Data sets to be tested at values of the ``held`` parameters."""

    fitter: Fitter
    held: tuple[int, ...]
    peak: Peak  # Of the observed data.
    effort: Effort
    best: Minimum | None = None  # The data sets' best fits, if they are known.
    costs: np.ndarray | None = None  # Likewise their costs at the tested points.

    @property
    def count(self) -> int:  # type: ignore[override]
        return data_count(self.fitter.data)

    def _fits(self, fitter: Fitter, starts: np.ndarray, box: Box, groups: int) -> Minimum:
        if not groups and self.effort.tolerance:
            return rough_fits(fitter, starts, box)
        box = Box(*(np.broadcast_to(bound, starts.shape) for bound in box))
        if not groups:
            fits = fitter.fits(starts[:, None], box, None, 0)
            if fitter.strategy.is_global and (failed := np.flatnonzero(~fits.converged)).size:
                some = fitter._replace(data=take(fitter.data, failed))
                again = self._fits(some, starts[failed], take(box, failed), _AFTER_A_FAILURE)
                for whole, part in zip(fits, again, strict=True):
                    whole[failed] = part
            return fits
        guesses = np.stack(np.broadcast_arrays(starts, self.peak.best.x), axis=1)
        numbers = starts.shape[1] + sum(values[0].size for values in fitter.data.values())
        size = max(_NUMBERS_PER_SEARCH // (groups * GROUP_SIZE * numbers), 1)
        parts = []
        for rows in (slice(start, start + size) for start in range(0, len(starts), size)):
            some = fitter._replace(data=take(fitter.data, rows))
            parts.append(some.fits(guesses[rows], take(box, rows), self.peak, groups))
        return Minimum(*map(np.concatenate, zip(*parts, strict=True)))

    def conditional(self, points: np.ndarray) -> Minimum:
        """Fits (data sets, points) with the held parameters at the points' values."""
        fitter, (number, size) = self.fitter, points.shape
        if len(self.held) == size:
            costs = fitter.costs_at(points) if self.costs is None else self.costs
            x = np.broadcast_to(points, (self.count, number, size))
            return Minimum(x, costs, np.full(costs.shape, CONVERGED))
        boxes = holding(fitter.model, self.held, points[:, self.held])
        middle, groups = number // 2, self.effort.conditional
        starts = np.broadcast_to(points[middle], (self.count, size))
        central = self._fits(fitter, starts, take(boxes, middle), groups)
        if number == 1:
            return take(central, np.s_[:, None])

        # A data set's nuisance values move along the points much as the observed data's do.
        others = np.delete(np.arange(number), middle)
        origin = np.where(central.converged[:, None], central.x, points[middle])
        starts = (origin[:, None] + (points[others] - points[middle])).reshape(-1, size)
        repeated = {key: values.repeat(number - 1, axis=0) for key, values in fitter.data.items()}
        boxes = take(boxes, np.tile(others, self.count))
        rest = self._fits(fitter._replace(data=repeated), starts, boxes, groups)
        return Minimum(
            *(
                np.insert(many.reshape(self.count, -1, *many.shape[1:]), middle, one, axis=1)
                for many, one in zip(rest, central, strict=True)
            )
        )

    def free(self, starts: np.ndarray) -> Minimum:
        """Each data set's best fit."""
        if self.best is not None:
            return self.best
        fitter, groups, atlas = self.fitter, self.effort.free, self.effort.atlas
        starts = np.broadcast_to(starts, (self.count, starts.shape[-1]))
        if atlas is None:
            return self._fits(fitter, starts, fitter.model.box, groups)
        guesses = atlas.starts(fitter.data, groups)
        if len(self.held) < starts.shape[1]:  # Otherwise the start is no fit, but a tested point.
            guesses = np.concatenate([starts[:, None], guesses], axis=1)
        return fitter.fits(guesses, fitter.model.box, None, 0)

    def ratios(self, points: np.ndarray) -> tuple[np.ndarray, Minimum]:
        """-2 ln of the profile ratio (data sets, points), NaN where a fit failed; and best fits."""
        fixed = self.conditional(points)
        costs = np.where(np.isnan(fixed.cost), np.inf, fixed.cost)
        # Starting from the best conditional fit, the ratio cannot come out above 1.
        best = self.free(fixed.x[np.arange(self.count), costs.argmin(axis=1)])
        failed = (fixed.state == UNCONVERGED) | ~best.converged[:, None]
        if self.effort.tolerance:  # A rough fit starts elsewhere, and may meet a lesser maximum.
            failed |= (best.cost > costs.min(axis=1) + self.effort.tolerance)[:, None]
        return np.where(failed, np.nan, 2 * np.maximum(costs - best.cost[:, None], 0)), best
