"""The vocabulary in which a class says how its supremum is best found.

A class never imports a solver. It is handed ``Subsolvers``, asks them for searches of small standard problems, and
builds the search for its own supremum out of those.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.problem import Problem, Weights
from radcomp.core.witness import joined, take

ROUNDING = 1e-5
"""The share of a value that float32 may have added to it."""


class Batch(NamedTuple):
    signs: Array
    """(draws, n) or (draws, n, c). Any real numbers are allowed."""
    keys: Array
    """One uint32 a draw, which decides its starting points."""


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
            found = self.run(Batch(batch.signs.swapaxes(1, 2).reshape(-1, n), keys.ravel()))

            def split(array: Array) -> Array:
                return array.reshape(draws, c, *array.shape[1:])

            weights, values = combine({name: split(a) for name, a in found.weights.items()}, split(found.values))
            return Maxima(weights, values, values + split(found.gaps).sum(1), split(found.symptoms).mean(1))

        return Search(f"{self.name}, for each target", run)


def best_of(first: Search, *others: Search) -> Search:
    """A portfolio. A later search must win by more than rounding, so adding one never lowers a value."""

    def run(batch: Batch) -> Maxima:
        best = first.run(batch)
        for search in others:
            found = search.run(batch)
            wins = found.values > best.values + ROUNDING * np.abs(best.values)
            draws = np.arange(len(wins))
            best = Maxima(
                take(joined([best.weights, found.weights]), np.where(wins, draws + len(draws), draws)),
                np.where(wins, found.values, best.values),
                np.minimum(best.ceilings, found.ceilings),
                np.where(wins[:, None], found.symptoms, best.symptoms),
            )
        return best

    return Search(" + ".join(dict.fromkeys(search.name for search in (first, *others))), run)


class Subsolvers(Protocol):
    @property
    def effort(self) -> float:
        """The multiple of the default work that the caller asked for."""

    def neuron(self, x: Array, *, one_sided: bool = False) -> Search:
        """Maximise sign · Σ εᵢ relu(v·xᵢ) over ‖v‖ ≤ 1 and sign = ±1 (+1 if ``one_sided``), for ‖xᵢ‖ ≤ 1."""

    def ascend(self, problem: Problem, *, starts: int, steps: int, cautious: bool = False) -> Search:
        """Gradient ascent on any problem, with this many starts and steps at the default effort.

        Ask for ``cautious`` steps unless the objective is positively homogeneous in most parameters.
        """
