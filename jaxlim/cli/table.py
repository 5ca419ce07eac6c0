"""The command for a table of counts."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

import typer

from jaxlim.cli._table.header import QUANTITIES, Header
from jaxlim.cli._table.unread import check_unread
from jaxlim.cli.experiments import RULES, AnySettings, check_names, check_values, flag, given
from jaxlim.cli.methods import Method, Prior, known_name, options_of, prior_option
from jaxlim.cli.options import Level, LongRun, Sampling, assignments, grouped, note, option
from jaxlim.cli.output import Plot, save_plot
from jaxlim.cli.paths import check_destinations, check_form, suffix_of

app = typer.Typer()

_READING = "Reading"


@contextlib.contextmanager
def _text_of(path: Path, encoding: str) -> Iterator[TextIO]:
    """Bytes that are not in the encoding pass through to the output as they are."""
    with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        try:
            text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
        except LookupError:
            raise ValueError(f"--encoding {encoding} is not the name of an encoding") from None
        try:
            yield text
        except UnicodeError as error:
            raise ValueError(f"{path} is not in the --encoding {encoding}: {error}") from None
        finally:
            text.detach()


def _check_quantities(header: Header, options: dict[str, Any]) -> None:
    places = header.places
    for first, second in [*zip(places, places, strict=True), ("tau", "alpha"), ("alpha", "tau")]:
        if first in places and (second in options or (first != second and second in places)):
            other = flag(second) if second in options else f"the column of {second}"
            raise ValueError(
                f"both {other} and the column {header.names[places[first]]!r} are given: to leave "
                f"that column unread, add --column {first}="
            )
    names = {*places, *options}
    needs = {"onoff": ["alpha", "tau"], "poisson": ["background"], "gaussian": ["error"]}
    if not names.intersection(needed := needs[header.kind]):
        raise ValueError(
            f"the header on line {header.end} has no column {' or '.join(needed)}: name it with "
            f"--column {needed[0]}=NAME, or give one value with {flag(needed[0])}"
        )
    check_names(header.kind, names)


@app.command()
@grouped
def table(
    file: Annotated[Path, typer.Argument(help="A CSV or TSV file, or - for standard input.")],
    level: Level,
    settings: AnySettings,
    sampling: Sampling,
    long_run: LongRun,
    method: Method = "unified",
    prior: Prior = None,
    column: Annotated[
        list[str] | None,
        option(text="Such as on=signal_counts; may repeat.", panel=_READING, metavar="WHAT=NAME"),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        option(text="The decimal mark, for numbers such as 1.234.", panel=_READING),
    ] = None,
    encoding: Annotated[
        str, option(text="Such as cp1252 or utf-16.", panel=_READING, metavar="NAME")
    ] = "utf-8-sig",
    as_json: Annotated[bool, option("--json", text="Write JSON, not CSV.", panel="Output")] = False,
    output: Annotated[
        Path | None,
        option("--output", "-o", text="A .csv, .tsv or .json.", panel="Output", metavar="FILE"),
    ] = None,
    plot: Plot = None,
) -> None:
    """An interval for each row of a table, beside the row's own columns.

    It reads the columns n_on, n_off and alpha or tau; or n and background; or x and error. An option stands in for a column that has one value. For many rows, --method profile is far quicker than the default.

    Example: jaxlim table counts.csv --cl 90% --output limits.csv
    """  # noqa: E501 (the help keeps line breaks)
    from jaxlim._run.progress import current_meter, reporting
    from jaxlim.cli._table.intervals import Recipe
    from jaxlim.cli._table.numbers import Numbers
    from jaxlim.cli._table.passes import MOST_NAMED, Pass
    from jaxlim.cli._table.rows import Reader
    from jaxlim.cli._table.writing import Writer, opened

    cl, options, renamed = level.value(), given(settings), assignments(column, "--column")
    check_values(options)
    check_destinations(output, plot, [file])
    if as_json:
        check_form(output, ".json")
    for name in renamed.keys() - set(QUANTITIES):
        raise ValueError(f"--column takes one of {', '.join(QUANTITIES)}, not {name!r}")
    delimiter = None if as_json else {".json": None, ".tsv": "\t"}.get(suffix_of(output), ",")

    with contextlib.ExitStack() as stack:
        reader = Reader(stack.enter_context(_text_of(file, encoding)), renamed)
        header = reader.header
        _check_quantities(header, options)
        check_unread(header, {*options, *renamed})
        names = [known_name(method, header.kind == "poisson")]
        prior_option(prior, names, "")
        sampling.check_use(options_of(names), method)
        fixed = tuple((name, value) for name, value in options.items() if name not in RULES)
        recipe = Recipe(header.kind, method, cl, prior, fixed, tuple(sampling.given().items()))
        used = (f"{name} from {header.names[i].strip()!r}" for name, i in header.places.items())
        note(f"{method} intervals, with {', '.join(used)}")
        running = stack.enter_context(long_run.started())
        writer = Writer(stack.enter_context(opened(output)), header.names, recipe.fields, delimiter)
        work = Pass(
            header,
            Numbers({"point": ".", "comma": ",", None: None}[decimal], header.delimiter),
            {name: value for name, value in options.items() if name in RULES},
            recipe,
            running,
            writer,
        )
        stack.enter_context(reporting(long_run.progress, "Rows"))
        meter, size = current_meter.get(), file.stat().st_size if file.is_file() else 0
        for block in reader:
            if meter:  # The size of a pipe is known only as it is read.
                meter.expect(size * (not work.rows) if size else block.characters)
            work.add(block)
        if not work.rows:
            raise ValueError(f"there are no rows below the header on line {header.end}")
        writer.close()
    if plot:
        save_plot(work.draw, plot)
    if work.bad_rows:
        rest = "; the column status names them all" * bool(work.bad_rows > MOST_NAMED)
        note(f"{work.bad_rows:,} of {work.rows:,} rows have no interval{rest}")
        raise typer.Exit(1)
