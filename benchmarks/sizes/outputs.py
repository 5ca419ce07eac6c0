"""Plots, exports and files. Their results are computed beforehand, and not timed."""

import functools
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jaxlim as jl
from benchmarks.settings import CL
from benchmarks.sizes.cell import Cell
from benchmarks.sizes.functions import BOTH, GRID, NULL, Small

_AT = {"at": {"x": [1, 2]}}


def _coverage(x: Small) -> jl.Coverage:
    return jl.coverage(jl.profile.interval, x.model, {"s": GRID, "b": 3}, "s", cl=CL)


def _belt(x: Small) -> jl.Belt:
    return jl.unified.belt(jl.models.poisson(b=3), "s", cl=CL, grid=GRID)


def _limits(x: Small) -> list[jl.Interval]:
    sets = x.data, x.data | {"on": x.on + 1}
    return [jl.cls.interval(x.model, data, "s", cl=CL, asymptotic=True) for data in sets]


def _tests(x: Small) -> list[jl.PValue]:
    return [jl.cls.pvalue(*x.observed, {"s": s}, asymptotic=True) for s in (1, 2)]


def _interval(x: Small) -> jl.Interval:
    return jl.profile.interval(*x.of_s, cl=CL)


def _scan(x: Small) -> jl.Scan:
    return jl.profile.scan(*x.of_s, GRID)


def _plot(name: str, **options: Any) -> Callable[[Any], None]:
    def drawn(result: Any) -> None:
        from matplotlib.figure import Figure

        getattr(jl.plot, name)(result, ax=(figure := Figure()).subplots(), **options)
        figure.savefig(io.BytesIO(), format="png")

    return drawn


def _toys(x: Small) -> None:
    _plot("toys", data=x.data, point=NULL)(x.model)


def _in_folder(write: Callable[[Any, Path], Any], result: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(result, Path(folder))


def _round_trip(result: Any, folder: Path) -> Any:
    result.save(folder / "result.json")
    return jl.load(folder / "result.json")


def _hepdata(result: Any, folder: Path) -> None:
    jl.export.to_hepdata({"Scan": result}, folder)


_PLOTTED: dict[str, tuple[Callable[[Small], Any], dict[str, Any]]] = {
    "draw": (_interval, {}),
    "scan": (_scan, {}),
    "intervals": (_limits, _AT),
    "limits": (_limits, _AT),
    "cls": (_tests, _AT),
    "belt": (_belt, {}),
    "critical": (_belt, {}),
    "coverage": (_coverage, {}),
    "comparison": (lambda x: jl.compare(*x.of_s, cl=CL, methods=["profile", "bayesian"]), {}),
    "impacts": (lambda x: jl.impacts(*x.of_s, cl=CL), {}),
    "posterior": (lambda x: jl.bayesian.posterior(*x.of_s), {}),
    "region": (lambda x: jl.profile.region(*x.observed, BOTH, cl=CL), {}),
    "sensitivity": (
        lambda x: jl.sensitivity(jl.profile.interval, x.model, x.truth, "s", cl=CL),
        {},
    ),
}
_USES: dict[str, tuple[Callable[[Small], Any], Callable[[Any], Any]]] = {
    **{f"plot.{name}": (make, _plot(name, **more)) for name, (make, more) in _PLOTTED.items()},
    "plot.toys": (lambda x: x, _toys),
    "export.to_csv": (_scan, lambda result: jl.export.to_csv(result)),
    "export.to_pandas": (_scan, lambda result: jl.export.to_pandas(result)),
    "export.to_latex": (_interval, lambda result: jl.export.to_latex(result)),
    "export.to_hepdata": (_scan, functools.partial(_in_folder, _hepdata)),
    "load, after save": (_scan, functools.partial(_in_folder, _round_trip)),
}


def _prepare(make: Callable[[Small], Any], use: Callable[[Any], Any], seed: int) -> Any:
    return functools.partial(use, make(Small(seed)))


def cells() -> Iterator[Cell]:
    for name, (make, use) in _USES.items():
        # In the process that has compiled most of what these results need.
        yield Cell("likelihood", "small", name, functools.partial(_prepare, make, use))
