"""What a user's own interval method may return."""

import reprlib
from typing import Any

import numpy as np

from jaxlim._arrays import Numeric, as_float, namespace
from jaxlim._results.interval import Interval
from jaxlim._results.status import Status, flag


def as_interval(answer: Any, poi: str, cl: Numeric) -> Interval:
    """Two bare ends are empty if they are in the wrong order, and failed if one is NaN."""
    if isinstance(answer, Interval):
        return answer
    if not (isinstance(answer, tuple | list) or getattr(answer, "ndim", False)) or len(answer) != 2:
        raise TypeError(
            f"the method must return a jl.Interval or two ends, not {reprlib.repr(answer)}"
        )
    low, high = (as_float(end, "an end that the method returns") for end in answer)
    xp = namespace(low, high)
    ends = xp.stack(xp.broadcast_arrays(low, high), axis=-1)[..., None, :]
    return Interval(
        xp.where(ends[..., :1] <= ends[..., 1:], ends, xp.nan),
        1 * ~(low > high),
        poi=poi,
        bounds=(np.nan, np.nan),
        estimate=xp.full(ends.shape[:-2], xp.nan)[()],
        cl=xp.full(ends.shape[:-2], cl)[()],
        status=flag(xp.isnan(low) | xp.isnan(high), Status.END_NOT_FOUND),
        procedure=f"Interval for {poi} from the user's own method",
    )
