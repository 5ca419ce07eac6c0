"""From a user's call to a result, for any Neyman method."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.calls import (
    Outcome,
    as_grid,
    as_level,
    fit_status,
    locate,
    locate_test,
)
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.profiling import Profile, surveyed
from jaxlim._inference.ratio_interval import may_have_gaps
from jaxlim._inference.slopes import is_differentiated
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.model import Model
from jaxlim._model.structure import LARGEST_COUNT, Data, prepare_data, structure_of
from jaxlim._neyman.belt_grid import belt_grid, typical_data
from jaxlim._neyman.belts import critical_values
from jaxlim._neyman.construction import Construction, ObservedFitError
from jaxlim._neyman.data_sets import for_each_data_set, one_by_one, refuse_tracers
from jaxlim._neyman.exploration import with_guides
from jaxlim._neyman.gradients import differentiable_interval
from jaxlim._neyman.intervals import accepted_set
from jaxlim._neyman.pvalues import tail_probability
from jaxlim._neyman.runs import Precision, Run
from jaxlim._neyman.shared_belt import can_share, shared_intervals
from jaxlim._numerics.objective import Minimum
from jaxlim._results.belt import Belt
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue
from jaxlim._results.status import Status

_FINE_TOLERANCE = 1e-11


class Method(NamedTuple):
    """A Neyman method with a call's options."""

    name: str
    construct: Callable[[Profile], Construction]
    precision: Precision
    search: str = "global"
    solver: str | None = None
    progress: bool | None = None

    def _for_each(
        self,
        model: Model,
        data: Mapping[str, Any],
        batch: bool,
        job: Callable[[Fitter], Outcome],
        together: Callable[[Fitter], Outcome | None] | None = None,
    ) -> Outcome:
        strategy = choose_strategy(model, self.search, self.solver)
        options = strategy, self.progress, self.name, together
        return for_each_data_set(model, data, batch, job, *options)

    def _sentence(self, what: str, run: Run) -> str:
        construction = run.construction
        has_nuisance = len(construction.held) < len(construction.fitter.model.start)
        parts = construction.ordering.description, construction.description * has_nuisance
        return ", ".join(filter(None, (f"{self.name} {what}", *parts, run.description)))

    def precise_run(self, model: Model, data: Data, poi: str, cl: Any) -> Run:
        """For one data set, with fits that are fine enough to follow a small change of input."""
        strategy = choose_strategy(model, self.search, self.solver)
        fitter = Fitter(model, take(data, None), strategy, tolerance=_FINE_TOLERANCE)
        peak = fitter.measured(fitter.peak(model.box))
        construction = self.construct(Profile(fitter, (model.layout.index(poi),), peak))
        return Run(construction, self.precision, float(1 - cl))

    def interval(
        self, model: Model, data: Mapping[str, Any], poi: str, cl: Any, batch: bool
    ) -> Interval:
        choose_strategy(model, self.search, self.solver)
        cl = as_level(cl)
        refuse_tracers(cl)
        if is_differentiated(model, prepare_data(model, data, batch)):
            return differentiable_interval(
                lambda model, data, _: self.interval(model, data, poi, cl, batch),
                lambda model, data, _: self.precise_run(model, data, poi, cl),
                *(model, data, None, batch, self.progress),
            )

        def job(fitter: Fitter) -> Interval:
            index = model.layout.index(poi)
            profile, survey = profile_and_survey(fitter, index)
            run = Run(self.construct(profile), self.precision, float(1 - cl))
            ordering, bounds = run.construction.ordering, take(fitter.model.box, index)
            survey = with_guides(survey, index, ordering.guides)
            pieces, error = attempted(
                run, lambda: accepted_set(run, survey), (_NO_ENDS, _NO_ENDS[0])
            )
            is_limit = ordering.open_side and not model.layout.flags("discrete")[index]
            if is_limit and len(pieces) and pieces is not _NO_ENDS:
                end = -(ordering.open_side > 0)
                pieces[end, end], error[end] = bounds[end], 0.0
            return Interval(
                pieces if len(pieces) else _NO_ENDS,
                np.int64(len(pieces)),
                poi=poi,
                bounds=bounds,
                estimate=np.where(profile.peak.best.converged, profile.peak.best.x[index], np.nan),
                cl=cl,
                status=np.int64(run.status),
                procedure=self._sentence(f"interval for {poi}", run),
                error=error,
                toys=run.toys,
                failed_toys=run.failed_toys,
            )

        def together(fitter: Fitter) -> Interval | None:
            if not can_share(fitter, float(1 - cl)):
                return None
            model.layout.index(poi)
            try:
                return shared_intervals(
                    fitter,
                    lambda profile: Run(self.construct(profile), self.precision, float(1 - cl)),
                    lambda run: self._sentence(f"interval for {poi}", run),
                    lambda rest: one_by_one(job, rest),
                    cl,
                )
            except ObservedFitError:
                return None

        return self._for_each(model, data, batch, job, together)

    def pvalue(
        self, model: Model, data: Mapping[str, Any], point: Mapping[str, Any], batch: bool
    ) -> PValue:
        def job(fitter: Fitter) -> PValue:
            held, values = locate_test(model, point)
            refuse_tracers(values)
            construction = self.construct(profile_through(fitter, held, values))
            run = Run(construction, self.precision, 0.0)

            def test() -> tuple[float, ...]:
                tails = tail_probability(run, values)
                rank = construction.observed_ranks(construction.hypotheses(values[None]))
                # A limit keeps the values on its open side, even those that rule the data out.
                away = values[0] - construction.peak.best.x[held[0]]
                is_kept = not tails.possible[0] and construction.ordering.open_side * away > 0
                p = 1.0 if is_kept else tails.p[0]
                return p, tails.error[0], construction.ordering.reported(rank).flat[0]

            p, error, statistic = attempted(run, test, (np.nan,) * 3)
            on_bound = len(held) == 1 and model.is_on_bound(held[0], values[0])
            names = ", ".join(model.layout.names[index] for index in held)
            return PValue(
                np.log(p),
                error=error,
                statistic=statistic,
                one_sided=np.bool_(on_bound or construction.ordering.one_sided),
                status=np.int64(run.status),
                method=self._sentence(f"test of {names}", run) + ".",
                toys=run.toys,
                failed_toys=run.failed_toys,
            )

        return self._for_each(model, data, batch, job)

    def belt(self, model: Model, poi: str, cl: Any, data: Any, at: Any, grid: Any) -> Belt:
        choose_strategy(model, self.search, self.solver)
        cl, index = as_level(cl), model.layout.index(poi)
        pinned, values = locate(model, {} if at is None else at)
        refuse_tracers(model, cl, values, grid)
        unknown = [n for i, n in enumerate(model.layout.names) if i not in (index, *pinned)]
        if data is None and unknown:
            raise ValueError(
                f"this belt depends on {', '.join(map(repr, unknown[:20]))}: give data= to fit "
                "them to, or their values with at="
            )
        if index in pinned:
            raise ValueError(f"at= gives nuisance values, and cannot fix {poi!r}")
        if grid is not None:
            grid = as_grid(model, index, grid)
        if data is None:
            data = typical_data(model, dict(zip(pinned, values, strict=True)))

        def job(fitter: Fitter) -> Belt:
            peak = fitter.measured(fitter.peak(fitter.model.box))
            profile = Profile(fitter, (index,), peak)
            tested = belt_grid(fitter, index, float(cl)) if grid is None else grid
            construction = self.construct(profile)
            construction.pinned = pinned, values
            run = Run(construction, self.precision, float(1 - cl))
            failed = np.full((len(tested), 1), np.nan), np.full((len(tested), 2), np.nan)
            critical, edges = attempted(run, lambda: critical_values(run, tested)[:2], failed)
            critical = construction.ordering.reported(critical)
            return Belt(
                tested,
                critical[:, 0] if critical.shape[1] == 1 else critical,
                edges,
                poi=poi,
                cl=cl,
                status=np.int64(run.status),
                method=self._sentence(f"belt for {poi}", run) + ".",
                toys=run.toys,
            )

        return self._for_each(model, data, False, job)


_NO_ENDS = np.full((1, 2), np.nan)


def attempted(run: Run, compute: Callable[[], Any], failed: Any) -> Any:
    """The answer, or ``failed`` with the cause in the run's status."""
    run.status |= Status(int(fit_status(run.construction.peak.best.state)))
    try:
        answer = failed if run.status else compute()
    except ObservedFitError:
        run.status |= Status.FIT_FAILED
    return failed if run.status & Status.FAILURES else answer


def profile_and_survey(fitter: Fitter, index: int) -> tuple[Profile, Minimum]:
    if may_have_gaps(fitter) and not fitter.model.layout.flags("discrete")[index]:
        return surveyed(fitter, index)
    profile = Profile(fitter, (index,), fitter.measured(fitter.peak(fitter.model.box)))
    return profile, profile.survey(rounds=1)


def profile_through(fitter: Fitter, held: tuple[int, ...], values: np.ndarray) -> Profile:
    profile = Profile(fitter, held, fitter.measured(fitter.peak(fitter.model.box)))
    fit = take(profile.fits(values[None]), 0)
    has_counts = any(kind.discrete for kind in structure_of(fitter.model).values())
    if has_counts and LARGEST_COUNT < fit.cost - profile.peak.best.cost < np.inf:
        raise ValueError(
            f"the tested point is too far from the data: an expected count can be at most "
            f"{LARGEST_COUNT:g}"
        )
    if fit.cost < profile.peak.best.cost - 1e-6:  # It has met a maximum that the search did not.
        return profile._replace(peak=fitter.measured(fitter.peak(fitter.model.box, start=fit.x)))
    return profile
