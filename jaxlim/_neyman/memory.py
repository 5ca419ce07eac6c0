"""Results for data sets, kept because successive tests meet the same counts again."""

import threading
from collections.abc import Callable

import numpy as np

from jaxlim._arrays import take
from jaxlim._model.structure import Data
from jaxlim._neyman.cost_table import as_rows


def fingerprints(data: Data) -> np.ndarray:
    """A 64-bit hash of each data set, by which equal ones are found faster than by their rows."""
    words = (as_rows(data) + 0.0).view(np.uint64)
    words = (words ^ (words >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    factors = np.random.default_rng(0).integers(2**63, size=words.shape[1], dtype=np.uint64)
    return (words ^ (words >> 29)) @ (2 * factors + 1)


class Memory:
    """The values of one function of data sets, which threads may share."""

    def __init__(self) -> None:
        self._rows: dict[bytes, int] = {}
        self._values = np.zeros(0)
        self._lock = threading.Lock()

    def recall(self, function: Callable[[Data], np.ndarray], data: Data) -> np.ndarray:
        """``function(data)``, which is called only for the distinct data sets that are new."""
        table = np.ascontiguousarray(as_rows(data))
        keys = table.view(f"V{table[0].nbytes}").ravel().tolist()
        if new := {key: row for row, key in enumerate(keys) if key not in self._rows}:
            values = function(take(data, np.array(list(new.values()))))
            with self._lock:
                start = len(self._values)
                self._values = np.concatenate([self._values, values]) if start else values
                self._rows.update(zip(new, range(start, start + len(new)), strict=True))
        return self._values[list(map(self._rows.__getitem__, keys))]
