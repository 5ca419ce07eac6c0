"""Checks of the files that a command will write. They come before the work, which may be long."""

from collections.abc import Iterable
from pathlib import Path

_PICTURES = ".pdf", ".png", ".svg", ".eps", ".jpg"
_NOT_TEXT = *_PICTURES, ".xlsx", ".xls", ".ods", ".parquet", ".root", ".npz", ".h5", ".gz", ".zip"


def suffix_of(path: Path | None) -> str:
    return path.suffix.lower() if path else ""


def check_destinations(
    output: Path | None, plot: Path | None, inputs: Iterable[str | Path | None]
) -> None:
    read = [Path(name) for name in inputs if name]
    for flag, path in ("--output", output), ("--plot", plot):
        if path is None:
            continue
        if path.is_dir() or not path.absolute().parent.is_dir():
            raise ValueError(f"{flag} {path} must name a file in a folder that exists")
        for source in read if path.is_file() else ():
            if source.is_file() and path.samefile(source):
                raise ValueError(f"{flag} would replace the input {source}: choose another file")
    if plot and suffix_of(plot) not in _PICTURES:
        raise ValueError(f"--plot {plot} must end in one of {', '.join(_PICTURES)}")
    if (suffix := suffix_of(output)) in _NOT_TEXT:
        advice = "use --plot" if suffix in _PICTURES else "name a .csv or a .json"
        raise ValueError(f"--output cannot write a {suffix} file: {advice}")


def check_form(output: Path | None, form: str) -> None:
    """For a command that writes one form, which is ``".json"`` or ``".csv"``."""
    if output and suffix_of(output) in {".json", ".csv", ".tsv"} - {form}:
        raise ValueError(
            f"this command writes {form[1:].upper()}: name the output {output.stem}{form}"
        )
