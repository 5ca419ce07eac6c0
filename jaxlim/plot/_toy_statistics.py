"""The profile likelihood ratio in plain toys, for a histogram."""

from typing import Any

import numpy as np

from jaxlim._inference.calls import fitter_for, no_valid_start
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.structure import Data
from jaxlim._neyman.construction import Construction
from jaxlim._neyman.method import profile_through
from jaxlim._neyman.orderings import HIGHEST_RANK, LikelihoodRatio
from jaxlim._neyman.toys import Toys
from jaxlim._neyman.trials import Trials


class _Sided(LikelihoodRatio):
    """0 where the best fit lies above the tested value (side 1), or below it (side -1)."""

    def __init__(self, side: int) -> None:
        self.side = side

    def ranks(self, trials: Trials, points: np.ndarray) -> np.ndarray:
        (ratios, best), index = trials.ratios(points), trials.held[0]
        beyond = self.side * (best.x[:, index, None] - points[:, index]) > 0
        return np.where(beyond & ~np.isnan(ratios), 0, ratios.clip(max=HIGHEST_RANK))[..., None]


def statistics(
    problem: Problem, points: list[Any], side: int, count: int, seed: int, search: str
) -> tuple[float, list[np.ndarray]]:
    """The observed statistic for the first point, and its values in toys from each point."""
    fitter = fitter_for(problem, choose_strategy(problem.model, search, None))
    tests = [Construction(profile_through(fitter, *point), _Sided(side)) for point in points]
    test, values = tests[0], points[0][1][None]
    if not np.isfinite(test.peak.best.cost):
        raise no_valid_start(problem, problem.model.box)
    test.calibrate(values, seed)
    hypotheses = test.hypotheses(values)

    def ranks(data: Data) -> np.ndarray:
        return test.ranks(data, hypotheses.ranked, test.effort, loose=True).ravel()

    samples = []
    for stream, (source, (_, at)) in enumerate(zip(tests, points, strict=True)):
        ensemble = Toys(fitter, seed, count, stream)
        parts = ensemble.summaries(source.fitted(at[None])[0], ranks, lambda block: block.margins)
        samples.append(np.concatenate(list(parts)))
    return test.observed_ranks(hypotheses).item(), samples
