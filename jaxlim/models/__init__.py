"""Ready-made models. Each is an ordinary use of `Model`."""

from jaxlim._model.tabulated import tabulated
from jaxlim.models._rolke import rolke
from jaxlim.models._simple import binomial, digital, gaussian, lifetime, on_off, poisson
from jaxlim.models._templates import templates

__all__ = [
    "binomial",
    "digital",
    "gaussian",
    "lifetime",
    "on_off",
    "poisson",
    "rolke",
    "tabulated",
    "templates",
]
