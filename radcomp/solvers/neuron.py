"""The search for one ReLU neuron, in which all draws and starts share two matrix products a step.

As relu(t) = (t + |t|)/2, the objective is (v·s + Σ εᵢ|v·xᵢ|)/2 with s = Σ εᵢxᵢ. Negating v flips only the first
term, and negating the output flips both, so each start climbs whichever of its four variants is best.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.arrays import Array, pad_to, round_up
from radcomp.balls import EUCLIDEAN
from radcomp.classes.search import Batch, Found, Search
from radcomp.solvers.lanes import lane_size, run_in_lanes
from radcomp.solvers.race import Clock, Outcome, Plan, Probe, race
from radcomp.solvers.random import noise

BLOCK = 1024
"""The most rows whose scores exist at once."""
BALL = EUCLIDEAN


class Points(NamedTuple):
    blocks: Array
    """(blocks, rows, d)"""
    covariance: Array
    one_sided: Array


def _sweep(blocks: Array, signs: Array, v: Array, exact: bool) -> tuple[Array, Array]:
    """Σ εᵢ clip(v·xᵢ, −1, 1) xᵢ, and Σ εᵢ|v·xᵢ| if ``exact``. ``signs`` is (blocks, draws, rows)."""
    draws, starts, d = v.shape

    def add(totals: tuple[Array, Array], block: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        x, eps = block[0], block[1][:, None]
        scores = (v.reshape(-1, d) @ x.T).reshape(draws, starts, -1)
        gradient = ((jnp.clip(scores, -1, 1) * eps).reshape(draws * starts, -1) @ x).reshape(v.shape)
        return (totals[0] + gradient, totals[1] + (jnp.abs(scores) * eps).sum(-1) if exact else totals[1]), None

    return jax.lax.scan(add, (jnp.zeros_like(v), jnp.zeros_like(v[..., 0])), (blocks, signs))[0]


@partial(jax.jit, static_argnums=0)
def _search(plan: Plan, points: Points, signs: Array, keys: Array) -> Outcome:
    count, rows, d = points.blocks.shape
    s = (signs @ points.blocks.reshape(-1, d))[:, None]
    signs = signs.reshape(-1, count, rows).swapaxes(0, 1)

    def probe(v: Array, clock: Clock, final: bool) -> Probe:
        ramp = clock.smoothing * jnp.sqrt(jnp.maximum(((v @ points.covariance) * v).sum(-1, keepdims=True), 1e-20))
        gradient, total = _sweep(points.blocks, signs, v / ramp, final)
        even = total[..., None] * ramp if final else (gradient * v).sum(-1, keepdims=True)
        odd = (s * v).sum(-1, keepdims=True)
        output, flip = (
            jnp.where(negative, -1, 1).astype(v.dtype) for negative in ((even < 0) & ~points.one_sided, odd < 0)
        )
        weights = {"v": v * flip * output, "sign": output[..., 0]}
        return Probe((output * even + flip * odd)[..., 0] / 2, BALL.align(output * gradient + flip * s, 1), weights)

    # Most starts lean toward the data's main directions; the rest give weak directions their chance.
    random = noise(keys, (plan.starts, d))
    leaning = jnp.arange(plan.starts)[:, None] % 4 > 0
    start = BALL.align(jnp.where(leaning, random @ points.covariance, random), 1)
    return race(start, probe, lambda v: BALL.align(v, 1), plan)


def neuron_search(x: Array, one_sided: bool, effort: float) -> Search:
    n, d = x.shape
    count = -(-n // BLOCK)
    rows = round_up(-(-n // count), 32)
    flat = pad_to(x, (count * rows, round_up(d, 8)), np.float32)
    points = jax.device_put(Points(flat.reshape(count, rows, -1), flat.T @ flat / n, np.bool_(one_sided)))
    plan = Plan.of(32, 34, effort, n)
    lane = lane_size(plan.starts * (rows + flat.shape[1]))

    def run(batch: Batch) -> Found:
        outcome = run_in_lanes(partial(_search, plan, points), batch, lane, count * rows)
        v, sign = (outcome.weights[name].astype(np.float64) for name in ("v", "sign"))
        return outcome.found({"v": BALL.align(v[:, :d], 1), "sign": sign})

    return Search("one-neuron ascent", run)
