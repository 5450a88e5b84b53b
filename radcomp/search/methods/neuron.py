"""The search for one ReLU neuron, in which all slots share two matrix products a step.

As relu(t) = (t + |t|)/2, the objective is (v·s + Σ εᵢ|v·xᵢ|)/2 with s = Σ εᵢxᵢ. Negating v flips only the first
term, and negating the output flips both, so each start climbs whichever of its four variants is best.
"""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Weights, ceil_div, filled, namespace, pad_to, round_up
from radcomp.core.errors import check_choice
from radcomp.geometry.balls import EUCLIDEAN
from radcomp.problem.definition import FEATURE_MULTIPLE, ROW_MULTIPLE
from radcomp.problem.reductions import Neuron
from radcomp.search.device.lanes import Loop, lane_size, on_cpu, place
from radcomp.search.device.noise import normal
from radcomp.search.device.program import CACHED_NUMBERS, JaxWeights
from radcomp.search.methods.race import Hill, Probe, Racer, climb

BLOCK = 1024
"""The most rows whose scores exist at once."""
PRODUCTS = ("float32", "bfloat16")
"""The choices for RADCOMP_STEP: the type in which the early stages multiply."""
SLOTS, SHARING_SLOTS, SHARING_BLOCK, SHARED_SIGNS = 32, 64, 512, 2**22
"""Where the data does not stay in a cache, more slots share each reading of it, if they hold at most so many signs."""
ISOTROPIC_EVERY = 4
"""One start in so many gives weak directions their chance. The rest lean toward the data's main directions."""
LEAST_VARIANCE = 1e-20
"""Keeps the ramp's width above 0 for a v that is orthogonal to all the data."""


class Points(NamedTuple):
    blocks: jax.Array
    """The data, of shape (blocks, rows, d)."""
    covariance: jax.Array
    one_sided: jax.Array


Pair = tuple[jax.Array, jax.Array]


def _sweep(blocks: jax.Array, signs: jax.Array, v: jax.Array) -> Pair:
    """Σ εᵢ clip(v·xᵢ, −1, 1) xᵢ and Σ εᵢ|v·xᵢ|. ``signs`` is (blocks, slots, rows)."""

    def add(sums: Pair, block: Pair) -> tuple[Pair, None]:
        x, eps = block
        scores = v.astype(x.dtype) @ x.T
        gradient = jnp.dot(jnp.clip(scores, -1, 1) * eps, x, preferred_element_type=jnp.float32)
        return (sums[0] + gradient, sums[1] + (jnp.abs(scores) * eps).sum(-1, jnp.float32, keepdims=True)), None

    return jax.lax.scan(add, (jnp.zeros_like(v), jnp.zeros_like(v[:, :1])), (blocks, signs))[0]


def _hill(product: str, points: Points, signs: jax.Array) -> Hill:
    count, rows, d = points.blocks.shape
    s = signs @ points.blocks.reshape(-1, d)
    blocks, by_block = points.blocks.astype(product), signs.reshape(-1, count, rows).swapaxes(0, 1).astype(product)

    def probe(point: JaxWeights, smoothing: jax.Array) -> Probe:
        v = point["v"]
        variance = ((v @ points.covariance) * v).sum(-1, keepdims=True)
        ramp = smoothing[:, None] * jnp.sqrt(jnp.maximum(variance, LEAST_VARIANCE))
        gradient, total = _sweep(blocks, by_block, v / ramp)
        even, odd = total * ramp, (s * v).sum(-1, keepdims=True)
        output = jnp.where((even < 0) & ~points.one_sided, -1, 1).astype(v.dtype)
        flip = jnp.where(odd < 0, -1, 1).astype(v.dtype)
        direction = {"v": EUCLIDEAN.align(output * gradient + flip * s, 1)}
        return Probe((output * even + flip * odd)[:, 0] / 2, direction, {"v": v * flip * output, "sign": output[:, 0]})

    return Hill(probe, lambda point: {"v": EUCLIDEAN.align(point["v"], 1)})


@dataclass(frozen=True)
class _Starts:
    d: int

    def __call__(self, points: Points, keys: Any, places: Any) -> tuple[Weights, Weights]:
        xp, random = namespace(keys), filled(normal(keys, self.d, 0), (len(keys), len(points.covariance)))
        v = EUCLIDEAN.align(xp.where(places[:, None] % ISOTROPIC_EVERY > 0, random @ points.covariance, random), 1)
        return {"v": v, "sign": xp.ones(len(v), np.float32)}, {"v": v}


def _product() -> str:
    default = "float32" if on_cpu() else "bfloat16"
    return check_choice("RADCOMP_STEP", os.environ.get("RADCOMP_STEP", default), PRODUCTS)


class NeuronRacer(Racer):
    def __init__(self, task: Neuron) -> None:
        n, self.d = task.x.shape
        shares = on_cpu() and task.x.size > CACHED_NUMBERS and n * SHARING_SLOTS <= SHARED_SIGNS
        count = ceil_div(n, SHARING_BLOCK if shares else BLOCK)
        rows = round_up(ceil_div(n, count), ROW_MULTIPLE)
        flat = pad_to(task.x, (count * rows, round_up(self.d, FEATURE_MULTIPLE)), np.float32)
        covariance = flat.T @ flat / n
        points = place(Points._make([flat.reshape(count, rows, -1), covariance, np.bool_(task.one_sided)]))
        lane = lane_size(rows + flat.shape[1] + (0 if on_cpu() else len(flat)), SHARING_SLOTS if shares else SLOTS)
        kinds = dict.fromkeys((_product(), "float32"))  # the last stage decides the value, so it is in float32
        early, *last = (Loop(climb, (_hill, kind), points, shape=(len(flat),), lane=lane) for kind in kinds)
        super().__init__(_Starts(self.d), early, last[0] if last else None, data=points._replace(covariance=covariance))

    def feasible(self, weights: Weights) -> Weights:
        return {"v": EUCLIDEAN.align(weights["v"][:, : self.d], 1), "sign": weights["sign"]}
