"""The vocabulary in which a class says how its supremum is best found.

A class never imports a solver. It is handed ``Subsolvers``, asks them for searches of small standard problems, and
builds the search for its own supremum out of those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.balls import Lp
from radcomp.core.problem import Problem, Weights
from radcomp.core.witness import joined, take

ROUNDING = 1e-5
"""The share of a value that float32 may have added to it."""


class Batch(NamedTuple):
    signs: Array
    """(draws, n) or (draws, n, c). Any real numbers are allowed."""
    keys: Array
    """One uint32 a draw, which decides its starting points."""
    on_trial: Array
    """Whether each draw is one of the few on which every method is tried."""

    def taken(self, draws: Array) -> "Batch":
        return Batch(*(array[draws] for array in self))


class Symptom(IntEnum):
    """Signs that a search went badly."""

    GAIN = 0
    """The share of the value that was gained in the last steps."""
    LEAD = 1
    """The share by which the best start was ahead of the next."""
    FLAT = 2
    """1 if no start ever changed its value."""
    NON_FINITE = 3
    """1 if some value was NaN or infinite."""


@dataclass(frozen=True)
class Maxima:
    """What a search found. Every array has a leading axis of draws."""

    weights: Weights
    values: Array
    """Σ signs · outputs in the search's own precision: good for choosing, never reported."""
    ceilings: Array
    """The supremum is proved to be at most this: infinity if nothing is known, and the value itself if it is exact."""
    symptoms: Array
    """(draws, 4): the measures of ``Symptom``."""

    @classmethod
    def certified(cls, weights: Weights, values: Array, ceilings: Array | None = None) -> "Maxima":
        """From a method that proves its ceilings. By default they are the values, which are then exact."""
        return cls(weights, values, values if ceilings is None else ceilings, np.zeros((len(values), len(Symptom))))

    @classmethod
    def joined(cls, parts: Sequence["Maxima"]) -> "Maxima":
        arrays = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "ceilings", "symptoms")
        )
        return cls(joined([part.weights for part in parts]), *arrays)

    def taken(self, draws: Array) -> "Maxima":
        return Maxima(take(self.weights, draws), self.values[draws], self.ceilings[draws], self.symptoms[draws])

    @property
    def gaps(self) -> Array:
        """How far each supremum can lie above its value."""
        known = np.isfinite(self.ceilings)
        gaps = np.subtract(self.ceilings, self.values, where=known, out=np.full(len(known), np.inf))
        return np.maximum(gaps, 0)


@dataclass(frozen=True)
class Search:
    name: str
    run: Callable[[Batch], Maxima]

    def lifted(self, lift: Callable[[Weights], Weights], *, is_all: bool = True) -> "Search":
        """The same search, with its weights rewritten as those of a larger class.

        Its ceilings hold for that class only if what was searched ``is_all`` that matters of it.
        """

        def run(batch: Batch) -> Maxima:
            found = self.run(batch)
            ceilings = found.ceilings if is_all else np.full(len(found.values), np.inf)
            return replace(found, weights=lift(found.weights), ceilings=ceilings)

        return Search(self.name, run)

    def by_target(self, combine: Callable[[Weights, Array], tuple[Weights, Array]]) -> "Search":
        """Search each column of the signs alone; ``combine`` merges weights and values with axes (draws, c, ...).

        The merged value must rise by no more than any one target's value does, so that the gaps add up.
        """

        def run(batch: Batch) -> Maxima:
            draws, n, c = batch.signs.shape
            keys = batch.keys[:, None] + np.arange(c, dtype=np.uint32)
            found = self.run(
                Batch(batch.signs.swapaxes(1, 2).reshape(-1, n), keys.ravel(), np.repeat(batch.on_trial, c))
            )

            def split(array: Array) -> Array:
                return array.reshape(draws, c, *array.shape[1:])

            weights, values = combine({name: split(a) for name, a in found.weights.items()}, split(found.values))
            return Maxima(weights, values, values + split(found.gaps).sum(1), split(found.symptoms).mean(1))

        return Search(f"{self.name}, for each target", run)


def best_among(results: Sequence[Maxima]) -> Maxima:
    """For each draw, the best result. A later one must win by more than rounding, so that it lowers no value."""
    best = results[0]
    for found in results[1:]:
        wins = found.values > best.values + ROUNDING * np.abs(np.nan_to_num(best.values))
        better = Maxima.joined([best, found]).taken(np.arange(len(wins)) + len(wins) * wins)
        best = replace(better, ceilings=np.minimum(best.ceilings, found.ceilings))
    return best


def joint_name(searches: Sequence[Search]) -> str:
    return " + ".join(dict.fromkeys(name for search in searches for name in search.name.split(" + ")))


def best_of(*searches: Search) -> Search:
    """Every search on every draw."""
    return Search(joint_name(searches), lambda batch: best_among([search.run(batch) for search in searches]))


class Ascent(NamedTuple):
    """What a class knows about how a problem of its own is best climbed."""

    starts: int
    steps: int
    """Those of a race, at the default effort. With no starts, the class runs a race of its own."""
    cautious: bool = False
    """Short steps, unless the objective is positively homogeneous in most parameters."""
    rugged: bool = True
    """Whether a race alone may fall short, so that a portfolio of methods is needed."""
    fits: bool = True
    """Whether its outputs can come near to the signs, so that a least-squares fit to them makes a good start."""
    rarely_wins: bool = False
    """Whether it is a challenger, which is seldom run past the trial draws."""


class Attention(NamedTuple):
    """Maximise Σᵢⱼ εᵢⱼ wⱼ relu(v·mᵢ(u)), where mᵢ(u) pools the tokens of example i under the softmax of their u·x."""

    x: Array
    """(n, T, d), with tokens of norm at most 1."""
    mask: Array | None
    reach: float
    """The radius of u; that of v is 1."""
    soft_reach: float
    """Up to this radius the softmax has a useful gradient, and needs no shift."""
    leak: float
    targets: int
    head: Lp
    """The unit ball of w."""


class Subsolvers(Protocol):
    @property
    def effort(self) -> float:
        """The multiple of the default work that the caller asked for."""

    @property
    def is_check(self) -> bool:
        """Whether this is the check of another search, which must take no short cut that is not proved."""

    def neuron(self, x: Array, *, one_sided: bool = False) -> Search:
        """Maximise sign · Σ εᵢ relu(v·xᵢ) over ‖v‖ ≤ 1 and sign = ±1 (+1 if ``one_sided``), for ‖xᵢ‖ ≤ 1."""

    def attention(self, task: Attention) -> Search:
        """Its weights are u, v and w. A check has no such search."""

    def ascend(self, problem: Problem, how: Ascent) -> Search:
        """Climb any problem."""
