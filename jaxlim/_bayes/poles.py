"""Densities that rise without limit towards a bound, as a power of the distance."""

from typing import NamedTuple

import numpy as np

from jaxlim._arrays import Numeric, frozen, namespace
from jaxlim._numerics.stretch import Stretch


class Poles(NamedTuple):
    """For each side. The mass may lie nearer than numbers resolve, so one panel stands for it."""

    onset: Numeric  # The size of u where that panel begins; infinite without a pole.
    power: Numeric  # Of the distance, in the mass within it.

    def with_panels(self, edges: Numeric) -> Numeric:
        xp, outer = namespace(self, edges), (self.onset + 1) * np.array([-1, 1])
        if xp is np:
            return np.union1d(edges, outer[np.isfinite(outer)])
        # Repeats of the last edge are spare panels.
        last = xp.where(xp.isfinite(outer[1]), outer[1], edges[-1])
        edges = xp.sort(xp.concatenate([edges, xp.where(xp.isfinite(outer), outer, edges[-1])]))
        return xp.where(xp.diff(edges, prepend=-xp.inf) > 0, edges, last).sort()

    def covers(self, u: Numeric) -> Numeric:
        return abs(u) > namespace(self, u).where(u < 0, *self.onset)

    def nodes(self, stretch: Stretch, u: Numeric) -> tuple[Numeric, Numeric]:
        """Where to take the density in x, and the factor that makes it one in u."""
        xp = namespace(self, stretch, u)
        onset, power = (xp.where(u < 0, *part) for part in self)
        inner = xp.clip(u, -onset, onset)
        x, slope = stretch.at(inner)
        rounding = xp.where(power < 1, abs(inner) - abs(frozen(stretch).inverse(frozen(x))), 0)
        ramp = 1 + 2 * (abs(u) - abs(inner)) * (1 / power - 1)
        return x, slope * ramp * xp.exp((1 - power) * rounding)


NO_POLES = Poles(np.full(2, np.inf), np.ones(2))
