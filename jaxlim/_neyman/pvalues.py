"""The p-value of one point in a Neyman construction."""

import numpy as np

from jaxlim._neyman.ensemble import Ensemble
from jaxlim._neyman.runs import Run
from jaxlim._neyman.tails import Tails
from jaxlim._results.status import Status
from jaxlim._run.loops import current_slacks

MOST_OUTCOMES = 2_000_000
_FIRST_TOYS = 512
# Outcomes are left out this far below the p-value, in its logarithm.
_DEPTH, _LEAST_DEPTH, _DEEPEST = 26, 18, -740


def tail_probability(run: Run, values: np.ndarray) -> Tails:
    construction, (_, rtol, seed) = run.construction, run.precision
    rows = values[None]
    construction.calibrate(rows, seed)

    def with_toys() -> Tails:
        if run.precision.fixed_toys:
            return run.test_with_toys(rows, run.precision.fixed_toys)
        tails = run.test_with_toys(rows, _FIRST_TOYS)
        for slack in current_slacks.get():
            while (error := tails.error[0]) > (goal := slack * rtol * tails.p[0]):
                if not run.remaining:
                    run.status |= Status.IMPRECISE
                    break
                growth = np.clip(1.1 * (error / goal) ** 2 - 1, 0.2, 15)
                tails = run.test_with_toys(rows, min(growth * tails.toys, run.remaining), tails)
        return tails

    def exactly(ensemble: Ensemble) -> Tails:
        return run.test(rows, ensemble)

    # The tail holds the observed data, so it is seldom much less probable than they are. It can
    # be if they lie beyond a bound, where even their best fit is poor.
    fit, possible = construction.profile.fits(rows), construction.fitted(rows)[1][0]
    rise = fit.cost[0] - construction.peak.best.cost if possible else 0.0
    log_cut = max(-rise - _DEPTH, _DEEPEST)
    while True:
        tails = run.exact_or_toys(exactly, with_toys, log_cut, MOST_OUTCOMES)
        log_p = np.log(tails.p[0])
        if tails.toys or not (possible and _DEEPEST < log_cut > log_p - _LEAST_DEPTH):
            return tails
        log_cut = max(log_p - _DEPTH, 3 * log_cut, _DEEPEST)
