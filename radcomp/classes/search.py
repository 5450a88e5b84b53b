"""The vocabulary in which a class says how its supremum is best found.

A class never imports a solver. It is handed ``Tools``, asks them for searches of small standard problems, and
builds the search for its own supremum out of those.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from radcomp.arrays import Array
from radcomp.classes.problem import Problem, Weights
from radcomp.classes.witness import joined, take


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
class Found:
    """What a search found. Every array has a leading axis of draws."""

    weights: Weights
    values: Array
    """Σ signs · outputs in the search's own precision: good for choosing, never reported."""
    exact: Array
    """Whether the weights are known to attain the supremum."""
    symptoms: Array
    """(draws, 4): the measures of ``Symptom``."""

    @classmethod
    def exactly(cls, weights: Weights, values: Array, exact: Array = True) -> "Found":
        return cls(weights, values, np.broadcast_to(exact, len(values)), np.zeros((len(values), len(Symptom))))


@dataclass(frozen=True)
class Search:
    name: str
    run: Callable[[Batch], Found]

    def lifted(self, lift: Callable[[Weights], Weights], *, keeps_exact: bool = True) -> "Search":
        """The same search, with its weights rewritten as those of a larger class."""

        def run(batch: Batch) -> Found:
            found = self.run(batch)
            return replace(found, weights=lift(found.weights), exact=found.exact & keeps_exact)

        return Search(self.name, run)

    def by_target(self, combine: Callable[[Weights, Array], tuple[Weights, Array]]) -> "Search":
        """Search each column of the signs alone; ``combine`` merges weights and values with axes (draws, c, ...)."""

        def run(batch: Batch) -> Found:
            draws, n, c = batch.signs.shape
            keys = batch.keys[:, None] + np.arange(c, dtype=np.uint32)
            found = self.run(Batch(batch.signs.swapaxes(1, 2).reshape(-1, n), keys.ravel()))

            def split(array: Array) -> Array:
                return array.reshape(draws, c, *array.shape[1:])

            weights, values = combine({name: split(a) for name, a in found.weights.items()}, split(found.values))
            return Found(weights, values, split(found.exact).all(1), split(found.symptoms).mean(1))

        return Search(f"{self.name}, for each target", run)


def best_of(first: Search, *others: Search) -> Search:
    """A portfolio. A later search must win by more than rounding, so adding one never lowers a value."""

    def run(batch: Batch) -> Found:
        best = first.run(batch)
        for search in others:
            found = search.run(batch)
            wins = found.values > best.values + 1e-5 * np.abs(best.values)
            best = Found(
                take(joined([best.weights, found.weights]), np.arange(len(wins)) + len(wins) * wins),
                np.where(wins, found.values, best.values),
                best.exact | found.exact,
                np.where(wins[:, None], found.symptoms, best.symptoms),
            )
        return best

    return Search(" + ".join(dict.fromkeys(search.name for search in (first, *others))), run)


class Tools(Protocol):
    @property
    def effort(self) -> float:
        """The multiple of the default work that the caller asked for."""

    def neuron(self, x: Array, *, one_sided: bool = False) -> Search:
        """Maximise sign · Σ εᵢ relu(v·xᵢ) over ‖v‖ ≤ 1 and sign = ±1 (+1 if ``one_sided``), for ‖xᵢ‖ ≤ 1."""

    def ascend(self, problem: Problem, *, starts: int, steps: int, cautious: bool = False) -> Search:
        """Gradient ascent on any problem, with this many starts and steps at the default effort.

        Ask for ``cautious`` steps unless the objective is positively homogeneous in most parameters.
        """


class Solver(Protocol):
    def prepare(self, function_class: "Searchable", x: Array) -> Search:
        """Do the work that all draws share."""


class Searchable(Protocol):
    def problem(self, x: Array) -> Problem: ...

    def search(self, x: Array, tools: Tools) -> Search: ...
