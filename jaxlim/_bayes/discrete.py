"""The posterior of a parameter with a list of choices."""

from typing import NamedTuple

import numpy as np

from jaxlim._arrays import Numeric, namespace
from jaxlim._bayes.credible import RATIO, shares
from jaxlim._bayes.marginal import Marginal
from jaxlim._results.status import Status, flag
from jaxlim._run.flow import HOST, Flow

_TIE = 1e-9


class Chances(NamedTuple):
    choices: Numeric
    chances: Numeric
    noise: Numeric
    status: Numeric

    def accepted(self, kind: str, level: Numeric) -> Numeric:
        """The fewest choices of the kind that hold at least ``level``; ties enter together."""
        xp, chances = namespace(self, level), self.chances
        if kind == RATIO:
            return chances >= chances.max() * xp.exp(-level)
        if kind in ("shortest", "symmetric"):
            rank = chances if kind == "shortest" else -abs(self.choices - chances @ self.choices)
            return (rank > (rank + _TIE * abs(rank))[:, None]) @ chances < level - _TIE
        (low, high), upto = shares(kind, level), xp.cumsum(chances)
        return ((upto > low + _TIE) | (low == 0)) & ((upto - chances < high - _TIE) | (high == 1))


def weigh_choices(flow: Flow, marginal: Marginal, tail: Numeric) -> tuple[Chances, Marginal]:
    xp, model = flow.xp, marginal.target.model
    choices = xp.sort(model.choices[model.layout.names[marginal.held[0]]])
    while True:
        logs, spills = marginal.estimates(flow, choices[:, None])
        weights = xp.exp(logs - logs.max())
        total = weights.mean(0).sum()
        chances = weights.mean(0) / total
        spread = (weights / weights.sum(1, keepdims=True)).std(0) / max(len(logs) - 1, 1) ** 0.5
        noise = (spread / xp.maximum(chances, tail)).max()
        is_improper = xp.exp(spills - logs.max()).sum() > 5e-3 * tail * total
        status = flag(is_improper, Status.IMPROPER)
        status |= flag(~is_improper & ~(noise < 0.03), Status.INTEGRAL_FAILED)
        status = xp.where(marginal.modes.status != 0, marginal.modes.status, status)
        finer = marginal.finer()
        if flow is not HOST or finer is None or noise < marginal.scheme.goal or np.isnan(noise):
            return Chances(choices, chances, noise, status), marginal
        marginal = finer
