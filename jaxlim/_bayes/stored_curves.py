"""What stands behind a saved `Posterior`: its table, without the model."""

from typing import Any

import numpy as np

from jaxlim._arrays import Node
from jaxlim._bayes.curves import Continuous, Discrete
from jaxlim._bayes.density import Density
from jaxlim._bayes.discrete import Chances
from jaxlim._bayes.tabulate import Table
from jaxlim._numerics.panels import Panels
from jaxlim._numerics.stretch import Stretch
from jaxlim._storage.codec import stand_in

_NO_MODEL: Any = None


class DensityTable(Node):
    def __init__(self, table: Table) -> None:
        self.centre, self.width, self.lower, self.upper = table.stretch
        used = np.count_nonzero(table.panels.half_widths > 0)
        self.edges, self.values = table.panels.edges[: used + 1], table.panels.values[:used]

    @property
    def _curve(self) -> Continuous:
        stretch = Stretch(self.centre, self.width, self.lower, self.upper)
        table = Table(stretch, Panels(self.edges, self.values[None]), 0, np.zeros(2, bool), 0, 0, 0)
        return Continuous(Density.of(table), _NO_MODEL)

    def density(self, x: np.ndarray) -> np.ndarray:
        tabulated = self._curve.tabulated
        height = tabulated.height.at(tabulated.locate(x))[0].clip(0) / tabulated.total
        u = tabulated.table.stretch.inverse(x)
        # The table stops a negligible way short of a bound, where its last value holds.
        above = (u >= self.edges[0]) | (np.isfinite(self.lower) & (x >= self.lower))
        below = (u <= self.edges[-1]) | (np.isfinite(self.upper) & (x <= self.upper))
        return tabulated.at_bounds(x, np.where(above & below, height, 0.0))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return self._curve.cdf(x)

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return self._curve.quantile(share)


class ChanceTable(Node):
    def __init__(self, found: Chances) -> None:
        self.choices, self.chances = found.choices, found.chances

    @property
    def _curve(self) -> Discrete:
        return Discrete(Chances(self.choices, self.chances, 0, 0), _NO_MODEL)

    def density(self, x: np.ndarray) -> np.ndarray:
        return self._curve.density(x)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return self._curve.cdf(x)

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return self._curve.quantile(share)


stand_in.register(Continuous, lambda curve: DensityTable(curve.tabulated.table))
stand_in.register(Discrete, lambda curve: ChanceTable(curve.found))
