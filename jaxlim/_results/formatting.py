"""Numbers as a physicist would quote them, and texts as HTML."""

import decimal
import html
import math
from collections.abc import Iterable, Sequence


def quote(value: float, resolution: float) -> str:
    """``value`` down to the leading digit of ``resolution``, with at least two digits."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    magnitude = math.floor(math.log10(abs(value)))
    known = 0 < resolution < math.inf
    digits = min(max(magnitude - math.floor(math.log10(resolution)) + 1, 2), 15) if known else 4
    if -4 <= magnitude < max(digits, 6):
        return f"{value:.{max(digits - 1 - magnitude, 0)}f}"
    return f"{value:.{digits - 1}e}"


def percent(cl: float) -> str:
    """A confidence level, with enough digits to tell it from 100 %."""
    decimals = max(2, 1 - math.floor(math.log10(100 * min(cl, 1 - cl)))) if 0 < cl < 1 else 0
    return f"{round(100 * cl, decimals)!s} %".replace(".0 ", " ")


def pdg_place(error: float) -> int:
    """The power of ten of the last digit that the Particle Data Group's rule keeps of an error.

    Leading digits from 100 to 354 keep two digits, 355 to 949 one, and 950 to 999 become 1.0.
    """
    digits, exponent = f"{error:.11e}".split("e")
    return int(exponent) - (float(digits) < 3.55)


def rounded(values: Sequence[float], place: int) -> tuple[list[str], int]:
    """Numbers rounded to the same power of ten, and the power that is taken out of them all."""
    context = decimal.Context(prec=700, rounding=decimal.ROUND_HALF_UP)
    unit = decimal.Decimal(1).scaleb(place)
    numbers = [context.quantize(decimal.Decimal(repr(float(x))), unit) for x in values]
    size = max(x.adjusted() for x in numbers)
    power = size if size < -3 or (place > 0 and size > 3) else 0
    return [f"{context.scaleb(x, -power):zf}" for x in numbers], power


def with_errors(value: float, *errors: float) -> tuple[list[str], int]:
    """A value and its errors, `rounded` by the PDG's rule for the smallest error."""
    return rounded([value, *errors], pdg_place(min(error for error in errors if error > 0)))


def tagged(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
