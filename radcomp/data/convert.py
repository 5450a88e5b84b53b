"""Turn what a caller passes into a checked, read-only array."""

from typing import Any

import numpy as np

from radcomp.arrays import Array
from radcomp.errors import InputError

LARGEST = 1e100
"""The largest entry must lie between 1/LARGEST and LARGEST (or be 0), so that R³ fits in a float64."""


def frozen(array: Array) -> Array:
    """Mark an array of our own as read-only, which tells ``as_array`` that it need not be copied."""
    array.flags.writeable = False
    return array


def _numbers(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a rectangular array of numbers ({error}); give rows of equal length."
        ) from None
    if array.dtype.kind in "USMmc" or array.dtype.names:
        raise InputError(f"{name} holds values of type {array.dtype}; give real numbers.")
    return array


def as_array(name: str, value: Any) -> Array:
    """A finite, non-empty float64 array that later changes to ``value`` cannot reach."""
    array = _numbers(name, value)
    if not array.size:
        what = "rows" if not len(array) else "columns"
        raise InputError(f"{name} has no {what} (its shape is {array.shape}); give at least one.")
    ours = array is value and array.dtype == np.float64 and not array.flags.writeable and array.flags.owndata
    array = array if ours else frozen(np.array(array, np.float64, order="C"))
    largest = np.maximum(array.max(), -array.min())
    if not np.isfinite(largest):
        place = tuple(map(int, np.unravel_index(np.argmin(np.isfinite(array)), array.shape)))
        what = "NaN" if np.isnan(array[place]) else "infinity"
        raise InputError(f"{name} holds {what} at index {list(place)}; drop that row or fill in a finite value.")
    if largest > LARGEST or 0 < largest < 1 / LARGEST:
        raise InputError(f"{name} has entries of size {largest:.3g}; rescale it to between 1e-100 and 1e100.")
    return array


def with_rank(name: str, value: Any, *shapes: str) -> Array:
    """``as_array``, for a shape like one of ``shapes``, which are written as in "(n, d)"."""
    array = as_array(name, value)
    ranks = [len(shape.rstrip(",)").split(",")) for shape in shapes]
    if array.ndim not in ranks:
        fix = f"{name}[:, None]" if array.ndim == 1 else f"{name}.reshape"
        raise InputError(f"{name} has shape {array.shape}, but {' or '.join(shapes)} is needed; fix it with {fix}.")
    return array


def as_signs(value: Any, shape: tuple[int, ...]) -> Array:
    """The caller's signs as int8, of shape (draws, *shape)."""
    array = _numbers("signs", value)
    if array.shape[1:] != shape or not len(array):
        wanted = ", ".join(map(str, shape))
        raise InputError(f"signs has shape {array.shape}; give (draws, {wanted}), with at least one draw.")
    wrong = np.abs(array) != 1
    if wrong.any():
        raise InputError(f"signs holds {array[wrong][0]}; give only +1 and -1 (for 0/1 values, pass 2 * signs - 1).")
    return frozen(array.astype(np.int8))


def as_labels(value: Any) -> Array:
    """Labels given as 0/1 or ±1, as an (n, c) array of ±1."""
    labels = with_rank("labels", value, "(n,)", "(n, c)")
    if not (np.isin(labels, (0, 1)).all() or np.isin(labels, (-1, 1)).all()):
        found = ", ".join(f"{entry:g}" for entry in np.unique(labels)[:6])
        raise InputError(f"labels holds the values {found}; give one column of 0/1 or of ±1 for each label.")
    return frozen(np.where(labels.reshape(len(labels), -1) > 0, 1.0, -1.0))
