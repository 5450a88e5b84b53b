"""The search for one ReLU neuron on attention-pooled tokens, in which all draws and starts share four products a step.

With weights aₜ = softmax(U·u·xₜ) and h = Σ aₜ v·xₜ, the gradient of h is Σ aₜxₜ in v, and U·Σ aₜ(v·xₜ − h)xₜ in u. So
two products give all the scores of u and v, and two more give both gradients.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, ceil_div, pad_to, round_up
from radcomp.core.balls import EUCLIDEAN, Ball, Lp, dual, length
from radcomp.core.problem import FEATURE_MULTIPLE
from radcomp.core.search import Attention, Batch, Maxima, Search
from radcomp.solvers.ascent import GROWTH, LEAST_SQUARE
from radcomp.solvers.lanes import Lanes, on_cpu
from radcomp.solvers.race import JaxWeights, Moment, Outcome, Probe, RacePlan, maxima, race
from radcomp.solvers.random import noise

MANY_MAXIMA = 2.0
FEW_MAXIMA_RACE, MANY_MAXIMA_RACE = (8, 32), (20, 34)
"""The starts and steps for one target up to such logits, and otherwise."""
CPU_TOKENS, DEVICE_TOKENS, ROW_MULTIPLE = 2**9, 2**14, 16
"""About the most tokens whose scores exist at once."""
UNROLLED = 32
PADDING = -1e30
"""The logit of a token that is not real."""


class Sequences(NamedTuple):
    tokens: Any
    """(blocks, T · rows, d)"""
    padding: Any
    """(blocks, T, rows): what is added to the logits; None without a mask."""
    reach: Any
    first_reach: Any
    leak: Any


class Sums(NamedTuple):
    """Over the rows, for each draw and start."""

    linear: jax.Array
    absolute: jax.Array
    """Σ εh and Σ ε|h| for each target."""
    u: jax.Array
    v: jax.Array
    """The directions of the gradients."""


def _over_tokens(array: jax.Array) -> jax.Array:
    """XLA fuses a sum that is written out with what comes before it, but not a reduction."""
    return reduce(jnp.add, array) if len(array) <= UNROLLED else array.sum(0)


def _sweep(data: Sequences, signs: jax.Array, point: JaxWeights, smoothing: Any, is_hard: bool) -> Sums:
    """``signs`` is (blocks, targets, rows, 1, draws), and u is at its true size.

    Inside, starts and draws are the last axes, so that every operation runs along them.
    """
    u, v, w = (point[name].T for name in "uvw")

    def add(sums: Sums, block: tuple[jax.Array, Any, jax.Array]) -> tuple[Sums, None]:
        tokens, padding, eps = block
        logits, values = ((tokens @ a.reshape(len(a), -1)).reshape(-1, eps.shape[1], *a.shape[1:]) for a in (u, v))
        if padding is not None:
            logits += padding[..., None, None]
        weights = jnp.exp(logits - logits.max(0) if is_hard else logits)
        share = 1 / _over_tokens(weights)
        h = _over_tokens(weights * values) * share
        ramp = jnp.clip(h * jax.lax.rsqrt((h * h).mean(0) + LEAST_SQUARE) / smoothing, -1, 1)
        pulls = weights * ((w[:, None] * eps).sum(0) * (1 + data.leak + (1 - data.leak) * ramp) * share)
        gradients = ((tokens.T @ a.reshape(len(tokens), -1)).reshape(u.shape) for a in (pulls * (values - h), pulls))
        return jax.tree.map(jnp.add, sums, Sums((h * eps).sum(1), (jnp.abs(h) * eps).sum(1), *gradients)), None

    zeros = jax.tree.map(jnp.zeros_like, Sums(w, w, u, v))
    return jax.tree.map(jnp.transpose, jax.lax.scan(add, zeros, (data.tokens, data.padding, signs))[0])


def _totals(data: Sequences, linear: jax.Array, absolute: jax.Array) -> jax.Array:
    return ((1 + data.leak) * linear + (1 - data.leak) * absolute) / 2


def _search(
    plan: RacePlan, head: Lp, is_hard: bool, data: Sequences, signs: jax.Array, keys: jax.Array
) -> Outcome[jax.Array]:
    blocks, _, d = data.tokens.shape
    by_block = signs.reshape(len(signs), blocks, -1, signs.shape[-1]).transpose(1, 3, 2, 0)[..., None, :]
    balls: dict[str, Ball] = {"u": EUCLIDEAN, "v": EUCLIDEAN, "w": head}

    @jax.jit  # traced once for each number of starts
    def look(point: JaxWeights, moment: Moment) -> Probe:
        reach = jnp.where(moment.progress < 1, data.first_reach * GROWTH**moment.progress, jnp.inf)
        point = point | {"u": point["u"] * jnp.fmin(reach, data.reach)}
        sums = _sweep(data, by_block, point, moment.smoothing, is_hard)
        totals = _totals(data, sums.linear, sums.absolute)
        best_head = head.align(totals, 1)
        u, v = EUCLIDEAN.align(sums.u, 1), EUCLIDEAN.align(sums.v, 1)
        value = length(totals, (-1,), dual(head.p))[..., 0]
        return Probe(value, {"u": u, "v": v, "w": best_head}, point | {"w": best_head})

    def project(point: JaxWeights) -> JaxWeights:
        return {name: balls[name].project(a, 1) for name, a in point.items()}

    u, v = (EUCLIDEAN.align(noise(keys, (plan.starts, d), salt), 1) for salt in (1, 2))
    w = head.align(noise(keys, (plan.starts, signs.shape[-1]), 3), 1)
    first = _sweep(data, by_block, {"u": u * data.first_reach, "v": v, "w": w}, 1.0, is_hard)
    variants = [_totals(data, flip * first.linear, first.absolute) for flip in (1, -1)]
    keeps = jnp.greater_equal(*(length(totals, (-1,), dual(head.p)) for totals in variants))
    v, w = jnp.where(keeps, v, -v), head.align(jnp.where(keeps, variants[0], variants[1]), 1)
    return race({"u": u, "v": v, "w": w}, lambda point, moment, _: look(point, moment), project, plan)


def _in_blocks(array: Array, blocks: int, rows: int) -> Array:
    """From (n, T, ...) to (blocks, T, rows, ...)."""
    padded = pad_to(array, (blocks * rows, *array.shape[1:]), np.float32)
    return np.ascontiguousarray(padded.reshape(blocks, rows, *array.shape[1:]).swapaxes(1, 2))


def plan_for(rows: int, effort: float, *, many_maxima: bool) -> RacePlan:
    return RacePlan.of(*(MANY_MAXIMA_RACE if many_maxima else FEW_MAXIMA_RACE), effort, rows)


def attention_search(task: Attention, effort: float) -> Search:
    n, tokens_each, d = task.x.shape
    blocks = ceil_div(n, round_up(ceil_div(CPU_TOKENS if on_cpu() else DEVICE_TOKENS, tokens_each), 2 * ROW_MULTIPLE))
    rows, width = round_up(ceil_div(n, blocks), ROW_MULTIPLE), round_up(d, FEATURE_MULTIPLE)
    tokens = _in_blocks(pad_to(task.x, (n, tokens_each, width), np.float32), blocks, rows).reshape(blocks, -1, width)
    padding = None if task.mask is None else _in_blocks(np.where(task.mask, 0, PADDING), blocks, rows)
    data = Sequences(tokens, padding, *map(np.float32, (task.reach, min(task.reach, task.soft_reach), task.leak)))
    plan = plan_for(n, effort, many_maxima=task.reach > MANY_MAXIMA or task.targets > 1)
    size = plan.starts * (4 * rows * (tokens_each + task.targets) + 8 * width)
    structure = (plan, task.head, task.reach > task.soft_reach)
    lanes = Lanes(_search, structure, data, size=size, shape=(blocks * rows, task.targets), long=True)

    def run(batch: Batch) -> Maxima:
        outcome = lanes(batch.signs.reshape(len(batch.signs), n, -1), batch.keys)
        u, v, w = (np.nan_to_num(outcome.weights[name]).astype(np.float64) for name in "uvw")
        weights = {
            "u": task.reach * EUCLIDEAN.shrink(u[:, :d] / (task.reach or 1), 1),
            "v": EUCLIDEAN.align(v[:, :d], 1),
            "w": task.head.align(w, 1),
        }
        return maxima(outcome, weights)

    return Search("attention ascent", run)
