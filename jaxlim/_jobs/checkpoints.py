"""The folder of a checkpoint, as docs/formats.md describes it."""

import collections
import json
import math
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from jaxlim._jobs.chunks import Parcel
from jaxlim._jobs.fingerprints import Fingerprint, differences
from jaxlim._results.status import Result
from jaxlim._storage.atomic import UNFINISHED, write_atomically
from jaxlim._storage.codec import DAMAGE
from jaxlim._storage.files import MOST_JSON_BYTES, load, read_limited, save
from jaxlim._storage.origins import library_versions

FORMAT, VERSION = "jaxlim-checkpoint", 1
MANIFEST, _TOLERANCES = "checkpoint.json", "rtols.json"
_CHUNK = re.compile(r"([0-9a-f]{24})-(\d+)\.npz")


def _read_json(path: Path) -> Any:
    return json.loads(read_limited(path, MOST_JSON_BYTES))


def _write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=1) + "\n").encode())


def _ladder(earlier: list[float], rtol: float) -> list[float]:
    """A run goes on from the tightest of the looser runs that were begun before it."""
    earlier = earlier[: earlier.index(rtol)] if rtol in earlier else earlier
    looser = [value for value in earlier if value > rtol]
    return [*_ladder(earlier, min(looser)), rtol] if looser else [rtol]


def finished_runs(path: Path) -> list[Path]:
    return sorted(path.glob("seed-*/result*.json"))


class Folder:
    """One seed's part of a checkpoint.

    Nothing is written before there is work to keep, so a call with a mistake leaves no trace that
    would refuse the corrected one.
    """

    def __init__(self, path: Path, call: Fingerprint, seed: int, rtol: float | None) -> None:
        versions = {
            f"the version of {name}": library_versions()[name] for name in ("jaxlim", "jax")
        }
        self._root, self._call, self._rtol = path, call | versions, rtol
        self._own, self._is_claimed = path / f"seed-{seed}", False
        self._result = self._own / ("result.json" if rtol is None else f"result-rtol-{rtol}.json")
        self._check()
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.NamedTemporaryFile(dir=path, suffix=UNFINISHED).close()
        except OSError as error:
            message = f"could not write the checkpoint {path}: {error.strerror}"
            raise OSError(error.errno, message) from None
        self.chunks: dict[str, dict[int, Path]] = collections.defaultdict(dict)
        for file in self._own.glob("*.npz"):
            if found := _CHUNK.fullmatch(file.name):
                self.chunks[found[1]][int(found[2])] = file

    def _check(self) -> None:
        root, advice = self._root, "It was left as it is: choose another path"
        if root.exists() and not root.is_dir():
            raise ValueError(f"a checkpoint is a folder, but {root} is a file. {advice}")
        names = os.listdir(root) if root.exists() else []
        if all(name.endswith(UNFINISHED) for name in names):
            return
        if not (root / MANIFEST).exists():
            raise ValueError(f"{root} holds other files, and is not a checkpoint. {advice}")
        try:
            manifest = _read_json(root / MANIFEST)
            is_known = (manifest["format"], manifest["version"]) == (FORMAT, VERSION)
            changes = differences(manifest["call"], self._call) if is_known else ""
        except DAMAGE:
            raise ValueError(f"{root / MANIFEST} is damaged. {advice}") from None
        if not is_known:
            raise ValueError(f"the checkpoint {root} is from another version of jaxlim. {advice}")
        if changes:
            raise ValueError(f"the checkpoint {root} is from another call: {changes}. {advice}")

    def _earlier_rtols(self) -> list[float]:
        try:
            values = map(float, _read_json(self._own / _TOLERANCES)[:100])
            return [value for value in values if math.isfinite(value)]
        except (FileNotFoundError, *DAMAGE):
            return []

    @property
    def slacks(self) -> tuple[float, ...]:
        if self._rtol is None:
            return (1.0,)
        return tuple(value / self._rtol for value in _ladder(self._earlier_rtols(), self._rtol))

    def _claim(self) -> None:
        if self._is_claimed:
            return
        self._check()  # Another job may have begun here since.
        if not (self._root / MANIFEST).exists():
            manifest = {"format": FORMAT, "version": VERSION, "call": self._call}
            _write_json(self._root / MANIFEST, manifest)
        self._own.mkdir(exist_ok=True)
        if self._rtol is not None and self._rtol not in (earlier := self._earlier_rtols()):
            _write_json(self._own / _TOLERANCES, [*earlier, self._rtol])
        self._is_claimed = True

    def keep(self, key: str, parcel: Parcel) -> None:
        self._claim()
        path = self._own / f"{key}-{parcel.first}.npz"
        write_atomically(path, parcel.packed(f"{self._own.name}/{path.name}"))
        self.chunks[key][parcel.first] = path

    def finish(self, result: Any) -> None:
        if isinstance(result, Result):
            self._claim()
            save(result, self._result)  # As it is: a result's own method may compute more.

    def result(self) -> Result | None:
        """That of an earlier run, unless it is damaged or had slots, which no file holds."""
        try:
            result = load(self._result)
        except (FileNotFoundError, ValueError):
            return None
        return None if hasattr(result, "__slots__") else result
