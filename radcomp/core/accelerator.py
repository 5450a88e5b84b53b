"""Bulk arithmetic that NumPy does on a CPU, and that a GPU or TPU takes over once a search has started one."""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

import numpy as np

from radcomp.core import forks
from radcomp.core.arrays import Array, pad_to

WORTH_COMPILING = 2**22
"""NumPy goes through fewer numbers than this before a program is even traced."""


def is_worthwhile(numbers: int) -> bool:
    """Whether an accelerator should take work on so many numbers. Asking never starts one."""
    if numbers < WORTH_COMPILING or not forks.has_run_jax():
        return False
    import jax

    return jax.default_backend() != "cpu"


@cache
def _compiled(function: Callable[..., Any], options: tuple[Hashable, ...]) -> Callable[..., Any]:
    import jax

    return jax.jit(partial(function, *options))


def by_draw(
    function: Callable[..., Any], options: tuple[Hashable, ...], draws: Array, step: int, *shared: Any
) -> Array:
    """``function(*options, draws, *shared)`` on the accelerator in float64, for ``step`` draws at a time."""
    import jax

    from radcomp.core.jax_names import enable_x64

    program = _compiled(function, options)
    with enable_x64():
        shared = jax.device_put(shared)
        parts = [program(pad_to(draws[i : i + step], (step,)), *shared) for i in range(0, len(draws), step)]
    return (np.concatenate(parts) if len(parts) > 1 else np.asarray(parts[0]))[: len(draws)]
