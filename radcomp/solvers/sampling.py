"""A search with no gradients, for few parameters or none that has one: fill the set, then evolve the best points."""

import math
from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from radcomp.core.arrays import Array, power_of_two
from radcomp.core.problem import Problem, Weights
from radcomp.solvers.pool import Pool, on_the_boundary, united
from radcomp.solvers.program import Operands, Program, Staged
from radcomp.solvers.race import JaxWeights, per_start
from radcomp.solvers.survey import reads_the_data

FEW_PARAMETERS = 16
"""Up to so many, a few thousand points say something about the whole set."""
BROOD_NUMBERS, LARGEST_BROOD = 2**21, 256
"""A brood is the points that are evaluated at once for a draw."""
FILLINGS = 8
ELITE = 8
FINEST = 3e-3
"""The smallest mutation, over the size of its parent. Sizes are spread evenly from there to 1 on a log scale."""
PATIENCE, GENERATIONS = 6, 48
"""A draw stops after so many generations with no gain, and after so many in all."""
RISE = 1e-3
"""The share of a value that counts as a gain."""
RIDGES = np.geomspace(1e-7, 1, 8)
"""The penalties of the regressions on the signs, over the data's largest variance."""
MOST_RIDGE_COLUMNS = 2048


def _values(program: Program, operands: Operands, signs: jax.Array, points: JaxWeights) -> jax.Array:
    def value(point: JaxWeights, signs: jax.Array) -> jax.Array:
        return operands.total(partial(program.correlation, point), signs)

    return jax.vmap(jax.vmap(value, (0, None)))(points, signs)


def _lattice(dimensions: int, first: int, count: int) -> Array:
    """Points of a Kronecker sequence in the unit cube, whose every stretch covers it evenly (Roberts, 2018)."""
    root = 2.0
    for _ in range(40):  # the positive root of x^(d + 1) = x + 1
        root = (1 + root) ** (1 / (dimensions + 1))
    return np.arange(first, first + count)[:, None] * root ** -np.arange(1.0, dimensions + 1) % 1


class Sampler:
    def __init__(self, problem: Problem, staged: Staged, soft: dict[str, float], effort: float) -> None:
        self.problem, self.feasible, self.soft = problem, staged.program.feasible, soft
        self.parameters, self.effort = staged.parameters, effort
        size = staged.footprint + staged.parameters
        self.brood = max(power_of_two(BROOD_NUMBERS / size, LARGEST_BROOD), ELITE)
        example = {name: np.empty((self.brood, *block.shape), np.float32) for name, block in self.feasible.blocks}
        self.lanes = staged.lanes(
            _values, (), staged.operands, self.brood * size, extra=example, room=BROOD_NUMBERS // 4
        )

    def _judged(self, signs: Array, points: Weights) -> Pool:
        points = {name: array.astype(np.float32) for name, array in self.feasible.shrink(points).items()}
        values = self.lanes(signs, points)
        return Pool(points, np.where(np.isfinite(values), values, -np.inf)).top(ELITE)

    def _filling(self, number: int, shifts: Array, streams: Sequence[np.random.Generator]) -> Weights:
        """Half of the fillings cover the whole set, and the others ever smaller parts of it around its centre."""
        cube = 2 * ((_lattice(self.parameters, number * self.brood, self.brood) + shifts[:, None]) % 1) - 1
        places = np.stack([stream.uniform(0, number >= FILLINGS // 2, self.brood) for stream in streams])
        points, used = {}, 0
        for name, block in self.feasible.blocks:
            size = math.prod(block.shape)
            array = block.ball.shrink(cube[..., used : used + size].reshape(*cube.shape[:2], *block.shape), block.rank)
            points[name] = array * per_start((self.soft[name] / 2) ** places, array)
            used += size
        return points

    def _regressions(self, signs: Array, streams: Sequence[np.random.Generator]) -> Weights:
        """Random points in which each weight that multiplies a table of data is its ridge regression on the signs."""
        points = on_the_boundary(self.feasible, streams, self.brood)
        x = self.problem.inputs.get("x")
        if x is None or x.ndim != 2 or x.shape[1:] != signs.shape[1:] or len(x) > MOST_RIDGE_COLUMNS:
            return points
        variances, directions = np.linalg.eigh(x.astype(np.float64) @ x.T)
        ridges = np.resize(RIDGES, self.brood)[:, None] * (variances[-1] or 1)
        sums = np.stack([directions.T @ (x @ row) for row in signs.astype(np.float64)])
        fits = (sums[:, None] / (variances + ridges)) @ directions.T
        for name, block in self.feasible.blocks:
            if reads_the_data(self.problem, name) and len(x) in block.shape:
                axis = 2 + block.shape.index(len(x))
                turned = np.moveaxis(points[name], axis, -1)
                copies = np.sign(turned[..., :1]) * fits.reshape(*fits.shape[:2], *(1,) * (turned.ndim - 3), -1)
                points[name] = block.ball.normalise(np.moveaxis(copies, -1, axis), block.rank)
        return points

    def _mutations(self, elite: Pool, streams: Sequence[np.random.Generator]) -> Weights:
        parents = elite.top(self.brood).points
        noise = on_the_boundary(self.feasible, streams, self.brood)
        sizes = np.stack([FINEST ** stream.uniform(0, 1, self.brood) for stream in streams])
        children = {}
        for name, block in self.feasible.blocks:
            reach = np.maximum(block.ball.size(parents[name], block.rank), self.soft[name] / 2)
            children[name] = parents[name] + per_start(sizes, noise[name]) * reach * noise[name]
        return children

    def __call__(self, signs: Array, streams: Sequence[np.random.Generator], *, evolves: bool) -> Pool:
        """Without ``evolves``, it stops after a few generations, for gradients to take over."""
        shifts = np.stack([stream.random(self.parameters) for stream in streams])
        fillings = range(FILLINGS * math.ceil(self.effort))
        pools = [self._judged(signs, self._filling(number, shifts, streams)) for number in fillings]
        elite = united([self._judged(signs, self._regressions(signs, streams)), *pools]).top(ELITE)
        idle = np.zeros(len(signs), int)
        for _ in range(math.ceil(GENERATIONS * self.effort) if evolves else PATIENCE):
            going = np.flatnonzero(idle < PATIENCE * math.sqrt(self.effort))
            if not len(going):
                break
            before = elite.best[going]
            children = self._mutations(elite.taken(going), [streams[i] for i in going.tolist()])
            elite.absorb(going, self._judged(signs[going], children))
            idle[going] = np.where(elite.best[going] > before * (1 + RISE * np.sign(before)), 0, idle[going] + 1)
        return elite
