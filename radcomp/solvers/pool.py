"""Points of a problem for each draw, with their values: what the methods of a portfolio hand each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.problem import FeasibleSet, Weights
from radcomp.core.witness import take


class Pool(NamedTuple):
    points: Weights
    """Points of the feasible set, with the leading axes (draws, members)."""
    values: Array
    """Minus infinity for a point that has no finite value."""

    @property
    def best(self) -> Array:
        return self.values.max(1)

    def top(self, count: int) -> "Pool":
        """The best members of each draw, the best first. Of equal ones the earlier is taken, and too few repeat."""
        order = np.argsort(-self.values, axis=1, kind="stable")[:, np.arange(count) % self.values.shape[1]]
        index = (np.arange(len(order))[:, None], order)
        return Pool({name: array[index] for name, array in self.points.items()}, self.values[index])

    def taken(self, draws: Array) -> "Pool":
        return Pool(take(self.points, draws), self.values[draws])

    def absorb(self, draws: Array, other: "Pool") -> None:
        """Let ``other``, which holds these ``draws`` only, compete for their places."""
        kept = united([self.taken(draws), other]).top(self.values.shape[1])
        self.values[draws] = kept.values
        for name, array in self.points.items():
            array[draws] = kept.points[name]


def empty(feasible: FeasibleSet, draws: int, members: int) -> Pool:
    points = {name: np.zeros((draws, members, *block.shape), np.float32) for name, block in feasible.blocks}
    return Pool(points, np.full((draws, members), -np.inf))


def united(pools: Sequence[Pool]) -> Pool:
    points = {name: np.concatenate([pool.points[name] for pool in pools], axis=1) for name in pools[0].points}
    return Pool(points, np.concatenate([pool.values for pool in pools], axis=1))


def generators(keys: Array, salt: int) -> list[np.random.Generator]:
    """A stream of random numbers for each draw, which depends on no other draw."""
    return [np.random.default_rng([int(key), salt]) for key in keys]


def on_the_boundary(feasible: FeasibleSet, streams: Sequence[np.random.Generator], count: int) -> Weights:
    """Random points with the leading axes (draws, count)."""
    noise = {
        name: np.stack([stream.standard_normal((count, *block.shape), np.float32) for stream in streams])
        for name, block in feasible.blocks
    }
    return feasible.normalise(noise)
