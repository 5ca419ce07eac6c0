"""A result as LaTeX, which needs no package."""

import functools
import math
import re
from typing import Any

import numpy as np

from jaxlim._inference.calls import sigma
from jaxlim._options import checks_options
from jaxlim._results.average import Average
from jaxlim._results.cls import CLsLimit, CLsValue
from jaxlim._results.comparison import Comparison
from jaxlim._results.fits import Fit
from jaxlim._results.formatting import pdg_place, percent, rounded, with_errors
from jaxlim._results.interval import Interval
from jaxlim._results.posterior import Posterior
from jaxlim._results.pvalue import PValue
from jaxlim._results.sensitivity import Sensitivity
from jaxlim._results.status import Result, Status
from jaxlim.export._columns import columns_of

_GREEK = re.compile(
    "alpha|beta|epsilon|zeta|eta|iota|kappa|mu|nu|rho|tau|chi|[Gg]amma|[Dd]elta|[Tt]heta|[Ll]ambda"
    "|[Xx]i|[Pp]i|[Ss]igma|[Pp]hi|[Pp]si|[Oo]mega"
)
_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"\\text{word}{{}}" for sign, word in (_WORDS | {"|": "bar"}).items()}
)


def _text(text: str) -> str:
    return r"\textrm{" + re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).translate(_ESCAPES) + "}"


def _symbol(name: str) -> str:
    if _GREEK.fullmatch(name):
        return f"\\{name}"
    return name if re.fullmatch("[A-Za-z]", name) else _text(name)


def _scaled(text: str, power: int) -> str:
    return rf"{text} \times 10^{{{power}}}" if power else text


def _number(value: float, scale: float) -> str:
    """With one digit more than the PDG's rule keeps of ``scale``, and at least two."""
    if value == 0 or not math.isfinite(value):
        return {0: "0", math.inf: r"\infty", -math.inf: r"-\infty"}[value]
    scale = scale if 0 < scale < math.inf else abs(value)
    place = min(pdg_place(scale), math.floor(math.log10(abs(value)))) - 1
    (text,), power = rounded([value], place)
    return _scaled(text, power)


def _measurement(value: float, minus: float, plus: float, unit: str) -> str:
    if not 0 < minus + plus < math.inf:
        digits, _, exponent = f"{value:.6g}".partition("e")
        text = _scaled(digits, int(exponent or 0)).replace("inf", r"\infty")
        return text + r" \pm \infty" * int(minus + plus > 0) + unit
    (middle, down, up), power = with_errors(value, minus, plus)
    text = rf"{middle} \pm {up}" if down == up else f"{middle}^{{+{up}}}_{{-{down}}}"
    return _scaled(f"({text})" if power or (unit and down == up) else text, power) + unit


def _level(cl: float) -> str:
    return percent(float(cl)).replace(" %", r"\,\%") + " CL"


@functools.singledispatch
def _form(result: Any, symbol: str | None, unit: str) -> str:
    raise TypeError(
        f"a {type(result).__name__} has no one-line form: use jl.export.to_pandas for a table"
    )


@_form.register
def _interval(result: Interval, symbol: str | None, unit: str) -> str:
    symbol, level = symbol or _symbol(result.poi), _level(result.cl)
    if result.empty:
        return f"no value of ${symbol}$ is accepted at {level}"
    lower, upper, best = float(result.lower), float(result.upper), float(result.estimate)
    has_lower = math.isfinite(lower) and Status.LOWER_ON_BOUND not in result.status
    has_upper = math.isfinite(upper) and Status.UPPER_ON_BOUND not in result.status
    pieces = result.pieces.tolist()
    if len(pieces) > 1 or not (has_lower or has_upper):
        ranges = (
            f"{'[('[math.isinf(a)]}{_number(a, (b - a) / 2)}, {_number(b, (b - a) / 2)}"
            f"{'])'[math.isinf(b)]}"
            for a, b in pieces
        )
        union = r" \cup ".join(ranges)
        return rf"${symbol} \in {union}{unit}$ at {level}"
    if has_lower and has_upper:
        if abs(result.cl - sigma(1)) < 1e-3 and lower < best < upper:
            return f"${symbol} = {_measurement(best, best - lower, upper - best, unit)}$"
        low, high = (_number(end, (upper - lower) / 2) for end in (lower, upper))
        return f"${low} < {symbol} < {high}{unit}$ at {level}"
    end, sign = (upper, "<") if has_upper else (lower, ">")
    scale = upper - lower if math.isfinite(upper - lower) else abs(end - best)
    return f"${symbol} {sign} {_number(end, min(scale, abs(end)))}{unit}$ at {level}"


def _expected(result: CLsLimit | Sensitivity, unit: str) -> str:
    """The median, with the one-sigma band."""
    low, median, high = map(float, result.expected[1:4])
    if math.isfinite(high - low) and high > low:
        return _measurement(median, median - low, high - median, unit)
    return _number(median, math.inf) + unit


@_form.register
def _cls_limit(result: CLsLimit, symbol: str | None, unit: str) -> str:
    return f"{_interval(result, symbol, unit)} (expected ${_expected(result, unit)}$)"


@_form.register
def _sensitivity(result: Sensitivity, symbol: str | None, unit: str) -> str:
    return f"${symbol + ' = ' if symbol else ''}{_expected(result, unit)}$"


def _probability(result: PValue) -> str:
    if result.error:
        return _measurement(result.value, result.error, result.error, "")
    if result.value > 1e-300 or not math.isfinite(result.log_value):
        return _number(result.value, math.inf)
    return f"10^{{{result.log_value / math.log(10):.1f}}}"


@_form.register
def _pvalue(result: PValue, symbol: str | None, unit: str) -> str:
    size = f"{result.sigma:z.1f}" if math.isfinite(result.sigma) else _number(result.sigma, 0)
    return rf"${symbol or 'p'} = {_probability(result)}$ (${size}\,\sigma$)"


@_form.register
def _cls_value(result: CLsValue, symbol: str | None, unit: str) -> str:
    if result.symbol != "CLs":
        return _pvalue(result, symbol, unit)
    symbol = symbol or r"\mathrm{CL}_s"
    return f"${symbol} = {_probability(result)}$"


@_form.register
def _average(result: Average, symbol: str | None, unit: str) -> str:
    left = f"{symbol} = " if symbol else ""
    return f"${left}{_measurement(result.value, result.minus, result.plus, unit)}$"


@_form.register
def _posterior(result: Posterior, symbol: str | None, unit: str) -> str:
    low, median, high = result.quantile(0.5 + 0.5 * sigma(1) * np.array([-1, 0, 1]))
    text = _measurement(median, median - low, high - median, unit)
    return f"${symbol or _symbol(result.poi)} = {text}$"


@_form.register
def _fit(result: Fit, symbol: str | None, unit: str) -> str:
    if len(result.names) > 1 and (symbol or unit):
        raise ValueError("symbol= and unit= are for one parameter, but this fit has several")
    rows = zip(result.names, *columns_of(result).values.values(), strict=True)
    return ", ".join(
        f"${symbol or _symbol(name)} = {_measurement(value, error, error, unit)}$"
        + " (fixed)" * int(error == 0)
        for name, value, error in rows
    )


@_form.register
def _comparison(result: Comparison, symbol: str | None, unit: str) -> str:
    rows = [
        rf"{_text(name)} & {_form(each, symbol, unit) if each.ok else 'failed'} \\"
        for name, each in result.intervals.items()
    ]
    return "\n".join([r"\begin{tabular}{ll}", *rows, r"\end{tabular}"])


@checks_options
def to_latex(result: Result, *, symbol: str | None = None, unit: str = "") -> str:
    r"""The result for a paper, rounded by the Particle Data Group's rule.

    Names and ``unit`` are escaped. ``symbol`` is LaTeX of your own, in place of the name.

    >>> print(jl.export.to_latex(jl.combine([0.827], [0.119]), symbol=r"\Gamma", unit="MeV"))
    $\Gamma = (0.83 \pm 0.12)\,\textrm{MeV}$
    >>> print(jl.export.to_latex(jl.unified.poisson(0, 3, cl=0.9)))
    $s < 1.08$ at 90\,\% CL
    """
    if isinstance(result, Result) and not isinstance(result, Comparison):
        if not result.is_single:
            raise TypeError("LaTeX is for one concrete result: use jl.export.to_pandas for a batch")
        if not result.ok:
            raise ValueError(f"this result failed. {' '.join(result.status.describe())}")
    return _form(result, symbol, rf"\,{_text(unit)}" if unit else "")
