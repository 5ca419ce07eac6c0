"""Comparisons of hypotheses by their likelihoods at the observed data."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, as_float, as_number, is_traced, require, special
from jaxlim._fit import fit
from jaxlim._inference.calls import as_level
from jaxlim._model.model import Model
from jaxlim._model.parameter import unknown_name
from jaxlim._model.structure import structure_of
from jaxlim._numerics.chi_square import log_chi_square_tail
from jaxlim._options import checks_options
from jaxlim._results.pvalue import PValue
from jaxlim._results.status import Result


def check_comparable(hypotheses: Mapping[Any, Model], *, simple: bool) -> None:
    """Raise unless all are models of the same data, without free parameters if ``simple``."""
    forms = {}
    for name, model in hypotheses.items():
        if not isinstance(model, Model):
            raise TypeError(
                f"hypothesis {name!r} must be a jl.Model, such as model.replace(s=0), "
                f"not {type(model).__name__}"
            )
        if is_traced(model):
            raise TypeError("tests between hypotheses need concrete values, outside jit and grad")
        if simple and model.layout.names:
            raise ValueError(
                f"hypothesis {name!r} must be simple, but {', '.join(model.layout.names[:20])} "
                "can vary: fix them with model.replace, or use jl.hypotheses.likelihood_ratio_test"
            )
        forms[name] = structure_of(model)
    (first, reference), *others = forms.items()
    for name, form in others:
        if form.keys() != reference.keys():
            raise ValueError(
                f"the hypotheses describe different data: {first!r} has {list(reference)}, "
                f"and {name!r} has {list(form)}"
            )
        for key, datum in form.items():
            pair = datum, reference[key]
            # A Custom density without a support may be of either kind.
            mixed = all(d.has_support for d in pair) and pair[0].discrete != pair[1].discrete
            if mixed or len({d.shape for d in pair} - {None}) > 1:
                raise ValueError(
                    f"{first!r} and {name!r} must agree on the shape of {key!r}, and on whether "
                    "it is discrete"
                )


def log_likelihood(name: Any, model: Model, data: Mapping[str, Any]) -> float:
    """Of a simple hypothesis."""
    value = float(model.log_prob({}, data))
    if not value < np.inf:
        raise ValueError(
            f"the log-likelihood of {name!r} is {value}: check its rates, widths and probabilities"
        )
    return value


class RatioTest(PValue):
    """A p-value from a chi-square distribution with ``dof`` degrees of freedom."""

    dof: int

    def critical_value(self, cl: Numeric) -> float:
        """The statistic above which the null hypothesis is rejected at level ``cl``."""
        return float(special().chdtri(self.dof, 1 - as_level(cl)))


@checks_options
def likelihood_ratio_test(
    null: Model,
    alternative: Model,
    data: Mapping[str, Any],
    *,
    dof: int | None = None,
    search: str = "global",
) -> RatioTest:
    """-2 ln of the ratio of the two maximum likelihoods, against a chi-square distribution.

    ``null`` must be ``alternative`` with constraints, which may have any form. ``dof`` is by
    default the difference in their numbers of free parameters.

    >>> model = jl.models.gaussian(sigma=1)
    >>> test = jl.hypotheses.likelihood_ratio_test(model.replace(mu=0), model, {"x": 3})
    >>> print(test, round(test.critical_value(0.95), 2))
    p = 0.0027 (3.00 sigma) 3.84
    """
    both = {"null": null, "alternative": alternative}
    check_comparable(both, simple=False)
    if dof is None:
        if null.choices or alternative.choices:
            raise ValueError(
                "a discrete parameter is no degree of freedom: give dof=, or compare its values "
                "with jl.hypotheses.odds"
            )
        dof = len(alternative.start) - len(null.start)
    count = as_number(dof, "dof")
    require(
        (count >= 1) & (count == np.floor(count)) & (count < np.inf),
        count,
        "the number of degrees of freedom",
        "it must be a positive whole number: the null hypothesis needs fewer free parameters. "
        "For two simple hypotheses use jl.hypotheses.neyman_pearson",
    )
    status, highest = np.int64(0), []
    for name, model in both.items():
        if len(model.start):
            best = fit(model, data, search=search)
            status |= 0 if best.ok else best._status
            highest.append(float(best.log_prob))
        else:
            highest.append(log_likelihood(name, model, data))
    statistic = 2 * (highest[1] - highest[0])
    if statistic < -1e-6:
        raise ValueError(
            f"the null hypothesis fits better than the alternative (by {-statistic:.3g} in "
            "-2 ln L), so it is not a special case of it, as this test needs"
        )
    statistic = np.maximum(statistic, 0)
    result = RatioTest(
        log_chi_square_tail(statistic, int(dof)),
        statistic=statistic,
        one_sided=np.False_,
        status=status,
        method=(
            "Likelihood-ratio test of nested hypotheses, against the full tail of a chi-square "
            f"distribution with {dof:g} degree{'s' * int(dof > 1)} of freedom (Wilks' theorem)."
        ),
    )
    result.dof = int(dof)
    return result


class Odds(Result):
    """The ``log_likelihood`` and posterior ``probability`` of each hypothesis, by name."""

    _static = ("names",)

    def __init__(self, names: tuple[Any, ...], log_likelihoods: Numeric, priors: Numeric) -> None:
        self.names, self._log_likelihoods, self._status = names, log_likelihoods, np.int64(0)
        with np.errstate(divide="ignore"):
            self._probabilities = special().softmax(log_likelihoods + np.log(priors))

    @property
    def log_likelihood(self) -> dict[Any, float]:
        return dict(zip(self.names, self._log_likelihoods.tolist(), strict=True))

    @property
    def probability(self) -> dict[Any, float]:
        return dict(zip(self.names, self._probabilities.tolist(), strict=True))

    def ratio(self, first: Any, second: Any) -> float:
        """The likelihood of ``first`` over that of ``second``. Priors play no part."""
        values = self.log_likelihood
        for name in first, second:
            if not isinstance(name, Hashable) or name not in values:
                raise unknown_name(str(name), "a hypothesis", map(str, values))
        with np.errstate(over="ignore"):
            return float(np.exp(values[first] - values[second]))

    def _summary(self) -> str:
        return ", ".join(f"P({name}) = {p:.4g}" for name, p in self.probability.items())


def odds(
    hypotheses: Mapping[Any, Model],
    data: Mapping[str, Any],
    *,
    priors: Mapping[Any, Numeric] | None = None,
) -> Odds:
    """Likelihood ratios and posterior probabilities of simple hypotheses.

    ``priors`` gives each a weight; they are equal by default.

    >>> species = {n: jl.models.gaussian(sigma=0.6).replace(mu=n) for n in (3, 4)}
    >>> result = jl.hypotheses.odds(species, {"x": 2.8})
    >>> print(result, round(result.ratio(3, 4), 2))
    P(3) = 0.8748, P(4) = 0.1252 6.99
    """
    if not isinstance(hypotheses, Mapping) or len(hypotheses) < 2:
        raise TypeError("the hypotheses must be a dict of two or more models, by name")
    check_comparable(hypotheses, simple=True)
    priors = dict.fromkeys(hypotheses, 1.0) if priors is None else priors
    if not isinstance(priors, Mapping) or priors.keys() != hypotheses.keys():
        raise ValueError(f"priors must be a dict with a weight for each of {list(hypotheses)}")
    weights = as_float([as_number(priors[name], "a prior") for name in hypotheses], "priors")
    require((weights >= 0) & (weights < np.inf), weights, "priors", "it must be finite and >= 0")
    values = np.array([log_likelihood(name, model, data) for name, model in hypotheses.items()])
    if not np.any((values > -np.inf) & (weights > 0)):
        raise ValueError("no hypothesis with a positive prior can produce the data")
    return Odds(tuple(hypotheses), values, weights)
