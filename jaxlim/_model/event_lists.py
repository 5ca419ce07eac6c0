"""Lists of events as arrays of a few sizes, in which rows of NaN follow the last event."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxlim._arrays import Numeric, as_float, is_traced, namespace, require

MOST_EVENTS = 30_000_000
_SMALLEST_CLASS = 64


class PaddedEvents(NamedTuple):
    """A list of events with a fixed shape, for ``jit`` and ``vmap``: the first ``count`` rows.

    >>> jl.PaddedEvents(np.array([0.3, 0.8, 0.0, 0.0]), 2).count
    2
    """

    values: Numeric
    count: Numeric


def size_class(count: float) -> int:
    """The length of the array that holds this many events."""
    if count > MOST_EVENTS:
        raise ValueError(f"a list can have at most {MOST_EVENTS:,} events, not {count:,.0f}")
    return max(1 << (math.ceil(count) - 1).bit_length(), _SMALLEST_CLASS)


def roomy_size_class(count: int) -> int:
    """With room for most toys that resemble the data, so that they share the compiled code."""
    return size_class(max(min(count + 4 * math.sqrt(count) + 8, MOST_EVENTS), count))


def padded(values: Numeric, length: int, axis: int) -> Numeric:
    widths = [(0, (length - values.shape[axis]) * (i == axis)) for i in range(values.ndim)]
    return namespace(values).pad(values, widths, constant_values=np.nan)


def aligned(*sets: Mapping[str, Numeric]) -> list[dict[str, Numeric]]:
    """Batches of one model's data sets, with their lists of events padded to the same length."""

    def widened(key: str, values: Numeric) -> Numeric:
        if len({each[key].shape[1:] for each in sets}) == 1:
            return values
        return padded(values, max(each[key].shape[1] for each in sets), 1)

    return [{key: widened(key, values) for key, values in each.items()} for each in sets]


def _as_rows(given: Any, name: str, partitions: int, axis: int) -> Numeric:
    """The events along ``axis``, with none marked as padding by accident."""
    is_padded = isinstance(given, PaddedEvents)
    values = as_float(given.values if is_padded else given, name)
    row = (2,) * bool(partitions)
    if values.shape[axis:] == (0,):
        values = values.reshape(*values.shape, *row)
    if values.ndim <= axis or values.shape[axis + 1 :] != row:
        what = f"rows (value, partition), as the model has {partitions} partitions"
        raise ValueError(
            f"{name} has shape {values.shape[axis:]}, but must be a list of "
            + (what if partitions else "numbers (for many data sets, pass batch=True)")
        )
    count = as_float(given.count, f"the count of {name}") if is_padded else values.shape[axis]
    if is_padded and count.shape != values.shape[:axis]:
        raise ValueError(f"{name} needs one count for each list of events")
    xp = namespace(values, count)
    fits = (count >= 0) & (count <= values.shape[axis]) & (count == xp.round(count))
    if not axis:
        require(fits, count, f"the count of {name}", f"its array holds 0 to {len(values)} events")
        if not is_traced(values, count):
            values = values[: int(count)]
            require(np.isfinite(values), values, name, "events must be finite numbers")
            return values
    number = np.arange(values.shape[axis]).reshape(-1, *[1] * len(row))
    count, fits = (xp.reshape(a, np.shape(a) + (1,) * number.ndim) for a in (count, fits))
    # No model can produce an infinite event, so a bad list fails.
    values = xp.where(xp.isnan(values), xp.inf, values)
    return xp.where(fits, xp.where(number < count, values, xp.nan), xp.inf)


def prepare_events(given: Any, name: str, partitions: int, batch: bool) -> Numeric:
    """A user's list, or batch of lists, as a padded array."""
    is_ragged = isinstance(given, Sequence) or getattr(given, "dtype", None) == np.dtype(object)
    if not batch or not is_ragged or isinstance(given, PaddedEvents):
        rows = _as_rows(given, name, partitions, int(batch))
        length = rows.shape[int(batch)]
        has_room = isinstance(given, PaddedEvents) and (batch or is_traced(rows))
        return padded(rows, (size_class if has_room else roomy_size_class)(length), int(batch))
    lists = [as_float(each, f"{name}[{i}]") for i, each in enumerate(given)]
    if not lists or not all(each.ndim for each in lists):
        raise ValueError(f"with batch=True, {name} must hold one list of events for each data set")
    length = roomy_size_class(max(map(len, lists)))
    parts = [_as_rows(each[None], f"{name}[{i}]", partitions, 1) for i, each in enumerate(lists)]
    return namespace(parts).concatenate([padded(each, length, 1) for each in parts])


def check_events(rows: np.ndarray, name: str, window: np.ndarray, partitions: int) -> None:
    """Raise for a bad window, or for an event of one concrete list that cannot occur."""
    check_window(window)
    x = rows[:, 0] if partitions else rows
    inside = np.isnan(x)
    for low, high in window:
        inside |= (x >= low) & (x <= high)
    ranges = ", ".join(f"({low:g}, {high:g})" for low, high in window)
    require(inside, x, name, f"events must lie in the window {ranges}")
    if partitions:
        known = np.isin(rows[:, 1], np.arange(partitions)) | np.isnan(x)
        rule = f"it must be a whole number from 0 to {partitions - 1}"
        require(known, rows[:, 1], f"the partition of {name}", rule)


def is_ordered(window: Numeric) -> Numeric:
    return (window[:, 0] < window[:, 1]).all() & (window[:-1, 1] <= window[1:, 0]).all()


def check_window(window: Numeric) -> None:
    if not is_traced(window) and not is_ordered(window):
        raise ValueError(
            f"the window {window.tolist()} needs low < high, and ranges in rising order that do "
            "not overlap"
        )
