"""What the solvers for general problems share: the split into a compiled part and its arguments."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

from radcomp.arrays import Array
from radcomp.classes.problem import Block, Network, Problem, Rectifier, Weights, relu
from radcomp.classes.search import Batch, Found, Search
from radcomp.classes.witness import fixed
from radcomp.errors import InputError
from radcomp.limits import check_memory
from radcomp.solvers.lanes import Lanes, workers
from radcomp.solvers.race import Outcome
from radcomp.solvers.random import noise

LARGEST = 1e12
BLOCK, MANY_ROWS = 1024, 16384


class Numbers(NamedTuple):
    """Everything about a problem that may change without compiling again."""

    inputs: Any
    radii: Weights
    centres: Weights
    first_shares: Weights
    """The share of each radius with which a search begins."""
    blocks: Array | None = None
    """For many rows, all of "x" in blocks of BLOCK rows on a new first axis. ``inputs`` then has only the first."""

    def total(self, function: Callable[["Numbers", Array], Any], signs: Array) -> Any:
        """``function(numbers, signs)``, which must add up over rows. A block at a time needs little memory."""
        if self.blocks is None:
            return function(self, signs)

        def add(total: Any, block: tuple[Array, Array]) -> tuple[Any, None]:
            part = function(self._replace(inputs=self.inputs | {"x": block[0]}), block[1])
            return jax.tree.map(jnp.add, total, part), None

        signs = signs.reshape(-1, BLOCK, *signs.shape[1:])
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, self, signs[0]))
        return jax.lax.scan(add, zeros, (self.blocks, signs))[0]


def _placed(point: Weights, radii: Weights, centres: Weights) -> Weights:
    moved = {name: radii[name] * a for name, a in point.items()}
    return centres | {name: centres[name] + a if name in centres else a for name, a in moved.items()}


@dataclass(frozen=True)
class Program:
    """The structure of a problem. Its points are weights divided by their radii, so they lie in unit balls."""

    network: Network
    blocks: tuple[tuple[str, Block], ...]

    def each(self, method: str, point: Weights) -> Weights:
        """Apply a method of each parameter's ball."""
        return {
            name: getattr(block.ball, method)(point[name], block.rank) for name, block in self.blocks if name in point
        }

    def starts(self, keys: Array, count: int) -> Weights:
        """Random points on the boundary, with leading axes (draws, count)."""
        random = {name: noise(keys, (count, *block.shape), salt) for salt, (name, block) in enumerate(self.blocks, 1)}
        return self.each("normalise", random)

    def outputs(self, point: Weights, numbers: Numbers, rectifier: Rectifier = relu) -> Array:
        return self.network(_placed(point, numbers.radii, numbers.centres), numbers.inputs, rectifier)

    def correlation(self, point: Weights, numbers: Numbers, signs: Array, rectifier: Rectifier = relu) -> Array:
        return jnp.sum(signs * self.outputs(point, numbers, rectifier))


@lru_cache(maxsize=256)
def _footprint(
    program: Program, structure: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]
) -> tuple[int, tuple[int, ...]]:
    """How many numbers one forward pass makes, and the shape of its outputs."""
    point = {name: jax.ShapeDtypeStruct(block.shape, np.float32) for name, block in program.blocks}
    trace = jax.make_jaxpr(program.outputs)(point, jax.tree.unflatten(structure, shapes)).jaxpr
    moving, total = set(trace.invars[: len(point)]), 1
    for equation in trace.eqns:
        if any(isinstance(var, jax.extend.core.Var) and var in moving for var in equation.invars):
            moving.update(equation.outvars)
            total += sum(getattr(var.aval, "size", 0) for var in equation.outvars)
    return total, trace.outvars[0].aval.shape


def _single(numbers: Array) -> Array:
    """Real numbers in float32, and indices in the integers that JAX is set to use."""
    array = np.asarray(numbers)
    if array.dtype.kind != "f":
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
    if (size := max(array.max(), -array.min())) > LARGEST:
        raise InputError(
            f"this class is searched in float32, where {size:.3g} is too large; rescale the data or bounds."
        )
    return np.asarray(array, np.float32, order="C")


def _in_blocks(x: Array) -> Array:
    blocks = np.zeros((-(-x.shape[-1] // BLOCK), *x.shape[:-1], BLOCK), np.float32)
    for i, block in enumerate(blocks):
        part = _single(x[..., i * BLOCK : (i + 1) * BLOCK])
        block[..., : part.shape[-1]] = part
    return blocks


def compiled_search(name: str, problem: Problem, starts: int, climb: Callable[..., Outcome], how: Hashable) -> Search:
    """A search by ``climb(how, program, numbers, signs, keys)``. Its float32 points are made feasible in float64."""
    centres = {key: block.centre for key, block in problem.layout.items() if block.centre is not None}
    layout = {key: block for key, block in problem.layout.items() if key not in fixed(problem.layout)}
    if not layout:
        raise InputError("every parameter is fixed, so the class is one function; give some parameter a radius.")
    program = Program(problem.network, tuple(layout.items()))
    radii = {key: float(block.radius) for key, block in layout.items()}
    shares = {
        key: min(block.first_radius or np.inf, block.radius) / (block.radius or 1) for key, block in layout.items()
    }
    blocks = _in_blocks(problem.inputs["x"]) if problem.splits_by_rows and problem.rows > MANY_ROWS else None
    inputs = problem.inputs if blocks is None else problem.inputs | {"x": blocks[0]}
    numbers = jax.tree.map(_single, Numbers(inputs, radii, centres, shares, blocks))
    leaves, structure = jax.tree.flatten(numbers)
    footprint, shape = _footprint(program, structure, tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in leaves))
    shape = shape if blocks is None else (len(blocks) * BLOCK, *shape[1:])
    size = starts * (footprint + 4 * sum(math.prod(block.shape) for block in layout.values()))
    check_memory("the search for one draw", 4 * size * workers(), "use fewer rows, narrower layers or less effort")
    lanes = Lanes(climb, (how, program), numbers, size=size, shape=shape, alone=problem.network.foreign)

    def run(batch: Batch) -> Found:
        outcome = lanes(batch)
        point = {key: np.where(np.isfinite(a), a, 0).astype(np.float64) for key, a in outcome.weights.items()}
        weights = _placed(program.each("shrink", point), radii, centres)
        return outcome.found({key: weights[key] for key in layout})

    return Search(name, run)
