"""Stored toys from many generating points, which test every point of a map.

A toy weighs its density at the tested point over the mixture of all the generating densities
(Berns, arXiv:2303.11290), and its best fit is found only once.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from jaxlim._arrays import take
from jaxlim._inference.profiling import Profile
from jaxlim._model.structure import Data
from jaxlim._neyman.atlas import breed
from jaxlim._neyman.calibration import calibrated
from jaxlim._neyman.construction import TOY_TIE
from jaxlim._neyman.cost_table import CostTable, as_rows
from jaxlim._neyman.ensemble import Block, Summary, data_count
from jaxlim._neyman.toys import Toys
from jaxlim._neyman.trials import Effort, Trials
from jaxlim._numerics.objective import CONVERGED, Minimum
from jaxlim._run.tasks import run_spans

_BLOCK = 2048
_DENSE_ATLAS, _DENSE_UP_TO = 6144, 3  # Points, and parameters.
_EXAMPLES, _TESTS = 1024, 48
# The mean log-likelihood by which toys may miss their best fits, over rtol. It is added back, and
# its variation over the map changes p by a smaller fraction.
_TOLERABLE_LOSS = 0.7


class _Stored(NamedTuple):
    data: Data
    best: Minimum
    reference: np.ndarray  # The cost at the observed best fit, or 0 if that is not finite.
    log_mixture: np.ndarray  # Of the generating densities, each times its number of toys.


# The block that this thread tests, and its costs. The pool itself does not change during a test.
_tested: ContextVar[tuple[_Stored, np.ndarray] | None] = ContextVar("tested", default=None)


class Pool:
    is_discrete = True

    def __init__(self, profile: Profile, seed: int, rtol: float, effort: Effort) -> None:
        self.profile, self.effort, self.toys = profile, effort, 0
        self.description = f"from pooled, importance-weighted toys (seed {seed})"
        self.hardest = np.zeros((0, 0))  # For each point last tested, a tail toy's best fit.
        self._seed, self._rtol, self._rounds = seed, rtol, 0
        self._blocks: list[_Stored] = []
        self._generators = np.zeros((0, len(profile.peak.best.x)))
        self._counts = np.zeros(0)
        self._favourites = self._generators

    def known(self, data: Data) -> tuple[Minimum | None, np.ndarray | None]:
        """For a block that is being tested: its best fits, and its costs at the tested points."""
        if (tested := _tested.get()) and tested[0].data is data:
            return tested[0].best, tested[1]
        return next((block.best for block in self._blocks if block.data is data), None), None

    def _costs_at(self, points: np.ndarray) -> Callable[[_Stored], np.ndarray]:
        fitter, _, peak = self.profile
        examples = fitter._replace(data=take(self._blocks[0].data, np.s_[:64]))
        table = CostTable.of(examples, peak.best.x, points)
        return lambda block: table.relative(block.data) + block.reference[:, None]

    def add(self, generators: np.ndarray, count: int) -> None:
        """``count`` more toys, in turn from each generating point."""
        fitter, generators = self.profile.fitter, generators[:count]
        turns = np.arange(count) % len(generators)
        counts, origins = np.bincount(turns), generators[turns]
        data = Toys(fitter, self._seed, count, self._rounds).draw_at(origins, 0)
        reference = fitter._replace(data=data).costs_at(self.profile.peak.best.x[None])[:, 0]
        reference = np.where(np.isfinite(reference), reference, 0.0)
        best = self._best_fits(data, reference, origins, generators)
        new = _Stored(data, best, reference, np.full(count, -np.inf))
        old, self._counts = len(self._blocks), np.append(self._counts, counts)
        self._blocks += [take(new, slice(i, i + _BLOCK)) for i in range(0, count, _BLOCK)]
        self._generators = np.vstack([self._generators, generators])
        added, whole = self._costs_at(generators), self._costs_at(self._generators)

        def update(number: int, _: int) -> np.ndarray:
            block = self._blocks[number]
            costs, toys = (added, counts) if number < old else (whole, self._counts)
            with np.errstate(all="ignore"):
                more = logsumexp(np.log(toys) - costs(block), axis=1)
                return np.logaddexp(block.log_mixture, more)

        pairs = zip(self._blocks, run_spans(update, len(self._blocks), 1), strict=True)
        self._blocks = [block._replace(log_mixture=mixture) for block, mixture in pairs]
        self.toys, self._rounds = self.toys + count, self._rounds + 1

    def _best_fits(
        self, data: Data, reference: np.ndarray, origins: np.ndarray, generators: np.ndarray
    ) -> Minimum:
        fitter, held, peak = self.profile
        fitter = fitter._replace(data=data, tolerance=TOY_TIE)
        if fitter.strategy.is_global and not fitter.model.choices:
            if (found := self._from_atlas(data, reference, generators)) is not None:
                return found
            groups = fitter.strategy.groups(fitter.model, held, max(self.effort.conditional, 4))
            full = Effort(0, groups)
            self.effort = calibrated(self.profile, generators, self._seed, full)
        return Trials(fitter, held, peak, self.effort).free(origins)

    def _from_atlas(
        self, data: Data, reference: np.ndarray, generators: np.ndarray
    ) -> Minimum | None:
        """With few parameters an atlas can be so dense that one fit after it, or none, will do."""
        fitter, held, peak = self.profile
        examples = take(data, np.s_[_TESTS : _TESTS + _EXAMPLES])
        # Data sets that recur tie with the observed one, which only a fit preserves.
        rows = as_rows(examples)
        distinct = len(np.unique(rows, axis=0)) > max(0.99 * len(rows), _EXAMPLES / 2)
        if not (distinct and len(held) == generators.shape[1] <= _DENSE_UP_TO):
            return None
        known = np.vstack([generators, self._favourites])
        atlas = breed(fitter._replace(data=examples), peak, known, _DENSE_ATLAS)
        if not atlas.table.is_product:
            return None
        columns, relative = (part[:, 0] for part in atlas.best(data, 1))
        points, cost = atlas.table.points[columns], relative + reference
        self._favourites = np.unique(points[:_EXAMPLES], axis=0)
        fitter = fitter._replace(data=data, tolerance=TOY_TIE)
        tests = fitter._replace(data=take(data, np.s_[:_TESTS]))
        fitted = tests.local_fits(atlas.starts(tests.data, 3), fitter.model.box).cost
        lowest, tolerable = np.nanmin(fitted, axis=1), _TOLERABLE_LOSS * self._rtol
        if np.isfinite(cost).all() and abs(loss := cost[:_TESTS] - lowest).mean() < tolerable:
            return Minimum(points, cost - loss.mean(), np.full(data_count(data), CONVERGED))
        if (fitted[:, 0] - lowest).mean() < 0.3 * tolerable:
            return fitter.fits(points[:, None], fitter.model.box, None, 0)
        return None

    def summaries(
        self,
        points: np.ndarray,
        margins: Callable[[Data], np.ndarray],
        summarise: Callable[[Block], Summary],
    ) -> Iterator[Summary]:
        costs_of = self._costs_at(points)

        def one_block(number: int, _: int) -> tuple[Summary, np.ndarray, np.ndarray]:
            data, best, _reference, log_mixture = stored = self._blocks[number]
            with np.errstate(all="ignore"):
                costs = costs_of(stored)
                token = _tested.set((stored, costs))
                weights = np.exp(-costs - log_mixture[:, None])
                block = Block(data, weights, margins(data))
                _tested.reset(token)
                # A race of exponential clocks picks a tail toy in proportion to its variance.
                clocks = np.random.default_rng(number).exponential(size=(len(weights), 1)) ** -0.5
                scores = weights * clocks * (block.margins.reshape(weights.shape) >= 0)
                return summarise(block), scores.max(axis=0), best.x[scores.argmax(axis=0)]

        summaries, scores, fits = zip(*run_spans(one_block, len(self._blocks), 1), strict=True)
        self.hardest = np.array(fits)[np.argmax(scores, axis=0), np.arange(len(points))]
        return iter(summaries)
