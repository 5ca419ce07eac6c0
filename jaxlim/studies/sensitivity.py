"""The limits and significances that an experiment can expect."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import frozen, take
from jaxlim._inference.calls import as_level, check_option
from jaxlim._inference.strategy import choose_strategy
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._results.formatting import percent
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue
from jaxlim._results.sensitivity import Sensitivity
from jaxlim.studies._own_methods import as_interval
from jaxlim.studies._sensitivity.study import Reading, study


def _bound(
    method: Any, target: Any, options: dict[str, Any], checked: Callable[[Any], Any]
) -> Callable[..., Any]:
    """As a function of the model and the data, with ``batch`` if the method has it."""
    if not callable(method):
        raise TypeError(
            f"the method must be a function, such as jl.profile.interval or pvalue, not {method!r}"
        )
    if "batch" in options:
        raise TypeError("the method is called for many data sets, so leave out batch=")

    def call(model: Model, data: Any, batch: bool = False) -> Any:
        return checked(method(model, data, target, **options, **({"batch": True} if batch else {})))

    if "batch" in inspect.signature(method).parameters:
        return call
    return lambda model, data: call(model, data)


def _keywords(method: Any, options: dict[str, Any]) -> tuple[Any, ...]:
    return options, method.keywords if isinstance(method, functools.partial) else None


def _as_pvalue(result: Any) -> PValue:
    if not isinstance(result, PValue):
        raise TypeError(f"the method must return a jl.PValue, not {type(result).__name__}")
    if getattr(result, "symbol", "") == "CLs":
        raise ValueError("CLs is a ratio of tails, with no significance: give statistic='q0'")
    return result


@long_call
def sensitivity(
    method: Callable[..., Any],
    model: Model,
    truth: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    end: str = "upper",
    data: Mapping[str, Any] | None = None,
    toys: int | str | None = None,
    seed: int = 0,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
    **options: Any,
) -> Sensitivity:
    """The mean and median of an interval's upper or lower ``end``, with 1 and 2 sigma bands.

    ``method`` is any ``interval`` function, or your own, which may return two ends; it gets the
    ``options``. ``truth`` holds the value of every parameter; with ``data``, those left out are
    fitted. The result is exact for a few counts or one continuous datum, and otherwise from
    ``toys``. It works under ``grad``.

    >>> jl.sensitivity(jl.profile.interval, jl.models.poisson(b=3), {"s": 0}, "s", cl=0.9)
    expected upper limit on s at 90 % CL: median 3.81, mean 4.06
      1 sigma: 1.83 to 6.63; 2 sigma: 1.35 to 9.30
    """
    choose_strategy(model, "local", None)
    check_option("end", end, ("upper", "lower"))
    cl, column = as_level(cl), int(end == "upper")
    bounds = take(model.box, model.layout.index(poi))
    fallback = bounds[1 - column]  # An empty interval excludes every value.

    def read(result: Interval) -> Reading:
        plain = frozen(result)
        is_empty = np.asarray(plain.empty)
        values = np.where(is_empty, frozen(fallback), getattr(plain, end))
        terms = [(1.0 * ~is_empty, getattr(result, end)), (1.0 * is_empty, fallback)]
        return Reading(values, terms, plain.error[..., column], is_empty)

    return study(
        _bound(method, poi, {"cl": cl, **options}, lambda found: as_interval(found, poi, cl)),
        *(read, model, truth, data, (toys, seed), (cl, _keywords(method, options)), progress),
        quantity=f"{end} limit on {poi} at {percent(float(frozen(cl)))} CL",
        poi=poi,
        end=end,
        cl=frozen(cl),
        bounds=np.array(frozen(bounds)),
    )


@long_call
def discovery(
    method: Callable[..., PValue],
    model: Model,
    truth: Mapping[str, Any],
    null: Mapping[str, Any],
    *,
    data: Mapping[str, Any] | None = None,
    toys: int | str | None = None,
    seed: int = 0,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
    **options: Any,
) -> Sensitivity:
    """The significance, in sigma, with which ``null`` is rejected if ``truth`` holds.

    ``method`` is any ``pvalue`` function; the rest is as for `sensitivity`. A deficit counts as 0,
    unless the test is two-sided: for a null inside the bounds, give ``kind="lower"``.

    >>> found = jl.discovery(jl.profile.pvalue, jl.models.poisson(b=3), {"s": 10}, {"s": 0})
    >>> print(f"{found.median:.2f} {found.probability_above(5):.2f}")
    4.26 0.24
    """

    def read(result: PValue) -> Reading:
        plain = frozen(result)
        with np.errstate(all="ignore"):
            sigma = np.maximum(plain.sigma, 0)
            # The slope of the significance in the logarithm of its tail.
            log_tail = plain.log_value - (1 - plain.one_sided) * np.log(2)
            slopes = -np.sqrt(2 * np.pi) * np.exp(log_tail + sigma**2 / 2)
            slopes = np.where((sigma > 0) & (sigma < np.inf), slopes, 0.0)
            errors = abs(slopes) * plain.error / plain.value
        return Reading(sigma, [(slopes, result.log_value)], errors, np.zeros(sigma.shape, bool))

    if not isinstance(null, Mapping):
        raise TypeError(f"the null must be a dict such as {{'s': 0}}, not {null!r}")
    return study(
        _bound(method, null, options, _as_pvalue),
        *(read, model, truth, data, (toys, seed), (null, _keywords(method, options)), progress),
        quantity=f"significance against the null value of {', '.join(map(str, null))}",
        poi="",
        end="",
        cl=np.float64(np.nan),
        bounds=np.array([0, np.inf]),
    )
