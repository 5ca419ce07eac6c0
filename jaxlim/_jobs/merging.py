"""One result from runs of the same call with different seeds."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxlim._arrays import take
from jaxlim._jobs.averaging import averaged, can_average
from jaxlim._jobs.checkpoints import finished_runs
from jaxlim._jobs.fingerprints import differences
from jaxlim._results.status import Result
from jaxlim._storage.atomic import as_path
from jaxlim._storage.files import load
from jaxlim._storage.origins import Origin, origin_of, record_origin, with_seeds

# A largest p-value lies above the truth by about its error, in every run alike.
_MAXIMISED = ("'supremum'", "'projection'", "'punzi'")


def _results(source: Any) -> Iterator[Any]:
    if isinstance(source, Result):
        yield source
    elif isinstance(source, list | tuple | Iterator):
        for each in source:
            yield from _results(each)
    elif not isinstance(source, str | os.PathLike):
        raise TypeError(f"merge takes results, their files or checkpoints, not {source!r}")
    elif (path := as_path(source)).is_dir():
        if not (files := finished_runs(path)):
            raise ValueError(f"{path} holds no finished run: call again with checkpoint= to end it")
        yield from map(load, files)
    else:
        yield load(path)


def _common_call(runs: list[Any]) -> dict[str, str]:
    calls = []
    for number, run in enumerate(runs, 1):
        if not can_average(run):
            raise TypeError(f"a {type(run).__name__} cannot be merged")
        if not np.any(run.toys):
            raise ValueError(f"run {number} used no toys, so there is nothing to merge")
        if not np.all(run.ok):
            raise ValueError(f"run {number} failed, and cannot be merged: {run!r}")
        origin = origin_of(run)
        if not ((call := origin.call()) and origin.seeds):
            raise ValueError(f"run {number} has no record of its call: merge whole results")
        calls.append({name: value for name, value in call.items() if name != "toys"})
        if changes := differences(calls[0], calls[-1]):
            raise ValueError(f"run {number} is from another call than run 1: {changes}")
    return calls[0]


def _independent(runs: list[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """Runs with one seed share toys, so the largest stands for them all."""
    chosen: list[Any] = []
    used: set[int] = set()
    for run in sorted(runs, key=lambda run: (-np.sum(run.toys), origin_of(run).seeds)):
        seeds = set(origin_of(run).seeds)
        if seeds.isdisjoint(used):
            chosen.append(run)
            used |= seeds
        elif not seeds <= used:
            raise ValueError(
                f"a merged result shares seed {min(seeds & used)} with another run: merge the "
                "original runs instead"
            )
    return chosen, tuple(sorted(used))


def merge(*runs: Any) -> Any:
    """The average of runs of one call with different seeds, weighted by their toys.

    A run is a result, the path of a saved one, or a checkpoint with finished runs; a list of those
    serves too. Of runs with the same seed, only the largest counts.

    >>> model, data = jl.models.on_off(tau=2), {"on": 6, "off": 2}
    >>> runs = [jl.unified.pvalue(model, data, {"s": 0}, toys=1000, seed=s) for s in (1, 2, 2)]
    >>> print(jl.merge(runs).toys)
    2000
    """
    if not (found := list(_results(runs))):
        raise ValueError("merge needs at least one run")
    call = _common_call(found)
    chosen, seeds = _independent(found)
    if len(chosen) == 1:
        return chosen[0]
    is_biased = any(call.get(name) in _MAXIMISED for name in ("nuisance", "ordering"))
    if call.get("batch") == "True":
        rows = range(len(chosen[0].toys))
        parts = [averaged([take(run, row) for run in chosen], is_biased) for row in rows]
        merged = type(parts[0]).stack(parts)
    else:
        merged = averaged(chosen, is_biased)
    field = "procedure" if "procedure" in vars(merged) else "method"
    merged = merged._with(**{field: with_seeds(getattr(merged, field), seeds)})
    record_origin(merged, Origin(origin_of(chosen[0]).libraries, seeds, lambda: call))
    return merged
