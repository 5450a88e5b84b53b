"""The search for one ReLU neuron on attention-pooled tokens, in which all draws and starts share four products a step.

With weights aₜ = softmax(U·u·xₜ) and h = Σ aₜ v·xₜ, the gradient of h is Σ aₜxₜ in v, and U·Σ aₜ(v·xₜ − h)xₜ in u. So
two products give all the scores of u and v, and two more give both gradients.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, Weights, ceil_div, filled, pad_to, round_up
from radcomp.geometry.balls import EUCLIDEAN, Ball, Lp, dual, length
from radcomp.problem.definition import FEATURE_MULTIPLE
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Attention
from radcomp.search.device.lanes import Loop, lane_size, on_cpu, take
from radcomp.search.device.noise import normal
from radcomp.search.device.program import JaxWeights
from radcomp.search.methods.ascent import LEAST_SQUARE
from radcomp.search.methods.race import Hill, Probe, Race, Racer, Slots, climb, ranked

SLOTS = 32
CPU_TOKENS, DEVICE_TOKENS, ROW_MULTIPLE = 2**9, 2**14, 16
"""About the most tokens whose scores exist at once."""
UNROLLED = 32
PADDING = -1e30
"""The logit of a token that is not real."""
SHAKE = 0.35
"""In basin hopping, the weight of a random point that is added to a good one, and the share of the first step."""


@dataclass(frozen=True)
class AttentionRace(Race):
    """A race in which the radius of u grows, so that attention hardens."""

    first_radii: tuple[float, ...] = (1.0,)
    last_radius: float = 1.0
    """The starts take turns at the first radii, which all grow to the last, or up to the full one."""
    hops: int = 0
    """Rounds of basin hopping: a race from half as many shaken copies of the best points."""

    def ends(self, places: Array) -> list[tuple[Any, float]]:
        return [*super().ends(places), (np.take(self.first_radii, places, mode="wrap"), self.last_radius or 1)]


class Sequences(NamedTuple):
    tokens: Any
    """The tokens, of shape (blocks, T · rows, d)."""
    padding: Any
    """(blocks, T, rows): what is added to the logits; None without a mask."""
    leak: Any
    radius: Any


class Sums(NamedTuple):
    """Sums over the rows, for each slot."""

    linear: jax.Array
    absolute: jax.Array
    """Σ εh and Σ ε|h| for each target."""
    u: jax.Array
    v: jax.Array
    """The directions of the gradients."""


def _over_tokens(array: jax.Array) -> jax.Array:
    """XLA fuses a sum that is written out with what comes before it, but not a reduction."""
    return reduce(jnp.add, array) if len(array) <= UNROLLED else array.sum(0)


def _sweep(data: Sequences, signs: jax.Array, point: JaxWeights, smoothing: Any) -> Sums:
    """``signs`` is (blocks, targets, rows, slots), and u is at its true size.

    Inside, the slots are the last axis, so that every operation runs along it.
    """
    u, v, w = (point[name].T for name in "uvw")

    def add(sums: Sums, block: tuple[jax.Array, Any, jax.Array]) -> tuple[Sums, None]:
        tokens, padding, eps = block
        logits, values = ((tokens @ a).reshape(-1, *eps.shape[1:]) for a in (u, v))
        if padding is not None:
            logits += padding[..., None]
        weights = jnp.exp(logits - logits.max(0))
        share = 1 / _over_tokens(weights)
        h = _over_tokens(weights * values) * share
        ramp = jnp.clip(h * jax.lax.rsqrt((h * h).mean(0) + LEAST_SQUARE) / smoothing, -1, 1)
        pulls = weights * ((w[:, None] * eps).sum(0) * (1 + data.leak + (1 - data.leak) * ramp) * share)
        gradients = (tokens.T @ a.reshape(len(tokens), -1) for a in (pulls * (values - h), pulls))
        return jax.tree.map(jnp.add, sums, Sums((h * eps).sum(1), (jnp.abs(h) * eps).sum(1), *gradients)), None

    zeros = jax.tree.map(jnp.zeros_like, Sums(w, w, u, v))
    return jax.tree.map(jnp.transpose, jax.lax.scan(add, zeros, (data.tokens, data.padding, signs))[0])


def _hill(head: Lp, data: Sequences, signs: jax.Array) -> Hill:
    by_block = signs.reshape(len(signs), len(data.tokens), -1, signs.shape[-1]).transpose(1, 3, 2, 0)
    balls: dict[str, Ball] = {"u": EUCLIDEAN, "v": EUCLIDEAN, "w": head}

    def probe(point: JaxWeights, smoothing: jax.Array, radius: jax.Array) -> Probe:
        """Negating v flips only the linear part of the ReLU, so the value of −v comes with that of v."""
        u = point["u"] * jnp.minimum(radius, data.radius)[:, None]
        sums = _sweep(data, by_block, point | {"u": u}, smoothing)
        own, other = ((flip * (1 + data.leak) * sums.linear + (1 - data.leak) * sums.absolute) / 2 for flip in (1, -1))
        values = [length(totals, (-1,), dual(head.p)) for totals in (own, other)]
        keeps = values[0] >= values[1]
        v, w = jnp.where(keeps, point["v"], -point["v"]), head.align(jnp.where(keeps, own, other), 1)
        turn = jnp.where(keeps, jnp.sign((w * point["w"]).sum(-1, keepdims=True)), 0)  # the gradients are linear in w
        direction = {"u": turn * EUCLIDEAN.align(sums.u, 1), "v": turn * EUCLIDEAN.align(sums.v, 1), "w": w}
        better = point | {"v": v, "w": jnp.where(turn > 0, point["w"], w)}
        return Probe(jnp.maximum(*values)[:, 0], direction, {"u": u, "v": v, "w": w}, better)

    return Hill(probe, lambda point: {name: balls[name].project(a, 1) for name, a in point.items()})


@dataclass(frozen=True)
class _Starts:
    d: int
    width: int
    targets: int
    head: Lp

    def __call__(self, data: Any, keys: Any, places: Any) -> tuple[Weights, Weights]:
        u, v = (filled(EUCLIDEAN.align(normal(keys, self.d, salt), 1), (len(keys), self.width)) for salt in (1, 2))
        weights = {"u": u, "v": v, "w": self.head.align(normal(keys, self.targets, 3), 1)}
        return weights, weights


def _in_blocks(array: Array, blocks: int, rows: int) -> Array:
    """From (n, T, ...) to (blocks, T, rows, ...)."""
    padded = pad_to(array, (blocks * rows, *array.shape[1:]), np.float32)
    return np.ascontiguousarray(padded.reshape(blocks, rows, *array.shape[1:]).swapaxes(1, 2))


class AttentionRacer(Racer):
    """The race for a neuron on pooled tokens. Its points hold u over the current radius, and its weights u itself."""

    settings = AttentionRace

    def __init__(self, task: Attention) -> None:
        n, tokens_each, d = task.x.shape
        at_once = round_up(ceil_div(CPU_TOKENS if on_cpu() else DEVICE_TOKENS, tokens_each), 2 * ROW_MULTIPLE)
        blocks = ceil_div(n, at_once)
        rows, width = round_up(ceil_div(n, blocks), ROW_MULTIPLE), round_up(d, FEATURE_MULTIPLE)
        tokens = _in_blocks(pad_to(task.x, (n, tokens_each, width), np.float32), blocks, rows)
        padding = None if task.mask is None else _in_blocks(np.where(task.mask, 0, PADDING), blocks, rows)
        data = Sequences(tokens.reshape(blocks, -1, width), padding, np.float32(task.leak), np.float32(task.radius))
        lane = lane_size(4 * rows * (tokens_each + task.targets) + 8 * width, SLOTS)
        self.task, self.d = task._replace(x=np.empty(0)), d
        shape = (blocks * rows, task.targets)
        loop = Loop(climb, (_hill, task.head), data, shape=shape, lane=lane, has_exp=True)
        super().__init__(_Starts(d, width, task.targets, task.head), loop)

    def feasible(self, weights: Weights) -> Weights:
        u, v, radius = weights["u"][:, : self.d], weights["v"][:, : self.d], self.task.radius
        w = self.task.head.align(weights["w"], 1)
        return {"u": radius * EUCLIDEAN.shrink(u / (radius or 1), 1), "v": EUCLIDEAN.align(v, 1), "w": w}

    def _hopped(self, race: AttentionRace, signs: Any, keys: Array, slots: Slots, hop: int) -> Slots:
        """The best of these slots, and of those that finish a race from shaken copies of them."""
        kept, step = race.starts[-1], (SHAKE * race.step[0], race.step[1])
        fewer = tuple(max(starts // 2, kept) for starts in race.starts)
        race = replace(race, starts=fewer, step=step, salt=race.salt + 2 * hop + 2)
        new = self.started(race, keys, on_host=True)
        owners, places = np.divmod(np.arange(len(new.values)), fewer[0])
        around = take(slots.point, owners * kept + places % kept)
        shaken = jax.tree.map(lambda a, b: (a + SHAKE * b) / (1 + SHAKE), around, new.point)
        new = self.stages(race, signs, new._replace(point=shaken), len(keys))[0]
        both = jax.tree.map(lambda *a: np.stack(a, 1).reshape(-1, *a[0].shape[1:]), slots, new)
        return take(both, ranked(both.values[:, 1], len(keys))[:, :kept].ravel())

    def finishers(self, race: AttentionRace, signs: Any, keys: Array) -> tuple[Slots, Array]:
        slots, lead = super().finishers(race, signs, keys)
        for hop in range(race.hops):
            slots = self._hopped(race, signs, keys, slots, hop)
        if race.last_radius < self.task.radius:  # attention is hard by now, so the rest is one leap
            leap = np.broadcast_to(np.array([[0, 1, self.task.radius], [1, 1, 1]], np.float32), slots.schedule.shape)
            slots = self.loop(signs, np.repeat(np.arange(len(keys)), race.starts[-1]), slots._replace(schedule=leap), 1)
        return slots, lead

    def __call__(self, race: Race, batch: Batch) -> Maxima:
        return super().__call__(race, batch._replace(signs=batch.signs.reshape(*batch.signs.shape[:2], -1)))
