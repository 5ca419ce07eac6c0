"""Results on standard output, in files and in plots."""

import dataclasses
import io
import json
import math
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import jaxlim as jl
from jaxlim._storage.atomic import write_atomically
from jaxlim.cli.options import option
from jaxlim.cli.paths import check_destinations, suffix_of

if TYPE_CHECKING:
    from jaxlim import Interval

_PRINTED = "coverage", "coverage_error", "mean_length", "critical", "lower", "upper"

Plot = Annotated[
    Path | None, option(text="Draw it into a .pdf, .png or .svg.", panel="Output", metavar="FILE")
]


def json_number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None  # JSON has no infinity or NaN.


def save_plot(draw: Callable[[Any], Any], path: Path) -> None:
    from matplotlib.figure import Figure  # Without pyplot, no display is looked for.

    figure, picture = Figure(layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(picture, format=suffix_of(path)[1:], dpi=200)
    write_atomically(path, picture.getvalue())


def _interval_fields(result: "Interval") -> dict[str, Any]:
    numbers = "cl", "lower", "upper", "estimate"
    fields = {
        "parameter": result.poi,
        **{name: json_number(getattr(result, name)) for name in numbers},
        "pieces": [[json_number(end) for end in piece] for piece in result.pieces],
        "error": [json_number(error) for error in result.error],
        "toys": int(result.toys),
        "empty": result.empty,
        "ok": result.ok,
        "status": [bit.name for bit in result.status],
        "method": result.method,
    }
    if hasattr(result, "expected"):
        fields["expected"] = [json_number(limit) for limit in result.expected]
    return fields


def _fields(result: Any) -> dict[str, Any]:
    if isinstance(result, jl.Interval):
        return _interval_fields(result)
    fields = {"cl": float(result.cl), "ok": bool(np.all(result.ok))}
    if isinstance(result, jl.Comparison):
        methods = {name: _interval_fields(each) for name, each in result.intervals.items()}
        return {"parameter": result.poi, **fields, "methods": methods, "skipped": result.skipped}
    rows = [
        {name: json_number(v) if isinstance(v, float) else v for name, v in row.items()}
        for row in jl.export.to_pandas(result).to_dict("records")
    ]
    return fields | {"method": result.method, "rows": rows}


def _in_a_table(value: float) -> str:
    return f"{value:.15g}" if value.is_integer() else f"{value:.5g}"


def _text(result: Any) -> str:
    if isinstance(result, jl.Comparison):
        return str(result)
    parts = [str(result), textwrap.fill(result.method, 100)]
    if not isinstance(result, jl.Interval):
        table = jl.export.to_pandas(result)
        keys = getattr(result, "truth", None) or [result.poi]
        wanted = {*keys, *_PRINTED, "critical_lower", "critical_upper"}
        shown = table[[name for name in table if name in wanted]]
        parts.insert(1, shown.to_string(index=False, float_format=_in_a_table))
    return "\n".join(parts)


@dataclasses.dataclass
class Destination:
    as_json: Annotated[bool, option("--json", text="Print JSON.", panel="Output")] = False
    output: Annotated[
        Path | None,
        option(
            "--output",
            "-o",
            text="Also write a .csv, a .json for jl.load, a .tex, or else what is printed.",
            panel="Output",
            metavar="FILE",
        ),
    ] = None
    plot: Plot = None

    def check(self, *inputs: str | Path, has_latex: bool = True) -> None:
        check_destinations(self.output, self.plot, inputs)
        if suffix_of(self.output) == ".tex" and not has_latex:
            raise ValueError("only intervals have a LaTeX form: give --output a .csv or a .json")

    def report(self, result: Any, is_complete: bool = True) -> None:
        """Exit with status 1 if the result failed, or lacks something that was asked for."""
        text = json.dumps(_fields(result)) if self.as_json else _text(result)
        print(text, flush=True)
        if self.output:
            self._write(result, self.output, text)
        if self.plot and (not isinstance(result, jl.Belt) or result.ok):
            save_plot(lambda axes: jl.plot.draw(result, ax=axes), self.plot)
        if not (is_complete and np.all(result.ok)):
            raise typer.Exit(1)

    def _write(self, result: Any, path: Path, printed: str) -> None:
        suffix, text = suffix_of(path), printed
        if suffix == ".csv":
            jl.export.to_csv(result, path)
        elif suffix == ".json" and not self.as_json:
            result.save(path)
        else:
            if suffix == ".tex":  # An earlier number must not stay in the place of a failure.
                is_failed = isinstance(result, jl.Interval) and not result.ok
                text = "failed" if is_failed else jl.export.to_latex(result)
            write_atomically(path, f"{text}\n".encode())
