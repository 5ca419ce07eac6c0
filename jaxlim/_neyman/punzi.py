"""Punzi's ordering for nuisance parameters (physics/0511202).

It is an ordinary `Ordering` that goes with the supremum. An instance serves one call.
"""

import jax
import numpy as np
from scipy.special import ndtr, ndtri

from jaxlim._arrays import Numeric, take
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.profiling import holding
from jaxlim._model.model import Model, draw, log_density, means
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.cost_table import as_rows
from jaxlim._neyman.ensemble import UnaffordableError, data_count
from jaxlim._neyman.enumeration import Enumeration, can_enumerate
from jaxlim._neyman.memory import Memory
from jaxlim._neyman.orderings import Ordering
from jaxlim._neyman.submodels import data_keys, other_parameters, parameters_that_matter, selected
from jaxlim._neyman.trials import Trials
from jaxlim._run.lanes import map_lanes

_LOG_CUT = -32.0
_MOST_OUTCOMES = 20_000
_INNER_TOYS = 128
_FITS_AT_ONCE = 1 << 18
_TERMS_AT_ONCE = 1 << 16
_TIE = 1e-7
_INSTEAD = "ordering='feldman-cousins' with nuisance='supremum' is defined for this model"

Ranking = tuple[np.ndarray, np.ndarray]
"""Each data set's ratio at each tested value, and its p-value with known nuisance values."""


class Punzi(Ordering):
    """Ranks by the unified p-value that the data would have if the nuisance values were known.

    Those are estimated from each data set's auxiliary data alone. The p-value is a sum over the
    outcomes of counts, and otherwise comes from a fixed set of random numbers: either way it is a
    function of the data set, which is all that coverage needs.
    """

    description = (
        "ranked by Punzi's rule: the probability, with the nuisance values estimated from the "
        "auxiliary data, of a likelihood ratio that is no higher"
    )

    def __init__(self) -> None:
        self._estimates = Memory()

    def ranks(self, trials: Trials, points: np.ndarray) -> np.ndarray:
        model, held = trials.fitter.model, list(trials.held)
        if not other_parameters(model, trials.held):
            return trials.ratios(points)[0][..., None]
        values, columns = np.unique(points[:, held], axis=0, return_inverse=True)
        estimates, rows = _estimates(trials, self._estimates)
        main = trials._replace(fitter=selected(trials.fitter, data_keys(model, auxiliary=False)))
        # Axes: distinct auxiliary data, tested values, parameters.
        known = np.repeat(np.nan_to_num(estimates)[:, None], len(values), axis=1)
        known[..., held] = values
        counts = can_enumerate(main.fitter.model, take(main.fitter.data, 0))
        own, tail = (_summed_tails if counts else _simulated_tails)(main, known, rows)
        # The ratio itself goes on where the sum has no outcomes left.
        ranks = np.where(tail > 0, ndtri(tail.clip(1e-300, 1) / 2) ** 2, 1e3 + own.clip(max=1e6))
        failed = np.isnan(own) | np.isnan(tail) | np.isnan(estimates[rows]).any(1, keepdims=True)
        return np.where(failed, np.nan, ranks)[:, columns.ravel(), None]


def _estimates(trials: Trials, memory: Memory) -> tuple[np.ndarray, np.ndarray]:
    """The fit to each distinct auxiliary data set (NaN if it fails), and each data set's row."""
    model, held = trials.fitter.model, trials.held
    keys = data_keys(model, auxiliary=True)
    if not keys or len(keys) == len(trials.fitter.data):
        raise ValueError(
            "Punzi's ordering needs the measurements of the nuisance parameters, and only those, "
            f"marked with jl.auxiliary(); {_INSTEAD}"
        )
    auxiliary = selected(trials.fitter, keys)

    def fit(data: Data) -> np.ndarray:
        fitter, count = auxiliary._replace(data=data), data_count(data)
        if trials.count == 1:
            _require_measured(fitter, trials)
        box = holding(model, held, model.start[list(held)])
        groups = fitter.strategy.groups(fitter.model, held, 2)
        fits = fitter.fits(np.tile(trials.peak.best.x, (count, 1, 1)), box, trials.peak, groups)
        return np.where(fits.converged[:, None], fits.x, np.nan)

    table = np.ascontiguousarray(as_rows(auxiliary.data))
    distinct = table.view(f"V{table[0].nbytes}").ravel()
    _, first, rows = np.unique(distinct, return_index=True, return_inverse=True)
    return memory.recall(fit, take(auxiliary.data, first)), rows


def _require_measured(auxiliary: Fitter, trials: Trials) -> None:
    model = auxiliary.model
    measured = parameters_that_matter(auxiliary, trials.peak.best.x, trials.peak.unit)
    for index in other_parameters(model, trials.held):
        if not measured[index]:
            raise ValueError(
                "Punzi's ordering needs an auxiliary measurement of every nuisance parameter, "
                f"and {model.layout.names[index]!r} has none; {_INSTEAD}"
            )


def _ratios(main: Trials, data: Data, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """-2 ln of the ratio with known nuisance values, and the costs.

    ``known`` has shape (data sets, values, parameters).
    """
    fitter = main.fitter._replace(data=data)
    others = other_parameters(fitter.model, main.held)
    costs = fitter.costs(known)
    costs = np.where(np.isnan(costs), np.inf, costs)
    starts = known[np.arange(len(known)), costs.argmin(axis=1)]
    box = holding(fitter.model, others, starts[:, list(others)])
    best = fitter.fits(starts[:, None], box, main.peak, min(main.effort.free, 4))
    ratios = np.where(best.converged[:, None], 2 * (costs - best.cost[:, None]).clip(0), np.nan)
    return np.where(np.isinf(costs), np.inf, ratios), costs


def _outcomes(fitter: Fitter, points: np.ndarray) -> Data:
    if len(points) > 32 and all(kind.has_mean for kind in structure_of(fitter.model).values()):
        # Each count reaches furthest about where its mean does; the sums of weights check that.
        expected = jax.tree.leaves(map_lanes(means, fitter.model, points))
        table = np.hstack([values.reshape(len(points), -1) for values in expected])
        extreme = points[np.append(table.argmin(axis=0), table.argmax(axis=0))]
        points = np.concatenate([extreme, points[:: len(points) // 16]])
    try:
        return Enumeration(fitter, _LOG_CUT, _MOST_OUTCOMES).outcomes(points)
    except UnaffordableError:
        raise ValueError(
            f"Punzi's ordering sums over at most {_MOST_OUTCOMES:,} outcomes of the counts; "
            + _INSTEAD
        ) from None


def _log_prob(model: Model, item: tuple[Numeric, Data]) -> Numeric:
    return log_density(model, *item)


def _weights(model: Model, outcomes: Data, points: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The probabilities that go with ``costs``, of shape (estimates, outcomes, values)."""
    # A cost is minus the log-probability, up to a term in the outcome alone.
    table = costs.swapaxes(0, 1).reshape(costs.shape[1], -1)
    likeliest = points.reshape(-1, points.shape[-1])[table.argmin(axis=1)]
    terms = map_lanes(_log_prob, model, (likeliest, outcomes)) + table.min(axis=1)
    log_probs = terms[:, None] - costs
    return np.where(log_probs > _LOG_CUT, np.exp(log_probs), 0.0)


def _summed_tails(main: Trials, known: np.ndarray, rows: np.ndarray) -> Ranking:
    fitter = main.fitter
    outcomes = _outcomes(fitter, known.reshape(-1, known.shape[-1]))
    count, (own, tails) = data_count(outcomes), np.zeros((2, len(rows), known.shape[1]))
    step = max(_FITS_AT_ONCE // (count * known.shape[1]), 1)
    for start in range(0, len(known), step):
        some = known[start : start + step]
        members, size = np.flatnonzero((rows >= start) & (rows < start + step)), len(some) * count
        # The data sets are fitted along with the outcomes, since a call costs more than its fits.
        parts = take(outcomes, np.tile(np.arange(count), len(some))), take(fitter.data, members)
        data = {key: np.concatenate([part[key] for part in parts]) for key in outcomes}
        points = np.concatenate([some.repeat(count, axis=0), known[rows[members]]])
        ratios, costs = _ratios(main, data, points)
        own[members] = ratios[size:]
        ratios, costs = (table[:size].reshape(len(some), count, -1) for table in (ratios, costs))
        weights = _weights(fitter.model, outcomes, some, costs)
        weights[np.isnan(ratios) & (weights > 1e-9)] = np.nan
        totals = weights.sum(axis=1, keepdims=True)  # 0 where the model is invalid.
        weights = np.where((totals > 0) & (totals < 1 - 1e-6), np.nan, weights)
        # With the outcomes on the last axis, NumPy's sums are fast.
        ratios, weights = (np.ascontiguousarray(a.swapaxes(1, 2)) for a in (ratios, weights))
        for part in np.array_split(members, 1 + members.size * ratios[0].size // _TERMS_AT_ONCE):
            local = rows[part] - start
            beyond = ratios[local] >= own[part, :, None] - _TIE
            tails[part] = np.einsum("svn,svn->sv", weights[local], beyond)
    return own, tails


def _draw(model: Model, item: tuple[Numeric, Numeric]) -> Data:
    return draw(model, item[0], jax.random.key(item[1]))


def _simulated_tails(main: Trials, known: np.ndarray, rows: np.ndarray) -> Ranking:
    model, unit = main.fitter.model, main.peak.unit
    own = _ratios(main, main.fitter.data, known[rows])[0]
    # Data sets whose estimates are within half a standard deviation share their toys. That changes
    # the ratio's distribution by far less than its noise.
    step = 2 ** np.floor(np.log2(unit / 2))
    is_rounded = (step > 0) & np.isfinite(step) & ~model.layout.flags("discrete")
    is_rounded[list(main.held)] = False
    rounded = ((np.floor(known / step) + 0.5) * step).clip(*model.box)
    is_valid = np.isfinite(main.fitter._replace(data=take(main.fitter.data, [0])).costs(rounded))
    known = np.where(is_rounded & is_valid[..., None], rounded, known)
    points, places = np.unique(known.reshape(-1, len(unit)), axis=0, return_inverse=True)
    places, above = places.reshape(known.shape[:2])[rows], np.zeros(own.shape)
    numbers = sum(values[0].size for values in main.fitter.data.values())
    parts = min(1 + _INNER_TOYS * len(points) * numbers // _FITS_AT_ONCE, _INNER_TOYS)
    for keys in np.array_split(np.arange(_INNER_TOYS), parts):
        origins = np.tile(points, (len(keys), 1))
        data = map_lanes(_draw, model, (origins, keys.repeat(len(points))))
        for ratios in _ratios(main, data, origins[:, None])[0].reshape(len(keys), -1):
            above += ratios[places] >= own - _TIE
    # Wilks' p-value, as one more toy, orders the data sets between two steps and beyond the last.
    return own, (above + 2 * ndtr(-np.sqrt(own))) / (_INNER_TOYS + 1)
