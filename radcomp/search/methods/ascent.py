"""The race on any problem, with gradients from automatic differentiation."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from radcomp.core.arrays import Weights
from radcomp.geometry.spectral_balls import NearlyIsometric
from radcomp.problem.definition import Problem
from radcomp.search.device.program import JaxWeights, Operands, Program, Staged
from radcomp.search.methods.race import Hill, Probe, Racer, climb

COPIES = 4
"""A slot holds its point, its velocity, its gradient and its best weights."""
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


def _hill(program: Program, operands: Operands, signs: jax.Array) -> Hill:
    """A linear head is not climbed, as its best value given the rest has a closed form."""
    heads = {name: jnp.zeros(block.shape, jnp.float32) for name, block in program.feasible.blocks if block.linear}

    def look(signs: jax.Array, point: JaxWeights, smoothing: jax.Array) -> Probe:
        def objective(point: JaxWeights, heads: JaxWeights, operands: Operands, signs: jax.Array) -> jax.Array:
            return program.correlation(point | heads, operands, signs, partial(_smoothed_relu, smoothing))

        slopes = heads and operands.total(partial(jax.grad(objective, 1), point, heads), signs)
        best_heads = heads and program.feasible.align(slopes)
        value, gradient = operands.total(partial(jax.value_and_grad(objective), point, best_heads), signs)
        if heads:  # the same value, for which the outputs need not be formed
            value = sum(jnp.vdot(slopes[name], head) for name, head in best_heads.items())
        gradient = {name: jnp.where(jnp.isfinite(a), a, 0) for name, a in gradient.items()}
        return Probe(value, program.feasible.direction(gradient), point | best_heads)

    return Hill(partial(jax.vmap(look), signs), program.feasible.project)


def retracted(problem: Problem) -> Problem:
    """The problem with Newton-Schulz steps in place of the SVD that keeps each layer in its spectral ball."""
    blocks = problem.layout.items()
    return replace(problem, layout={k: b if b.linear else replace(b, ball=NearlyIsometric()) for k, b in blocks})


@dataclass(frozen=True)
class _Starts:
    program: Program

    def __call__(self, data: Any, keys: Any, places: Any) -> tuple[Weights, Weights]:
        weights = self.program.unravel(self.program.random(keys, 0))
        return weights, {name: weights[name] for name, block in self.program.feasible.blocks if not block.linear}


class ProblemRacer(Racer):
    def __init__(self, staged: Staged) -> None:
        self.staged = staged
        super().__init__(_Starts(staged.program), staged.loop(climb, (_hill,), staged.operands, COPIES))

    def feasible(self, weights: Weights) -> Weights:
        return self.staged.weights(weights)
