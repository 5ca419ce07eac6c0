"""Counts in bins, as a sum of scaled templates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric
from jaxlim._inference.calls import as_number
from jaxlim._model.distribution import auxiliary
from jaxlim._model.families import Normal, Poisson
from jaxlim._model.model import Model
from jaxlim._model.parameter import Parameter, unknown_name
from jaxlim._model.structure import bin_contents
from jaxlim._options import checks_options
from jaxlim.models._constants import known, unimodal


def _templates(
    s: Numeric,
    signal: Numeric,
    background: Numeric,
    shapes: Mapping[str, Numeric],
    widths: Mapping[str, Numeric],
    b: Numeric = 0.0,
    tau: Numeric = None,
    **scales: Numeric,
) -> dict[str, Any]:
    mean = sum((scales[name] * shapes[name] for name in shapes), s * signal + background + b)
    controls = {f"{name}_measured": Normal(scales[name], widths[name]) for name in widths}
    sideband = {} if tau is None else {"off": Poisson(tau * b)}
    return {"n": Poisson(mean)} | {key: auxiliary(d) for key, d in (controls | sideband).items()}


@checks_options
def templates(
    signal: Any,
    background: Any = 0.0,
    *,
    scaled: Mapping[str, Any] | None = None,
    errors: Mapping[str, Numeric] | None = None,
    tau: Numeric | None = None,
) -> Model:
    """Counts ``n`` in bins, with mean ``s`` times ``signal`` plus a known ``background``.

    Each template in ``scaled`` is added with a free factor of its name. With an entry in
    ``errors``, that factor has a Normal measurement, the datum ``<name>_measured``. With ``tau``,
    each bin has a further background ``b[i]``, measured by counts ``off`` with mean tau b.

    >>> model = jl.models.templates([0, 5], scaled={"top": [10, 10]}, errors={"top": 0.1})
    >>> jl.fit(model, {"n": [10, 20], "top_measured": 1})
    s = 2.00 +- 0.91, top = 1.000 +- 0.095
    """

    def contents(template: Any, name: str, **rule: bool) -> Numeric:
        values = known(bin_contents(template), name, **rule)
        if name != "signal" and values.shape not in ((), signal.shape):
            raise ValueError(f"{name} has shape {values.shape}, but signal has {signal.shape}")
        return values

    def width(error: Numeric, name: str) -> Numeric:
        return known(as_number(error, name), name)

    signal = contents(signal, "signal", may_be_zero=True)
    scaled, errors = dict(scaled or {}), dict(errors or {})
    for name in errors.keys() - scaled.keys():
        raise unknown_name(name, "a scaled template", scaled)
    for name in scaled.keys() & {"s", "signal", "background", "shapes", "widths", "b", "tau"}:
        raise ValueError(f"the model uses the name {name!r} itself: give that template another")
    free = {name: Parameter(lower=0) for name in ("s", *scaled)}
    if tau is not None:
        free |= {"b": Parameter(np.ones(signal.shape), lower=0), "tau": contents(tau, "tau")}
    return unimodal(
        _templates,
        signal=signal,
        background=contents(background, "background", may_be_zero=True),
        shapes={k: contents(v, f"scaled[{k!r}]", may_be_zero=True) for k, v in scaled.items()},
        widths={k: width(v, f"errors[{k!r}]") for k, v in errors.items()},
        **free,
    )
