"""When to run code that was compiled in haste.

A draft compiles three times as fast as optimised code, and runs a few times slower. It serves a
function until that has done about a second's work. The two round differently in the last digit,
so nothing whose toys or checkpoints must recur exactly runs as a draft.
"""

import collections
import contextlib
from collections.abc import Hashable, Iterator
from contextvars import ContextVar

from jaxlim._run.loops import current_job
from jaxlim._run.threads import in_task

_MOST_WORK = 1_000_000  # In elements of a function's largest array.
_WORK_PER_ITEM = 20
_LARGEST_ARRAY = _MOST_ITEMS = 4096  # Of one call.

_is_allowed = ContextVar("drafts_are_allowed", default=False)
_work: collections.Counter[int] = collections.Counter()


@contextlib.contextmanager
def allowing_drafts() -> Iterator[None]:
    token = _is_allowed.set(current_job.get() is None and not in_task())
    try:
        yield
    finally:
        _is_allowed.reset(token)


def is_draft_enough(key: Hashable, count: int, elements: int) -> bool:
    """For ``count`` more items of the function that ``key`` stands for."""
    is_eligible = _is_allowed.get() and elements <= _LARGEST_ARRAY and count <= _MOST_ITEMS
    work = count * (elements + _WORK_PER_ITEM)
    # The hash keeps no model alive. A collision would cost only time.
    _work[hashed := hash(key)] += work if is_eligible else _MOST_WORK
    return _work[hashed] < _MOST_WORK
