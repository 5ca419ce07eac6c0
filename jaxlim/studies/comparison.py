"""One data set through every method."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import is_traced
from jaxlim._bayes.priors import parse_priors
from jaxlim._fit import fit
from jaxlim._inference.calls import as_level
from jaxlim._inference.strategy import choose_strategy
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._model.parameter import unknown_name
from jaxlim._model.structure import prepare_data
from jaxlim._neyman.runs import Precision
from jaxlim._results.comparison import Comparison
from jaxlim._results.interval import Interval
from jaxlim._results.status import NumericalWarning, warn_of_failures
from jaxlim._run.progress import counting, reporting
from jaxlim.studies._own_methods import as_interval
from jaxlim.studies.methods import METHODS

Function = Callable[..., Any]


@long_call
def compare(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    methods: Iterable[str] | Mapping[str, str | Function] | None = None,
    priors: Mapping[str, Any] | None = None,
    toys: int | str | None = None,
    rtol: float = 0.01,
    seed: int = 0,
    search: str = "global",
    solver: str | None = None,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Comparison:
    """The interval of every method that applies, and the reason for each that does not.

    ``methods`` picks some by the names in ``jaxlim.studies.methods.METHODS``. As a dict, it gives
    labels to such names or to your own functions, called as ``method(model, data, poi, cl=cl)``,
    which may return two ends. The other options go to the named methods that have them.

    >>> names = ["unified", "profile"]
    >>> jl.compare(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9, methods=names)
    s at 90 % CL
    method   lower   upper
    unified  1.535  10.194
    profile  1.449  10.075
    """
    chosen = _chosen(methods)
    # A mistake in the input must raise here, or it would pass for every method's refusal.
    choose_strategy(model, search, solver)
    model.layout.index(poi)
    Precision.checked(toys, rtol, seed)
    if is_traced(model, as_level(cl), prepare_data(model, data), parse_priors(model, priors)):
        raise TypeError("compare cannot run under a JAX transformation")
    fitting: dict[str, Any] = {"search": search, "solver": solver}
    options = {"priors": priors, "toys": toys, "rtol": rtol, "seed": seed, "progress": False}

    def job(label: str) -> Interval | str:
        if callable(method := chosen[label]):
            found = as_interval(method(model, data, poi, cl=cl), poi, cl)
            if not found.is_single:
                raise TypeError(f"the method {label!r} must return one interval, not {found!r}")
            return found
        if methods is None and METHODS[method].treats_nuisance and len(model.start) == 1:
            return "it differs from another method only if there are nuisance parameters"
        try:
            return METHODS[method](model, data, poi, cl=cl, **fitting, **options)
        except ValueError as refusal:
            return str(refusal)

    with warnings.catch_warnings(), reporting(progress, "Methods"):
        warnings.simplefilter("ignore", NumericalWarning)
        fit(model, data, **fitting)  # It raises for data that the model cannot produce.
        found = dict(zip(chosen, counting(job, list(chosen)), strict=True))
    result = Comparison(
        {label: each for label, each in found.items() if isinstance(each, Interval)},
        {label: each for label, each in found.items() if isinstance(each, str)},
        poi=poi,
        cl=np.float64(cl),
    )
    warn_of_failures(list(result.intervals.values()))
    return result


def _chosen(methods: Any) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        names = METHODS if methods is None else [methods] if isinstance(methods, str) else methods
        methods = {name: name for name in names}
    if not methods:
        raise ValueError("methods= must name at least one method")
    for label, method in methods.items():
        if not isinstance(label, str):
            raise TypeError(f"methods= takes names, or a dict from labels to functions: {label!r}")
        if not callable(method) and not (isinstance(method, str) and method in METHODS):
            raise unknown_name(method, "the name of a method", METHODS)
    return dict(methods)
