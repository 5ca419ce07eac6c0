"""Data sets that are drawn or enumerated once, and weighted again at each trial of a search."""

import jax
import numpy as np

from jaxlim._arrays import Numeric, take
from jaxlim._inference.problem import Problem
from jaxlim._model.model import Model
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.construction import EXACT_TIE, TOY_TIE, Construction, Hypotheses
from jaxlim._neyman.ensemble import Block, Ensemble
from jaxlim._neyman.enumeration import Enumeration
from jaxlim._neyman.memory import fingerprints
from jaxlim._neyman.nuisance_region import NuisanceRegion
from jaxlim._numerics.objective import evaluate

_SETS, _POINTS = 256, 64  # One shape of table is compiled.
_RESERVE = 3.0  # A rank can be lower by less than this between the points of a design.


@jax.jit
def _cost_table(model: Model, data: Data, points: Numeric) -> Numeric:
    def row(point: Numeric) -> Numeric:
        return jax.vmap(lambda one: evaluate(Problem(model, one), point))(data)

    return jax.vmap(row)(points)


def _in_tiles(array: np.ndarray, size: int) -> np.ndarray:
    rows = np.arange(len(array) + -len(array) % size).clip(max=len(array) - 1)
    return array[rows].reshape(-1, size, *array.shape[1:])


class Pool:
    """It gives p-values near the points that it was made for.

    Ranks that move with the nuisance values are taken to be twice the cost plus a term in the
    data, as the likelihood ratio and the probability are.
    """

    def __init__(
        self,
        construction: Construction,
        region: NuisanceRegion,
        ensemble: Ensemble,
        points: np.ndarray,
        ranks_move: bool,
    ) -> None:
        self._region, self.points, self._ranks_move = region, points, ranks_move
        self._tie = TOY_TIE if ensemble.toys else EXACT_TIE
        exact = 1e-6 if len(region.free) < 2 else 1e-4
        self.resolution = 0.3 / ensemble.toys**0.5 if ensemble.toys else exact  # Relative.
        # Far fewer outcomes are accepted than are in the tail, and their weights sum to 1 - p.
        rise = region.floor.max() - construction.peak.best.cost
        is_large = (construction.level or np.exp(-rise) / 10) > 1e-8
        self._sums_accepted = isinstance(ensemble, Enumeration) and is_large
        fitter, points = region.fitter, points.reshape(-1, points.shape[-1])
        ranked = points[None] if ranks_move else region.fitted[:, None]
        hypotheses = Hypotheses(
            ranked, ranked, np.zeros(1, bool) if ranks_move else region.possible
        )
        observed, ties = fitter.costs(points), np.full(len(points), self._tie)
        if ranks_move and not ensemble.toys:
            ties *= 1 + abs(construction.observed_ranks(hypotheses)[0, :, 0])

        def keep(block: Block) -> tuple[Data, np.ndarray, np.ndarray]:
            # A weight is a density times a measure that is the same at every point.
            nearest, margins = block.weights.argmax(axis=1), block.margins
            costs = fitter._replace(data=block.data).costs(points[nearest])
            log_measure = np.log(block.weights.max(axis=1)) + costs
            useful = log_measure > -np.inf
            if self._sums_accepted:
                useful &= ~(margins >= _RESERVE * ranks_move).all(axis=(1, 2, 3))
            if ranks_move:
                own = margins[np.arange(len(costs)), 0, nearest, 0] - ties[nearest]
                term = own / 2 - costs + observed[nearest]
                term[abs(term) < 10 * ties[nearest]] = 0  # The observed outcome ties with itself.
            else:
                term = (margins[:, :, 0] >= 0) + 0.5 * np.isnan(margins[:, :, 0])
            return take((block.data, log_measure, term), useful)

        parts = ensemble.summaries(
            points, construction.margins(hypotheses, ensemble.toys > 0), keep
        )
        data, log_measure, terms = jax.tree.map(lambda *a: np.concatenate(a), *parts)
        is_discrete = all(kind.discrete for kind in structure_of(fitter.model).values())
        if is_discrete and ensemble.toys:
            keys = fingerprints(data)
            order = np.argsort(keys, kind="stable")
            starts = np.unique(keys[order], return_index=True)[1]
            log_measure = np.logaddexp.reduceat(log_measure[order], starts)
            data, terms = take((data, terms), order[starts])
        self.size = max(len(terms), _SETS)
        is_coarse = not ensemble.toys or len(terms) < ensemble.toys / 4
        self.has_teeth = ranks_move and is_discrete and is_coarse
        self._data, self._terms = jax.tree.map(lambda a: _in_tiles(a, _SETS), (data, terms))
        self._log_measure = np.full(self._terms.shape[:2], -np.inf)
        self._log_measure.flat[: len(log_measure)] = log_measure

    def _costs(self, number: int, points: np.ndarray) -> np.ndarray:
        """Of one tile of data sets, on a last axis in place of the parameters."""
        flat, data = points.reshape(-1, points.shape[-1]), take(self._data, number)
        model = self._region.fitter.model
        costs = np.concatenate(
            [_cost_table(model, data, tile) for tile in _in_tiles(flat, _POINTS)]
        )
        return costs[: len(flat)].reshape(*points.shape[:-1], -1)

    def bounds(self, stars: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For boxes, each given by its centre and then those of its upper and its lower faces.

        The p-values at those points, a bound on p within each box, and the probability that
        changes sides along each of its axes.
        """
        observed = self._region.fitter.costs(stars)
        total, tails, most = np.zeros((3, *observed.shape))
        flips = np.zeros((len(stars), stars.shape[1] // 2))
        for number, terms in enumerate(self._terms):
            costs = self._costs(number, stars)
            weights = np.exp(np.fmax(self._log_measure[number] - costs, -700))
            margins = costs + (terms + self._tie / 4) - observed[..., None]
            rises = np.maximum(*np.split(margins[:, 1:], 2, axis=1)) - margins[:, :1]
            rises = np.nan_to_num(rises, nan=1e100).clip(0, 1e100)
            rise, inside = rises.sum(axis=1), margins >= 0
            may_enter = ~(margins[:, 0] + rise < 0)
            total += weights.sum(axis=-1)
            tails += np.einsum("bjn,bjn->bj", weights, inside.astype(float))
            most += np.einsum("bjn,bn->bj", weights, may_enter.astype(float))
            shares = weights[:, 0] * (may_enter & ~inside[:, 0]) / (rise + 1e-300)
            flips += np.einsum("bin,bn->bi", rises, shares)
        p, most = (self._scaled(sums, total, observed) for sums in (tails, most))
        slopes = (np.maximum(*np.split(most[:, 1:], 2, axis=1)) - most[:, :1]).clip(0)
        return p, most[:, 0] + slopes.sum(axis=1), flips + slopes

    def _scaled(self, tails: np.ndarray, total: np.ndarray, observed: np.ndarray) -> np.ndarray:
        if self._sums_accepted:
            return np.where(np.isfinite(observed), 1 - total + tails, 0.0)
        return np.where(total > 1e-3, tails / total, 0.0)

    def pvalues(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """At points (rows, points, parameters) of the given rows of the region."""
        fitter, shape = self._region.fitter, points.shape[:2]
        observed = fitter.costs(points)
        total, count = np.zeros(shape), 1 if self._ranks_move else self._terms.shape[-1]
        tails = np.zeros((*shape, count))
        for number, terms in enumerate(self._terms):
            costs = self._costs(number, points)
            weights = np.exp(np.fmax(self._log_measure[number] - costs, -700))
            if self._ranks_move:  # Half a tie keeps a top clear of the jump beside it.
                inside = costs + terms >= observed[..., None] - self._tie / 4
                tails[..., 0] += np.einsum("rjn,rjn->rj", weights, inside.astype(float))
            else:
                tails += weights @ terms[:, self._region.owners[rows]].swapaxes(0, 1)
            total += weights.sum(axis=-1)
        return count * self._scaled(tails.min(-1), total, observed)
