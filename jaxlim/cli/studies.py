"""Commands that study a method before there are data: its coverage and its belt."""

import contextlib
import functools
import importlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import jaxlim as jl
from jaxlim.cli.experiments import (
    OBSERVED,
    AnySettings,
    Experiment,
    experiment,
    flag,
    given,
    is_plain_count,
)
from jaxlim.cli.methods import Method, Prior, is_published, known_name, prior_option, published
from jaxlim.cli.model_files import Changes, loaded
from jaxlim.cli.options import Level, LongRun, Sampling, assignments, grouped, option
from jaxlim.cli.output import Destination

app = typer.Typer()

MOST_VALUES = 100_000
_CALLS = {
    "jaxlim.cli.methods.published": "jaxlim.unified.poisson",
    "jaxlim.studies.methods.NamedMethod": "jaxlim.rolke.interval",
}
_GRID = "a number, a list such as 1,2,5, or FROM:TO:COUNT"

Source = Annotated[
    str, typer.Argument(help="poisson, onoff, gaussian, or a Python file as for `jaxlim run`.")
]


def _grid(text: str, label: str) -> np.ndarray:
    with contextlib.suppress(ValueError):
        if ":" not in text:
            return np.array([float(part) for part in text.split(",")])
        start, stop, count = text.split(":")
        if 2 <= int(count) <= MOST_VALUES and math.isfinite(float(stop) - float(start)):
            return np.linspace(float(start), float(stop), int(count))
    raise ValueError(f"{label} takes {_GRID} with 2 to {MOST_VALUES:,} values, not {text!r}")


@contextlib.contextmanager
def _opened(source: str, settings: AnySettings, changes: Changes) -> Iterator[Experiment]:
    """A ready-made experiment has no data here."""
    is_ready_made = source in OBSERVED
    if not is_ready_made and not Path(source).is_file():
        raise ValueError(f"{source!r} is not poisson, onoff, gaussian or a file")
    for name in given(changes if is_ready_made else settings):
        raise ValueError(f"{flag(name)} does not apply to {source}")
    if is_ready_made:
        values = dict.fromkeys(OBSERVED[source], 0.0) | given(settings)
        yield experiment(source, values)._replace(data={})
    else:
        with loaded(Path(source), changes) as found:
            yield found


def _stated(source: str, settings: AnySettings, model: Any) -> dict[str, float]:
    """The nuisance parameters' values, where the options state them."""
    if source not in OBSERVED:
        return {}
    values = {"b": settings.background, "eff": settings.efficiency or 1.0}
    if settings.passed is not None and settings.trials:
        values["eff"] = settings.passed / settings.trials
    return {
        k: value for k, value in values.items() if value is not None and k in model.layout.names
    }


@app.command()
@grouped
def coverage(
    model: Source,
    level: Level,
    truth: Annotated[
        list[str],
        option(text=f"For each parameter, {_GRID}. They span a grid.", metavar="NAME=VALUES"),
    ],
    settings: AnySettings,
    changes: Changes,
    destination: Destination,
    sampling: Sampling,
    long_run: LongRun,
    method: Method = "unified",
    prior: Prior = None,
    lengths: Annotated[bool, option("--lengths", text="Also find the mean length.")] = False,
) -> None:
    """How often a method's interval holds the true value.

    Example: jaxlim coverage poisson --background 3 --truth s=0:10:101 --cl 90% --method profile
    """
    from jaxlim.studies.methods import METHODS

    destination.check(model, has_latex=False)
    cl, is_plain = level.value(), is_plain_count(model, given(settings))
    name = known_name(method, is_plain)
    axes = {k: _grid(text, f"--truth {k}") for k, text in assignments(truth, "--truth").items()}
    varied = {k: values for k, values in axes.items() if len(values) > 1}
    points = {k: values[0] for k, values in axes.items()}
    points |= zip(varied, np.meshgrid(*varied.values(), indexing="ij", sparse=True), strict=True)
    with _opened(model, settings, changes) as found, long_run.started() as running:
        chosen, priors = METHODS[name], prior_option(prior, [name], found.poi)
        # A study is quicker where it can see which function it calls. Rolke's needs more options.
        function: Any = functools.partial(chosen.function, **chosen.options, **priors)
        function = chosen if name == "rolke" else function
        result = jl.coverage(
            published if is_published(method, is_plain, None) else function,
            found.model,
            _stated(model, settings, found.model) | points,
            found.poi,
            cl=cl,
            lengths=lengths,
            **sampling.given(),
            **running,
        )
    for inner, public in _CALLS.items():
        result.method = result.method.replace(inner, public)
    destination.report(result)


@app.command()
@grouped
def belt(
    model: Source,
    level: Level,
    settings: AnySettings,
    changes: Changes,
    destination: Destination,
    sampling: Sampling,
    long_run: LongRun,
    method: Method = "unified",
    grid: Annotated[
        str | None, option(text=f"The tested values: {_GRID}.", metavar="VALUES")
    ] = None,
    at: Annotated[
        list[str] | None, option(text="The value of a nuisance parameter.", metavar="NAME=VALUE")
    ] = None,
) -> None:
    """What a Neyman construction accepts at each value of the parameter.

    Example: jaxlim belt poisson --background 3 --cl 90% --grid 0:15:151 --plot belt.pdf
    """
    from jaxlim.studies.methods import METHODS

    destination.check(model, has_latex=False)
    cl, chosen = level.value(), METHODS[known_name(method, is_plain_count(model, given(settings)))]
    module = importlib.import_module(f"jaxlim.{chosen.module}")
    if chosen.name != "interval" or not hasattr(module, "belt"):
        raise ValueError(f"{method} has no belt: the unified, classical and integrated methods do")
    tested = None if grid is None else _grid(grid, "--grid")
    pinned = {k: _grid(text, f"--at {k}").squeeze() for k, text in assignments(at, "--at").items()}
    with _opened(model, settings, changes) as found, long_run.started() as running:
        options = {**chosen.options, **sampling.given(), **running, "grid": tested}
        if chosen.module != "integrated":
            options["at"] = known = _stated(model, settings, found.model) | pinned
            for name in () if found.data else found.model.layout.names:
                if name != found.poi and name not in known:
                    raise ValueError(f"this belt depends on {name}: give --at {name}=VALUE")
        elif pinned:
            raise ValueError(f"{method} integrates over the nuisance parameters: leave out --at")
        result = module.belt(found.model, found.poi, cl=cl, data=found.data or None, **options)
    destination.report(result)
