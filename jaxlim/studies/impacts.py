"""The pulls of the nuisance parameters, and their impacts on a limit."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxlim._arrays import frozen, is_traced, put_last, special, take
from jaxlim._fit import fit
from jaxlim._inference.calls import as_level, check_option, on_host
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import choose_strategy
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._model.structure import prepare_data
from jaxlim._neyman.submodels import data_keys, parameters_that_matter, selected
from jaxlim._numerics.curvature import dense_hessian, slope_of
from jaxlim._numerics.objective import Box, Minimum
from jaxlim._results.formatting import percent
from jaxlim._results.impacts import Impacts
from jaxlim._results.interval import Interval
from jaxlim._results.status import NumericalWarning, Status, flag, warn_of_failures
from jaxlim._run.lanes import map_lanes
from jaxlim._run.progress import counting
from jaxlim.studies._held_limits import held_ends

MOST_PARAMETERS = 1000
_TOLERANCE = 1e-5  # The last step of a fit leaves an error of about this many widths.
_PULLS = np.array([-1.0, 0.0, 1.0])


def _before_the_fit(fitter: Fitter, index: int, best: np.ndarray, errors: np.ndarray) -> Any:
    """Which parameters the auxiliary data measure, with those values and errors; else NaN."""
    layout, unknown = fitter.model.layout, np.full(len(best), np.nan)
    if not (keys := data_keys(fitter.model, auxiliary=True)) or np.isnan(best).any():
        return np.zeros(len(best), bool), unknown, unknown
    auxiliary = selected(fitter, keys)
    measured = parameters_that_matter(auxiliary, best, errors) & (np.arange(len(best)) != index)
    values = np.where(measured, fitter.model.start, best)
    widths = _widths_at_maximum(auxiliary, values, measured) if fitter.model.unimodal else None
    if widths is None:
        fixed = {name: x for name, x, m in zip(layout.names, best, measured, strict=True) if not m}
        model, data = auxiliary.model._with(start=best), take(auxiliary.data, 0)
        alone = fit(model, data, fixed, search="local")
        values, widths = (_flat(model, each) for each in (alone.params, alone.errors))
    return measured, np.where(measured, values, np.nan), np.where(measured, widths, np.nan)


def _derivatives(problem: Problem, point: Any) -> tuple[Any, Any]:
    return slope_of(problem, point)[1], dense_hessian(problem, point)


def _widths_at_maximum(fitter: Fitter, point: np.ndarray, free: np.ndarray) -> np.ndarray | None:
    """None unless the point is one. A workspace starts there, which saves compiling a fit."""
    problem = Problem(fitter.model, take(fitter.data, 0))
    slope, hessian = take(map_lanes(_derivatives, problem, point[None], 1), 0)
    slope, hessian = np.where(free, slope, 0), np.where(free[:, None] & free, hessian, 0)
    with np.errstate(all="ignore"):
        unit = np.where(free, np.diag(hessian), 1) ** -0.5
        scaled = hessian * unit * unit[:, None] + np.diag(~free)
        is_level = (abs(slope * unit) < 1e-10).all() and np.isfinite(scaled).all()
    if not is_level or np.linalg.eigvalsh(scaled)[0] < 1e-6:
        return None
    return unit * np.sqrt(np.diag(np.linalg.inv(scaled)))


def _flat(model: Model, values: Mapping[str, Any]) -> np.ndarray:
    return np.concatenate([np.ravel(values[slot.name]) for slot in model.layout.slots])


def _boxes(model: Model, is_held: np.ndarray, points: np.ndarray) -> Box:
    return Box(*(np.where(is_held, points, bound) for bound in model.box))


def _named(model: Model, names: Sequence[str], index: int) -> np.ndarray:
    layout, chosen = model.layout, np.zeros(len(model.start), bool)
    for name in [names] if isinstance(names, str) else names:
        chosen[layout.spans.get(name) or layout.index(name)] = True
    if chosen[index]:
        raise ValueError(f"systematic= names nuisance parameters, not {layout.names[index]!r}")
    return chosen


class _Profiles:
    """Fits that follow the best one, with some parameters held."""

    def __init__(self, fitter: Fitter, index: int, best: np.ndarray, errors: np.ndarray) -> None:
        self._fitter, self._index, self._best, self._errors = fitter, index, best, errors

    def tops(self, boxes: Box, starts: np.ndarray) -> Minimum:
        options = np.stack(np.broadcast_arrays(starts, self._best), axis=1)
        starts = self._fitter.likeliest(options.clip(*take(boxes, np.s_[:, None])))
        return self._fitter.fits(starts[:, None], boxes, None, 0)

    def ends(
        self, boxes: Box, tops: Minimum, delta: float, sides: Any, way: np.ndarray | None = None
    ) -> np.ndarray:
        """``way`` leads from the best fit to its own end, if that is known."""
        index = self._index
        if way is None or not 0 < abs(way[index]) < np.inf:
            step = np.multiply(sides, np.sqrt(2 * delta) * self._errors[index])
            way = put_last(np.zeros(tops.x.shape), index, step)
        return held_ends(self._fitter, index, boxes, tops, delta, tops.x + way)


@long_call
def impacts(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    end: str = "upper",
    method: Callable[..., Interval] | None = None,
    systematic: Sequence[str] | None = None,
    search: str = "global",
    solver: str | None = None,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Impacts:
    """Each nuisance parameter's pull and impact on an ``end`` of the interval, as a ranked table.

    The interval is that of `jl.profile.interval`, or of any other ``method``, which is called three
    times for each parameter. The result also splits the error of the estimate. Its ``systematic``
    part is due to the named parameters: by default those that auxiliary data measure, or else all.

    >>> jl.impacts(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9)
    s = 5.00 -2.13 +2.79 (stat) -0.83 +0.64 (syst)
    limit: 10.075
    parameter  value  error  pull  constraint  impact -  impact +  if known
    b           1.00   0.71  0.00        1.00    +0.707    -0.707   -0.0983
    """
    strategy, cl = choose_strategy(model, search, solver), as_level(cl)
    check_option("end", end, ("upper", "lower"))
    layout, index, side = model.layout, model.layout.index(poi), 1 if end == "upper" else -1
    prepared, size = prepare_data(model, data), len(model.start)
    if is_traced(model, prepared, cl):
        raise TypeError("impacts needs concrete values, outside jit and grad")
    if model.choices:
        raise ValueError(
            f"a discrete parameter has no error to move it by: fix {next(iter(model.choices))!r} "
            "with model.replace()"
        )
    if not 1 < size <= MOST_PARAMETERS:
        raise ValueError(
            f"impacts needs from 1 to {MOST_PARAMETERS - 1} nuisance parameters, not {size - 1:,}"
        )
    if not (method is None or callable(method)):
        raise TypeError(f"the method must be a function such as jl.cls.interval, not {method!r}")
    chosen = None if systematic is None else _named(model, systematic, index)
    others = np.delete(np.arange(size), index)
    fitter = Fitter(model, take(prepared, None), strategy, tolerance=_TOLERANCE)

    with warnings.catch_warnings(), on_host(progress, "Impacts"):
        warnings.simplefilter("ignore", NumericalWarning)
        found = fit(model, data, search=search, solver=solver)
        best, errors = _flat(model, found.params), _flat(model, found.errors)
        # Where the curvature gives no error, the move that costs about as much stands in.
        if not (errors > 0).all():
            errors = np.where(errors > 0, errors, fitter.units_and_slopes(best[None])[0][0])
        measured, centres, widths = _before_the_fit(fitter, index, best, errors)
        if chosen is None:
            chosen = measured if measured.any() else np.arange(size) != index
        profiles = _Profiles(fitter, index, best, errors)

        # The whole model twice, then twice without its systematics.
        boxes = _boxes(model, np.outer([False, False, True, True], chosen), best)
        tops = profiles.tops(boxes, best[None].repeat(4, axis=0))
        spreads = abs(profiles.ends(boxes, tops, 0.5, [-1, 1, -1, 1])[:, index] - best[index])
        delta = special().ndtri((1 - cl) / 2) ** 2 / 2
        nominal = profiles.ends(take(boxes, np.s_[:1]), take(tops, np.s_[:1]), delta, [side])[0]

        rows, pulls = others.repeat(3), np.tile(_PULLS, size - 1)[:, None]
        is_held = rows[:, None] == np.arange(size)
        boxes = _boxes(model, is_held, (best + pulls * errors).clip(*model.box))
        moves = np.nan_to_num(found.covariance[rows] / errors[rows, None])
        tops = profiles.tops(boxes, best + pulls * moves)
        if method is None:
            limit, procedure = nominal[index], "the profile-likelihood interval"
            limits = profiles.ends(boxes, tops, delta, side, nominal - best)[:, index]
        else:
            whole = method(model, data, poi, cl=cl)
            limit, procedure = getattr(whole, end), f"this interval: {whole.procedure}"
            models = [
                model._with(box=take(boxes, row), start=np.nan_to_num(tops.x[row]))
                for row in range(len(rows))
            ]
            ends = counting(lambda held: getattr(method(held, data, poi, cl=cl), end), models)
            limits = np.array(list(ends))

        limits = limits.reshape(-1, 3)
        estimates = np.where(tops.converged, tops.x[:, index], np.nan).reshape(-1, 3)
        columns = {
            "value": best[others],
            "error": errors[others],
            "pull": ((best - centres) / widths)[others],
            "constraint": (errors / widths)[others],
            "impact": _change(limits[:, ::2], limits[:, 1:2]),
            "shift": estimates[:, ::2] - best[index],
            "if_known": _change(limits[:, 1], limit),
        }
    order = np.argsort(-np.nan_to_num(abs(columns["impact"]), nan=np.inf).max(1), kind="stable")
    is_lost = np.isnan(limits).any() | np.isnan(limit) | np.isnan(spreads).any()
    result = Impacts(
        tuple(layout.names[i] for i in others[order]),
        take(columns, order),
        (spreads[:2], spreads[2:]),
        poi=layout.names[index],
        estimate=best[index],
        limit=np.float64(limit),
        status=frozen(found._status) | flag(is_lost & found.ok, Status.END_NOT_FOUND),
        method=(
            f"Impacts on the {end} end, at {percent(float(cl))}, of {procedure}. Each nuisance "
            "parameter is held at its fitted value and one error to either side, while the others "
            "are fitted. The statistical error is that with the systematic parameters held."
        ),
    )
    warn_of_failures([result])
    return result


def _change(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """An open end that stays open has not changed."""
    return np.where(after == before, 0.0, after - before)
