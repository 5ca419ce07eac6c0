"""The sweep's experiments, as a user would write them for jaxlim."""

import functools
from typing import Any

import numpy as np

import jaxlim as jl
from benchmarks.sizes import experiments
from benchmarks.sizes.experiments import TAU, WIDTH


def _count(s: Any, background: Any) -> dict[str, Any]:
    return {"n": jl.Poisson(s + background)}


def _on_off(s: Any, b: Any) -> dict[str, Any]:
    return {"on": jl.Poisson(s + b), "off": jl.auxiliary(jl.Poisson(TAU * b))}


def _unbinned(s: Any, b: Any, slope: Any, mass: Any) -> dict[str, Any]:
    parts = [(s, jl.Normal(mass, WIDTH)), (b, jl.Exponential(slope))]
    return {"x": jl.Events(parts, (0, 1)), "measured": jl.auxiliary(jl.Normal(mass, WIDTH / 4))}


@functools.cache
def model(ladder: str, size: float) -> jl.Model:
    """No parameter is told where to start."""
    setup = experiments.experiment(ladder, size)

    def templates(s: Any, pulls: Any) -> dict[str, Any]:
        measured = jl.auxiliary(jl.Normal(pulls, 1))
        return {"n": jl.Poisson(setup.rates(s, pulls)), "measured": measured}

    parameters = {
        name: jl.Parameter(truth if np.ndim(truth) else None, lower=lower, upper=upper)
        for (name, truth), (lower, upper) in zip(
            setup.truth.items(), setup.bounds.values(), strict=True
        )
    }
    if ladder == "count":
        return jl.Model(_count, **parameters, background=size)
    return jl.Model({"on-off": _on_off, "events": _unbinned}.get(ladder, templates), **parameters)
