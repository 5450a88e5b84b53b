"""Normalised ascent from many starts, the weaker of which are dropped early.

A step moves each parameter toward the point of its unit ball that best aligns with the gradient, adds momentum
and projects back, so there is no learning rate to tune. The step and the smoothing of the ReLU's derivative both
shrink as the race goes on.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.problem import Weights
from radcomp.core.search import Maxima

MOMENTUM = 0.75
STEP = (1.0, 0.06)
CAUTIOUS_STEP = (0.25, 0.04)
"""For objectives whose maxima may lie inside the balls, which long steps jump over."""
SMOOTHING = (0.35, 0.02)
"""The half-width of the ramp that stands in for the ReLU's derivative, over the pre-activations' root mean square."""
FEW_ROWS = 128
"""Up to this many rows, single kinks decide the maximum and steps are cheap, so the search is longer and finer."""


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
        longer = math.sqrt(effort) * (2.5 if few else 1)
        starts = math.ceil(starts * math.sqrt(effort) * (2 if few else 1))
        shares = ((1, 0.17), (4, 0.28), (16, 0.55))
        stages = tuple((math.ceil(starts / cut), math.ceil(steps * longer * share) + 1) for cut, share in shares)
        return cls(stages, 1 + 0.35 * math.log2(max(longer, 1)), CAUTIOUS_STEP if cautious else STEP)

    @property
    def starts(self) -> int:
        return self.stages[0][0]


class Moment(NamedTuple):
    progress: Array
    """From 0 at the first step to exactly 1 at the last."""
    smoothing: Array
    step: Array


class Probe(NamedTuple):
    """A look at the objective. Every array has the leading axes (draws, starts)."""

    value: Array
    direction: Any
    weights: Weights
    """The weights that attain ``value``."""


class Outcome(NamedTuple):
    weights: Weights
    value: Array
    gain: Array
    lead: Array
    flat: Array
    non_finite: Array

    def found(self, weights: Weights) -> Maxima:
        """As a result with these ``weights``, and with gain and lead as shares of the value."""
        value = self.value.astype(np.float64)
        size = np.where(value > 0, value, np.inf)
        gain, lead = (np.where(np.isfinite(gap), gap, 0) / size for gap in (self.gain, self.lead))
        symptoms = np.stack([gain, lead, self.flat, self.non_finite], 1)
        return Maxima(weights, value, np.full(len(value), np.inf), symptoms)


def _per_start(mask: Array, like: Array) -> Array:
    return mask.reshape(mask.shape + (1,) * (like.ndim - mask.ndim))


def _select(tree: Any, index: Array) -> Any:
    return jax.tree.map(lambda a: a[jnp.arange(len(a))[:, None], index], tree)


def keep_best(best: tuple[Array, Weights], value: Array, weights: Weights) -> tuple[Array, Weights]:
    """The better of two (value, weights) for each start. NaN never wins."""
    wins = value > best[0]
    return jax.tree.map(lambda new, old: jnp.where(_per_start(wins, new), new, old), (value, weights), best)


def winner(value: Array, weights: Weights, history: Array, lead: Array, early: Array) -> Outcome:
    """The best start of each draw.

    ``history`` is the best value after each late step, (steps, draws), and ``early`` is every start's value at each
    early step, (steps, draws, starts).
    """
    weights = jax.tree.map(lambda a: a[:, 0], _select(weights, value.argmax(1)[:, None]))
    return Outcome(
        weights,
        value.max(1),
        history[-1] - history[len(history) * 3 // 4 - 1],
        lead,
        (early == early[0]).all((0, 2)),
        ~jnp.isfinite(early).all((0, 2)),
    )


def race(
    start: Any, probe: Callable[[Any, Moment, bool], Probe], project: Callable[[Any], Any], plan: RacePlan
) -> Outcome:
    """Climb from ``start``, a pytree with leading axes (draws, starts).

    ``probe(point, moment, final)`` need give a true value only if ``final``; before that it only ranks starts.
    """
    progress = np.linspace(0, 1, sum(steps for _, steps in plan.stages), dtype=np.float32)
    moments = Moment(
        progress, *(first * (last / first) ** (progress * plan.reach) for first, last in (SMOOTHING, plan.step))
    )

    def advance(state: Any, moment: Moment, final: bool) -> tuple[Any, Probe]:
        point, velocity = state
        seen = probe(point, moment, final)
        moved = project(
            jax.tree.map(lambda p, g, v: p + moment.step * g + MOMENTUM * v, point, seen.direction, velocity)
        )
        return (moved, jax.tree.map(jnp.subtract, moved, point)), seen

    def heat(state: Any, moment: Moment) -> tuple[Any, Array]:
        state, seen = advance(state, moment, False)
        return state, seen.value

    def final(carry: Any, moment: Moment) -> tuple[Any, Array]:
        state, seen = advance(carry[0], moment, True)
        best = keep_best(carry[1], seen.value, seen.weights)
        return (state, best), best[0].max(1)

    state, done = (start, jax.tree.map(jnp.zeros_like, start)), 0
    heats, lead = [], jnp.zeros(len(jax.tree.leaves(start)[0]), jnp.float32)
    for (starts, steps), (survivors, _) in zip(plan.stages, plan.stages[1:], strict=False):
        state, values = jax.lax.scan(heat, state, Moment(*(part[done : done + steps] for part in moments)))
        heats.append(values)
        ranked, order = jax.lax.top_k(jnp.where(jnp.isnan(values[-1]), -jnp.inf, values[-1]), starts)
        state, done = _select(state, order[:, :survivors]), done + steps
        if starts > 1:
            lead = ranked[:, 0] - ranked[:, 1]

    shapes = jax.eval_shape(lambda point: probe(point, Moment(*(part[0] for part in moments)), True), state[0])
    nothing = jax.tree.map(lambda a: jnp.full(a.shape, -jnp.inf, a.dtype), (shapes.value, shapes.weights))
    (_, best), history = jax.lax.scan(final, (state, nothing), Moment(*(part[done:] for part in moments)))
    return winner(best[0], best[1], history, lead, heats[0])
