"""Small array helpers that work without importing JAX."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    import jax

Array: TypeAlias = NDArray[Any]
"""A NumPy array."""
Weights: TypeAlias = dict[str, Array]
"""Parameters by name."""
AnyArray: TypeAlias = Union[Array, "jax.Array"]
"""A NumPy or JAX array, for code that runs under NumPy as it stands, and that a solver also runs under ``jit``."""
ArrayT = TypeVar("ArrayT", Array, "jax.Array")
"""A NumPy or JAX array, where the result is of the same library as the arguments."""
EPSILON = float(np.finfo(np.float64).eps)
SMALLEST_SAFE = 1e-100
"""Below this size, numbers are rescaled before they are squared, so that they do not underflow."""


def namespace(*arrays: AnyArray | float) -> Any:
    """``jax.numpy`` if any argument is a JAX array, else ``numpy``."""
    for array in arrays:
        if not isinstance(array, np.ndarray | np.generic | float | int):
            return array.__array_namespace__()
    return np


def constant(a: ArrayT) -> ArrayT:
    """``a``, with no gradient flowing through it."""
    if namespace(a) is np:
        return a
    from jax.lax import stop_gradient

    return stop_gradient(a)


def is_sparse(x: Any) -> bool:
    """Whether ``x`` is a SciPy sparse matrix or array. SciPy need not be imported to tell."""
    return hasattr(x, "tocsr") and hasattr(x, "nnz")


def held_in(x: Any) -> tuple[Array, ...]:
    """The arrays that hold some data: itself, or the values, columns and row ends of a sparse matrix."""
    return (x.data, x.indices, x.indptr) if is_sparse(x) else (x,)


def same_data(a: Any, b: Any) -> bool:
    """Whether two arrays, dense or sparse, are of one kind and equal."""
    if not (is_sparse(a) or is_sparse(b)):
        return np.array_equal(a, b)
    return is_sparse(a) and is_sparse(b) and a.shape == b.shape and not (a != b).nnz


def sparse_norms(x: Any, p: float = 2) -> Array:
    """The ℓp norm of each row of a sparse matrix. Each row is first divided by its largest entry."""
    rows = x.tocsr()
    filled, sizes = np.flatnonzero(np.diff(rows.indptr)), np.abs(rows.data)
    norms, starts = np.zeros(rows.shape[0]), rows.indptr[filled]
    norms[filled] = np.maximum.reduceat(sizes, starts)
    if p != np.inf:
        sizes /= np.repeat(np.where(norms > 0, norms, 1), np.diff(rows.indptr))
        norms[filled] *= np.add.reduceat(sizes**p, starts) ** (1 / p)
    return norms


def row_norms(x: Array) -> Array:
    """Euclidean norms along the last axis, with no temporary of the size of ``x`` unless they are all tiny."""
    if is_sparse(x):
        return sparse_norms(x)
    norms = np.sqrt(np.einsum("...d,...d->...", x, x))
    if norms.max(initial=0) >= SMALLEST_SAFE or not x.any():
        return norms
    largest = np.abs(x).max()
    return largest * np.linalg.norm(x / largest, axis=-1)


def pad_to(array: Array, shape: Sequence[int], dtype: DTypeLike | None = None) -> Array:
    """``array`` in the leading corner of a new array of zeros."""
    padded = np.zeros(shape, dtype or array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def filled(array: ArrayT, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> ArrayT:
    """As ``pad_to``, for a result that is only read: it may be ``array`` itself. It also runs under JAX."""
    if array.shape == shape:
        return namespace(array).asarray(array, dtype)
    if isinstance(array, np.ndarray):
        return pad_to(array, shape, dtype)
    widths = [(0, size - own) for size, own in zip(shape, array.shape, strict=True)]
    return namespace(array).pad(array, widths).astype(dtype or array.dtype)


def ceil_div(size: int, part: int) -> int:
    """How many parts of this size it takes to cover ``size``."""
    return -(-size // part)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def power_of_two(size: float, most: int) -> int:
    """The largest power of two that is at most ``size``, kept between 1 and ``most``."""
    return min(most, 1 << max(int(size).bit_length() - 1, 0))


def l2_norm(values: Array) -> float:
    """The ℓ2 norm of non-negative numbers, even where their squares would overflow."""
    largest = float(np.max(values))
    return largest * float(np.sqrt(((values / largest) ** 2).sum())) if largest else 0.0


def is_wide(x: Array) -> bool:
    """Whether a table has so many more columns than rows that it pays to work in the span of the rows."""
    return x.ndim == 2 and x.shape[1] > 2 * len(x)


def times(matrices: ArrayT, right: ArrayT) -> ArrayT:
    """``matrices @ right``, as one product where all share ``right``. NumPy would read it again for each."""
    if right.ndim > 2 or matrices.ndim < 3:
        return matrices @ right
    return (matrices.reshape(-1, matrices.shape[-1]) @ right).reshape(*matrices.shape[:-1], -1)


def repeated(step: Callable[[Any], Any], count: int, state: tuple[ArrayT, ...]) -> Any:
    """``step`` applied so many times. Under JAX it is compiled only once."""
    if namespace(*state) is not np:
        from jax.lax import fori_loop

        return fori_loop(0, count, lambda _, state: step(state), state)
    for _ in range(count):
        state = step(state)
    return state
