"""The most powerful test between two simple hypotheses."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlim._arrays import Numeric, check_size, take, to_host
from jaxlim._inference.calls import as_level, on_host
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.strategy import Strategy
from jaxlim._model.model import Model
from jaxlim._model.structure import Data, prepare_data, structure_of
from jaxlim._neyman.ensemble import Ensemble, UnaffordableError
from jaxlim._neyman.enumeration import Enumeration, can_enumerate
from jaxlim._neyman.quadrature import Quadrature, can_integrate
from jaxlim._neyman.runs import AUTOMATIC_CAP, Precision
from jaxlim._neyman.toys import Toys
from jaxlim._options import checks_options
from jaxlim._results.formatting import percent
from jaxlim._results.status import Result, Status, flag, warn_of_failures
from jaxlim.hypotheses._likelihoods import check_comparable, log_likelihood
from jaxlim.hypotheses._pair import POINTS, paired

_MOST_OUTCOMES = 2_000_000
_FIRST_TOYS, _MOST_TOYS = 8192, 50_000_000  # All are held in memory, to be sorted.
_CERTAIN = 1e100  # Stands for an infinite log-ratio, so that differences stay numbers.
_TIE = 1e-11


class _Test(NamedTuple):
    threshold: float  # On ln(L1 / L0); the null hypothesis is rejected above it.
    rates: np.ndarray  # Of the errors of type I and II.
    errors: np.ndarray
    lost: bool
    ensemble: Ensemble


class NeymanPearson(Result):
    """A test that rejects the null hypothesis where L(null) / L(alternative) is below ``critical``.

    ``type_1`` is the probability of rejecting a true null hypothesis, ``type_2`` that of accepting
    a false one, and ``error`` the numerical error of each.
    """

    _static = ("method", "_hypotheses")

    def __init__(self, test: _Test, hypotheses: Any, cl: float, status: Numeric) -> None:
        failed = np.nan if test.lost else 0.0
        certain = abs(test.threshold) > _CERTAIN / 2
        self.log_critical = failed - test.threshold * (np.inf if certain else 1)
        (self.type_1, self.type_2), self.error = test.rates + failed, test.errors
        self.cl, self.toys, self._hypotheses = cl, test.ensemble.toys, hypotheses
        self._status = status | flag(test.lost, Status.PROBABILITY_LOST)
        self.method = (
            "Neyman-Pearson test of two simple hypotheses, without randomisation, "
            f"{test.ensemble.description}, at a level of {percent(cl)}."
        )

    @property
    def critical(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_critical))

    @property
    def power(self) -> float:
        return 1 - self.type_2

    def rejects(self, data: Mapping[str, Any]) -> bool:
        """Whether the data reject the null hypothesis."""
        if not self.ok:
            raise ValueError(f"this test failed, so it can decide nothing: {self}")
        null, alternative = (log_likelihood(name, each, data) for name, each in self._hypotheses)
        if null == alternative == -np.inf:
            raise ValueError("neither hypothesis can produce the data")
        ratio, threshold = np.clip([alternative - null, -self.log_critical], -_CERTAIN, _CERTAIN)
        return bool(ratio > _above_ties(threshold))

    def _summary(self) -> str:
        errors = [f" +- {error:.2g}" * bool(self.toys) for error in self.error]
        return (
            f"reject below L0 / L1 = {self.critical:.4g}: type I error {self.type_1:.4g}{errors[0]}"
            f", type II error {self.type_2:.4g}{errors[1]}"
        )


@checks_options
def neyman_pearson(
    null: Model,
    alternative: Model,
    *,
    cl: Numeric,
    like: Mapping[str, Any] | None = None,
    toys: int | str | None = None,
    rtol: float = 0.03,
    seed: int = 0,
    progress: bool | None = None,
) -> NeymanPearson:
    """The most powerful test of ``null`` whose type I error is at most 1 - ``cl``.

    Neither model may have a free parameter. It is exact for a few counts or one continuous datum,
    and otherwise uses toys until both error rates are known to ``rtol``. Distributions with
    neither a mean nor a sampler need ``like``, any data set of the right shape.

    >>> model = jl.models.poisson(b=3)
    >>> test = jl.hypotheses.neyman_pearson(model.replace(s=0), model.replace(s=5), cl=0.95)
    >>> test
    reject below L0 / L1 = 0.4127: type I error 0.03351, type II error 0.3134
    >>> test.rejects({"n": 6}), test.rejects({"n": 7})
    (False, True)
    """
    both = {"null": null, "alternative": alternative}
    check_comparable(both, simple=True)
    cl, precision = float(as_level(cl)), Precision.checked(toys, rtol, seed)
    check_size(precision.fixed_toys or 0, "this test", _MOST_TOYS, "toys")
    model = paired(null, alternative)
    with on_host(progress, "Neyman-Pearson test"):
        data = prepare_data(model, _typical_data(null) if like is None else like)
        fitter = Fitter(model, take(data, None), Strategy("newton", False))
        test = None if precision.toys else _exact_test(fitter, 1 - cl)
        test = test or _toy_test(fitter, 1 - cl, precision)
    coarse = not precision.fixed_toys and _shortfall(test, 1 - cl, rtol) > 1
    coarse |= test.errors[0] > (1 - cl) / 2
    result = NeymanPearson(test, tuple(both.items()), cl, flag(coarse, Status.IMPRECISE))
    warn_of_failures([result])
    return result


def _typical_data(model: Model) -> Data:
    """Sets the shapes and scales of an ensemble."""
    kinds = structure_of(model).values()
    if all(kind.can_sample for kind in kinds):
        data = model.sample(jax.random.key(0), {})
    elif all(kind.has_mean for kind in kinds):
        data = model.expected({})
    else:
        raise ValueError("the shape of the data is unknown: give an example of them with like=")
    for key, values in data.items():
        if not np.isfinite(values).all():
            raise ValueError(f"the null hypothesis gives {key!r} an invalid distribution")
    return to_host(data)


def _above_ties(threshold: float) -> float:
    return threshold + _TIE * (1 + abs(threshold))


def _weighted(fitter: Fitter, ensemble: Ensemble, threshold: float = 0.0) -> list[np.ndarray]:
    """Each data set's ln(L1 / L0) less the threshold, and its weights under both hypotheses."""

    def margins(data: Data) -> np.ndarray:
        null, alternative = fitter._replace(data=data).log_probs_at(POINTS).T
        ratio = np.nan_to_num(alternative - null, nan=-_CERTAIN).clip(-_CERTAIN, _CERTAIN)
        if ensemble.is_discrete:
            return ratio - threshold
        # An infinite margin puts the cut exactly where a density ends.
        return (ratio - threshold) * np.where(abs(ratio) == _CERTAIN, np.inf, 1)

    blocks = ensemble.summaries(POINTS, margins, lambda block: (block.margins, block.weights))
    parts = zip((np.zeros(0), np.zeros((0, 2))), *blocks, strict=True)
    return [np.concatenate(part) for part in parts]


def _test_at(threshold: float, ensemble: Ensemble, rejected: Numeric, weights: Numeric) -> _Test:
    def deviation(terms: np.ndarray) -> np.ndarray:
        variance = (terms**2).sum(0) - terms.sum(0) ** 2 / max(ensemble.toys, 1)
        return np.sqrt(variance.clip(0)) * bool(ensemble.toys)

    wrong = weights * np.stack([rejected, ~rejected], axis=1)
    lost = not (
        abs(weights.sum(0) - 1) < 1e-4 + 6 * deviation(weights) + 20 / (ensemble.toys or np.inf)
    ).all()
    return _Test(threshold, wrong.sum(0).clip(0, 1), deviation(wrong), lost, ensemble)


def _sorted_test(fitter: Fitter, ensemble: Ensemble, alpha: float) -> _Test:
    ratios, weights = _weighted(fitter, ensemble)
    if not len(ratios):
        return _test_at(0.0, ensemble, ratios > 0, weights)
    order = np.argsort(-ratios)
    allowed = weights[order, 0].cumsum() <= alpha * (1 + 1e-12)
    last = order[min(allowed.sum(), len(order) - 1)]
    test = _test_at(ratios[last], ensemble, ratios > _above_ties(ratios[last]), weights)
    # A tail without toys is known only to the weight of the toy that bounds it.
    return test._replace(errors=np.hypot(test.errors, weights[last] * bool(ensemble.toys)))


def _bisected_test(fitter: Fitter, ensemble: Ensemble, alpha: float) -> _Test:
    """Quadrature cells are exact only for the threshold that they were cut for."""

    def test_at(threshold: float) -> _Test:
        margins, weights = _weighted(fitter, ensemble, _above_ties(threshold))
        return _test_at(threshold, ensemble, margins >= 0, weights)

    if (test := test_at(-_CERTAIN)).rates[0] <= alpha or test.lost:
        return test
    low, high = -math.asinh(_CERTAIN), math.asinh(_CERTAIN)
    while high - low > _TIE / 20:
        middle = (low + high) / 2
        low, high = (middle, high) if test_at(math.sinh(middle)).rates[0] > alpha else (low, middle)
    # The search has stopped where the ties are barely accepted: step on to the ties themselves.
    return test_at(_above_ties(math.sinh(high)))


def _exact_test(fitter: Fitter, alpha: float) -> _Test | None:
    log_cut = math.log(alpha) - 26
    if can_integrate(fitter.model, fitter.data):
        return _bisected_test(fitter, Quadrature(fitter, log_cut), alpha)
    if can_enumerate(fitter.model, fitter.data):
        with contextlib.suppress(UnaffordableError):
            return _sorted_test(fitter, Enumeration(fitter, log_cut, _MOST_OUTCOMES), alpha)
    return None


def _shortfall(test: _Test, alpha: float, rtol: float) -> float:
    """The factor by which the errors exceed their goal."""
    return float(np.max(test.errors / (rtol * np.array([alpha, max(test.rates[1], 1e-300)]))))


def _toy_test(fitter: Fitter, alpha: float, precision: Precision) -> _Test:
    purpose = "toys (only a few counts or one continuous datum, with a support=, need none)"
    structure_of(fitter.model).require("can_sample", purpose, "sample")
    toys = precision.fixed_toys or _FIRST_TOYS
    while True:
        test = _sorted_test(fitter, Toys(fitter, precision.seed, toys), alpha)
        shortfall = _shortfall(test, alpha, precision.rtol)
        if precision.fixed_toys or test.lost or shortfall <= 1 or toys >= AUTOMATIC_CAP:
            return test
        toys = min(math.ceil(toys * 1.5 * min(shortfall, 5) ** 2), AUTOMATIC_CAP)
