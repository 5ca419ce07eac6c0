"""From priors and auxiliary data to the nodes that stand for the nuisance parameters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxlim._arrays import take
from jaxlim._bayes.marginal import prior_nodes
from jaxlim._bayes.priors import Priors
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.problem import Problem
from jaxlim._inference.profiling import Profile, holding
from jaxlim._integrated.mixture import Nodes, Packing, averaged_model
from jaxlim._model.distribution import Custom
from jaxlim._model.families import LogNormal
from jaxlim._model.model import Model
from jaxlim._model.structure import is_convex
from jaxlim._neyman.submodels import (
    data_keys,
    other_parameters,
    parameters_that_matter,
    selected,
    with_known_nuisance,
)
from jaxlim._numerics.cubature import Scheme

_TOLERANCE = 2e-5  # On the averaged likelihood.
_MOST_NODES = 16_384
_FEWEST_NODES = 128


class Rule(NamedTuple):
    points: np.ndarray
    weights: np.ndarray


class Smearing:
    """The nuisance parameters' density after the auxiliary data, and the data that are left."""

    def __init__(self, fitter: Fitter, priors: Priors, held: tuple[int, ...], seed: int) -> None:
        self._whole, self._priors, self._held, self._seed = fitter, priors, held, seed
        fitter = fitter._replace(model=priors.confine(fitter.model))
        model, self._nuisance = fitter.model, list(other_parameters(fitter.model, held))
        self._scheme = Scheme(int(np.sum(~model.layout.flags("discrete")[self._nuisance])))
        keys, auxiliary = (data_keys(model, auxiliary=flag) for flag in (False, True))
        if not keys:
            raise ValueError(
                "all the data are auxiliary, so none are left to test: use jl.bayesian"
            )
        self._main = selected(fitter, keys)
        self._auxiliary = selected(fitter, auxiliary) if auxiliary else None
        self.packing = Packing(tuple((key, fitter.data[key].shape[1:]) for key in keys))
        self.data = {self.packing.key: self.packing.pack(self._main.data, (1,))}

    def _level(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        problem = Problem(self._whole.model, take(self._whole.data, 0))
        if not self._nuisance:
            return problem.model.start[None, None], np.ones((1, 1))
        options = self._whole.strategy, self._held, level, self._seed
        points, weights, is_proper = prior_nodes(problem, self._priors, *options)
        if not is_proper:
            names = ", ".join(repr(problem.model.layout.names[i]) for i in self._nuisance[:20])
            raise ValueError(
                f"the density of the nuisance parameters ({names}) cannot be normalised: give "
                "each a prior, finite bounds or a measurement marked with jl.auxiliary(), or use "
                "jl.unified"
            )
        return points, weights

    def _rules(self, floor: float) -> Iterator[Rule]:
        """Ever finer rules, without the nodes that weigh less than ``floor`` in all."""
        for level in self._scheme.levels:
            points, weights = self._level(level)
            for part in (slice(max(len(points) // 4, 1)), slice(None)):
                some, flat = points[part].reshape(-1, points.shape[-1]), weights[part].ravel()
                order = np.argsort(flat)
                kept = order[flat[order].cumsum() > floor * flat.sum()]
                if level and len(kept) > _MOST_NODES:
                    return
                if not level or part.stop is None:
                    yield Rule(some[kept], flat[kept] / flat[kept].sum())

    def _centre(self, rule: Rule) -> np.ndarray:
        """A prior's own centre, or a flat one's estimate from the auxiliary data; else the mean."""
        model, priors = self._main.model, self._priors
        mean = rule.weights @ rule.points
        spread = np.sqrt(rule.weights @ (rule.points - mean) ** 2)
        discrete = model.layout.flags("discrete")
        mean = np.where(discrete, rule.points[rule.weights.argmax()], mean).clip(*model.box)
        centre, measured = mean.copy(), np.zeros(len(mean), bool)
        if self._auxiliary is not None:
            steps = np.where(spread > 1e-9 * abs(mean), spread, 1 + abs(mean))
            measured = parameters_that_matter(self._auxiliary, mean, steps)
            for index in (index for index in self._held if measured[index]):
                raise ValueError(
                    f"the auxiliary data depend on {model.layout.names[index]!r}, so they cannot "
                    "leave the ensemble: take away jl.auxiliary(), or use jl.unified"
                )
            flat = measured & ~np.array([priors.covers(index) for index in range(len(mean))])
            if flat.any():
                known = tuple(np.flatnonzero(~flat).tolist())
                fit = self._auxiliary.fits(
                    mean[None, None], holding(model, known, mean[~flat]), None, 0
                )
                centre = np.where(fit.converged[0], fit.x[0], mean)
        for term in priors.terms:
            prior, indices = priors.distributions.get(term.name), list(term.indices)
            nominal = prior.median if isinstance(prior, LogNormal) else getattr(prior, "mean", None)
            if nominal is not None:
                updated = (measured | discrete)[indices]
                centre[indices] = np.where(updated, mean[indices], np.ravel(nominal))
        return centre.clip(*model.box)

    def _likelihoods(self, rule: Rule, values: np.ndarray, floor: float) -> tuple[Rule, np.ndarray]:
        """The rule without nodes where the model is invalid, and its log-average at the values."""
        points = np.repeat(rule.points[None], len(values), axis=0)
        points[..., self._held] = values[:, None]
        costs = self._main.costs(points)
        valid = ~np.isnan(costs[np.isnan(costs) @ rule.weights < 0.5]).any(axis=0)
        if (lost := rule.weights[~valid].sum()) > max(floor, 1e-5):
            raise ValueError(
                f"the model is invalid over {lost:.2g} of the nuisance parameters' probability: "
                "give them bounds, such as lower=0, at which their priors are cut"
            )
        rule = Rule(rule.points[valid], rule.weights[valid] / (1 - lost))
        logs = np.logaddexp.reduce(np.log(rule.weights) - costs[:, valid], axis=1)
        return rule, np.where(np.isnan(logs), -np.inf, logs)

    def models(
        self, tested: np.ndarray | None, floor: float, rtol: float
    ) -> tuple[list[Model], Profile]:
        """The averaged model, then a coarser one if they may differ; and the unsmeared profile.

        The rule is refined for the ``tested`` values, or else for those that the data favour.
        """
        rules = self._rules(floor)
        rule = next(rules)
        fitter = with_known_nuisance(self._main, self._held, self._centre(rule))
        peak = fitter.measured(fitter.peak(fitter.model.box))
        best, unit = (array[list(self._held)] for array in (peak.best.x, peak.unit))
        values = tested
        if values is None:
            pulls = np.linspace(-4, 8, 13)[:, None]
            values = np.concatenate([best + pulls * unit, best * 1.2**pulls])
            values = np.nan_to_num(values).clip(*take(fitter.model.box, list(self._held)))
        rule, logs = self._likelihoods(rule, values, floor)
        chosen = [rule]
        for finer in rules if self._nuisance else ():
            finer, better = self._likelihoods(finer, values, floor)
            scale = np.maximum(better, better.max() - 3) if tested is None else better
            change = abs(np.exp(logs - scale) - np.exp(better - scale))
            if not (change > _TOLERANCE).any():
                chosen = chosen[:1]
                break
            chosen, logs = [finer, chosen[0]], better
            # Quasi-random points converge too slowly to be taken further than is asked for.
            if self._scheme.is_sampled and not (change > rtol).any():
                break
        return [self._averaged(rule) for rule in chosen], Profile(fitter, self._held, peak)

    def _averaged(self, rule: Rule) -> Model:
        model, count = self._main.model, len(rule.weights)
        # A few sizes bound the compilations. Copies of the heaviest node fill them, without weight.
        padding = max(1 << (count - 1).bit_length(), _FEWEST_NODES) - count
        points = np.pad(rule.points, [(0, padding), (0, 0)], mode="edge")
        log_weights = np.pad(np.log(rule.weights), (0, padding), constant_values=-1e3)
        smooth = not model.choices and not any(
            isinstance(prior, Custom) for prior in self._priors.distributions.values()
        )
        averaged = averaged_model(Nodes(model, self._held, self.packing, points, log_weights))
        return averaged.with_options(unimodal=smooth and (model.unimodal or is_convex(model)))
