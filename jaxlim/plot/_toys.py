"""The distribution of the test statistic in simulated experiments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import chdtr

from jaxlim._inference.calls import check_option, locate, on_host
from jaxlim._inference.problem import Problem
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.model import Model
from jaxlim._model.structure import prepare_data, structure_of
from jaxlim._neyman.construction import TOY_TIE, ObservedFitError
from jaxlim._neyman.orderings import HIGHEST_RANK
from jaxlim._neyman.runs import Precision
from jaxlim._options import checks_options
from jaxlim.plot._axes import GUIDE, SHADE, axes_for, finished, pen, plain, styled
from jaxlim.plot._curves import RATIO
from jaxlim.plot._inputs import check_count
from jaxlim.plot._toy_statistics import statistics

MOST_TOYS = 10_000_000
_SIDES = {"two-sided": 0, "upper": 1, "lower": -1}


def _label(model: Model, point: Any, sample: np.ndarray) -> str:
    text = ", ".join(f"{model.layout.names[i]} = {x:.4g}" for i, x in zip(*point, strict=True))
    failed = np.isnan(sample).sum()
    return plain(f"Toys at {text}" + f" ({failed:,} failed)" * bool(failed))


@checks_options
def toys(
    model: Model,
    data: Mapping[str, Any],
    point: Mapping[str, Any],
    *,
    alternative: Mapping[str, Any] | None = None,
    kind: str = "two-sided",
    toys: int = 10_000,
    seed: int = 0,
    bins: int = 40,
    search: str = "global",
    progress: bool | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The profile likelihood ratio of ``point`` in toys drawn there, and its observed value.

    Nuisance parameters are fitted to the data at the point, as in `jl.unified.pvalue`. Toys from an
    ``alternative`` give a second histogram. ``kind`` is that of `jl.profile.pvalue`: "upper" is the
    statistic of CLs. The last bin holds the overflow.

    >>> ax = jl.plot.toys(jl.models.on_off(tau=2), {"on": 6, "off": 2}, {"s": 0}, toys=1000)
    >>> print(f"{ax.lines[-1].get_xdata()[0]:.3f}")
    5.808
    """
    check_option("kind", kind, _SIDES)
    count = Precision.checked(toys, 0.5, seed).fixed_toys
    if not count or count > MOST_TOYS:
        raise ValueError(f"a histogram takes a number of toys, up to {MOST_TOYS:,}")
    check_count("bins", bins, 10_000)
    choose_strategy(model, search, None)
    points = [locate(model, each) for each in (point, alternative) if each is not None]
    if not all(held for held, _ in points) or (len(points[0][0]) > 1 and _SIDES[kind]):
        raise ValueError("a point must fix a parameter, and only one for a one-sided test")
    problem = Problem(model, prepare_data(model, data, False))
    structure_of(model).require("can_sample", "toys", "sample")
    try:
        with on_host(progress, "Toys"):
            observed, samples = statistics(problem, points, _SIDES[kind], count, seed, search)
    except ObservedFitError:
        raise ValueError("a fit to the observed data failed: see jl.fit") from None

    everything = np.concatenate(samples)
    top = np.quantile(np.append(everything[everything < HIGHEST_RANK], 4.0), 1 - 3 / count)
    edges = np.linspace(0, 1.1 * max(top, observed * (observed < HIGHEST_RANK), 4), bins + 1)
    ax, shown = axes_for(ax), min(observed, edges[-1])
    if edges[1] <= shown < edges[-1]:  # The tail is made of whole bins.
        edges *= (shown - TOY_TIE) / edges[edges.searchsorted(shown, "right") - 1]
    for each, sample, looks in zip(points, samples, (style, {}), strict=False):
        looks = styled(pen(ax, looks), label=_label(model, each, sample), linewidth=1.5)
        values = sample[~np.isnan(sample)].clip(max=edges[-1])
        ax.stairs(np.histogram(values, edges)[0] / count, edges, **looks)
        if each is points[0]:
            tail = np.histogram(values[values >= shown - TOY_TIE], edges)[0] / count
            ax.stairs(tail, edges, fill=True, color=looks["color"], alpha=SHADE)

    # Wilks' law, with half of the probability at 0 for a one-sided test or a value on a bound.
    held, values = points[0]
    is_half = len(held) == 1 and bool(_SIDES[kind] or model.is_on_bound(held[0], values[0]))
    law = np.diff(np.append(0, chdtr(len(held), edges[1:]) / (1 + is_half) + is_half / 2))
    name = r"$\frac{1}{2}\delta + \frac{1}{2}\chi^2_1$" if is_half else rf"$\chi^2_{{{len(held)}}}$"
    ax.plot((edges[1:] + edges[:-1]) / 2, law, label=name, **GUIDE)
    ax.axvline(shown, color="black", label="Observed")
    ax.set(yscale="log", ylim=(0.5 / count, 2), xlim=(0, edges[-1]), ylabel="Probability per bin")
    ax.set_xlabel(RATIO + ", one-sided" * bool(_SIDES[kind]))
    return finished(ax, loc="upper right", frameon=True, framealpha=1)
