"""A confidence region in several parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxlim._arrays import Numeric, as_float, common_shape
from jaxlim._results.formatting import percent, quote
from jaxlim._results.status import Result, Status


class Axis(NamedTuple):
    name: str
    values: np.ndarray
    is_log: bool
    is_continuous: bool
    lower: float  # The parameter's bounds.
    upper: float

    def position(self, x: np.ndarray) -> np.ndarray:
        """Where maps are interpolated linearly."""
        return np.log(x) if self.is_log else x

    def value_at(self, position: np.ndarray) -> np.ndarray:
        """The inverse, which is exact at the ends."""
        ends = self.values[[0, -1]]
        first, last = self.position(ends)
        inner = (np.exp(position) if self.is_log else position).clip(*ends)
        return np.select([position <= first, position >= last], ends.tolist(), inner)


class Region(Result):
    """The accepted values of several parameters.

    The maps have one axis for each of ``pois``, along ``axes``: the ``statistic``, its
    ``critical`` value and the ``pvalue``, with ``critical_error`` and ``pvalue_error``. They are
    computed near the region's edge and interpolated elsewhere; far outside they may be NaN. With a
    list of levels, ``region[i]`` is the region of one, and ``critical`` has a first axis for them.

    >>> region = jl.profile.region(jl.models.on_off(tau=2), {"on": 6, "off": 2}, ("s", "b"), cl=0.9)
    >>> print(region.contains({"s": 5, "b": 1}), len(region.contours))
    True 1
    """

    _static = ("pois", "procedure", "_scales")

    def __init__(
        self,
        axes: Sequence[Axis],
        *,
        excess: np.ndarray,
        statistic: np.ndarray,
        critical: np.ndarray,
        pvalue: np.ndarray,
        cl: np.ndarray,
        estimate: dict[str, float],
        status: Status,
        procedure: str,
        critical_error: np.ndarray | None = None,
        pvalue_error: np.ndarray | None = None,
        toys: int = 0,
        failed_toys: int = 0,
    ) -> None:
        """``excess`` is negative inside, and about linear across the edge."""
        self.pois, self.axes = tuple(a.name for a in axes), tuple(a.values for a in axes)
        self._scales = tuple(
            (a.is_log, a.is_continuous, float(a.lower), float(a.upper)) for a in axes
        )
        self._excess = excess + (np.nan if status & Status.FAILURES else 0.0)
        self.statistic, self.critical, self.pvalue = statistic, critical, pvalue
        self.critical_error = np.zeros_like(critical) if critical_error is None else critical_error
        self.pvalue_error = np.zeros_like(pvalue) if pvalue_error is None else pvalue_error
        self.cl, self.estimate, self.procedure = cl, estimate, procedure
        self.toys, self.failed_toys = toys, failed_toys
        self._status = np.int64(status | Status.MAP_CUT * bool(self._cut_sides().any()))

    @property
    def _axes(self) -> list[Axis]:
        rows = zip(self.pois, self.axes, self._scales, strict=True)
        return [Axis(name, values, *scale) for name, values, scale in rows]

    def _cut_sides(self) -> np.ndarray:
        """For each axis and end, whether the region goes on past the map."""
        inside = (self._excess < 0).reshape(-1, *self.statistic.shape).any(axis=0)
        return np.array(
            [
                [
                    inside.take(end, i).any() and axis.values[end] != bound
                    for end, bound in ((0, axis.lower), (-1, axis.upper))
                ]
                for i, axis in enumerate(self._axes)
            ]
        )

    def __getitem__(self, level: int) -> "Region":
        if not np.ndim(self.cl):
            raise TypeError("this region has one level: give cl= a list for several")
        if not isinstance(level, int | np.integer | slice):
            raise TypeError(f"a region's levels are numbered from 0, so there is no {level!r}")
        names = "cl", "_excess", "critical", "critical_error"
        return self._with(**{name: getattr(self, name)[level] for name in names})

    @property
    def method(self) -> str:
        """The procedure, stated fully enough for a paper."""
        return f"{self.procedure}, at a level of {' and '.join(map(percent, np.ravel(self.cl)))}."

    @property
    def empty(self) -> Any:
        return self.ok & ~(self._excess < 0).reshape(*np.shape(self.cl), -1).any(axis=-1)

    def contains(self, point: Mapping[str, Numeric] | Sequence[Numeric]) -> Any:
        """Whether the region holds a point, given by name or in the order of ``pois``.

        The values may be arrays. With several levels, the first axis of the answer counts them.
        """
        from scipy.interpolate import interpn

        if np.ndim(self.cl):
            return np.array([self[i].contains(point) for i in range(len(self.cl))])
        if isinstance(point, Mapping):
            point = [point[name] for name in self.pois] if set(point) == set(self.pois) else []
        if not (isinstance(point, Sequence) or np.ndim(point)) or len(point) != len(self.pois):
            raise ValueError(f"the point must give a value for each of {self.pois}")
        if not self.ok:
            raise ValueError(f"this region failed. {' '.join(self.status.describe())}")
        named = {name: as_float(x, "the point") for name, x in zip(self.pois, point, strict=True)}
        allowed = np.ones(common_shape(**named), bool)
        values = np.broadcast_arrays(*named.values())
        for axis, x, cut in zip(self._axes, values, self._cut_sides(), strict=True):
            below, above = (
                (x < axis.values[0]) & (x >= axis.lower),
                (x > axis.values[-1]) & (x <= axis.upper),
            )
            if (cut[0] and below.any()) or (cut[1] and above.any()):
                raise ValueError(
                    f"the region goes on past its map of {axis.name!r}, which ends at "
                    f"{axis.values[0]:g} and {axis.values[-1]:g}: give a grid= that holds the point"
                )
            allowed &= axis.is_continuous or np.isin(x, axis.values)
        with np.errstate(all="ignore"):
            nodes = [axis.position(axis.values) for axis in self._axes]
            places = np.stack([a.position(x) for a, x in zip(self._axes, values, strict=True)], -1)
            excess = interpn(nodes, self._excess, places, bounds_error=False)
        return ((excess.reshape(allowed.shape) < 0) & allowed)[()]

    @property
    def contours(self) -> list[Any]:
        """The edge in two continuous parameters: closed curves, as rows of points in order.

        A curve runs along a bound where the region meets it. Outer edges run anticlockwise and the
        edges of holes clockwise. With several levels there is one such list for each.
        """
        from contourpy import contour_generator

        if np.ndim(self.cl):
            return [self[i].contours for i in range(len(self.cl))]
        axes = self._axes
        if len(axes) != 2 or not all(axis.is_continuous for axis in axes):
            raise ValueError("contours need two continuous parameters: use contains() or the maps")
        if not self.ok:
            return []
        first, second = (axis.position(axis.values) for axis in axes)
        generator = contour_generator(first, second, self._excess.T, fill_type="OuterOffset")
        curves = []
        for points, offsets in zip(*generator.filled(-np.inf, 0.0), strict=True):
            columns = [axis.value_at(x) for axis, x in zip(axes, np.transpose(points), strict=True)]
            curves += np.split(np.column_stack(columns), offsets[1:-1])
        return curves

    def _summary(self) -> str:
        if np.ndim(self.cl):
            return "\n".join(self[i]._summary() for i in range(len(self.cl)))
        head, inside = f"{percent(float(self.cl))} region", np.nonzero(self._excess < 0)
        if not inside[0].size:
            return f"{head} for {', '.join(self.pois)}: {'empty' if self.ok else 'failed'}"
        spans = []
        for name, axis, rows in zip(self.pois, self.axes, inside, strict=True):
            low, high = axis[rows.min()], axis[rows.max()]
            spans.append(
                f"{name} from {quote(low, (high - low) / 30)} to {quote(high, (high - low) / 30)}"
            )
        return f"{head} with {', '.join(spans)}" + f" ({self.toys:,} toys)" * bool(self.toys)
