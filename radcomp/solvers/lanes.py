"""Run a compiled search over any number of draws, a fixed number at a time."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax
import numpy as np

from radcomp.arrays import Array, pad_to, power_of_two
from radcomp.classes.search import Batch


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def lane_size(numbers_per_draw: int) -> int:
    """How many draws one call searches. It depends on the problem alone, so the number of draws never compiles."""
    room, most = (2**22, 16) if on_cpu() else (2**29, 1024)
    return power_of_two(room / numbers_per_draw, most)


def chunk_size(signs_per_draw: int) -> int:
    """How many draws the driver holds at once."""
    room, most = (2**25, 32) if on_cpu() else (2**28, 4096)
    return power_of_two(room / signs_per_draw, most)


def workers() -> int:
    """XLA leaves cores idle during the small operations of a step, so a few lanes run side by side."""
    return min(os.cpu_count() or 1, 8) if on_cpu() else 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers(), "radcomp")


def run_in_lanes(
    program: Callable[[Array, Array], Any], batch: Batch, lane: int, rows: int, alone: bool = False
) -> Any:
    """``program(signs, keys)`` for all draws, as NumPy arrays. Missing draws and rows are filled with zero signs."""
    draws = len(batch.keys)

    def run(start: int) -> Any:
        signs = pad_to(batch.signs[start : start + lane], (lane, rows, *batch.signs.shape[2:]), np.float32)
        return jax.device_get(program(signs, pad_to(batch.keys[start : start + lane], (lane,))))

    results = list((map if alone else _pool().map)(run, range(0, draws, lane)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:draws], *results)
