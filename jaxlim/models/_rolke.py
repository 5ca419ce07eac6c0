"""A count with an uncertain background and efficiency."""

import math
from collections.abc import Mapping
from typing import Any

from jaxlim._arrays import Numeric, common_shape
from jaxlim._inference.calls import check_option
from jaxlim._model.distribution import auxiliary
from jaxlim._model.families import Binomial, LogNormal, Normal, Poisson
from jaxlim._model.model import Model
from jaxlim._model.parameter import Parameter
from jaxlim._options import checks_options
from jaxlim.models._constants import known, trial_count


def _rolke(
    s: Numeric,
    b: Numeric,
    eff: Numeric,
    tau: Numeric = None,
    b_error: Numeric = None,
    trials: Numeric = None,
    eff_error: Numeric = None,
    eff_log_width: Numeric = None,
) -> dict[str, Any]:
    controls: dict[str, Any] = {}
    if tau is not None:
        controls["off"] = Poisson(tau * b)
    if b_error is not None:
        controls["b_measured"] = Normal(b, b_error)
    if trials is not None:
        controls["passed"] = Binomial(trials, eff)
    if eff_error is not None:
        controls["eff_measured"] = Normal(eff, eff_error)
    if eff_log_width is not None:
        controls["eff_measured"] = LogNormal(eff, eff_log_width)
    return {"on": Poisson(eff * s + b)} | {key: auxiliary(d) for key, d in controls.items()}


_BACKGROUNDS = {"poisson": "tau", "normal": "b_error", "known": "b"}
_EFFICIENCIES = {
    "binomial": "trials",
    "normal": "eff_error",
    "lognormal": "eff_log_width",
    "known": "eff",
}


def _choose(part: str, kind: str | None, needs: Mapping[str, str], given: Mapping[str, Any]) -> str:
    """The kind of background or efficiency, which must agree with the constants given."""
    named = [option for option, constant in needs.items() if given[constant] is not None]
    kind = kind if kind is not None else (named or ["known"])[0]
    check_option(part, kind, needs)
    for other in set(named) - {kind}:
        raise TypeError(
            f"{part}={kind!r} takes {needs[kind]}; {needs[other]} is for {part}={other!r}"
        )
    if not named and needs[kind] != "eff":
        raise TypeError(f"{part}={kind!r} needs {needs[kind]}=")
    return kind


@checks_options
def rolke(
    background: str | None = None,
    efficiency: str | None = None,
    *,
    tau: Numeric = None,
    b_error: Numeric = None,
    b: Numeric = None,
    trials: Numeric = None,
    eff_error: Numeric = None,
    eff_log_width: Numeric = None,
    eff: Numeric = None,
    bounded: bool = True,
    negative_background: bool = False,
) -> Model:
    """A count ``on`` with mean eff s + b (Rolke, Lopez and Conrad). Each kind has one constant.

    ``background`` is ``"poisson"`` (``tau``; datum ``off``), ``"normal"`` (``b_error``; datum
    ``b_measured``) or ``"known"`` (``b``). ``efficiency`` is ``"binomial"`` (``trials``; datum
    ``passed``), ``"normal"`` (``eff_error``; datum ``eff_measured``), ``"lognormal"``
    (``eff_log_width``; the same datum) or ``"known"`` (``eff``, 1 by default). A kind that is left
    out follows from the constant. ``bounded=False`` lets ``s`` be negative, and
    ``negative_background=True`` a Normal ``b``.

    >>> model = jl.models.rolke("poisson", "binomial", tau=2.5, trials=100)
    >>> jl.profile.interval(model, {"on": 5, "off": 10, "passed": 50}, "s", cl=0.9).upper.round(2)
    np.float64(12.1)
    """
    given = {"tau": tau, "b_error": b_error, "b": b, "trials": trials, "eff": eff}
    given |= {"eff_error": eff_error, "eff_log_width": eff_log_width}
    background = _choose("background", background, _BACKGROUNDS, given)
    efficiency = _choose("efficiency", efficiency, _EFFICIENCIES, given)
    if negative_background and background != "normal":
        raise ValueError(f"only a Normal background can be negative, not a {background} one")
    free = {
        "s": Parameter(lower=0 if bounded else -math.inf),
        "b": Parameter(lower=-math.inf if negative_background else 0),
        "eff": 1.0 if efficiency == "known" else Parameter(lower=0),
    }
    constants = {
        name: trial_count(value)
        if name == "trials"
        else known(value, name, may_be_zero=name == "b")
        for name, value in given.items()
        if value is not None
    }
    common_shape(**constants)
    if efficiency == "binomial":
        free["eff"] = Parameter(lower=0, upper=1)
    elif efficiency == "normal":  # It may be an exposure, in any unit: its error sets the scale.
        free["eff"] = Parameter(10 * constants["eff_error"], lower=0)
    # The log-likelihood is concave in (eff s, b, eff), unless the efficiency is log-normal.
    return Model(_rolke, **(free | constants)).with_options(unimodal=efficiency != "lognormal")
