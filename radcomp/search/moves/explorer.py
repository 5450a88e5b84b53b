"""Carries out the moves of a plan on one problem, after a first look at it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import jax
import numpy as np

from radcomp.core.arrays import Array
from radcomp.problem.maxima import Batch, Maxima, Symptom
from radcomp.search.device.noise import uniform, words
from radcomp.search.device.program import Staged
from radcomp.search.moves import continuation, curvature, refining, sampling
from radcomp.search.moves.move import Move
from radcomp.search.moves.objective import UNDAMPED
from radcomp.search.moves.pool import Pool, Rule, Signs, spread
from radcomp.search.moves.rounds import Intake, Rounds, Stage


@dataclass(frozen=True)
class Survey(Move):
    """Look at random members under signs of their own: how the problem curves, and what can go wrong."""

    members: int
    on_the_boundary: int = 32
    needs_gradient = False

    def _evaluated(self, problem: Rounds, signs: Array, points: Array, shares: Any) -> tuple[Array, Array]:
        """The value and the gradient of each point, under its own signs."""
        draws, slots = problem.shape or (len(points), 1)
        found, stage = [], Stage(0, shares=shares, damping=UNDAMPED)
        for first in range(0, len(points), draws):
            rows = np.minimum(np.arange(first, first + draws), len(points) - 1)
            own, keys = np.repeat(points[rows, None], slots, 1).astype(np.float32), np.zeros((draws, slots), np.uint32)
            climbs, arrays = (
                (own, own, np.full(keys.shape, -np.inf, np.float32)),
                (*problem.arrays(stage, keys), keys == 0),
            )
            pool, padded = Pool.empty(draws, points.shape[1]), problem.signs(signs[rows], keys).padded
            reached, _ = problem.climb(padded, climbs, stage, arrays, Intake(pool, pool, Rule().typed()))
            found.append([a[:, 0] for a in jax.device_get((reached.values, reached.gradients))])
        values, gradients = (np.concatenate(parts)[: len(points)] for parts in zip(*found, strict=True))
        return values.astype(np.float64), gradients

    def _look(self, problem: Rounds, shape: tuple[int, ...]) -> bool:
        """Gives whether some finite value had a gradient that is not."""
        program, size = problem.program, math.prod(shape)
        needed = max(curvature.samples_needed(program.feasible), self.on_the_boundary)
        keys = np.arange(min(needed, self.members), dtype=np.uint32)
        points, few = problem.staged.program.random(keys, 0), keys[: self.on_the_boundary]
        signs = np.where(uniform(keys, size, 1) < 0.5, np.int8(-1), np.int8(1)).reshape(-1, *shape)
        values, gradients = self._evaluated(problem, signs, 0.5 * spread(program, problem.soft) * points, problem.soft)
        both = np.concatenate([signs[few], np.ones_like(signs[few])]), np.tile(points[few], (2, 1))
        signed, totals = self._evaluated(problem, *both, 1.0)[0].reshape(2, -1)
        usable, finite = np.isfinite(gradients).all(1), np.isfinite(signed) & np.isfinite(totals)
        centre, width = 0.0, 1.0
        if finite.any():
            centre = float(totals[finite].mean()) / size
            offsets = signed - centre * signs[few].reshape(len(few), -1).sum(1)
            width = math.sqrt(np.mean(offsets[finite] ** 2) / size) or 1.0
        cleaned = program.unravel(np.where(np.isfinite(gradients), gradients, 0))
        curved = curvature.measured(cleaned) if len(keys) == needed else problem.shared.curvature
        width = max(width, float(np.finfo(np.float32).tiny))
        problem.learn(problem.shared._replace(curvature=curved, centre=np.float32(centre), spread=np.float32(width)))
        problem.is_flat, problem.has_non_finite = not gradients[usable].any(), not (usable.all() and finite.all())
        return bool((np.isfinite(values) & ~usable).any())

    def __call__(self, problem: Rounds, signs: Signs, pool: Pool) -> Pool:
        shape, own = signs.given.shape[1:], problem.staged.problem
        if not problem.is_surveyed and self._look(problem, shape) and own.network.careful is not None:
            problem.use(Staged(replace(own, network=own.network.careful)))
            self._look(problem, shape)
        problem.is_surveyed = True
        return pool._replace(
            offsets=problem.shared.centre * signs.given.reshape(len(signs.keys), -1).sum(1, np.float32)
        )


MOVES = {"Survey": Survey} | vars(sampling) | vars(continuation) | vars(refining)


def listed(moves: Sequence[Move], salt: int = 0) -> dict[str, Any]:
    """The moves as a plan holds them. The ``salt`` sets their random numbers apart from those of another search."""
    return {type(move).__name__: asdict(move) for move in moves} | {"salt": salt}


def moves_of(settings: Mapping[str, Any]) -> list[Move]:
    return [MOVES[name](**fields) for name, fields in settings.items() if name != "salt"]


def _explored(problem: Rounds, moves: Sequence[Move], signs: Signs) -> tuple[Array, Array, Array]:
    """For each draw: its best point, the value there, and the share that its last polish gained."""
    pool = Pool.empty(len(signs.keys), problem.staged.parameters)
    for move in moves:
        if not (move.needs_gradient and problem.is_flat):
            pool = move(problem, signs, pool)
    points, values, gains = jax.device_get((pool.points, pool.values, pool.gains))
    return points[:, 0], values[:, 0], gains * (isinstance(moves[-1], refining.Polish) and not problem.is_flat)


def explore(problem: Rounds, moves: Sequence[Move], salt: int, batch: Batch) -> Maxima:
    count, keys, parts = len(batch.keys), words(batch.keys, 1, salt)[:, 0], []
    at_once = problem.draws_at_once(count)
    for first in range(0, count, at_once):
        rows = np.minimum(np.arange(first, first + at_once), count - 1)
        parts.append(_explored(problem, moves, problem.signs(batch.signs[rows], keys[rows])))
    points, values, gains = (np.concatenate(own)[:count] for own in zip(*parts, strict=True))
    symptoms = np.zeros((count, len(Symptom)))
    symptoms[:, [Symptom.FLAT, Symptom.NON_FINITE]], symptoms[:, Symptom.GAIN] = (
        (problem.is_flat, problem.has_non_finite),
        gains,
    )
    weights = problem.staged.weights(problem.program.unravel(points))
    return Maxima(weights, values.astype(np.float64), np.full(count, np.inf), symptoms)
