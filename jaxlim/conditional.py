"""Exact inference on the ratio of two Poisson means, given the sum of the counts."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlim import classical, models, unified
from jaxlim._arrays import Numeric, put_last, take
from jaxlim._inference.calls import Outcome, as_level, check_option, locate_test
from jaxlim._inference.fitter import Fitter
from jaxlim._inference.strategy import choose_strategy
from jaxlim._model.families import Poisson
from jaxlim._model.model import Model
from jaxlim._model.parameter import Parameter
from jaxlim._neyman.data_sets import for_each_data_set, refuse_tracers
from jaxlim._neyman.delegation import handed_on, is_valid
from jaxlim._options import checks_options
from jaxlim._results.interval import Interval
from jaxlim._results.pvalue import PValue
from jaxlim._results.status import Status
from jaxlim._run.lanes import map_lanes

__all__ = ["interval", "pvalue"]

_KINDS = ("central", "upper", "lower", "unified")
_DECADES = 10.0 ** np.arange(-40, 40.1, 0.125)
_INSTEAD = "jl.unified with nuisance='supremum' is exact for any model"
_ADVISORY_ENDS = int(Status.LOWER_ON_BOUND | Status.UPPER_ON_BOUND | Status.GAPS)


def _shares(model: Model, point: Numeric) -> Numeric:
    parts = model.distributions(point).values()
    rates = [part.rate.ravel() for part in parts if isinstance(part, Poisson)]
    if len(rates) < len(parts) or sum(rate.size for rate in rates) != 2:
        raise ValueError(f"conditioning needs data that are two jl.Poisson counts; {_INSTEAD}")
    both = jnp.concatenate(rates)
    return jnp.where((both >= 0).all(), both / both.sum(), jnp.nan)


class _Share:
    """The probability that an event is in one count: the one for which it rises with the value."""

    def __init__(self, model: Model, index: int) -> None:
        refuse_tracers(model)
        self._model, self._index, self.bounds = model, index, take(model.box, index)
        name, anchors = model.layout.names[index], np.array([0, model.start[index], *self.bounds])
        offsets = np.concatenate([-_DECADES, [0], _DECADES])
        values = np.unique((anchors[np.isfinite(anchors), None] + offsets).clip(*self.bounds))
        with jax.core.eval_context():
            shares = self._at(values, model.start)
            known = ~np.isnan(shares).any(axis=1)
            self._values, shares = values[known], shares[known]
            for other, point in self._moved_nuisance():
                if (abs(self._at(self._values, point) - shares) > 1e-9).any():
                    raise ValueError(
                        f"the ratio of the two means depends on {model.layout.names[other]!r}, "
                        f"which conditioning on the sum cannot remove; {_INSTEAD}"
                    )
        self.count = int(len(shares) > 0 and shares[-1, 0] < shares[0, 0])
        self._table = shares[:, self.count]
        falls = (np.diff(self._table) < -1e-12).any()
        if name in model.choices or falls or len(np.unique(self._table)) < 3:
            raise ValueError(
                f"conditioning needs a ratio of means that only rises or only falls with a "
                f"continuous {name!r}; {_INSTEAD}"
            )
        self.range = self._table[[0, -1]]

    def _at(self, values: np.ndarray, point: np.ndarray) -> np.ndarray:
        return map_lanes(_shares, self._model, put_last(point, self._index, values))

    def _moved_nuisance(self) -> list[tuple[int, np.ndarray]]:
        start, box = self._model.start, self._model.box
        return [
            (
                other,
                put_last(start, other, start[other] + step * (abs(start[other]) or 1)).clip(*box),
            )
            for other in range(len(start))
            if other != self._index
            for step in (-0.37, 0.61, 29.0)
        ]

    def __call__(self, value: float) -> float:
        return self._at(np.array([value]), self._model.start)[0, self.count].clip(*self.range)

    def inverse(self, share: float) -> float:
        from scipy.optimize import brentq

        if not self.range[0] < share < self.range[1]:
            return np.nan if np.isnan(share) else self.bounds[int(share >= self.range[1])]
        above = np.argmax(self._table >= share)
        return brentq(lambda x: self(x) - share, *self._values[above - 1 : above + 1], xtol=1e-300)


def _given_sum(
    name: str,
    kind: str,
    share: _Share,
    finish: Callable[[Any, bool], Outcome],
    model: Model,
    data: Mapping[str, Any],
    batch: bool,
    **arguments: Any,
) -> Outcome:
    """Call the function ``name`` on the binomial model, then ``finish(result, no_events)``."""
    check_option("kind", kind, _KINDS)
    arguments |= {} if kind == "unified" else {"kind": kind}
    method = functools.partial(
        getattr(unified if kind == "unified" else classical, name), **arguments
    )
    p = Parameter(lower=share.range[0], upper=share.range[1])

    def job(fitter: Fitter) -> Outcome:
        counts = np.concatenate([fitter.data[key].ravel() for key in sorted(fitter.data)])
        is_whole = is_valid(fitter) and not (counts % 1).any()
        if not is_whole and not batch:
            raise ValueError(f"conditioning needs whole counts, not {counts.tolist()}")
        binomial = models.binomial(max(counts.sum(), 1) if is_whole else 1).replace(p=p)
        passed = np.array([counts[share.count] if is_whole else np.nan])
        return finish(handed_on(method, binomial, {"passed": passed}, batch), not counts.any())

    strategy = choose_strategy(model, "local", None)
    return for_each_data_set(model, data, batch, job, strategy, False, "Conditional")


def _sentence(poi: str, binomial: str) -> str:
    return (
        f"Conditional on the sum of the two counts, with {poi} found from their binomial share p: "
        f"{binomial[0].lower()}{binomial[1:]}"
    )


@checks_options
def interval(
    model: Model,
    data: Mapping[str, Any],
    poi: str,
    *,
    cl: float,
    kind: str = "central",
    batch: bool = False,
) -> Interval:
    """An interval for a parameter that alone fixes the ratio of the means of two counts.

    Given their sum, one count is binomial and no nuisance parameter is left (Zech's Example 7).
    ``kind`` is ``"central"``, ``"upper"``, ``"lower"`` or ``"unified"``.

    >>> def absorber(ratio, rate):
    ...     return {"with": jl.Poisson(ratio * rate), "without": jl.Poisson(rate)}
    >>> model = jl.Model(absorber, ratio=jl.Parameter(lower=0), rate=jl.Parameter(lower=0))
    >>> jl.conditional.interval(model, {"with": 4, "without": 10}, "ratio", cl=0.9)
    ratio in [0.116, 1.174] at 90 % CL
    """
    choose_strategy(model, "local", None)
    share = _Share(model, model.layout.index(poi))
    inverse = np.vectorize(share.inverse, [float])

    def finish(binomial: Interval, no_events: bool) -> Interval:
        shares = share.range[None] if no_events else binomial.pieces
        padded = shares if len(shares) else np.full((1, 2), np.nan)
        pieces, ends = inverse(padded), padded.ravel()[[0, -1]]
        moved = inverse(ends + [1, -1] * binomial.error * (not no_events))
        return Interval(
            pieces,
            np.int64(len(shares)),
            poi=poi,
            bounds=share.bounds,
            estimate=np.float64(np.nan if no_events else share.inverse(binomial.estimate)),
            cl=as_level(cl),
            status=np.int64(binomial._status & ~_ADVISORY_ENDS),
            procedure=_sentence(poi, binomial.procedure),
            error=np.nan_to_num(abs(moved - pieces.ravel()[[0, -1]]), posinf=0),
        )

    return _given_sum("interval", kind, share, finish, model, data, batch, poi="p", cl=cl)


@checks_options
def pvalue(
    model: Model,
    data: Mapping[str, Any],
    point: Mapping[str, Any],
    *,
    kind: str = "central",
    batch: bool = False,
) -> PValue:
    """The test that `interval` inverts. ``kind="upper"`` asks whether the value is too high.

    >>> def absorber(ratio, rate):
    ...     return {"with": jl.Poisson(ratio * rate), "without": jl.Poisson(rate)}
    >>> model = jl.Model(absorber, ratio=jl.Parameter(lower=0), rate=jl.Parameter(lower=0))
    >>> jl.conditional.pvalue(model, {"with": 4, "without": 10}, {"ratio": 1}, kind="upper")
    p = 0.08978 (1.34 sigma)
    """
    choose_strategy(model, "local", None)
    held, values = locate_test(model, point, only_one=True)
    refuse_tracers(values)
    share = _Share(model, held[0])

    def finish(binomial: PValue, no_events: bool) -> PValue:
        log_value = np.float64(0) if no_events else binomial.log_value
        method = _sentence(model.layout.names[held[0]], binomial.method)
        return binomial._with(log_value=log_value, method=method)

    tested = {"p": share(values[0])}
    return _given_sum("pvalue", kind, share, finish, model, data, batch, point=tested)
