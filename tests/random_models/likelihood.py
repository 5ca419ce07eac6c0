"""Fits, profile intervals and tests, and asymptotic CLs, against the NumPy likelihoods."""

import dataclasses
import functools
import itertools
import zlib

import jax
import numpy as np
from scipy import special

import jaxlim as jl
from random_models.generator import KINDS, decades

TOLERANCE = 1e-4  # In standard deviations.
SIGMAS = np.arange(-2, 3)


def level(rng, least=0.05):
    return rng.choice([rng.uniform(least, 0.99), 0.9, 0.95, 1 - decades(rng, -7, -2)])


def direct(method, case, *inputs):
    return method(case.model, case.data, *inputs)


_batched = functools.cache(jl.batch)


def batched(method, case, *inputs):
    """Traced whole, as under jit, with no second try on the host."""
    arguments = jax.tree.map(lambda a: np.asarray(a)[None], (case.model, case.data, *inputs))
    return jax.tree.map(lambda a: a[0], _batched(method)(*arguments))


def _poi(model):
    return model.layout.names[0]


def _root(case, deviance):
    return np.sqrt((deviance - case.least).clip(0))


def _is_the_set(result, case, excess, on_grid):
    """Whether the pieces are where ``excess``, in standard deviations, is negative."""
    pieces, bounds = np.asarray(result.pieces), [bound[0] for bound in case.model.box]
    ends = pieces[~np.isin(pieces, bounds)]
    inside = ((case.grid[:, None] >= pieces[:, 0]) & (case.grid[:, None] <= pieces[:, 1])).any(1)
    return (
        np.isfinite(ends).all()
        and (not ends.size or (abs(excess(ends)) < TOLERANCE).all())
        and not (np.where(inside, on_grid, -on_grid) > TOLERANCE).any()
    )


def fit(case, rng, call):
    result = call(jl.fit, case)
    if not result.ok:
        return None
    x, box = case.model.layout.pack(result.params), case.model.box
    error = result.errors[_poi(case.model)]
    return (
        ((x >= box.lower) & (x <= box.upper)).all()
        and abs(case.deviance(x, case.data) - case.least) < 1e-5
        and (case.error is None or abs(error / case.error - 1) < 1e-3)
    )


@functools.cache
def _interval(kind):
    return lambda model, data, cl: jl.profile.interval(model, data, _poi(model), cl=cl, kind=kind)


def interval(case, rng, call):
    sides = {"two-sided": 0, "upper": 1, "lower": -1}
    kind = str(rng.choice(list(sides), p=[0.7, 0.2, 0.1] if call is direct else [1, 0, 0]))
    side = sides[kind]
    cl = level(rng, 0.55 if side else 0.05)
    result, z = call(_interval(kind), case, cl), -special.ndtri((1 - cl) / (2 - abs(side)))
    if not result.ok:
        return None

    def excess(values, deviance=None):
        root = _root(case, case.profile(values) if deviance is None else deviance)
        return np.where(side * (values - result.estimate) < 0, 0, root) - z

    is_best = abs(case.profile([result.estimate])[0] - case.least) < 1e-5
    return is_best and _is_the_set(result, case, excess, excess(case.grid, case.on_grid))


def _tested_value(case, rng):
    return rng.choice(case.grid[case.on_grid <= max(case.least + 100, np.sort(case.on_grid)[2])])


def _pvalue(model, data, value):
    return jl.profile.pvalue(model, data, {_poi(model): value})


def pvalue(case, rng, call):
    value = _tested_value(case, rng)
    result, statistic = call(_pvalue, case, value), case.profile([value])[0] - case.least
    if not result.ok:
        return None
    share = 1 if value in [bound[0] for bound in case.model.box] else 2
    log_p = np.log(share) + special.log_ndtr(-np.sqrt(result.statistic))
    return np.isclose(result.statistic, statistic, 1e-6, 1e-5) and np.isclose(
        result.value, np.exp(log_p), 1e-9, 0
    )


def _cls_limit(model, data, cl):
    return jl.cls.interval(model, data, _poi(model), cl=cl, asymptotic=True)


def _cls_value(model, data, value):
    return jl.cls.pvalue(model, data, {_poi(model): value}, asymptotic=True)


def _log_cls(case, values, deviance, asimov_root):
    """Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727), equations 65 to 67."""
    z, a = np.where(values > case.estimate, _root(case, deviance), 0), asimov_root.clip(1e-7)
    z = np.where(z > a, (z**2 + a**2) / (2 * a), z)
    return special.log_ndtr(-z) - special.log_ndtr(a - z)


def _asimov_root(case):
    data = case.means(case.fitted(case.grid[:1], case.data)[0])
    return lambda values: np.sqrt(case.profile(values, data).clip(0))


def cls_limit(case, rng, call):
    cl = level(rng, 0.6)
    result, asimov_root = call(_cls_limit, case, cl), _asimov_root(case)
    if not result.ok:
        return None

    def excess(values, deviance, root):
        tail = _log_cls(case, values, deviance, root) - np.log(2)
        return special.ndtri((1 - cl) / 2) - special.ndtri_exp(tail)

    roots, expected = asimov_root(case.grid), np.asarray(result.expected)
    needed = SIGMAS - special.ndtri((1 - cl) * special.ndtr(SIGMAS))
    miss = asimov_root(expected.clip(None, case.grid[-1])) - needed
    is_open = expected == case.model.box.upper[0]
    beyond = case.grid[:, None] > expected
    return (
        (np.where(is_open, miss, abs(miss)) < TOLERANCE).all()
        and not (beyond & (roots[:, None] < needed - TOLERANCE)).any()
        and _is_the_set(
            result,
            case,
            lambda values: excess(values, case.profile(values), asimov_root(values)),
            excess(case.grid, case.on_grid, roots),
        )
    )


def cls_value(case, rng, call):
    value = np.array([_tested_value(case, rng)])
    result, root = call(_cls_value, case, value[0]), _asimov_root(case)(value)
    if not result.ok:
        return None
    expected = np.exp(special.log_ndtr(SIGMAS - root) - special.log_ndtr(SIGMAS))
    observed = np.exp(_log_cls(case, value, case.profile(value), root))
    return np.allclose([result.value, *result.expected], [*observed, *expected], 1e-3, 1e-300)


def _without_negative_signals(case):
    if case.model.box.lower[0] >= 0:
        return case
    name, upper = _poi(case.model), case.model.box.upper[0]
    model = case.model.replace(**{name: jl.Parameter(lower=0, upper=upper)})
    return dataclasses.replace(case, model=model, grid=np.append(0, case.grid[case.grid > 0]))


_NO_SIGNAL = ("negative signal", "unknown width", "laplace", "interference", "wave")
_CHECKS = {
    "fit": (fit,),
    "profile": (interval, interval, interval, pvalue),
    "cls": (cls_limit, cls_limit, cls_value),
}
# Each of these compiles a whole search.
_BATCHED = {
    "fit": ("negative signal", "efficiency", "laplace"),
    "profile": (
        "on-off",
        "8 bins",
        "efficiency, unimodal",
        "flat",
        "shape, kinked",
        "interference",
    ),
    "cls": ("on-off", "efficiency, unimodal"),
}


def draw(kind, method, seed):
    rng = np.random.default_rng([seed, zlib.crc32(f"{kind} {method}".encode())])
    case = KINDS[kind](rng)
    return _without_negative_signals(case) if method == "cls" else case, rng


@np.errstate(all="ignore")
def verdict(kind, method, call, seed):
    case, rng = draw(kind, method, seed)
    checks = _CHECKS[method]
    is_right = checks[seed % len(checks) if call is direct else 0](case, rng, call)
    if is_right is not None and not is_right:
        return "wrong"
    return "ill-posed" if not case.is_well_posed else "right" if is_right else "flagged"


def _minos(case, cl):
    """MINOS's ends, or None where it reports trouble. It needs coordinates of order 1."""
    from iminuit import Minuit

    best, box = case.fitted(np.array([case.estimate]), case.data)[0], case.model.box
    steps = np.geomspace(1e-30, 1e30, 121)
    moved = best + steps[:, None, None] * np.eye(len(best))
    unit = steps[(case.deviance(moved, case.data) > case.least + 1).argmax(0)]
    minuit = Minuit(lambda u: case.deviance(best + unit * u, case.data) - case.least, 0 * best)
    minuit.limits = np.transpose([(bound - best) / unit for bound in box])
    minuit.errors, minuit.errordef, minuit.tol = 1, 1, 1e-3
    if not minuit.migrad().valid or minuit.fmin.has_parameters_at_limit:
        return None
    ends = minuit.minos("x0", cl=cl).merrors["x0"]
    if not ends.is_valid or ends.at_lower_limit or ends.at_upper_limit:
        return None
    found = best[0] + unit[0] * np.array([ends.lower, ends.upper])
    # With strong correlations MINOS can call an end valid that is short of the level.
    is_level = np.allclose(case.profile(found) - case.least, special.chdtri(1, 1 - cl), 0.01)
    return found if is_level else None


@np.errstate(all="ignore")
def against_minos(kind, seed):
    """The seed's first case that MINOS solves, to MINOS's precision."""
    for attempt in itertools.count():
        case, rng = draw(kind, f"MINOS {attempt}", seed)
        cl = rng.uniform(0.5, 0.95)
        if case.is_well_posed and (ends := _minos(case, cl)) is not None:
            break
    result = direct(_interval("two-sided"), case, cl)
    agrees = np.allclose([result.lower, result.upper], ends, 0, 0.01 * np.ptp(ends))
    return "flagged" if not result.ok else "right" if agrees else "wrong"


FAMILIES = {
    f"{kind}: {method}": functools.partial(verdict, kind, method, direct)
    for kind in KINDS
    for method in _CHECKS
    if method != "cls" or kind not in _NO_SIGNAL
} | {
    f"{kind}: {method}, batched": functools.partial(verdict, kind, method, batched)
    for method, kinds in _BATCHED.items()
    for kind in kinds
}
FAMILIES |= {
    f"{kind}: MINOS": functools.partial(against_minos, kind)
    for kind in ("on-off", "efficiency", "correlated", "shape")
}
