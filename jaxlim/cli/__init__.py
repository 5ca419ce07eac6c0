"""The command line."""

import atexit
import contextlib
import gc
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

from jaxlim._results.status import NumericalWarning
from jaxlim.cli import counting, methods, model_files, studies, table, workspaces
from jaxlim.cli.cache import compiled_code_kept

# typer has a copy of click in its later versions, and exports this class from neither.
_UsageError: Any = next(kind for kind in typer.BadParameter.mro() if kind.__name__ == "UsageError")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for module in counting, table, model_files, studies, methods, workspaces:
    app.add_typer(module.app)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from jaxlim._storage.origins import library_versions

        print(", ".join(map(" ".join, library_versions().items())))
        raise typer.Exit


@app.callback()
def _jaxlim(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the versions.", callback=_print_version)
    ] = False,
) -> None:
    """Confidence intervals and limits.

    Try: jaxlim poisson 3 --background 1.2 --cl 90%
    """
    # What a command prints says it already.
    context.with_resource(warnings.catch_warnings(action="ignore", category=NumericalWarning))


@contextlib.contextmanager
def _collecting_less() -> Iterator[None]:
    """A tenth of a short run would go on searching the imported modules for garbage."""
    before = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake in the input ends in one line on standard error."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with _collecting_less(), compiled_code_kept():
            sys.exit(app(arguments, prog_name="jaxlim", standalone_mode=False) or 0)
    except _UsageError as error:
        message = error.format_message()
    except (ValueError, TypeError, OSError, ArithmeticError) as error:
        message = str(error)
    print("jaxlim: error:", *map(str.strip, message.splitlines()), file=sys.stderr)
    sys.exit(2)
