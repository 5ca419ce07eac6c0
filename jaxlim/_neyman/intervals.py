"""The interval of a Neyman construction."""

import functools
import math

import numpy as np

from jaxlim._neyman import exact_inversion, toy_inversion
from jaxlim._neyman.ensemble import Ensemble
from jaxlim._neyman.exploration import Stretch, explore, in_groups, likely_stretches
from jaxlim._neyman.pieces import merge_touching, positive_pieces
from jaxlim._neyman.runs import Run
from jaxlim._numerics.objective import Minimum
from jaxlim._results.status import Status

MOST_OUTCOMES = 100_000  # For several counts. One count needs no conditional fits.
MOST_OUTCOMES_OF_ONE_COUNT = 1_000_000
_PILOT_TOYS = 192
_CHOICE_TOYS = 1000

Ends = tuple[np.ndarray, np.ndarray]
"""Pieces as rows of two ends, and the error of each end."""


def accepted_set(run: Run, survey: Minimum) -> Ends:
    """``survey`` holds the observed data's fits along the parameter."""
    construction, alpha = run.construction, run.level
    model, (index,) = construction.fitter.model, construction.held
    if model.layout.flags("discrete")[index]:
        choices = np.unique(model.choices[model.layout.names[index]])
        exactly = functools.partial(_exact_choices, run, choices)
        with_toys = functools.partial(_toy_choices, run, choices)
    else:
        bounds = model.box.lower[index], model.box.upper[index]
        stretches = likely_stretches(survey, index, bounds, alpha)
        nodes = np.concatenate([stretch.nodes for stretch in stretches])
        construction.calibrate(nodes[:, None], run.precision.seed)
        fit_error = _fit_error(survey, index)
        exactly = functools.partial(_exact_ends, run, stretches, fit_error)
        with_toys = functools.partial(_toy_ends, run, stretches, fit_error)
    counts = sum(values.size for values in construction.fitter.data.values())
    most = MOST_OUTCOMES if counts > 1 else MOST_OUTCOMES_OF_ONE_COUNT
    return run.exact_or_toys(exactly, with_toys, math.log(alpha) - 20, most)


def _fit_error(survey: Minimum, index: int) -> float:
    """The shortest distance from the best fit at which the log-likelihood has fallen by a half."""
    x, rise = survey.x[:, index], np.nan_to_num(survey.cost - np.nanmin(survey.cost), nan=1e300)
    ends = positive_pieces(x, 1 - np.sqrt(2 * rise)).ravel()
    distances = abs(ends[(ends > x[0]) & (ends < x[-1])] - x[rise.argmin()])
    distances = distances[distances > 1e-6 * distances.max(initial=0)]
    return distances.min() if distances.size else np.ptp(x)


def _extended(
    pieces: np.ndarray, x: np.ndarray, stretch: Stretch, continues: list[bool]
) -> np.ndarray:
    pieces = pieces.copy()
    for end in (0, -1):
        if len(pieces) and continues[end] and pieces[end, end] == x[end]:
            pieces[end, end] = stretch.limits[end]
    return pieces


def _outermost(parts: list[Ends]) -> Ends:
    pieces, errors = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return merge_touching(pieces), errors.ravel()[[0, -1]] if len(errors) else np.zeros(2)


def _exact_ends(run: Run, stretches: list[Stretch], fit_error: float, ensemble: Ensemble) -> Ends:
    test, alpha = functools.partial(run.test, ensemble=ensemble), run.level
    one_sided, parts = run.construction.ordering.one_sided, []
    for stretch in stretches:
        groups, continues = explore(test, stretch, alpha, exact_inversion.GROUP, one_sided)
        x, p, errors, missed = exact_inversion.refine_exactly(test, groups, alpha, 3 * fit_error)
        pieces = positive_pieces(x, p - alpha)
        cells = (x.searchsorted(pieces) - 1).clip(0)
        errors = np.where((pieces > x[0]) & (pieces < x[-1]), errors[cells], 0.0)
        if len(pieces) and missed.any():  # The values that a search could not rule out.
            widest = positive_pieces(x, p + missed - alpha)
            for end in (0, -1):
                errors[end, end] = max(
                    errors[end, end], abs(widest - pieces[end, end])[end, end] / 3
                )
        parts.append((_extended(pieces, x, stretch, continues), errors))
    return _outermost(parts)


def _toy_ends(run: Run, stretches: list[Stretch], fit_error: float) -> Ends:
    construction, alpha, fixed = run.construction, run.level, run.precision.fixed_toys
    size = toy_inversion.GROUP
    groups = sum(len(in_groups(stretch.nodes, size)) for stretch in stretches)
    pilot = (
        max(fixed // (12 * groups), min(fixed // (6 * groups), _PILOT_TOYS))
        if fixed
        else _PILOT_TOYS
    )
    test = functools.partial(run.test_with_toys, toys=pilot)
    explored = [explore(test, s, alpha, size, construction.ordering.one_sided) for s in stretches]
    bounds = np.array([stretches[0].limits[0], stretches[-1].limits[1]])
    curve = toy_inversion.Curve(
        [tails for found, _ in explored for tails in found],
        alpha,
        scale=lambda value: min(fit_error, abs(value - bounds).min() + 0.1 * fit_error),
    )
    whole = Stretch(curve.values, (bounds[0], bounds[1]))
    continues = [explored[0][1][0], explored[-1][1][1]]
    is_log = construction.fitter.model.layout.flags("log")[construction.held[0]]

    def pieces() -> np.ndarray:
        return _extended(curve.pieces(), curve.values, whole, continues)

    def tolerance(value: float) -> float:
        ends = pieces().ravel()
        length = 0.0
        if ends.size:
            length = value * np.log(ends[-1] / ends[0]) if is_log else ends[-1] - ends[0]
        return run.precision.rtol * (length if 0 < length < np.inf else fit_error)

    if fixed:
        toy_inversion.refine_within_budget(run.test_with_toys, curve, lambda: run.remaining)
    else:
        toy_inversion.refine_to_tolerance(
            run.test_with_toys, curve, tolerance, lambda: run.remaining
        )
    zones, found = curve.zones(), pieces()
    if not fixed and any(zone.error > tolerance(zone.middle) for zone in zones):
        run.status |= Status.IMPRECISE
    errors = [max((zone.error for zone in zones if zone.moves[end]), default=0.0) for end in (0, 1)]
    return found, np.array(errors)


def _as_pieces(accepted: list[float]) -> Ends:
    return np.repeat(accepted, 2).reshape(-1, 2), np.zeros(2)


def _exact_choices(run: Run, choices: np.ndarray, ensemble: Ensemble) -> Ends:
    return _as_pieces([c for c in choices if run.test(np.array([c]), ensemble).p[0] > run.level])


def _toy_choices(run: Run, choices: np.ndarray) -> Ends:
    accepted, fixed = [], run.precision.fixed_toys
    for choice in choices:
        values = np.array([choice])
        tails = run.test_with_toys(values, fixed // len(choices) if fixed else _CHOICE_TOYS)
        # A verdict has no error bar, so it is settled or else flagged.
        while (unsure := abs(tails.p - run.level) < 4 * tails.error) and not fixed:
            if tails.toys > run.remaining / len(choices):
                break
            tails = run.test_with_toys(values, tails.toys, tails)
        if unsure:
            run.status |= Status.IMPRECISE
        accepted += [choice] * bool(tails.p[0] > run.level)
    return _as_pieces(accepted)
