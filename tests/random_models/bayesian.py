"""Random posteriors against closed forms and brute-force quadrature."""

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, special, stats

import jaxlim as jl

from . import averaged
from .posterior_reference import Reference, cells, poisson_log

KINDS = ("shortest", "central", "upper", "lower", "symmetric", "ratio", "posterior")
POSITIVE = jl.Parameter(lower=0)


class Case(NamedTuple):
    """The parameter of interest is ``s``."""

    model: jl.Model
    data: dict
    reference: Reference | None  # None if the posterior is improper.
    priors: dict | None = None
    has_moments: bool = True
    may_be_cut: bool = False  # Strictly improper: the reference is cut, and a flag is right too.


def spread(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def level(rng):
    common = rng.choice([0.6827, 0.9, 0.95, 0.99, jl.sigma(3), jl.sigma(5)])
    rare = rng.uniform(0.02, 0.99), 1 - spread(rng, 1e-12, 1e-2)
    return float(rng.choice([common, *rare], p=[0.5, 0.3, 0.2]))


def count(rng, most=1e9):
    return float(rng.integers(0, 8) if rng.random() < 0.5 else np.floor(spread(rng, 1, most)))


def judged(make, kinds=KINDS, batch=False):
    def check(seed):
        rng = np.random.default_rng(seed)
        case, kind, cl = make(rng), str(rng.choice(kinds)), level(rng)
        is_plain = case.reference is not None and not case.may_be_cut
        if (kind == "ratio" and ("s" in (case.priors or ()) or not is_plain)) or (
            kind in ("symmetric", "posterior") and not (case.has_moments and is_plain)
        ):
            kind = "central"
        options = {"priors": case.priors}
        if kind == "ratio":
            options["delta"] = cl = 0.5 * stats.chi2.isf(1 - cl, 1)
        elif kind != "posterior":
            options |= {"cl": cl, "kind": kind}
        call = jl.bayesian.posterior if kind == "posterior" else jl.bayesian.interval
        try:
            if batch:
                data = {key: np.array([value]) for key, value in case.data.items()}
                found = first_row(call(case.model, data, "s", batch=True, **options))
            else:
                found = call(case.model, case.data, "s", **options)
        except ValueError:
            found = None
        check.last = case, kind, cl, found
        if found is None or not found.ok:
            return "flagged" if is_plain else "ill-posed"
        if case.reference is None:
            return "wrong"
        if kind == "posterior":
            is_right = case.reference.agrees_with_posterior(found, rng.uniform(0.01, 0.99))
        else:
            is_right = case.reference.agrees(found, kind, cl, 1e-3 if is_plain else 1e-2)
        return "right" if is_right else "wrong"

    return check


def first_row(batch):
    return jax.tree.map(lambda values: values[0], batch)


def any_prior(rng, centre, width, flat=0.5, forms=3):
    """A proper prior for a positive parameter, or none; its log-density; and its peaks."""
    place = max(centre + width * rng.normal(0, 3), width * spread(rng, 0.01, 3))
    size = width * spread(rng, 0.03, 30)
    if rng.random() < flat:
        return None, lambda s: 0.0, []
    log_width = min(size / place, 2.0)
    prior, exact = [
        (jl.LogNormal(place, log_width), stats.lognorm(log_width, scale=place)),
        (jl.Normal(place, size), stats.norm(place, size)),
        (jl.Exponential(1 / (place + size)), stats.expon(scale=place + size)),
    ][rng.integers(forms)]
    size = min(size, place * log_width)
    between = (centre / width**2 + place / size**2) / (width**-2 + size**-2)
    return {"s": prior}, exact.logpdf, [(place, size), (between, min(width, size))]


def _counting(s, signal, b):
    return {"n": jl.Poisson(signal * s + b)}


def _count_with_background(rng):
    n = count(rng)
    near = max(n + rng.normal(0, 3) * (n + 1) ** 0.5, 0)
    b = rng.choice([0, spread(rng, 1e-3, 30), near, spread(rng, 1, 1e9)], p=[0.2, 0.3, 0.4, 0.1])
    signal = spread(rng, 1e-20, 1e20) if rng.random() < 0.3 else 1.0
    width = min((n + 1) ** 0.5, b / (b - n) if b > n else np.inf)
    model = jl.Model(_counting, s=POSITIVE, signal=signal, b=b)

    def likelihood(s):
        if b > n + 1:
            return special.xlog1py(n, signal * s / b) - signal * s
        return poisson_log(n, signal * s + b)

    return model, {"n": n}, likelihood, (max(n - b, 0) / signal, width / signal)


def counting(rng, flat=0.5):
    model, data, likelihood, peak = _count_with_background(rng)
    priors, prior, peaks = any_prior(rng, *peak, flat)
    return Case(
        model, data, Reference(lambda s: likelihood(s) + prior(s), [peak, *peaks], 0), priors
    )


def counting_rules(rng):
    """Jeffreys' prior and 1/s."""
    model, data, likelihood, peak = _count_with_background(rng)
    b, signal = (float(model.constants[name]) for name in ("b", "signal"))
    if rng.random() < 0.5:
        exact = Reference(
            lambda s: likelihood(s) - 0.5 * np.log(signal * s + b), [peak], 0, depth=90
        )
        return Case(model, data, exact, {"s": "jeffreys"})
    priors, is_proper = {"s": "inverse"}, b == 0 and data["n"] > 0
    if b == 0 and not is_proper:
        return Case(model, data, None, priors)
    lowest = 0 if is_proper else 1e-6 * max(peak)
    exact = Reference(lambda s: likelihood(s) - np.log(s), [peak], lowest, depth=60)
    exact.lower = 0
    return Case(model, data, exact, priors, may_be_cut=not is_proper)


def _pole(s, b, power):
    return {"n": jl.Poisson(s + b), "none": jl.Custom(lambda _: (power - 1) * jnp.log(s))}


def poles(rng):
    """A count with the prior s^(power - 1)."""
    n, b, power = count(rng, 100), rng.choice([0, spread(rng, 0.01, 10)]), spread(rng, 0.1, 1)
    peak = max(n - b, 0), (n + 1) ** 0.5
    exact = Reference(
        lambda s: poisson_log(n, s + b) + (power - 1) * np.log(s), [peak], 0, depth=700
    )
    return Case(jl.Model(_pole, s=POSITIVE, b=b, power=power), {"n": n, "none": 0.0}, exact)


def _binomial(s, trials):
    return {"k": jl.Binomial(trials, s)}


def binomial(rng):
    trials = count(rng) + 1
    k = rng.choice([0, trials, rng.binomial(int(trials), rng.beta(0.3, 0.3))], p=[0.2, 0.2, 0.6])
    extra = rng.choice([0, -0.5])
    peak = k / trials, ((k + 1) * (trials - k + 1) / trials**3) ** 0.5

    def density(s):
        likelihood = poisson_log(k, trials * s) + poisson_log(trials - k, trials * (1 - s))
        return likelihood + extra * np.log(s * (1 - s))

    exact = Reference(density, [peak], 0, 1, depth=90)
    if extra and k == trials:  # The pole is too near to 1 for any quadrature in s.
        beta = stats.beta(0.5, trials + 0.5)
        exact.mass = lambda low, high: (
            beta.cdf(1 - low) - beta.cdf(1 - high) if low > 0 else beta.sf(1 - high)
        )
        exact.moments = lambda: (1 - beta.mean(), beta.std())
    model = jl.Model(_binomial, s=jl.Parameter(lower=0, upper=1), trials=trials)
    return Case(model, {"k": k}, exact, {"s": "jeffreys"} if extra else None)


def _gaussian(s, sigma):
    return {"x": jl.Normal(s, sigma)}


def bounded_gaussian(rng):
    """At any scale, far from zero, and with the best fit on or beyond a bound."""
    sigma = spread(rng, 1e-25, 1e25)
    x = sigma * rng.choice([1, spread(rng, 1, 1e7)]) * rng.normal()
    lower = x + sigma * rng.normal() * spread(rng, 0.3, 300)
    upper = lower + sigma * spread(rng, 1e-2, 1e4)
    lower, upper = np.where(rng.random(2) < 0.65, [lower, upper], [-np.inf, np.inf])
    best = np.clip(x, lower, upper)
    peak = best, sigma / max(abs(x - best) / sigma, 1)
    exact = Reference(
        lambda s: -0.5 * (s - best) * (s - x + best - x) / sigma**2, [peak], lower, upper
    )
    return Case(
        jl.Model(_gaussian, s=jl.Parameter(lower=lower, upper=upper), sigma=sigma), {"x": x}, exact
    )


def _lifetime(s, decays):
    return {"total": jl.Custom(lambda t: -t / s - decays * jnp.log(s))}


def lifetime(rng):
    """Tails that fall as a power, or too slowly."""
    decays, total = float(rng.choice([1, 2, 3, 5, 8, 100])), spread(rng, 1e-12, 1e6)
    power = decays + (is_inverse := rng.random() < 0.5)
    peak = total / power, total / power**1.5
    exact = Reference(lambda s: -total / s - power * np.log(s), [peak], 0, reach=1e20)
    model, priors = jl.Model(_lifetime, s=POSITIVE, decays=decays), {"s": "inverse"}
    return Case(
        model,
        {"total": total},
        exact if power > 1 else None,
        priors if is_inverse else None,
        power > 3,
    )


def _binned(s, signal, b):
    return {"n": jl.Poisson(s * signal + b)}


def _spectrum(rng):
    size = spread(rng, 0.1, 1e8)
    b, signal = size * rng.dirichlet(np.full(12, 0.7)), rng.dirichlet(np.full(12, 0.3))
    s = rng.choice([0, spread(rng, 0.1, 30)]) * (size + 1) ** 0.5
    return signal, b, rng.poisson(s * signal + b).astype(float), s


def _peak(density, guess, lower=0):
    """Of a function with one maximum: the place, and the distance over which it falls by 1/2."""
    x = lower + guess * np.geomspace(1e-9, 1e4, 131)
    for _ in range(4):
        best = np.nanargmax(density(x))
        place, x = x[best], np.linspace(x[max(best - 1, 0)], x[min(best + 1, len(x) - 1)], 21)
    steps = guess * np.geomspace(1e-9, 1e4, 40)
    return place, steps[np.argmax(density(place + steps) < density(np.array([place])) - 0.5)]


def binned(rng):
    signal, b, n, s = _spectrum(rng)

    def likelihood(s):
        return poisson_log(n, s[:, None] * signal + b).sum(1)

    peak = _peak(likelihood, s + (1 + b.sum()) ** 0.5)
    priors, prior, peaks = any_prior(rng, *peak, forms=1)
    exact = Reference(lambda s: likelihood(s) + prior(s), [peak, *peaks], 0)
    return Case(jl.Model(_binned, s=POSITIVE, signal=signal, b=b), {"n": n}, exact, priors)


def integral(log_integrand, low, high, zooms=4):
    """Over a nuisance parameter with one maximum, for each of a column of values."""
    for _ in range(zooms):
        y = low + (high - low) * np.linspace(0, 1, 25)
        logs = np.nan_to_num(log_integrand(y), nan=-np.inf, neginf=-np.inf)
        matters = logs >= logs.max(1, keepdims=True) - 30
        step = (high - low) / 24
        first = np.where(matters, y, np.inf).min(1, keepdims=True) - step
        last = np.where(matters, y, -np.inf).max(1, keepdims=True) + step
        low, high = np.maximum(low, first), np.minimum(high, last)
    y, weights = (
        a.reshape(len(low), -1) for a in cells(low + (high - low) * np.linspace(0, 1, 11))
    )
    return special.logsumexp(log_integrand(y) + np.log(weights), axis=1)


def _normalised(s, norm, signal, b):
    return {"n": jl.Poisson(s * signal + norm * b)}


def binned_with_norm(rng):
    signal, b, n, s = _spectrum(rng)
    width = spread(rng, 1e-3, 0.5)

    def likelihood(s):
        def joint(y):
            rates = s[:, None, None] * signal + np.exp(y)[..., None] * b
            return poisson_log(n, rates).sum(-1) - 0.5 * (y / width) ** 2

        return integral(joint, -12 * width, 12 * width, 3)

    peak = _peak(likelihood, s + (1 + b.sum()) ** 0.5)
    model = jl.Model(_normalised, s=POSITIVE, norm=POSITIVE, signal=signal, b=b)
    exact = Reference(likelihood, [peak], 0, reach=100, depth=2)
    return Case(model, {"n": n}, exact, {"norm": jl.LogNormal(1, width)})


def on_off(rng):
    tau, b = spread(rng, 0.03, 100), spread(rng, 0.03, rng.choice([30, 1e9]))
    s = rng.choice([0, spread(rng, 0.3, 30)]) * (1 + b) ** 0.5
    on, off = (float(n) for n in rng.poisson([s + b, min(tau * b, 1e9)]))

    def likelihood(s):
        def joint(b):
            return poisson_log(on, s[:, None] + b) + poisson_log(off, tau * b)

        return integral(joint, 0.0, (on + off + 50) * 3 / (1 + tau), 6)

    peak = _peak(likelihood, on + 1 + 1 / tau)
    priors, prior, peaks = any_prior(rng, *peak, flat=0.7, forms=1)
    exact = Reference(lambda s: likelihood(s) + prior(s), [peak, *peaks], 0, reach=300, depth=20)
    return Case(jl.models.on_off(tau), {"on": on, "off": off}, exact, priors)


def _efficient(s, eff, b, tau):
    return {"on": jl.Poisson(eff * s + b), "off": jl.Poisson(tau * b)}


def efficiency(rng):
    """Two nuisance parameters. Given k signal counts, the background has a closed form."""
    tau, width = spread(rng, 0.3, 30), spread(rng, 0.01, 0.6)
    on, off = int(count(rng, 30)), int(count(rng, 100))
    k = np.arange(on + 1)
    chances = stats.nbinom.pmf(on - k, off + 1, tau / (1 + tau)) / special.factorial(k)

    def likelihood(s):
        def joint(y):
            rate = s[:, None] * np.exp(y)
            return np.log(np.polyval(chances[::-1], rate)) - rate - 0.5 * (y / width) ** 2

        return integral(joint, -14 * width, 14 * width, 2)

    model = jl.Model(_efficient, s=POSITIVE, eff=POSITIVE, b=POSITIVE, tau=tau)
    exact = Reference(likelihood, [_peak(likelihood, on + 1)], 0, depth=2)
    return Case(model, {"on": on, "off": off}, exact, {"eff": jl.LogNormal(1, width)})


def _backgrounds(s, b, tau):
    return {"on": jl.Poisson(s + b.sum()), "off": jl.Poisson(tau * b)}


def backgrounds(rng, size):
    """A sum of Gamma backgrounds is one."""
    tau = spread(rng, 1, 30)
    off = rng.poisson(tau * spread(rng, 0.05, 5, size))
    on = rng.poisson(off.sum() / tau + spread(rng, 0.1, 20))
    k = np.arange(on + 1)
    chances = stats.nbinom.logpmf(on - k, off.sum() + size, tau / (1 + tau))

    def likelihood(s):
        return special.logsumexp(chances + stats.poisson.logpmf(k, s[:, None]), axis=1)

    model = jl.Model(_backgrounds, s=POSITIVE, b=jl.Parameter(np.ones(size), lower=0), tau=tau)
    return Case(
        model, {"on": on, "off": off}, Reference(likelihood, [_peak(likelihood, on + 1)], 0)
    )


def _linear(s, v, first, others):
    return {"x": jl.Normal(s * first + others @ v, 1.0)}


def correlated(rng, size):
    """Badly scaled, with correlations up to 1 - 1e-8."""
    rotations = stats.ortho_group.rvs(size + 1, size=2, random_state=rng)
    design = rotations[0] * spread(rng, rng.choice([1e-4, 0.1]), 1, size + 1) @ rotations[1]
    design /= (scales := spread(rng, 1e-8, 1e8, size + 1))
    x, inverse = rng.normal(size=size + 1), np.linalg.inv(design * scales)[0] * scales[0]
    mean, sigma = inverse @ x, np.linalg.norm(inverse)
    lower = rng.choice([-np.inf, mean + sigma * rng.normal(0, 2)])
    exact = Reference(lambda s: -0.5 * ((s - mean) / sigma) ** 2, [(mean, sigma / 3)], lower)
    s, v = jl.Parameter(lower=lower), jl.Parameter(np.zeros(size))
    return Case(
        jl.Model(_linear, s=s, v=v, first=design[:, 0], others=design[:, 1:]), {"x": x}, exact
    )


def _sum(s, v, slope, sigma):
    return {"x": jl.Normal(s + slope * v, sigma)}


def flat_direction(rng):
    """Only a sum is measured, so that bounds alone can make the posterior proper."""
    sigma, slope = spread(rng, 1e-3, 1e3), spread(rng, 1e-3, 1e3)
    x, half = sigma * rng.normal(0, 3), sigma * spread(rng, 0.1, 100)
    lower = rng.choice([-np.inf, 0])
    low, high = np.where(rng.random(2) < 0.75, [-half, half], [-np.inf, np.inf])

    def likelihood(s):
        ends = np.sort([(x - s - low) / sigma, (x - s - high) / sigma], axis=0)
        near, far = special.log_ndtr(np.where(ends.sum(0) > 0, -ends, ends[::-1]))
        return near + np.log(-np.expm1(far - near))

    v = jl.Parameter(lower=low / slope, upper=high / slope)
    model = jl.Model(_sum, s=jl.Parameter(lower=lower), v=v, slope=slope, sigma=sigma)
    if low == -np.inf or (high == np.inf and lower == -np.inf):
        return Case(model, {"x": x}, None)
    peaks = [(x - half, sigma / 3), (x + half, sigma / 3)]
    return Case(model, {"x": x}, Reference(likelihood, peaks, lower))


def _laplace(s, widths):
    return {"x": jl.Custom(lambda x: -jnp.abs(x - s) / widths)}


def kinks(rng):
    scale = spread(rng, 1e-6, 1e6)
    x, widths = scale * rng.normal(size=3), scale * spread(rng, 0.1, 10, 3)
    lower = rng.choice([-np.inf, scale * rng.normal()])
    peaks = [(each, widths.min() / 3) for each in x]
    exact = Reference(lambda s: -(abs(x - s[:, None]) / widths).sum(1), peaks, lower)
    return Case(jl.Model(_laplace, s=jl.Parameter(lower=lower), widths=widths), {"x": x}, exact)


def _kinked(s, v, up, down):
    return {"x": jl.Normal(s + jnp.where(v > 0, up, down) * v, 1.0), "y": jl.Normal(v, 1.0)}


def kinked_nuisance(rng):
    """An asymmetric systematic shift, interpolated linearly. Equal signs give two maxima."""
    up, down = spread(rng, 0.1, 3, 2) * [1, rng.choice([1, 1, -1])]
    x, lower = rng.normal(1, 2), rng.choice([-np.inf, 0])

    def half(s, slope):
        width = np.hypot(1, slope)
        return stats.norm.logpdf(x - s, 0, width) + special.log_ndtr(slope * (x - s) / width)

    exact = Reference(lambda s: np.logaddexp(half(s, up), half(s, -down)), [(x, 0.3)], lower)
    model = jl.Model(_kinked, s=jl.Parameter(lower=lower), v=jl.Parameter(), up=up, down=down)
    return Case(model, {"x": x, "y": 0.0}, exact)


def _quadratic(s, centre, scale, least, tilt):
    pull = (s - centre) / scale
    return {"n": jl.Poisson(least + pull**2), "x": jl.Normal(tilt * pull, 1.0)}


def two_maxima(rng):
    """A rate that is quadratic in a coupling."""
    n, scale = count(rng, 1e6), spread(rng, 1e-3, 1e3)
    least, root = rng.uniform(0.05, 1.1) * (n + 1), (n + 1) ** 0.5
    centre, tilt, x = scale * root * rng.normal(), spread(rng, 0.01, 2) / root, rng.normal()

    def likelihood(s):
        pull = (s - centre) / scale
        return poisson_log(n, least + pull**2) - 0.5 * (x - tilt * pull) ** 2

    away = scale * max(n - least, 0) ** 0.5
    exact = Reference(likelihood, [(centre - away, scale / 3), (centre + away, scale / 3)])
    constants = {"centre": centre, "scale": scale, "least": least, "tilt": tilt}
    return Case(jl.Model(_quadratic, s=jl.Parameter(), **constants), {"n": n, "x": x}, exact)


def _mirrored(s, v, slope, sigma):
    return {"x": jl.Normal(s + slope * v, 1.0), "y": jl.Normal(v**2, sigma)}


def two_maxima_in_a_nuisance(rng):
    slope, sigma = spread(rng, 0.1, 10), spread(rng, 0.01, 1)
    x, y, lower = rng.normal(1, 2), rng.uniform(0, 3), rng.choice([-np.inf, 0])

    def likelihood(s):
        def joint(v):
            return -0.5 * (x - s[:, None] - slope * v) ** 2 - 0.5 * ((y - v**2) / sigma) ** 2

        return np.logaddexp(integral(joint, -6.0, 0.0, 3), integral(joint, 0.0, 6.0, 3))

    peaks = [(x + sign * slope * y**0.5, 1.0) for sign in (-1, 1)]
    model = jl.Model(
        _mirrored, s=jl.Parameter(lower=lower), v=jl.Parameter(), slope=slope, sigma=sigma
    )
    return Case(model, {"x": x, "y": y}, Reference(likelihood, peaks, lower, reach=60, depth=2))


def _plane(s, v, cov):
    return {"x": jl.MultivariateNormal(jnp.stack([s, v]), cov)}


def _gaussian_plane(rng, lower=-np.inf):
    sigmas = spread(rng, 1e-6, 1e6, 2)
    rho = rng.choice([-1, 1]) * (1 - spread(rng, 1e-3, 1))
    cov = np.outer(sigmas, sigmas) * [[1, rho], [rho, 1]]
    model = jl.Model(_plane, s=jl.Parameter(lower=lower), v=jl.Parameter(), cov=cov)
    return model, sigmas * rng.normal(0.5, 1.5, 2), sigmas, rho


def region(seed):
    """A correlated Gaussian, whole or cut by a bound. Points 3 % inside and outside are tested."""
    rng = np.random.default_rng(seed)
    lower, cl = rng.choice([-np.inf, 0]), min(level(rng), jl.sigma(5))
    model, x, sigmas, rho = _gaussian_plane(rng, lower)
    edge = (lower - x[0]) / sigmas[0]

    def beyond(radius):
        r, weights = cells(
            np.unique(
                np.clip(np.r_[radius + np.arange(0, 9, 0.05), min(abs(edge), 9)], radius, None)
            )
        )
        arcs = np.arccos(np.clip(edge / r, -1, 1)) / np.pi
        return (weights * r * np.exp(-0.5 * r**2) * arcs).sum() / special.ndtr(-edge)

    radius = optimize.brentq(lambda r: beyond(r) - (1 - cl), 0, 12)
    found = jl.bayesian.region(model, {"x": x}, ("s", "v"), cl=cl)
    region.last = model, x, rho, cl, found
    if not found.ok:
        return "flagged"
    margin, angles = 0.03 * (radius - max(edge, 0)), rng.uniform(0, 2 * np.pi, 60)
    for r, expected in ((radius - margin, True), (radius + margin, False)):
        a, b = r * np.cos(angles), r * np.sin(angles)
        points = x + sigmas * np.column_stack([a, rho * a + (1 - rho**2) ** 0.5 * b])
        if (found.contains(points[a > edge].T) != expected).any():
            return "wrong"
    return "right"


def _ratio(s, v):
    return s / v


def _share(s, b):
    return s / (s + b)


def _total(s, b):
    return s + b


def _counts(s, b):
    return {"first": jl.Poisson(s), "second": jl.Poisson(b)}


def derived_posterior(seed):
    """The sum of two Poisson means is Gamma, and the share of one is Beta."""
    rng = np.random.default_rng(seed)
    first, second, cl = count(rng), count(rng), min(level(rng), jl.sigma(5))
    kind = str(rng.choice(KINDS[:4]))
    function, exact, upper = [
        (_total, stats.gamma(first + second + 2), np.inf),
        (_share, stats.beta(first + 1, second + 1), 1.0),
    ][rng.integers(2)]
    model, data = jl.Model(_counts, s=POSITIVE, b=POSITIVE), {"first": first, "second": second}
    found = jl.derived(model, data, function, cl=cl, method="bayesian", kind=kind)
    derived_posterior.last = data, function, kind, cl, found
    if not found.ok:
        return "flagged"

    def ends(below):
        above, shape = max(1 - cl - below, 0), first + second + 2
        if function is _total and shape > 1e5:  # SciPy's tails fail here: Wilson and Hilferty.
            pulls = special.ndtri([below, above]) * [1, -1]
            return shape * (1 - 1 / (9 * shape) + pulls / (9 * shape) ** 0.5).clip(0) ** 3
        return np.array([exact.ppf(below), exact.isf(above)])

    below = (1 - cl) * {"upper": 0, "lower": 1}.get(kind, 0.5)
    if kind == "shortest" and (first or second or upper > 1):
        options = {"bounds": (0, 1 - cl), "options": {"xatol": 1e-7 * (1 - cl)}}
        below = optimize.minimize_scalar(lambda p: np.ptp(ends(p)), **options).x
    expected, given = ends(below), np.clip([found.lower, found.upper], 0, upper)
    is_near = abs(given - expected) <= 4 * found.error + 5e-3 * (
        exact.std() + abs(expected - exact.median())
    )
    return "right" if (is_near | (given == expected)).all() and len(found.pieces) == 1 else "wrong"


def derived_profile(seed):
    """A ratio of Gaussians, by Fieller's theorem: one piece, two, or the whole line."""
    rng = np.random.default_rng(seed)
    (model, x, sigmas, rho), cl = _gaussian_plane(rng), min(level(rng), jl.sigma(5))
    found, limit = jl.derived(model, {"x": x}, _ratio, cl=cl), stats.chi2.isf(1 - cl, 1)
    derived_profile.last = x / sigmas, sigmas, rho, cl, found
    if not found.ok:
        return "flagged"
    (a, b), ratios = x / sigmas, np.tan(np.linspace(-1.5707, 1.5707, 4001))
    statistic = (a - ratios * b) ** 2 / (1 - 2 * rho * ratios + ratios**2)
    differs = found.contains(ratios * sigmas[0] / sigmas[1]) != (statistic <= limit)
    return "wrong" if (differs & (abs(statistic / limit - 1) > 1e-3)).any() else "right"


def _quietly(check):
    @functools.wraps(check)
    def quiet(seed):
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", jl.NumericalWarning)
            return check(seed)

    return quiet


_CHECKS = {
    "counting": judged(counting),
    "counting, Jeffreys and 1/s": judged(counting_rules),
    "counting in a batch": judged(functools.partial(counting, flat=1), ("shortest", "upper"), True),
    "poles": judged(poles, (*KINDS[:5], "posterior")),
    "binomial": judged(binomial),
    "bounded Gaussian": judged(bounded_gaussian),
    "lifetime": judged(lifetime),
    "binned": judged(binned),
    "binned with a norm": judged(binned_with_norm),
    "on/off": judged(on_off),
    "efficiency and background": judged(efficiency),
    "3 backgrounds": judged(functools.partial(backgrounds, size=3)),
    "6 backgrounds": judged(functools.partial(backgrounds, size=6)),
    "2 correlated nuisances": judged(functools.partial(correlated, size=2)),
    "8 correlated nuisances": judged(functools.partial(correlated, size=8)),
    "flat direction": judged(flat_direction),
    "kinks": judged(kinks),
    "kinked nuisance": judged(kinked_nuisance),
    "kinked nuisance in a batch": judged(kinked_nuisance, ("upper",), True),
    "two maxima": judged(two_maxima),
    "two maxima in a nuisance": judged(two_maxima_in_a_nuisance),
    "region": region,
    "derived posterior": derived_posterior,
    "derived profile": derived_profile,
    **averaged.CHECKS,
}
FAMILIES: dict[str, Callable[[int], str]] = {
    name: _quietly(check) for name, check in _CHECKS.items()
}
