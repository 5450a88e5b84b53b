"""What the upper confidence limits share: the probability that they may miss, their noise, and one inequality."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radcomp.classes.linear import signed_sums
from radcomp.core import accelerator
from radcomp.core.arrays import Array, ArrayT, power_of_two
from radcomp.stats import signs

Reduce = Callable[[Array], Array]
"""From the sums of some draws, a row each, to the little that is kept of them."""
CAPPED_AT = 20
"""Simulated values are capped at a bound on their top 2⁻²⁰, and the limit adds what that can hide."""
LARGEST_STAKE = 0.9
HOST_SIGNS, DEVICE_SIGNS, FEWEST_AT_ONCE = 2**20, 2**25, 32
"""Sums are made from about so many signs at a time, and on a host from at least so many draws."""
SUM_BYTES = 8
DEVICE_STEPS = 8
"""The calls that share one copy of the rows on a device."""


def _sums(copies: int, draws: ArrayT, label: ArrayT, rows: ArrayT) -> ArrayT:
    return signs.signs_of((len(rows), copies), draws, label).sum(2, dtype=rows.dtype) @ rows


def _parts(count: int, step: int) -> list[Array]:
    return np.split(np.arange(count, dtype=np.uint32), range(step, count, step))


def of_sums(reduce: Reduce, seed: int, count: int, stream: signs.Stream, rows: Array, copies: int = 1) -> Array:
    """``reduce`` of Σ εᵢxᵢ in float64, for the first draws of a stream. Each row is taken ``copies`` times."""
    size = max(len(rows) * copies, SUM_BYTES * rows.shape[1])
    if accelerator.is_worthwhile(count * size):
        step, label = power_of_two(DEVICE_SIGNS / size, 1 << (count - 1).bit_length()), signs.label(seed, stream)
        parts, rows = _parts(count, DEVICE_STEPS * step), rows.astype(np.float64, copy=False)
        return np.concatenate(
            [reduce(accelerator.by_draw(_sums, (copies,), each, step, label, rows)) for each in parts]
        )

    def reduced(numbers: Array) -> Array:
        noise = signs.rademacher(seed, numbers, (len(rows), copies), stream)
        return reduce(signed_sums(noise[..., 0] if copies == 1 else noise.sum(2), rows).astype(np.float64))

    return np.concatenate([reduced(each) for each in _parts(count, max(HOST_SIGNS // size, FEWEST_AT_ONCE))])


@dataclass
class Simulation:
    """Limits that all hold at once, except with the probability that ``left`` has at first.

    Which rules take a share may depend on the class and the data, but never on a random number.
    """

    seed: int
    left: float
    draws: int
    """Those of the run, and whether their number was fixed in advance."""
    fixed: bool
    first: int = 0
    """For a run of a fixed size that was then extended, that size."""
    rounds: bool = True
    """Whether rows may be rounded to a grid on which float32 is exact."""

    def take(self, share: float) -> float:
        """The probability with which one more limit may miss: this ``share`` of what is left."""
        taken = share * self.left
        self.left -= taken
        return taken


class Source(NamedTuple):
    """Rows and the noise on them. It is hashable, so that the points of a sweep can share what is simulated."""

    entries: bytes
    n: int
    copies: int
    gaussian: bool
    seed: int
    dtype: str = "float64"

    @classmethod
    def of(cls, rows: Array, copies: int, gaussian: bool, seed: int) -> "Source":
        return cls(rows.tobytes(), len(rows), copies, gaussian, seed, rows.dtype.name)

    @property
    def rows(self) -> Array:
        return np.frombuffer(self.entries, self.dtype).reshape(self.n, -1)

    def noise(self, numbers: Array, *, fresh: bool) -> Array:
        """For each row, the sum over its copies: of the run's own noise, or of a ``fresh`` stream."""
        if self.gaussian:
            stream = signs.Stream.TAILS if fresh else signs.Stream.GAUSSIAN
            return math.sqrt(self.copies) * signs.gaussian(self.seed, numbers, (self.n,), stream=stream)
        stream = signs.Stream.TAILS if fresh else signs.Stream.SIGNS
        return signs.rademacher(self.seed, numbers, (self.n, self.copies), stream=stream).sum(2, dtype=np.float64)

    def of_fresh_sums(self, reduce: Reduce, count: int) -> Array:
        """``reduce`` of the rows times the ``fresh`` noise, for so many draws."""
        if not self.gaussian:
            return of_sums(reduce, self.seed, count, signs.Stream.TAILS, self.rows, self.copies)
        parts = _parts(count, max(HOST_SIGNS // (SUM_BYTES * max(self.rows.shape)), FEWEST_AT_ONCE))
        return np.concatenate([reduce(self.noise(each, fresh=True) @ self.rows) for each in parts])


def stake_for(deviation: float, room: float, draws: int, level: float) -> float:
    """About the best stake for values of this standard ``deviation``. It must be chosen before they are seen."""
    return min(LARGEST_STAKE, 1 / (1 + deviation / room * math.sqrt(draws / (2 * level))))


def mean_limit(values: Array, guess: float, room: float, stake: float, level: float) -> float:
    """An upper limit on the mean of independent values ≤ ``guess + room``, which misses with probability e^−level.

    For a fixed stake it holds for all numbers of values at once.
    """
    variation = (-math.log1p(-stake) - stake) * float((((values - guess) / room) ** 2).sum())
    return float(values.mean()) + room * (variation + level) / (len(values) * stake)
