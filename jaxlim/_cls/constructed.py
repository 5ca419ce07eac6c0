"""CLs from exact ensembles or toys: from a user's call to its result."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import take
from jaxlim._cls.asimov import before_the_fit
from jaxlim._cls.construction import TwoHypotheses
from jaxlim._cls.options import Options
from jaxlim._cls.quotients import EXPECTED, OBSERVED
from jaxlim._cls.toy_budget import limits_within_budget
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.problem import Problem
from jaxlim._inference.profiling import Profile
from jaxlim._inference.strategy import Strategy
from jaxlim._model.model import Model
from jaxlim._neyman.construction import ObservedFitError
from jaxlim._neyman.data_sets import for_each_data_set, refuse_tracers
from jaxlim._neyman.intervals import accepted_set
from jaxlim._neyman.method import attempted, profile_and_survey, profile_through
from jaxlim._neyman.pvalues import tail_probability
from jaxlim._neyman.runs import Precision, Run
from jaxlim._neyman.toys import MOST_TOYS
from jaxlim._numerics.objective import Minimum
from jaxlim._results.cls import CLsLimit, CLsValue
from jaxlim._results.status import Status

_TOYS_FOR_THE_BAND = 4.0  # Times 1 / rtol^2, however few the observed value needs.
_AT_BACKGROUND = 1e-4  # Of the highest limit. CLs+b jumps there, and can exclude every signal.


class _Call:
    """One data set's runs, and what they add up to."""

    def __init__(
        self, profile: Profile, model: Model, options: Options, precision: Precision, other: float
    ) -> None:
        self.options, self._model, self._precision = options, model, precision
        self._build = functools.partial(TwoHypotheses, profile, model, options, other)
        self._other, self._fitted, self.runs = other, self._build(), list[Run]()
        is_shared = options.expected == "post-fit"
        self.groups = [OBSERVED + EXPECTED] if is_shared else [OBSERVED, EXPECTED]

    @functools.cached_property
    def _nominal(self) -> TwoHypotheses:
        construction, poi = self._build(), self.options.poi
        model, data, strategy = construction.fitter[:3]
        point = before_the_fit(
            Problem(model, take(data, 0)), strategy, poi, np.float64(self._other)
        )
        if np.isnan(point).any():
            raise ObservedFitError
        others = tuple(index for index in range(len(point)) if index != poi)
        construction.pinned = others, point[list(others)]
        return construction

    def run(self, curves: tuple[int, ...], level: float) -> Run:
        is_nominal = curves[0] and self.options.expected == "pre-fit"
        construction = self._nominal if is_nominal else self._fitted
        construction.curves = curves
        self.runs.append(Run(construction, self._precision, level))
        return self.runs[-1]

    def attempt(self, compute: Any, failed: Any) -> Any:
        whole = Run(self._fitted, self._precision, 0.0)

        def all_runs() -> Any:
            answer = compute()
            whole.status |= functools.reduce(operator.or_, (run.status for run in self.runs))
            return answer

        answer = attempted(whole, all_runs, failed)
        self.fields = {
            "status": np.int64(whole.status),
            "toys": sum(run.toys for run in self.runs),
            "failed_toys": sum(run.failed_toys for run in self.runs),
        }
        return answer

    def sentence(self, what: str) -> str:
        ensembles = " and ".join(dict.fromkeys(run.description for run in self.runs))
        parts = TwoHypotheses.description * (len(self._model.start) > 1), ensembles
        return self.options.sentence(self._model, what, ", ".join(filter(None, parts)))


def _in_order(values: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the expected results sorted, since noise can swap quantiles that are nearly equal."""
    order = np.append(0, 1 + np.argsort(values[1:], kind="stable"))
    return values[order], errors[order]


def checked_precision(toys: Any, rtol: Any, seed: Any) -> Precision:
    """With the toys of both hypotheses."""
    precision = Precision.checked(toys, rtol, seed)
    if not precision.fixed_toys:
        return precision
    if 2 * precision.fixed_toys > MOST_TOYS:
        raise ValueError(f"toys can be at most {MOST_TOYS // 2:,} for each hypothesis")
    return precision._replace(toys=2 * precision.fixed_toys)


def constructed_pvalue(
    model: Model,
    data: Mapping[str, Any],
    value: Any,
    options: Options,
    strategy: Strategy,
    sampling: tuple[Any, Any, Any],
    batch: bool,
    progress: bool | None,
) -> CLsValue:
    refuse_tracers(value)
    precision, (tested, other) = checked_precision(*sampling), options.hypotheses(model, value)

    def job(fitter: Fitter) -> CLsValue:
        values = np.array([tested], float)
        profile = profile_through(fitter, (options.poi,), values)
        call = _Call(profile, model, options, precision, float(other))

        def test(curves: tuple[int, ...]) -> Any:
            run = call.run(curves, 0.0)
            tails: Any = tail_probability(run, values)
            missing = min(_TOYS_FOR_THE_BAND / precision.rtol**2 - tails.toys, run.remaining)
            if tails.toys and missing > 0:
                tails = run.test_with_toys(values[None], missing, tails)
            if np.isnan(tails.log_results).any():
                run.status |= Status.PROBABILITY_LOST
            return tails

        def tests() -> tuple[Any, ...]:
            found, first = [test(curves) for curves in call.groups], call.runs[0].construction
            return (
                np.concatenate([tails.log_results[0] for tails in found]),
                np.concatenate([tails.errors[0] for tails in found]),
                found[0].log_tails[0, :, 0].clip(max=0),
                first.observed_ranks(first.hypotheses(values[None])).flat[0],
            )

        unknown = np.full(1 + len(EXPECTED), np.nan)
        logs, errors, tails, statistic = call.attempt(tests, (unknown, unknown, unknown, np.nan))
        logs, errors = _in_order(logs, errors)
        return CLsValue(
            logs[0],
            symbol=options.symbol,
            log_tails=(tails[0], tails[1]),
            expected=np.exp(logs[1:]),
            expected_error=errors[1:],
            error=errors[0],
            statistic=statistic,
            method=call.sentence("test of") + ".",
            **call.fields,
        )

    return for_each_data_set(options.confined(model), data, batch, job, strategy, progress, "CLs")


def _with_background(survey: Minimum, poi: int, background: float) -> Minimum:
    """Expected limits start at the background, however clearly the data exclude it."""
    lowest = np.nanmin(survey.cost)
    is_excluded = (survey.x[:, poi] == background) & ~(survey.cost < lowest + 2)
    return survey._replace(cost=np.where(is_excluded, lowest, survey.cost))


def constructed_limit(
    model: Model,
    data: Mapping[str, Any],
    cl: Any,
    options: Options,
    strategy: Strategy,
    sampling: tuple[Any, Any, Any],
    batch: bool,
    progress: bool | None,
) -> CLsLimit:
    refuse_tracers(cl)
    precision, poi = checked_precision(*sampling), options.poi

    def job(fitter: Fitter) -> CLsLimit:
        profile, survey = profile_and_survey(fitter, poi)
        background, alpha, best = float(options.background(model)), float(1 - cl), profile.peak.best
        call = _Call(profile, model, options, precision, background)

        def limits() -> list[Any]:
            if precision.fixed_toys:
                runs = ((call.run(curves, alpha), len(curves)) for curves in call.groups)
                found = [e for run, n in runs for e in limits_within_budget(run, survey, n)]
            else:
                guided = _with_background(survey, poi, background)
                found = [accepted_set(call.run(OBSERVED, alpha), survey)]
                found += [accepted_set(call.run((curve,), alpha), guided) for curve in EXPECTED]
            if options.divides and not all(len(pieces) for pieces, _ in found):
                call.runs[0].status |= Status.END_NOT_FOUND
            return found

        unknown = np.full((1, 2), np.nan)
        found = call.attempt(limits, [(unknown, unknown[0])] * (1 + len(EXPECTED)))
        uppers = np.array([pieces[-1, 1] if len(pieces) else background for pieces, _ in found])
        uppers, errors = _in_order(uppers, np.array([error[1] for _, error in found]))
        if not options.divides:
            scale = np.max(uppers - background, where=np.isfinite(uppers), initial=0)
            uppers[uppers - background < _AT_BACKGROUND * scale] = background
        # No value up to the background is ever excluded.
        pieces, bounds = found[0][0].copy(), take(model.box, poi)
        if not len(pieces) or pieces[0, 0] > background:
            pieces = np.vstack([[background, background], pieces])
        if not np.isnan(uppers[0]):
            pieces[0, 0], pieces[-1, 1] = bounds[0], uppers[0]
        return CLsLimit(
            pieces,
            np.int64(len(pieces)),
            expected=uppers[1:],
            expected_error=errors[1:],
            poi=model.layout.names[poi],
            bounds=bounds,
            estimate=np.where(best.converged, best.x[poi], np.nan),
            cl=cl,
            procedure=call.sentence("upper limit for"),
            error=np.array([0.0, errors[0]]),
            **call.fields,
        )

    return for_each_data_set(options.confined(model), data, batch, job, strategy, progress, "CLs")
