"""What the ready-made models share."""

import math
from typing import Any

from jaxlim._arrays import Numeric, as_float, namespace, require
from jaxlim._model.model import Model
from jaxlim._model.structure import LARGEST_COUNT


def known(value: Any, name: str, *, may_be_zero: bool = False) -> Numeric:
    """A positive constant. A traced one that is not becomes NaN, and fails its own lane."""
    value = as_float(value, name)
    if not value.size:
        raise ValueError(f"{name} is empty")
    valid = ((value >= 0) if may_be_zero else (value > 0)) & (value < math.inf)
    require(valid, value, name, f"it must be finite and {'>=' if may_be_zero else '>'} 0")
    return namespace(value).where(valid, value, math.nan)


def unimodal(function: Any, **arguments: Any) -> Model:
    return Model(function, **arguments).with_options(unimodal=True)


def trial_count(value: Any) -> Numeric:
    value = known(value, "trials")
    rule = f"it must be a whole number up to {LARGEST_COUNT:g}"
    require((value % 1 == 0) & (value <= LARGEST_COUNT), value, "trials", rule)
    return value
