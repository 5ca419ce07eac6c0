"""Whether a model's tabulated likelihoods reach as far as a result needs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, frozen, is_traced, namespace, special, take
from jaxlim._inference.problem import Problem
from jaxlim._inference.ratios import ratios
from jaxlim._inference.strategy import Strategy
from jaxlim._model.joint import _Joint
from jaxlim._model.model import Model
from jaxlim._model.tabulated import _tabulated
from jaxlim._results.status import Status, flag

_BEYOND_THE_LEVEL = 5.0  # In -2 ln L. It leaves out less than a twentieth of 1 - cl at each edge.


def _tables(function: Callable[..., Any], names: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The outermost names of each table's spline and parameter."""
    if function is _tabulated:
        yield names["spline"], next(outer for own, outer in names.items() if own != "spline")
    elif isinstance(function, _Joint):
        for part in function.parts:
            yield from _tables(part.function, {own: names[outer] for own, outer in part.names})


def rise_for_a_posterior(cl: Numeric) -> Numeric:
    return special(cl).ndtri((1 - cl) / 2) ** 2 + _BEYOND_THE_LEVEL


def _cut_edges(model: Model) -> Iterator[tuple[int, Numeric]]:
    """The index of the parameter and the value, wherever a table ends at no physical bound."""
    names = {name: name for name in (*model.layout.spans, *model.constants)}
    for table, name in _tables(model.function, names):
        if name not in model.layout.spans:
            continue
        index = model.layout.index(name)
        spline, bounds = frozen((model.constants[table], take(model.box, index)))
        edges = spline.lower, spline.upper
        for edge, bound, is_cut, side in zip(edges, bounds, spline.is_cut, (-1, 1), strict=True):
            # A physical bound that was widened later is none.
            if is_cut or (not is_traced(edge, bound) and side * bound > side * edge):
                yield index, edge


def short_tables(problem: Problem, strategy: Strategy, rise: Numeric) -> Numeric:
    """The status, if the whole model's statistic must have the ``rise`` wherever a table is cut."""
    status = np.int64(0)
    for index, edge in _cut_edges(problem.model):
        plain, needed = frozen((problem, rise))
        value = namespace(plain).clip(edge, *(bound[index] for bound in plain.model.box))
        found = ratios(plain, strategy, (index,), value[None, None]).statistic[0]
        status |= flag((value == edge) & (found < needed - 1e-6), Status.TABLE_TOO_SHORT)
    return status


def stopped_by_tables(model: Model, points: Numeric, held: tuple[int, ...] = ()) -> Numeric:
    """The status, if no fitted parameter of the points may lie where a table is cut."""
    status = np.int64(0)
    for index, edge in _cut_edges(model):
        if index not in held:
            status |= flag(
                (abs(points[..., index] - edge) <= 1e-9 * abs(edge)).any(), Status.TABLE_TOO_SHORT
            )
    return status
