"""What the methods for a single count share."""

import numpy as np

from jaxlim._inference.fitter import Fitter
from jaxlim._inference.profiling import Profile
from jaxlim._model.structure import Data
from jaxlim._neyman.enumeration import can_enumerate


class OneCount:
    """A model whose only datum is a count. ``refusal`` is the error for any other."""

    def __init__(self, fitter: Fitter, refusal: str) -> None:
        self.fitter, self.refusal = fitter, refusal
        self.require(sum(values.size for values in fitter.data.values()) == 1, "several data")
        self.require(can_enumerate(fitter.model, fitter.data), "a datum that is not a count")
        ((self._key, observed),) = fitter.data.items()
        self._shape, self.observed = observed.shape[1:], observed.item()

    @classmethod
    def without_nuisance(cls, profile: Profile, refusal: str) -> "OneCount":
        count = cls(profile.fitter, refusal)
        count.require(len(profile.fitter.model.start) == 1, "several parameters")
        return count

    def require(self, condition: bool | np.bool_, otherwise: str) -> None:
        if not condition:
            raise ValueError(self.refusal.format(otherwise))

    def as_data(self, counts: np.ndarray) -> Data:
        return {self._key: np.asarray(counts, float).reshape(-1, *self._shape)}

    def log_probs(self, counts: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.fitter._replace(data=self.as_data(counts)).log_probs_at(points)

    def poisson_means(self, points: np.ndarray) -> np.ndarray:
        """Read from the density, so that a hand-written one serves. NaN where it is invalid."""
        zero, one, two = self.log_probs(np.arange(3), points)
        means = 0.0 - zero
        expected = np.stack([np.log(means) - means, 2 * np.log(means) - means - np.log(2)])
        agrees = np.isclose([one, two], expected, rtol=1e-9, atol=1e-6)
        self.require(agrees[:, (means > 1e-6) & (means < 1e15)].all(), "another distribution")
        return np.where(means >= 0, means, np.nan)
