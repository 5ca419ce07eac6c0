"""A credible interval for one data set, from the fits to the checks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlim._arrays import Numeric, frozen, is_traced
from jaxlim._bayes.credible import RATIO, Solution, content, corrected, solve
from jaxlim._bayes.density import Density
from jaxlim._bayes.derivatives import revalued, with_derivative
from jaxlim._bayes.discrete import weigh_choices
from jaxlim._bayes.marginal import Marginal, marginalise
from jaxlim._bayes.tabulate import Plan, Table, tabulate
from jaxlim._bayes.target import Target
from jaxlim._inference.strategy import Strategy
from jaxlim._model.structure import is_convex
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST, Flow, flow_for

_MOST_PIECES, _MOST_TRACED_PIECES = 256, 8


class Credible(NamedTuple):
    pieces: Numeric
    count: Numeric
    estimate: Numeric
    error: Numeric
    status: Numeric
    cuts: Numeric  # Where each side was cut, or NaN.
    marginal: Marginal


def plan_for(target: Target, index: int, is_weighted: bool = True) -> Plan:
    model = target.model
    is_plain = len(model.start) == 1 and not target.priors.terms
    return Plan(index, is_plain and is_convex(model), is_weighted)


def cuts_of(flow: Flow, table: Table) -> Numeric:
    edges = table.panels.edges
    return flow.xp.where(table.is_cut, table.stretch.at(edges[np.array([0, -1])])[0], np.nan)


def quality(marginal: Marginal, noise: Numeric) -> Numeric:
    return flag(noise > 5 * marginal.scheme.goal, Status.INTEGRAL_ROUGH)


def _errors(flow: Flow, density: Density, found: Solution, kind: str, level: Numeric) -> Numeric:
    """Of the outermost ends: from the panels, and from the spread of the nuisance integrals."""
    xp, table, (u, is_free, count) = flow.xp, density.table, found.ends
    height, slope, _ = density.height.at(u)
    rate = abs(slope / height if kind == RATIO else density.share.at(u)[1])
    errors = table.error * table.stretch.at(u)[1] / rate
    if (estimates := len(table.panels.estimates)) > 1:

        def ends_of(values: Numeric) -> Numeric:
            one = table._replace(panels=table.panels._replace(estimates=values[None]))
            return corrected(Density.of(one, kind != RATIO), found, kind, level)[0]

        parts = table.panels.estimates
        each = np.stack(list(map(ends_of, parts))) if flow is HOST else jax.vmap(ends_of)(parts)
        errors = xp.hypot(errors, each.std(0) / (estimates - 1) ** 0.5)
    # Inside the panel that stands for a pole, only the distance to the bound limits an end.
    errors = xp.where(table.poles.covers(u), 3 * table.stretch.at(u)[1], errors)
    errors = xp.where(is_free, errors, 0)
    return xp.stack([errors[0, 0], errors[xp.clip(count - 1, 0, len(u) - 1), 1]])


@functools.cache
def _response(plan: Plan, kind: str) -> Callable[[Any, Any], Any]:
    def ends(live: Any, fixed: Any) -> tuple[Numeric, Numeric]:
        (target, level), (marginal, table, found) = live, fixed
        table, is_smooth = revalued(target, marginal, table, plan)
        values = corrected(Density.of(table, plan.is_weighted), found, kind, level)
        return jax.tree.map(lambda value: value * jnp.where(is_smooth, 1.0, jnp.nan), values)

    return jax.jit(ends)


def credible_interval(
    target: Target, level: Numeric, strategy: Strategy, index: int, kind: str, seed: int
) -> Credible:
    """``level`` is the probability inside, or for a likelihood ratio the drop in its logarithm."""
    live = target, level
    target, level = frozen(live)
    flow = flow_for(target, level)
    if flow is not HOST:
        target, level = jax.tree.map(jnp.asarray, (target, level))
    xp, marginal = flow.xp, marginalise(flow, target, strategy, (index,), seed)
    tail = 0.1 * xp.exp(-level) if kind == RATIO else xp.minimum(level, 1 - level)
    if target.model.layout.flags("discrete")[index]:
        return _among_choices(flow, marginal, kind, level, tail)

    plan = plan_for(target, index, kind != RATIO)
    table, marginal = tabulate(flow, marginal, plan, tail)
    density = Density.of(table, plan.is_weighted)
    rows = _MOST_PIECES if flow is HOST else 1 if plan.is_concave else _MOST_TRACED_PIECES
    found = solve(flow, density, kind, level, rows, may_be_flat=rows > 1)
    pieces, count = density.position(found.ends.u), found.ends.count
    estimate, status = density.position(found.mode), table.status
    failure = flag(count > rows, Status.TOO_MANY_PIECES)
    if kind == RATIO:
        # A likelihood that still rises at the table's end has no maximum to compare with.
        inner = density.height.at(0.85 * found.mode)[0] / density.height.at(found.mode)[0]
        is_end = (found.mode == density.span[0]) | (found.mode == density.span[1])
        is_level = inner > xp.where(xp.isfinite(estimate), 1 - 1e-3, 1 - 1e-6)
        failure |= flag(is_end & ~is_level, Status.END_NOT_FOUND)
    else:
        is_met = abs(content(density, found.ends) - level) < 1e-4 * tail + table.error
        failure |= flag(~is_met & (count <= rows), Status.END_NOT_FOUND)
    status = xp.where(status != 0, status, failure | quality(marginal, table.noise))
    if is_traced(live):
        fixed = marginal, table, found
        pieces, estimate = with_derivative(_response(plan, kind), (pieces, estimate), live, fixed)
    if kind in ("upper", "lower"):  # The open side reaches the bound, past any wall.
        side = int(kind == "lower")
        pieces = _replaced(pieces, side, live[0].model.box[side][index])
    error = _errors(flow, density, found, kind, level)
    count = xp.minimum(count, rows)
    return Credible(pieces, count, estimate, error, status, cuts_of(flow, table), marginal)


def _replaced(pieces: Numeric, side: int, value: Numeric) -> Numeric:
    return flow_for(pieces, value).xp.where(np.arange(2) == side, value, pieces)


def _among_choices(
    flow: Flow, marginal: Marginal, kind: str, level: Numeric, tail: Numeric
) -> Credible:
    xp, (found, marginal) = flow.xp, weigh_choices(flow, marginal, tail)
    accepted = found.accepted(kind, level)
    ordered = found.choices[xp.argsort(~accepted, stable=True)]
    return Credible(
        xp.stack([ordered, ordered], axis=-1),
        accepted.sum(),
        found.choices[xp.argmax(found.chances)],
        xp.zeros(2),
        found.status | quality(marginal, found.noise),
        xp.full(2, xp.nan),
        marginal,
    )
