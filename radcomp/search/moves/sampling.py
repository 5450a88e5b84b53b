"""The moves that need no gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from radcomp.core.arrays import Array
from radcomp.search.device.noise import uniform
from radcomp.search.moves.annealing import ANNEALING
from radcomp.search.moves.data import read_rows, readers
from radcomp.search.moves.move import ALWAYS, Move, Round
from radcomp.search.moves.objective import UNDAMPED, Kernel
from radcomp.search.moves.pool import MEMBERS, Pool, Signs, Starts, mixed, scattered, spread
from radcomp.search.moves.rounds import Rounds, Stage
from radcomp.search.moves.units import unit_families


def _best_of(problem: Rounds, signs: Signs, starts: Starts) -> Pool:
    empty = Pool.empty(len(signs.keys), problem.staged.parameters)
    return problem.run(signs, empty, starts, [Stage(0)], ALWAYS._replace(entering=MEMBERS))[0]


@dataclass(frozen=True)
class Given(Move):
    """The weights that a model came with are a member, whatever the gradients elsewhere say."""

    needs_gradient = False

    def rounds(self, problem: Rounds, signs: Signs) -> Iterator[Round]:
        if (given := problem.staged.given()) is not None:
            yield mixed(self.keys(signs, 1), len(given), seeds=given), [Stage(0)], ALWAYS


@dataclass(frozen=True)
class Sample(Move):
    """Fill the set evenly, and climb the best points. Half of them lie in ever smaller parts of it."""

    samples: int
    starts: int
    steps: int
    needs_gradient = False

    @property
    def evaluations(self) -> float:
        return self.samples + self.starts * self.steps

    def elites(self, problem: Rounds, signs: Signs) -> Iterator[Pool]:
        """Pools of the best points that were sampled."""
        keys, numbers = self.keys(signs, 1)[:, 0], np.arange(self.samples)
        places = uniform(keys, self.samples, 1) * (numbers >= self.samples // 2)
        scales = (problem.soft / 2) ** places[..., None]
        yield _best_of(problem, signs, scattered(keys, numbers, np.arange(problem.staged.parameters), scales))

    def __call__(self, problem: Rounds, signs: Signs, pool: Pool) -> Pool:
        members = np.arange(min(self.starts, MEMBERS, self.samples))
        climb = Stage(0 if problem.is_flat else self.steps, damping=UNDAMPED)
        keys = np.zeros((len(signs.keys), len(members)), np.uint32)
        starts = mixed(keys, problem.staged.parameters, members=members, kept=1)
        for elite in self.elites(problem, signs):
            pool = problem.run(signs, pool, starts, [climb], ALWAYS, elite)[0]
        return pool


@dataclass(frozen=True)
class SampleUnits(Sample):
    """Sample members whose units are copies of one, which finds a unit's narrow maxima.

    The last third of the samples are taken in a few ``zooms``, around the best points so far.
    """

    zooms: int = 4

    cube: ClassVar[float] = 1.5
    distances: ClassVar[tuple[float, float]] = 0.01, 0.7
    """The least and the most by which a zoom moves a parameter, over its radius."""

    def _elite(self, problem: Rounds, signs: Signs, sources: Array) -> Pool:
        spaced, each = np.arange(2 * self.samples // 3), np.arange(self.samples // (3 * self.zooms), dtype=np.uint32)
        keys, (least, most) = self.keys(signs, 1)[:, 0], self.distances
        cubes = np.full((len(keys), len(spaced), len(problem.soft)), self.cube)
        elite = _best_of(problem, signs, scattered(keys, spaced, sources, cubes))
        for number in range(1, 1 + self.zooms):
            distances = least * (most / least) ** uniform(each + number * len(each), len(problem.soft), 1)
            starts = mixed(
                self.keys(signs, len(each), number),
                len(sources),
                members=each % min(MEMBERS, len(spaced)),
                sources=sources,
                kept=1,
                fresh=spread(problem.program, distances),
            )
            elite = problem.run(signs, elite, starts, [Stage(0)], ALWAYS._replace(entering=3))[0]
        return elite

    def elites(self, problem: Rounds, signs: Signs) -> Iterator[Pool]:
        for family in unit_families(problem.program, problem.staged.parameters):
            sources = np.arange(problem.staged.parameters)
            sources[family] = family[0]
            yield self._elite(problem, signs, sources)


@dataclass(frozen=True)
class Regress(Sample):
    """Start each weight that multiplies the data at a ridge regression on the signs, which may interpolate them.

    In every other start the remaining parameters are nearly 0, so that no bias drowns the fit.
    """

    least_penalty: float = 1e-16
    """Over the data's largest variance."""

    def _fits(self, rows: Array, targets: Array) -> Array:
        """(draws, samples, targets, features)."""
        left, sizes, right = np.linalg.svd(rows, full_matrices=False)
        penalties = np.geomspace(self.least_penalty, 1, self.samples // 2).repeat(2)[:, None] * (sizes[0] ** 2 or 1)
        return (targets.swapaxes(1, 2) @ left)[:, None] * (sizes / (sizes**2 + penalties))[:, None] @ right

    def elites(self, problem: Rounds, signs: Signs) -> Iterator[Pool]:
        staged, keys = problem.staged, self.keys(signs, self.samples)
        random = staged.program.random(keys.ravel(), 0).reshape(*keys.shape, -1)
        point, fitted = problem.program.unravel(random * np.resize([1, 1e-3], self.samples)[:, None]), {}
        targets = signs.given.reshape(len(keys), signs.given.shape[1], -1).astype(np.float64)
        for name, axis in readers(staged.problem).items():
            rows = read_rows(staged.problem, name)
            if rows is not None and len(rows) == staged.problem.rows:
                fits, turned = self._fits(rows[: targets.shape[1]], targets), np.moveaxis(point[name], axis + 2, -1)
                units = turned.reshape(*keys.shape, -1, turned.shape[-1])
                flips = 1 if fits.shape[2] > 1 else np.sign(units[..., :1])
                own = flips * fits[:, :, np.arange(units.shape[2]) % fits.shape[2]]
                fitted[name] = np.moveaxis(own.reshape(turned.shape), -1, axis + 2)
        whole = problem.program.feasible.normalise(point | fitted)
        points = problem.program.ravel(problem.program.feasible.shrink(point | {name: whole[name] for name in fitted}))
        yield _best_of(problem, signs, Starts(None, (), (points.astype(np.float32),)))


@dataclass(frozen=True)
class Anneal(Move):
    """Simulated annealing from random points, for parameters that no gradient follows."""

    starts: int
    steps: int
    only_if_flat: bool = False
    """Whether it runs, and compiles, only if the survey finds no usable gradient at all."""
    needs_gradient = False

    @property
    def evaluations(self) -> float:
        return 0 if self.only_if_flat else super().evaluations

    def rounds(self, problem: Rounds, signs: Signs) -> Iterator[Round]:
        if problem.is_flat or not self.only_if_flat:
            starts = mixed(self.keys(signs, self.starts), problem.staged.parameters, fresh=1)
            yield starts, [Stage(self.steps, kernel=ANNEALING)], ALWAYS

    @property
    def kernels(self) -> list[Kernel]:
        return [] if self.only_if_flat else [ANNEALING]
