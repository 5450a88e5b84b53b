"""Normalised ascent from many starts, the weaker of which are dropped early.

A step moves each parameter toward the point of its unit ball that best aligns with the gradient, adds momentum
and projects back, so there is no learning rate to tune. The step and the smoothing of the ReLU's derivative both
shrink as the race goes on.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Generic, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, ArrayT
from radcomp.core.problem import Weights
from radcomp.core.search import Maxima

JaxWeights = dict[str, jax.Array]

MOMENTUM = 0.75
STEP = (1.0, 0.06)
"""The first and the last length of a step, in radii of the ball."""
CAUTIOUS_STEP = (0.25, 0.04)
"""For objectives whose maxima may lie inside the balls, which long steps jump over."""
SMOOTHING = (0.35, 0.02)
"""The half-width of the ramp that stands in for the ReLU's derivative, over the pre-activations' root mean square."""
FEW_ROWS = 128
"""Up to this many rows, single kinks decide the maximum and steps are cheap, so the search is longer and finer."""
FEW_ROWS_STARTS, FEW_ROWS_STEPS = 2, 2.5
"""How many times more starts and steps that search has."""
STAGES = ((1, 0.17), (4, 0.28), (16, 0.55))
"""For each stage: one in how many starts is still running, and its share of the steps."""
REACH_PER_DOUBLING = 0.35
"""How much further the schedules run for twice the steps, so that a longer search also ends finer."""


class RacePlan(NamedTuple):
    stages: tuple[tuple[int, int], ...]
    """The starts and steps of each stage."""
    reach: float
    """How far the two schedules run: 1 ends at the second entries of ``step`` and SMOOTHING."""
    step: tuple[float, float]

    @classmethod
    def of(cls, starts: int, steps: int, effort: float, rows: int, cautious: bool = False) -> "RacePlan":
        """Effort is shared equally between more starts and more steps."""
        few = rows <= FEW_ROWS
        longer = math.sqrt(effort) * (FEW_ROWS_STEPS if few else 1)
        starts = math.ceil(starts * math.sqrt(effort) * (FEW_ROWS_STARTS if few else 1))
        stages = tuple((math.ceil(starts / cut), math.ceil(steps * longer * share) + 1) for cut, share in STAGES)
        reach = 1 + REACH_PER_DOUBLING * math.log2(max(longer, 1))
        return cls(stages, reach, CAUTIOUS_STEP if cautious else STEP)

    @property
    def starts(self) -> int:
        return self.stages[0][0]


class Moment(NamedTuple):
    progress: jax.Array
    """From 0 at the first step to exactly 1 at the last."""
    smoothing: jax.Array
    step: jax.Array


class Probe(NamedTuple):
    """A look at the objective. Every array has the leading axes (draws, starts)."""

    value: jax.Array
    direction: Any
    weights: JaxWeights
    """The weights that attain ``value``."""


class Outcome(NamedTuple, Generic[ArrayT]):
    """The best start of each draw, with the measures of ``Symptom``. Gain and lead are in units of the value."""

    weights: dict[str, ArrayT]
    value: ArrayT
    gain: ArrayT
    lead: ArrayT
    flat: ArrayT
    non_finite: ArrayT


def maxima(outcome: Outcome[Array], weights: Weights) -> Maxima:
    """The outcome as a result with these ``weights``, and with gain and lead as shares of the value."""
    value = outcome.value.astype(np.float64)
    size = np.where(value > 0, value, np.inf)
    gain, lead = (np.where(np.isfinite(gap), gap, 0) / size for gap in (outcome.gain, outcome.lead))
    symptoms = np.stack([gain, lead, outcome.flat, outcome.non_finite], 1)
    return Maxima(weights, value, np.full(len(value), np.inf), symptoms)


def per_start(numbers: ArrayT, like: ArrayT) -> ArrayT:
    """One number for each start, shaped to broadcast against a parameter."""
    return numbers.reshape(numbers.shape + (1,) * (like.ndim - numbers.ndim))


def _select(tree: Any, index: jax.Array) -> Any:
    return jax.tree.map(lambda a: a[jnp.arange(len(a))[:, None], index], tree)


def keep_best(
    best: tuple[jax.Array, JaxWeights], value: jax.Array, weights: JaxWeights
) -> tuple[jax.Array, JaxWeights]:
    """The better of two (value, weights) for each start. NaN never wins."""
    wins = value > best[0]
    return jax.tree.map(lambda new, old: jnp.where(per_start(wins, new), new, old), (value, weights), best)


def winner(
    value: jax.Array, weights: JaxWeights, history: jax.Array, lead: jax.Array, early: jax.Array
) -> Outcome[jax.Array]:
    """The best start of each draw.

    ``history`` is the best value after each late step, (steps, draws), and ``early`` is every start's value at each
    early step, (steps, draws, starts).
    """
    weights = jax.tree.map(lambda a: a[:, 0], _select(weights, value.argmax(1)[:, None]))
    before_last_quarter = len(history) * 3 // 4 - 1
    return Outcome(
        weights,
        value.max(1),
        gain=history[-1] - history[before_last_quarter],
        lead=lead,
        flat=(early == early[0]).all((0, 2)),
        non_finite=~jnp.isfinite(early).all((0, 2)),
    )


def race(
    start: Any, probe: Callable[[Any, Moment, bool], Probe], project: Callable[[Any], Any], plan: RacePlan
) -> Outcome[jax.Array]:
    """Climb from ``start``, a pytree with leading axes (draws, starts).

    ``probe(point, moment, final)`` need give a true value only if ``final``; before that it only ranks starts.
    """
    progress = np.linspace(0, 1, sum(steps for _, steps in plan.stages), dtype=np.float32)
    smoothing, step = (first * (last / first) ** (progress * plan.reach) for first, last in (SMOOTHING, plan.step))

    def moments(index: int | slice) -> Moment:
        return Moment._make(schedule[index] for schedule in (progress, smoothing, step))

    def advance(state: Any, moment: Moment, final: bool) -> tuple[Any, Probe]:
        point, velocity = state
        seen = probe(point, moment, final)
        moved = project(
            jax.tree.map(lambda p, g, v: p + moment.step * g + MOMENTUM * v, point, seen.direction, velocity)
        )
        return (moved, jax.tree.map(jnp.subtract, moved, point)), seen

    def heat(state: Any, moment: Moment) -> tuple[Any, jax.Array]:
        state, seen = advance(state, moment, False)
        return state, seen.value

    def finish(carry: Any, moment: Moment) -> tuple[Any, jax.Array]:
        state, best = carry
        state, seen = advance(state, moment, True)
        best_value, best_weights = keep_best(best, seen.value, seen.weights)
        return (state, (best_value, best_weights)), best_value.max(1)

    state = (start, jax.tree.map(jnp.zeros_like, start))
    done = 0
    heats = []
    draws = len(jax.tree.leaves(start)[0])
    lead = jnp.zeros(draws, jnp.float32)
    for (starts, steps), (survivors, _) in pairwise(plan.stages):
        state, values = jax.lax.scan(heat, state, moments(slice(done, done + steps)))
        done += steps
        heats.append(values)
        ranked, order = jax.lax.top_k(jnp.where(jnp.isnan(values[-1]), -jnp.inf, values[-1]), starts)
        state = _select(state, order[:, :survivors])
        if starts > 1:
            lead = ranked[:, 0] - ranked[:, 1]

    shapes = jax.eval_shape(lambda point: probe(point, moments(0), True), state[0])
    nothing = jax.tree.map(lambda a: jnp.full(a.shape, -jnp.inf, a.dtype), (shapes.value, shapes.weights))
    (_, (value, weights)), history = jax.lax.scan(finish, (state, nothing), moments(slice(done, None)))
    return winner(value, weights, history, lead, heats[0])
