"""The stated limits on size. Each is checked from shapes alone, before anything is allocated."""

import math
from collections.abc import Callable, Sequence

from radcomp.core.errors import InputError
from radcomp.core.machine import memory

ROWS = 50_000_000
COLUMNS = 1_000_000
ENTRIES = 2**31
TARGETS = 100_000
SIGNS = 2**29
"""In one draw: rows times targets."""
WIDTH = 65_536
DEPTH = 256
KERNEL_ROWS = 30_000
MEMORY_SHARE = 0.75
ALWAYS_FITS = 2**28
"""Bytes for which the system is not asked."""


def check_memory(what: str, size: float, fix: str, available: Callable[[], float] | None = None) -> None:
    """Refuse work that needs ``size`` bytes, if that is over three quarters of the memory: by default, the host's."""
    room = (available or memory)() if size > ALWAYS_FITS else math.inf
    if size > MEMORY_SHARE * room:
        raise InputError(f"{what} needs about {size / 1e9:,.1f} GB, and there are {room / 1e9:,.1f} GB; {fix}.")


def check_table(name: str, shape: Sequence[int]) -> None:
    """Refuse data of this shape if it is past a limit, or would not fit in memory as float64."""
    sizes = {
        "rows": (shape[0] if shape else 1, ROWS),
        "columns": (math.prod(shape[1:]), COLUMNS),
        "entries": (math.prod(shape), ENTRIES),
    }
    for what, (size, most) in sizes.items():
        if size > most:
            raise InputError(f"{name} has {size:,} {what}, past the limit of {most:,}; use fewer rows or columns.")
    check_memory(name, 8 * math.prod(shape), "use fewer rows or columns")
