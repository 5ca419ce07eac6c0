"""Neyman constructions on a likelihood that is averaged over the nuisance parameters' priors."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxlim._arrays import Numeric, take
from jaxlim._bayes.priors import Priors, parse_priors
from jaxlim._inference.calls import Outcome, as_grid, check_option, locate_test
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.profiling import Profile
from jaxlim._inference.slopes import is_differentiated
from jaxlim._inference.strategy import choose_strategy
from jaxlim._integrated.hill import Hill
from jaxlim._integrated.smearing import Smearing
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._model.structure import Data, prepare_data, structure_of
from jaxlim._neyman.construction import Construction
from jaxlim._neyman.data_sets import concrete_level, for_each_data_set, refuse_tracers
from jaxlim._neyman.delegation import handed_on, is_valid
from jaxlim._neyman.gradients import differentiable_interval
from jaxlim._neyman.method import Method
from jaxlim._neyman.orderings import LikelihoodRatio, Ordering
from jaxlim._neyman.runs import Precision, Run
from jaxlim._neyman.statistic_orderings import limit
from jaxlim._neyman.submodels import data_keys
from jaxlim._results.belt import Belt
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue
from jaxlim._results.status import Status, flag

__all__ = ["belt", "interval", "pvalue"]

_ORDERINGS: dict[str, Callable[..., Ordering]] = {
    "hill": lambda profile, *unsmeared: Hill(*unsmeared),
    "conrad": lambda *_: LikelihoodRatio(),
    "upper": lambda profile, *_: limit(profile, None, side=1),
}
_NEGLIGIBLE = 1e-7  # Of 1 - cl: the weight of the nodes that are left out.


class _Options(NamedTuple):
    priors: Mapping[str, Any] | None
    ordering: str
    precision: Precision
    search: str
    solver: str | None
    progress: bool | None

    def parsed_priors(self, model: Model, held: tuple[int, ...]) -> Priors:
        check_option("ordering", self.ordering, _ORDERINGS)
        priors = parse_priors(model, self.priors)
        for index in filter(priors.covers, held):
            raise ValueError(
                f"{model.layout.names[index]!r} is tested, so it takes no prior: use jl.bayesian"
            )
        return priors

    def _method(self, name: str, smearing: Smearing, unsmeared: Profile) -> Method:
        def construct(profile: Profile) -> Construction:
            ordering = _ORDERINGS[self.ordering](profile, unsmeared, smearing.packing)
            return Construction(profile, ordering)

        return Method(name, construct, self.precision, self.search, self.solver, self.progress)

    def precise_run(self, model: Model, data: Data, priors: Priors, poi: str, cl: float) -> Run:
        fitter = Fitter(model, take(data, None), choose_strategy(model, self.search, self.solver))
        smearing = Smearing(fitter, priors, (model.layout.index(poi),), self.precision.seed)
        models, unsmeared = smearing.models(None, _NEGLIGIBLE * (1 - cl), self.precision.rtol)
        method = self._method("", smearing, unsmeared)
        return method.precise_run(models[0], take(smearing.data, 0), poi, cl)

    def run(
        self,
        model: Model,
        data: Mapping[str, Any],
        priors: Priors,
        batch: bool,
        held: tuple[int, ...],
        call: Callable[..., Outcome],
        compared: Callable[[Outcome, Outcome], Outcome] | None,
        floor: float,
        tested: np.ndarray | None = None,
    ) -> Outcome:
        """``call(method, model, data, batch=)``, ``compared`` with a coarser rule if need be."""
        strategy = choose_strategy(model, self.search, self.solver)
        refuse_tracers(priors)
        nuisance = [name for i, name in enumerate(model.layout.names) if i not in held]
        forms = {term.name: term.form for term in priors.terms}
        details = [f"prior of {name}: {form}" for name, form in forms.items()]
        details += ["flat priors otherwise" if forms else "flat priors"] * (
            sum(len(term.indices) for term in priors.terms) < len(nuisance)
        )
        details += [f"updated by {key}" for key in data_keys(model, auxiliary=True)]
        averaged = f"averaged over {', '.join(nuisance[:20])} within bounds; {'; '.join(details)}"
        name = f"Integrated-likelihood ({averaged})" if nuisance else "Integrated-likelihood"
        options = self.precision, self.search, self.solver, self.progress

        def job(fitter: Fitter) -> Outcome:
            if not is_valid(fitter):
                plain = Method(name, lambda p: Construction(p, LikelihoodRatio()), *options)
                return handed_on(functools.partial(call, plain), model, fitter.data, batch)
            smearing = Smearing(fitter, priors, held, self.precision.seed)
            models, unsmeared = smearing.models(tested, floor, self.precision.rtol)
            method = functools.partial(call, self._method(name, smearing, unsmeared))
            result = handed_on(method, models[0], smearing.data, batch)
            if len(models) == 1 or compared is None or not result.ok:
                return result
            return compared(result, handed_on(method, models[1], smearing.data, batch))

        return for_each_data_set(model, data, batch, job, strategy, self.progress, "Integrated")


@long_call
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    priors: Mapping[str, Any] | None = None,
    ordering: str = "hill",
    toys: int | str | None = None,
    rtol: float = 0.01,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Interval:
    """The values of ``poi`` that are accepted once the nuisance parameters are averaged over.

    ``priors``, such as ``{"eff": jl.Normal(1, 0.2)}``, are flat by default. Auxiliary data update
    them and leave the ensemble.
    ``ordering`` is ``"hill"``, ``"conrad"`` or ``"upper"`` (Cousins and Highland's limit).
    An exact interval works under ``grad``.

    >>> jl.integrated.interval(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9)
    s in [1.167, 9.971] at 90 % CL
    """
    options = _Options(
        priors, ordering, Precision.checked(toys, rtol, seed), search, solver, progress
    )
    choose_strategy(model, search, solver)

    def compared(fine: Interval, coarse: Interval) -> Interval:
        ends, others = (np.array([each.lower, each.upper]) for each in (fine, coarse))
        error = np.hypot(fine.error, np.nan_to_num(ends - others, posinf=np.inf, neginf=np.inf))
        imprecise = flag((error - fine.error > rtol * np.ptp(ends)).any(), Status.IMPRECISE)
        return fine._with(_error=error, _status=fine._status | imprecise)

    call = functools.partial(Method.interval, poi=poi, cl=cl)
    held, level = (model.layout.index(poi),), concrete_level(cl)
    parsed = options.parsed_priors(model, held)

    def plain(model: Model, data: Mapping[str, Any], priors: Priors) -> Interval:
        floor = _NEGLIGIBLE * (1 - level)
        return options.run(model, data, priors, batch, held, call, compared, floor)

    if not is_differentiated(model, prepare_data(model, data, batch), parsed):
        return plain(model, data, parsed)
    build = functools.partial(options.precise_run, poi=poi, cl=level)
    return differentiable_interval(plain, build, model, data, parsed, batch, progress)


@long_call
def pvalue(
    model: Model,
    data: Mapping[str, Any],
    point: Mapping[str, Any],
    *,
    priors: Mapping[str, Any] | None = None,
    ordering: str = "hill",
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> PValue:
    """The test that `interval` inverts. Every parameter outside ``point`` is averaged over.

    >>> model, data = jl.models.on_off(tau=2), {"on": 0, "off": 0}
    >>> print(f"{jl.integrated.pvalue(model, data, {'s': 2}, ordering='upper').value:.4f}")
    0.0902
    """
    options = _Options(
        priors, ordering, Precision.checked(toys, rtol, seed), search, solver, progress
    )
    choose_strategy(model, search, solver)
    held, values = locate_test(model, point)
    refuse_tracers(values)

    def compared(fine: PValue, coarse: PValue) -> PValue:
        error = np.hypot(fine.error, fine.value - coarse.value)
        imprecise = flag(not error - fine.error <= rtol * fine.value, Status.IMPRECISE)
        return fine._with(error=error, _status=fine._status | imprecise)

    scalars = {model.layout.names[index]: value for index, value in zip(held, values, strict=True)}
    call = functools.partial(Method.pvalue, point=scalars)
    parsed = options.parsed_priors(model, held)
    return options.run(model, data, parsed, batch, held, call, compared, 1e-60, values[None])


@long_call
def belt(
    model: Model,
    poi: str,
    *,
    cl: float,
    data: Mapping[str, Any] | None = None,
    grid: Numeric | None = None,
    priors: Mapping[str, Any] | None = None,
    ordering: str = "hill",
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Belt:
    """The critical values, and for a single datum the accepted data, along ``poi``.

    A model with auxiliary data needs ``data``, since they update the priors.

    >>> model, data = jl.models.on_off(tau=2), {"on": 6, "off": 2}
    >>> print(jl.integrated.belt(model, "s", cl=0.9, data=data, grid=[9.9, 10]).lower)
    [6. 7.]
    """
    options = _Options(
        priors, ordering, Precision.checked(toys, rtol, seed), search, solver, progress
    )
    choose_strategy(model, search, solver)
    index = model.layout.index(poi)
    grid = None if grid is None else as_grid(model, index, grid)
    if data is None:
        if auxiliary := data_keys(model, auxiliary=True):
            raise ValueError(f"this belt depends on the data {list(auxiliary)}: give data=")
        # These only set scales, and the accuracy of the average: the furthest value needs most.
        start = parse_priors(model, priors).confine(model).start.copy()
        if grid is not None:
            start[index] = grid.max()
        structure_of(model).require("has_mean", "a belt without data=", "mean")
        data = model.expected(model.layout.unpack(start))

    def call(method: Method, model: Model, data: Any, batch: bool) -> Belt:
        return method.belt(model, poi, cl, data, None, grid)

    floor, parsed = _NEGLIGIBLE * (1 - concrete_level(cl)), options.parsed_priors(model, (index,))
    return options.run(model, data, parsed, False, (index,), call, None, floor)
