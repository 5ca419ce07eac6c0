"""The core methods, at each size of each experiment."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import jaxlim as jl
from benchmarks.settings import CL
from benchmarks.sizes.cell import Cell, Rival
from benchmarks.sizes.experiments import LADDERS, experiment
from benchmarks.sizes.models import model
from benchmarks.timing import Arrays

TOYS = 200
BATCH = 1000

_METHODS: dict[str, Callable[..., Any]] = {
    "fit": lambda model, data, truth: jl.fit(model, data),
    "profile": lambda model, data, truth: jl.profile.interval(model, data, "s", cl=CL),
    "cls asymptotic": lambda model, data, truth: jl.cls.interval(
        model, data, "s", cl=CL, asymptotic=True
    ),
    "bayesian": lambda model, data, truth: jl.bayesian.interval(model, data, "s", cl=CL),
    f"unified p, {TOYS} toys": lambda model, data, truth: jl.unified.pvalue(
        model, data, {"s": truth["s"]}, toys=TOYS
    ),
    "unified": lambda model, data, truth: jl.unified.interval(model, data, "s", cl=CL),
    "classical": lambda model, data, truth: jl.classical.interval(model, data, "s", cl=CL),
    "cls": lambda model, data, truth: jl.cls.interval(model, data, "s", cl=CL),
    "coverage": lambda model, data, truth: jl.coverage(
        jl.profile.interval, model, truth, "s", cl=CL
    ),
}
_BATCH = f"batch of {BATCH:,}"
_PEERS = {  # By method and ladder: the peer, its task, and the tolerance in errors of the signal.
    **{("fit", ladder): ("iminuit", "sized_fit", 0.02) for ladder in LADDERS},
    **{("profile", ladder): ("iminuit", "sized_interval", 0.02) for ladder in LADDERS},
    ("cls asymptotic", "nuisances"): ("pyhf", "sized_limit", 0.02),
    ("cls asymptotic", "bins"): ("pyhf", "sized_limit", 0.02),
    ("bayesian", "count"): ("astropy", "sized_shortest", 1e-3),
    ("classical", "count"): ("astropy", "sized_central", 1e-3),
}


def draw(ladder: str, size: float, seed: int) -> Arrays:
    return experiment(ladder, size).draw(np.random.default_rng(seed))


def _prepare(name: str, ladder: str, size: float, seed: int) -> Callable[[], Any]:
    data, truth = draw(ladder, size, seed), experiment(ladder, size).truth
    truth = truth | {"s": truth["s"] * (1 + seed / 100)}
    return lambda: _METHODS[name](model(ladder, size), data, truth)


@functools.cache
def _batched(ladder: str, size: float) -> Callable[[Arrays], Any]:
    return jl.batch(lambda data: jl.profile.interval(model(ladder, size), data, "s", cl=CL))


def _prepare_batch(ladder: str, size: float, seed: int) -> Callable[[], Any]:
    sets = [draw(ladder, size, BATCH * seed + i) for i in range(BATCH)]
    data = {key: np.array([each[key] for each in sets]) for key in sets[0]}
    # The on/off model is the same at any size.
    return lambda: _batched(ladder, 0 if ladder == "on-off" else size)(data)


def _rival(name: str, ladder: str, size: float) -> Rival | None:
    if (name, ladder) not in _PEERS:
        return None
    peer, task, tolerance = _PEERS[name, ladder]
    return Rival(
        peer,
        task,
        lambda seed: {"ladder": ladder, "size": size, **draw(ladder, size, seed)},
        tolerance * experiment(ladder, size).signal_error,
    )


def cells() -> Iterator[Cell]:
    for ladder, (_, sizes) in LADDERS.items():
        for size in sizes:
            label = f"{ladder} {size:,.0f}"
            # A count's size changes no shape, so one process serves its whole ladder.
            group = ladder if ladder in ("count", "on-off") else label
            for name in _METHODS:
                prepare = functools.partial(_prepare, name, ladder, size)
                yield Cell(group, label, name, prepare, _rival(name, ladder, size))
            if ladder not in ("events", "count"):
                yield Cell(group, label, _BATCH, functools.partial(_prepare_batch, ladder, size))
