"""Normalised ascent from many starts, with successive halving: the weaker starts are dropped between stages.

A step moves each parameter toward the point of its unit ball that best aligns with the gradient, adds momentum and
projects back, so there is no learning rate to tune. The step and the smoothing of the ReLU's derivative shrink
geometrically. Only ``climb`` is compiled; the stages are plain data around it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, ArrayT, Weights, namespace
from radcomp.problem.maxima import Batch, Maxima, Symptom
from radcomp.search.device.lanes import Loop, fetched, take
from radcomp.search.device.noise import words
from radcomp.search.device.program import JaxWeights

MOMENTUM = 0.75


@dataclass(frozen=True)
class Race:
    """The settings of a race. Each pair holds the value at the first step and that at the last."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]
    """The starts and the steps of each stage."""
    step: tuple[float, float]
    """The length of a step, in radii of the ball."""
    smoothing: tuple[float, float]
    """The half-width of the ramp that stands in for the ReLU's derivative, over the inputs' root mean square."""
    retraction: bool = False
    """Whether Newton-Schulz steps keep spectral norms, in place of an SVD."""
    salt: int = 0
    """Sets the starts apart from those of another race."""

    def ends(self, places: Array) -> list[tuple[Any, float]]:
        """The first and the last value of all that is scheduled, for the starts of a draw with these numbers."""
        return [self.step, self.smoothing]

    def schedule(self, places: Array) -> Array:
        """As ``Slots`` holds it."""
        firsts, last = zip(*self.ends(places), strict=True)
        first = np.column_stack([np.broadcast_to(each, places.shape) for each in firsts]).astype(np.float64)
        rates = np.divide(last, first, out=np.ones_like(first), where=first > 0) ** (1 / max(sum(self.steps) - 1, 1))
        return np.stack([first, rates], 1)


class Probe(NamedTuple):
    """A look at the objective. Every array has a leading axis of slots."""

    value: jax.Array
    direction: JaxWeights
    weights: JaxWeights
    """The weights that attain ``value``."""
    point: JaxWeights | None = None
    """Where the step should begin, if a symmetry gives a better point than the one that was probed."""


class Hill(NamedTuple):
    """An objective for given signs."""

    probe: Callable[..., Probe]
    """Looks at the objective, given the points and all that is scheduled but the step."""
    project: Callable[[JaxWeights], JaxWeights]


class Slots(NamedTuple):
    point: Any
    velocity: Any
    schedule: Any
    """(slots, 2, k): the step, the smoothing and what else a hill takes; and their factors at each step."""
    weights: Any
    """The best weights that each slot has seen."""
    values: Any
    """(slots, 3): the latest value, the best, and the best before the last quarter of the latest stage."""


def per_slot(numbers: ArrayT, like: ArrayT) -> ArrayT:
    """One number for each slot, shaped to broadcast against a parameter."""
    return numbers.reshape(numbers.shape + (1,) * (like.ndim - numbers.ndim))


def climb(make: Callable[..., Hill], option: Hashable, data: Any, signs: jax.Array, slots: Slots, steps: Any) -> Slots:
    """So many steps on the hill ``make(option, data, signs)``. NaN is never a best value."""
    probe, project = make(option, data, signs)

    def advance(i: jax.Array, slots: Slots) -> Slots:
        point, velocity, schedule, weights, values = slots
        step, *settings = schedule[:, 0].T
        seen = probe(point, *settings)
        point = seen.point or point
        wins = seen.value > values[:, 1]
        best = jnp.where(wins, seen.value, values[:, 1])
        moved = project(
            jax.tree.map(lambda p, g, v: p + per_slot(step, g) * g + MOMENTUM * v, point, seen.direction, velocity)
        )
        return Slots(
            moved,
            jax.tree.map(jnp.subtract, moved, point),
            jnp.stack([schedule.prod(1), schedule[:, 1]], 1),
            jax.tree.map(lambda new, old: jnp.where(per_slot(wins, new), new, old), seen.weights, weights),
            jnp.stack([seen.value, best, jnp.where(4 * i < 3 * steps, best, values[:, 2])], 1),
        )

    return jax.lax.fori_loop(0, steps, advance, slots)


def ranked(values: Array, draws: int) -> Array:
    """For each draw, the numbers of its slots, the best first. Each draw has as many, and they are consecutive."""
    order = np.argsort(-values.reshape(draws, -1), axis=1, kind="stable")
    return order + order.shape[1] * np.arange(draws)[:, None]


class Starter(Protocol):
    """Makes the starts of a race, under NumPy or JAX. It is hashable, and holds no data, so it compiles once."""

    def __hash__(self) -> int: ...

    def __call__(self, data: Any, keys: Any, places: Any, /) -> tuple[Weights, Weights]:
        """For each key, float32 weights at radius 1, and the part of them that is climbed.

        ``places`` numbers the starts of a draw.
        """


def _slots(starter: Starter, data: Any, keys: ArrayT, places: ArrayT, schedule: ArrayT) -> Slots:
    xp, (weights, point) = namespace(keys), starter(data, keys, places)
    values = xp.full((len(keys), 3), -np.inf, np.float32)
    return Slots(point, jax.tree.map(xp.zeros_like, point), schedule, weights, values)


class Racer(ABC):
    """Runs races on one problem. A subclass gives the loop, and says what the problem's points are."""

    settings: ClassVar[type[Race]] = Race

    def __init__(self, starter: Starter, loop: Loop, last: Loop | None = None, data: Any = None) -> None:
        """The ``last`` stage may have a loop of its own. ``data`` is what the starter reads of the loop's, in NumPy."""
        self.starter, self.loop, self.last, self.data = starter, loop, last or loop, data
        example = self.started(self.settings((1,), (1,), (1, 1), (1, 1)), np.zeros(1, np.uint32), on_host=True)
        for each in dict.fromkeys((self.loop, self.last)):
            each.expect(example)

    @abstractmethod
    def feasible(self, weights: Weights) -> Weights:
        """The task's own weights, exactly within their balls, from found ones in float64."""

    def started(self, race: Race, keys: Array, *, on_host: bool = False) -> Slots:
        """The random starts of the draws with these keys, where the loop will run them."""
        places = np.arange(race.starts[0], dtype=np.int32)
        schedule = np.tile(race.schedule(places).astype(np.float32), (len(keys), 1, 1))
        each: Any = words(keys, race.starts[0], race.salt).ravel(), np.tile(places, len(keys)), schedule
        if on_host or self.loop.on_host:
            return _slots(self.starter, self.data, *each)
        return self.loop.made(_slots, self.starter, len(keys), *each)

    def stages(self, race: Race, signs: Any, slots: Slots, draws: int) -> tuple[Slots, Array]:
        """The slots that finish, and by how much each draw's best start was ahead at the last cut.

        Between the stages, only the values leave a device.
        """
        count, lead = draws * race.starts[0], np.zeros(draws)
        for stage, (starts, steps) in enumerate(zip(race.starts, race.steps, strict=True)):
            chosen = np.arange(count)
            if count > draws * starts:
                values = jax.device_get(slots.values)[:count, 0]
                order = ranked(values, draws)
                with np.errstate(invalid="ignore"):
                    lead = values[order[:, 0]] - values[order[:, 1]]
                chosen = order[:, :starts].ravel()
            loop = self.last if stage == len(race.starts) - 1 else self.loop
            if loop is not self.loop:  # values in lower precision must not compete
                slots = slots._replace(values=np.full(slots.values.shape, -np.inf, np.float32))
            slots, count = loop.run(signs, np.repeat(np.arange(draws), starts), slots, chosen, steps), len(chosen)
        return fetched(slots, count), lead

    def finishers(self, race: Any, signs: Any, keys: Array) -> tuple[Slots, Array]:
        """As ``stages``, for the whole search."""
        return self.stages(race, signs, self.started(race, keys), len(keys))

    def __call__(self, race: Race, batch: Batch) -> Maxima:
        slots, lead = self.finishers(race, self.loop.padded(batch.signs), batch.keys)
        best = take(slots, ranked(slots.values[:, 1], len(batch.keys))[:, 0])
        return maxima(self.feasible(in_float64(best.weights)), best.values, lead)


def in_float64(weights: Weights) -> Weights:
    return {name: np.where(np.isfinite(a), a, 0).astype(np.float64) for name, a in weights.items()}


def maxima(weights: Weights, values: Array, lead: Array) -> Maxima:
    """The result for each draw's best slot, whose ``values`` are as in ``Slots``."""
    latest, best, earlier = values.astype(np.float64).T
    symptoms, size = np.zeros((len(best), len(Symptom))), np.where(best > 0, best, np.inf)
    with np.errstate(invalid="ignore"):
        for symptom, gap in ((Symptom.GAIN, best - earlier), (Symptom.LEAD, lead)):
            symptoms[:, symptom] = np.where(np.isfinite(gap), gap, 0) / size
    symptoms[:, Symptom.NON_FINITE] = ~np.isfinite(latest)
    return Maxima(weights, best, np.full(len(best), np.inf), symptoms)
