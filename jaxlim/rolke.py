"""Profile-likelihood intervals with the conventions of ROOT's TRolke."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxlim import models, profile
from jaxlim._arrays import Numeric, as_float, common_shape, is_traced, namespace, select
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.model import Model
from jaxlim._model.parameter import Parameter, unknown_name
from jaxlim._model.structure import LARGEST_COUNT, prepare_data, structure_of
from jaxlim._options import checks_options
from jaxlim._results.interval import Interval
from jaxlim._results.status import Status

__all__ = ["critical_number", "interval", "limits"]

# TRolke's names for a measurement and its constant, with ours.
_BACKGROUNDS = [{"y": "off", "tau": "tau"}, {"bm": "b_measured", "sdb": "b_error"}, {"b": "b"}]
_EFFICIENCIES = [
    {"z": "passed", "m": "trials"},
    {"em": "eff_measured", "sde": "eff_error"},
    {"e": "eff"},
]
_DATA = ("off", "b_measured", "passed", "eff_measured")


class _Limits(NamedTuple):
    lower: Numeric
    upper: Numeric
    estimate: Numeric
    status: Numeric


@checks_options
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: Numeric,
    bounded: bool = False,
    count: str = "on",
    batch: bool = False,
) -> Interval:
    """TRolke's interval for any model with a signal ``poi`` and one count, the datum ``count``.

    Unless ``bounded``, the likelihood is compared with its maximum even at a negative signal, and
    the count is raised until the upper end is positive. At a count of 0 the upper end is
    extrapolated from those at 1 and 2.

    >>> jl.rolke.interval(jl.models.on_off(tau=2), {"on": 0, "off": 2}, "s", cl=0.9)
    s in [0, 1.153] at 90 % CL
      The lower end is the parameter's bound.
    """
    if is_traced(model, data, cl):
        raise TypeError(
            "TRolke's conventions need concrete values: pass batch=True for many data sets, or "
            "use jl.profile.interval, which works under jit, vmap and grad"
        )
    choose_strategy(model, "local", None)
    index, data = model.layout.index(poi), prepare_data(model, data, batch)
    if count not in data:
        raise unknown_name(count, "among the model's data (name the count with count=)", data)
    datum, signal = structure_of(model)[count], model.arguments.get(poi)
    ceiling = model.box.upper[index]
    if not datum.discrete or data[count].ndim != batch or signal is None or ceiling <= 0:
        raise ValueError(
            "TRolke's conventions are defined for one count and a scalar signal that can be "
            "positive: use jl.profile.interval for this model"
        )
    start = signal.init if signal.init > 0 else None
    model = model.replace(
        **{poi: Parameter(start, lower=0 if bounded else -math.inf, upper=ceiling)}
    )

    def plain(n: Numeric) -> _Limits:
        found = profile.interval(model, {**data, count: n}, poi, cl=cl, batch=batch)
        lower, upper = np.maximum([found.lower, found.upper], 0)
        status = found._status & int(Status.FAILURES | Status.GAPS)
        return _Limits(lower, upper, found.estimate, status)

    n = data[count]
    found = plain(np.where(n == 0, 1.0, n))
    if np.any(n == 0):
        second = plain(np.where(n == 0, 2.0, n))
        with np.errstate(invalid="ignore"):
            upper = np.where(np.isinf(found.upper), np.inf, 2 * found.upper - second.upper)
        extrapolated = _Limits(
            0 * upper.clip(0, 1), upper.clip(0), 0.0, found.status | second.status
        )
        found = select(n == 0, extrapolated, found)
    if not bounded and np.any(too_low := found.upper == 0):
        raised = plain(_first_count(lambda k: ~too_low | (plain(k).upper != 0), n))
        found = select(too_low, raised._replace(estimate=found.estimate), found)
    return Interval(
        np.stack([found.lower, found.upper], axis=-1)[..., None, :],
        np.ones(n.shape, int)[()],
        poi=poi,
        bounds=(0.0, ceiling),
        estimate=np.maximum(found.estimate, 0),
        cl=np.full(n.shape, cl)[()],
        status=found.status[()],
        procedure=(
            f"Profile-likelihood interval for {poi} with the two-sided threshold of Wilks' theorem "
            "and TRolke's conventions: the upper end at a count of 0 is extrapolated from those at "
            "1 and 2, and the reference likelihood is "
            + (
                f"the maximum over {poi} >= 0 (bounded)"
                if bounded
                else "the maximum even at a negative signal, with the count raised until the "
                "upper end is positive (unbounded)"
            )
        ),
    )


def _first_count(passes: Callable[[Numeric], Numeric], failing: Numeric) -> Numeric:
    """The least of ``failing`` + 1, 2, ... that passes a test which all higher counts pass too."""
    low, high = np.zeros_like(failing), np.ones_like(failing)
    while not np.all(passed := passes(failing + high)):
        if np.max(high) > LARGEST_COUNT / 8:
            raise ValueError("no count gives a positive limit: check that the signal adds to it")
        low, high = np.where(passed, low, high), np.where(passed, high, 2 * high)
    while np.any(high - low > 1):
        middle = np.ceil((low + high) / 2)
        passed = passes(failing + middle)
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    return failing + high


def _translate(inputs: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
    """The model and auxiliary data that TRolke's names stand for."""
    for names in (b | e for b in _BACKGROUNDS for e in [*_EFFICIENCIES, {}]):
        if names.keys() == inputs.keys():
            ours = {names[name]: as_float(value, name) for name, value in inputs.items()}
            data = {key: ours.pop(key) for key in _DATA if key in ours}
            return models.rolke(negative_background="b_error" in ours, **ours), data
    raise TypeError(
        "give the background as y and tau, as bm and sdb, or as b; and the efficiency as z and m, "
        f"as em and sde, or as e; not {', '.join(inputs) or 'nothing'}"
    )


@checks_options
def limits(x: Numeric, *, cl: Numeric, bounded: bool = False, **inputs: Numeric) -> Interval:
    """TRolke's ``GetLimits`` for the count ``x``, with its names for the inputs.

    The background is ``y`` and ``tau`` (Poisson), ``bm`` and ``sdb`` (Normal) or ``b`` (known).
    The efficiency is ``z`` and ``m`` (binomial), ``em`` and ``sde`` (Normal) or ``e`` (known, 1 by
    default). ``x`` and the measurements may be lists of one length.

    >>> jl.rolke.limits(10, y=3, tau=2.5, em=0.9, sde=0.05, cl=0.95)
    s in [3.88, 18.46] at 95 % CL
    """
    model, data = _translate(inputs)
    data["on"] = as_float(x, "x")
    shape = common_shape(**data)
    data = {key: namespace(value).broadcast_to(value, shape) for key, value in data.items()}
    return interval(model, data, "s", cl=cl, bounded=bounded, batch=bool(shape))


def critical_number(*, cl: Numeric, **inputs: Numeric) -> int:
    """TRolke's ``GetCriticalNumber``: the least count whose interval excludes a signal of 0.

    >>> jl.rolke.critical_number(y=3, tau=2.5, em=0.9, sde=0.05, cl=0.95)
    5
    """
    model, data = _translate(inputs)

    def excludes_zero(n: Numeric) -> bool:
        found = profile.interval(model, {**data, "on": n}, "s", cl=cl)
        if np.isnan(found.lower):
            raise RuntimeError(f"the interval at a count of {n:g} failed: {found}")
        return bool(found.lower > 0)

    return int(_first_count(excludes_zero, np.float64(0)))
