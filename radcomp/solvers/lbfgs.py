"""L-BFGS on a smooth parametrisation of the feasible set: the one compiled step behind every recipe.

The radius, the smoothing, the fit, the damping and the number of steps are all arguments, so changing them never
compiles.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from radcomp.core.arrays import Array
from radcomp.core.problem import Weights
from radcomp.solvers.curvature import Curvature, preconditioned
from radcomp.solvers.program import Operands, Program, Staged
from radcomp.solvers.race import JaxWeights, per_start

MEMORY = 8
"""The number of past steps from which the curvature is estimated."""
FIRST_STEP = 0.3
"""The length of a step before any curvature is known, over that of the point."""
BACK_OFF = 0.25
"""A step that does not gain is tried again at this share of its length. There is no other line search."""
STALLED = 1e-4
"""A start stops once its steps have been cut to this share."""
LONGEST_STRIDE = 1e3
TINY = 1e-30
SMALL_LANE = 2**16
"""Numbers in a lane on a CPU. Draws drop out one by one here, so a wide lane would be mostly padding."""
SHARING_DRAWS = 4
"""Where reading the data is the main cost, so many draws share it all the same."""


class Terrain(NamedTuple):
    """What all the draws share."""

    operands: Operands
    curvature: Curvature
    centre: Any
    """The typical output, and next, how far outputs lie from it: what a fit to the signs aims at."""
    spread: Any


class Leg(NamedTuple):
    """One stretch of a climb. Every array has a leading axis of draws, and the first two then have one of starts."""

    start: Any
    """Unconstrained parameters, which ``squash`` maps into the unit balls."""
    shares: Any
    """The share of each radius that this leg may use."""
    steps: Any
    damping: Any
    fit: Any
    """The weight of a penalty on the squared outputs, which turns the correlation into a least-squares fit."""
    smoothing: Any


class Reached(NamedTuple):
    point: Any
    value: Any
    """The true correlation, with no smoothing and no penalty."""
    gradient: Any


class _State(NamedTuple):
    point: jax.Array
    value: jax.Array
    gradient: jax.Array
    unit: jax.Array
    """Gradients are kept divided by the first one's largest entry, so that their squares fit in float32."""
    moves: jax.Array
    changes: jax.Array
    weights: jax.Array
    """For each remembered step, 1/(move·change), or 0 if it showed no usable curvature."""
    scale: jax.Array
    stride: jax.Array


def _softened(smoothing: jax.Array, z: jax.Array) -> jax.Array:
    """A ReLU whose kink is rounded over ``smoothing`` times the root mean square of its inputs."""
    squares = z * z
    rounded = (z + jnp.sqrt(squares + smoothing**2 * squares.mean(-1, keepdims=True) + TINY)) / 2
    return jnp.where(smoothing > 0, rounded, jnp.maximum(z, 0))


def _direction(state: _State, i: jax.Array, precondition: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """The two-loop recursion, on a ring of past steps whose newest entry is at i − 1."""

    def back(q: jax.Array, slot: jax.Array) -> tuple[jax.Array, jax.Array]:
        part = state.weights[slot] * (state.moves[slot] * q).sum()
        return q - part * state.changes[slot], part

    def forth(q: jax.Array, entry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        slot, part = entry
        return q + state.moves[slot] * (part - state.weights[slot] * (state.changes[slot] * q).sum()), None

    slots = (i - 1 - jnp.arange(MEMORY)) % MEMORY
    q, parts = jax.lax.scan(back, state.gradient, slots)
    q = precondition(q)
    blind = FIRST_STEP * jnp.sqrt((state.point**2).sum() / ((q * q).sum() + TINY))
    return jax.lax.scan(forth, q * jnp.where(state.scale > 0, state.scale, blind), (slots, parts), reverse=True)[0]


def _step(
    state: _State,
    i: jax.Array,
    objective: Callable[[jax.Array], tuple[jax.Array, jax.Array]],
    precondition: Callable[[jax.Array], jax.Array],
) -> _State:
    """Step 0 has no gradient yet, so it stays where it is and takes the first look. A non-finite step is refused."""
    move = state.stride * _direction(state, i, precondition)
    move = move * jnp.minimum(1, jax.lax.rsqrt((move * move).sum() + TINY))
    value, gradient = objective(state.point + move)
    unit = jnp.where(i == 0, jnp.abs(gradient).max() + TINY, state.unit)
    gradient = gradient / unit
    gains = jnp.isfinite(value) & jnp.isfinite((gradient**2).sum()) & (value > state.value) & (state.stride > STALLED)
    change = jnp.where(gains, state.gradient - gradient, 0)
    bend = (move * change).sum()
    is_concave = bend > 1e-6 * jnp.sqrt((move * move).sum()) * jnp.sqrt((change * change).sum()) + TINY
    longer = jnp.where(
        is_concave, jnp.minimum(state.stride / BACK_OFF, 1), jnp.minimum(2 * state.stride, LONGEST_STRIDE)
    )
    slot = i % MEMORY
    return _State(
        point=jnp.where(gains, state.point + move, state.point),
        value=jnp.where(gains, value, state.value),
        gradient=jnp.where(gains | (i == 0), gradient, state.gradient),
        unit=unit,
        moves=state.moves.at[slot].set(jnp.where(gains, move, 0)),
        changes=state.changes.at[slot].set(change),
        weights=state.weights.at[slot].set(jnp.where(is_concave, 1 / bend, 0)),
        scale=jnp.where(is_concave, bend / ((change * precondition(change)).sum() + TINY), state.scale),
        stride=jnp.where(gains, jnp.where(i == 0, 1, longer), BACK_OFF * state.stride),
    )


def _climb(program: Program, terrain: Terrain, signs: jax.Array, leg: Leg) -> Reached:
    unravel = ravel_pytree(jax.tree.map(lambda a: a[0, 0], leg.start))[1]

    def flat(tree: JaxWeights) -> jax.Array:
        return ravel_pytree(tree)[0]

    def placed(point: jax.Array, shares: JaxWeights) -> JaxWeights:
        return {name: shares[name] * a for name, a in program.feasible.squash(unravel(point)).items()}

    def advance(state: _State, shares: JaxWeights, signs: jax.Array, leg: Leg, i: jax.Array) -> _State:
        def objective(point: jax.Array, operands: Operands, signs: jax.Array) -> jax.Array:
            outputs = program.outputs(placed(point, shares), operands, partial(_softened, leg.smoothing))
            offsets = outputs - terrain.centre
            return jnp.sum(offsets * (signs - (signs != 0) * leg.fit / 2 * (offsets / terrain.spread)))

        def look(point: jax.Array) -> tuple[jax.Array, jax.Array]:
            return terrain.operands.total(partial(jax.value_and_grad(objective), point), signs)

        return _step(state, i, look, lambda g: flat(preconditioned(unravel(g), terrain.curvature, leg.damping)))

    def begin(start: JaxWeights) -> _State:
        point = flat(start)
        zero, past = jnp.float32(0), jnp.zeros((MEMORY, len(point)), jnp.float32)
        return _State(point, zero - jnp.inf, 0 * point, zero + 1, past, past, past[:, 0], zero, zero + 1)

    def end(state: _State, shares: JaxWeights, signs: jax.Array) -> Reached:
        point = placed(state.point, shares)
        value = terrain.operands.total(partial(program.correlation, point), signs)
        return Reached(point, value, unravel(state.unit * state.gradient))

    def unfinished(carry: tuple[jax.Array, _State]) -> jax.Array:
        i, state = carry
        return (i <= leg.steps.max()) & (state.stride > STALLED).any()

    def advance_all(carry: tuple[jax.Array, _State]) -> tuple[jax.Array, _State]:
        i, state = carry
        over_starts = jax.vmap(advance, (0, 0, None, None, None))
        return i + 1, jax.vmap(over_starts, (0, 0, 0, 0, None))(state, leg.shares, signs, leg, i)

    state = jax.lax.while_loop(unfinished, advance_all, (jnp.int32(0), jax.vmap(jax.vmap(begin))(leg.start)))[1]
    return jax.vmap(jax.vmap(end, (0, 0, None)))(state, leg.shares, signs)


class Climber:
    """Climbs a fixed number of ``starts`` for each draw. Points are those of the problem's feasible set."""

    def __init__(self, staged: Staged, starts: int, curvature: Curvature) -> None:
        self.staged, self.starts = staged, starts
        self.terrain = Terrain(staged.operands, curvature, np.float32(0), np.float32(1))
        blocks = dict(staged.program.feasible.blocks)
        example = Leg(
            {name: np.empty((starts, *block.shape), np.float32) for name, block in blocks.items()},
            {name: np.empty(starts, np.float32) for name in blocks},
            np.int32(0),
            damping=np.float32(0),
            fit=np.float32(0),
            smoothing=np.float32(0),
        )
        size = starts * (staged.footprint + (2 * MEMORY + 4) * staged.parameters)
        room = max(SMALL_LANE, min(staged.numbers, SHARING_DRAWS * size)) if curvature else SMALL_LANE
        self.lanes = staged.lanes(_climb, (), self.terrain, size, extra=example, room=room, long=bool(curvature))

    def learn(self, curvature: Curvature, centre: float, spread: float) -> None:
        """Take in what a survey of the problem found."""
        self.terrain = Terrain(self.staged.operands, curvature, np.float32(centre), np.float32(spread))
        self.lanes.load(self.terrain)

    def __call__(
        self,
        signs: Array,
        points: Weights,
        shares: Weights,
        steps: int,
        *,
        damping: float = 1.0,
        fit: float = 0.0,
        smoothing: float = 0.0,
    ) -> Reached:
        """Climb from ``points`` within the ``shares`` of the radii. Both have the leading axes (draws, starts)."""
        within = {name: a / per_start(shares[name], a) for name, a in points.items()}
        start = self.staged.program.feasible.unsquash(within)
        knobs = [np.full(len(signs), knob, np.float32) for knob in (damping, fit, smoothing)]
        start, shares = jax.tree.map(lambda a: a.astype(np.float32), (start, shares))
        point, value, gradient = self.lanes(signs, Leg(start, shares, np.full(len(signs), steps, np.int32), *knobs))
        return Reached(point, np.where(np.isfinite(value), value, -np.inf), gradient)
