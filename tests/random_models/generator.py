"""Kinds of random model. Each has one function, so that it compiles once."""

import functools

import jax.numpy as jnp
import numpy as np

import jaxlim as jl
from random_models.reference import Case, around, least_squares, lowest, on_off_background


def decades(rng, low, high, size=None):
    return 10.0 ** rng.uniform(low, high, size)


def units(rng, size=None):
    """Half of the cases are badly scaled."""
    return decades(rng, -20, 20, size) ** rng.integers(2)


def counts_scale(rng, most=9):
    return decades(rng, -1, rng.choice([1.5, 3, most]))


def signal_bounds(rng, centre, width, signed=False):
    """Mostly 0 alone; else bounds near the estimate, which may cut it off."""
    lower = rng.choice([0, -np.inf, centre + width * rng.normal(-1, 2)], p=[0.6, 0.2, 0.2])
    lower = lower if signed else max(lower, 0.0)
    upper = max(lower, centre - width, 0) + width * decades(rng, -0.5, 2)
    return lower, upper if rng.random() < 0.25 else np.inf


def scanned(grid, **options):
    """For a single nuisance parameter, whose dips the grid resolves."""

    def others(case, values, data):
        def deviance(nuisance):
            points = np.stack(np.broadcast_arrays(values[:, None], nuisance), -1)
            return case.deviance(points, data)

        return lowest(deviance, grid, **options)

    return others


def _on_off(s, b, signal, background, tau):
    return {"on": jl.Poisson(s * signal + b * background), "off": jl.Poisson(tau * b * background)}


def on_off(rng, bins=(), signed=False):
    """Counts from 0 to 1e9, with a free background in each bin."""
    unit, b_unit = units(rng), units(rng, bins)
    shape, tau = decades(rng, -1, 0, bins), decades(rng, -1.5, 1.5, bins)
    b = counts_scale(rng) * decades(rng, -1, 0, bins) / np.maximum(tau, 1)
    width = np.sum(shape**2 / (1 + b + b / tau)) ** -0.5
    s = width * rng.choice([0, 1, 3, 30]) * rng.exponential()
    data = {"on": 1.0 * rng.poisson(s * shape + b), "off": 1.0 * rng.poisson(tau * b)}
    lower, upper = np.multiply(signal_bounds(rng, s, width, signed), unit)
    model = jl.Model(
        _on_off,
        s=jl.Parameter(lower=lower, upper=upper),
        b=jl.Parameter(lower=np.zeros(bins)),
        signal=shape / unit,
        background=1 / b_unit,
        tau=tau,
    )

    def means(x):
        b = (x[..., 1:] if bins else x[..., 1]) / b_unit
        signal = np.multiply.outer(x[..., 0], shape / unit)
        # A rate of 0 is a difference here, which rounding may leave just below 0.
        return {"on": signal + b + 1e-15 * abs(signal), "off": tau * b}

    def others(_, values, data):
        signal = np.multiply.outer(values, shape / unit)
        return on_off_background(signal, data["on"], data["off"], tau) * b_unit

    return Case(model, data, around(s * unit, width * unit, lower, upper), means, others)


def _efficiency(s, eff, b, signal, tau, error):
    return {
        "on": jl.Poisson(s * eff * signal + b),
        "off": jl.Poisson(tau * b),
        "eff": jl.Normal(eff, error),
    }


def efficiency(rng, unimodal=False):
    """A curved valley, which leaves the interval open where the efficiency may be 0."""
    unit, tau = units(rng), decades(rng, -1, 1)
    b, eff = counts_scale(rng, 8), decades(rng, -2, 0)
    error, width = eff * decades(rng, -2, -0.2), np.sqrt(1 + b + b / tau) / eff
    s = width * rng.choice([0, 1, 3, 30]) * rng.exponential()
    on, off = 1.0 * rng.poisson([s * eff + b, tau * b])
    data = {"on": on, "off": off, "eff": rng.normal(eff, error)}
    model = jl.Model(
        _efficiency,
        s=jl.Parameter(lower=0),
        eff=jl.Parameter(lower=0),
        b=jl.Parameter(lower=0),
        signal=1 / unit,
        tau=tau,
        error=error,
    )

    def means(x):
        s, eff, b = np.moveaxis(x, -1, 0)
        return {"on": s * eff / unit + b, "off": tau * b, "eff": eff}

    def others(case, values, data):
        def point(s, eff):
            b = on_off_background(s * eff / unit, data["on"], data["off"], tau)
            return np.stack(np.broadcast_arrays(s, eff, b), -1)

        grid = np.append(0, eff * np.geomspace(1e-15, 1e3, 30))
        found = lowest(lambda e: case.deviance(point(values[:, None], e), data), grid, 1)
        return point(values, found)[:, 1:]

    grid = around(s * unit, (width + s * error / eff) * unit, 0)
    return Case(model.with_options(unimodal=unimodal), data, grid, means, others, {"eff": error})


def _linear(s, others, signal, design, sigma):
    return {"x": jl.Normal(s * signal + others @ design, sigma)}


def gaussian(rng, size=3, flat=False):
    """A linear model with correlations up to 1 - 1e-8, and nuisance parameters on bounds."""
    points, scales = size + 4, units(rng, size + 1)
    design = rng.normal(size=points) + decades(rng, -4, 0.5) * rng.normal(size=(size + 1, points))
    is_bounded = (rng.random(size) < 0.5) & (np.arange(size) < 3)
    if flat:  # A parameter without effect, or two with the same.
        design[-1] = rng.choice([0, 1, -1]) * design[1]
    rest = design[0] - design[0] @ np.linalg.pinv(design[1:], rcond=1e-12) @ design[1:]
    width = 1 / np.linalg.norm(rest)
    truth = width * rng.choice([0, 1, 5]) * rng.exponential(size=size + 1)
    sigma = units(rng) * decades(rng, -1, 1, points)
    data = {"x": sigma * rng.normal(truth @ design)}
    lower, upper = np.multiply(signal_bounds(rng, truth[0], width, True), scales[0])
    scaled = design * sigma / scales[:, None]
    model = jl.Model(
        _linear,
        s=jl.Parameter(lower=lower, upper=upper),
        others=jl.Parameter(lower=np.where(is_bounded, 0, -np.inf)),
        signal=scaled[0],
        design=scaled[1:],
        sigma=sigma,
    )

    def others(_, values, data):
        residuals = (data["x"] - np.outer(values, scaled[0])) / sigma
        options = [[(row, int(sign))] for row, sign in zip(design[1:], is_bounded, strict=True)]
        return least_squares(residuals, options) * scales[1:]

    grid = around(truth[0] * scales[0], width * scales[0], lower, upper)
    error = None if flat else width * scales[0]
    return Case(model, data, grid, lambda x: {"x": x @ scaled}, others, {"x": sigma}, error=error)


def _sample(mu, sigma):
    return {"x": jl.Normal(mu, sigma).iid(5)}


def unknown_width(rng):
    """A mean up to a million widths from 0."""
    sigma = units(rng)
    x = sigma * rng.normal(rng.normal() * decades(rng, -1, 6), 1, 5)
    model = jl.Model(_sample, mu=jl.Parameter(), sigma=jl.Parameter(lower=0))

    def deviance(point):
        mu, width = point[..., :1], point[..., 1:]
        return (((x - mu) / width) ** 2 + 2 * np.log(width / sigma)).sum(-1)

    def others(_, values, __):
        return np.sqrt(((x - values[:, None]) ** 2).mean(1))

    grid, error = around(x.mean(), x.std()), x.std() / np.sqrt(5)
    return Case(model, {"x": x}, grid, None, others, own_deviance=deviance, error=error)


def _shapes(s, pull, signal, background, slope, bend, kink):
    change = slope * pull + bend * pull**2 + kink * jnp.abs(pull)
    return {"n": jl.Poisson(s * signal + background * jnp.exp(change)), "pull": jl.Normal(pull, 1)}


def binned(rng, bend=0.0, kink=0.0):
    """A shape uncertainty. With a bend it may have two maxima, and with a kink one at its tip."""
    unit, background = units(rng), counts_scale(rng, 7) * decades(rng, -1.5, 0, 5)
    signal, size = rng.dirichlet(np.ones(5)), decades(rng, -2, -0.7)
    slope, bend, kink = size * rng.normal(size=(3, 5)) * [[1], [bend], [kink]]
    width = np.sum(signal**2 / (1 + background)) ** -0.5
    s = width * rng.choice([0, 1, 5]) * rng.exponential()

    def means(x):
        s, pull = x[..., :1], x[..., 1:]
        change = slope * pull + bend * pull**2 + kink * abs(pull)
        return {"n": s * signal / unit + background * np.exp(change), "pull": pull[..., 0]}

    truth = np.array([s * unit, rng.normal() * rng.integers(2)])
    data = {"n": 1.0 * rng.poisson(means(truth)["n"]), "pull": rng.normal() * rng.integers(2)}
    lower, upper = np.multiply(signal_bounds(rng, s, width), unit)
    constants = {"background": background, "slope": slope, "bend": bend, "kink": kink}
    model = jl.Model(
        _shapes,
        s=jl.Parameter(lower=lower, upper=upper),
        pull=jl.Parameter(lower=-5, upper=5),
        signal=signal / unit,
        **constants,
    )
    pulls = np.unique(np.append(np.linspace(-5, 5, 41), [-0.08, -0.02, 0.02, 0.08]))
    grid = around(s * unit, width * unit, lower, upper)
    return Case(model, data, grid, means, scanned(pulls, dips=2, rounds=11), {"pull": 1})


def _one_sided(s, pulls, signal, slope, bend):
    mean = s * signal + slope * pulls + bend * pulls**2
    return {"x": jl.Normal(mean, 1), "pulls": jl.Normal(pulls, 1)}


def one_sided(rng, bins=10):
    """A systematic effect in each bin, some of which move it the same way for both signs."""
    unit, signal = units(rng), rng.dirichlet(np.ones(bins))
    slope, bend = rng.normal(size=(2, bins)) * decades(rng, -1.5, 0, (2, bins))
    width = 1 / np.linalg.norm(signal)
    s = width * rng.choice([0, 1, 5]) * rng.exponential()
    data = {"x": rng.normal(s * signal, 1.2), "pulls": np.zeros(bins)}
    constants = {"signal": signal / unit, "slope": slope, "bend": bend}
    model = jl.Model(
        _one_sided, s=jl.Parameter(lower=0), pulls=jl.Parameter(np.zeros(bins)), **constants
    )

    def means(x):
        pulls = x[..., 1:]
        return {"x": x[..., :1] * signal / unit + slope * pulls + bend * pulls**2, "pulls": pulls}

    def others(_, values, data):
        # Each pull's stationary points are the roots of a cubic.
        rest = data["x"] - np.outer(values / unit, signal)
        companion = np.zeros((*rest.shape, 3, 3)) + np.eye(3, k=-1)
        terms = 3 * slope * bend, 1 + slope**2 - 2 * bend * rest, -slope * rest - data["pulls"]
        for column, term in enumerate(terms):
            companion[..., 0, column] = -term / (2 * bend**2)
        roots = np.moveaxis(np.linalg.eigvals(companion).real, -1, 0)
        costs = (rest - slope * roots - bend * roots**2) ** 2 + (roots - data["pulls"]) ** 2
        return np.take_along_axis(roots, costs.argmin(0)[None], 0)[0]

    grid = around(s * unit, width * unit, 0)
    return Case(model, data, grid, means, others, {"x": 1, "pulls": 1})


def _morphed(s, pulls, signal, up, down):
    shift = jnp.where(pulls[:, None] > 0, up, down) * pulls[:, None]
    return {"x": jl.Normal(s * signal + shift.sum(0), 1), "pulls": jl.Normal(pulls, 1)}


def morphed(rng):
    """Three templates that are interpolated linearly, with other slopes up and down."""
    unit, signal = units(rng), rng.dirichlet(np.ones(6))
    up = decades(rng, -1, 0.5) * rng.normal(size=(3, 6))
    down = up * rng.uniform(0.3, 1.5, (3, 6))
    width = 1 / np.linalg.norm(signal)
    s = width * rng.choice([0, 1, 5]) * rng.exponential()
    data = {"x": rng.normal(s * signal), "pulls": np.zeros(3)}
    model = jl.Model(
        _morphed,
        s=jl.Parameter(lower=0),
        pulls=jl.Parameter(np.zeros(3)),
        signal=signal / unit,
        up=up,
        down=down,
    )

    def means(x):
        pulls = x[..., 1:]
        shift = pulls.clip(0) @ up + pulls.clip(None, 0) @ down
        return {"x": x[..., :1] * signal / unit + shift, "pulls": pulls}

    def others(_, values, data):
        residuals = np.append(data["x"], data["pulls"]) - np.outer(
            values / unit, [*signal, 0, 0, 0]
        )
        rows = zip(*(np.hstack([slopes, np.eye(3)]) for slopes in (up, down)), strict=True)
        return least_squares(residuals, [[(high, 1), (low, -1)] for high, low in rows])

    grid = around(s * unit, width * unit, 0)
    return Case(model, data, grid, means, others, {"x": 1, "pulls": 1})


def _laplace(slope, offset, t, width):
    return {"y": jl.Custom(lambda y: -jnp.abs(y - offset - slope * t) / width)}


def laplace(rng):
    """A line with Laplace errors: kinks at every angle, and no curvature."""
    width, t = units(rng), units(rng) * rng.normal(rng.normal(), 1, 7)
    unit = width / t.std()
    y = rng.normal(0, 3) * unit * t + rng.laplace(rng.normal(0, 3) * width, width, 7)
    model = jl.Model(_laplace, slope=jl.Parameter(), offset=jl.Parameter(), t=t, width=width)

    def deviance(x):
        return 2 * abs(y - x[..., 1:] - x[..., :1] * t).sum(-1) / width

    def others(_, values, __):
        return np.median(y - np.outer(values, t), axis=1)

    grid = around(np.polyfit(t / t.std(), y / width, 1)[0] * unit, unit)
    return Case(model, {"y": y}, grid, None, others, own_deviance=deviance)


def _interference(c, norm, nominal, linear, square, error):
    rate = norm * (nominal + linear * c + square * c**2)
    return {"n": jl.Poisson(rate), "norm": jl.Normal(norm, error)}


def interference(rng):
    """Rates that are quadratic in a coupling, which give two maxima and intervals with gaps."""
    unit, nominal = units(rng), counts_scale(rng, 6) * decades(rng, 0, 1, 3)
    likeness = decades(rng, -3, 0) * rng.normal(size=(2, 3))
    square = nominal * np.exp(likeness[0])
    linear = 2 * np.sqrt(nominal * square) * np.tanh(rng.normal() + likeness[1])
    error = decades(rng, -3, -1)

    def means(x):
        c = x[..., :1] / unit
        return {"n": x[..., 1:] * (nominal + linear * c + square * c**2), "norm": x[..., 1]}

    truth = np.array([unit * rng.normal() * rng.integers(2), 1])
    data = {"n": 1.0 * rng.poisson(means(truth)["n"]), "norm": rng.normal(1, error)}
    constants = {"linear": linear / unit, "square": square / unit**2, "error": error}
    model = jl.Model(
        _interference, c=jl.Parameter(), norm=jl.Parameter(lower=0), nominal=nominal, **constants
    )

    def others(_, values, data):
        total = means(np.column_stack([values, 1 + 0 * values]))["n"].sum(1)
        half, product = (data["norm"] - total * error**2) / 2, data["n"].sum() * error**2
        root = np.sqrt(half**2 + product)
        return np.where(half >= 0, half + root, product / (root - half))

    grid = around(0, unit, more=unit * np.linspace(-8, 8, 4001))
    return Case(model, data, grid, means, others, {"norm": error})


def _bump(s, mass, t, width, signal):
    return {"x": jl.Normal(s * signal * jnp.exp(-0.5 * ((t - mass) / width) ** 2), 1)}


def bump(rng):
    """A peak of unknown position: many maxima, and a flat direction at no signal."""
    unit, span, t = units(rng), units(rng), np.linspace(0, 1, 16)
    width, s = rng.uniform(0.04, 0.15), rng.choice([0, 2, 5]) * rng.exponential()

    def shapes(mass):
        return np.exp(-0.5 * ((t - mass / span) / width) ** 2)

    data = {"x": rng.normal(s * shapes(span * rng.random()))}
    model = jl.Model(
        _bump,
        s=jl.Parameter(lower=0),
        mass=jl.Parameter(lower=0, upper=span),
        t=t * span,
        width=width * span,
        signal=1 / unit,
    )

    def means(x):
        return {"x": x[..., :1] / unit * shapes(x[..., 1:])}

    others = scanned(span * np.linspace(0, 1, 91), dips=4, rounds=6)
    return Case(model, data, around(s * unit, unit, 0), means, others, {"x": 1})


def _wave(frequency, amplitude, t):
    return {"x": jl.Normal(amplitude * jnp.sin(frequency * t), 1)}


def wave(rng):
    """An unknown frequency, with up to a dozen maxima and pieces."""
    unit, t, most = units(rng), rng.random(12), rng.uniform(10, 60)
    data = {"x": rng.normal(decades(rng, -0.3, 1) * np.sin(rng.uniform(1, most) * t))}
    frequency = jl.Parameter(lower=unit, upper=most * unit)
    model = jl.Model(_wave, frequency=frequency, amplitude=jl.Parameter(lower=0), t=t / unit)

    def others(_, values, data):
        shapes = np.sin(np.outer(values / unit, t))
        return (shapes @ data["x"] / (shapes**2).sum(1)).clip(0)

    def means(x):
        return {"x": x[..., 1:] * np.sin(x[..., :1] / unit * t)}

    return Case(model, data, unit * np.linspace(1, most, 2000), means, others, {"x": 1})


KINDS = {
    "on-off": on_off,
    "negative signal": functools.partial(on_off, signed=True),
    "8 bins": functools.partial(on_off, bins=(8,)),
    "30 bins": functools.partial(on_off, bins=(30,)),
    "efficiency": efficiency,
    "efficiency, unimodal": functools.partial(efficiency, unimodal=True),
    "correlated": gaussian,
    "correlated, 9": functools.partial(gaussian, size=8),
    "flat": functools.partial(gaussian, flat=True),
    "flat, 9": functools.partial(gaussian, size=8, flat=True),
    "unknown width": unknown_width,
    "shape": binned,
    "shape, bent": functools.partial(binned, bend=0.5),
    "shape, kinked": functools.partial(binned, kink=0.7),
    "one-sided, 11": one_sided,
    "morphed": morphed,
    "laplace": laplace,
    "interference": interference,
    "bump": bump,
    "wave": wave,
}
