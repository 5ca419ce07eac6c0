"""One call's tests: which ensemble they use, the toys they spend, and what goes wrong in them."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxlim._inference.fitter import Fitter
from jaxlim._model.structure import structure_of
from jaxlim._neyman.construction import Construction
from jaxlim._neyman.ensemble import Ensemble, UnaffordableError
from jaxlim._neyman.enumeration import Enumeration, can_enumerate
from jaxlim._neyman.quadrature import Quadrature, can_integrate
from jaxlim._neyman.tails import Tails
from jaxlim._neyman.toys import MOST_TOYS, Toys
from jaxlim._options import check_rtol, check_seed
from jaxlim._results.status import Status

Answer = TypeVar("Answer")

AUTOMATIC_CAP = 10_000_000
FEWEST_TOYS = 100


class Precision(NamedTuple):
    toys: int | str | None
    rtol: float
    seed: int

    @classmethod
    def checked(cls, toys: Any, rtol: Any, seed: Any) -> "Precision":
        if toys is not None and toys != "auto":
            if (
                not isinstance(toys, numbers.Real)
                or not FEWEST_TOYS <= float(toys) <= MOST_TOYS
                or toys % 1
            ):
                raise ValueError(
                    f"toys must be 'auto' or a whole number from {FEWEST_TOYS} to {MOST_TOYS:,}, "
                    f"not {toys!r}"
                )
            toys = int(float(toys))
        check_rtol(rtol)
        check_seed(seed)
        return cls(toys, float(rtol), int(seed))

    @property
    def fixed_toys(self) -> int | None:
        return self.toys if isinstance(self.toys, int) else None


def _may_be_few(fitter: Fitter, most_outcomes: int) -> bool:
    """Counts that plainly have too many outcomes go to toys without an attempt."""
    spreads = (np.prod(1 + 4 * np.sqrt(abs(values))) for values in fitter.data.values())
    can_sample = all(kind.can_sample for kind in structure_of(fitter.model).values())
    return not can_sample or math.prod(spreads) < 100 * most_outcomes


class Run:
    """Tests of one construction whose p-values will be compared with ``level``."""

    def __init__(self, construction: Construction, precision: Precision, level: float) -> None:
        self.construction, self.precision, self.level = construction, precision, level
        construction.level = level
        self.status, self.toys, self.failed_toys = Status.OK, 0, 0
        self.description = ""
        self._streams = 0

    @property
    def remaining(self) -> int:
        return (self.precision.fixed_toys or AUTOMATIC_CAP) - self.toys

    def exact_or_toys(
        self,
        exactly: Callable[[Ensemble], Answer],
        with_toys: Callable[[], Answer],
        log_cut: float,
        most_outcomes: int,
    ) -> Answer:
        """An exact answer where that is affordable and toys were not asked for."""
        fitter = self.construction.fitter
        if self.precision.toys is None:
            try:
                if can_enumerate(fitter.model, fitter.data) and _may_be_few(fitter, most_outcomes):
                    return exactly(Enumeration(fitter, log_cut, most_outcomes))
                if can_integrate(fitter.model, fitter.data):
                    return exactly(Quadrature(fitter, log_cut))
            except UnaffordableError:
                self.status, self.failed_toys = Status.OK, 0
        purpose = "toys (only a few counts or one continuous datum, with a support=, need none)"
        structure_of(fitter.model).require("can_sample", purpose, "sample")
        return with_toys()

    def test(self, values: np.ndarray, ensemble: Ensemble) -> Tails:
        tails = self.construction.tails(values.reshape(len(values), -1), ensemble)
        self.status |= tails.status(self.level)
        self.toys += ensemble.toys
        self.failed_toys += int(tails.sums.failed)
        self.description = ensemble.description
        return tails

    def test_with_toys(
        self, values: np.ndarray, toys: float, previous: Tails | None = None
    ) -> Tails:
        """With new toys, which join those of a ``previous`` test of the same values."""
        fitter, seed = self.construction.fitter, self.precision.seed
        ensemble = Toys(fitter, seed, max(math.ceil(toys), 1), self._streams, subdivide=True)
        self._streams += 1
        tails = self.test(values, ensemble)
        return tails if previous is None else previous.joined(tails)
