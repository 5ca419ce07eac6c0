"""Rules that rank data sets at a tested point."""

from collections.abc import Callable

import numpy as np

from jaxlim._neyman.ensemble import Ensemble
from jaxlim._neyman.tails import Tails
from jaxlim._neyman.trials import Trials

HIGHEST_RANK = 1e200  # For impossible data: differences of infinite ranks would look like failures.


class Ordering:
    """Higher ranks are more extreme. Ranks are on a scale where 1 is about a standard deviation."""

    description = ""
    one_sided = False
    follows_likelihood = True  # Whether toys from the best fit rank about as the observed data do.
    is_smooth = True  # Whether neighbouring values of a large count have neighbouring ranks.
    open_side = 0  # A limit reaches to the parameter's lower bound (-1) or its upper bound (1).
    guides: tuple[float, ...] = ()  # Values near accepted ones that the likelihood may not favour.
    belt_tails: int | None = None  # A belt has critical values for this many of the tails.

    def ranks(self, trials: Trials, points: np.ndarray) -> np.ndarray:
        """Shape (data sets, points, tails), NaN where a fit failed.

        With several tails, each gets an equal share of ``1 - cl``.
        """
        raise NotImplementedError

    def reported(self, ranks: np.ndarray) -> np.ndarray:
        """Ranks, with the tails on the last axis, in the units that a user knows."""
        return ranks

    def shares(self, tails: int, beyond: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Each tail's share of ``1 - cl`` in a belt.

        ``beyond(ranks)`` gives each tail's probability from that rank on, over ``1 - cl``.
        """
        return np.full(tails, 1 / tails)

    def reweighted(self, ensemble: Ensemble) -> Ensemble:
        """The ensemble whose weights are added up."""
        return ensemble

    def judged(self, tails: Tails) -> Tails:
        """With the ordering's own rule for a p-value from the sums, if it has one."""
        return tails


class LikelihoodRatio(Ordering):
    description = "ranked by the likelihood ratio to the best allowed fit"

    def ranks(self, trials: Trials, points: np.ndarray) -> np.ndarray:
        return np.minimum(trials.ratios(points)[0], HIGHEST_RANK)[..., None]


class Probability(Ordering):
    description = "ranked by the probability density of the data"
    follows_likelihood = False  # Data are improbable in ways that no parameter value imitates.

    def ranks(self, trials: Trials, points: np.ndarray) -> np.ndarray:
        return np.fmin(-2 * trials.fitter.log_probs_at(points), HIGHEST_RANK)[..., None]
