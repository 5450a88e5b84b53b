"""The search for one ReLU neuron, in which all draws and starts share two matrix products a step.

As relu(t) = (t + |t|)/2, the objective is (v·s + Σ εᵢ|v·xᵢ|)/2 with s = Σ εᵢxᵢ. Negating v flips only the first
term, and negating the output flips both, so each start climbs whichever of its four variants is best.
"""

import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, ceil_div, pad_to, round_up
from radcomp.core.balls import EUCLIDEAN
from radcomp.core.errors import check_choice
from radcomp.core.problem import FEATURE_MULTIPLE, ROW_MULTIPLE
from radcomp.core.search import Batch, Maxima, Search
from radcomp.solvers.lanes import Lanes, on_cpu
from radcomp.solvers.race import Moment, Outcome, Probe, RacePlan, maxima, race
from radcomp.solvers.random import noise

BLOCK = 1024
"""The most rows whose scores exist at once."""
PRODUCTS = {"float32": "float32", "bfloat16": "bfloat16", "fused": "bfloat16"}
"""The choices for RADCOMP_STEP, and the type in which the early stages then multiply."""
STARTS, STEPS = 16, 32
ISOTROPIC_EVERY = 4
"""One start in so many gives weak directions their chance. The rest lean toward the data's main directions."""
LEAST_VARIANCE = 1e-20
"""Keeps the ramp's width above 0 for a v that is orthogonal to all the data."""


class Points(NamedTuple):
    blocks: jax.Array
    """(blocks, rows, d)"""
    covariance: jax.Array
    one_sided: jax.Array


Pair = tuple[jax.Array, jax.Array]


def _sweep(blocks: jax.Array, signs: jax.Array, v: jax.Array, exact: bool) -> Pair:
    """Σ εᵢ clip(v·xᵢ, −1, 1) xᵢ, and Σ εᵢ|v·xᵢ| if ``exact``. ``signs`` is (blocks, draws, rows)."""
    draws, starts, d = v.shape
    flat = v.reshape(-1, d).astype(blocks.dtype)

    def add(sums: Pair, block: Pair) -> tuple[Pair, None]:
        gradient, total = sums
        x, eps = block
        eps = eps[:, None]
        scores = (flat @ x.T).reshape(draws, starts, -1)
        pulls = (jnp.clip(scores, -1, 1) * eps).reshape(draws * starts, -1)
        gradient += jnp.dot(pulls, x, preferred_element_type=jnp.float32).reshape(draws, starts, d)
        if exact:
            total += (jnp.abs(scores) * eps).sum(-1)
        return (gradient, total), None

    return jax.lax.scan(add, (jnp.zeros_like(v), jnp.zeros_like(v[..., 0])), (blocks, signs))[0]


def _search(plan: RacePlan, product: str, points: Points, signs: jax.Array, keys: jax.Array) -> Outcome[jax.Array]:
    count, rows, d = points.blocks.shape
    s = (signs @ points.blocks.reshape(-1, d))[:, None]
    by_block = signs.reshape(-1, count, rows).swapaxes(0, 1)

    def sweep(v: jax.Array, final: bool) -> tuple[jax.Array, jax.Array | None]:
        """The last stage decides the value, so it always runs in float32, and it alone sums Σ εᵢ|v·xᵢ|."""
        kind = "float32" if final else product
        gradient, total = _sweep(points.blocks.astype(kind), by_block.astype(kind), v, exact=final)
        return gradient, total if final else None

    def probe(v: jax.Array, moment: Moment, final: bool) -> Probe:
        variance = ((v @ points.covariance) * v).sum(-1, keepdims=True)
        ramp = moment.smoothing * jnp.sqrt(jnp.maximum(variance, LEAST_VARIANCE))
        gradient, total = sweep(v / ramp, final)
        even = (gradient * v).sum(-1, keepdims=True) if total is None else total[..., None] * ramp
        odd = (s * v).sum(-1, keepdims=True)
        output = jnp.where((even < 0) & ~points.one_sided, -1, 1).astype(v.dtype)
        flip = jnp.where(odd < 0, -1, 1).astype(v.dtype)
        weights = {"v": v * flip * output, "sign": output[..., 0]}
        value = (output * even + flip * odd)[..., 0] / 2
        return Probe(value, EUCLIDEAN.align(output * gradient + flip * s, 1), weights)

    random = noise(keys, (plan.starts, d))
    leaning = jnp.arange(plan.starts)[:, None] % ISOTROPIC_EVERY > 0
    start = EUCLIDEAN.align(jnp.where(leaning, random @ points.covariance, random), 1)
    return race(start, probe, lambda v: EUCLIDEAN.align(v, 1), plan)


def _product() -> str:
    default = "float32" if on_cpu() else "bfloat16"
    return PRODUCTS[check_choice("RADCOMP_STEP", os.environ.get("RADCOMP_STEP", default), PRODUCTS)]


def plan_for(rows: int, effort: float) -> RacePlan:
    return RacePlan.of(STARTS, STEPS, effort, rows)


def neuron_search(x: Array, one_sided: bool, effort: float) -> Search:
    n, d = x.shape
    count = ceil_div(n, BLOCK)
    rows = round_up(ceil_div(n, count), ROW_MULTIPLE)
    flat = pad_to(x, (count * rows, round_up(d, FEATURE_MULTIPLE)), np.float32)
    points = Points._make([flat.reshape(count, rows, -1), flat.T @ flat / n, np.bool_(one_sided)])  # placed by Lanes
    plan = plan_for(n, effort)
    size = plan.starts * (rows + flat.shape[1])
    lanes = Lanes(_search, (plan, _product()), points, size=size, shape=(len(flat),))

    def run(batch: Batch) -> Maxima:
        outcome = lanes(batch.signs, batch.keys)
        v, sign = (outcome.weights[name].astype(np.float64) for name in ("v", "sign"))
        return maxima(outcome, {"v": EUCLIDEAN.align(v[:, :d], 1), "sign": sign})

    return Search("one-neuron ascent", run)
