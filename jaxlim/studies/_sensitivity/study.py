"""A method's answers for all the experiments at a truth, summarised and made differentiable."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlim._arrays import Numeric, frozen, is_traced, namespace, take
from jaxlim._fit import fit
from jaxlim._inference.calls import locate, on_host
from jaxlim._inference.slopes import moving_places, warn_of_no_slope, with_slopes
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.model import Model
from jaxlim._neyman.runs import Precision
from jaxlim._results.sensitivity import Sensitivity, statistical_choices
from jaxlim._results.status import NumericalWarning, Status, flag, warn_of_failures
from jaxlim._run.progress import counting, reporting
from jaxlim.studies._coverage.calls import as_batch, one_of
from jaxlim.studies._coverage.truth import invalid_truth, typical_fitter
from jaxlim.studies._sensitivity.experiments import Experiments, experiments_at, scores
from jaxlim.studies._sensitivity.summary import summarise

_BATCH = 128  # Under grad, so that one compiled size serves any number of experiments.
_MOST_FAILED = 1e-3  # Of the probability.
_KEPT_ADVICE = Status.IMPRECISE | Status.TOYS_FAILED | Status.INTEGRAL_ROUGH


class Reading(NamedTuple):
    """One number from each result. It changes as the sum of ``slopes * source`` over its terms."""

    values: np.ndarray
    terms: list[tuple[np.ndarray, Numeric]]
    errors: np.ndarray
    is_empty: np.ndarray


def true_point(model: Model, truth: Mapping[str, Any], data: Mapping[str, Any] | None) -> Numeric:
    for name in set(truth if isinstance(truth, Mapping) else ()) & model.constants.keys():
        raise ValueError(f"{name!r} is a known constant, not part of truth: use model.replace()")
    held, values = locate(model, truth)
    if data is not None:
        return model.layout.pack(_fitted(model, data, truth))
    if missing := [name for i, name in enumerate(model.layout.names) if i not in held]:
        raise ValueError(
            f"the truth has no value for {', '.join(map(repr, missing[:20]))}: give one, or give "
            "data= to fit it to"
        )
    return values[np.argsort(held)]


def _fitted(model: Model, data: Mapping[str, Any], truth: Mapping[str, Any]) -> Any:
    best = fit(model, data, fixed=truth)
    if not frozen(best).ok:
        raise ValueError("the fit to data= at the given truth failed: give every parameter's value")
    return best.params


def _results(
    method: Callable[..., Any], model: Model, experiments: Experiments, in_blocks: bool
) -> list[tuple[Any, int]]:
    """Results in order, each with the number of its elements that count."""
    count = len(experiments.weights)
    if "batch" not in inspect.signature(method).parameters:
        sets = as_batch(model, experiments.data)
        return list(counting(lambda row: (method(model, one_of(sets, row)), 1), range(count)))
    size = _BATCH if in_blocks else count

    def block(start: int) -> tuple[Any, int]:
        data = take(experiments.data, np.arange(start, start + size).clip(max=count - 1))
        return method(model, as_batch(model, data), batch=True), min(size, count - start)

    return list(counting(block, range(0, count, size))) if in_blocks else [block(0)]


def _without_failures(experiments: Experiments, values: np.ndarray) -> np.ndarray:
    """The few that failed count as the nearest in order that did not, or as a typical one."""
    known = np.flatnonzero(~np.isnan(values))
    if not known.size or not experiments.is_ordered:
        return np.where(np.isnan(values), np.median(values[known]) if known.size else 0, values)
    return values[known[abs(known - np.arange(len(values))[:, None]).argmin(axis=1)]]


def _weight_terms(
    experiments: Experiments, live: tuple[Model, Numeric], by_weight: np.ndarray
) -> list[tuple[np.ndarray, Numeric]]:
    if not (places := moving_places(live)):
        return []
    model, point = frozen(live)
    with on_host(False, ""):
        slopes = by_weight @ scores(experiments, model, point, places)
    if np.isnan(slopes).any():
        warn_of_no_slope(
            "an input makes new data possible (a mean of exactly 0, or a moving edge of a range), "
            "and weights cannot follow that. Start from a small positive mean."
        )
    leaves = [jax.tree.leaves(live)[place] for place in places]
    parts = np.split(slopes, np.cumsum([leaf.size for leaf in leaves])[:-1], axis=1)
    return [(part.reshape(-1, *leaf.shape), leaf) for part, leaf in zip(parts, leaves, strict=True)]


def study(
    method: Callable[..., Any],
    read: Callable[[Any], Reading],
    model: Model,
    truth: Mapping[str, Any],
    data: Mapping[str, Any] | None,
    sampling: tuple[Any, Any],
    inputs: Any,
    progress: bool | None,
    **labels: Any,
) -> Sensitivity:
    """Of ``method(model, data)``. ``inputs`` are its other numbers that may be differentiated."""
    strategy, precision = (
        choose_strategy(model, "local", None),
        Precision.checked(sampling[0], 0.5, sampling[1]),
    )
    point = true_point(model, truth, data)
    if is_traced(frozen((model, point, inputs))):
        raise TypeError(
            "a study adapts to its truth, so it cannot run under jit or vmap; jax.grad works"
        )
    toys = precision.fixed_toys or (0 if precision.toys else None)
    plain, centre = frozen((model, point))
    with on_host(False, ""):
        fitter = typical_fitter(plain, centre, strategy)
        experiments = experiments_at(fitter, centre, toys, precision.seed)
    if np.isnan(experiments.total):
        raise invalid_truth(plain, centre)
    with warnings.catch_warnings(), reporting(progress, "Experiments"):
        warnings.simplefilter("ignore", NumericalWarning)
        results = _results(method, model, experiments, is_traced(model, inputs))

    readings, sizes = [read(result) for result, _ in results], [size for _, size in results]

    def joined(parts: Any) -> np.ndarray:
        return np.concatenate([np.ravel(part)[:n] for part, n in zip(parts, sizes, strict=True)])

    values, errors, is_empty = (joined([each[i] for each in readings]) for i in (0, 2, 3))
    codes, weights = joined([frozen(result._status) for result, _ in results]), experiments.weights
    failed = np.isnan(values) | (codes & int(Status.FAILURES) != 0)
    status = np.bitwise_or.reduce(codes[weights > 1e-4] & int(_KEPT_ADVICE), initial=0)
    status |= flag(abs(experiments.total - 1) > 1e-4, Status.PROBABILITY_LOST)
    if (lost := weights[failed].sum()) > _MOST_FAILED:
        status |= np.bitwise_or.reduce(codes & int(Status.FAILURES)) or int(Status.END_NOT_FOUND)
    is_ok, status = not status & Status.FAILURES, status | flag(lost > 1e-6, Status.TOYS_FAILED)
    with np.errstate(all="ignore"):
        found = summarise(
            experiments, _without_failures(experiments, np.where(failed, np.nan, values))
        )
        spread = np.ptp(found.values[np.isfinite(found.values)]) if np.isfinite(values).any() else 0
        noise = found.by_value @ np.where(failed, spread, np.nan_to_num(errors))

    terms = _weight_terms(experiments, (model._with(start=plain.start), point), found.by_weight)
    for reading, size, start in zip(readings, sizes, np.cumsum([0, *sizes]), strict=False):
        for slopes, source in (term for term in reading.terms if is_traced(term[1])):
            block = np.zeros((len(found.numbers), np.size(slopes)))
            block[:, :size] = (found.by_value * ~failed)[:, start : start + size]
            block = (block * np.ravel(slopes)).reshape(-1, *np.shape(slopes))
            terms.append((block, source))
    spoilt = 1.0 if is_ok else np.nan
    numbers = with_slopes(spoilt * found.numbers, [(spoilt * a, source) for a, source in terms])
    names = ", ".join(
        f"{n} = {x:.4g}" for n, x in zip(model.layout.names[:8], centre, strict=False)
    )
    names += ", ..." * (len(centre) > 8) + " (the others fitted to the data)" * (data is not None)
    texts = (getattr(each, "procedure", each.method).rstrip(".") for each, _ in results)
    procedure = "; or ".join({tuple(statistical_choices(text)): text for text in texts}.values())
    result = Sensitivity(
        (numbers[0], numbers[1:]),
        np.hypot(found.errors, noise),
        (spoilt * found.values, found.weights) if namespace(numbers) is np else (None, None),
        empty_rate=weights[is_empty].sum(),
        toys=np.int64(experiments.toys),
        status=np.int64(status),
        method=(
            f"Distribution of the {labels['quantity']} for data at {names}, "
            f"{experiments.description}. {procedure}."
        ),
        **labels,
    )
    warn_of_failures([frozen(result)])
    return result
