"""Fits of one data set with some parameters held."""

from typing import NamedTuple

import jax
import numpy as np

from jaxlim._arrays import Numeric, put_last, take
from jaxlim._inference.fitter import Fitter, Peak
from jaxlim._inference.starts import search_grid
from jaxlim._model.model import Model
from jaxlim._numerics.objective import Box, Minimum
from jaxlim._numerics.quasi_newton import SMALLEST
from jaxlim._run.flow import HOST

_GROUPS = 3  # Fewer than for the best fit, whose maxima are guesses too.
_SCAN_ROUNDS = 5
_TURNS = 16


def holding(model: Model, held: tuple[int, ...], values: Numeric) -> Box:
    """The model's bounds, with the ``held`` parameters fixed at the values on the last axis."""
    box = model.box
    for column, index in enumerate(held):
        box = box.holding(index, values[..., column])
    return box


class Profile(NamedTuple):
    """The likelihood as a function of the ``held`` parameters, with the others fitted."""

    fitter: Fitter
    held: tuple[int, ...]
    peak: Peak

    def fits(self, values: Numeric, guesses: Numeric | None = None) -> Minimum:
        """A fit for each row of values, from the given guesses or from the known maxima."""
        fitter, xp = self.fitter, self.fitter.flow.xp
        box = holding(fitter.model, self.held, values)
        groups = fitter.strategy.groups(fitter.model, self.held, _GROUPS)
        if guesses is None:
            guesses = self.peak.best.x[None, None]
            if groups and not (fitter.flow is HOST and self.peak.repeats.all()):
                maxima = self.peak.maxima.x
                moved = xp.clip(maxima, *take(box, np.s_[:, None]))
                away = abs(maxima - moved) / self.peak.unit
                nearest = maxima[xp.argmin(away.sum(-1), axis=1)]
                best = xp.broadcast_to(self.peak.best.x, nearest.shape)
                guesses = xp.stack([fitter.likeliest(moved), best, nearest], axis=1)
        fits = fitter.fits(guesses if groups else guesses[:, :1], box, self.peak, groups)
        return fitter.past_mirrors(fits, box)

    def survey(self, rounds: int = _SCAN_ROUNDS) -> Minimum:
        """Fits along one parameter, in its order, with more at the lowest dips and ridges."""
        fitter, (index,), (best, maxima, unit) = self
        xp = fitter.flow.xp
        grid = search_grid(fitter.model, index, best.x[index], unit[index])
        peaks = xp.where(maxima.converged & ~self.peak.repeats, maxima.x[:, index], best.x[index])
        grid = xp.concatenate([grid, peaks, best.x[index] + np.zeros(16 - len(peaks) % 16)])
        grid = np.unique(grid) if xp is np else xp.sort(grid)

        # The grid reaches absurd values, where a large model's second solver takes seconds a fit.
        is_small = len(fitter.model.start) < SMALLEST
        hasty = fitter._replace(strategy=fitter.strategy._replace(retries=is_small))

        def fits_at(values: Numeric) -> Minimum:
            fits = self._replace(fitter=hasty).fits(values[:, None])
            return fits._replace(x=put_last(fits.x, index, values))

        def slopes_of(fits: Minimum) -> Numeric:
            return fitter.units_and_slopes(fits.x)[1][:, index]

        def halve(cells: tuple[Numeric, ...], _: Numeric) -> tuple[Numeric, Minimum]:
            left, right, left_slope = cells
            fits = fits_at(middle := 0.5 * (left + right))
            turned = slopes_of(fits) * left_slope < 0
            return (
                xp.where(turned, left, middle),
                xp.where(turned, middle, right),
                left_slope,
            ), fits

        fits = fits_at(grid)
        if rounds > 1:
            # A slope at a maximum is rounding error: the likelihood falls on both sides of it.
            slopes, is_peak = slopes_of(fits), (grid[:, None] == peaks).any(axis=1)
            after, before = xp.where(is_peak, 1.0, slopes)[:-1], xp.where(is_peak, -1.0, slopes)[1:]
            turns = (after * before < 0) & (xp.diff(grid) > 1e-3 * unit[index])
            depth = xp.where(turns, xp.fmin(fits.cost[:-1], fits.cost[1:]), xp.inf)
            cells = xp.argsort(depth)[: min(turns.sum(), _TURNS) if xp is np else _TURNS]
        if rounds > 1 and len(cells):
            start = grid[cells], grid[cells + 1], after[cells]
            _, more = fitter.flow.scan(halve, start, np.arange(rounds - 1))
            fits = jax.tree.map(
                lambda a, b: xp.concatenate([a, b.reshape(-1, *a.shape[1:])]), fits, more
            )
        return take(fits, xp.argsort(fits.x[:, index]))


def surveyed(fitter: Fitter, index: int) -> tuple[Profile, Minimum]:
    """The profile and its survey, repeated while the survey finds a higher likelihood."""
    xp, model = fitter.flow.xp, fitter.model

    def once_more(state: tuple[Numeric, ...]) -> tuple[Numeric, ...]:
        peak = fitter.measured(fitter.peak(model.box, start=state[0]))
        survey = Profile(fitter, (index,), peak).survey()
        lowest = xp.argmin(xp.where(xp.isnan(survey.cost), xp.inf, survey.cost))
        missed = survey.cost[lowest] < peak.best.cost - 1e-6
        return (
            survey.x[lowest],
            state[1] + 1,
            missed,
            peak._replace(best=peak.best.failing(missed)),
            survey,
        )

    state = model.start, np.int64(0), np.True_
    if xp is not np:  # A traced loop needs its outputs' shapes in advance.
        state += jax.tree.map(xp.zeros_like, jax.eval_shape(once_more, state)[3:])
    *_, peak, survey = fitter.flow.while_loop(lambda s: s[2] & (s[1] < 4), once_more, state)
    return Profile(fitter, (index,), peak), survey
