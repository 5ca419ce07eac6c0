"""One large count, with runs of outcomes that lie on one side of every margin taken together."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxlim._model.structure import Data
from jaxlim._neyman.ensemble import Block, Ensemble, Summary
from jaxlim._neyman.enumeration import Enumeration

# The two outcomes 28 from the middle of 97 have the variance of them all, so they sum a cubic.
_RUN, _NODES = 97, np.array([48 - 28, 48 + 28])
_SMALLEST_COUNT = 400_000  # Below it, the probabilities bend within most runs.
_DEEPEST_CUT = -600.0


class Lumps(NamedTuple):
    """An enumeration for margins that are smooth in the count."""

    whole: Enumeration

    @property
    def toys(self) -> int:
        return 0

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def description(self) -> str:
        return self.whole.description

    def summaries(
        self,
        points: np.ndarray,
        margins: Callable[[Data], np.ndarray],
        summarise: Callable[[Block], Summary],
    ) -> Iterator[Summary]:
        fitter = self.whole.fitter
        ((key, outcomes),) = self.whole.outcomes(points).items()
        count = len(outcomes) // _RUN
        if count < 8:
            return self.whole.summaries(points, margins, summarise)
        rows = (_RUN * np.arange(count)[:, None] + _NODES).ravel()
        data = {key: outcomes[rows]}
        with np.errstate(all="ignore"):
            logs, found = fitter._replace(data=data).log_probs_at(points), margins(data)
            weights = _RUN / 2 * np.nan_to_num(np.exp(logs))
            error = (_RUN / np.ptp(_NODES) * np.diff(logs, axis=0)) ** 4 / 4320
            is_rough = ~(error < 1e-8) & (error.clip(max=1) * weights[1:] > _cut(self.whole))
            # One point's far tail counts where another point's outcomes lie, as in expected CLs.
            is_rough |= (error > 1e-6) & (weights[1:].max(1, keepdims=True) > _cut(self.whole))
        if (abs(weights.sum(axis=0) - 1) > 1e-5).any():
            return self.whole.summaries(points, margins, summarise)
        # Between neighbouring nodes. Margins vanish at the observed count, which may hide a root.
        sides = found.reshape(len(rows), -1)
        changes = (np.diff(sides >= 0, axis=0) | np.isnan(sides[1:])).any(1) | is_rough.any(1)
        changes |= np.diff(data[key].ravel() > fitter.data[key].item())
        is_open = sliding_window_view(np.pad(changes, 1, constant_values=True), 3)[::2].any(axis=1)
        is_single = np.append(is_open.repeat(_RUN), np.ones(len(outcomes) % _RUN, bool))
        kept = ~is_open.repeat(2)
        lumped = Block({key: data[key][kept]}, weights[kept], found[kept])
        singles = self.whole.summaries_of({key: outcomes[is_single]}, points, margins, summarise)
        return iter([*singles, *([summarise(lumped)] if kept.any() else [])])


def _cut(ensemble: Enumeration) -> float:
    return _RUN * np.exp(ensemble.log_cut)


def lumped(ensemble: Ensemble) -> Ensemble:
    """The ensemble, or one that gives the same sums from fewer data sets."""
    if not isinstance(ensemble, Enumeration) or ensemble.log_cut < _DEEPEST_CUT:
        return ensemble
    first, *others = ensemble.fitter.data.values()
    is_large = not others and first.size == 1 and first.item() > _SMALLEST_COUNT
    return Lumps(ensemble) if is_large else ensemble
