"""A first look at a problem, under signs of its own: where it is still soft, how it curves, and what can go wrong."""

import math
from typing import NamedTuple

import numpy as np

from radcomp.core.arrays import Array, ceil_div
from radcomp.core.problem import Block, Problem
from radcomp.solvers import curvature
from radcomp.solvers.lbfgs import Climber
from radcomp.solvers.pool import generators, on_the_boundary

FEWEST_SAMPLES = 32
BELOW_FIRST_RADIUS = 4
"""A race's first radius is where gradients are still useful; outputs are about linear this many times below it."""


def reads_the_data(problem: Problem, name: str) -> bool:
    """A built-in class lists its first layer first. In a model, it is a guess from the shape."""
    if not problem.network.foreign:
        return name == next(iter(problem.layout))
    return (
        "x" in problem.inputs
        and problem.inputs["x"].ndim > 1
        and len(problem.inputs["x"]) in problem.layout[name].shape
    )


def soft_shares(problem: Problem) -> dict[str, float]:
    """For each parameter, the share of its radius up to which pre-activations stay at about 1, so nothing saturates."""

    def soft_radius(name: str, block: Block) -> float:
        if block.linear:
            return math.inf
        if block.first_radius:
            return block.first_radius / BELOW_FIRST_RADIUS
        if not reads_the_data(problem, name):
            return 1.0
        x = problem.inputs["x"]
        longest = math.sqrt(np.einsum("d...,d...->...", x, x, dtype=np.float64).max())
        return 1 / max(longest, 1.0) if problem.network.foreign else 1 / (longest or 1.0)

    blocks = problem.feasible.blocks
    return {name: min(soft_radius(name, block) / (block.radius or 1), 1.0) for name, block in blocks}


class Survey(NamedTuple):
    centre: float
    """The mean output of random members."""
    flat: bool
    """Whether every gradient was zero or non-finite."""
    broken_gradients: bool
    """Whether some finite value had a non-finite gradient."""
    non_finite: bool


def survey(climber: Climber, shares: dict[str, float], shape: tuple[int, ...]) -> Survey:
    """Look at random members, and teach ``climber`` what they show. ``shape`` is that of one draw's real signs."""
    feasible, starts = climber.staged.program.feasible, climber.starts
    draws = ceil_div(max(curvature.samples_needed(feasible), FEWEST_SAMPLES), starts)
    streams = generators(np.arange(draws), 0)
    points = on_the_boundary(feasible, streams, starts)
    signs = np.stack([stream.choice(np.array([-1, 1], np.int8), shape) for stream in streams])

    def look(signs: Array, shares: dict[str, float], depth: float) -> tuple[Array, dict[str, Array]]:
        count = len(signs)
        inside = {name: depth * shares[name] * array[:count] for name, array in points.items()}
        reached = climber(signs, inside, {name: np.full((count, starts), shares[name]) for name in points}, 0)
        gradients = {name: a.reshape(count * starts, *a.shape[2:]) for name, a in reached.gradient.items()}
        return reached.value.ravel().astype(np.float64), gradients

    values, gradients = look(signs, shares, 0.5)
    rows = np.hstack([array.reshape(len(values), -1) for array in gradients.values()])
    usable = np.isfinite(rows).all(1)
    few, whole = signs[: ceil_div(FEWEST_SAMPLES, starts)], dict.fromkeys(shares, 1.0)
    signed, totals = look(few, whole, 1.0)[0], look(np.ones_like(few), whole, 1.0)[0]
    finite = np.isfinite(signed) & np.isfinite(totals)
    centre, spread = 0.0, 1.0
    if finite.any():
        centre = float(totals[finite].mean()) / math.prod(shape)
        offsets = signed - centre * np.repeat(few.reshape(len(few), -1).sum(1), starts)
        spread = math.sqrt(np.mean(offsets[finite] ** 2) / math.prod(shape)) or 1.0
    cleaned = {name: np.where(np.isfinite(array), array, 0) for name, array in gradients.items()}
    climber.learn(curvature.measured(cleaned), centre, max(spread, float(np.finfo(np.float32).tiny)))
    broken = bool((np.isfinite(values) & ~usable).any())
    return Survey(centre, not rows[usable].any(), broken, not (usable.all() and finite.all()))
