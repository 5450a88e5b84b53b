"""Small array helpers that work without importing JAX."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import jax

Array: TypeAlias = NDArray[Any]
"""A NumPy array."""
AnyArray: TypeAlias = Union[Array, "jax.Array"]
"""For code that runs under NumPy as it stands, and that a solver also runs under ``jit``."""
SMALLEST_SAFE = 1e-100
"""Below this size, numbers are rescaled before they are squared, so that they do not underflow."""


def namespace(*arrays: Array) -> Any:
    """``jax.numpy`` if any argument is a JAX array, else ``numpy``."""
    return next((a.__array_namespace__() for a in arrays if not isinstance(a, np.ndarray | np.generic | float)), np)


def constant(a: Array) -> Array:
    """``a``, with no gradient flowing through it."""
    if namespace(a) is np:
        return a
    from jax.lax import stop_gradient

    return stop_gradient(a)


def row_norms(x: Array) -> Array:
    """Euclidean norms along the last axis, with no temporary of the size of ``x`` unless they are all tiny."""
    norms = np.sqrt(np.einsum("...d,...d->...", x, x))
    if norms.max(initial=0) >= SMALLEST_SAFE or not x.any():
        return norms
    largest = np.abs(x).max()
    return largest * np.linalg.norm(x / largest, axis=-1)


def pad_to(array: Array, shape: Sequence[int], dtype: Any = None) -> Array:
    """``array`` in the leading corner of a new array of zeros."""
    padded = np.zeros(shape, dtype or array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def power_of_two(size: float, most: int) -> int:
    """The largest power of two that is at most ``size``, kept between 1 and ``most``."""
    return min(most, 1 << max(int(size).bit_length() - 1, 0))


def l2_norm(values: Array) -> float:
    """The ℓ2 norm of non-negative numbers, even where their squares would overflow."""
    largest = float(np.max(values))
    return largest * float(np.sqrt(((values / largest) ** 2).sum())) if largest else 0.0
