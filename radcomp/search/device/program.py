"""What the solvers for general problems share: the split into a compiled part and its arguments."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, ArrayT, Weights, ceil_div, namespace, power_of_two
from radcomp.core.errors import InputError
from radcomp.core.jax_names import has_x64
from radcomp.core.sizes import check_memory
from radcomp.geometry.feasible import Product
from radcomp.problem.definition import Frozen, Network, Problem, Rectifier, relu
from radcomp.search.device.cost import Cost, cost_of
from radcomp.search.device.lanes import CACHED_PROGRAMS, Loop, device_memory, lane_size, place, workers
from radcomp.search.device.noise import normal

JaxWeights = dict[str, jax.Array]

LARGEST = 1e12
"""A product of three numbers of this size still fits in float32."""
BLOCK, MANY_ROWS = 1024, 16384
"""Data of more than MANY_ROWS rows is run BLOCK rows at a time."""
FLOAT32_BYTES = 4
LANE_WORK, FEWEST_SLOTS, MOST_SLOTS = 2**19, 4, 128
"""On a CPU a lane has enough slots for a step to be about this much work. More would often be padding."""
CALLBACK_LANE_WORK = 2**22
CACHED_NUMBERS, SHARING_SLOTS = 2**18, 16
"""Data of more numbers does not stay in a cache, so more slots share each reading of it."""


class Operands(NamedTuple):
    """Everything about a problem that may change without compiling again."""

    inputs: Any
    radii: JaxWeights
    centres: JaxWeights
    blocks: jax.Array | None = None
    """For many rows, all of "x" in blocks of BLOCK rows on a new first axis. ``inputs`` then has only the first."""

    def total(self, function: Callable[["Operands", jax.Array], Any], signs: jax.Array) -> Any:
        """``function(operands, signs)``, which must add up over rows. A block at a time needs little memory."""
        if self.blocks is None:
            return function(self, signs)

        def add(total: Any, block: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
            x, block_signs = block
            part = function(self._replace(inputs=self.inputs | {"x": x}), block_signs)
            return jax.tree.map(jnp.add, total, part), None

        signs = signs.reshape(-1, BLOCK, *signs.shape[1:])
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, self, signs[0]))
        return jax.lax.scan(add, zeros, (self.blocks, signs))[0]


def _placed(
    point: dict[str, ArrayT], radii: Mapping[str, ArrayT | float], centres: dict[str, ArrayT]
) -> dict[str, ArrayT]:
    """The weights that a point of the unit balls stands for, the fixed ones included."""
    moved = {name: radii[name] * a for name, a in point.items()}
    return centres | {name: centres[name] + a if name in centres else a for name, a in moved.items()}


@dataclass(frozen=True)
class Program:
    """The structure of a problem. Its points are weights divided by their radii, so they lie in unit balls."""

    network: Network
    feasible: Product

    @property
    def sizes(self) -> list[int]:
        """The number of entries of each parameter."""
        return [math.prod(block.shape) for _, block in self.feasible.blocks]

    def unravel(self, flat: ArrayT) -> dict[str, ArrayT]:
        """The parameters that lie one after another along the last axis of ``flat``."""
        shapes: dict[str, tuple[int, ...]] = {name: block.shape for name, block in self.feasible.blocks}
        ends = [0, *accumulate(map(math.prod, shapes.values()))]
        lead: tuple[int, ...] = flat.shape[:-1]
        return {name: flat[..., ends[i] : ends[i + 1]].reshape(lead + shapes[name]) for i, name in enumerate(shapes)}

    def ravel(self, point: Mapping[str, ArrayT]) -> ArrayT:
        """A point's parameters, laid one after another along one last axis."""
        arrays: list[tuple[Any, int]] = [(point[name], len(b.shape)) for name, b in self.feasible.blocks]
        parts = [array.reshape(*array.shape[: array.ndim - rank], -1) for array, rank in arrays]
        return namespace(*parts).concatenate(parts, -1)

    def random(self, keys: ArrayT, salt: int) -> ArrayT:
        """A point of the boundary for each key, with its parameters in one last axis."""
        point = self.feasible.normalise(self.unravel(normal(keys, sum(self.sizes), salt)))
        return self.ravel(point).astype(np.float32)

    def outputs(self, point: JaxWeights, operands: Operands, rectifier: Rectifier[jax.Array] = relu) -> jax.Array:
        return self.network(_placed(point, operands.radii, operands.centres), operands.inputs, rectifier)

    def correlation(
        self, point: JaxWeights, operands: Operands, signs: jax.Array, rectifier: Rectifier[jax.Array] = relu
    ) -> jax.Array:
        return jnp.sum(signs * self.outputs(point, operands, rectifier))


@lru_cache(maxsize=CACHED_PROGRAMS)
def _traced(program: Program, structure: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> tuple[Cost, tuple[int, ...]]:
    """The cost of one forward pass, and the shape of its outputs."""
    point = {name: jax.ShapeDtypeStruct(block.shape, np.float32) for name, block in program.feasible.blocks}

    def outputs(point: JaxWeights, operands: Operands) -> jax.Array:
        """A ball with no dual can cost as much as the model, and may call LAPACK."""
        return program.outputs(point if program.feasible.has_dual else program.feasible.squash(point), operands)

    trace = jax.make_jaxpr(outputs)(point, jax.tree.unflatten(structure, shapes))
    return cost_of(trace.jaxpr, len(point)), trace.out_avals[0].shape


def _single(operand: Array | float) -> Array:
    """Real numbers in float32, and indices in the integers that JAX is set to use."""
    array = np.asarray(operand)
    if array.dtype.kind != "f":
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
    size = max(array.max(), -array.min())
    if size > LARGEST:
        raise InputError(
            f"this class is searched in float32, where {size:.3g} is too large; rescale the data or bounds."
        )
    return np.asarray(array, np.float32, order="C")


def _in_blocks(x: Array) -> Array:
    blocks = np.zeros((ceil_div(x.shape[-1], BLOCK), *x.shape[:-1], BLOCK), np.float32)
    for i, block in enumerate(blocks):
        part = _single(x[..., i * BLOCK : (i + 1) * BLOCK])
        block[..., : part.shape[-1]] = part
    return blocks


class Staged:
    """A problem as its compiled searches take it: a program, and its operands in float32."""

    def __init__(self, problem: Problem) -> None:
        layout = dict(problem.feasible.blocks)
        if not layout:
            raise InputError("every parameter is fixed, so the class is one function; give some parameter a radius.")
        self.problem, self.program = problem, Program(problem.network, problem.feasible)
        self.centres = {name: block.centre for name, block in problem.layout.items() if block.centre is not None}
        self.radii = {name: float(block.radius) for name, block in layout.items()}
        self.parameters = sum(math.prod(block.shape) for block in layout.values())
        inputs = problem.inputs
        blocks = None
        if problem.splits_by_rows and problem.rows > MANY_ROWS:
            blocks = _in_blocks(inputs["x"])
            inputs = inputs | {"x": blocks[0]}
        models = [leaf for leaf in jax.tree.leaves(inputs) if isinstance(leaf, Frozen)]

        def operand(leaf: Any) -> Any:
            return leaf.traced(reads_data=problem.network.reads_data) if isinstance(leaf, Frozen) else _single(leaf)

        self.operands = Operands(*jax.tree.map(operand, (inputs, self.radii, self.centres, blocks)))
        leaves, structure = jax.tree.flatten(self.operands)
        shapes = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in leaves)
        self.cost, shape = _traced(self.program, structure, shapes)
        for model in models:
            self.cost = self.cost.plus(model.numbers, model.products)
        self.shape = shape if blocks is None else (len(blocks) * BLOCK, *shape[1:])
        self.work = self.cost.work * (1 if blocks is None else len(blocks))
        """The arithmetic of one forward pass over all the rows."""
        self._slot_size(1)
        self.operands = place(self.operands, one_device=self.cost.calls_back)  # once, for all loops of this problem

    def _slot_size(self, copies: int) -> int:
        """The numbers of a slot that holds so many ``copies`` of the parameters, if they fit in memory."""
        size = self.cost.numbers + copies * self.parameters
        needed = FLOAT32_BYTES * size * workers()
        check_memory("the search for one draw", needed, "use fewer rows or narrower layers", device_memory)
        return size

    def loop(self, function: Callable[..., Any], structure: tuple[Hashable, ...], data: Any, copies: int) -> Loop:
        """``function(*structure, program, data, ...)``, whose slots each hold so many ``copies`` of the parameters.

        A program with callbacks keeps to one device, as callbacks from several can deadlock JAX's pool.
        """
        size, cost = self._slot_size(copies), self.cost
        most = power_of_two(LANE_WORK / (cost.work + copies * self.parameters), MOST_SLOTS)
        if cost.calls_back:  # each call into Python costs much, but so does padding where the model is large
            most = power_of_two(CALLBACK_LANE_WORK / cost.work, SHARING_SLOTS)
        elif not self.problem.network.foreign:
            is_large = max(leaf.size for leaf in jax.tree.leaves(self.operands)) > CACHED_NUMBERS
            most = max(most, SHARING_SLOTS if is_large and not cost.calls_out else FEWEST_SLOTS)
        alone = cost.calls_out or has_x64()  # a setting that other threads may not have
        options = {"alone": alone, "has_exp": cost.has_exp, "one_device": cost.calls_back}
        return Loop(
            function,
            (*structure, self.program),
            data,
            shape=self.shape,
            lane=lane_size(size, most, calls_back=cost.calls_back),
            **options,
        )

    def on(self, method: Callable[[Weights], Weights], flat: Array) -> Array:
        """A ``method`` of the feasible set, for points whose parameters lie in one last axis."""
        return self.program.ravel(method(self.program.unravel(flat))).astype(np.float32)

    def given(self) -> Array | None:
        """The point that a model came with, shrunk into the feasible set; None for a built-in class."""
        values = {name: block.given for name, block in self.program.feasible.blocks if block.given is not None}
        if values.keys() != self.radii.keys():
            return None
        point = {name: (a - self.centres.get(name, 0)) / (self.radii[name] or 1) for name, a in values.items()}
        return self.program.ravel(self.program.feasible.shrink(point)).astype(np.float32)

    def weights(self, point: Weights) -> Weights:
        """The movable weights for a float32 point, which is made feasible in float64."""
        finite = {name: np.where(np.isfinite(a), a, 0).astype(np.float64) for name, a in point.items()}
        placed = _placed(self.program.feasible.shrink(finite), self.radii, self.centres)
        return {name: placed[name] for name in self.radii}
