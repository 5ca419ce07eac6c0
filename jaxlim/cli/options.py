"""Options that several commands share, in groups."""

import contextlib
import dataclasses
import decimal
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxlim as jl
from jaxlim._options import check_rtol, check_seed

# Without this, a negative number is reported as an unknown option.
NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


def option(*names: str, text: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each argument that is a dataclass as options of their own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation
        for name, each in own.items()
        if dataclasses.is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name in own
        for each in members.get(name, {name: own[name]}).values()
    ]

    @functools.wraps(command)
    def call(**values: Any) -> None:
        made = {
            name: group(**{field: values.pop(field) for field in members[name]})
            for name, group in groups.items()
        }
        command(**values, **made)

    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call


def note(text: str) -> None:
    print(f"jaxlim: note: {text}", file=sys.stderr)


def assignments(texts: list[str] | None, flag: str) -> dict[str, str]:
    """The values of a repeated option of the form NAME=VALUE."""
    found: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = map(str.strip, text.partition("="))
        if not (name and equals):
            raise ValueError(f"{flag} takes NAME=VALUE, not {text!r}")
        if name in found:
            raise ValueError(f"{flag} gives {name!r} twice")
        found[name] = value
    return found


@dataclasses.dataclass
class Level:
    cl: Annotated[
        str | None, option(text="The confidence level, as 0.9 or 90%.", metavar="LEVEL")
    ] = None
    sigma: Annotated[
        float | None, option(text="The level in standard deviations, two-sided: 1 is 68.27%.")
    ] = None

    def value(self, default: float | None = None) -> float:
        if self.cl is not None and self.sigma is not None:
            raise ValueError("--cl and --sigma both set the confidence level: give only one")
        if self.sigma is not None:
            if not 0 < self.sigma <= 8:
                raise ValueError(f"--sigma is {self.sigma:g}, but it must be above 0 and at most 8")
            return jl.sigma(self.sigma)
        if self.cl is None:
            if default is None:
                raise ValueError("give a confidence level, such as --cl 0.9, --cl 90% or --sigma 1")
            return default
        text = self.cl.strip()
        with contextlib.suppress(decimal.DecimalException, ValueError):
            # In decimals, 68.27% is the same number as 0.6827.
            level = float(decimal.Decimal(text.removesuffix("%")).scaleb(-2 * text.endswith("%")))
            if 0 < level < 1:
                return level
        raise ValueError(f"--cl is {self.cl!r}, but it must lie between 0 and 1, as 0.9 or 90% do")


@dataclasses.dataclass
class Sampling:
    toys: Annotated[
        int | None, option(text="Use this many toys, even where a sum is exact.", panel="Toys")
    ] = None
    rtol: Annotated[
        float | None,
        option(text="Draw toys until this relative error is reached.", panel="Toys"),
    ] = None
    seed: Annotated[int, option(text="The seed of the toys.", panel="Toys")] = 0

    def __post_init__(self) -> None:
        check_seed(self.seed)
        if self.rtol is not None:
            check_rtol(self.rtol)
        if self.toys is not None:
            from jaxlim._neyman.runs import Precision

            Precision.checked(self.toys, 0.5, 0)

    def check_use(self, taken: Collection[str], methods: str) -> None:
        """``taken`` are the options that the named ``methods`` have."""
        if self.toys is not None and "toys" not in taken:
            raise ValueError(
                f"--toys does not apply to {methods}: the unified, classical, integrated and cls "
                "methods draw toys"
            )
        for name in "rtol", "seed":
            if getattr(self, name) and name not in taken:
                note(f"--{name} changes nothing for {methods}")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


_LONG = "Long runs"


@dataclasses.dataclass
class LongRun:
    scheduler: Annotated[
        str | None, option(text="Run on this Dask cluster.", panel=_LONG, metavar="ADDRESS")
    ] = None
    workers: Annotated[
        int | None,
        option(text="Start this many Dask workers; with --scheduler, wait for them.", panel=_LONG),
    ] = None
    checkpoint: Annotated[
        Path | None,
        option(text="Keep finished work here, and resume from it.", panel=_LONG, metavar="FOLDER"),
    ] = None
    progress: Annotated[
        bool | None,
        option(text="By default a terminal shows progress after two seconds.", panel=_LONG),
    ] = None

    @contextlib.contextmanager
    def started(self) -> Iterator[dict[str, Any]]:
        """The keywords of a long call."""
        from jaxlim._jobs.cluster import connected

        with connected(self.scheduler, self.workers) as executor:
            yield {"executor": executor, "checkpoint": self.checkpoint, "progress": self.progress}
