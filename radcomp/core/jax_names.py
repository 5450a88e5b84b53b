"""The public functions that moved between the releases of JAX that radcomp runs on."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.experimental
import jax.extend.core


def _either(name: str, new: object, old: object) -> Any:
    return getattr(new if hasattr(new, name) else old, name)


_enable_x64 = _either("enable_x64", jax, jax.experimental)
jaxprs_in_params = _either("jaxprs_in_params", jax.extend.core, jax.core)


def enable_x64(is_on: bool = True) -> AbstractContextManager[None]:
    """Within this context and thread, JAX has 64-bit types, or has none."""
    return _enable_x64(is_on)


def has_x64() -> bool:
    return jax.dtypes.canonicalize_dtype(float).itemsize == 8
