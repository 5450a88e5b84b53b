"""Run a compiled search over any number of draws, a fixed number (a lane) at a time on each device."""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from radcomp.core.arrays import pad_to, power_of_two
from radcomp.core.forks import check_not_forked
from radcomp.core.machine import cores
from radcomp.core.search import Batch

_halvings = ContextVar("halvings", default=0)
EVERYWHERE, BY_DRAW = PartitionSpec(), PartitionSpec("draws")
MOST_WORKERS = 8
CPU_LANE_NUMBERS, CPU_LANE_DRAWS = 2**22, 16
DEVICE_LANE_NUMBERS, DEVICE_LANE_DRAWS = 2**29, 1024
"""A lane holds at most so many numbers, and so many draws."""
CHUNK_BYTES = 2**28
DEVICE_CHUNK_DRAWS = 4096
"""For each device, a chunk holds at most so many bytes of signs, and off a CPU so many draws."""
CACHED_PROGRAMS = 256


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def lane_size(numbers_per_draw: int) -> int:
    """How many draws one call searches. It depends on the problem alone, so the number of draws never compiles."""
    if on_cpu():
        return power_of_two(CPU_LANE_NUMBERS / numbers_per_draw, CPU_LANE_DRAWS)
    return power_of_two(DEVICE_LANE_NUMBERS / numbers_per_draw, DEVICE_LANE_DRAWS)


def chunk_size(bytes_per_draw: int) -> int:
    """How many draws the driver holds at once."""
    most = CPU_LANE_DRAWS * max(workers(), 2) if on_cpu() else DEVICE_CHUNK_DRAWS
    return power_of_two(CHUNK_BYTES / bytes_per_draw, most) * jax.device_count()


@contextmanager
def narrower(halvings: int) -> Iterator[None]:
    """Halve the lanes this many times, to need less device memory."""
    token = _halvings.set(halvings)
    try:
        yield
    finally:
        _halvings.reset(token)


def workers() -> int:
    """XLA leaves cores idle during the small operations of a step, so a few lanes run side by side."""
    if on_cpu() and jax.device_count() == 1:
        return min(cores(), MOST_WORKERS)
    return 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers(), "radcomp")


@cache
def _sharding(spec: PartitionSpec) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), ("draws",)), spec)


def place(tree: Any, spec: PartitionSpec = EVERYWHERE) -> Any:
    """NumPy arrays on the devices. Every host holds all of them, and takes the parts that its devices need."""
    check_not_forked()
    if jax.device_count() == 1:
        return jax.device_put(tree)
    arrays = jax.tree.map(np.asarray, tree)
    return jax.tree.map(lambda a: jax.make_array_from_callback(a.shape, _sharding(spec), a.__getitem__), arrays)


@lru_cache(maxsize=CACHED_PROGRAMS)
def _compiled(search: Callable[..., Any], structure: tuple[Hashable, ...]) -> Callable[..., Any]:
    """Each device searches its own lane with no communication; only the results are gathered."""
    function = partial(search, *structure)
    if jax.device_count() == 1:
        return jax.jit(function)
    mesh = _sharding(BY_DRAW).mesh
    specs = (EVERYWHERE, BY_DRAW, BY_DRAW)
    each = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=BY_DRAW, check_vma=False)
    return jax.jit(each, out_shardings=_sharding(EVERYWHERE))


@lru_cache(maxsize=CACHED_PROGRAMS)
def _compile_ahead(program: Any, tree: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> None:
    """Fill JAX's cache in the background. An error there comes up again in the real call."""
    _pool().submit(lambda: program.lower(*jax.tree.unflatten(tree, shapes)).compile())


class Lanes:
    """``search(*structure, data, signs, keys)`` for batches of any size. Only ``structure`` and shapes compile."""

    def __init__(
        self,
        search: Callable[..., Any],
        structure: tuple[Hashable, ...],
        data: Any,
        *,
        size: int,
        shape: tuple[int, ...],
        alone: bool = False,
    ) -> None:
        """``shape`` is that of one draw's padded signs, and ``size`` the numbers that its search needs at once.

        ``alone`` keeps lanes from running side by side.
        """
        self.program = _compiled(search, structure)
        self.data = place(data)
        self.lane = lane_size(size)
        self.shape = shape
        self.side_by_side = workers() > 1 and not alone
        if self.side_by_side:  # so that the searches of a portfolio compile at the same time
            arguments = (self.data, np.empty((self.lane, *shape), np.float32), np.empty(self.lane, np.uint32))
            leaves, tree = jax.tree.flatten(arguments)
            _compile_ahead(self.program, tree, tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in leaves))

    def __call__(self, batch: Batch) -> Any:
        """The results as NumPy arrays. Missing draws and rows are filled with zero signs."""
        draws = len(batch.keys)
        width = max(self.lane >> _halvings.get(), 1) * jax.device_count()

        def run(start: int) -> Any:
            signs = pad_to(batch.signs[start : start + width], (width, *self.shape), np.float32)
            keys = pad_to(batch.keys[start : start + width], (width,))
            return jax.device_get(self.program(self.data, *place((signs, keys), BY_DRAW)))

        side_by_side = self.side_by_side and not _halvings.get()
        each = _pool().map if side_by_side else map
        results = list(each(run, range(0, draws, width)))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:draws], *results)
