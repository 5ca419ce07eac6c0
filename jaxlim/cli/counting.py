"""Commands for one count, a pair of counts, or one measurement."""

from typing import Annotated, Any

import typer

from jaxlim.cli.experiments import (
    Background,
    Efficiency,
    Exposure,
    Measurement,
    experiment,
    given,
    is_plain_count,
)
from jaxlim.cli.methods import USUAL, Choice, apply_methods
from jaxlim.cli.options import NEGATIVE_NUMBERS, Level, LongRun, Sampling, grouped
from jaxlim.cli.output import Destination

app = typer.Typer()


def _report(
    kind: str,
    values: dict[str, Any],
    level: Level,
    choice: Choice,
    destination: Destination,
    *running: Any,
) -> None:
    destination.check()
    # With an efficiency that may be 0, a flat prior on the signal has no posterior.
    is_improper = values.get("efficiency_model") == "normal"
    result = apply_methods(
        experiment(kind, values),
        level.value(),
        choice,
        *running,
        usual=[name for name in USUAL if not (is_improper and name == "bayesian")],
        is_plain_count=is_plain_count(kind, values),
    )
    destination.report(result, choice.is_met_by(result))


@app.command(context_settings=NEGATIVE_NUMBERS)
@grouped
def poisson(
    n: Annotated[float, typer.Argument(help="The observed count.")],
    level: Level,
    choice: Choice,
    background: Background,
    efficiency: Efficiency,
    destination: Destination,
    sampling: Sampling,
    long_run: LongRun,
) -> None:
    """Intervals for a signal, from one count and its expected background.

    Example: jaxlim poisson 3 --background 1.2 --cl 90%
    """
    values = {"n": n} | given(background, efficiency)
    _report("poisson", values, level, choice, destination, sampling, long_run)


@app.command(context_settings=NEGATIVE_NUMBERS)
@grouped
def onoff(
    on: Annotated[float, typer.Argument(help="The count in the signal region.")],
    off: Annotated[float, typer.Argument(help="The count in the background region.")],
    level: Level,
    choice: Choice,
    exposure: Exposure,
    efficiency: Efficiency,
    destination: Destination,
    sampling: Sampling,
    long_run: LongRun,
) -> None:
    """Intervals for a signal, over a background that is counted in a second region.

    Example: jaxlim onoff 6 2 --tau 2 --cl 90% --method unified
    """
    values = {"on": on, "off": off} | given(exposure, efficiency)
    _report("onoff", values, level, choice, destination, sampling, long_run)


@app.command(context_settings=NEGATIVE_NUMBERS)
@grouped
def gaussian(
    x: Annotated[float, typer.Argument(help="The measured value.")],
    level: Level,
    choice: Choice,
    measurement: Measurement,
    destination: Destination,
    sampling: Sampling,
    long_run: LongRun,
) -> None:
    """Intervals for a mean, which may be bounded, from one measurement.

    Example: jaxlim gaussian -0.5 --error 1 --lower 0 --cl 90%
    """
    _report(
        "gaussian", {"x": x} | given(measurement), level, choice, destination, sampling, long_run
    )
