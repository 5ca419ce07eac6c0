"""The CLs test as a Neyman construction whose p-value is a ratio of two tails."""

import functools
from typing import Any

import numpy as np

from jaxlim._arrays import take
from jaxlim._cls.far_tails import tail_flanks
from jaxlim._cls.options import Options
from jaxlim._cls.quotients import OBSERVED, Quotients
from jaxlim._cls.samples import Ranker, exact_sample, toy_samples
from jaxlim._cls.tally import Tally
from jaxlim._inference.profiling import Profile
from jaxlim._model.model import Model
from jaxlim._model.structure import Data
from jaxlim._neyman.construction import EXACT_TIE, TOY_TIE, Construction
from jaxlim._neyman.cost_table import as_rows
from jaxlim._neyman.ensemble import Ensemble
from jaxlim._neyman.enumeration import Enumeration
from jaxlim._neyman.orderings import HIGHEST_RANK, Ordering
from jaxlim._neyman.quadrature import Quadrature
from jaxlim._neyman.toys import Toys
from jaxlim._neyman.trials import Trials

_DEPTH = 16.0  # The outcomes that are left out lie this far below the tail, in its logarithm.
_DEEPEST = {Enumeration: -1e9, Quadrature: -700.0}


class OneSided(Ordering):
    """The profile likelihood ratio, or 0 where the best fit lies above the tested value."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model, self._options = options.fitted(model), options

    def ranks(self, trials: Trials, points: np.ndarray) -> np.ndarray:
        poi, statistic = self._options[:2]
        if statistic == "q":
            trials = trials._replace(fitter=trials.fitter._replace(model=self._model), best=None)
        ratios, best = trials.ratios(points)
        above = (best.x[:, poi, None] > points[:, poi]) & best.converged[:, None]
        return np.where(above & (statistic != "q0"), 0, ratios.clip(max=HIGHEST_RANK))[..., None]


class TwoHypotheses(Construction):
    """``profile`` is of the confined ``model``; expected results are under the ``other`` value."""

    description = (
        "with each ensemble at the nuisance values fitted to the data under its hypothesis"
    )

    def __init__(self, profile: Profile, model: Model, options: Options, other: float) -> None:
        super().__init__(profile, OneSided(model, options))
        self.options = options
        self.curves: tuple[int, ...] = OBSERVED
        self._other, self._released = np.array([[other]]), options.released(model)
        self._is_calibrated, self._log_cut = False, 0.0
        self._quadrature: Any = None  # Kept, since it remembers its cells.

    def calibrate(self, values: np.ndarray, seed: int) -> None:
        if not self._is_calibrated:
            super().calibrate(np.vstack([self._other, values]), seed)
        self._is_calibrated = True

    @functools.cached_property
    def _other_point(self) -> np.ndarray:
        return self.fitted(self._other)[0]

    @functools.cached_property
    def _closest(self) -> np.ndarray:
        """The point whose toys are most like the observed data. Its signal may be negative."""
        best, model = self.peak.best, self._released
        if best.x[self.options.poi] > self.fitter.model.box.lower[self.options.poi]:
            return best.x
        fit = take(self.fitter._replace(model=model).local_fits(best.x[None], model.box), 0)
        return fit.x if fit.cost < best.cost else best.x

    def _flanks(self, toys: Toys, points: np.ndarray, rank: Ranker, tally: Tally) -> np.ndarray:
        poi, middle = self.options.poi, len(tally.values) // 2
        if self.curves[0] or (
            self._closest[poi] > points[-2, poi] and self.options.statistic != "q0"
        ):
            return points[:0]
        threshold = tally.lowered(tally.observed[middle])
        toys = toys._replace(fitter=self.fitter._replace(model=self._released))
        found = tail_flanks(toys, points, self._closest, lambda d: rank(d)[:, middle] >= threshold)
        is_discovery = self.options.statistic == "q0"
        return self._widened(found, tally.values[middle]) if is_discovery else found

    def _exact(self, ensemble: Any, points: np.ndarray, rank: Ranker, tally: Tally) -> Quotients:
        """With ever less likely outcomes, until those left out are negligible in the tails."""
        deepest = _DEEPEST[type(ensemble)]
        log_cut = min(self._log_cut, np.log(self.level or 1e-2) - _DEPTH - 6)
        while True:
            if isinstance(ensemble, Enumeration):
                ensemble = ensemble._replace(log_cut=log_cut)
            elif log_cut < self._log_cut or self._quadrature is None:
                self._quadrature = Quadrature(self.fitter, log_cut)
            self._log_cut = log_cut
            deep = ensemble if isinstance(ensemble, Enumeration) else self._quadrature
            found = tally.quotients(exact_sample(deep, points, rank, tally.lowered(tally.observed)))
            tested, other = found.log_tails[tally.possible, :, 0].T
            floor = np.log(self.level) + (other if tally.divides else 0)
            needed = np.maximum(tested, floor).min(initial=0) - _DEPTH
            if needed >= log_cut or log_cut <= deepest:
                return found
            log_cut = max(needed - 4, 3 * log_cut, deepest)

    def tails(self, values: np.ndarray, ensemble: Ensemble) -> Any:
        hypotheses, loose = self.hypotheses(values), ensemble.toys > 0
        observed = self.observed_ranks(hypotheses)[:, 0, 0]
        possible = hypotheses.possible | (observed == 0)
        # Where the data are impossible the answer is known, and the model may be invalid.
        points = np.where(possible[:, None], hypotheses.generating[:, 0], self.peak.best.x)
        points = np.vstack([points, self._other_point])
        own = None if loose else as_rows(self.fitter.data)

        def rank(data: Data) -> np.ndarray:
            ranks = self.ranks(data, hypotheses.ranked, self.effort, loose)[:, :, 0, 0]
            if own is not None:  # The observed outcome ties with itself, whatever the rounding.
                ranks[(as_rows(data) == own).all(axis=1)] = observed
            return ranks

        kind = TOY_TIE if loose else EXACT_TIE, ensemble.is_discrete
        tally = Tally(values, observed, possible, *kind, self.curves, self.options.divides)
        if not isinstance(ensemble, Toys):
            return self._exact(ensemble, points, rank, tally)
        samples = toy_samples(ensemble, points, self._flanks(ensemble, points, rank, tally), rank)
        return functools.reduce(Quotients.joined, map(tally.quotients, samples))
