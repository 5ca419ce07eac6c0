"""The tests that the library's methods invert, which give verdicts without intervals."""

import contextlib
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from jaxlim._arrays import take
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.profiling import Profile
from jaxlim._model.structure import Data, structure_of
from jaxlim._neyman.belts import critical_values
from jaxlim._neyman.construction import EXACT_TIE, TOY_TIE, Construction, ObservedFitError
from jaxlim._neyman.ensemble import UnaffordableError
from jaxlim._neyman.enumeration import Enumeration, can_enumerate
from jaxlim._neyman.named_methods import classical_method, unified_method
from jaxlim._neyman.orderings import LikelihoodRatio
from jaxlim._neyman.quadrature import can_integrate
from jaxlim._neyman.runs import Precision, Run
from jaxlim._neyman.statistics import Estimate
from jaxlim._neyman.trials import Trials
from jaxlim._regions.likelihood_map import wilks_root
from jaxlim._results.status import Status
from jaxlim.studies._coverage.calls import Call, as_batch
from jaxlim.studies._coverage.groups import Study
from jaxlim.studies._coverage.judge import Judge, Table, Verdicts
from jaxlim.studies._coverage.shared_test import SharedTest
from jaxlim.studies._coverage.truth import typical_fitter

_MOST_PVALUES = 4  # For each data set; an interval costs little more.
_MOST_SHARED_OUTCOMES = 30_000
_BELTS_PER_INTERVAL = 12  # In time, for one count.
_ESTIMATE_TIE = 1e-5  # In widths, as for the observed counts' estimate.
_BELT_ERROR = 1e-6  # Of 1 - cl, for a continuous datum.
_SIDES = {"two-sided": 0, "upper": 1, "lower": -1}


class _Fitting(Judge):
    def __init__(self, study: Study) -> None:
        self.study = study

    def construct(self, profile: Profile) -> Construction:
        return Construction(profile, LikelihoodRatio())

    def construction(self, fitter: Fitter, point: np.ndarray) -> Construction:
        peak = fitter.measured(fitter.peak(fitter.model.box, start=point))
        return self.construct(Profile(fitter, self.study.held, peak))

    def calibrated(self, fitter: Fitter, point: np.ndarray, values: np.ndarray) -> Construction:
        construction = self.construction(fitter, point)
        with contextlib.suppress(ObservedFitError):  # Then every fit gets the full search.
            construction.calibrate(values, self.study.precision.seed)
        return construction

    def points(self, point: np.ndarray, values: np.ndarray) -> np.ndarray:
        points = np.tile(point, (len(values), 1))
        points[:, self.study.held] = values
        return points


def _trials(construction: Construction, data: Data) -> Trials:
    fitter, held, peak = construction.profile
    return Trials(fitter._replace(data=data), held, peak, construction.effort)


class BestFits(_Fitting):
    """No verdicts: the quantities are the maximum-likelihood estimates."""

    def at(self, fitter: Fitter, point: np.ndarray, values: np.ndarray) -> Verdicts:
        construction = self.calibrated(fitter, point, values)

        def verdicts(data: Data, needed: np.ndarray) -> Table:
            fits = _trials(construction, data).free(point)
            estimates = np.where(fits.converged[:, None], fits.x[:, self.study.held], np.nan)
            return Table(np.zeros(needed.shape), estimates)

        return verdicts


class Wilks(_Fitting):
    description = "from the likelihood ratio at the true value"

    def __init__(self, study: Study, side: int, root: float) -> None:
        super().__init__(study)
        self.side, self.root = side, root

    def at(self, fitter: Fitter, point: np.ndarray, values: np.ndarray) -> Verdicts:
        construction, points = self.calibrated(fitter, point, values), self.points(point, values)

        def verdicts(data: Data, needed: np.ndarray) -> Table:
            ratios, best = _trials(construction, data).ratios(points)
            roots = np.sqrt(ratios)
            if self.side:
                roots *= self.side * np.sign(values[:, 0] - best.x[:, self.study.held])
            return Table.of_margins(self.root - roots)

        return verdicts


class Neyman(_Fitting):
    """Without nuisance parameters a belt serves all data sets, and with them a `SharedTest`."""

    description = "from the method's test at the true value"

    def __init__(self, study: Study, method: Any) -> None:
        super().__init__(study)
        self.method = method
        self.pools_values = len(study.held) == len(study.model.start)
        if not self.pools_values:  # The work grows as the square of their number.
            self.most_outcomes = _MOST_SHARED_OUTCOMES

    def construct(self, profile: Profile) -> Construction:
        return self.method.construct(profile)

    def at(self, fitter: Fitter, point: np.ndarray, values: np.ndarray) -> Verdicts:
        points = self.points(point, values)
        if self.pools_values:
            construction = self.construction(fitter, point)
            test = self._belt(construction, points, values)
        else:
            construction = self.calibrated(fitter, point, values)
            test = self._shared(construction, points)

        def verdicts(data: Data, needed: np.ndarray) -> Table:
            table, side = test(data, needed), construction.ordering.open_side
            if side and (impossible := np.isneginf(table.margins)).any():
                # A limit reaches its bound, also across values that cannot produce the data.
                best = _trials(construction, data).free(point).x[:, self.study.held]
                table.margins[impossible & (side * (values[:, 0] - best) > 0)] = np.inf
            return table

        return verdicts

    @staticmethod
    def _tie(construction: Construction) -> float:
        """Estimates that are equal for different counts differ by the noise of their fits."""
        ordering, kinds = construction.ordering, structure_of(construction.fitter.model).values()
        by_estimate = any(isinstance(part, Estimate) for part in vars(ordering).values())
        return _ESTIMATE_TIE * (by_estimate and all(kind.discrete for kind in kinds))

    def _belt(self, construction: Construction, points: np.ndarray, values: np.ndarray) -> Verdicts:
        alpha, fitter = self.study.alpha, construction.fitter
        run = Run(construction, self.method.precision, alpha)
        try:
            critical = critical_values(run, values)[0]
        except ObservedFitError:
            run.status |= Status.FIT_FAILED
        if run.status & Status.FAILURES:
            return lambda data, needed: Table.of_margins(np.full(needed.shape, np.nan))
        noise = _BELT_ERROR * alpha * can_integrate(fitter.model, fitter.data)
        if run.toys:
            noise = math.sqrt(alpha * (1 - alpha) * len(values) / run.toys)
        tie = (TOY_TIE if run.toys else EXACT_TIE) * (1 + abs(critical))
        critical = critical + np.maximum(tie, self._tie(construction))

        def verdicts(data: Data, needed: np.ndarray) -> Table:
            ranks = construction.ranks(data, points[:, None], construction.effort, loose=False)
            margins = (critical - ranks[:, :, 0, : critical.shape[1]]).min(-1)
            possible = fitter._replace(data=data).log_probs_at(points) > -np.inf
            return Table.of_margins(np.where(possible, margins, -np.inf), noise)

        return verdicts

    def _shared(self, construction: Construction, points: np.ndarray) -> Verdicts:
        options = self.study.alpha, self.method.precision, self._tie(construction)
        tests = [SharedTest(construction, point, *options) for point in points]

        def verdicts(data: Data, needed: np.ndarray) -> Table:
            margins = _by_value(lambda column, some: tests[column].margins(some), data, needed)
            return Table.of_margins(margins, max(test.noise for test in tests))

        return verdicts


def _by_value(test: Callable[[int, Data], Any], data: Data, needed: np.ndarray) -> np.ndarray:
    margins = np.zeros(needed.shape)
    for column in np.flatnonzero(needed.any(axis=0)).tolist():
        margins[needed[:, column], column] = test(column, take(data, needed[:, column]))
    return margins


class PValues(Judge):
    """For constructions that depend on the observed data in other ways."""

    description = "from each data set's p-value at the true value"
    pools_values = is_pure = False

    def __init__(self, study: Study, call: Call, pvalue: Callable[..., Any]) -> None:
        self.study, self.call, self.pvalue = study, call, pvalue

    def at(self, fitter: Fitter, point: np.ndarray, values: np.ndarray) -> Verdicts:
        model, options = self.study.model, self.call.keywords | {"batch": True}

        def test(column: int, data: Data) -> np.ndarray:
            tested = {self.call.poi: values[column, 0]}
            found = self.pvalue(model, as_batch(model, data), tested, **options)
            return np.where(found.ok, found.value - np.nextafter(self.study.alpha, 1), np.nan)

        return lambda data, needed: Table.of_margins(_by_value(test, data, needed))


def _wilks(study: Study, call: Call) -> Judge | None:
    options, dof = call.options, len(study.held)
    side, delta = _SIDES.get(options.get("kind", "two-sided")), options["delta"]
    if side is None or (side and study.alpha >= 0.5) or np.ndim(delta) or not (delta or 1) > 0:
        return None  # The method itself says what is wrong.
    root = -ndtri(study.alpha) if side else wilks_root(np.array(1 - study.alpha), dof)
    return Wilks(study, side, float(root if delta is None else math.sqrt(2 * delta)))


def _has_few_outcomes(study: Study, fitter: Fitter, values: int) -> bool:
    """Then each outcome's interval costs less than a test of each value."""
    if study.precision.toys is not None or not can_enumerate(fitter.model, fitter.data):
        return False
    try:
        Enumeration(fitter, study.log_cut, values // _BELTS_PER_INTERVAL).outcomes(study.points)
    except UnaffordableError:
        return False
    return True


def _neyman(study: Study, call: Call) -> Judge | None:
    options, model, level = call.options, study.model, 1 - study.alpha
    has_nuisance = len(study.held) < len(model.start)
    if options["toys"] not in (None, "auto") or options.get("nuisance", "profile") != "profile":
        return None
    fitter = typical_fitter(model, study.points[0], study.strategy)
    if has_nuisance and can_integrate(model, fitter.data):
        return None
    if len(study.held) == 1 and _has_few_outcomes(study, fitter, len(study.tested)):
        return None
    rtol = min(math.sqrt(level / (study.alpha * study.wanted_toys)), 0.3)
    precision = Precision(options["toys"], rtol, study.precision.seed)
    if call.module == "unified":
        ordering = options.get("ordering", "feldman-cousins")
        shared = ["feldman-cousins", "giunti"] + ["estimator", "strong"] * (not has_nuisance)
        if ordering in shared:
            return Neyman(study, unified_method(ordering, "profile", level, precision))
    elif (kind := options["kind"]) == "probability" or (
        len(study.held) == 1 and not (has_nuisance and kind == "shortest")
    ):
        statistic = options.get("statistic")
        return Neyman(study, classical_method(kind, statistic, "profile", level, precision))
    return None


def inverted_test(study: Study, call: Call) -> Judge | None:
    """None if the method's intervals have to be built."""
    if call.module == "profile":
        return _wilks(study, call)
    if call.module is None or call.options.get("statistic") == "q0":
        return None
    module, options = importlib.import_module(f"jaxlim.{call.module}"), call.options
    if call.module in ("unified", "classical") and (judge := _neyman(study, call)):
        return judge
    # A p-value serves only where the intervals of all levels are nested.
    is_nested = options.get("kind") != "shortest" and options.get("ordering") != "estimator"
    if is_nested and isinstance(call.poi, str) and len(study.tested) <= _MOST_PVALUES:
        return PValues(study, call, module.pvalue) if options["toys"] in (None, "auto") else None
    return None
