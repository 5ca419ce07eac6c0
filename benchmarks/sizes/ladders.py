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

_BATCH = f"batch of {BATCH:,} profiles"
_TOYS = f"unified.pvalue, {TOYS} toys"


def _of_s(method: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return lambda model, data, truth: method(model, data, "s", cl=CL, **options)


_METHODS: dict[str, Callable[..., Any]] = {
    "fit, local": lambda model, data, truth: jl.fit(model, data, search="local"),
    "profile.interval, local": _of_s(jl.profile.interval, search="local"),
    "fit": lambda model, data, truth: jl.fit(model, data),
    "profile.interval": _of_s(jl.profile.interval),
    "cls.interval, asymptotic": _of_s(jl.cls.interval, asymptotic=True),
    _TOYS: lambda model, data, truth: jl.unified.pvalue(model, data, {"s": truth["s"]}, toys=TOYS),
    "unified.interval": _of_s(jl.unified.interval),
    "classical.interval": _of_s(jl.classical.interval),
    "coverage": lambda model, data, truth: jl.coverage(
        jl.profile.interval, model, truth, "s", cl=CL
    ),
    "bayesian.interval": _of_s(jl.bayesian.interval),
    "cls.interval": _of_s(jl.cls.interval),
}
# The sizes from which a call would only spend its cap, or adds nothing to its neighbours.
_EXTRA_FROM = {
    "fit": {"events": 1e6},
    "profile.interval": {"events": 1e6},
    _TOYS: {"bins": 1e4, "events": 1e4},
    "unified.interval": {"nuisances": 100, "bins": 1e4, "events": 1e4},
    "classical.interval": {"nuisances": 100, "bins": 1e4, "events": 1e4},
    "coverage": {"nuisances": 100, "bins": 1e4, "events": 1e4},
    "bayesian.interval": {"events": 1e6},
    "cls.interval": {"nuisances": 10, "bins": 100, "events": 10},
    _BATCH: {"nuisances": 10, "bins": 1, "count": 10},
}
_PEERS = {  # By call and ladder: the peer, its task, and the tolerance in errors of the signal.
    **{
        (name + search, ladder): ("iminuit", task, 0.02)
        for name, task in (("fit", "sized_fit"), ("profile.interval", "sized_interval"))
        for search in ("", ", local")
        for ladder in LADDERS
    },
    ("cls.interval, asymptotic", "nuisances"): ("pyhf", "sized_limit", 0.02),
    ("cls.interval, asymptotic", "bins"): ("pyhf", "sized_limit", 0.02),
    ("bayesian.interval", "count"): ("astropy", "sized_shortest", 1e-3),
    ("classical.interval", "count"): ("astropy", "sized_central", 1e-3),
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
            is_counting = ladder in ("count", "on-off")
            group = ladder if is_counting else label
            calls = {name: functools.partial(_prepare, name) for name in _METHODS}
            for name, prepare in (calls | {_BATCH: _prepare_batch}).items():
                # A count's likelihood is convex. Lists differ in length, and have no Asimov data.
                is_binned = name == _BATCH or "asymptotic" in name
                if (is_counting and "local" in name) or (ladder == "events" and is_binned):
                    continue
                yield Cell(
                    *(group, label, name, functools.partial(prepare, ladder, size)),
                    _rival(name, ladder, size),
                    is_extra=size >= _EXTRA_FROM.get(name, {}).get(ladder, np.inf),
                )
