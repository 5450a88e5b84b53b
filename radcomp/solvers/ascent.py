"""The race on any problem, with gradients from automatic differentiation."""

from functools import partial

import jax
import jax.numpy as jnp

from radcomp.arrays import Array
from radcomp.classes.problem import Problem, Weights
from radcomp.classes.search import Search
from radcomp.solvers.program import Numbers, Program, compiled_search
from radcomp.solvers.race import Clock, Outcome, Plan, Probe, race

GROWTH = 32.0
"""How much a radius that begins small grows during the race. The last step tries the full radius."""


@jax.custom_jvp
def _smoothed_relu(smoothing: Array, z: Array) -> Array:
    """The true ReLU, with a ramp for its derivative."""
    return jnp.maximum(z, 0)


@_smoothed_relu.defjvp
def _ramp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    smoothing, z = primals
    slope = 0.5 / smoothing * jax.lax.rsqrt((z * z).mean(-1, keepdims=True) + 1e-30)
    return jnp.maximum(z, 0), tangents[1] * jnp.clip(0.5 + slope * z, 0, 1)


def _climb(plan: Plan, program: Program, numbers: Numbers, signs: Array, keys: Array) -> Outcome:
    start = program.starts(keys, plan.starts)
    heads = {name: jnp.zeros(block.shape, jnp.float32) for name, block in program.blocks if block.linear}

    @partial(jax.jit, inline=True)  # traced once for all stages
    def look(point: Weights, signs: Array, clock: Clock) -> Probe:
        def objective(point: Weights, heads: Weights, numbers: Numbers, signs: Array) -> Array:
            return program.correlation(point | heads, numbers, signs, partial(_smoothed_relu, clock.smoothing))

        growth = jnp.where(clock.progress < 1, GROWTH**clock.progress, jnp.inf)
        point = {name: a * jnp.fmin(numbers.first_shares[name] * growth, 1) for name, a in point.items()}
        best_heads = program.each("align", numbers.total(partial(jax.grad(objective, 1), point, heads), signs))
        value, gradient = numbers.total(partial(jax.value_and_grad(objective), point, best_heads), signs)
        return Probe(value, program.each("direction", gradient), point | best_heads)

    def probe(point: Weights, clock: Clock, final: bool) -> Probe:
        return jax.vmap(jax.vmap(look, (0, None, None)), (0, 0, None))(point, signs, clock)

    free = {name: a for name, a in start.items() if name not in heads}
    return race(free, probe, partial(program.each, "project"), plan)


def ascent_search(problem: Problem, starts: int, steps: int, effort: float, cautious: bool) -> Search:
    plan = Plan.of(starts, steps, effort, problem.rows, cautious)
    return compiled_search("normalised ascent", problem, plan.starts, _climb, plan)
