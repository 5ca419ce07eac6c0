"""What went wrong, and what a reader of a result should know."""

import enum
import html
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np

from jaxlim._arrays import Node, Numeric, is_traced


class Status(enum.IntFlag):
    """The bits of a result's ``.status``. Those in ``FAILURES`` make ``.ok`` false.

    >>> result = jl.profile.interval(jl.models.poisson(b=3), {"n": 1}, "s", cl=0.9)
    >>> jl.Status.LOWER_ON_BOUND in result.status
    True
    """

    OK = 0
    BAD_INPUT = 1 << 0
    FIT_FAILED = 1 << 1
    END_NOT_FOUND = 1 << 2
    TOO_MANY_PIECES = 1 << 3
    PROBABILITY_LOST = 1 << 4
    IMPROPER = 1 << 5
    INTEGRAL_FAILED = 1 << 6
    TABLE_TOO_SHORT = 1 << 7
    FAILURES = (1 << 8) - 1

    LOWER_ON_BOUND = 1 << 12
    UPPER_ON_BOUND = 1 << 13
    GAPS = 1 << 14
    FIT_ON_BOUND = 1 << 15
    NO_COVARIANCE = 1 << 16
    IMPRECISE = 1 << 17
    TOYS_FAILED = 1 << 18
    INTEGRAL_ROUGH = 1 << 19
    TAIL_CUT = 1 << 20
    FEW_COUNTS = 1 << 21
    POWER_CONSTRAINED = 1 << 22
    MAP_CUT = 1 << 24

    def describe(self) -> list[str]:
        """One sentence for each bit that is set."""
        return [text for bit, text in _TEXTS.items() if bit & self]


ON_BOUND = Status.LOWER_ON_BOUND | Status.UPPER_ON_BOUND

_TEXTS = {
    Status.BAD_INPUT: "An input is invalid, or no parameter value gives the data a finite density.",
    Status.FIT_FAILED: (
        "A fit did not converge: check that the likelihood is smooth and has a maximum, "
        "or give the parameters bounds and starting values."
    ),
    Status.END_NOT_FOUND: "The search for an end failed: check the model near that end.",
    Status.TOO_MANY_PIECES: "There are too many pieces to hold: narrow the parameter's bounds.",
    Status.PROBABILITY_LOST: "The probabilities do not sum to 1: check the density and sampler.",
    Status.IMPROPER: (
        "The posterior is improper: its integral diverges. Use a prior that falls faster (for an "
        "efficiency, a log-normal one), or bound the parameter."
    ),
    Status.INTEGRAL_FAILED: (
        "The posterior could not be integrated accurately: check that it is proper and smooth. "
        "A direct call refines further than one under jit or jl.batch."
    ),
    Status.TABLE_TOO_SHORT: "The result reaches the edge of a tabulated likelihood: scan further.",
    Status.INTEGRAL_ROUGH: "The integral over the nuisance parameters is rough: see .error.",
    Status.TAIL_CUT: "A negligible tail that does not fall was cut: see .method.",
    Status.LOWER_ON_BOUND: "The lower end is the parameter's bound.",
    Status.UPPER_ON_BOUND: "The upper end is the parameter's bound.",
    Status.MAP_CUT: "The region goes on past the edge of its map.",
    Status.FEW_COUNTS: "The counts are too few for asymptotic formulas: use exact sums or toys.",
    Status.POWER_CONSTRAINED: "The limit was raised to one that the experiment has power to set.",
    Status.GAPS: "The accepted values have gaps: see .pieces.",
    Status.FIT_ON_BOUND: "A parameter is on its bound, where its error is only a guide.",
    Status.NO_COVARIANCE: "The curvature does not give every parameter an error.",
    Status.IMPRECISE: "The cap on toys was reached before rtol: see .error.",
    Status.TOYS_FAILED: "Some toy fits failed; .error includes their possible effect.",
}


class NumericalWarning(RuntimeWarning):
    """A result has ``.ok`` false."""


def flag(condition: Numeric, bit: Status) -> Numeric:
    """The bit where the condition holds, for NumPy and JAX values alike."""
    return condition * np.int64(bit)


class Result(Node):
    """A result with a status. Its numbers are arrays where it holds a batch."""

    _status: Numeric

    @property
    def is_single(self) -> bool:
        """Whether this is one concrete result, and not a batch or a traced one."""
        return not is_traced(self) and np.ndim(self._status) == 0

    @property
    def status(self) -> Any:
        return Status(int(self._status)) if self.is_single else self._status

    @property
    def ok(self) -> Any:
        ok = self._status & int(Status.FAILURES) == 0
        return bool(ok) if self.is_single else ok

    @classmethod
    def stack(cls, results: Sequence[Self]) -> Self:
        """Single results as a batch. Their texts are joined where they differ."""
        texts = {
            name: "; or ".join(dict.fromkeys(getattr(result, name) for result in results))
            for name in cls._static
        }
        alike = (result._with(**texts) for result in results)
        return jax.tree.map(lambda *values: np.stack(values), *alike)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file for `jl.load`. Large arrays go into an .npz beside it."""
        from jaxlim._storage.files import save

        save(self, path)

    def _summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        name = type(self).__name__
        if is_traced(self):
            return f"{name}(traced)"
        if not self.is_single:
            return f"{name}(shape {np.shape(self._status)}, {np.sum(~self.ok)} failed)"
        return "\n  ".join([self._summary(), *self.status.describe()])

    def _repr_html_(self) -> str:
        head, *notes = map(html.escape, repr(self).split("\n"))
        notes.append(html.escape(getattr(self, "method", "")))
        return f"<b>{head}</b>" + "".join(f"<br><small>{note}</small>" for note in notes if note)


def warn_of_failures(results: list[Result]) -> None:
    """Warn once, at the user's call, if any concrete result is not ok."""
    codes = [np.ravel(result._status) for result in results if not is_traced(result)]
    failures = np.concatenate([np.zeros(0, int), *codes]) & int(Status.FAILURES)
    if not failures.any():
        return
    causes = " ".join(Status(int(np.bitwise_or.reduce(failures))).describe())
    count = f"{np.count_nonzero(failures)} of {failures.size} results failed. "
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(count * (failures.size > 1) + causes, NumericalWarning, stacklevel=level)
