"""Ensembles that serve two hypotheses at once, with their weights as logarithms.

Both tails of CLs can lie far below the smallest float while their ratio is near 1.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jaxlim._arrays import take
from jaxlim._cls.options import SIGMAS
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.ensemble import Block, Ensemble
from jaxlim._neyman.enumeration import Enumeration
from jaxlim._neyman.lumps import Lumps, lumped
from jaxlim._neyman.memory import fingerprints
from jaxlim._neyman.toys import Toys
from jaxlim._run.tasks import run_spans, span_size

Ranker = Callable[[Data], np.ndarray]
"""The statistic of data sets (rows) at each tested value (columns)."""

_LARGEST_BLOCK = 8192
_NUMBERS_PER_BLOCK = 1 << 21
_LARGEST_ROUND, _SMALLEST_ROUND = 1 << 18, 1 << 14  # Each round finds its own quantiles.
_RECURRING_BELOW = 0.9  # The share of toys that are distinct.


class Sample(NamedTuple):
    ranks: np.ndarray  # (tested values, data sets)
    log_weights: np.ndarray  # A row for each tested value, then one for the other hypothesis.
    toys: int
    share: float = 0.0  # Of the toys, that come from the other hypothesis.
    keys: np.ndarray | None = None  # Where toys recur, each distinct one stands once.
    copies: np.ndarray | float = 1.0

    @classmethod
    def of(cls, parts: Iterator[tuple[np.ndarray, ...]], toys: int) -> "Sample":
        ranks, log_weights, *keys = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        sample = cls(ranks, np.where(np.isnan(log_weights), -np.inf, log_weights), toys)
        if keys and len(np.unique(keys[0])) < _RECURRING_BELOW * toys:
            return sample._replace(keys=keys[0], copies=np.ones(toys))._merged()
        return sample

    def _merged(self) -> "Sample":
        assert self.keys is not None
        order = np.argsort(self.keys, kind="stable")
        keys, starts = np.unique(self.keys[order], return_index=True)
        return self._replace(
            ranks=self.ranks[:, order[starts]],
            log_weights=np.logaddexp.reduceat(self.log_weights[:, order], starts, axis=1),
            keys=keys,
            copies=np.add.reduceat(np.take(self.copies, order), starts),
        )

    def pooled(self, more: "Sample") -> "Sample | None":
        """With more toys at the same values, if they recur enough to be kept together.

        A quantile of discrete outcomes jumps, so the mean of those of two samples is no quantile.
        """
        if self.keys is None or more.keys is None:
            return None
        if len(np.union1d(self.keys, more.keys)) > _round_size(len(self.ranks)):
            return None
        toys, both = self.toys + more.toys, (self, more)
        return Sample(
            np.hstack([part.ranks for part in both]),
            np.hstack([part.log_weights + np.log(part.toys / toys) for part in both]),
            toys,
            sum(part.share * part.toys for part in both) / toys,
            np.append(self.keys, more.keys),
            np.append(self.copies, more.copies),
        )._merged()


def _round_size(values: int) -> int:
    return max(_LARGEST_ROUND // values**2, _SMALLEST_ROUND)


def exact_sample(
    ensemble: Ensemble, points: np.ndarray, rank: Ranker, thresholds: np.ndarray
) -> Sample:
    """A quadrature puts the edges of cells where the ranks meet the ``thresholds``."""
    ensemble = lumped(ensemble)

    def margins(data: Data) -> np.ndarray:
        ranks = rank(data)[:, None]
        return np.hstack([ranks, ranks - thresholds])

    def keep(block: Block) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log(block.weights)
        if isinstance(ensemble, Enumeration) and not (block.weights > 1e-300).all():
            logs = ensemble.fitter._replace(data=block.data).log_probs_at(points)
        return block.margins[:, 0].T, logs.T

    sample = Sample.of(ensemble.summaries(points, margins, keep), 0)
    if isinstance(ensemble, Lumps):  # Again, with single outcomes around the quantiles too.
        weights = np.exp(sample.log_weights[-1])
        quantiles = [
            np.quantile(ranks, ndtr(SIGMAS), weights=weights, method="inverted_cdf")
            for ranks in sample.ranks
        ]
        thresholds = np.vstack([thresholds, np.transpose(quantiles)])
        sample = Sample.of(ensemble.summaries(points, margins, keep), 0)
    return sample


def toy_samples(
    toys: Toys, points: np.ndarray, flanks: np.ndarray, rank: Ranker
) -> Iterator[Sample]:
    """Toys come in turn from the tested points, the other hypothesis and the ``flanks``, if any.

    Each is fitted once, and counts for every hypothesis with its density over the mixture's.
    """
    fitter, tested = toys.fitter, len(points) - 1
    generators, roles = np.vstack([points, flanks]), 2 + bool(len(flanks))
    numbers = sum(values.size for values in fitter.data.values())
    may_recur = all(datum.discrete for datum in structure_of(fitter.model).values())
    largest = np.clip(
        _NUMBERS_PER_BLOCK // ((numbers + points.shape[1]) * tested), 1, _LARGEST_BLOCK
    )

    def one_round(first: int, last: int) -> Sample:
        turn, role = np.divmod(np.arange(first, last), roles)
        origins = np.choose(role, [turn % tested, tested, tested + 1 + turn % max(len(flanks), 1)])
        counts = np.bincount(origins, minlength=len(generators))[:, None]

        def one_block(start: int, stop: int) -> tuple[np.ndarray, ...]:
            with np.errstate(all="ignore"):
                data = toys.draw_at(generators[origins[start:stop]], first + start)
                costs = np.ascontiguousarray(fitter._replace(data=data).costs_at(generators).T)
                logs = np.fmin.reduce(costs) - costs
                mixture = np.nansum(counts * np.exp(logs), axis=0)
                log_weights = logs[: len(points)] - np.log(mixture)
                if not may_recur:
                    return rank(data).T, log_weights
                keys = fingerprints(data)
                _, distinct, places = np.unique(keys, return_index=True, return_inverse=True)
                return rank(take(data, distinct))[places].T, log_weights, keys

        count = last - first
        sample = Sample.of(run_spans(one_block, count, span_size(count, largest)), count)
        return sample._replace(share=1 / roles)

    rounds = math.ceil(toys.toys / _round_size(tested))
    samples = itertools.starmap(
        one_round, itertools.pairwise(i * toys.toys // rounds for i in range(rounds + 1))
    )
    kept = next(samples)
    for sample in samples:
        if (pooled := kept.pooled(sample)) is None:
            yield kept
        kept = pooled or sample
    yield kept
