"""Where to draw toys so that many of them fall in a tested point's tail."""

import numpy as np
from scipy.special import ndtri

from jaxlim._arrays import take
from jaxlim._inference.profiling import Profile, holding
from jaxlim._neyman.toys import Toys
from jaxlim._neyman.trials import Trials

_SKEWED_BEYOND = 6.0  # In the log-likelihood: further out, a mirror image can miss the other tail.
_RUNGS = 2.0 ** np.arange(-4, 4.5, 0.5)
_TOYS_PER_RUNG = 16
_PROBES = 64
_NARROWEST = 0.25  # A standard deviation over an interquartile range; 0.74 for equal widths.
_STREAM = 2**32 - 2
_SCOUTS, _LEADERS = 1024, 128
_SAME_WAY, _NEARLY = 0.9, 0.8  # Cosines between the ways in which data sets are extreme.
_MOST_UNREACHED = 0.05  # Of the tail.


def flanks(profile: Profile, tested: np.ndarray) -> np.ndarray:
    """The best fit, and a point as far away on the other side of the tested values.

    None at all, if their toys would miss most of the tail.
    """
    model, held, best = profile.fitter.model, list(profile.held), profile.peak.best
    mirrored = np.where(
        model.layout.flags("log")[held] & (best.x[held] > 0),
        tested**2 / best.x[held],
        np.where(model.layout.flags("discrete")[held], tested, 2 * tested - best.x[held]),
    )
    fits = profile.fits(np.stack([tested, mirrored.clip(*take(model.box, held))]))
    rise, other = fits.cost[0] - best.cost, fits.x[1:][fits.converged[1:]]
    if fits.converged[0] and rise > _SKEWED_BEYOND and _is_too_narrow(profile, fits.x[0]):
        return other[:0]
    if fits.converged[0] and (rise > _SKEWED_BEYOND or not len(other)):
        other = _equally_extreme(profile, fits.x[0], rise)
    return np.concatenate([best.x[None], other])


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Each value's place in its row, in standard deviations."""
    values = np.nan_to_num(values, nan=-np.inf)
    places = [
        [ordered.searchsorted(row, side) for side in ("left", "right")]
        for row, ordered in zip(values, np.sort(values), strict=True)
    ]
    return ndtri(np.mean(places, axis=1) / values.shape[1])


def all_ways_out(trials: Trials, tested: np.ndarray, rise: float, known: np.ndarray) -> np.ndarray:
    """The ``known`` flanks, with one for each other way in which data can be as extreme.

    A peak may appear at any mass, and several tested parameters may be off in any direction. The
    most extreme of some toys show those ways. If there are too many to show, there are no flanks.
    """
    fitter, held = trials.fitter, list(trials.held)
    data = Toys(fitter, 0, _SCOUTS, _STREAM).draw_at(np.tile(tested, (_SCOUTS, 1)), 0)
    trials = trials._replace(fitter=fitter._replace(data=data))
    fixed = take(trials.conditional(tested[None]), np.s_[:, 0])
    best = trials.free(fixed.x)
    gains = np.nan_to_num(fixed.cost - best.cost, posinf=0)
    leaders = np.argsort(-gains)[: min(_LEADERS, np.count_nonzero(gains > 0.5))]
    if not leaders.size:
        return known
    # Each leader's fit, further out: in all the parameters, or with the others where they are.
    stretched = tested + np.sqrt(rise / gains[leaders, None]) * (best.x - fixed.x)[leaders]
    stretched = np.where(fitter.model.layout.flags("discrete"), best.x[leaders], stretched)
    lower, upper = fitter.model.box
    beside = best.x[leaders]
    beside[:, held] = stretched[:, held]
    points = np.vstack([known, stretched, beside]).clip(lower, upper)
    costs = trials.fitter.costs_at(np.vstack([tested, points]))
    scores = _normal_scores((costs[:, :1] - costs[:, 1:]).T)[:, leaders]
    scores[~(np.isfinite(costs[:, 1:]).mean(axis=0) > 0.5)] = 0
    cosines = scores / np.minimum(np.sqrt(2 * gains[leaders]), ndtri(1 - 3 / _SCOUTS))
    # How much of the tail is out of reach shows in the leaders that no other one stands for.
    is_own = np.vstack([np.zeros((len(known), len(leaders))), *[np.eye(len(leaders))] * 2]) > 0
    if (np.where(is_own, 0, cosines).max(axis=0) < _NEARLY).mean() > _MOST_UNREACHED:
        return known[:0]
    kept = list(range(len(known)))
    for column in cosines.T:
        if column[kept].max(initial=0) < min(_SAME_WAY, column.max()):
            kept.append(int(column.argmax()))
    return points[kept]


def _is_too_narrow(profile: Profile, tested: np.ndarray) -> bool:
    """Whether the best fit's toys reach few of the nuisance estimates that the tested point's do.

    The tail runs through all of those, as in Student's test, where it holds data of any scale. The
    part that no toy reaches would be missing from both the p-value and its error.
    """
    fitter, held, best = profile.fitter, profile.held, profile.peak.best.x
    lower, upper = fitter.model.box
    is_free = (best > lower) & (best < upper) & ~fitter.model.layout.flags("discrete")
    is_free[list(held)] = False
    if not is_free.any():
        return False
    origins = np.stack([best, tested]).repeat(_PROBES, axis=0)
    toys = fitter._replace(data=Toys(fitter, 0, len(origins), _STREAM).draw_at(origins, 0))
    starts = np.broadcast_to(tested, origins.shape)[:, None]
    fits = toys.fits(starts, holding(fitter.model, held, tested[list(held)]), None, 0)
    narrow, wide = np.split(fits.x[:, is_free], 2)
    spread, needed = np.ptp(narrow, axis=0), np.ptp(np.quantile(wide, [0.25, 0.75], axis=0), axis=0)
    return bool(((spread > 0) & (narrow.std(axis=0) < _NARROWEST * needed)).any())


def _equally_extreme(profile: Profile, tested: np.ndarray, rise: float) -> np.ndarray:
    """The point whose toys, on average, prefer it to the tested one as the observed data do."""
    fitter, held = profile.fitter, list(profile.held)
    start, (lower, upper) = tested[held], take(fitter.model.box, held)
    step = (start - profile.peak.best.x[held]) * ~fitter.model.layout.flags("discrete")[held]
    room = np.where(step > 0, upper, lower) - start

    def points_at(multiples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A bound is approached geometrically, since a scale parameter needs that.
        moves = np.outer(multiples, step)
        moves = np.where(np.isfinite(room), np.nan_to_num(-room * np.expm1(-moves / room)), moves)
        fits = profile.fits((start + moves).clip(lower, upper))
        return multiples[fits.converged], fits.x[fits.converged]

    rungs, points = points_at(_RUNGS)
    if not len(points):
        return points
    origins = points.repeat(_TOYS_PER_RUNG, axis=0)
    toys = fitter._replace(data=Toys(fitter, 0, len(origins), _STREAM).draw_at(origins, 0))
    costs = toys.costs(np.stack(np.broadcast_arrays(tested, origins), axis=1))
    gains = np.median((costs[:, 0] - costs[:, 1]).reshape(len(points), -1), axis=1)
    gains = np.maximum.accumulate(np.nan_to_num(gains).clip(0, 100 * rise))
    return points_at(np.interp([rise**0.5], gains**0.5, rungs))[1]
