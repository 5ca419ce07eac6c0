"""The belt of Ciampolillo, and of Mandelkern and Schultz: equal tails of a bounded estimate.

The estimate has a point mass on each bound. Where one exceeds its tail's share it is accepted
whole, and the other tail takes all of ``1 - cl``.
"""

from collections.abc import Callable

import numpy as np

from jaxlim._inference.profiling import Profile
from jaxlim._neyman.construction import Construction
from jaxlim._neyman.nuisance import constructor
from jaxlim._neyman.statistic_orderings import StatisticTails
from jaxlim._neyman.statistics import Estimate, require_one_tested
from jaxlim._neyman.tails import Tails
from jaxlim._neyman.trials import Trials


class BoundedEstimate(StatisticTails):
    """Beside the two tails, two more sums: of the data sets that are off each bound."""

    description = (
        "with equal tails of the estimate confined to the allowed range, where a point mass on a "
        "bound that exceeds its tail is accepted whole and the other tail doubled"
    )
    belt_tails = 2

    def __init__(self, profile: Profile, alpha: float | None) -> None:
        """``alpha`` is None for a p-value."""
        require_one_tested(profile, "ordering='estimator'", "ordering='feldman-cousins'")
        estimate = Estimate(profile)
        super().__init__(estimate, (-1, 1), estimate.unit)
        self._alpha, self._bounds = alpha, np.array(estimate.bounds)
        self._is_on_bound = self._bounds == estimate.observed

    def ranks(self, trials: Trials, points: np.ndarray) -> np.ndarray:
        values = self.statistic(trials)
        ranks = np.hstack([self.ranked(values), values[:, None] != self._bounds])
        return ranks[:, None].repeat(len(points), axis=1)

    def shares(self, tails: int, beyond: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        is_whole = beyond(np.diag(self.ranked(self._bounds)) - 1e-10) > 0.5
        return np.where(is_whole, 0.0, np.where(is_whole[::-1], 1.0, 0.5))

    def level(self, sums: np.ndarray, total: np.ndarray, alpha: float | None) -> np.ndarray:
        """Above ``alpha`` exactly where the data are accepted. Without it, the p-value."""
        tails = sums[..., :2]
        masses = np.where(self._is_on_bound, tails, total - sums[..., 2:])

        def against(alpha: np.ndarray | float) -> np.ndarray:
            # Continuous where the belt jumps, so that an end there is found, and gets an error,
            # like any other.
            keeps_half = 2 * np.maximum(alpha - masses[..., ::-1], masses)
            return np.maximum(tails, np.minimum(2 * tails, keeps_half)).min(-1, keepdims=True)

        if alpha is not None:
            return against(alpha)
        # The belts are not nested. The highest alpha that accepts the data is a valid p-value.
        options = np.concatenate([tails, 2 * tails, 2 * masses], axis=-1)[..., None]
        options = np.moveaxis(options, -2, 0) * (1 - 1e-12)
        return np.where(against(options) > options, options, 0.0).max(axis=0)

    def judged(self, tails: Tails) -> Tails:
        level, alpha = self.level, self._alpha

        class SharedTails(Tails):
            def _combined(self, sums: np.ndarray) -> np.ndarray:
                total, own = self.sums.total if self.toys else np.ones(1), self.sums.tail
                if alpha is None and self.toys and sums is not own:
                    # The error of a p-value is that of its tail; a branch of the rule has none.
                    before, after = (s[..., :2].min(-1, keepdims=True) for s in (own, sums))
                    moved = level(own, total, None) * after / before
                    return super()._combined(np.where(before > 0, moved, 2 * after))
                return super()._combined(level(sums, total, alpha))

        return SharedTails(*tails)


def estimator_construction(profile: Profile, nuisance: str, alpha: float | None) -> Construction:
    if nuisance in ("supremum", "projection") and len(profile.fitter.model.start) > 1:
        raise ValueError(
            "the estimator's belt jumps with the nuisance values, so they cannot be searched: use "
            "nuisance='profile', or jl.classical with kind='central' and nuisance='supremum'"
        )
    return constructor(BoundedEstimate(profile, alpha), nuisance)(profile)
