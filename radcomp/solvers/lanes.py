"""Run a compiled search over any number of draws, a fixed number (a lane) at a time on each device."""

import os
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from radcomp.arrays import pad_to, power_of_two
from radcomp.classes.search import Batch

_halvings = ContextVar("halvings", default=0)
EVERYWHERE, BY_DRAW = PartitionSpec(), PartitionSpec("draws")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def lane_size(numbers_per_draw: int) -> int:
    """How many draws one call searches. It depends on the problem alone, so the number of draws never compiles."""
    room, most = (2**22, 16) if on_cpu() else (2**29, 1024)
    return power_of_two(room / numbers_per_draw, most)


def chunk_size(signs_per_draw: int) -> int:
    """How many draws the driver holds at once."""
    room, most = (2**25, 16 * max(workers(), 2)) if on_cpu() else (2**28, 4096)
    return power_of_two(room / signs_per_draw, most) * jax.device_count()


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
    return min(os.cpu_count() or 1, 8) if on_cpu() and jax.device_count() == 1 else 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers(), "radcomp")


@cache
def _sharding(spec: PartitionSpec) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), ("draws",)), spec)


def place(tree: Any, spec: PartitionSpec = EVERYWHERE) -> Any:
    """NumPy arrays on the devices. Every host holds all of them, and takes the parts that its devices need."""
    if jax.device_count() == 1:
        return jax.device_put(tree)
    arrays = jax.tree.map(np.asarray, tree)
    return jax.tree.map(lambda a: jax.make_array_from_callback(a.shape, _sharding(spec), a.__getitem__), arrays)


@lru_cache(maxsize=256)
def _compiled(search: Callable[..., Any], structure: tuple[Hashable, ...]) -> Callable[..., Any]:
    """Each device searches its own lane with no communication; only the results are gathered."""
    function = partial(search, *structure)
    if jax.device_count() == 1:
        return jax.jit(function)
    mesh, specs = _sharding(BY_DRAW).mesh, (EVERYWHERE, BY_DRAW, BY_DRAW)
    each = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=BY_DRAW, check_vma=False)
    return jax.jit(each, out_shardings=_sharding(EVERYWHERE))


class Lanes:
    """``search(*structure, data, signs, keys)`` for batches of any size. Only ``structure`` and shapes compile."""

    def __init__(
        self,
        search: Callable[..., Any],
        structure: tuple[Hashable, ...],
        data: Any,
        *,
        size: int,
        rows: int,
        alone: bool = False,
    ) -> None:
        """``size`` is the numbers that a draw needs at once, and ``alone`` keeps lanes from running side by side."""
        self.program, self.data = _compiled(search, structure), place(data)
        self.lane, self.rows, self.alone = lane_size(size), rows, alone

    def __call__(self, batch: Batch) -> Any:
        """The results as NumPy arrays. Missing draws and rows are filled with zero signs."""
        draws, width = len(batch.keys), max(self.lane >> _halvings.get(), 1) * jax.device_count()

        def run(start: int) -> Any:
            signs = pad_to(batch.signs[start : start + width], (width, self.rows, *batch.signs.shape[2:]), np.float32)
            keys = pad_to(batch.keys[start : start + width], (width,))
            return jax.device_get(self.program(self.data, *place((signs, keys), BY_DRAW)))

        side_by_side = workers() > 1 and not (self.alone or _halvings.get())
        results = list((_pool().map if side_by_side else map)(run, range(0, draws, width)))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:draws], *results)
