"""What to tell a user whose function JAX cannot trace."""

import contextlib
import os
import sysconfig
import traceback
from collections.abc import Iterator

from jax import errors

_NOT_THE_USERS = (os.path.dirname(os.path.dirname(__file__)), *sysconfig.get_paths().values())
_FIXED = "write it in the function, or bind it with functools.partial"
_ADVICE = {
    errors.TracerArrayConversionError: (
        "passes an argument to NumPy or SciPy: use jax.numpy and jax.scipy"
    ),
    errors.TracerBoolConversionError: (
        "branches on an argument: use jnp.where, jnp.maximum or jnp.minimum in place of if, max "
        "or min"
    ),
    errors.TracerIntegerConversionError: f"uses an argument as a length or an index: {_FIXED}",
    errors.NonConcreteBooleanIndexError: "selects by a mask of its arguments: use jnp.where",
    errors.ConcretizationTypeError: (
        "turns an argument into a Python number: use jax.numpy in place of math, float() and "
        "assignments to a NumPy array"
    ),
}
_NOTE = (
    "This came from {what}. Its arguments, known ones too, are JAX arrays whose values are hidden. "
    f"If a number sets a shape or an index, {_FIXED}."
)


def _users_line(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if frame.line and not frame.filename.startswith(_NOT_THE_USERS)
    ]
    return "".join(f"\n  {f.filename}, line {f.lineno}: {f.line}" for f in own[-1:])


@contextlib.contextmanager
def explaining(what: str) -> Iterator[None]:
    """Around a call of a user's function: JAX's errors become advice, with the line at fault."""
    try:
        yield
    except (TypeError, ValueError, IndexError) as error:
        for kind, advice in _ADVICE.items():
            if isinstance(error, kind) or isinstance(error.__cause__, kind):
                raise TypeError(f"{what} {advice}{_users_line(error)}") from None
        if not hasattr(error, "__notes__"):
            error.add_note(_NOTE.format(what=what))
        raise
