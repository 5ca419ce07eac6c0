"""Commands for HistFactory workspaces. ``cls`` and ``fit`` stand in for pyhf's."""

import dataclasses
import enum
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxlim as jl
from jaxlim._options import check_seed
from jaxlim._storage.atomic import write_atomically
from jaxlim.cli.options import Level, LongRun, grouped, note, option
from jaxlim.cli.output import Plot, json_number, save_plot
from jaxlim.cli.paths import check_destinations, check_form

app = typer.Typer()

_PYHF_TOYS = 2000


class Statistic(enum.StrEnum):
    qtilde = "qtilde"
    q = "q"


class Calculator(enum.StrEnum):
    asymptotics = "asymptotics"
    toybased = "toybased"


Source = Annotated[
    str, typer.Argument(help="A JSON file, an archive, ARCHIVE/MEMBER, or - for standard input.")
]
Patches = Annotated[list[str] | None, option("--patch", "-p", text="A JSON Patch; may repeat.")]
Patchset = Annotated[str | None, option(text="A patchset, if it is not in the same archive.")]
Name = Annotated[str | None, option(text="The patch to take from the patchset.")]
Measurement = Annotated[str | None, option(text="By default the first.")]
Poi = Annotated[str | None, option(text="In place of the measurement's; '' for none.")]
Output = Annotated[
    Path | None, option("--output", "--output-file", "-o", text="In place of standard output.")
]
TestPoi = Annotated[float, option(text="The tested value of the parameter of interest.")]
TestStat = Annotated[Statistic, option(text="The test statistic.")]
CalcType = Annotated[Calculator, option(text="Large-sample formulas, or toys.")]
Toys = Annotated[int | None, option(text="For each hypothesis, with --calctype toybased.")]
Seed = Annotated[int, option(text="Of the toys.")]
# pyhf's choices of how to compute, which are accepted and change nothing.
Ignored = Annotated[
    list[str] | None, typer.Option("--backend", "--optimizer", "--optconf", hidden=True)
]


@dataclasses.dataclass
class Input:
    workspace: Source = "-"
    patch: Patches = None
    patchset: Patchset = None
    name: Name = None
    measurement: Measurement = None
    poi: Poi = None

    def check(self, output: Path | None, plot: Path | None = None) -> None:
        check_destinations(output, plot, [self.workspace, self.patchset, *(self.patch or [])])
        check_form(output, ".json")

    def load(self) -> Any:
        if self.patchset and not self.name:
            raise ValueError("--patchset needs the --name of one of its patches")
        chosen = [(self.patchset or self.workspace, self.name)] if self.name else []
        patches = [*chosen, *(self.patch or [])]
        return jl.histfactory.load(
            self.workspace, patches, named=False, measurement=self.measurement, poi=self.poi
        )


@dataclasses.dataclass
class Test:
    test_stat: TestStat = Statistic.qtilde
    calctype: CalcType = Calculator.asymptotics
    toys: Toys = None
    seed: Seed = 0

    def options(self, default_toys: int | None) -> dict[str, Any]:
        check_seed(self.seed)
        if self.calctype is Calculator.toybased:
            toys = default_toys if self.toys is None else self.toys
            return {"statistic": self.test_stat.value, "toys": toys, "seed": self.seed}
        if self.toys is not None:
            raise ValueError("--toys needs --calctype toybased")
        if self.seed:
            note("--seed changes nothing without --calctype toybased")
        return {"statistic": self.test_stat.value, "asymptotic": True}


def _write(text: str, output: Path | None, ok: bool) -> None:
    if output:
        write_atomically(output, text.encode())
    else:
        sys.stdout.write(text)
    if not ok:
        raise typer.Exit(1)


def _finish(fields: dict[str, Any], result: Any, output: Path | None) -> None:
    for text in (result.status & ~jl.Status.LOWER_ON_BOUND).describe():
        note(text)
    _write(json.dumps(fields, indent=4, sort_keys=True) + "\n", output, result.ok)


def _with_band(kind: str, observed: Any, result: Any) -> dict[str, Any]:
    expected = [json_number(value) for value in result.expected]
    return {f"{kind}_obs": json_number(observed), f"{kind}_exp": expected}


@app.command()
@grouped
def cls(
    source: Input,
    test: Test,
    long_run: LongRun,
    test_poi: TestPoi = 1.0,
    output: Output = None,
    ignored: Ignored = None,
) -> None:
    """The observed and five expected CLs values of a workspace."""
    source.check(output)
    method = test.options(_PYHF_TOYS)
    loaded = source.load()
    with long_run.started() as running:
        point = {loaded.tested(): test_poi}
        result = jl.cls.pvalue(loaded.model, loaded.data, point, **method, **running)
    _finish(_with_band("CLs", result.value, result), result, output)


@app.command()
@grouped
def limit(
    source: Input,
    test: Test,
    level: Level,
    long_run: LongRun,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """The observed and five expected CLs upper limits of a workspace; by default at 95%."""
    cl = level.value(default=0.95)
    source.check(output, plot)
    method = test.options(None)
    loaded = source.load()
    with long_run.started() as running:
        method |= running
        result = jl.cls.interval(loaded.model, loaded.data, loaded.tested(), cl=cl, **method)
    if plot and result.ok:
        save_plot(lambda axes: jl.plot.draw(result, ax=axes), plot)
    fields = {"poi": loaded.poi, "cl": cl, "status": [bit.name for bit in result.status]}
    _finish(fields | _with_band("limit", result.upper, result), result, output)


@app.command()
@grouped
def fit(
    source: Input,
    value: Annotated[bool, option("--value", text="Also give -2 ln L, as twice_nll.")] = False,
    output: Output = None,
    ignored: Ignored = None,
) -> None:
    """The maximum-likelihood parameters of a workspace."""
    source.check(output)
    loaded = source.load()
    result = jl.fit(loaded.model, loaded.data)
    groups = loaded.by_modifier(result.params).items()
    fields: dict[str, Any] = {"mle_parameters": {n: list(map(json_number, v)) for n, v in groups}}
    if value:
        fields["twice_nll"] = json_number(-2 * result.log_prob)
    _finish(fields, result, output)


@app.command()
@grouped
def scan(
    workspace: Source,
    test: Test,
    level: Level,
    long_run: LongRun,
    patches: Annotated[str | None, typer.Argument(help="The same as --patchset.")] = None,
    patchset: Patchset = None,
    name: Annotated[list[str] | None, option(text="Only this patch; may repeat.")] = None,
    measurement: Measurement = None,
    poi: Poi = None,
    test_poi: TestPoi = 1.0,
    output: Output = None,
) -> None:
    """CLs for every patch of a patchset, as CSV; with a level, also the upper limits."""
    if patches and patchset:
        raise ValueError(f"a scan takes one patchset, not both {patches} and {patchset}")
    cl = None if level == Level() else level.value()
    check_destinations(output, None, [workspace, patches, patchset])
    check_form(output, ".csv")
    method = test.options(_PYHF_TOYS)
    method.setdefault("asymptotic", False)
    with long_run.started() as running:
        table = jl.histfactory.scan(
            workspace,
            patches or patchset,
            value=test_poi,
            cl=cl,
            names=name or None,
            measurement=measurement,
            poi=poi,
            **method,
            **running,
        )
    if failed := (~table["ok"]).sum():
        note(f"{failed:,} of {len(table):,} patches failed: the column status says why")
    _write(jl.export.to_csv(table) or "", output, not failed)
