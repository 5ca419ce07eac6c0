"""Profile-likelihood (MINOS) intervals and tests, which rest on Wilks' theorem."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, as_float, frozen, namespace, require, special
from jaxlim._inference.calls import (
    as_grid,
    check_option,
    compute,
    fit_status,
    fitter_for,
    level_or_delta,
    locate,
)
from jaxlim._inference.problem import Problem
from jaxlim._inference.ratio_interval import differentiable_ends, find_ends
from jaxlim._inference.ratios import moving_minimum, profile_slopes, ratios
from jaxlim._inference.strategy import Strategy, choose_strategy
from jaxlim._inference.table_edges import short_tables, stopped_by_tables
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._model.model import Model
from jaxlim._model.structure import prepare_data
from jaxlim._neyman.data_sets import for_each_data_set
from jaxlim._numerics.chi_square import log_chi_square_tail
from jaxlim._options import checks_options
from jaxlim._regions.likelihood_map import profile_region, wilks_pvalue, wilks_root
from jaxlim._regions.window import Request, as_levels
from jaxlim._results.fits import Scan
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue
from jaxlim._results.region import Region
from jaxlim._results.status import Status, flag

__all__ = ["interval", "pvalue", "region", "scan"]

_SIDES = {"two-sided": (-1, 1), "upper": (1,), "lower": (-1,)}
_NAMES = {"two-sided": "interval", "upper": "upper limit", "lower": "lower limit"}


@long_call
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: Numeric | None = None,
    delta: Numeric | None = None,
    kind: str = "two-sided",
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Interval:
    """The values of ``poi`` at which -2 ln of the profile likelihood ratio is below a threshold.

    Give the level ``cl``, or the drop ``delta`` in the log-likelihood. ``kind`` is
    ``"two-sided"``, ``"upper"`` or ``"lower"``. It works under ``jit``, ``vmap`` and ``grad``.

    >>> model = jl.models.on_off(tau=2)
    >>> jl.profile.interval(model, {"on": 6, "off": 2}, "s", cl=0.9)
    s in [1.449, 10.075] at 90 % CL
    """
    strategy = choose_strategy(model, search, solver)
    check_option("kind", kind, _SIDES)
    cl, delta = level_or_delta(cl, delta)
    if cl is not None:
        require((kind == "two-sided") | (cl > 0.5), cl, "cl", "a one-sided limit needs cl > 0.5")
    problem = Problem(model, prepare_data(model, data, batch))
    options = strategy, model.layout.index(poi), kind
    return compute(_interval, problem, (cl, delta), *options, batch=batch, progress=progress)


def _interval(problem: Problem, level: Any, strategy: Strategy, index: int, kind: str) -> Interval:
    (cl, delta), sides = level, _SIDES[kind]
    if cl is None:
        cl = 1 - len(sides) * special(delta).ndtr(-((2 * delta) ** 0.5))
    else:
        z = -special(cl).ndtri((1 - cl) / len(sides))
        delta = 0.5 * z * abs(z)
    valid = (delta > 0) & (delta < np.inf)
    delta = namespace(delta).where(valid, delta, 1.0)

    model, xp = problem.model, namespace(problem, delta)
    ends = find_ends(fitter_for(problem, strategy, frozen(delta)), index, frozen(delta), sides)
    pieces = (
        ends.points[..., index] if xp is np else differentiable_ends(problem, index, delta, ends)
    )
    estimate = moving_minimum(problem, model.box, ends.best)[index]
    status = fit_status(ends.best.state) | flag(~valid, Status.BAD_INPUT)
    status |= flag(ends.count > len(pieces), Status.TOO_MANY_PIECES)
    status |= short_tables(problem, strategy, 2 * delta)
    count = xp.minimum(ends.count, len(pieces))
    bounds = model.box.lower[index], model.box.upper[index]
    if kind != "two-sided":
        pieces, count = _extend(pieces, count, estimate, bounds, sides[0])
    used = (np.arange(len(pieces)) < count)[:, None] & (status == 0)
    name = model.layout.names[index]
    return Interval(
        xp.where(used, pieces, xp.nan),
        count,
        poi=name,
        bounds=bounds,
        estimate=estimate,
        cl=cl,
        status=status | flag((xp.isnan(pieces) & used).any(), Status.END_NOT_FOUND),
        procedure=(
            f"Profile-likelihood {_NAMES[kind]} for {name}, with the likelihood maximised within "
            f"the parameters' bounds and the {'two' if len(sides) == 2 else 'one'}-sided threshold "
            "of Wilks' theorem"
        ),
    )


def _extend(
    pieces: Numeric, count: Numeric, estimate: Numeric, bounds: Any, side: int
) -> tuple[Numeric, Numeric]:
    """A one-sided test accepts everything on the other side of the estimate."""
    xp, rows = namespace(pieces), np.arange(len(pieces))
    own = xp.maximum(xp.sum((pieces[:, 0] <= estimate) & (rows < count)) - 1, 0)
    if side < 0:
        return xp.where(
            (rows == own)[:, None] & np.array([False, True]), bounds[1], pieces
        ), own + 1
    first = (rows == 0)[:, None] & np.array([True, False])
    return xp.where(first, bounds[0], xp.roll(pieces, -own, axis=0)), count - own


@checks_options
def pvalue(
    model: Model,
    data: Mapping[str, Any],
    point: Mapping[str, Any],
    *,
    kind: str = "two-sided",
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
) -> PValue:
    """The likelihood-ratio test of a point, with one degree of freedom for each value it fixes.

    For one parameter on its bound, the p-value is half the chi-square tail. ``kind="upper"`` and
    ``"lower"`` are the one-sided tests behind the limits of those names.

    >>> jl.profile.pvalue(jl.models.on_off(tau=2), {"on": 6, "off": 2}, {"s": 0})
    p = 0.007977 (2.41 sigma)
    """
    strategy = choose_strategy(model, search, solver)
    check_option("kind", kind, _SIDES)
    held, values = locate(model, point)
    if not held or (len(held) > 1 and kind != "two-sided"):
        raise ValueError("the point must fix a parameter, and only one for a one-sided test")
    problem = Problem(model, prepare_data(model, data, batch))
    return compute(_pvalue, problem, values, strategy, held, kind, batch=batch, progress=progress)


def _pvalue(
    problem: Problem, values: Numeric, strategy: Strategy, held: tuple[int, ...], kind: str
) -> PValue:
    model, xp, functions = problem.model, namespace(problem, values), special(problem, values)
    found = ratios(problem, strategy, held, values[None])
    short = stopped_by_tables(model, found.best) | stopped_by_tables(model, found.points, held)
    statistic, one_sided = xp.where(short, xp.nan, found.statistic[0])[()], np.False_
    if len(held) == 1:
        (index,), value = held, values[0]
        # The root's infinite slope at 0 would make a gradient NaN.
        root = xp.where(statistic == 0, 0.0, xp.sqrt(xp.where(statistic == 0, 1.0, statistic)))
        one_sided = model.is_on_bound(index, value) | (kind != "two-sided")
        if kind != "two-sided":
            root *= _SIDES[kind][0] * xp.sign(value - found.best[index])
        log_value = functions.log_ndtr(-root) + xp.where(one_sided, 0, np.log(2))
    else:
        log_value = log_chi_square_tail(statistic, len(held))
    names = ", ".join(model.layout.names[index] for index in held)
    return PValue(
        log_value,
        statistic=statistic,
        one_sided=one_sided,
        status=found.status | short,
        method=(
            f"Profile-likelihood-ratio test of {names} ({kind}), by Wilks' theorem with "
            f"{len(held)} degree{'s' * (len(held) > 1)} of freedom"
            + ("; the tail is halved for a value on its bound." if len(held) == 1 else ".")
        ),
    )


@long_call
def scan(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    grid: Numeric,
    *,
    slopes: bool = False,
    search: str = "global",
    solver: str | None = None,
    batch: bool = False,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Scan:
    """-2 ln of the profile likelihood ratio, and the fitted parameters, at each value of a grid.

    With ``slopes=True``, ``.slopes`` holds the derivative of each fitted parameter along the grid.

    >>> scan = jl.profile.scan(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", [0, 5])
    >>> print(scan.statistic.round(3), scan.params["b"].round(3))
    [5.808 0.   ] [2.667 1.   ]
    """
    strategy = choose_strategy(model, search, solver)
    index = model.layout.index(poi)
    grid = as_grid(model, index, grid)
    problem = Problem(model, prepare_data(model, data, batch))
    options = strategy, index, bool(slopes)
    return compute(_scan, problem, grid, *options, batch=batch, progress=progress)


def _scan(problem: Problem, grid: Numeric, strategy: Strategy, index: int, slopes: bool) -> Scan:
    layout, found = problem.model.layout, ratios(problem, strategy, (index,), grid[:, None])
    short = stopped_by_tables(problem.model, found.best)
    short |= stopped_by_tables(problem.model, found.points, (index,))
    return Scan(
        grid,
        namespace(problem, grid).where(short, np.nan, found.statistic),
        layout.unpack(found.points),
        poi=layout.names[index],
        estimate=found.best[index],
        status=found.status | short,
        slopes=layout.unpack(profile_slopes(problem, index, found.points)) if slopes else None,
    )


@long_call
def region(
    model: Model,
    data: Mapping[str, Any],
    pois: Sequence[str],
    *,
    cl: Numeric | None = None,
    delta: Numeric | None = None,
    grid: Any = None,
    search: str = "global",
    solver: str | None = None,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
) -> Region:
    """The values of ``pois`` at which the profile statistic is below the chi-square threshold.

    ``cl``, or the drop ``delta`` in the log-likelihood, may be a list. ``grid`` is optional: a
    list of values for each parameter.

    >>> model, data = jl.models.on_off(tau=2), {"on": 6, "off": 2}
    >>> print(f"{jl.profile.region(model, data, ('s', 'b'), delta=0.5).cl:.3f}")
    0.393
    """
    strategy = choose_strategy(model, search, solver)
    request = Request.checked(model, pois, grid)
    if (cl is None) == (delta is None):
        raise TypeError("give either cl, such as cl=0.9, or delta")
    if cl is None:
        delta = as_float(delta, "delta")
        require((delta > 0) & (delta < 32), delta, "delta", "it must lie between 0 and 32")
        cl = 1 - wilks_pvalue(np.sqrt(2 * delta), len(pois))
    cl = as_levels(cl)
    roots = wilks_root(cl, len(pois)) if delta is None else np.sqrt(2 * delta)
    job = functools.partial(profile_region, request=request, cl=cl, roots=roots)
    return for_each_data_set(model, data, False, job, strategy, progress, "Fits")
