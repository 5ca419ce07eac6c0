"""Stored results: a JSON document, with an .npz beside it if there are large arrays."""

import contextlib
import hashlib
import json
import stat
from pathlib import Path
from typing import Any

from jaxlim._arrays import is_traced
from jaxlim._storage.atomic import PathLike, as_path, write_atomically
from jaxlim._storage.codec import DAMAGE, Decoder, Encoder, pack, unpack
from jaxlim._storage.kinds import class_of, kind_of, register_stand_ins
from jaxlim._storage.origins import Origin, origin_of, record_origin

FORMAT, VERSION = "jaxlim-result", 1
MOST_JSON_BYTES = 1 << 26
MOST_NPZ_BYTES = 1 << 33
MOST_INLINE = 4096


def _checksum(document: dict[str, Any]) -> str:
    """Of the content, whatever the layout of the text."""
    content = {key: value for key, value in document.items() if key != "sha256"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _laid_out(value: Any, indent: str = "") -> str:
    """One field on each line."""
    if not (isinstance(value, dict) and value) or "array" in value or "number" in value:
        return json.dumps(value, allow_nan=False)
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(key)}: {_laid_out(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _check_size(path: Path, size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"{path} has {size:,} bytes, and a result may have {most:,} there")


def read_limited(path: Path, most: int) -> bytes:
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        raise ValueError(f"{path} is not a file")
    _check_size(path, found.st_size, most)
    return path.read_bytes()


def _arrays_path(path: Path, document: dict[str, Any]) -> Path:
    name = document["arrays"]["file"]
    if Path(name).name != name or not name.endswith(".npz"):
        raise ValueError(f"its arrays must be an .npz in the same folder, not {name[:80]!r}")
    return path.with_name(name)


def _earlier_arrays(path: Path) -> Path | None:
    """The .npz that an earlier `save` to this path made."""
    with contextlib.suppress(OSError, *DAMAGE):
        document = json.loads(read_limited(path, MOST_JSON_BYTES))
        if document["arrays"]["file"] == f"{path.stem}.{document['arrays']['sha256'][:12]}.npz":
            return _arrays_path(path, document)
    return None


def save(result: Any, destination: PathLike) -> None:
    path = as_path(destination)
    if is_traced(result):
        raise TypeError("a result can be saved only outside jit, vmap and grad")
    if path.suffix == ".npz":
        raise ValueError(f"name the JSON file, not {path}: large arrays go into an .npz beside it")
    register_stand_ins()
    encode, origin = Encoder(kind_of, MOST_INLINE, plain_scalars=True), origin_of(result)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "summary": repr(result),
        "method": getattr(result, "method", None),
        "seed": origin.seeds[0] if len(origin.seeds) == 1 else list(origin.seeds) or None,
        "libraries": origin.libraries,
        "call": origin.call(),
        "result": encode(result),
    }
    earlier, beside, packed = _earlier_arrays(path), None, b""
    if encode.arrays:
        # Named by content, so that the earlier document keeps its arrays until it is replaced.
        digest = hashlib.sha256(packed := pack(encode.arrays)).hexdigest()
        beside = path.with_name(f"{path.stem}.{digest[:12]}.npz")
        document["arrays"] = {"file": beside.name, "sha256": digest}
        _check_size(beside, len(packed), MOST_NPZ_BYTES)
    text = (_laid_out(document | {"sha256": _checksum(document)}) + "\n").encode()
    _check_size(path, len(text), MOST_JSON_BYTES)
    is_new = beside is not None and not beside.exists()
    if beside:
        write_atomically(beside, packed)
    try:
        write_atomically(path, text)
    except OSError:
        if beside and is_new:
            beside.unlink()
        raise
    if earlier and earlier != beside:
        earlier.unlink(missing_ok=True)


def _document(path: Path) -> dict[str, Any]:
    content = read_limited(path, MOST_JSON_BYTES)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a result's JSON file: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not a saved result: it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has version {version} of the format, and this jaxlim reads up to {VERSION}: "
            "upgrade jaxlim"
        )
    return document


def _decoded(path: Path, document: dict[str, Any]) -> Any:
    if document.get("sha256") != _checksum(document):
        raise ValueError("its content no longer matches its checksum")
    arrays = {}
    if "arrays" in document:
        beside = _arrays_path(path, document)
        if not beside.exists():
            raise FileNotFoundError(f"{path} needs its arrays: copy {beside.name} beside it")
        packed = read_limited(beside, MOST_NPZ_BYTES)
        if hashlib.sha256(packed).hexdigest() != document["arrays"]["sha256"]:
            raise ValueError(f"{beside.name} no longer matches its checksum")
        arrays = unpack(packed)
    result = Decoder(class_of, arrays, plain_scalars=True)(document["result"])
    if not isinstance(result, class_of("Result")):
        raise ValueError("it holds no result")
    seed, call = document["seed"], document["call"]
    seeds = () if seed is None else tuple(map(int, seed if isinstance(seed, list) else [seed]))
    record_origin(result, Origin(dict(document["libraries"]), seeds, lambda: call))
    repr(result)  # What is needed to show it is there.
    return result


def load(path: PathLike) -> Any:
    """The result that ``result.save(path)`` stored. Loading runs no code from the file.

    >>> path = getfixture("tmp_path") / "limit.json"
    >>> jl.profile.interval(jl.models.on_off(tau=2), {"on": 6, "off": 2}, "s", cl=0.9).save(path)
    >>> jl.load(path)
    s in [1.449, 10.075] at 90 % CL
    """
    path = as_path(path)
    document = _document(path)
    try:
        return _decoded(path, document)
    except (*DAMAGE, NotImplementedError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged or was edited: {cause}") from None
