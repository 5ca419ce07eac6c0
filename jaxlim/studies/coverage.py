"""How often a method's interval or region holds the truth."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxlim._arrays import is_traced
from jaxlim._inference.calls import as_level, on_host
from jaxlim._inference.strategy import choose_strategy
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._neyman.runs import Precision
from jaxlim._regions.window import Request
from jaxlim._results.coverage import Coverage
from jaxlim._results.status import NumericalWarning, Status, flag, warn_of_failures
from jaxlim.studies._coverage.answers import QUANTITIES, Intervals, Regions
from jaxlim.studies._coverage.calls import Call
from jaxlim.studies._coverage.groups import MOST_AUTOMATIC_TOYS, Study
from jaxlim.studies._coverage.judge import Judge
from jaxlim.studies._coverage.point_tests import BestFits, PValues, inverted_test
from jaxlim.studies._coverage.sums import Measured, measure
from jaxlim.studies._coverage.truth import Grid, as_grid

MOST_WRONG_VALUES = 2000
_MOST_RATES = 20_000_000  # True points times wrong values.
_MOST_FAILURES = 0.05  # Of 1 - cl.
_MOST_LOST = 1e-4


@long_call
def coverage(
    method: Callable[..., Any],
    model: Model,
    truth: Mapping[str, Any],
    poi: str | Sequence[str],
    *,
    cl: float,
    against: Any = None,
    lengths: bool = False,
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Coverage:
    """The probability that ``method(model, data, poi, cl=cl)`` holds the true value.

    ``method`` is an ``interval`` or ``region`` function, a ``functools.partial`` of one, or your
    own, which may return two ends. ``truth`` has a value for every parameter; arrays broadcast into
    a grid. ``against`` gives wrong values of ``poi``, for the power to exclude them.

    It is exact for a few counts or one continuous datum. Otherwise toys give 1 - coverage a
    relative error of about ``rtol``; ``toys=N`` forces N effective toys at each point. Where a test
    at the true value is enough, intervals are built only for ``lengths=True``, or when their
    lengths are first read.

    >>> model, truth = jl.models.poisson(b=3), {"s": [0.5, 2, 6]}
    >>> found = jl.coverage(jl.profile.interval, model, truth, "s", cl=0.9)
    >>> print(found.value.round(3))
    [0.973 0.928 0.904]
    """
    choose_strategy(model, "global", None)
    if is_traced(model, truth, against, cl := as_level(cl)):
        raise TypeError("coverage cannot run under a JAX transformation; it takes arrays")
    is_region = not isinstance(poi, str)
    held = Request.checked(model, poi, None).held if is_region else (model.layout.index(str(poi)),)
    pois = tuple(model.layout.names[index] for index in held)
    call = Call.of(method, pois if is_region else poi, float(cl))
    grid = as_grid(model, truth, tuple(range(len(model.start))), "the truth")
    wrong = _wrong_values(model, against, held, len(grid.rows))
    options = call.options if call.module else {}
    strategy = choose_strategy(model, options.get("search", "global"), options.get("solver"))
    precision = Precision.checked(toys, rtol, seed)
    study = Study(model, strategy, grid.rows, held, wrong.rows, float(1 - cl), precision)
    builder = (Regions if is_region else Intervals)(study, call)
    test = inverted_test(study, call)

    def run(judge: Judge) -> Measured:
        with _quietly(progress):
            return measure(study, judge)[0]

    def of_best_fits() -> dict[str, Any]:
        return _bias(study, grid, run(BestFits(study)), 0)

    def of_intervals(found: Measured | None = None) -> dict[str, Any]:
        found = run(builder) if found is None else found
        means = _means(study, grid, found)
        has_estimates = not np.isnan(found.means[:, len(QUANTITIES) :]).all()
        return means | (_bias(study, grid, found, len(QUANTITIES)) if has_estimates else {})

    judge = builder if test is None or lengths else test
    with _quietly(progress):
        found, groups = measure(study, judge)
    means = of_intervals(found) if judge is builder else {}
    if lengths and "bias" not in means:
        means |= of_best_fits()
    sums = "; or ".join(dict.fromkeys(group.ensemble.description for group in groups))
    status, lost = _status(study, judge, found), found.lost[:, None] > _MOST_LOST
    accepted, errors = np.where(lost, np.nan, found.accepted), found.errors + found.failed
    shape = grid.shape + wrong.shape
    result = Coverage(
        accepted[:, 0].reshape(grid.shape)[()],
        error=errors[:, 0].reshape(grid.shape)[()],
        failed=found.failed[:, 0].reshape(grid.shape)[()],
        power=(1 - accepted - found.failed)[:, 1:].clip(0).reshape(shape)[()],
        power_error=errors[:, 1:].reshape(shape)[()],
        truth=grid.by_name(model.layout.names),
        against=wrong.by_name(pois),
        pois=pois,
        discrete=tuple(np.compress(model.layout.flags("discrete"), model.layout.names).tolist()),
        cl=np.float64(cl),
        status=status.reshape(grid.shape)[()],
        method=f"Coverage of {call.name} for {', '.join(pois)}, {sums}, {judge.description}.",
        toys=np.int64(sum(group.ensemble.toys for group in groups)),
        means=means,
        later=lambda name: (
            of_best_fits() if name == "bias" and not isinstance(judge, PValues) else of_intervals()
        ),
    )
    warn_of_failures([result])
    return result


@contextlib.contextmanager
def _quietly(progress: bool | None) -> Iterator[None]:
    """Failures are counted, so the method need not warn of each."""
    with warnings.catch_warnings(), on_host(progress, "Coverage"):
        warnings.simplefilter("ignore", NumericalWarning)
        yield


def _wrong_values(model: Model, against: Any, held: tuple[int, ...], points: int) -> Grid:
    if against is None:
        return Grid((0,), np.zeros((0, len(held))))
    if len(held) == 1 and not isinstance(against, Mapping):
        against = {model.layout.names[held[0]]: against}
    wrong = as_grid(model, against, held, "against")
    if len(wrong.rows) > (most := min(MOST_WRONG_VALUES, _MOST_RATES // points)):
        raise ValueError(f"against can have at most {most:,} values here, not {len(wrong.rows):,}")
    return wrong


def _status(study: Study, judge: Judge, found: Measured) -> np.ndarray:
    failed, has_toys = found.failed.max(axis=1), found.toys > 0
    is_capped = not study.precision.fixed_toys and study.wanted_toys > MOST_AUTOMATIC_TOYS
    return (
        flag(~(found.lost <= _MOST_LOST), Status.PROBABILITY_LOST)
        | flag(failed > _MOST_FAILURES * study.alpha, judge.failure)
        | flag(failed > 0, Status.TOYS_FAILED)
        | flag(has_toys & is_capped, Status.IMPRECISE)
    )


def _sound(study: Study, found: Measured, column: int) -> np.ndarray:
    """The means and their errors; NaN at points where too many data sets lack this column."""
    is_sound = (found.missing[:, column] <= _MOST_FAILURES * study.alpha) & (
        found.lost <= _MOST_LOST
    )
    return np.where(is_sound[:, None], np.stack([found.means, found.mean_errors]), np.nan)


def _means(study: Study, grid: Grid, found: Measured) -> dict[str, Any]:
    means = _sound(study, found, 0)
    return {name: means[..., i].reshape(2, *grid.shape) for i, name in enumerate(QUANTITIES)}


def _bias(study: Study, grid: Grid, found: Measured, first: int) -> dict[str, Any]:
    means = _sound(study, found, first)[..., first:]
    means[0] -= study.points[:, study.held]
    return {"bias": means.reshape(2, *grid.shape, *[len(study.held)] * (len(study.held) > 1))}
