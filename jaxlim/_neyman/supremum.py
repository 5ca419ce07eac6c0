"""Tests that reject a value only if they reject it at every value of the nuisance parameters."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri

from jaxlim._inference.profiling import Profile
from jaxlim._model.structure import Data
from jaxlim._neyman.construction import Construction, Hypotheses
from jaxlim._neyman.ensemble import Block, Ensemble
from jaxlim._neyman.enumeration import Enumeration
from jaxlim._neyman.memory import Memory
from jaxlim._neyman.nuisance_pool import Pool
from jaxlim._neyman.nuisance_region import MOST_NUISANCE_PARAMETERS, NuisanceRegion
from jaxlim._neyman.nuisance_search import climb, climb_with_toys
from jaxlim._neyman.orderings import Ordering
from jaxlim._neyman.subdivision import subdivide, subdivided_sums
from jaxlim._neyman.submodels import other_parameters
from jaxlim._neyman.tails import Sums, Tails
from jaxlim._neyman.toys import Toys

CLIPPED_SHARE = 0.01  # Of 1 - cl, or of a p-value.
_SMALLEST = 1e-290
_SEARCH_SHARE = 1 / 3  # Of the toys.
_MOST_SEARCH_NUMBERS = 1 << 25  # In the toys that a search stores at once.
_MOST_POOLS = 8
_FINE_RADII = 12  # Of a design that is tested whole.


class SearchedTails(Tails):
    """The largest p-values that a search found."""

    shortfall: Any = 0.0  # A bound on what it missed at each value.
    blur: float = 1.0  # The error of a search with toys, in units of that of their test.

    def doubting(self, shortfall: Any, blur: float) -> "SearchedTails":
        self.shortfall, self.blur = shortfall, blur
        return self

    def joined(self, more: Tails) -> "SearchedTails":
        assert isinstance(more, SearchedTails)
        return SearchedTails(*super().joined(more)).doubting(0.0, max(self.blur, more.blur))

    @property
    def jumps(self) -> np.ndarray:
        """A search places a jump only to within a cell, so ends are not pressed on."""
        return np.zeros(len(self.values) - 1, bool)

    @property
    def error(self) -> np.ndarray:
        sums, error = self.sums, super().error
        if self.toys:  # The true top may be at a point that few toys reach.
            spread = np.sqrt(self._variance(sums.tail, sums.tail_squares))
            reach = self._combined(sums.tail + 3 * spread) - self._combined(sums.tail)
            error = self.blur * np.maximum(error, reach / 3 * self.possible)
        steps = abs(np.diff(self.p)) * super().jumps / 12**0.5 if sums.bend.size else []
        steps = np.append(steps, np.zeros(len(self.values) - len(steps)))
        return error + steps + self.shortfall / 3


def _sums_with_neighbours(block: Block, shape: Any, between: bool) -> Sums:
    """Each value has three nuisance points: the last value's best, its own, and the next one's.

    Its own gives its p-value. Across a cell, the points of both ends are each held still.
    """
    count, values = len(block.weights), shape[0]
    weights = block.weights.reshape(count, *shape)
    margins = np.broadcast_to(block.margins, (*weights.shape, block.margins.shape[-1]))
    own = Sums.of(Block({}, weights[:, :, 1], margins[:, :, 1:2]), (values, 1), False)
    weights, margins = (np.stack([a[:, :-1, 1:], a[:, 1:, :2]], axis=1) for a in (weights, margins))
    ends = 2, 2 * (values - 1)
    cells = Sums.of(
        Block({}, weights.reshape(count, -1), margins.reshape(count, *ends, -1)), ends, between
    )
    shape = values - 1, 2, -1
    return own._replace(
        certain=cells.certain.reshape(2, *shape),
        possible=cells.possible.reshape(2, *shape),
        bend=cells.bend.reshape(shape),
    )


def _interpolated_sums(block: Block, shape: Any, between: bool) -> Sums:
    """For nuisance points that jump from value to value, so that no toy has a path to follow."""
    sums = Sums.of(block, shape, between)
    return sums._replace(**{name: subdivide(getattr(sums, name)) for name in Sums._fields[:5]})


class _Searching(Construction):
    """The largest p-value over a region of nuisance values."""

    charged_share = 0.0

    def __init__(self, profile: Profile, ordering: Ordering) -> None:
        super().__init__(profile, ordering)
        self.nuisance_count = len(other_parameters(self.fitter.model, self.held))
        if self.nuisance_count > MOST_NUISANCE_PARAMETERS:
            raise ValueError(
                f"at most {MOST_NUISANCE_PARAMETERS} nuisance parameters can be searched, and the "
                f"model has {self.nuisance_count}: use nuisance='profile'"
            )
        self._ranks_move: bool | None = None
        self._margins: dict[bytes, Callable[[Data], np.ndarray]] = {}

    def region(self, values: np.ndarray) -> NuisanceRegion:
        raise NotImplementedError

    def margins(self, hypotheses: Hypotheses, loose: bool) -> Callable[[Data], np.ndarray]:
        """Outcomes that a search has ranked are not ranked again for the test."""
        if loose or self._ranks_move is not False:
            return super().margins(hypotheses, loose)
        if (key := hypotheses.ranked.tobytes()) not in self._margins:
            margins = super().margins(hypotheses, loose)
            self._margins = {key: functools.partial(Memory().recall, margins)}
        return self._margins[key]

    def ranks_move(self, region: NuisanceRegion) -> bool:
        """Whether the ordering depends on the nuisance values, as one by probability does."""
        if self._ranks_move is None:
            first = region.design(2)[region.owners == region.owners[0]]
            points = first.reshape(1, -1, first.shape[-1])
            ranks = self.observed_ranks(Hypotheses(points, points, np.zeros(1, bool)))
            self._ranks_move = not np.allclose(ranks, ranks[:, :1], rtol=1e-5, atol=1e-5)
        return self._ranks_move

    def tails(self, values: np.ndarray, ensemble: Ensemble) -> Tails:
        if self.nuisance_count == len(self.pinned[0]):
            return super().tails(values, ensemble)
        region = self.region(values)
        shortfall, blur = np.zeros(()), 1.0
        if not region.owners.size:
            points, moving = region.fitted[:, None], True
        elif isinstance(ensemble, Toys):
            moving = self.ranks_move(region)
            points, ensemble, blur = self._search_with_toys(region, values, ensemble)
        else:
            moving = self.ranks_move(region)
            points, shortfall = self._search_exactly(region, ensemble)
        sums_of: Any = Sums.of
        if not ensemble.toys and len(values) > 1:
            neighbours = (np.arange(len(values))[:, None] + [-1, 0, 1]).clip(0, len(values) - 1)
            points, sums_of = points[neighbours, 0], _sums_with_neighbours
            points[..., self.held] = values[:, None]
        is_subdivided = isinstance(ensemble, Toys) and ensemble.subdivide and len(values) > 1
        if is_subdivided:
            sums_of = _interpolated_sums if moving else subdivided_sums
        ranked = points if moving else region.fitted[:, None]
        tails = self.tails_at(
            values, Hypotheses(points, ranked, region.possible), ensemble, sums_of
        )
        if is_subdivided:
            possible = subdivide(1.0 * tails.possible) > 0
            tails = tails._replace(values=subdivide(values), possible=possible)
        tails = tails._replace(charged_share=self.charged_share)
        return SearchedTails(*tails).doubting(shortfall, blur)

    def _climb(
        self, region: NuisanceRegion, pool: Pool, level: float, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        # Where ranks move, p has a tooth for each outcome that changes sides; else it is smooth.
        moving, size = self.ranks_move(region), len(region.free)
        radii = {1: 8, 2: 3}.get(size, 2) * (3 if moving and size < 3 else 1)
        return climb(region, pool, radii, 6 if moving else 3, level, count)

    def _search_exactly(
        self, region: NuisanceRegion, ensemble: Ensemble
    ) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(ensemble, Enumeration) and self.ranks_move(region):
            ensemble = ensemble._replace(log_cut=ensemble.log_cut + 4)
        moving, level = self.ranks_move(region), self.level * (1 - self.charged_share)
        design = region.design(2 if len(region.free) == 1 else 1)
        pool, rows = Pool(self, region, ensemble, design, moving), np.arange(len(design))
        points, shortfall = self._climb(region, pool, level, 1)
        # A pool lacks outcomes that are accepted only between its points. That raises p there,
        # which draws the search, so the place that it finds joins the design.
        for number in range(_MOST_POOLS if moving and len(region.free) > 1 else 0):
            found = points[region.owners]
            design, claimed = np.concatenate([design, found], axis=1), pool.pvalues(found, rows)
            pool = Pool(self, region, ensemble, design, moving)
            excess = (claimed - pool.pvalues(found, rows))[:, 0]
            if (excess <= 10 * pool.resolution * claimed[:, 0].clip(level)).all():
                return points, shortfall
            points, shortfall = self._climb(region, pool, level, 1)
            np.maximum.at(shortfall, region.owners, excess * (number == _MOST_POOLS - 1))
        return points, shortfall

    def _search_with_toys(
        self, region: NuisanceRegion, values: np.ndarray, toys: Toys
    ) -> tuple[np.ndarray, Toys, float]:
        """Points for each value, the toys that are left to test them, and the search's blur."""
        count, moving = len(region.free), self.ranks_move(region)
        rounds = 1 if count < 2 + moving else 3
        wanted = max(int(_SEARCH_SHARE * toys.toys) // rounds, 1)
        numbers = sum(values.size for values in self.fitter.data.values()) + len(region.owners)
        each = min(wanted, max(_MOST_SEARCH_NUMBERS // numbers, 1))
        flanks, middle = self.flanks(values), region.owners[region.possible.sum() // 2]
        streams = itertools.count(toys.stream + (1 << 30), 1 << 24)

        def beside(points: np.ndarray) -> np.ndarray:
            """The flanks, moved as these nuisance points are."""
            if not len(flanks):
                return flanks
            ends, start = points.reshape(-1, 1, points.shape[-1]), region.fitted[middle]
            # Near a lower bound, as for a rate, the data change with the root of the distance.
            lower, upper = self.fitter.model.box
            shrink = np.sqrt((ends - lower) / (start - lower))
            shrink = np.where(shrink < 1, shrink, 1.0)
            moved = np.vstack(ends + shrink * (flanks - start)).clip(lower, upper)
            discrete = self.fitter.model.layout.flags("discrete")
            discrete[list(self.held)] = False
            moved[:, discrete] = points.reshape(len(ends), -1)[:, discrete].repeat(len(flanks), 0)
            return moved[np.isfinite(self.fitter.costs(moved))]

        def pool_at(points: np.ndarray) -> Pool:
            generators = beside(points[region.owners == middle])
            ensemble = toys._replace(toys=each, stream=next(streams), flanks=generators)
            return Pool(self, region, ensemble, points, moving)

        def for_each_value(design: np.ndarray) -> np.ndarray:
            points = np.repeat(region.fitted[:, None], design.shape[1], axis=1)
            points[region.possible] = design[: region.possible.sum()]
            return points

        # Noise hides a gentle rise from a search. Where p is smooth, the same toys test a whole
        # design, since a toy's rank is the same throughout. Only on a line is that fine enough.
        design = region.design({1: 4, 2: 2}.get(count, 1))
        if count < 2 and not moving and len(region.owners) == region.possible.sum():
            tested = for_each_value(region.design(_FINE_RADII))
            return tested, toys._replace(flanks=beside(for_each_value(design)[middle])), 1.0
        tested = for_each_value(design if count < 3 and not moving else design[:, :1])
        pool = pool_at(design)
        if rounds == 1 or pool.has_teeth:
            found, rounds = self._climb(region, pool, 0.0, 2)[0], 1
        else:
            found = climb_with_toys(region, pool_at, pool, rounds, 2)
        # A slope of p that is as large as its noise is half missed. That noise grows with the
        # number of directions, and the loss with the region's radius.
        blur = np.sqrt(1 + wanted / each * (1 if moving else count * region.drop / 8))
        points = np.concatenate([tested, found], axis=1)
        rest = max(toys.toys - rounds * each, 1)
        return points, toys._replace(toys=rest, flanks=beside(points[middle])), blur


class Supremum(_Searching):
    """Berger and Boos's test: nuisance values are clipped, and their probability is charged.

    At a level alpha, those outside a confidence set of level 1 - CLIPPED_SHARE alpha are left out.
    The p-value is the lowest level at which that test rejects.
    """

    description = (
        "with the largest p-value over a confidence set for the nuisance parameters, whose "
        f"error rate ({CLIPPED_SHARE:.0%} of the test's) is charged to the p-value"
    )
    charged_share = CLIPPED_SHARE
    _guess = 0.0  # Of the p-value, where there is no level.

    def region(self, values: np.ndarray) -> NuisanceRegion:
        # Two more degrees of freedom than Wilks' exceed Chernoff's bound, 2 exp(-drop), which
        # holds for one Poisson or binomial parameter however few the counts.
        clipped = max(CLIPPED_SHARE * (self.level or self._guess or 1), 1e-300)
        return NuisanceRegion(self, values, chdtri(self.nuisance_count + 2, clipped) / 2)

    def hypotheses(self, values: np.ndarray) -> Hypotheses:
        at_fit = super().hypotheses(values)
        searched = self.level and self.nuisance_count > len(self.pinned[0])
        if not searched or len(values) > 1 or not at_fit.possible.all():
            return at_fit
        region = self.region(values)
        if self.ranks_move(region):
            raise ValueError(
                "with this ordering each nuisance value has its own belt: give them with at="
            )
        points = region.design(16 if len(region.free) == 1 else 4)
        return at_fit._replace(
            generating=points.reshape(1, -1, points.shape[-1]), charge=CLIPPED_SHARE * self.level
        )

    def tails(self, values: np.ndarray, ensemble: Ensemble) -> Tails:
        if self.level or not self.nuisance_count:
            return super().tails(values, ensemble)
        if not self._guess:
            rise = np.nanmax(self.profile.fits(values).cost - self.peak.best.cost, initial=0)
            self._guess = max(chdtrc(len(self.held), 2 * rise), _SMALLEST)
            if isinstance(ensemble, Toys):
                each = ensemble.toys // 16
                for number in (1, 2):
                    stream = ensemble.stream + (number << 28)
                    self._improve_guess(values, ensemble._replace(toys=each, stream=stream))
                ensemble = ensemble._replace(toys=ensemble.toys - 2 * each)
        if ensemble.toys:
            return self._improve_guess(values, ensemble)
        # The clipped set depends on the p-value, weakly: secant steps find where the two agree.
        history = []
        for _ in range(8):
            log_guess = np.log(self._guess)
            tails = self._improve_guess(values, ensemble)
            history.append((log_guess, miss := np.log(self._guess) - log_guess))
            if abs(miss) < 1e-3:
                break
            if len(history) > 1:
                slope = min((miss - history[-2][1]) / (log_guess - history[-2][0]), -1)
                self._guess = np.exp(log_guess - miss / slope)
        return tails

    def _improve_guess(self, values: np.ndarray, ensemble: Ensemble) -> Tails:
        tails = super().tails(values, ensemble)
        if tails.p.min() > 0:
            self._guess = max(tails.p.min(), _SMALLEST)
        return tails


class Projection(_Searching):
    """A value is accepted if the confidence region in all the parameters reaches it."""

    description = "projected from the confidence region in all the parameters"

    def __init__(self, profile: Profile, ordering: Ordering) -> None:
        super().__init__(profile, ordering)
        if self.nuisance_count:
            self.ranked_parameters = tuple(range(len(self.fitter.model.start)))

    def flanks(self, values: np.ndarray) -> np.ndarray:
        """The tail surrounds the point, so toys are drawn there too."""
        points, possible = self.fitted(values)
        return np.concatenate([super().flanks(values), *[points[possible][:1]] * 2])

    def ranks_move(self, region: NuisanceRegion) -> bool:
        if self.ordering.one_sided or not super().ranks_move(region):
            raise ValueError(
                "a projection needs an ordering that tests the nuisance parameters too, as the "
                "likelihood ratio and the probability do: use nuisance='supremum' with this one"
            )
        return True

    def region(self, values: np.ndarray) -> NuisanceRegion:
        # Further out, p has fallen by more than any tooth is high.
        return NuisanceRegion(self, values, 4.5)
