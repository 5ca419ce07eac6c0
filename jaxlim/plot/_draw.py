"""The plot that suits a result."""

from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.axes import Axes

from jaxlim._results.belt import Belt
from jaxlim._results.cls import CLsLimit, CLsValue
from jaxlim._results.comparison import Comparison
from jaxlim._results.coverage import Coverage
from jaxlim._results.fits import Scan
from jaxlim._results.impacts import Impacts
from jaxlim._results.interval import Interval
from jaxlim._results.posterior import Posterior
from jaxlim._results.region import Region
from jaxlim._results.sensitivity import Sensitivity
from jaxlim.plot._bands import cls, limits, sensitivity
from jaxlim.plot._coverage import coverage
from jaxlim.plot._curves import belt, posterior, scan
from jaxlim.plot._inputs import listed
from jaxlim.plot._regions import region
from jaxlim.plot._rows import comparison, impacts, intervals

_OF_ONE: dict[type, Callable[..., Axes]] = {
    Belt: belt,
    Comparison: comparison,
    Coverage: coverage,
    Impacts: impacts,
    Posterior: posterior,
    Region: region,
    Scan: scan,
    Sensitivity: sensitivity,
}


def draw(result: Any, ax: Axes | None = None, **options: Any) -> Axes:
    """The usual plot of a result, or of a list or dict of intervals, limits or CLs tests.

    The ``options`` are those of that plot.

    >>> jl.plot.draw(jl.unified.poisson(6, 3, cl=0.9)).get_xlabel()
    's at 90 % CL'
    """
    if type(result) in _OF_ONE:
        return _OF_ONE[type(result)](result, ax=ax, **options)
    found = listed(result, (*_OF_ONE, Interval, CLsValue))
    if isinstance(found[0], CLsValue):
        return cls(result, ax=ax, **options)
    if all(isinstance(each, CLsLimit | Sensitivity) for each in found):
        return limits(result, ax=ax, **options)
    if isinstance(result, Interval) and result.is_single:
        result = {"": result}
    return (comparison if isinstance(result, Mapping) else intervals)(result, ax=ax, **options)
