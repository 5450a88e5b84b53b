"""Run a compiled loop over any number of slots, a fixed number (a lane) at a time on each device.

A slot is one start of one draw. The loop knows nothing of draws, starts or stages, so none of them ever compiles.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from radcomp.core.accelerator import WORTH_COMPILING
from radcomp.core.arrays import AnyArray, Array, ceil_div, filled, pad_to, power_of_two
from radcomp.core.forks import check_not_forked, has_run_jax
from radcomp.core.machine import cores, memory

T = TypeVar("T")
_cores = cache(cores)
_watcher: ContextVar[Callable[[float], None] | None] = ContextVar("watcher", default=None)
_halvings = ContextVar("halvings", default=0)
EVERYWHERE, BY_SLOT = PartitionSpec(), PartitionSpec(None, "slots")
MOST_WORKERS = 8
CPU_LANE_NUMBERS, DEVICE_LANE_NUMBERS, DEVICE_LANE = 2**22, 2**29, 16384
"""A lane holds at most so many numbers, and on a device so many slots."""
BUNDLE_NUMBERS, MOST_BUNDLED = 2**18, 8
"""A call into XLA costs about as much as a few steps, so on a CPU it runs several lanes, up to so many numbers."""
SHORT_LANES = (64, 256, 1024, 4096)
FIRST_LANES = 4
"""On a device, the first call fills about so many lanes, so that later calls with fewer slots are less work."""
CHUNK_BYTES, CPU_CHUNK_DRAWS, DEVICE_CHUNK_DRAWS = 2**28, 32, 4096
"""For each device, a chunk holds at most so many bytes of signs; and so many draws for each core, or off a CPU."""
CPU_CHUNK_WORK, MOST_CPU_CHUNK_DRAWS = 2**35, 128
"""Cores wait for each other after each stage of a chunk, so a core takes more draws if that is only seconds of work."""
CACHED_PROGRAMS = 256


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def lane_size(numbers_per_slot: int, most: int, *, calls_back: bool = False) -> int:
    """How many slots one call runs; on a CPU, at ``most`` so many. Only the problem decides it."""
    if on_cpu() or calls_back:
        return power_of_two(CPU_LANE_NUMBERS / numbers_per_slot, most)
    return power_of_two(DEVICE_LANE_NUMBERS / numbers_per_slot, DEVICE_LANE)


def lane_for(slots: int, lane: int) -> int:
    """A device's lane is wide, so for few slots it is cut. Each size compiles, so there are only a few."""
    needed = ceil_div(slots, jax.device_count())
    return min([lane, *(size for size in SHORT_LANES if size >= needed and not on_cpu())])


def chunk_size(bytes_per_draw: int, work_per_draw: float = math.inf) -> int:
    """How many draws the driver holds at once. Asking JAX for its devices would start it, which takes a GPU."""
    if not has_run_jax():
        return power_of_two(CHUNK_BYTES / bytes_per_draw, 2 * CPU_CHUNK_DRAWS)
    each = max(power_of_two(CPU_CHUNK_WORK / work_per_draw, MOST_CPU_CHUNK_DRAWS), CPU_CHUNK_DRAWS)
    most = each * max(workers(), 2) if on_cpu() else DEVICE_CHUNK_DRAWS
    return power_of_two(CHUNK_BYTES / bytes_per_draw, most) * jax.device_count()


@contextmanager
def narrower(halvings: int) -> Iterator[None]:
    """Halve the lanes this many times, to need less device memory."""
    token = _halvings.set(halvings)
    try:
        yield
    finally:
        _halvings.reset(token)


@contextmanager
def watched(watcher: Callable[[float], None]) -> Iterator[None]:
    """Before each call of a loop, tell ``watcher`` how many steps that adds for each draw. It may raise, to stop."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(steps: float) -> None:
    if watcher := _watcher.get():
        watcher(steps)


def narrowed(count: int) -> int:
    """So many draws at once, less the halvings that are in force."""
    return max(count >> _halvings.get(), 1)


def device_memory() -> float:
    """The bytes that one search may use."""
    if on_cpu():
        return memory()
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)


def workers() -> int:
    """XLA leaves cores idle during the small operations of a step, so a few lanes run side by side."""
    if on_cpu() and jax.device_count() == 1:
        return min(_cores(), MOST_WORKERS)
    return 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers(), "radcomp")


def alongside(task: Callable[[], T]) -> Callable[[], T]:
    """Begin ``task`` in a thread of its own, where lanes run side by side. Calling the result gives its value."""
    if workers() == 1 or _halvings.get():
        return task
    thread = ThreadPoolExecutor(1, "radcomp")
    future = thread.submit(copy_context().run, task)
    thread.shutdown(wait=False)
    return future.result


@cache
def _sharding(spec: PartitionSpec) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), ("slots",)), spec)


def place(tree: Any, spec: PartitionSpec = EVERYWHERE, *, one_device: bool = False) -> Any:
    """NumPy arrays on the devices. Every host holds all of them, and takes the parts that its devices need."""
    check_not_forked()
    if one_device or jax.device_count() == 1:
        return jax.device_put(tree)

    def placed(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array):
            return leaf
        return jax.make_array_from_callback(np.shape(leaf), _sharding(spec), np.asarray(leaf).__getitem__)

    return jax.tree.map(placed, tree)


def everywhere(function: Callable[..., Any]) -> Callable[..., Any]:
    """``function``, compiled once for arguments from the host or the devices. Each device gets the whole result."""
    if jax.device_count() == 1:
        return jax.jit(function)
    program = jax.jit(function, out_shardings=_sharding(EVERYWHERE))
    return lambda *arguments: program(*place(arguments))


@cache
def _compiler_options() -> dict[str, Any]:
    """XLA's older CPU emitters compile these programs in two thirds of the time. Only their exp is slower."""
    options = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # a release of XLA that has dropped the option
        return {}
    return options


def _lane_by_lane(function: Callable[..., Any], data: Any, signs: jax.Array, slots: Any, counts: jax.Array) -> Any:
    """``signs`` and ``slots`` have a first axis of lanes. ``counts`` holds the steps, and how many lanes are in use."""
    function, (steps, lanes) = jax.jit(function, inline=True), counts  # so that it is traced only once
    if len(signs) == 1:
        return jax.tree.map(lambda a: a[None], function(data, signs[0], take(slots, 0), steps))

    def run(i: jax.Array, results: Any) -> Any:
        def pick(array: jax.Array) -> jax.Array:
            return jax.lax.dynamic_index_in_dim(array, i, keepdims=False)

        result = function(data, pick(signs), jax.tree.map(pick, slots), steps)
        return jax.tree.map(lambda a, new: jax.lax.dynamic_update_index_in_dim(a, new, i, 0), results, result)

    lane = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), (signs, slots))
    shapes = function.eval_shape(data, *lane, steps)
    return jax.lax.fori_loop(0, lanes, run, jax.tree.map(lambda a: jnp.zeros((len(signs), *a.shape), a.dtype), shapes))


def _gathering(function: Callable[..., Any], held: Any, owners: jax.Array, chosen: jax.Array, steps: jax.Array) -> Any:
    """One lane, of the ``chosen`` slots. The device has ``held`` the data, the signs of all draws and all the slots."""
    data, signs, slots = held
    return function(data, signs[owners].astype(np.float32), take(slots, chosen), steps)


def _end_to_end(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), function(*arguments))


@lru_cache(maxsize=CACHED_PROGRAMS)
def _compiled(
    loop: Callable[..., Any], structure: tuple[Hashable, ...], has_exp: bool, is_cpu: bool, gathers: bool, devices: int
) -> Callable[..., Any]:
    """Each device runs its part of a lane with no communication. The results of all lanes come back along one axis."""
    function: Callable[..., Any] = partial(loop, *structure)
    function = partial(_lane_by_lane, partial(_gathering, function) if gathers else function)
    if not is_cpu:  # a GPU would multiply float32 numbers with only 10 bits of each
        function = jax.default_matmul_precision("highest")(function)
    options = _compiler_options() if is_cpu and not has_exp else {}
    if devices == 1:
        return jax.jit(partial(_end_to_end, function), compiler_options=options)
    specs = (EVERYWHERE, BY_SLOT, BY_SLOT, EVERYWHERE)
    each = jax.shard_map(function, mesh=_sharding(BY_SLOT).mesh, in_specs=specs, out_specs=BY_SLOT, check_vma=False)
    return jax.jit(partial(_end_to_end, each), out_shardings=_sharding(EVERYWHERE), compiler_options=options)


@lru_cache(maxsize=CACHED_PROGRAMS)
def _compile_ahead(program: Any, tree: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> Future[Any]:
    """Fill JAX's cache in the background. An error there comes up again in the real call."""
    return _pool().submit(lambda: program.lower(*jax.tree.unflatten(tree, shapes)).compile())


@lru_cache(maxsize=CACHED_PROGRAMS)
def _making(function: Callable[..., Any], option: Hashable) -> Callable[..., Any]:
    return everywhere(partial(function, option))


@cache
def _first(count: int) -> Callable[[Any], Any]:
    return everywhere(partial(take, index=slice(count)))


def take(slots: Any, index: AnyArray | slice | int) -> Any:
    """Some of the slots, wherever their arrays live."""
    return jax.tree.map(lambda array: array[index], slots)


def fetched(slots: Any, count: int) -> Any:
    """The first slots, on the host. Where much padding follows them on a device, it is cut off there."""
    leaves = jax.tree.leaves(slots)
    if isinstance(leaves[0], jax.Array) and sum(leaf.size for leaf in leaves) > WORTH_COMPILING:
        slots = _first(1 << (count - 1).bit_length())(slots)
    return take(jax.device_get(slots), slice(count))


@dataclass
class _Room:
    """The shapes of a loop's program on a device. Each compiles, so they change only for a call that needs more."""

    draws: int = 0
    slots: int = 0
    lane: int = 0
    """The slots that all the devices together run at once."""


class Loop:
    """``function(*structure, data, signs, slots, steps)``, for any number of slots and of steps.

    ``slots`` is a pytree with a leading axis of slots, and ``signs`` has a row for each. On a CPU, NumPy fills the
    lanes. On an accelerator the program does, so that both can stay on the device from one call to the next.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        structure: tuple[Hashable, ...],
        data: Any,
        *,
        shape: tuple[int, ...],
        lane: int,
        alone: bool = False,
        has_exp: bool = False,
        one_device: bool = False,
    ) -> None:
        """``shape`` is that of one draw's padded signs. ``alone`` keeps lanes from running side by side."""
        self.devices, self.on_host = 1 if one_device else jax.device_count(), one_device or on_cpu()
        """A loop that calls back into Python is run as on a CPU, wherever JAX is."""
        self.load(data)
        self.program = _compiled(function, structure, has_exp, on_cpu(), not self.on_host, self.devices)
        self.shape, self.lane = shape, lane
        self.side_by_side = workers() > 1 and not alone
        self.example: Any = None
        self.bundle = 1
        self.compiling: list[Future[Any]] = []
        self.rooms = defaultdict[int, _Room](_Room)
        """For each number of halvings."""

    def expect(self, slots: Any) -> None:
        """Begin to compile for slots like these, so that several loops can compile at the same time."""
        self.example = slots
        if self.on_host and self.devices == 1:
            numbers = self.lane * (math.prod(self.shape) + sum(a[0].size for a in jax.tree.leaves(slots)))
            self.bundle = power_of_two(BUNDLE_NUMBERS / numbers, MOST_BUNDLED)
        if self.side_by_side:
            shapes, tree = jax.tree.flatten(self.argument_shapes())
            self.compiling = [_compile_ahead(self.program, tree, tuple(shapes))]

    def argument_shapes(self) -> tuple[Any, ...]:
        """The shapes of the program's arguments, for a full lane on a host."""
        data = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), self.data)
        lead = (self.bundle, self.lane)
        slots = jax.tree.map(lambda a: jax.ShapeDtypeStruct((*lead, *a.shape[1:]), a.dtype), self.example)
        return data, jax.ShapeDtypeStruct((*lead, *self.shape), np.float32), slots, jax.ShapeDtypeStruct((2,), np.int32)

    def load(self, data: Any) -> None:
        """Replace the data by other data of the same shapes."""
        self.data = place(data, one_device=self.devices == 1)

    def padded(self, signs: Array) -> Any:
        """The signs of some draws as the loop takes them. Rows that are padding get the sign 0."""
        dtype = signs.dtype if signs.dtype == np.int8 else np.float32
        if self.on_host:
            return filled(signs, (len(signs), *self.shape), dtype)
        room = self.rooms[_halvings.get()]
        room.draws = max(room.draws, len(signs))
        return place(filled(signs, (room.draws, *self.shape), dtype))

    def made(self, function: Callable[..., Any], option: Hashable, draws: int, *arrays: Array) -> Any:
        """Slots for so many draws, by ``function(option, data, *arrays)``. A device makes them itself, with padding."""
        room = self._room(len(arrays[0]), len(arrays[0]), draws)
        return _making(function, option)(self.data, *(pad_to(a, (room.slots, *a.shape[1:])) for a in arrays))

    def _room(self, held: int, running: int, draws: int) -> _Room:
        room = self.rooms[_halvings.get()]
        if held > room.slots:
            room.lane = self.devices * narrowed(lane_for(max(running // FIRST_LANES, draws), self.lane))
            room.slots = room.lane << (ceil_div(held, room.lane) - 1).bit_length()
        return room

    def __call__(self, signs: Any, owners: Array, slots: Any, steps: int) -> Any:
        """Run every slot for so many steps. ``owners`` holds the draw of each, as a row of the ``padded`` signs."""
        found = self.run(signs, owners, slots, np.arange(len(owners)), steps)
        return found if self.on_host else fetched(found, len(owners))

    def run(self, signs: Any, owners: Array, slots: Any, chosen: Array, steps: int) -> Any:
        """The same for the ``chosen`` slots. A device keeps the result, with padding after it, for the next call."""
        wait(self.compiling)
        check_not_forked()
        return (self._on_host if self.on_host else self._on_device)(signs, owners, slots, chosen, steps)

    def _on_device(self, signs: Any, owners: Array, slots: Any, chosen: Array, steps: int) -> Any:
        count, draws = len(owners), owners.max() + 1
        room = self._room(len(jax.tree.leaves(slots)[0]), count, draws)
        slots = jax.tree.map(lambda a: pad_to(a, (room.slots, *a.shape[1:])) if isinstance(a, np.ndarray) else a, slots)
        index = np.minimum(np.arange(room.slots), count - 1).reshape(-1, room.lane)
        report(count * steps / draws)
        own = place((np.int32(owners[index]), np.int32(chosen[index])), BY_SLOT)
        return self.program(
            (self.data, signs, place(slots)), *own, np.array([steps, ceil_div(count, room.lane)], np.int32)
        )

    def _on_host(self, signs: Array, owners: Array, slots: Any, chosen: Array, steps: int) -> Any:
        count, width = len(owners), self.devices * narrowed(self.lane)
        is_shared, watcher = self.side_by_side and not _halvings.get(), _watcher.get()
        each = width * min(self.bundle, ceil_div(count, width * workers()) if is_shared else self.bundle)

        def run(start: int) -> Any:
            used = min(each, count - start)
            if watcher:
                watcher(used * steps / len(signs))
            index = np.minimum(np.arange(start, start + self.bundle * width), start + used - 1).reshape(-1, width)
            own = (signs[owners[index]].astype(np.float32), take(slots, chosen[index]))
            counts = np.array([steps, ceil_div(used, width)], np.int32)
            result = self.program(self.data, *(own if self.devices == 1 else place(own, BY_SLOT)), counts)
            return jax.tree.map(lambda a: np.asarray(a)[:used], result)

        first, *rest = range(0, count, each)
        if not rest:
            return run(first)
        parts = (_pool().map if is_shared else map)(run, [first, *rest])
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
