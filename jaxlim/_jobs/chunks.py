"""The saved outputs of a loop's spans."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxlim._jobs.digests import is_ours
from jaxlim._storage.codec import DAMAGE, Decoder, Encoder, is_record, pack, unpack
from jaxlim._storage.files import MOST_NPZ_BYTES, read_limited


def _kind_of(cls: type) -> str:
    kind = f"{cls.__module__}:{cls.__qualname__}"
    if _found(kind) is not cls:
        raise TypeError(f"a {cls.__name__} cannot be stored")
    return kind


def _found(kind: str) -> type | None:
    """Among the records of those of this library's modules that are already imported."""
    module, _, name = kind.partition(":")
    cls = vars(sys.modules[module]).get(name) if is_ours(module) and module in sys.modules else None
    return cls if isinstance(cls, type) and is_record(cls) and is_ours(cls.__module__) else None


class Parcel:
    """Outputs of consecutive spans, copied as they come, since their user may change them."""

    def __init__(self, first: int) -> None:
        self.first, self.outputs = first, list[Any]()
        self.numbers = bytearray()

    def add(self, output: Any) -> None:
        """Raises TypeError for an output that holds more than data."""
        encode, places = Encoder(_kind_of, -1, plain_scalars=False), {}
        tree = encode(output)
        # One member of the archive for each small array would cost more than most spans do.
        for name, array in encode.arrays.items():
            # The order of the axes in memory is kept, since the rounding of sums depends on it.
            order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
            stored, back = array.transpose(order), np.argsort(order).tolist()
            places[name] = array.dtype.str, stored.shape, len(self.numbers), back
            self.numbers += stored.tobytes()
        self.outputs.append((tree, places))

    def packed(self, name: str) -> bytes:
        text = json.dumps({"name": name, "outputs": self.outputs}).encode()
        parts: dict[str, Any] = {"json": text, "numbers": self.numbers}
        return pack({key: np.frombuffer(part, np.uint8) for key, part in parts.items()})


def _outputs(entries: list[Any], numbers: np.ndarray) -> Iterator[Any]:
    for tree, places in entries:
        arrays = {}
        for name, (dtype, shape, start, axes) in places.items():
            flat = np.frombuffer(numbers.data, dtype, math.prod(shape), start).copy()
            arrays[name] = flat.reshape(shape).transpose(axes)
        yield Decoder(_found, arrays, plain_scalars=False)(tree)


def read_chunk(path: Path) -> list[Any]:
    """Nothing, if it is damaged: the archive has a checksum of each member."""
    try:
        members = unpack(read_limited(path, MOST_NPZ_BYTES))
        document = json.loads(members["json"].tobytes())
        is_its_own = document["name"] == f"{path.parent.name}/{path.name}"
        return list(_outputs(document["outputs"], members["numbers"])) if is_its_own else []
    except (OSError, NotImplementedError, *DAMAGE):
        return []
