"""The command for a model of the user's own, in a Python file."""

import contextlib
import dataclasses
import json
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import jaxlim as jl
from jaxlim.cli.experiments import Experiment
from jaxlim.cli.methods import Choice, apply_methods
from jaxlim.cli.options import Level, LongRun, Sampling, assignments, grouped, option
from jaxlim.cli.output import Destination

app = typer.Typer()

_PANEL = "A model file"


@dataclasses.dataclass
class Changes:
    poi: Annotated[
        str | None, option(text="The parameter of interest.", panel=_PANEL, metavar="NAME")
    ] = None
    data: Annotated[
        list[str] | None,
        option(text="Replace a datum; lists have commas.", panel=_PANEL, metavar="NAME=VALUE"),
    ] = None
    set: Annotated[
        list[str] | None,
        option(text="Replace a constant, or fix a parameter.", panel=_PANEL, metavar="NAME=VALUE"),
    ] = None


def _numbers(texts: list[str] | None, flag: str) -> dict[str, Any]:
    found = {}
    for name, text in assignments(texts, flag).items():
        try:
            if text.startswith("["):
                found[name] = json.loads(text)
            else:
                found[name] = list(map(float, text.split(","))) if "," in text else float(text)
        except (ValueError, RecursionError):
            raise ValueError(f"{flag} {name} takes a number or a list, not {text!r}") from None
    return found


def _experiment(path: Path, names: dict[str, Any], changes: Changes) -> Experiment:
    if not isinstance(model := names.get("model"), jl.Model):
        raise ValueError(f"{path} must define `model`, as a jl.Model")
    if constants := _numbers(changes.set, "--set"):
        model = model.replace(**constants)
    if not hasattr(data := names.get("data", {}), "keys"):
        raise ValueError(f"`data` in {path} must be a dict, not a {type(data).__name__}")
    free = model.layout.names
    poi = names.get("poi", free[0] if len(free) == 1 else None)
    poi = poi if changes.poi is None else changes.poi
    if poi is None:
        listed = ", ".join(free[:20])
        raise ValueError(f"give the parameter of interest with --poi, or as `poi`: one of {listed}")
    model.layout.index(poi)
    replaced = _numbers(changes.data, "--data")
    return Experiment(model, {**data, **replaced} if replaced else data, poi)


@contextlib.contextmanager
def loaded(path: Path, changes: Changes) -> Iterator[Experiment]:
    """Run the file as Python would. A mistake in it, then or later, is named by its line."""
    if not path.is_file():
        raise ValueError(f"there is no model file {path}")
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output is for the result.
            yield _experiment(path, runpy.run_path(str(path)), changes)
    except SyntaxError as error:
        place = f"{error.filename}, line {error.lineno}" if error.filename else path
        raise ValueError(f"{place}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        if not (lines := [frame.lineno for frame in frames if frame.filename == str(path)]):
            raise
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{path}, line {lines[-1]}: {type(error).__name__}: {cause}") from None
    finally:
        sys.path.remove(folder)


@app.command()
@grouped
def run(
    file: Annotated[Path, typer.Argument(help="Python code that defines model, data and poi.")],
    level: Level,
    choice: Choice,
    changes: Changes,
    destination: Destination,
    sampling: Sampling,
    long_run: LongRun,
    search: Annotated[
        Literal["global", "local"], option(text="With local, no other maxima are looked for.")
    ] = "global",
) -> None:
    """Intervals for a model of your own; by default unified and profile ones.

    The file is run as Python code. Example: jaxlim run model.py --cl 90% --method unified
    """
    destination.check(file)
    cl, usual = level.value(), ("unified", "profile")
    with loaded(file, changes) as experiment:
        if not len(experiment.data):
            raise ValueError(f"{file} must define `data`, unless --data gives them")
        result = apply_methods(
            experiment, cl, choice, sampling, long_run, usual=usual, search=search
        )
    destination.report(result, choice.is_met_by(result))
