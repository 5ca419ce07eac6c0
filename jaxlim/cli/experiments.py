"""From the numbers that a user types to a ready-made model and its data."""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np

import jaxlim as jl
from jaxlim.cli.options import option

if TYPE_CHECKING:
    from jaxlim import Model


class Experiment(NamedTuple):
    model: "Model"
    data: dict[str, Any]
    poi: str


class Rule(NamedTuple):
    holds: Callable[[Any], Any]
    text: str


_COUNT = Rule(
    lambda x: (x >= 0) & (x <= 1e15) & (x == np.floor(x)), "a whole number from 0 to 1e15"
)


def _between(low: float, high: float) -> Rule:
    return Rule(lambda x: (x >= low) & (x <= high), f"a number from {low:g} to {high:g}")


# Scales keep within a range in which their squares and products are still numbers.
RULES = {
    **dict.fromkeys(("n", "on", "off", "passed", "trials"), _COUNT),
    **dict.fromkeys(("tau", "alpha", "efficiency", "error"), _between(1e-100, 1e100)),
    **dict.fromkeys(("background", "background_error"), _between(0, 1e15)),
    "efficiency_error": _between(0, 1e100),
    "x": _between(-1e100, 1e100),
}
ERRORS = "background_error", "efficiency_error"  # Where one is 0, the model is another.

OBSERVED = {"onoff": ("on", "off"), "poisson": ("n",), "gaussian": ("x",)}
_EFFICIENCY = "efficiency", "efficiency_error", "efficiency_model", "passed", "trials"
SETTINGS = {
    "onoff": ("tau", "alpha", *_EFFICIENCY),
    "poisson": ("background", "background_error", *_EFFICIENCY),
    "gaussian": ("error", "lower", "upper"),
}


def _number(*names: str, text: str, panel: str) -> Any:
    return option(*names, text=text, panel=panel, metavar="NUMBER")


@dataclasses.dataclass
class Background:
    background: Annotated[
        float | None, _number("--background", "-b", text="Its mean count.", panel="Background")
    ] = None
    background_error: Annotated[
        float | None, _number(text="Its Gaussian error, in counts.", panel="Background")
    ] = None


@dataclasses.dataclass
class Exposure:
    tau: Annotated[
        float | None, _number(text="The exposure off source over that on source.", panel="Exposure")
    ] = None
    alpha: Annotated[
        float | None, _number(text="On over off, which is 1 / tau.", panel="Exposure")
    ] = None


@dataclasses.dataclass
class Efficiency:
    efficiency: Annotated[
        float | None, _number(text="The mean count for a signal of 1.", panel="Efficiency")
    ] = None
    efficiency_error: Annotated[
        float | None, _number(text="Its absolute error.", panel="Efficiency")
    ] = None
    efficiency_model: Annotated[
        Literal["lognormal", "normal"] | None,
        option(text="The shape of that error; lognormal by default.", panel="Efficiency"),
    ] = None
    passed: Annotated[
        float | None,
        _number(text="For a binomial one: the events that passed.", panel="Efficiency"),
    ] = None
    trials: Annotated[
        float | None, _number(text="For a binomial one: all the events.", panel="Efficiency")
    ] = None


@dataclasses.dataclass
class Measurement:
    error: Annotated[
        float | None, _number(text="The standard deviation of x.", panel="Gaussian")
    ] = None
    lower: Annotated[float | None, _number(text="A bound on the mean.", panel="Gaussian")] = None
    upper: Annotated[float | None, _number(text="A bound on the mean.", panel="Gaussian")] = None


@dataclasses.dataclass
class AnySettings(Measurement, Efficiency, Exposure, Background):
    """For the commands that take every kind of experiment."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(*groups: Any) -> dict[str, Any]:
    return {k: value for group in groups for k, value in vars(group).items() if value is not None}


def check_values(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name in RULES and not RULES[name].holds(value):
            label = name if any(name in each for each in OBSERVED.values()) else flag(name)
            raise ValueError(f"{label} is {value:g}, but it must be {RULES[name].text}")
    if values.get("passed", 0) > values.get("trials", math.inf):
        raise ValueError("there are more events that passed than trials")
    if not values.get("lower", -math.inf) < values.get("upper", math.inf):
        raise ValueError("--lower and --upper must be numbers, and --lower the smaller")


def check_names(kind: str, names: Collection[str]) -> None:
    """Whether these quantities, from options or columns, make one experiment."""
    for name in sorted(set(names) - {*OBSERVED[kind], *SETTINGS[kind]}):
        raise ValueError(f"{flag(name)} does not apply to {kind}")
    for first, second in ("tau", "alpha"), ("trials", "efficiency"), ("trials", "efficiency_error"):
        if first in names and second in names:
            raise ValueError(f"give either {flag(first)} or {flag(second)}, not both")
    needs = {"passed": "trials", "trials": "passed", "efficiency_model": "efficiency_error"}
    for name, needed in (needs | {"background_error": "background"}).items():
        if name in names and needed not in names:
            raise ValueError(f"{flag(name)} needs {flag(needed)}")
    if kind == "onoff" and "tau" not in names and "alpha" not in names:
        raise ValueError("give the exposures' ratio: --tau (off over on) or --alpha (on over off)")
    if kind == "gaussian" and "error" not in names:
        raise ValueError("give the standard deviation of x with --error (--sigma sets the level)")


def built(kind: str, values: Mapping[str, Any]) -> Experiment:
    """The values may be traced. An error that is 0 must be left out."""
    if kind == "gaussian":
        bounds = values.get("lower", -math.inf), values.get("upper", math.inf)
        return Experiment(jl.models.gaussian(values["error"], *bounds), {"x": values["x"]}, "mu")
    if kind == "onoff":
        data = {"on": values["on"], "off": values["off"]}
        constants = {"tau": values["tau"] if "tau" in values else 1 / values["alpha"]}
    elif "background_error" in values:
        data = {"on": values["n"], "b_measured": values["background"]}
        constants = {"b_error": values["background_error"]}
    else:
        data, constants = {"on": values["n"]}, {"b": values.get("background", 0.0)}

    efficiency = values.get("efficiency", 1.0)
    if "trials" in values:
        data["passed"], constants["trials"] = values["passed"], values["trials"]
    elif "efficiency_error" in values:
        data["eff_measured"], error = efficiency, values["efficiency_error"]
        is_normal = values.get("efficiency_model") == "normal"
        constants |= {"eff_error": error} if is_normal else {"eff_log_width": error / efficiency}
    elif "efficiency" in values:
        constants["eff"] = efficiency

    if constants.keys() == {"b"}:
        return Experiment(jl.models.poisson(**constants), {"n": values["n"]}, "s")
    simplest: Any = jl.models.on_off if constants.keys() == {"tau"} else jl.models.rolke
    return Experiment(simplest(**constants), data, "s")


def without_zero_errors(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in ERRORS or value != 0}


def experiment(kind: str, values: Mapping[str, Any]) -> Experiment:
    check_names(kind, values)
    check_values(values)
    return built(kind, without_zero_errors(values))


def is_plain_count(kind: str, values: Mapping[str, Any]) -> bool:
    """Whether the published tables' convention applies: a count, and no nuisance parameter."""
    return kind == "poisson" and not without_zero_errors(values).keys() & {*ERRORS, "trials"}
