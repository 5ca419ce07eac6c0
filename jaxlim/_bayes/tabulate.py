"""The marginal density of one continuous parameter, as a table with its checks."""

from typing import NamedTuple

import numpy as np

from jaxlim._arrays import Numeric
from jaxlim._bayes.marginal import Marginal
from jaxlim._bayes.poles import NO_POLES, Poles
from jaxlim._bayes.sketch import Sketch, sketched
from jaxlim._inference.starts import between
from jaxlim._numerics.panels import Goal, Panels, nodes, padded, refine
from jaxlim._numerics.stretch import Stretch
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST, Flow

# A tail that does not fall is cut at a million widths, or at a millionth of the way to a bound,
# if a cut a thousand times nearer or further changes the probability outside by this share.
CUT, _CUT_RANGE, _HARMLESS = np.log(1e6), np.log(1e3), 5e-3
_ROUNDING_OF_A_SHARE = 2e-16
_STEPS = np.array([1.1, 1.9, 2.9, 5.5, 13.0])


class Plan(NamedTuple):
    """What is fixed before the data are seen."""

    poi: int
    is_concave: bool  # The log-density is, so that its shape is known and few panels do.
    is_weighted: bool = True  # If not, the table holds a likelihood, whose integral is of no use.
    is_thorough: bool = False  # Moments need the far tails.

    @property
    def may_have_poles(self) -> bool:
        return self.is_weighted and not self.is_concave


class Table(NamedTuple):
    """The density with respect to the stretched coordinate, up to a factor."""

    stretch: Stretch
    panels: Panels
    offset: Numeric  # The logarithm of that factor.
    is_cut: Numeric  # For each side.
    error: Numeric  # Of a tail's probability: from the panels, and from what lies beyond them.
    noise: Numeric  # The relative error of a tail's probability, from the nuisance integrals.
    status: Numeric
    poles: Poles = NO_POLES


def log_estimates(flow: Flow, marginal: Marginal, x: Numeric) -> Numeric:
    return marginal.estimates(flow, x.reshape(-1, 1))[0].reshape(-1, *x.shape)


def log_values(
    flow: Flow, marginal: Marginal | Sketch, stretch: Stretch, poles: Poles, plan: Plan, u: Numeric
) -> tuple[Numeric, Numeric, Numeric]:
    """What a table holds: the logarithms of the estimates and their spill, and a factor on both."""
    x, factor = poles.nodes(stretch, u) if plan.may_have_poles else stretch.at(u)
    logs, spills = marginal.estimates(flow, x.reshape(-1, 1))
    return logs.reshape(-1, *x.shape), spills.reshape(x.shape), factor if plan.is_weighted else 1


def _mean_logs(flow: Flow, marginal: Marginal, x: Numeric) -> Numeric:
    logs = log_estimates(flow, marginal, x)
    top = flow.xp.maximum(logs.max(0), -1e300)
    return logs[0] if len(logs) == 1 else top + flow.xp.log(flow.xp.exp(logs - top).mean(0))


def _within_walls(flow: Flow, marginal: Marginal, stretch: Stretch, folds: Numeric) -> Stretch:
    """The stretch, with its bounds moved in to where the likelihood's support ends."""
    xp, modes, (index,) = flow.xp, marginal.modes, marginal.held
    far = stretch.at(stretch.reach(folds))[0]
    is_walled = log_estimates(flow, marginal, far)[0] == -xp.inf
    bounds = xp.stack([stretch.lower, stretch.upper])

    def bisect(state: tuple[Numeric, ...]) -> tuple[Numeric, ...]:
        inside, outside, steps = state
        # In u while the range is wide, and then in x, down to the last digit.
        by_u = stretch.at(0.5 * (stretch.inverse(inside) + stretch.inverse(outside)))[0]
        middle = xp.where((steps < 16) & xp.isfinite(by_u), by_u, 0.5 * (inside + outside))
        valid = log_estimates(flow, marginal, middle)[0] > -xp.inf
        return xp.where(valid, middle, inside), xp.where(valid, outside, middle), steps + 1

    def walls() -> Numeric:
        known = xp.where(xp.isfinite(modes.height), modes.x[:, index], modes.x[0, index])
        state = xp.stack([known.min(), known.max()]), far, 0
        inside, outside, _ = flow.while_loop(lambda state: state[2] < 72, bisect, state)
        # A density that ends by overflow, or only at the bound itself, has no wall.
        return xp.where(is_walled & (outside != far), inside, bounds)

    lower, upper = flow.only_if(is_walled.any(), walls, bounds)
    return Stretch.around(modes.x[0, index], stretch.width, lower, upper)


class _Ends(NamedTuple):
    """Of a table, for each side."""

    u: Numeric
    is_cut: Numeric
    poles: Poles
    log_beyond: Numeric  # The mass that is left out.
    log_doubt: Numeric  # What a cut in another place would change.


def _ends(flow: Flow, marginal: Marginal, stretch: Stretch, plan: Plan, folds: Numeric) -> _Ends:
    xp, ends, nothing = flow.xp, stretch.reach(folds), np.full(2, -np.inf)
    if not plan.is_weighted:
        return _Ends(ends, np.zeros(2, bool), NO_POLES, nothing, nothing)
    cuts = stretch.reach(CUT), stretch.reach(CUT + _CUT_RANGE)
    x = stretch.at(xp.stack([ends, 0.85 * ends, 0.7 * ends, *cuts]))[0]
    u = stretch.inverse(x)  # Next to a bound, x has few digits left.
    logs = _mean_logs(flow, marginal, x) + xp.log(stretch.at(u)[1])
    decay, inner_decay = xp.diff(logs[:3], axis=0) / abs(xp.diff(u[:3], axis=0))
    is_bounded = xp.isfinite(xp.stack([stretch.lower, stretch.upper]))
    is_power = is_bounded & (abs(decay - inner_decay) < 1e-3 * decay)
    is_pole = is_power & (decay > 1e-5) & (decay < 0.999) & plan.may_have_poles
    is_closed = is_pole | (logs[0] == -xp.inf) | (is_bounded & (decay >= 0.999))
    is_cut = ~is_closed & ~(decay > 0.02)
    if marginal.has_nuisances:  # At the far end of a flat direction, rounding hides the ridge.
        is_cut |= ~is_bounded & (logs[4] > logs[3])
    return _Ends(
        xp.where(is_cut, cuts[0], ends),
        is_cut,
        Poles(xp.where(is_pole, abs(ends), xp.inf), xp.where(is_pole, decay, 1.0)),
        xp.where(is_closed | is_cut, nothing, logs[0] - xp.log(decay)),
        xp.where(is_cut, xp.logaddexp(*logs[3:]) + np.log(_CUT_RANGE), nothing),
    )


def _first_edges(
    flow: Flow, marginal: Marginal, stretch: Stretch, ends: Numeric, plan: Plan
) -> Numeric:
    xp = flow.xp
    left, right = (_STEPS * xp.minimum(abs(end) / 13.5, 1) for end in ends)
    edges = xp.concatenate([ends[:1], -left[::-1], xp.zeros(1), right, ends[1:]])
    if plan.is_concave:
        return edges
    extra = [marginal.modes.x[:, plan.poi]]
    if not marginal.has_nuisances:  # Points are cheap: look everywhere for what the fits missed.
        is_log = marginal.target.model.layout.flags("log")[plan.poi]
        shares = np.linspace(0, 1, 130 if flow is HOST else 18)[1:-1]
        even = between(shares, stretch.lower, stretch.upper, is_log)
        extra.append(xp.where(xp.isfinite(even), even, stretch.at(12 * shares - 6)[0]))
    extra_u = stretch.inverse(xp.concatenate(extra))
    edges = xp.sort(xp.concatenate([edges, xp.clip(xp.nan_to_num(extra_u), *ends)]))
    # Repeats go to the end, as spare panels.
    edges = xp.sort(xp.where(xp.diff(edges, prepend=-xp.inf) > 1e-7, edges, ends[1]))
    return np.unique(edges) if flow is HOST else edges


def _noise(flow: Flow, panels: Panels, tail: Numeric) -> Numeric:
    xp, count = flow.xp, len(panels.estimates)
    if count == 1:
        return xp.zeros(())
    masses = panels.integrals(panels.estimates)
    shares = xp.cumsum(masses, axis=1) / masses.sum(1, keepdims=True)
    outside = xp.minimum(shares.mean(0), 1 - shares.mean(0))
    return (shares.std(0) / (count - 1) ** 0.5 / xp.maximum(outside, tail)).max()


def _tabulate(flow: Flow, marginal: Marginal, plan: Plan, tail: Numeric) -> Table:
    xp, modes, index = flow.xp, marginal.modes, plan.poi
    lower, upper = (bound[index] for bound in marginal.target.model.box)
    stretch = Stretch.around(modes.x[0, index], modes.width[0, index], lower, upper)
    folds = 30.0 if plan.is_concave else 32.0 if marginal.has_nuisances else 120.0
    folds = xp.maximum(folds, 14 - xp.log(tail))
    if not marginal.has_nuisances:
        stretch = _within_walls(flow, marginal, stretch, folds)

    ends = _ends(flow, marginal, stretch, plan, folds)
    poles, edges = ends.poles, _first_edges(flow, marginal, stretch, ends.u, plan)
    if plan.may_have_poles:
        edges = poles.with_panels(edges)
    u = nodes(edges[:-1], edges[1:])
    source = sketched(marginal, stretch, tail) if flow is HOST else marginal
    logs, spills, factor = log_values(flow, source, stretch, poles, plan, u)
    offset = logs.max()

    def function(u: Numeric) -> Numeric:
        logs, _, factor = log_values(flow, source, stretch, poles, plan, u)
        return xp.exp(logs - offset) * factor

    spare = 4 if plan.is_concave else 48 if marginal.has_nuisances else 96
    if flow is HOST:
        spare = 160 if marginal.has_nuisances else 1024
    first = Panels(edges, xp.exp(logs - offset) * factor)
    panels = padded(*first, len(u) + spare)
    rounding = 4e-16 * (abs(offset) + abs(stretch.centre) / stretch.width + 4)
    rtol = 0.1 * min(marginal.scheme.goal, 1e-3)
    rtol *= 3 if plan.is_concave else 1 if marginal.has_nuisances else 1e-2
    rtol *= 1e-4 if plan.is_thorough else 1
    at_once = 64 if flow is HOST else 1 if plan.is_concave else 4
    panels = refine(flow, function, panels, Goal(rtol, tail, rounding), at_once)

    total = panels.integrals(panels.values).sum()
    error = tail * (panels.errors(panels.values) / panels.scales(tail * total)).sum()
    error += xp.exp(ends.log_beyond - offset).sum() / total
    doubt = xp.exp(ends.log_doubt - offset).sum() / total
    spill = xp.zeros(())
    if marginal.has_nuisances:
        spills = first.integrals(xp.exp(spills - offset) * factor)
        spill = tail * (spills / first.scales(tail * total)).sum()
    noise = _noise(flow, panels, tail)
    is_improper = (doubt > _HARMLESS * tail) | (spill > _HARMLESS * tail)
    is_accurate = (error < (1e-2 if marginal.has_nuisances else 1e-3) * tail) & (noise < 0.03)
    is_accurate &= xp.isfinite(total + doubt + spill)
    status = flag(is_improper, Status.IMPROPER) | flag(
        ~is_improper & ~is_accurate, Status.INTEGRAL_FAILED
    )
    status = xp.where(modes.status != 0, modes.status, status)
    error += doubt + spill + _ROUNDING_OF_A_SHARE
    return Table(stretch, panels, offset, ends.is_cut, error, noise, status, poles)


def tabulate(flow: Flow, marginal: Marginal, plan: Plan, tail: Numeric) -> tuple[Table, Marginal]:
    """A table fit for probabilities down to ``tail``, and the rule that it took."""
    table = _tabulate(flow, marginal, plan, tail)
    while flow is HOST and (finer := marginal.finer()) and not marginal.modes.status:
        is_quiet = table.noise < marginal.scheme.goal
        if table.status & Status.IMPROPER or (is_quiet and not table.status):
            break
        last, table, marginal = table, _tabulate(flow, finer, plan, tail), finer
        if is_quiet and not table.error < 0.5 * last.error:  # The rule is not at fault.
            break
    return table, marginal
