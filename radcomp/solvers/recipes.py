"""Unlike ways to lead L-BFGS from small weights, where nothing saturates, to the full radius."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.problem import FeasibleSet, Weights
from radcomp.solvers.lbfgs import Climber
from radcomp.solvers.pool import Pool, on_the_boundary
from radcomp.solvers.race import per_start

START_DEPTH = 0.55
"""Starts lie at this share of their first radius."""
FIRST_SMOOTHING = 0.3
"""The rounding of a ReLU's kink in the first leg. It halves with each leg, and the last has none."""
PASSING_NOISE = 0.3
"""The share of noise in a layer that starts by passing its inputs on."""
UNDAMPED = 1e3
"""A damping that drowns the curvature, which leaves the plain gradient."""
FIT_STEPS = 2
"""A fit must converge to be of use, so it has one leg less, and each is this many times as long."""
SHAKE = 0.25
"""The size of the noise that is added to a point before it is climbed again, over that of the point."""


class Recipe(NamedTuple):
    name: str
    damping: float = UNDAMPED
    """Directions in which the data vary less than this share of the most are treated as if they varied that much."""
    fit: float = 0.0
    """How much the legs before the last ask for outputs that equal the signs, and not just for their correlation."""
    stretches: bool = True
    """Whether the weights grow with the radius, which sharpens a fit, or stay put while the ball grows around them."""
    scatters: bool = False
    """Whether each start has a first radius of its own, anywhere up to the full one."""


GROWING = Recipe("growing radii")
RECIPES = (
    GROWING,
    Recipe("inside the ball", damping=1e-5, stretches=False, scatters=True),
    Recipe("smooth fit", damping=1e-2, fit=0.7, stretches=False),
    Recipe("sharp fit", damping=1e-4, fit=0.7, stretches=False),
    Recipe("growing fit", damping=1e-3, fit=0.5),
)


class Pace(NamedTuple):
    legs: int
    steps: int


def _starts(feasible: FeasibleSet, streams: Sequence[np.random.Generator], count: int) -> Weights:
    """Random layers lose a signal on its way through many, so every other start passes it on."""
    points = on_the_boundary(feasible, streams, count)
    for name, block in feasible.blocks:
        if block.passes_from is not None:
            identity = block.ball.normalise(np.eye(block.shape[-2], block.shape[-1], block.passes_from, np.float32), 2)
            points[name][:, ::2] = (1 - PASSING_NOISE) * identity + PASSING_NOISE * points[name][:, ::2]
    return points


def _follow(climber: Climber, recipe: Recipe, pace: Pace, signs: Array, points: Weights, first: Weights) -> Pool:
    """Grow the radii geometrically from their ``first`` shares. A leg on the way may hold a start's best point."""
    if recipe.fit:
        pace = Pace(pace.legs - 1, FIT_STEPS * pace.steps)
    best = None
    shares = first
    for leg in range(pace.legs):
        before = shares
        shares = {name: share ** (1 - leg / (pace.legs - 1)) for name, share in first.items()}
        if recipe.stretches:
            points = {name: a * per_start(shares[name] / before[name], a) for name, a in points.items()}
        is_last = leg == pace.legs - 1
        fit, smoothing = (0.0, 0.0) if is_last else (recipe.fit, FIRST_SMOOTHING / 2**leg)
        points, values, _ = climber(
            signs, points, shares, pace.steps, damping=recipe.damping, fit=fit, smoothing=smoothing
        )
        best = Pool(points, values) if best is None else _better(best, Pool(points, values))
    assert best is not None
    return best


def _better(old: Pool, new: Pool) -> Pool:
    wins = new.values > old.values
    points = {name: np.where(per_start(wins, array), array, old.points[name]) for name, array in new.points.items()}
    return Pool(points, np.maximum(old.values, new.values))


def cook(
    climber: Climber,
    recipe: Recipe,
    pace: Pace,
    soft: dict[str, float],
    signs: Array,
    streams: Sequence[np.random.Generator],
) -> Pool:
    """Follow a recipe from new random starts. ``soft`` is the share of each radius at which nothing saturates."""
    places = np.ones((len(signs), climber.starts))
    if recipe.scatters:
        places = np.stack([stream.uniform(0, 1.2, climber.starts) for stream in streams])
    first = {name: share**places for name, share in soft.items()}
    starts = _starts(climber.staged.program.feasible, streams, climber.starts)
    points = {name: START_DEPTH * per_start(first[name], array) * array for name, array in starts.items()}
    return _follow(climber, recipe, pace, signs, points, first)


def reheat(
    climber: Climber,
    recipe: Recipe,
    pace: Pace,
    soft: dict[str, float],
    signs: Array,
    streams: Sequence[np.random.Generator],
    pool: Pool,
) -> Pool:
    """Basin hopping: shake the best point, shrink it part of the way back to where it is soft, and grow it again."""
    feasible = climber.staged.program.feasible
    places = np.stack([stream.uniform(0, 0.7, climber.starts) for stream in streams])
    first = {name: share**places for name, share in soft.items()}
    noise, best = on_the_boundary(feasible, streams, climber.starts), pool.top(1).points
    shaken = {
        name: best[name] + SHAKE * block.ball.size(best[name], block.rank) * noise[name]
        for name, block in feasible.blocks
    }
    points = {name: per_start(first[name], array) * array for name, array in feasible.shrink(shaken).items()}
    return _follow(climber, recipe._replace(stretches=True), pace, signs, points, first)


def polish(climber: Climber, recipe: Recipe, steps: int, signs: Array, pool: Pool) -> Pool:
    """Climb on from the pool's own points, at the full radius."""
    pool = pool.top(climber.starts)
    whole = {name: np.ones(pool.values.shape) for name in pool.points}
    points, values, _ = climber(signs, pool.points, whole, steps, damping=recipe.damping)
    return _better(pool, Pool(points, values))
