"""The race on any problem, with gradients from automatic differentiation."""

from functools import partial

import jax
import jax.numpy as jnp

from radcomp.core.search import Ascent, Search
from radcomp.solvers.lanes import CPU_LANE_DRAWS
from radcomp.solvers.program import Operands, Program, Staged, compiled_search
from radcomp.solvers.race import JaxWeights, Moment, Outcome, Probe, RacePlan, race

TRIAL_LANE = 2
"""For a search that mostly runs on the trial draws alone."""
GROWTH = 32.0
"""How much a radius that begins small grows during the race. The last step tries the full radius."""
LEAST_SQUARE = 1e-30
"""Keeps the ramp's slope finite for a neuron whose pre-activations are all 0."""


@jax.custom_jvp
def _smoothed_relu(smoothing: jax.Array, z: jax.Array) -> jax.Array:
    """The true ReLU, with a ramp for its derivative."""
    return jnp.maximum(z, 0)


@_smoothed_relu.defjvp
def _ramp(primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    smoothing, z = primals
    slope = 0.5 / smoothing * jax.lax.rsqrt((z * z).mean(-1, keepdims=True) + LEAST_SQUARE)
    return jnp.maximum(z, 0), tangents[1] * jnp.clip(0.5 + slope * z, 0, 1)


def _climb(
    plan: RacePlan, program: Program, operands: Operands, signs: jax.Array, keys: jax.Array
) -> Outcome[jax.Array]:
    start = program.starts(keys, plan.starts)
    heads = {name: jnp.zeros(block.shape, jnp.float32) for name, block in program.feasible.blocks if block.linear}

    @partial(jax.jit, inline=True)  # traced once for all stages
    def look(point: JaxWeights, signs: jax.Array, moment: Moment) -> Probe:
        def objective(point: JaxWeights, heads: JaxWeights, operands: Operands, signs: jax.Array) -> jax.Array:
            return program.correlation(point | heads, operands, signs, partial(_smoothed_relu, moment.smoothing))

        growth = jnp.where(moment.progress < 1, GROWTH**moment.progress, jnp.inf)
        point = {name: a * jnp.fmin(operands.first_shares[name] * growth, 1) for name, a in point.items()}
        head_gradient = operands.total(partial(jax.grad(objective, 1), point, heads), signs)
        best_heads = program.feasible.align(head_gradient)
        value, gradient = operands.total(partial(jax.value_and_grad(objective), point, best_heads), signs)
        gradient = {name: jnp.where(jnp.isfinite(a), a, 0) for name, a in gradient.items()}
        return Probe(value, program.feasible.direction(gradient), point | best_heads)

    def probe(point: JaxWeights, moment: Moment, final: bool) -> Probe:
        over_starts = jax.vmap(look, (0, None, None))
        over_draws = jax.vmap(over_starts, (0, 0, None))
        return over_draws(point, signs, moment)

    free = {name: a for name, a in start.items() if name not in heads}
    return race(free, probe, program.feasible.project, plan)


def ascent_search(staged: Staged, rows: int, how: Ascent, effort: float) -> Search:
    plan = RacePlan.of(how.starts, how.steps, effort, rows, how.cautious)
    return compiled_search(
        "normalised ascent", staged, plan.starts, _climb, plan, most=TRIAL_LANE if how.rarely_wins else CPU_LANE_DRAWS
    )
