"""CLs for every patch of a patchset."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlim import cls
from jaxlim._inference.calls import as_level
from jaxlim._jobs.long_call import Checkpoint, Executor, long_call
from jaxlim._options import checks_options
from jaxlim._results.status import Status
from jaxlim._run.progress import reporting
from jaxlim._run.tasks import run_spans
from jaxlim.histfactory._files import Source
from jaxlim.histfactory._patching import Patch, choose, patches_for
from jaxlim.histfactory._workspace import Background

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("obs", "exp_m2s", "exp_m1s", "exp", "exp_p1s", "exp_p2s")
_PATCHES_PER_TASK = 2


@long_call
def _numbers(
    background: Background,
    patches: list[Patch],
    value: float | None,
    cl: float | None,
    **options: Any,
) -> np.ndarray:
    """For each patch: the status, then six numbers for the test and six for the limit."""
    progress = options["progress"]
    options |= {"progress": False, "executor": None, "checkpoint": None}

    def row(patch: Patch) -> np.ndarray:
        # Spare parameters would change the toys of a seed.
        workspace = background.workspace([patch], named=False, spare=options["asymptotic"])
        model, data, poi = workspace.model, workspace.data, workspace.tested()
        numbers, status = [], Status.OK
        if value is not None:
            test = cls.pvalue(model, data, {poi: value}, **options)
            numbers, status = [test.value, *test.expected], test.status
        if cl is not None:
            limit = cls.interval(model, data, poi, cl=cl, **options)
            numbers += [limit.upper, *limit.expected]
            status |= limit.status & ~Status.LOWER_ON_BOUND
        return np.array([status, *numbers], float)

    def some(start: int, stop: int) -> np.ndarray:
        return np.array([row(patch) for patch in patches[start:stop]])

    with reporting(progress, "Patches"):
        return np.concatenate(list(run_spans(some, len(patches), _PATCHES_PER_TASK)))


@checks_options
def scan(
    path: Source,
    patchset: Source | None = None,
    *,
    value: float | None = 1.0,
    cl: float | None = None,
    names: Sequence[Any] | None = None,
    measurement: str | None = None,
    poi: str | None = None,
    histosys: str = "code4p",
    normsys: str = "code4",
    asymptotic: bool = True,
    progress: bool | None = None,
    executor: Executor = None,
    checkpoint: Checkpoint = None,
    **options: Any,
) -> "pd.DataFrame":
    """A table with a row for each patch of a patchset, or for those with the given ``names``.

    It has the observed and five expected CLs at ``value`` of the parameter of interest, and with
    ``cl`` the upper limits. Other options are those of `load` and of `jl.cls.pvalue`. The
    background is parsed once, and patches of about the same size share their compiled code.

    >>> table = jl.histfactory.scan("1Lbb.tar.gz")  # doctest: +SKIP
    >>> table[table.CLs_obs < 0.05][["m1", "m2"]]  # doctest: +SKIP
    """
    import pandas as pd

    if value is None and cl is None:
        raise ValueError("a scan needs a value to test, or cl for limits")
    cl = None if cl is None else float(as_level(cl))
    background = Background(path, measurement, poi, histosys, normsys)
    found = patches_for(background.document, path if patchset is None else patchset)
    names = [names] if isinstance(names, str) else names
    patches = list(found.values()) if names is None else [choose(found, name) for name in names]
    if not patches:
        raise ValueError("names is empty")
    options |= {"progress": progress, "executor": executor, "checkpoint": checkpoint}
    numbers = _numbers(background, patches, value, cl, asymptotic=asymptotic, **options)
    kinds = ["CLs"] * (value is not None) + ["limit"] * (cl is not None)
    results = pd.DataFrame(numbers[:, 1:], columns=[f"{k}_{c}" for k in kinds for c in _COLUMNS])
    statuses = [Status(int(code)) for code in numbers[:, 0]]
    results["ok"] = [not status & Status.FAILURES for status in statuses]
    results["status"] = [" ".join(str(bit.name) for bit in status) for status in statuses]
    results.insert(0, "patch", [patch.name for patch in patches])
    for place, (label, column) in enumerate(pd.DataFrame(dict(p.values) for p in patches).items()):
        results.insert(1 + place, f"{label}_label" if label in results else label, column)
    return results
