"""The result of every interval method."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxlim._arrays import Numeric, as_float, namespace
from jaxlim._results.formatting import percent, quote
from jaxlim._results.status import Result, Status, flag


class Interval(Result):
    """The accepted values of one parameter.

    ``lower`` and ``upper`` are the outermost ends: infinite if open, and NaN if the interval is
    empty or the end failed. ``error`` is their numerical error, as one standard deviation.
    ``toys`` and ``failed_toys`` count the simulated data sets.

    >>> jl.profile.interval(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9)
    s in [1.449, 10.075] at 90 % CL
    """

    _static = ("poi", "procedure")

    def __init__(
        self,
        pieces: Numeric,
        count: Numeric,
        *,
        poi: str,
        bounds: tuple[Numeric, Numeric],
        estimate: Numeric,
        cl: Numeric,
        status: Numeric,
        procedure: str,
        error: Numeric | None = None,
        toys: Numeric = 0,
        failed_toys: Numeric = 0,
    ) -> None:
        """``pieces`` has shape (..., n, 2), of which the first ``count`` rows are in use."""
        xp = namespace(pieces, count, status, estimate, cl)
        last = xp.arange(pieces.shape[-2]) == xp.expand_dims(count, -1) - 1
        self.lower = xp.where(count > 0, pieces[..., 0, 0], xp.nan)[()]
        self.upper = xp.where(count > 0, xp.where(last, pieces[..., 1], 0).sum(-1), xp.nan)[()]
        self._pieces, self.piece_count = (pieces if pieces.shape[-2] > 1 else None), count
        self._status = (
            status
            | flag((self.lower == bounds[0]) & xp.isfinite(self.lower), Status.LOWER_ON_BOUND)
            | flag((self.upper == bounds[1]) & xp.isfinite(self.upper), Status.UPPER_ON_BOUND)
            | flag(count > 1, Status.GAPS)
        )
        self.poi, self.procedure, self.estimate, self.cl = poi, procedure, estimate, cl
        self._error, self.toys, self.failed_toys = error, toys, failed_toys

    @classmethod
    def stack(cls, results: Sequence[Self]) -> Self:
        most = max(1, *(len(result.pieces) for result in results))

        def padded(result: Self) -> Self:
            missing = np.full((most - len(result.pieces), 2), np.nan)
            return result._with(_pieces=np.concatenate([result.pieces, missing]))

        return super().stack([padded(result) for result in results])

    @property
    def pieces(self) -> Numeric:
        """The disjoint pieces, as rows of two ends.

        Under ``jit`` and in a batch the rows are padded with NaN: ``piece_count`` are in use.
        """
        pieces = self._pieces
        if pieces is None:
            pieces = namespace(self).stack([self.lower, self.upper], axis=-1)[..., None, :]
        return np.asarray(pieces)[: int(self.piece_count)] if self.is_single else pieces

    @property
    def error(self) -> Numeric:
        if self._error is None:
            return namespace(self).zeros((*np.shape(self.lower), 2))
        return self._error

    @property
    def empty(self) -> Any:
        empty = (self.piece_count == 0) & self.ok
        return bool(empty) if self.is_single else empty

    @property
    def method(self) -> str:
        """The procedure, stated fully enough for a paper."""
        levels = np.unique(self.cl) if namespace(self) is np else np.zeros(0)
        level = f", at a level of {percent(levels[0])}" if len(levels) == 1 else ""
        return f"{self.procedure}{level}."

    def contains(self, value: Numeric) -> Any:
        """Whether a piece holds the value.

        >>> print(jl.unified.poisson(6, 3, cl=0.9).contains(0))
        False
        """
        pieces, value = self.pieces, as_float(value, "the value")
        value = namespace(self, value).expand_dims(value, -1)
        return ((pieces[..., 0] <= value) & (value <= pieces[..., 1])).any(-1)

    def _summary(self) -> str:
        level = f"at {percent(float(self.cl))} CL"
        if self.empty:
            return f"no value of {self.poi} is accepted {level}"
        lower, upper = float(self.lower), float(self.upper)
        errors = [float(error) for error in self.error]

        def end(value: float, length: float, error: float = max(errors)) -> str:
            scale = length if 0 < length < math.inf else abs(value)
            return quote(value, max(1e-3 * scale, 0.5 * error))

        pieces = self.pieces.tolist() or [(lower, upper)]
        text = " and ".join(
            f"{'(' if math.isinf(a) else '['}{end(a, b - a)}, {end(b, b - a)}"
            f"{')' if math.isinf(b) else ']'}"
            for a, b in pieces
        )
        if self.toys:
            level += f" (ends +- {errors[0]:.2g} and {errors[1]:.2g}, from {self.toys:,} toys)"
        return f"{self.poi} in {text} {level}"
