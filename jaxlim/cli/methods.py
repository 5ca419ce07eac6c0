"""The methods that a command applies."""

import dataclasses
import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import jaxlim as jl
from jaxlim.cli.experiments import Experiment
from jaxlim.cli.options import LongRun, Sampling, option

if TYPE_CHECKING:
    from jaxlim import Interval, Model

app = typer.Typer()

USUAL = "unified", "classical-central", "profile", "bayesian", "cls"
PLAIN = "unified-plain"  # Where "unified" is the convention of the published tables.

Method = Annotated[
    str, option("--method", "-m", text="`jaxlim methods` lists them.", metavar="NAME")
]
Prior = Annotated[
    Literal["flat", "jeffreys", "inverse"] | None,
    option(text="Of the parameter of interest, for the Bayesian methods; flat by default."),
]


@dataclasses.dataclass
class Choice:
    method: Annotated[
        list[str] | None,
        option(
            "--method",
            "-m",
            text="Such as unified, profile, bayesian or cls; a list with commas; or all. "
            "`jaxlim methods` lists them.",
            metavar="NAME",
        ),
    ] = None
    prior: Prior = None

    @property
    def names(self) -> list[str]:
        return [name for text in self.method or [] for name in text.split(",")]

    def is_met_by(self, result: Any) -> bool:
        """Whether every method that was asked for by name applies."""
        skipped = getattr(result, "skipped", {})
        return not any(name.strip().lower() in skipped for name in self.names)


def known_name(name: str, is_plain_count: bool) -> str:
    """The library's name for a method."""
    from jaxlim._model.parameter import unknown_name
    from jaxlim.studies.methods import METHODS

    name = name.strip().lower()
    if name == PLAIN and is_plain_count:
        return "unified"
    if name not in METHODS:
        hint = str(unknown_name(name, "a method", METHODS)).partition(" Did")[1:]
        if name.startswith(("fc", "feldman")):
            hint = (" Feldman and Cousins' is ", "'unified'.")
        raise ValueError(f"{name!r} is not a method: `jaxlim methods` lists them.{''.join(hint)}")
    return name


def is_published(name: str, is_plain_count: bool, toys: int | None) -> bool:
    return is_plain_count and toys is None and name.strip().lower() == "unified"


def options_of(names: Iterable[str]) -> set[str]:
    """The options that at least one of the library's methods acts on."""
    from jaxlim.studies.methods import METHODS

    taken: set[str] = set()
    for method in map(METHODS.__getitem__, names):
        unused = {"toys", "rtol", "seed"} if method.options.get("asymptotic") else set()
        taken |= inspect.signature(method.function).parameters.keys() - unused
    return taken


def published_interval(n: Any, background: Any, efficiency: Any, cl: float) -> "Interval":
    found = jl.unified.poisson(n, background, cl=cl)
    ends = "lower", "upper", "estimate"
    return found._with(**{name: getattr(found, name) / efficiency for name in ends})


def published(
    model: "Model", data: Mapping[str, Any], poi: str, *, cl: float, batch: bool = False
) -> "Interval":
    """As a method, for the ready-made models of one count."""
    (n,), constants = data.values(), model.constants
    return published_interval(n, constants["b"], constants.get("eff", 1.0), cl)


def _is_within_tables(experiment: Experiment) -> bool:
    """Beyond them the plain construction serves, as their lengthening no longer matters."""
    from jaxlim._neyman.poisson_table import MAX_COUNT

    return max(*experiment.data.values(), experiment.model.constants["b"]) <= MAX_COUNT


def prior_option(prior: str | None, names: Sequence[str], poi: str) -> dict[str, Any]:
    if prior and not any(name.startswith("bayesian") for name in names):
        raise ValueError("--prior is for the Bayesian methods: add --method bayesian")
    return {"priors": {poi: prior}} if prior else {}


def _every_name(model: "Model", is_plain_count: bool) -> list[str]:
    from jaxlim.studies.methods import METHODS

    names = [k for k, each in METHODS.items() if len(model.start) > 1 or not each.treats_nuisance]
    return names[:1] + [PLAIN] * is_plain_count + names[1:]


def apply_methods(
    experiment: Experiment,
    cl: float,
    choice: Choice,
    sampling: Sampling,
    long_run: LongRun,
    *,
    usual: Sequence[str] = USUAL,
    is_plain_count: bool = False,
    **options: Any,
) -> Any:
    """The `Interval` of the one method that was named, or else a `Comparison`."""
    from jaxlim._jobs.long_call import run_as_job
    from jaxlim.studies.methods import METHODS

    model, data, poi = experiment
    labels = [name.strip().lower() for name in choice.names or usual]
    if labels == ["all"]:
        labels = _every_name(model, is_plain_count)
    names = {label: known_name(label, is_plain_count) for label in labels}
    options |= sampling.given() | prior_option(choice.prior, labels, poi)
    methods: dict[str, Any] = {
        label: published
        if is_published(label, is_plain_count, sampling.toys) and _is_within_tables(experiment)
        else name
        for label, name in names.items()
    }
    taken = options_of(name for name in methods.values() if name is not published)
    sampling.check_use(taken, ", ".join(labels))
    with long_run.started() as running:
        if len(methods) > 1:
            return jl.compare(model, data, poi, cl=cl, methods=methods, **options, **running)
        ((label, method),) = methods.items()
        if method is not published:
            method = functools.partial(METHODS[method].__call__, **options, **running)
        compute = functools.partial(method, model, data, poi, cl=cl)
        if "checkpoint" in taken:
            return compute()
        return run_as_job(label, {**experiment._asdict(), "cl": cl, **options, **running}, compute)


@app.command()
def methods() -> None:
    """List the names that --method takes, with the library's call for each."""
    from jaxlim.studies.methods import METHODS

    for name, each in METHODS.items():
        options = ", ".join(f"{key}={value!r}" for key, value in each.options.items())
        print(f"{name:<23}jl.{each.module}.{each.name}({options})")
    print("\nFor a count without nuisance parameters, unified is jl.unified.poisson(), as in the")
    print(f"published tables, and {PLAIN} is jl.unified.interval().")
