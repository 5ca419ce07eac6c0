"""The Neyman test of parameter values: an ordering, a treatment of nuisance values, an ensemble."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.profiling import Profile, holding
from jaxlim._inference.strategy import FULL_SEARCH
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.calibration import calibrated
from jaxlim._neyman.ensemble import Block, Ensemble, data_count
from jaxlim._neyman.flanks import all_ways_out, flanks
from jaxlim._neyman.jumps import sums_with_jumps
from jaxlim._neyman.lumps import lumped
from jaxlim._neyman.orderings import LikelihoodRatio, Ordering
from jaxlim._neyman.subdivision import subdivide, subdivided_sums
from jaxlim._neyman.tails import Sums, Tails
from jaxlim._neyman.toys import Toys
from jaxlim._neyman.trials import Effort, Trials
from jaxlim._numerics.objective import UNCONVERGED, Minimum

EXACT_TIE = 1e-9
# Toys are fitted loosely: the last Newton step leaves an error far below this, and ranks that
# differ by less count as tied.
TOY_TIE = 1e-4
_ROUGH_TOLERANCE = 0.1
_SELDOM_BEYOND = 2.5  # In the log-likelihood. Nearer, the point's own toys reach all the tail.


class ObservedFitError(ArithmeticError):
    """A fit to the observed data failed."""


class Hypotheses(NamedTuple):
    """Where the ensembles sit, and where the data sets are ranked."""

    generating: np.ndarray  # (values, nuisance points, parameters)
    ranked: np.ndarray  # The same, or with one nuisance point if the ranks do not depend on it.
    possible: np.ndarray  # Whether the observed data can occur at each value.
    charge: float = 0.0


class Construction:
    """The profile construction: ensembles sit at the nuisance values fitted to the observed data.

    Other treatments of nuisance parameters override `hypotheses`.
    """

    description = "with the ensemble at the nuisance values fitted to the data at each tested value"
    level = 0.0  # What p-values will be compared with; 0 if they are wanted for themselves.

    def __init__(self, profile: Profile, ordering: Ordering) -> None:
        self.profile, self.ordering = profile, ordering
        self.fitter, self.held, self.peak = profile
        self.ranked_parameters = self.held
        self.effort = self._full_effort()
        self.pinned: tuple[tuple[int, ...], np.ndarray] = (), np.zeros(0)  # Not left to the data.
        self._flanks_at: dict[bytes, np.ndarray] = {}

    def _full_effort(self) -> Effort:
        groups = functools.partial(self.fitter.strategy.groups, self.fitter.model)
        return Effort(groups((), FULL_SEARCH), groups(self.held, FULL_SEARCH // 4))

    def fitted(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The observed data's conditional fits, and whether each exists."""
        held = self.held + self.pinned[0]
        values = np.hstack([values, np.tile(self.pinned[1], (len(values), 1))])
        fits = self.profile._replace(held=held).fits(values)
        if (fits.state == UNCONVERGED).any() or (fits.cost < self.peak.best.cost - 1e-6).any():
            raise ObservedFitError
        box = holding(self.fitter.model, held, values)
        return np.where(
            fits.converged[:, None], fits.x, self.peak.best.x.clip(*box)
        ), fits.converged

    def hypotheses(self, values: np.ndarray) -> Hypotheses:
        points, possible = self.fitted(values)
        return Hypotheses(points[:, None], points[:, None], possible)

    def flanks(self, values: np.ndarray) -> np.ndarray:
        if not self.ordering.follows_likelihood:
            return self.peak.best.x[None][:0]
        tested = values[len(values) // 2]
        if (key := tested.tobytes()) not in self._flanks_at:
            self._flanks_at = {key: self._widened(flanks(self.profile, tested), tested)}
        return self._flanks_at[key]

    def _widened(self, found: np.ndarray, tested: np.ndarray) -> np.ndarray:
        if not (len(found) and (len(self.ranked_parameters) > 1 or self.effort.free)):
            return found
        fit = take(self.profile.fits(tested[None]), 0)
        if not (fit.converged and (rise := fit.cost - self.peak.best.cost) > _SELDOM_BEYOND):
            return found
        loosely = self.fitter._replace(tolerance=TOY_TIE)
        trials = Trials(loosely, self.ranked_parameters, self.peak, self.effort)
        return all_ways_out(trials, fit.x, rise, found)

    def calibrate(self, values: np.ndarray, seed: int) -> None:
        """Learn from full searches on a few toys how much search this model's data sets need."""
        model, full = self.fitter.model, self._full_effort()
        if not self.fitter.strategy.is_global or model.choices:
            return
        if not all(kind.can_sample for kind in structure_of(model).values()):
            return
        points, possible = self.fitted(values)
        points = points[possible]
        if self.ordering.follows_likelihood:
            points = np.concatenate([points, flanks(self.profile, values[len(values) // 2])])
        loosely = self.profile._replace(fitter=self.fitter._replace(tolerance=TOY_TIE))
        self.effort = calibrated(loosely, points, seed, full)

    def known(self, data: Data) -> tuple[Minimum | None, np.ndarray | None]:
        """The data sets' best fits, and their costs at the tested points, if they are at hand."""
        return take(self.peak.best, None) if data is self.fitter.data else None, None

    def ranks(self, data: Data, points: np.ndarray, effort: Effort, loose: bool) -> np.ndarray:
        """Shape (data sets, values, nuisance points, tails)."""
        tolerance = effort.tolerance or (TOY_TIE if loose else self.fitter.tolerance)
        fitter = self.fitter._replace(data=data, tolerance=tolerance)
        trials = Trials(fitter, self.ranked_parameters, self.peak, effort, *self.known(data))
        ranks = self.ordering.ranks(trials, points.reshape(-1, points.shape[-1]))
        return ranks.reshape(len(ranks), *points.shape[:2], -1)

    def observed_ranks(self, hypotheses: Hypotheses) -> np.ndarray:
        ranks = self.ranks(self.fitter.data, hypotheses.ranked, self._full_effort(), loose=False)[0]
        if np.isnan(ranks[hypotheses.possible]).any():
            raise ObservedFitError
        return np.nan_to_num(ranks, nan=np.inf)

    def _gains_from_rough_fits(self, data: Data) -> bool:
        """Only a toy near the observed rank needs a precise one, and the others save a step."""
        is_ratio = isinstance(self.ordering, LikelihoodRatio)
        return is_ratio and data_count(data) >= 1000 and self.known(data)[0] is None

    def margins(self, hypotheses: Hypotheses, loose: bool) -> Callable[[Data], np.ndarray]:
        """A function of data sets, shaped as `ranks`, that is >= 0 for those in the tail."""
        observed = self.observed_ranks(hypotheses)
        tie = TOY_TIE if loose else EXACT_TIE * (1 + abs(observed))
        if loose and isinstance(self.ordering, LikelihoodRatio):  # Its toys crowd towards 0.
            tie = tie * np.clip(3 * np.sqrt(abs(observed)), 0.02, 1)
        threshold = observed - tie

        def margins(data: Data) -> np.ndarray:
            if loose and self._gains_from_rough_fits(data):
                rough = self.effort._replace(tolerance=_ROUGH_TOLERANCE)
                margins = self.ranks(data, hypotheses.ranked, rough, loose) - threshold
                close = ~(abs(margins) > 2 * _ROUGH_TOLERANCE).all(axis=(1, 2, 3))
                if close.any():
                    ranks = self.ranks(take(data, close), hypotheses.ranked, self.effort, loose)
                    margins[close] = ranks - threshold
                return margins
            margins = self.ranks(data, hypotheses.ranked, self.effort, loose) - threshold
            if not loose:  # The observed outcome ties with itself, whatever its fits' rounding.
                same = [(v == self.fitter.data[k]).reshape(len(v), -1) for k, v in data.items()]
                margins[np.concatenate(same, axis=1).all(axis=1)] = EXACT_TIE
            return margins

        return margins

    def tails(self, values: np.ndarray, ensemble: Ensemble) -> Tails:
        """The test of each row of values. An exact ensemble also bounds p between the rows."""
        ensemble = self.ordering.reweighted(ensemble)
        if isinstance(ensemble, Toys) and ensemble.flanks is None:
            ensemble = ensemble._replace(flanks=self.flanks(values))
        hypotheses = self.hypotheses(values)
        # Toys have no path to a value at which the model is invalid.
        is_smooth = len(values) > 1 and hypotheses.possible.all()
        if isinstance(ensemble, Toys) and ensemble.subdivide and is_smooth:
            tails = self.tails_at(values, hypotheses, ensemble, subdivided_sums)
            finer = subdivide(values)
            return tails._replace(values=finer, possible=np.ones(len(finer), bool))
        if ensemble.toys or not ensemble.is_discrete:
            return self.tails_at(values, hypotheses, ensemble)
        ensemble = lumped(ensemble) if self.ordering.is_smooth else ensemble
        return self.tails_at(values, hypotheses, ensemble, sums_with_jumps)

    def tails_at(
        self,
        values: np.ndarray,
        hypotheses: Hypotheses,
        ensemble: Ensemble,
        sums_of: Callable[[Block, Any, bool], Sums] = Sums.of,
    ) -> Tails:
        points, loose = hypotheses.generating, ensemble.toys > 0
        # Where the data are impossible the answer is known, and the model may be invalid.
        usable = np.where(hypotheses.possible[:, None, None], points, self.peak.best.x)
        parts = ensemble.summaries(
            usable.reshape(-1, points.shape[-1]),
            self.margins(hypotheses, loose),
            lambda block: sums_of(block, points.shape[:2], not loose and len(values) > 1),
        )
        sums, kind = functools.reduce(Sums.plus, parts), (ensemble.toys, ensemble.is_discrete)
        return self.ordering.judged(
            Tails(values, sums, *kind, hypotheses.possible, hypotheses.charge)
        )
