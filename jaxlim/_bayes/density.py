"""Quantiles, moments and level sets of a tabulated density."""

from typing import NamedTuple

import numpy as np

from jaxlim._arrays import Numeric, namespace
from jaxlim._bayes.tabulate import Table
from jaxlim._numerics.panels import Polynomials, solve_rising
from jaxlim._run.flow import Flow


class LevelSet(NamedTuple):
    u: Numeric  # (pieces, 2)
    is_free: Numeric  # The density crosses the level there; other ends are the table's own.
    count: Numeric


class Density(NamedTuple):
    """Positions are in the table's stretched coordinate u, and heights are densities in x."""

    table: Table
    x: Numeric
    heights: Numeric
    height: Polynomials
    share: Polynomials

    @classmethod
    def of(cls, table: Table, is_weighted: bool = True) -> "Density":
        panels, xp = table.panels, namespace(table)
        x, slope = table.stretch.at(panels.nodes)
        heights = panels.values / slope if is_weighted else panels.values
        last = heights[xp.sum(panels.half_widths > 0) - 1, -1]
        heights = xp.where(panels.half_widths[:, None] > 0, heights, last)
        return cls(table, x, heights, panels.interpolant(heights), panels.running_share())

    @property
    def span(self) -> tuple[Numeric, Numeric]:
        return self.table.panels.edges[0], self.table.panels.edges[-1]

    @property
    def total(self) -> Numeric:
        return self.table.panels.integrals(self.table.panels.values).sum()

    def position(self, u: Numeric) -> Numeric:
        """The parameter's value; the table's two ends stand for its bounds."""
        xp, stretch = namespace(self, u), self.table.stretch
        inside = xp.where(u >= self.span[1], stretch.upper, stretch.at(u)[0])
        return xp.where(u <= self.span[0], stretch.lower, inside)

    def locate(self, x: Numeric) -> Numeric:
        return namespace(self, x).clip(self.table.stretch.inverse(x), *self.span)

    def at_bounds(self, x: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
        """Normalised densities, with the limits where x is a bound. Only on the host."""
        panels = self.table.panels
        used = panels.half_widths > 0
        u, heights = (a[used].ravel()[[[0, 1], [-1, -2]]] for a in (panels.nodes, self.heights))
        rise = np.log(heights[:, 0] / heights[:, 1]) / abs(u[:, 0] - u[:, 1])
        limits = np.select([rise > 1e-3, rise < -1e-3], [np.inf, 0], heights[:, 0] / self.total)
        is_bound = [(x == bound) & np.isfinite(bound) for bound in self.table.stretch[2:]]
        return np.select(is_bound, limits, elsewhere)

    def quantile(self, flow: Flow, share: Numeric) -> Numeric:
        xp, panels = flow.xp, self.table.panels
        masses = panels.integrals(panels.values)
        after = xp.cumsum(masses) / masses.sum()
        panel = xp.minimum((after < share[..., None]).sum(-1), xp.sum(panels.half_widths > 0) - 1)
        local = Polynomials(*(part[panel] for part in self.share))
        size = xp.maximum(xp.minimum(share, 1 - share), 1e-9)

        def miss(u: Numeric) -> tuple[Numeric, Numeric]:
            value, slope, _ = local.expand(u)
            return (value - share) / size, slope / size

        bracket = local.left, local.right
        u = solve_rising(flow, miss, bracket, 0.5 * (local.left + local.right), 1e-6)
        return xp.where(share <= 0, self.span[0], xp.where(share >= 1, self.span[1], u))

    def moment(self, order: int, centre: Numeric, unit: Numeric) -> Numeric:
        """The mean of ((x - centre) / unit)^order; NaN if it diverges or depends on a cut."""
        xp, panels = namespace(self), self.table.panels
        values = panels.values * ((self.x - centre) / unit) ** order
        values = xp.where(panels.values == 0, 0, values)
        last = values[xp.sum(panels.half_widths > 0) - 1, -1]
        is_open = xp.isinf(xp.stack(self.table.stretch[2:]))
        beyond = xp.where(is_open, abs(xp.stack([values[0, 0], last])), 0).sum()
        doubt = panels.errors(values).sum() + 10 * beyond
        mean = panels.integrals(values).sum() / self.total
        return xp.where(doubt < 1e-3 * panels.integrals(abs(values)).sum(), mean, xp.nan)

    def mean(self) -> Numeric:
        centre, width = self.table.stretch[:2]
        return centre + width * self.moment(1, centre, width)

    def mode(self, flow: Flow) -> tuple[Numeric, Numeric]:
        """The position and height of the maximum."""
        xp, u, heights = flow.xp, self.table.panels.nodes.ravel(), self.heights.ravel()
        best = xp.argmax(heights)
        # Near a bound the nodes crowd, and rounding decides between them.
        top = heights[best] * (1 - 1e-9)
        best = xp.where(heights[0] >= top, 0, xp.where(heights[-1] >= top, len(u) - 1, best))
        near = u[xp.clip(best + np.array([-2, 2]), 0, len(u) - 1)]
        # The maximum may lie in either of two panels that share the highest node.
        local = self.height.covering(0.9 * u[best] + 0.1 * near)
        low, high = xp.maximum(local.left, near[0]), xp.minimum(local.right, near[1])
        aim = u[best] + 0 * near
        for _ in range(3):
            _, slope, bend = local.expand(aim)
            aim = xp.clip(xp.where(bend < 0, aim - slope / bend, aim), low, high)
        found = local.expand(aim)[0]
        better = (found.max() > heights[best]) & (best > 0) & (best < len(u) - 1)
        position = xp.where(found[0] > found[1], aim[0], aim[1])
        return xp.where(better, position, u[best]), xp.where(better, found.max(), heights[best])

    def outline(self, mode: tuple[Numeric, Numeric]) -> tuple[Numeric, Numeric]:
        """The nodes in a row, with the nearest one moved onto the maximum."""
        xp, u = namespace(self), self.table.panels.nodes.ravel()
        distance = abs(u - mode[0])
        moved = distance == distance.min()
        return xp.where(moved, mode[0], u), xp.where(moved, mode[1], self.heights.ravel())

    def above(self, outline: tuple[Numeric, Numeric], level: Numeric, rows: int) -> LevelSet:
        """Where the density exceeds a level. With one row, it must have a single maximum."""
        xp, (u, heights) = namespace(self, level), outline
        inside, places = heights > level, np.arange(len(u), dtype=np.int32)
        if rows == 1:
            first, last = xp.where(inside, places, len(u) - 1), xp.where(inside, places, 0)
            inner, count = xp.stack([first.min(), last.max()])[None], 1
        else:
            changes = xp.cumsum(xp.diff(inside.astype(np.int32), prepend=0, append=0) != 0)
            found = xp.searchsorted(changes, np.arange(1, 2 * rows + 1)).reshape(rows, 2)
            inner, count = xp.minimum(found - np.array([0, 1]), len(u) - 1), changes[-1] // 2
        outer = xp.clip(inner + np.array([-1, 1]), 0, len(u) - 1)
        is_free = (outer != inner) & (np.arange(rows) < count)[:, None]
        near, far = u[inner], u[outer]
        local = self.height.covering(0.5 * (near + far))
        share = xp.where(is_free, (heights[inner] - level) / (heights[inner] - heights[outer]), 0)
        aim, low, high = near + share * (far - near), xp.minimum(near, far), xp.maximum(near, far)
        for _ in range(3 if rows == 1 else 6):
            value, slope, bend = local.expand(aim)
            # The root of the parabola, which is right beside the maximum too.
            gap, rising = level - value, np.array([1, -1])
            move = 2 * gap / (slope + rising * xp.sqrt(xp.maximum(slope**2 + 2 * gap * bend, 0)))
            aim = xp.clip(xp.where(xp.isfinite(move), aim + move, aim), low, high)
        return LevelSet(xp.where(is_free, aim, near), is_free, count)
