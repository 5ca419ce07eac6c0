"""The limits of Rolke and Lopez (NIM A 458 (2001) 745), which treat a deficit apart."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxlim import profile
from jaxlim._inference.calls import Outcome, check_option, locate_test
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.profiling import Profile
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.model import Model
from jaxlim._neyman.construction import Construction
from jaxlim._neyman.data_sets import for_each_data_set
from jaxlim._neyman.delegation import handed_on, is_valid
from jaxlim._neyman.method import Method
from jaxlim._neyman.orderings import LikelihoodRatio, Ordering, Probability
from jaxlim._neyman.runs import Precision
from jaxlim._options import checks_options
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue

__all__ = ["interval", "pvalue"]

_ORDERINGS = {"feldman-cousins": LikelihoodRatio, "probability": Probability}


class _AlongProfile(Construction):
    description = (
        "where the profiled nuisance values lie in the confidence region of all parameters"
    )

    def __init__(self, profile: Profile, ordering: Ordering) -> None:
        super().__init__(profile, ordering)
        self.ranked_parameters = tuple(range(len(self.fitter.model.start)))


def _by_case(
    model: Model,
    data: Mapping[str, Any],
    batch: bool,
    index: int,
    for_excess: Callable[..., Outcome],
    for_deficit: Callable[..., Outcome],
    ordering: str,
    precision: Precision,
    search: str,
    solver: str | None,
    progress: bool | None,
) -> Outcome:
    check_option("ordering", ordering, _ORDERINGS)
    lower = model.box.lower[index]
    if lower == -np.inf or model.layout.flags("periodic")[index]:
        raise ValueError(
            f"a deficit is a best fit on the lower bound, and {model.layout.names[index]!r} has "
            "none: give it one, or use jl.profile"
        )
    construct = functools.partial(_AlongProfile, ordering=_ORDERINGS[ordering]())
    exact = Method("Rolke-Lopez (deficit)", construct, precision, search, solver, progress)

    def job(fitter: Fitter) -> Outcome:
        peak = fitter.measured(fitter.peak(fitter.model.box))
        # Data that equal the background leave the fit within its rounding of the bound.
        is_excess = peak.best.x[index] - lower > 1e-6 * peak.unit[index]
        if is_excess and peak.best.converged and is_valid(fitter):
            method = functools.partial(for_excess, search=search, solver=solver, progress=False)
            result = handed_on(method, model, fitter.data, False)
            field = "procedure" if isinstance(result, Interval) else "method"
            text = getattr(result, field)
            return result._with(**{field: f"Rolke-Lopez (excess): {text[0].lower()}{text[1:]}"})
        return handed_on(functools.partial(for_deficit, exact), model, fitter.data, batch)

    strategy = choose_strategy(model, search, solver)
    return for_each_data_set(model, data, batch, job, strategy, progress, "Rolke-Lopez")


@checks_options
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    ordering: str = "feldman-cousins",
    toys: int | str | None = None,
    rtol: float = 0.01,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
) -> Interval:
    """The profile-likelihood interval for an excess: a best fit above the lower bound of ``poi``.

    For a deficit, it ends where the curve of profiled nuisance values leaves the confidence region
    in all the parameters, which ``ordering`` (``"feldman-cousins"`` or ``"probability"``) ranks.

    >>> jl.rolke_lopez.interval(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9)
    s in [1.449, 10.075] at 90 % CL
    """
    choose_strategy(model, search, solver)
    methods = (functools.partial(f, poi=poi, cl=cl) for f in (profile.interval, Method.interval))
    options = ordering, Precision.checked(toys, rtol, seed), search, solver, progress

    def with_error(*arguments: Any, **keywords: Any) -> Interval:
        result = for_excess(*arguments, **keywords)
        return result._with(_error=result.error)  # As in a batch's other rows.

    for_excess, for_deficit = methods
    return _by_case(model, data, batch, model.layout.index(poi), with_error, for_deficit, *options)


@checks_options
def pvalue(
    model: Model,
    data: Mapping[str, Any],
    point: Mapping[str, Any],
    *,
    ordering: str = "feldman-cousins",
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
) -> PValue:
    """The test of one parameter's value that `interval` inverts.

    >>> jl.rolke_lopez.pvalue(jl.models.on_off(tau=2), {"on": 6, "off": 2}, {"s": 0})
    p = 0.007977 (2.41 sigma)
    """
    choose_strategy(model, search, solver)
    held, _ = locate_test(model, point, only_one=True)
    for_excess, for_deficit = (
        functools.partial(f, point=point) for f in (profile.pvalue, Method.pvalue)
    )
    options = ordering, Precision.checked(toys, rtol, seed), search, solver, progress
    return _by_case(model, data, batch, held[0], for_excess, for_deficit, *options)
