"""Writes that either happen whole or leave everything as it was."""

import contextlib
import os
import reprlib
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

UNFINISHED = ".partial"

PathLike: TypeAlias = str | os.PathLike[str]
Write: TypeAlias = Callable[[bytes], object]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise TypeError(
            f"a path must be a Path, or a text that names one, not {reprlib.repr(path)}"
        )
    return Path(path).expanduser()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Write]:
    """An earlier file keeps its permissions and a link stays a link. A pipe is simply written."""
    if path.exists() and not path.is_file():
        with path.open("wb") as pipe:
            yield pipe.write
        return
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{secrets.token_hex(8)}{UNFINISHED}")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                path.open("r+b").close()  # A rename would replace a read-only file too.
                shutil.copymode(path, draft)
            yield file.write
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        message = f"could not write {path}, and changed nothing there: {error.strerror or error}"
        raise OSError(error.errno, message) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as write:
        write(content)
