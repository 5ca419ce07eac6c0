"""How much search a model's toys need, learnt from wide searches on a few of them."""

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.profiling import Profile, holding
from jaxlim._neyman.atlas import DISTRICTS, Atlas, breed
from jaxlim._neyman.toys import Toys
from jaxlim._neyman.trials import Effort
from jaxlim._numerics.objective import Minimum

_STREAM = 2**32 - 1
_EXAMPLES, _TESTS = 512, 64
_ATLAS_POINTS = 2048
_TOLERABLE_LOSS = 1e-3  # The mean log-likelihood by which toys may miss their best fit.
_SAME_MAXIMUM = 1e-3  # In the log-likelihood, for loose fits.


def _needed(fits: Minimum, guesses: int) -> int:
    """From wide searches (data sets, starts): the starts needed after the guesses."""
    first = fits.cost[:, :1]
    if (
        fits.converged[:, 0].all()
        and not (abs(fits.cost - first) > _SAME_MAXIMUM)[fits.converged].any()
    ):
        return 0  # No toy has shown a second maximum, however low.
    costs = np.minimum.accumulate(np.where(fits.converged, fits.cost, np.inf), axis=1)
    loss = np.nan_to_num(costs - costs[:, -1:], posinf=1.0).mean(axis=0)
    return max(int(1.5 * (np.argmax(loss <= _TOLERABLE_LOSS) + 1 - guesses)), 1)


def starts_needed(atlas: Atlas, tests: Profile, points: np.ndarray) -> int:
    """For the free fits of toys drawn at the points, which the atlas was not bred for."""
    fitter, has_nuisance = tests.fitter, len(tests.held) < points.shape[1]
    parts = [atlas.starts(fitter.data, DISTRICTS // 4), points[:, None]]
    guesses = np.concatenate(parts[::-1] if has_nuisance else parts, axis=1)
    return _needed(fitter.search(guesses, fitter.model.box, None, 0), int(has_nuisance))


def calibrated(profile: Profile, points: np.ndarray, seed: int, full: Effort) -> Effort:
    """For toys drawn at the points. ``full`` is the effort that the observed data get."""
    fitter, held, peak = profile
    drawn_at = points[np.arange(_EXAMPLES + _TESTS) % len(points)]
    toys = Toys(fitter, seed, len(drawn_at), _STREAM).draw_at(drawn_at, 0)
    tests, drawn_at = fitter._replace(data=take(toys, np.s_[-_TESTS:])), drawn_at[-_TESTS:]
    atlas = breed(fitter._replace(data=take(toys, np.s_[:_EXAMPLES])), peak, points, _ATLAS_POINTS)
    conditional = 0
    if full.conditional:
        # A toy is also tested at values far from its own.
        tested = np.where(np.arange(_TESTS)[:, None] % 2, drawn_at, drawn_at[::-1])
        guesses = np.stack(np.broadcast_arrays(tested, peak.best.x), axis=1)
        box = holding(fitter.model, held, tested[:, held])
        conditional = _needed(tests.search(guesses, box, peak, full.conditional), 2)
    free = starts_needed(atlas, profile._replace(fitter=tests), drawn_at)
    if free or not peak.repeats.all():
        return Effort(max(free, 1), max(conditional, min(full.conditional, 1)), atlas)
    return Effort(0, conditional)
