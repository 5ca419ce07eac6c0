"""Unified, classical and CLs results, exact and from toys, against plain sums."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr, ndtri

import jaxlim as jl
from random_models import tail_sums
from random_models.generator import counts_scale, decades, units

CALLS = {
    "unified": (jl.unified, {}),
    "supremum": (jl.unified, {"nuisance": "supremum"}),
    "projection": (jl.unified, {"nuisance": "projection"}),
    "cls": (jl.cls, {}),
    "estimate": (jl.classical, {}),
} | {kind: (jl.classical, {"kind": kind}) for kind in ("central", "upper", "lower", "probability")}
ONE_DATUM = ["unified"] * 3 + ["central", "upper", "lower", "probability"]
ERRORS = 5


class Case(NamedTuple):
    """Values of the signal are in natural units: the parameter ``s`` is ``unit`` times as large."""

    model: jl.Model
    data: dict
    kind: str
    p: Callable  # From a value to the lowest and the highest p-value that is right.
    centre: float
    width: float
    bounds: tuple = (0.0, np.inf)
    unit: float = 1.0
    toys: float = 0.15  # How often they are asked for.
    intervals: float = 0.5
    scan: int = 40
    band: Callable | None = None  # The expected CLs at a value.


def _bounds(rng, centre, width, lowest=0.0):
    """Mostly the natural ones; else near the estimate, which they may cut off."""
    lower = max(centre + width * rng.normal(-1, 2), lowest) if rng.random() < 0.2 else lowest
    upper = max(lower, centre - width) + width * decades(rng, -0.3, 1)
    return lower, upper if rng.random() < 0.25 else np.inf


def _signal(bounds, unit):
    return jl.Parameter(lower=bounds[0] * unit, upper=bounds[1] * unit)


def _unimodal(function, **arguments):
    return jl.Model(function, **arguments).with_options(unimodal=True)


def _counting(s, signal, b):
    return {"n": jl.Poisson(s * signal + b)}


def counting(rng):
    b, unit = counts_scale(rng) * (rng.random() < 0.85), units(rng)
    n = 1.0 * rng.poisson(b + np.sqrt(b + 1) * rng.choice([0, 1, 3, 10]) * rng.exponential())
    kind, width = rng.choice([*ONE_DATUM, "cls", "cls"]), np.sqrt(n + 1)
    bounds = (0.0, np.inf) if kind == "cls" else _bounds(rng, n - b, width)
    model = _unimodal(_counting, s=_signal(bounds, unit), signal=1 / unit, b=b)

    def p(s):
        return tail_sums.one_count(kind, n, s + b, np.add(bounds, b))

    def band(s):
        counts = tail_sums.counts_around(b, b)
        counts = counts[tail_sums.poisson(counts, b).cumsum().searchsorted(ndtr(tail_sums.SIGMAS))]
        return np.array([tail_sums.one_count(kind, k, s + b, [b, np.inf])[0] for k in counts])

    scan = 40 if n < 1e5 else 4
    return Case(model, {"n": n}, kind, p, n - b, width, bounds, unit, scan=scan, band=band)


def _binomial(s, trials):
    return {"k": jl.Binomial(trials, s)}


def binomial(rng):
    trials, kind = np.ceil(3 * counts_scale(rng, 8.5)), rng.choice(ONE_DATUM)
    k = 1.0 * rng.binomial(int(trials), rng.choice([rng.random(), decades(rng, -9, 0)]))
    k = trials - k if rng.random() < 0.3 and trials < 1e6 else k
    model = _unimodal(_binomial, s=_signal((0, 1), 1), trials=trials)
    p = functools.partial(tail_sums.binomial, kind, k, trials)
    width = np.sqrt(k * (1 - k / trials) + 1) / trials
    return Case(model, {"k": k}, kind, p, k / trials, width, (0, 1), scan=40 if k < 1e5 else 4)


def _gaussian(s, offset, sigma):
    return {"x": jl.Normal(s + offset, sigma)}


def _gaussian_band(s):
    return np.array([tail_sums.gaussian("cls", x, s, (0, np.inf))[0] for x in tail_sums.SIGMAS])


def gaussian(rng):
    x, unit, kind = rng.normal(1, 3), units(rng), rng.choice([*ONE_DATUM, "cls"])
    bounds = (0.0, np.inf) if kind == "cls" else _bounds(rng, x, 1, rng.choice([0, -np.inf]))
    offset = unit * rng.choice([0, decades(rng, 0, 5)])
    model = _unimodal(_gaussian, s=_signal(bounds, unit), offset=offset, sigma=unit)
    p = functools.partial(tail_sums.gaussian, kind, x, allowed=bounds)
    return Case(model, {"x": x * unit + offset}, kind, p, x, 1, bounds, unit, band=_gaussian_band)


def _kinked(s, knee, slope, b):
    return {"n": jl.Poisson(b + jnp.minimum(s, knee) + slope * jnp.maximum(s - knee, 0))}


def kink(rng):
    b, slope, kind = decades(rng, -1, 3), decades(rng, -1, 1), rng.choice(ONE_DATUM)
    knee = np.sqrt(b + 1) * decades(rng, -0.5, 0.7)
    n = 1.0 * rng.poisson(b + knee * rng.uniform(0, 2))
    model = _unimodal(_kinked, s=jl.Parameter(lower=0), knee=knee, slope=slope, b=b)

    def p(s):
        return tail_sums.one_count(
            kind, n, b + min(s, knee) + slope * max(s - knee, 0), [b, np.inf]
        )

    centre = min(n - b, knee) + max(n - b - knee, 0) / slope
    return Case(model, {"n": n}, kind, p, centre, np.sqrt(n + 1) / max(slope, 1))


def _waves(s, height, b):
    return {"n": jl.Poisson(b + height * jnp.sin(s) ** 2)}


def several_maxima(rng):
    b, upper = decades(rng, -1, 2), rng.uniform(2, 9)
    height, kind = np.sqrt(b + 1) * decades(rng, 0.3, 1.3), rng.choice(["unified", "probability"])
    n = 1.0 * rng.poisson(b + height * rng.random())
    model = jl.Model(_waves, s=_signal((0, upper), 1), height=height, b=b)

    def p(s):
        return tail_sums.one_count(kind, n, b + height * np.sin(s) ** 2, [b, b + height])

    return Case(model, {"n": n}, kind, p, upper / 2, upper / 8, (0, upper), scan=150)


def few_bins(rng):
    shape, b, unit = decades(rng, -1, 0, 2), decades(rng, -1.5, 1.3, 2), units(rng)
    b[0] *= rng.random() < 0.9
    width = np.sum(shape**2 / (1 + b)) ** -0.5
    n = 1.0 * rng.poisson(b + shape * width * rng.choice([0, 1, 3]) * rng.random())
    kind = rng.choice(["unified", "unified", "probability", "cls"])
    centre = max(n.sum() - b.sum(), 0) / shape.sum()
    upper = centre + width * rng.uniform(1, 8 if rng.random() < 0.3 else 20)
    model = _unimodal(_counting, s=_signal((0, upper), unit), signal=shape / unit, b=b)
    p = functools.partial(tail_sums.Bins(n, shape, b, upper, upper).p, kind)
    return Case(model, {"n": n}, kind, p, centre, width, (0, upper), unit, intervals=0.3)


def _on_off(s, b, signal, background, tau):
    b = background * jnp.sum(b)
    return {"on": jl.Poisson(s * signal + b), "off": jl.auxiliary(jl.Poisson(tau * b))}


def on_off(rng, kinds, scales, parts=(), **shares):
    """With several ``parts`` of the background, only their sum is measured."""
    tau, unit, kind = decades(rng, -0.5, 0.7), units(rng), rng.choice(kinds)
    b = decades(rng, *scales) / max(tau, 1)
    width = np.sqrt(1 + b + b / tau)
    on, off = 1.0 * rng.poisson([b + width * rng.choice([0, 1, 3]) * rng.random(), tau * b])
    free = {
        "s": jl.Parameter(lower=0),
        "b": jl.Parameter(np.ones(parts) if parts else None, lower=0),
    }
    known = {"signal": 1 / unit, "background": 1.0 if parts else units(rng), "tau": tau}
    sums, centre = tail_sums.OnOff(on, off, tau), on - off / tau
    p, band, width = functools.partial(sums.p, kind), sums.band, np.sqrt(1 + on + off / tau**2)
    if b > 1e5:  # The Gaussian limit is then far closer than the toys' error.

        def p(s):
            return tail_sums.gaussian(kind, centre / width, s / width, (0, np.inf))

        def band(s):
            return _gaussian_band(s / width)

    model, data = _unimodal(_on_off, **free, **known), {"on": on, "off": off}
    return Case(model, data, kind, p, centre, width, unit=unit, band=band, **shares)


def _correlated(s, shifts, slopes, sigma):
    mean = s + slopes @ shifts
    return {"x": jl.Normal(mean, sigma), "measured": jl.auxiliary(jl.Normal(shifts, 1.0))}


def correlated(rng):
    """Gaussian nuisance parameters that can make up all but 1e-8 of the variance."""
    kind = rng.choice(["unified"] * 5 + ["estimate"] * 3 + ["cls", "supremum"])
    x, unit, slopes = rng.normal(1, 2), units(rng), rng.normal(size=3) * decades(rng, -1, 4)
    sigma, measured = unit / np.sqrt(1 + slopes @ slopes), rng.normal(size=3)
    bounds = (0.0, np.inf) if kind == "cls" else _bounds(rng, x, 1, rng.choice([0, -np.inf]))
    free = {"s": _signal(bounds, unit), "shifts": jl.Parameter(np.zeros(3))}
    model = _unimodal(_correlated, **free, slopes=slopes * sigma, sigma=sigma)
    data = {"x": x * unit + sigma * slopes @ measured, "measured": measured}

    def p(s):
        if kind == "supremum":
            return (tail_sums.gaussian("unified", x, s, bounds) / 0.99).clip(max=1)
        return tail_sums.gaussian(kind, x, s, bounds)

    intervals = 0.1 if kind in ("cls", "supremum") else 0.5
    return Case(model, data, kind, p, x, 1, bounds, unit, 1, intervals, band=_gaussian_band)


def _anywhere(s, place):
    return {"x": jl.Normal(s * (np.arange(8) == place), 1.0)}


def peak_anywhere(rng):
    """A test of no signal, where a signal could be in any of eight channels."""
    x = rng.normal(size=8) + rng.uniform(0, 5) * (np.arange(8) == rng.integers(8))
    model = jl.Model(_anywhere, s=jl.Parameter(lower=0), place=jl.Parameter(choices=np.arange(8)))
    p = np.full(2, -np.expm1(8 * np.log1p(-ndtr(-x.max()))) if x.max() > 0 else 1.0)
    return Case(model, {"x": x}, "unified", lambda s: p, 0, 0, intervals=0)


def two_backgrounds(s, b, tau):
    return {"on": jl.Poisson(s + b.sum()), "off": jl.Poisson(tau * b)}


def searched(rng):
    """The largest p-value over one background, or now and then over two."""
    if rng.random() < 0.9:
        return on_off(rng, ["supremum", "projection"], (-0.5, 1), intervals=0.06, scan=6)
    tau, seen = decades(rng, 0, 0.5, 2), 1.0 * rng.poisson([2, 1, 1])
    free = {"s": jl.Parameter(lower=0), "b": jl.Parameter(np.ones(2), lower=0)}
    model, data = _unimodal(two_backgrounds, **free, tau=tau), {"on": seen[0], "off": seen[1:]}
    p = functools.partial(tail_sums.two_backgrounds, rng, seen, tau)
    return Case(model, data, "projection", p, seen[0], 1.0, intervals=0)


def _is_right_pvalue(case, result, value):
    low, high = case.p(value)
    slack = ERRORS * result.error + 1e-5 * high + 1e-150
    is_right = low - slack <= result.value <= high + slack
    if case.kind == "cls" and case.band:
        wanted = case.band(value)
        slack = ERRORS * result.expected_error + 1e-4 * wanted
        is_right &= (abs(result.expected - wanted) <= slack).all()
    return is_right


def _is_right_end(case, p, alpha, end, error, side):
    """Some value within its error is accepted, and a few just beyond that are not."""
    if not np.isfinite(end):
        return end == case.bounds[side > 0] and p(case.centre + 10 * side * case.width)[1] > alpha
    slack = ERRORS * error + 1e-6 * case.width
    near = end - side * slack * np.append([1, 0.01, 0.1], np.linspace(-1, 1, 40))
    beyond = end + side * (slack + case.width * np.array([0, 0.003, 0.03, 0.1]))
    beyond = beyond[(beyond >= case.bounds[0]) & (beyond <= case.bounds[1])]
    is_reached = any(p(value)[1] > alpha for value in near.clip(*case.bounds))
    return is_reached and all(p(value)[0] <= alpha for value in beyond)


def _is_right_interval(case, result, alpha, rng):
    pieces, errors = result.pieces.reshape(-1, 2) / case.unit, result.error / case.unit
    centre = np.clip(case.centre, *case.bounds)
    values = (centre + case.width * rng.uniform(-5, 5, case.scan)).clip(*case.bounds)
    if result.empty:
        return all(case.p(value)[0] <= alpha * (1.3 if result.toys else 1) for value in values)
    ends = pieces.ravel()
    checks = [(case.p, *end) for end in zip(ends[[0, -1]], errors, (-1, 1), strict=True)]
    if case.kind == "cls" and case.band:
        k = rng.integers(5)
        end, error = result.expected[k] / case.unit, result.expected_error[k] / case.unit
        checks.append((lambda value: case.band(value)[[k, k]], end, error, 1))
    for value in np.unique(values):
        is_inside = ((pieces[:, 0] <= value) & (value <= pieces[:, 1])).any()
        is_clear = abs(ends - value).min() > ERRORS * errors.max() + 1e-4 * case.width
        # Toys quote no error for a gap.
        if is_clear and not (result.toys and ends[0] < value < ends[-1]):
            low, high = case.p(value)
            if high <= alpha if is_inside else low > alpha:
                return False
    return all(_is_right_end(case, p, alpha, *end) for p, *end in checks)


def question(family, seed):
    """A case, its call, and the judge of that call's result."""
    rng = np.random.default_rng(seed)
    case = family(rng)
    module, options = CALLS[case.kind]
    if rng.random() < case.toys:
        options = options | {"toys": ["auto", 5000, 20_000][rng.integers(3)], "seed": seed}
    if rng.random() < case.intervals:
        cl = rng.choice([0.6827, 0.9, 0.95, rng.uniform(0.3, 0.99), 1 - decades(rng, -6.3, -2)])
        if case.kind == "cls":  # Below a half, a limit rests on the point mass at a statistic of 0.
            cl, options = max(cl, 0.6), options | {"rtol": 0.03}
        call = functools.partial(module.interval, case.model, case.data, "s", cl=cl, **options)
        return case, call, lambda result: _is_right_interval(case, result, 1 - cl, rng)
    distance = rng.choice([-1, 1, 1]) * ndtri(decades(rng, -7, 0) ** rng.random() / 2)
    value = np.clip(np.clip(case.centre, *case.bounds) - distance * case.width, *case.bounds)
    if case.kind == "cls":
        value = min(max(value, 0.1 * case.width), case.bounds[1])
    point = {"s": value * case.unit}
    call = functools.partial(module.pvalue, case.model, case.data, point, **options)
    return case, call, lambda result: _is_right_pvalue(case, result, value)


def check(family, seed):
    _, call, is_right = question(family, seed)
    try:
        result = call()
    except ValueError:
        return "flagged"
    with np.errstate(all="ignore"):
        return "flagged" if not result.ok else "right" if is_right(result) else "wrong"


_WITH_NUISANCE = ["unified"] * 4 + ["estimate", "cls"]
GENERATORS = {
    "counting": counting,
    "binomial": binomial,
    "gaussian": gaussian,
    "kink": kink,
    "several maxima": several_maxima,
    "few bins": few_bins,
    "on/off": functools.partial(on_off, kinds=_WITH_NUISANCE, scales=(-1, 1.7), intervals=0.3),
    "large on/off": functools.partial(on_off, kinds=_WITH_NUISANCE, scales=(6.5, 9), toys=1),
    "flat direction": functools.partial(
        on_off, kinds=["unified"], scales=(-1, 1), parts=(2,), intervals=0.2
    ),
    "correlated": correlated,
    "peak anywhere": peak_anywhere,
    "supremum and projection": searched,
}
FAMILIES = {name: functools.partial(check, family) for name, family in GENERATORS.items()}
