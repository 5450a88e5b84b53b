"""The search for one ReLU neuron, in which all draws and starts share two matrix products a step.

As relu(t) = (t + |t|)/2, the objective is (v·s + Σ εᵢ|v·xᵢ|)/2 with s = Σ εᵢxᵢ. Negating v flips only the first
term, and negating the output flips both, so each start climbs whichever of its four variants is best.
"""

import os
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, pad_to, round_up
from radcomp.core.balls import EUCLIDEAN
from radcomp.core.errors import check_choice
from radcomp.core.search import Batch, Maxima, Search
from radcomp.solvers.lanes import Lanes, on_cpu
from radcomp.solvers.race import Moment, Outcome, Probe, RacePlan, race
from radcomp.solvers.random import noise

BLOCK = 1024
"""The most rows whose scores exist at once."""
STEPS = ("float32", "bfloat16", "fused")
WIDEST_FUSED = 256


class Points(NamedTuple):
    blocks: Array
    """(blocks, rows, d)"""
    covariance: Array
    one_sided: Array


def _sweep(blocks: Array, signs: Array, v: Array, exact: bool) -> tuple[Array, Array]:
    """Σ εᵢ clip(v·xᵢ, −1, 1) xᵢ, and Σ εᵢ|v·xᵢ| if ``exact``. ``signs`` is (blocks, draws, rows)."""
    (draws, starts, d), flat = v.shape, v.reshape(-1, v.shape[-1]).astype(blocks.dtype)

    def add(totals: tuple[Array, Array], block: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        x, eps = block[0], block[1][:, None]
        scores = (flat @ x.T).reshape(draws, starts, -1)
        pulls = (jnp.clip(scores, -1, 1) * eps).reshape(draws * starts, -1)
        gradient = jnp.dot(pulls, x, preferred_element_type=jnp.float32).reshape(draws, starts, d)
        return (totals[0] + gradient, totals[1] + (jnp.abs(scores) * eps).sum(-1) if exact else totals[1]), None

    return jax.lax.scan(add, (jnp.zeros_like(v), jnp.zeros_like(v[..., 0])), (blocks, signs))[0]


def _search(plan: RacePlan, step: str, points: Points, signs: Array, keys: Array) -> Outcome:
    count, rows, d = points.blocks.shape
    s = (signs @ points.blocks.reshape(-1, d))[:, None]
    by_block = signs.reshape(-1, count, rows).swapaxes(0, 1)
    rough = jnp.float32 if step == "float32" else jnp.bfloat16

    def sweep(v: Array, final: bool) -> tuple[Array, Array]:
        """The last stage decides the value, so it always runs in float32."""
        if final or step != "fused":
            dtype = jnp.float32 if final else rough
            return _sweep(points.blocks.astype(dtype), by_block.astype(dtype), v, final)
        from radcomp.solvers.fused import fused_gradient

        return fused_gradient(*(a.astype(rough) for a in (points.blocks.reshape(-1, d), signs, v))), None

    def probe(v: Array, moment: Moment, final: bool) -> Probe:
        ramp = moment.smoothing * jnp.sqrt(jnp.maximum(((v @ points.covariance) * v).sum(-1, keepdims=True), 1e-20))
        gradient, total = sweep(v / ramp, final)
        even = total[..., None] * ramp if final else (gradient * v).sum(-1, keepdims=True)
        odd = (s * v).sum(-1, keepdims=True)
        output, flip = (
            jnp.where(negative, -1, 1).astype(v.dtype) for negative in ((even < 0) & ~points.one_sided, odd < 0)
        )
        weights = {"v": v * flip * output, "sign": output[..., 0]}
        return Probe(
            (output * even + flip * odd)[..., 0] / 2, EUCLIDEAN.align(output * gradient + flip * s, 1), weights
        )

    # Most starts lean toward the data's main directions; the rest give weak directions their chance.
    random = noise(keys, (plan.starts, d))
    leaning = jnp.arange(plan.starts)[:, None] % 4 > 0
    start = EUCLIDEAN.align(jnp.where(leaning, random @ points.covariance, random), 1)
    return race(start, probe, lambda v: EUCLIDEAN.align(v, 1), plan)


def _step(d: int) -> str:
    """How the early stages multiply. Past WIDEST_FUSED features, XLA's own products are the faster."""
    step = check_choice("RADCOMP_STEP", os.environ.get("RADCOMP_STEP", "float32" if on_cpu() else "bfloat16"), STEPS)
    return "bfloat16" if step == "fused" and d > WIDEST_FUSED else step


def plan_for(rows: int, effort: float) -> RacePlan:
    return RacePlan.of(32, 34, effort, rows)


def neuron_search(x: Array, one_sided: bool, effort: float) -> Search:
    n, d = x.shape
    count = -(-n // BLOCK)
    rows = round_up(-(-n // count), 32)
    flat = pad_to(x, (count * rows, round_up(d, 8)), np.float32)
    points = Points(flat.reshape(count, rows, -1), flat.T @ flat / n, np.bool_(one_sided))
    plan, step = plan_for(n, effort), _step(d)
    size = plan.starts * (rows + flat.shape[1])
    lanes = Lanes(_search, (plan, step), points, size=size, shape=(len(flat),))

    def run(batch: Batch) -> Maxima:
        nonlocal lanes, step
        try:
            outcome = lanes(batch)
        except Exception as error:
            if step != "fused":
                raise
            warnings.warn(f"the fused kernel is unavailable ({error}); using plain XLA.", RuntimeWarning, stacklevel=1)
            step = "bfloat16"
            lanes = Lanes(_search, (plan, step), lanes.data, size=size, shape=lanes.shape)
            outcome = lanes(batch)
        v, sign = (outcome.weights[name].astype(np.float64) for name in ("v", "sign"))
        return outcome.found({"v": EUCLIDEAN.align(v[:, :d], 1), "sign": sign})

    return Search("one-neuron ascent", run)
