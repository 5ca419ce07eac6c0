"""JSON documents from files, standard input and archives. Nothing is unpacked to disk."""

import gzip
import json
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

LARGEST_DOCUMENT = 1 << 30
LARGEST_ARCHIVE = 2 << 30  # Unpacked.
MOST_MEMBERS = 20_000
_LARGEST_HEADER = 1 << 20

Source: TypeAlias = str | os.PathLike[str] | dict[str, Any] | list[Any]
_Member: TypeAlias = tuple[str, int, Callable[[], IO[bytes] | None]]

# How HEPData's archives name their members.
_IS_NAMED_AS: dict[str, Callable[[str], bool]] = {
    "workspace": lambda name: "patch" not in name,
    "patchset": lambda name: "patchset" in name,
    "patch": lambda name: "patch" in name and "patchset" not in name,
}
_DAMAGE = (EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError)


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        # Extended headers are read whole, before their member can be looked at.
        if self.type in b"xgXLK" and self.size > _LARGEST_HEADER:
            raise ValueError(f"a header of the archive has {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def _require_at_most(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise ValueError(f"{what} is larger than the limit of {limit:,} bytes")


def _contents(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    text = stream.read(LARGEST_DOCUMENT + 1)
    _require_at_most(len(text), LARGEST_DOCUMENT, "the document")
    return text


def _members(path: Path) -> Iterator[_Member]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, entry.file_size, lambda e=entry: zipped.open(e)  # type: ignore[misc]
    else:
        with tarfile.open(path, tarinfo=_Header) as tar:
            for item in tar:
                name = item.name if item.isfile() else ""
                yield name, item.size, lambda i=item: tar.extractfile(i)  # type: ignore[misc]


def _ends_in(path: PurePosixPath, tail: PurePosixPath) -> bool:
    return not tail.parts or path.parts[-len(tail.parts) :] == tail.parts


def _from_archive(path: Path, inside: PurePosixPath, kind: str) -> bytes:
    """The member whose path ends in ``inside``, or else the only one of its kind below that."""
    names, matches, unpacked, text = [], [], 0, b""
    for count, (name, size, open_member) in enumerate(_members(path), 1):
        unpacked += size
        _require_at_most(unpacked, LARGEST_ARCHIVE, "the unpacked archive")
        _require_at_most(size, LARGEST_DOCUMENT, f"its member {name!r}")
        if count > MOST_MEMBERS:
            raise ValueError(f"the archive has more than the limit of {MOST_MEMBERS:,} members")
        member = PurePosixPath(name)
        if member.suffix.lower() != ".json" or member.name.startswith("._"):
            continue
        names.append(str(member))
        if inside.suffix.lower() == ".json":
            is_wanted = _ends_in(member, inside)
        else:
            is_wanted = _ends_in(member.parent, inside) and _IS_NAMED_AS[kind](member.name.lower())
        if is_wanted:
            matches.append(str(member))
            if len(matches) == 1 and (stream := open_member()):
                text = _contents(stream)
    if len(matches) == 1:
        return text
    shown = matches or names
    listed = ", ".join(shown[:20]) + ", ..." * (len(shown) > 20)
    advice = f": name one of {listed}, as in {path / shown[0]}" if shown else ""
    raise ValueError(f"found {'more than one' if matches else 'no'} {kind} in the archive{advice}")


def _bytes_of(path: Path, kind: str) -> bytes:
    if str(path) == "-":
        return _contents(sys.stdin.buffer)
    file = path if path.exists() else next((p for p in path.parents if p.is_file()), path)
    _require_at_most(file.stat().st_size, LARGEST_DOCUMENT, "the file")
    if file.is_dir():
        raise ValueError(f"this is a folder: name the {kind} in it")
    try:
        # A pipe can be read only once, so it is not examined.
        if file.is_file() and file.suffix != ".json" and _is_archive(file):
            return _from_archive(file, PurePosixPath(path.relative_to(file).as_posix()), kind)
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            return _contents(stream)
    except (*_DAMAGE, RuntimeError) as error:
        raise ValueError(f"it cannot be read: {error}") from None


def _is_archive(file: Path) -> bool:
    try:
        next(_members(file), None)
    except tarfile.ReadError:
        return False
    return True


def label_of(source: Source, kind: str) -> str:
    """What errors call the document."""
    if isinstance(source, dict | list):
        return f"the {kind}"
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"the {kind} must be a path or a parsed document, not {source!r:.60}")
    return "standard input" if source == "-" else os.fspath(source)


def read(source: Source, kind: str) -> Any:
    """The parsed ``"workspace"``, ``"patchset"`` or ``"patch"``."""
    if isinstance(source, dict | list):
        return source
    try:
        return json.loads(_bytes_of(Path(source), kind))
    except RecursionError:
        problem = "it is nested too deeply"
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        problem = f"it is neither JSON nor a tar or zip archive: {error}"
    except ValueError as error:
        problem = str(error)
    raise ValueError(f"{label_of(source, kind)}: {problem}")
