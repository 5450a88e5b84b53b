"""The stated limits on size. Each is checked from shapes alone, before anything is allocated."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from radcomp.errors import InputError

ROWS = 50_000_000
COLUMNS = 1_000_000
ENTRIES = 2**31
TARGETS = 100_000
SIGNS = 2**29
"""In one draw: rows times targets."""
WIDTH = 65_536
DEPTH = 256
KERNEL_ROWS = 30_000


def memory() -> float:
    """The bytes of memory of this machine or container; infinity where the system does not say."""
    try:
        physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return math.inf
    try:
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (ValueError, OSError):
        return physical


def check_memory(what: str, size: float, fix: str) -> None:
    """Refuse work that needs ``size`` bytes, if that is more than three quarters of the memory."""
    if size > 2**28 and size > 0.75 * memory():
        raise InputError(f"{what} needs about {size / 1e9:,.0f} GB, and there are {memory() / 1e9:.0f} GB; {fix}.")


def check_table(name: str, shape: Sequence[int]) -> None:
    """Refuse data of this shape if it is past a limit, or would not fit in memory as float64."""
    sizes = {"rows": (shape[0] if shape else 1, ROWS), "columns": (math.prod(shape[1:]), COLUMNS)}
    for what, (size, most) in (sizes | {"entries": (math.prod(shape), ENTRIES)}).items():
        if size > most:
            raise InputError(f"{name} has {size:,} {what}, past the limit of {most:,}; use fewer rows or columns.")
    check_memory(name, 8 * math.prod(shape), "use fewer rows or columns")
