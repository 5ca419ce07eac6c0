"""The nuisance values that the observed data allow at each tested value."""

import functools

import numpy as np

from jaxlim._arrays import take
from jaxlim._inference.profiling import holding
from jaxlim._inference.strategy import FULL_SEARCH
from jaxlim._neyman.construction import Construction
from jaxlim._neyman.submodels import other_parameters

MOST_NUISANCE_PARAMETERS = 100
_MOST_CENTRES = 64
_MULTIPLES = 2.0 ** np.arange(-8, 40)
_SECTIONS = np.linspace(0, 1, 17)


class NuisanceRegion:
    """Where the log-likelihood is within ``drop`` of its maximum at the tested value.

    It has a row for each maximum, or setting of discrete parameters, at each tested value that
    is possible; ``owners`` says at which. Points have shape (rows, points, parameters).
    """

    def __init__(self, construction: Construction, values: np.ndarray, drop: float) -> None:
        self.fitter, self.drop = construction.fitter, drop
        model, held = self.fitter.model, construction.held + construction.pinned[0]
        self.fitted, self.possible = construction.fitted(values)
        self.owners = np.flatnonzero(self.possible)
        discrete = model.layout.flags("discrete")
        self.free = [index for index in other_parameters(model, held) if not discrete[index]]
        if not self.owners.size:
            return
        self.centres = self.fitted[self.owners]
        self.floor = self.fitter.costs(self.centres)
        if groups := self.fitter.strategy.groups(model, held, FULL_SEARCH // 4):
            self._add_other_maxima(construction, held, groups)
        self.axes = self._axes(construction.peak.unit)

    def _add_other_maxima(
        self, construction: Construction, held: tuple[int, ...], groups: int
    ) -> None:
        model, peak = self.fitter.model, construction.peak
        box = holding(model, held, self.centres[:, list(held)])
        fits = self.fitter.search(self.centres[:, None], box, peak, groups)
        unit = np.where(model.layout.flags("discrete") | ~np.isfinite(peak.unit), 0, peak.unit)
        centres, rows = list(self.centres), list(range(len(self.centres)))
        for row, centre in enumerate(self.centres):
            found, kept = take(fits, row), [centre]
            for x in found.x[found.converged & (found.cost < self.floor[row] + self.drop)]:
                if not (abs(x - kept) <= 0.3 * unit).all(axis=1).any():
                    kept.append(x)
            if len(kept) > _MOST_CENTRES:
                raise ValueError(
                    f"the nuisance parameters have more than {_MOST_CENTRES} likely maxima or "
                    "settings, too many to search: use nuisance='profile'"
                )
            centres += kept[1:]
            rows += [row] * len(kept[1:])
        self.centres, self.owners = np.array(centres), self.owners[rows]
        self.floor = self.floor[rows]

    def height(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """0 at the best fit and 1 on the edge, and close to linear between them."""
        rise = (self.fitter.costs(points).T - self.floor[rows]).T
        return np.sqrt(np.where(np.isnan(rise), np.inf, rise.clip(0)) / self.drop)

    def _crossing(self, inside: np.ndarray, outside: np.ndarray, rows: np.ndarray) -> np.ndarray:
        each = np.arange(len(rows))
        for _ in range(2):
            line = inside[:, None] + _SECTIONS[:, None] * (outside - inside)[:, None]
            height = self.height(line, rows)
            beyond = np.argmax((height > 1) | (_SECTIONS == 1), axis=1).clip(1)
            inside, outside = line[each, beyond - 1], line[each, beyond]
        low, high = height[each, beyond - 1], height[each, beyond]
        share = np.nan_to_num((1 - low) / (high - low)).clip(0, 1)
        return inside + share[:, None] * (outside - inside)

    def pulled_in(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Points outside are moved towards their row's centre, as far as the edge."""
        points = points.clip(*self.fitter.model.box)
        outside = np.nonzero(self.height(points, rows) > 1)
        if outside[0].size:
            own = rows[outside[0]]
            points[outside] = self._crossing(self.centres[own], points[outside], own)
        return points

    def edges(self, directions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Where rays from the centres leave the region. A ray that meets a bound slides on it."""
        rays = self.centres[rows, None, None] + directions[..., None, :] * _MULTIPLES[:, None]
        rays = rays.clip(*self.fitter.model.box)
        shape, own = rays.shape[:2], rows.repeat(rays.shape[1])
        rays = np.concatenate([self.centres[own, None], rays.reshape(len(own), *rays.shape[2:])], 1)
        outside = self.height(rays, own) > 1
        endless = (rays[:, -1] != rays[:, -2]) & ~outside.any(axis=1, keepdims=True)
        for index in np.flatnonzero(endless.any(axis=0)):
            name = self.fitter.model.layout.names[index]
            raise ValueError(
                f"the data do not confine {name!r}, so its values cannot be searched: give it "
                "bounds or an auxiliary measurement, or use nuisance='profile'"
            )
        outside[:, -1], each = True, np.arange(len(own))
        beyond = outside.argmax(axis=1).clip(1)
        return self._crossing(rays[each, beyond - 1], rays[each, beyond], own).reshape(*shape, -1)

    def _axes(self, unit: np.ndarray) -> np.ndarray:
        """Steps (continuous nuisance parameters, parameters) in which the region is near a ball."""
        row, count = np.array([self.possible.sum() // 2]), len(self.free)
        centre, axes = self.centres[row[0]], np.eye(len(unit))[self.free]
        if not count:
            return axes
        steps = axes * np.where(np.isfinite(unit) & (unit > 0), unit, 1.0)
        reach = self.edges(np.concatenate([steps, -steps]), row)[0] - centre
        reach = np.where(abs(reach[:count]) > abs(reach[count:]), reach[:count], reach[count:])
        if count == 1:
            return reach
        slopes = self.fitter.units_and_slopes(centre + np.vstack([0 * centre, 0.02 * reach]))[1]
        changes = (slopes[1:] - slopes[0])[:, self.free] @ reach[:, self.free].T
        curvature = np.nan_to_num((changes + changes.T) / (0.08 * self.drop), posinf=0, neginf=0)
        np.fill_diagonal(curvature, curvature.diagonal().clip(1))
        scale = curvature.diagonal() ** -0.5
        values, vectors = np.linalg.eigh(curvature * np.outer(scale, scale))
        axes = (vectors / np.sqrt(values.clip(1e-6))).T @ reach
        # Without curvature, as for a count of 0, a slope or a bound sets an axis' length.
        ends = self.edges(np.concatenate([axes, -axes]), row)[0] - centre
        extent = abs(np.concatenate([reach, ends])).max(axis=0)
        return axes / np.fmax.reduce(abs(axes) / extent, axis=1, initial=1)[:, None]

    @functools.cached_property
    def _ray_ends(self) -> np.ndarray:
        count, rows = len(self.free), np.arange(len(self.centres))
        directions = np.eye(count)
        if count in (2, 3):
            lattice = np.stack(np.meshgrid(*[[-1, 0, 1]] * count), -1).reshape(-1, count)
            directions = lattice[: len(lattice) // 2]
        return self.edges(np.concatenate([directions, -directions]) @ self.axes, rows)

    def design(self, radii: int) -> np.ndarray:
        """Each centre, then points spread over its region: ``radii`` on each of several rays."""
        if not self.free:
            return self.centres[:, None]
        ends = self._ray_ends
        offsets = (ends - self.centres[:, None])[:, None]
        shares = np.linspace(0, 1, radii + 1)[1:, None, None]
        offsets = (shares * offsets).reshape(len(ends), -1, ends.shape[-1])
        points = self.centres[:, None] + np.pad(offsets, [(0, 0), (1, 0), (0, 0)])
        return points.clip(*self.fitter.model.box)
