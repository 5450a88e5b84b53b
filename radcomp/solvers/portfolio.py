"""The search for a problem with no reduction: unlike methods, each kept for as long as it is of use.

On the trial draws every method runs. Later draws get only the methods without which those would have lost. A draw
whose best value was reached by a single start gets new starts, and its best points are climbed while they rise.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.problem import Problem
from radcomp.core.search import Ascent, Batch, Maxima, Search, Symptom
from radcomp.core.trial import Trial
from radcomp.solvers import curvature, pool, recipes
from radcomp.solvers.lbfgs import Climber
from radcomp.solvers.pool import Pool, generators
from radcomp.solvers.program import Staged
from radcomp.solvers.recipes import GROWING, RECIPES, Pace, Recipe
from radcomp.solvers.sampling import FEW_PARAMETERS, Sampler
from radcomp.solvers.survey import Survey, soft_shares, survey

AGREEMENT = 3e-3
"""Two starts whose values are within this share of each other have found the same maximum."""
RISE = 1e-3
"""Climbing goes on while a leg gains this share of the value."""
START_WORK, MOST_STARTS, FEWEST_STARTS = 2**22, 8, 2
"""The starts of one recipe share this many products of a parameter with a row, within these limits."""
PASSES = 8
"""A number that the forward pass makes costs about as much as so many of those products."""
SMALL_PROBLEM = 2**17
"""Where an evaluation touches more numbers than these, restarts and polishing are cut in proportion."""


class Allowance(NamedTuple):
    """How much a portfolio may do for one draw at the default effort."""

    recipes: tuple[Recipe, ...]
    pace: Pace
    restarts: int
    polishes: int
    hops: int = 0
    """Rounds of basin hopping, which only a check uses."""
    sampling: int = 1
    """The multiple of the effort for a search with no gradients."""
    salt: int = 1
    """Sets the random starts apart from those of another search."""
    starts: int = 0
    """On a problem that does not saturate; otherwise they follow from its size."""


RUGGED = Allowance(RECIPES, Pace(legs=5, steps=32), restarts=3, polishes=4)
RUGGED_CHECK = Allowance(RECIPES, Pace(legs=6, steps=36), restarts=5, polishes=6, hops=2, sampling=2, salt=2)
TAME_CHECK = Allowance((GROWING,), Pace(legs=2, steps=14), restarts=0, polishes=0, salt=2)
"""A reduced problem is cheap to search, and so must its check be."""
SLOW_RACE, SLOW_CHECK = 100, TAME_CHECK._replace(pace=Pace(legs=3, steps=56), starts=4)
"""A problem whose race needs so many steps has many parameters. Its check needs length more than starts."""


def allowance_for(how: Ascent, *, is_check: bool) -> Allowance:
    if not how.rugged:
        is_slow = how.steps >= SLOW_RACE
        return SLOW_CHECK if is_slow else TAME_CHECK._replace(starts=max(how.starts, MOST_STARTS))
    allowance = RUGGED_CHECK if is_check else RUGGED
    if how.fits:
        return allowance
    return allowance._replace(recipes=tuple(each for each in RECIPES if not each.fit), restarts=2 * allowance.restarts)


Method = Callable[[Batch, int], Pool]
"""From draws, and a number that is new for each call on them, to points."""


class Portfolio:
    def __init__(
        self, problem: Problem, allowance: Allowance, effort: float, race: Callable[[Staged], Search] | None
    ) -> None:
        """``race`` makes the first method, which is the cheapest. Without it, all the others run on every draw."""
        self.allowance, self.effort, self.make_race = allowance, effort, race
        self.pace = allowance.pace._replace(steps=math.ceil(allowance.pace.steps * math.sqrt(effort)))
        self.is_tame = allowance.recipes == (GROWING,)
        self.trial = Trial()
        self._stage(problem)
        self.thrift = min(SMALL_PROBLEM / self.staged.numbers, 1)
        self.surveys: dict[tuple[int, ...], Survey] = {}

    def _stage(self, problem: Problem) -> None:
        self.problem, self.staged, self.soft = problem, Staged(problem), soft_shares(problem)
        self.race = None if self.make_race is None else self.make_race(self.staged)
        if self.is_tame:
            self.climber = Climber(self.staged, self.allowance.starts, {})
        else:
            work = max(self.staged.parameters * problem.rows, PASSES * self.staged.footprint)
            starts = min(max(START_WORK // work, FEWEST_STARTS), MOST_STARTS)
            self.climber = Climber(self.staged, starts, curvature.level(problem.feasible))

    def _survey(self, shape: tuple[int, ...]) -> Survey:
        """Made on first use, so that all the programs of a class can compile at the same time."""
        if self.is_tame:
            return Survey(0.0, flat=False, broken_gradients=False, non_finite=False)
        if shape not in self.surveys:
            found = survey(self.climber, self.soft, shape)
            careful = self.problem.network.careful
            if found.broken_gradients and careful is not None:
                self._stage(replace(self.problem, network=careful))
                found = survey(self.climber, self.soft, shape)
            self.surveys[shape] = found
        return self.surveys[shape]

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.problem, self.staged, self.soft, self.effort * self.allowance.sampling)

    def _streams(self, batch: Batch, call: int) -> list[np.random.Generator]:
        return generators(batch.keys, 2**16 * self.allowance.salt + call)

    def _raced(self, batch: Batch, call: int) -> Pool:
        assert self.race is not None
        found = self.race.run(batch)
        points = {name: array[:, None] for name, array in self.staged.point(found.weights).items()}
        return Pool(points, np.where(np.isfinite(found.values), found.values, -np.inf)[:, None])

    def _cooked(self, recipe: Recipe, batch: Batch, call: int) -> Pool:
        return recipes.cook(self.climber, recipe, self.pace, self.soft, batch.signs, self._streams(batch, call))

    def _sampled(self, evolves: bool, batch: Batch, call: int) -> Pool:
        """Its points crowd around one maximum, so all but the best would pass for agreement."""
        return self._sampler(batch.signs, self._streams(batch, call), evolves=evolves).top(1)

    def _methods(self, seen: Survey) -> list[tuple[Method, Recipe | None]]:
        """Each with its recipe, if it has one. They are in the order in which ties are settled."""
        methods: list[tuple[Method, Recipe | None]] = []
        if not seen.flat:
            methods += [] if self.race is None else [(self._raced, None)]
            methods += [(partial(self._cooked, recipe), recipe) for recipe in self.allowance.recipes]
        is_small = self.staged.parameters <= FEW_PARAMETERS and not self.is_tame
        if is_small or seen.flat or seen.broken_gradients:
            methods.append((partial(self._sampled, seen.flat or seen.broken_gradients), None))
        return methods

    def _solve(self, batch: Batch, seen: Survey, chosen: list[int] | None) -> tuple[Maxima, Array]:
        """The maxima by the ``chosen`` methods or by all, and each method's own best over the typical member's."""
        methods = [method for i, method in enumerate(self._methods(seen)) if chosen is None or i in chosen]
        offsets = seen.centre * batch.signs.reshape(len(batch.signs), -1).sum(1, dtype=np.float64)
        best = pool.empty(self.problem.feasible, len(offsets), self.climber.starts)
        scores = np.full((len(methods), len(offsets)), -np.inf)
        for call, (method, _) in enumerate(methods):
            draws = np.arange(len(offsets))
            if self.thrift < 1 and call > 1:  # on a large problem, two methods that agree settle a draw
                draws = draws[~_agree(*np.sort(scores, axis=0)[:-3:-1])]
            if len(draws):
                found = method(batch.taken(draws), call)
                best.absorb(draws, found)
                scores[call, draws] = found.best - offsets[draws]
        symptoms = np.zeros((len(offsets), len(Symptom)))
        symptoms[:, Symptom.FLAT], symptoms[:, Symptom.NON_FINITE] = seen.flat, seen.non_finite
        standing = np.argsort(-scores, axis=0, kind="stable")
        self._restart(batch, best, offsets, methods, standing)
        if not seen.flat:
            leaders = [methods[i][1] or GROWING for i in standing[0]]
            self._hop(batch, best, leaders)
            symptoms[:, Symptom.GAIN] = self._polish(batch, best, offsets, leaders)
        weights = self.staged.weights({name: array[:, 0] for name, array in best.top(1).points.items()})
        return Maxima(weights, best.best, np.full(len(offsets), np.inf), symptoms), scores.T

    def _restart(
        self, batch: Batch, best: Pool, offsets: Array, methods: list[tuple[Method, Recipe | None]], standing: Array
    ) -> None:
        """Where no second start confirms the best value, the draw's two leading methods take turns at new starts."""
        repeatable = np.array([method != self._raced for method, _ in methods])
        order = np.array([column[repeatable[column]] for column in standing.T])
        for number in range(
            round(self.allowance.restarts * math.sqrt(self.effort) * self.thrift) if repeatable.any() else 0
        ):
            unconfirmed = ~_agree(*(best.top(2).values.T - offsets))
            turn = order[:, number % min(order.shape[1], 2)]
            for i in np.unique(turn[unconfirmed]):
                draws = np.flatnonzero(unconfirmed & (turn == i))
                best.absorb(draws, methods[i][0](batch.taken(draws), len(methods) + number))

    def _hop(self, batch: Batch, best: Pool, leaders: list[Recipe]) -> None:
        for number in range(round(self.allowance.hops * self.thrift)):
            for recipe, draws in _by_recipe(leaders, np.ones(len(leaders), bool)):
                streams = self._streams(batch.taken(draws), 2**15 + number)
                signs, pace = batch.signs[draws], self.pace
                best.absorb(
                    draws, recipes.reheat(self.climber, recipe, pace, self.soft, signs, streams, best.taken(draws))
                )

    def _polish(self, batch: Batch, best: Pool, offsets: Array, leaders: list[Recipe]) -> Array:
        """Climb while values rise. Gives the share that each draw gained in its last leg."""
        gains = np.where(np.isfinite(best.best), np.inf, 0.0)
        for _ in range(math.ceil(self.allowance.polishes * math.sqrt(self.thrift))):
            for recipe, draws in _by_recipe(leaders, gains > RISE):
                before = best.best[draws]
                best.absorb(
                    draws, recipes.polish(self.climber, recipe, self.pace.steps, batch.signs[draws], best.taken(draws))
                )
                size = best.best[draws] - offsets[draws]
                gains[draws] = (best.best[draws] - before) / np.where(size > 0, size, np.inf)
        return gains

    def run(self, batch: Batch) -> Maxima:
        seen = self._survey(batch.signs.shape[1:])
        if self.race is None:
            return self._solve(batch, seen, None)[0]

        def by_the_chosen(draws: Array, chosen: list[int]) -> Maxima:
            if self.race is not None and chosen == [0] and not seen.flat:
                return self.race.run(batch.taken(draws))
            return self._solve(batch.taken(draws), seen, chosen)[0]

        return self.trial.run(batch, lambda draws: self._solve(batch.taken(draws), seen, None), by_the_chosen)


def _agree(first: Array, second: Array) -> Array:
    return second >= first * (1 - AGREEMENT * np.sign(first))


def _by_recipe(leaders: list[Recipe], wanted: Array) -> list[tuple[Recipe, Array]]:
    """The ``wanted`` draws, in groups that have the same leading recipe."""
    groups: dict[Recipe, list[int]] = {}
    for draw in np.flatnonzero(wanted).tolist():
        groups.setdefault(leaders[draw], []).append(draw)
    return [(recipe, np.array(draws)) for recipe, draws in groups.items()]
