"""Turn what a caller passes into a checked, read-only array."""

import math
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from radcomp.core.arrays import Array, is_sparse, row_norms
from radcomp.core.errors import InputError, check_choice, check_count, refusing
from radcomp.core.sizes import TARGETS, check_densified, check_memory, check_table

LARGEST = 1e100
"""The largest entry must lie between 1/LARGEST and LARGEST (or be 0), so that R³ fits in a float64."""
MOST_AXES = 64
"""NumPy's own limit on the axes of an array. It also ends the descent into a list that holds itself."""
DOMINANT_SHARE, MOST_DOMINANT, DWARFED = 0.95, 4, 4
"""Columns dwarf the rest if they hold this share of ‖X‖²: one, or a few that leave DWARFED others for each."""
VALUES_SHOWN = 6
SCALES = ("none", "unit", "standard")


def frozen(array: Array) -> Array:
    """Mark an array of our own as read-only, which tells ``as_array`` that it need not be copied."""
    array.flags.writeable = False
    return array


def _is_ours(array: Array) -> bool:
    """Whether it is a frozen array, or a plain view of one, which nobody can write through."""
    owner = array if array.flags.owndata else array.base
    is_plain = array.dtype == np.float64 and array.flags.c_contiguous and not array.flags.writeable
    return is_plain and type(owner) is np.ndarray and owner.flags.owndata and not owner.flags.writeable


def _from_pandas(name: str, value: Any) -> Array:
    columns = value.items() if value.ndim == 2 else [(value.name, value)]
    for title, column in columns:
        if column.dtype.kind not in "biuf" and not all(isinstance(cell, Real | Decimal) for cell in column.dropna()):
            raise InputError(
                f"{name} has the column {title!r} of type {column.dtype}, not numbers; drop or encode it, "
                "or load the file with rc.read, which does either."
            )
    return value.astype("Float64").to_numpy(np.float64, na_value=np.nan) if value.isna().any(axis=None) else value


def _from_torch(name: str, tensor: Any) -> Array:
    if tensor.device.type != "cpu":
        raise InputError(f"{name} is a tensor on {tensor.device}; pass {name}.cpu().")
    tensor = tensor.detach().to_dense()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)  # NumPy has no bfloat16


def _unwrapped(name: str, value: Any) -> Any:
    """Other libraries' arrays are known by their attributes, so that none of those libraries is imported."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        place = np.argwhere(np.ma.getmaskarray(value))[0].tolist()
        raise InputError(f"{name} is masked at index {place}; drop that row, or pass {name}.filled(value).")
    if hasattr(value, "iloc"):
        return _from_pandas(name, value)
    if hasattr(value, "requires_grad") and hasattr(value, "detach"):
        return _from_torch(name, value)
    return value.toarray() if hasattr(value, "toarray") else value


def _shape(value: Any) -> tuple[int, ...]:
    """Nested lists are measured along their first items: a repeated row takes no memory until it is converted."""
    sizes: list[int] = []
    while isinstance(value, list | tuple | range) and len(sizes) < MOST_AXES:
        sizes.append(len(value))
        value = value[0] if value else None
    return (*sizes, *getattr(value, "shape", ()))


def _numbers(name: str, value: Any) -> Array:
    value = _unwrapped(name, value)
    errors = (TypeError, ValueError, OverflowError, RuntimeError)
    with refusing(errors, f"{name} is not a rectangular array of numbers", "give rows of equal length"):
        array = np.asarray(value)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    if array.dtype.kind in "USMmc" or array.dtype.names:
        fix = "load a file with rc.read(path).x" if isinstance(value, str) else "give real numbers"
        raise InputError(f"{name} holds values of type {array.dtype}; {fix}.")
    return array


def _check_entries(name: str, entries: Array, place_of: Callable[[Any], Any]) -> None:
    largest = np.maximum(entries.max(initial=0), -entries.min(initial=0))
    if not np.isfinite(largest):
        flat = np.argmin(np.isfinite(entries))
        what, place = "NaN" if np.isnan(entries.flat[flat]) else "infinity", list(map(int, place_of(flat)))
        raise InputError(f"{name} holds {what} at index {place}; drop that row or fill in a finite value.")
    if largest > LARGEST or 0 < largest < 1 / LARGEST:
        raise InputError(f"{name} has entries of size {largest:.3g}; rescale it to between 1e-100 and 1e100.")


def dominant(squares: Array) -> tuple[list[int], float]:
    """From the columns' sums of ``squares``: the few that dwarf the others, if any do, and their share of the total."""
    used = int(np.count_nonzero(squares))
    order = np.argsort(-squares, kind="stable")[: min(max(used // (1 + DWARFED), used > 1), MOST_DOMINANT)]
    shares = np.cumsum(squares[order]) / (squares.sum() or 1)
    count = int(np.searchsorted(shares, DOMINANT_SHARE)) + 1
    return (sorted(order[:count].tolist()), float(shares[count - 1])) if count <= len(order) else ([], 0.0)


def dense(x: Array) -> Array:
    """Checked data as the dense array that a caller gets to see."""
    return as_array("x", x) if is_sparse(x) else x


def as_array(name: str, value: Any) -> Array:
    """A finite, non-empty float64 array that later changes to ``value`` cannot reach."""
    if is_sparse(value):
        check_densified(name, value.shape)
    check_table(name, _shape(value))
    array = _numbers(name, value)
    if not array.size:
        what = "rows" if not len(array) else "columns"
        raise InputError(f"{name} has no {what} (its shape is {array.shape}); give at least one.")
    if array is not value or not _is_ours(array):
        array = frozen(np.array(array, np.float64, order="C", copy=None if is_sparse(value) else True))
    _check_entries(name, array, lambda flat: np.unravel_index(flat, array.shape))
    return array


def as_sparse(name: str, value: Any) -> Array:
    """Like ``as_array``, for a sparse matrix that stays sparse. It serves wherever a class ``_takes_sparse`` data."""
    from radcomp.core.sparse import SparseRows, canonical

    check_table(name, value.shape, value.nnz)
    if isinstance(value, SparseRows) and not value.data.flags.writeable:
        return value
    x = canonical(value)
    _check_entries(name, x.data, lambda flat: (np.searchsorted(x.indptr, flat, "right") - 1, x.indices[flat]))
    frozen(x.data)
    return x


def with_rank(name: str, value: Any, *shapes: str, sparse: bool = False) -> Array:
    """``as_array``, for a shape like one of ``shapes``, written as in "(n, d)". A ``sparse`` matrix may stay so."""
    stays = sparse and is_sparse(value) and value.ndim == 2 and all(value.shape) and value.dtype.kind in "biuf"
    array = as_sparse(name, value) if stays else as_array(name, value)
    ranks = [len(shape.rstrip(",)").split(",")) for shape in shapes]
    if array.ndim not in ranks:
        fix = f"{name}[:, None]" if array.ndim == 1 else f"{name}.reshape"
        raise InputError(f"{name} has shape {array.shape}, but {' or '.join(shapes)} is needed; fix it with {fix}.")
    return array


def as_signs(value: Any, shape: tuple[int, ...]) -> Array:
    """The caller's signs as int8, of shape (draws, *shape)."""
    check_memory("signs", 8 * math.prod(_shape(value)), "give fewer draws")
    array = _numbers("signs", value)
    if array.ndim == 2 and shape[1:] == (1,):  # one target
        array = array[..., None]
    if array.shape[1:] != shape or not len(array):
        wanted = ", ".join(map(str, shape))
        raise InputError(f"signs has shape {array.shape}; give (draws, {wanted}), with at least one draw.")
    wrong = np.abs(array) != 1
    if wrong.any():
        raise InputError(f"signs holds {array[wrong][0]}; give only +1 and -1 (for 0/1 values, pass 2 * signs - 1).")
    return frozen(array.astype(np.int8))


def _one_label_a_class(classes: Array) -> Array:
    """As for a file's column of classes: two classes are one label, which marks the later one."""
    levels, codes = np.unique(classes, return_inverse=True)
    check_count("the number of classes in labels", len(levels), most=TARGETS)
    check_table("labels, with a column for each class,", (len(codes), len(levels)))
    marks = codes[:, None] == np.arange(len(levels))
    return marks[:, 1:] if len(levels) == 2 else marks


def as_labels(value: Any) -> Array:
    """Columns of 0/1 or ±1, or one column of classes (whole numbers or text), as an (n, c) array of ±1."""
    if len(_shape(value)) == 1 and len(value) and all(isinstance(cell, str) for cell in value):
        return frozen(np.where(_one_label_a_class(np.array(list(value))), 1.0, -1.0))
    labels = with_rank("labels", value, "(n,)", "(n, c)")
    labels = labels.reshape(len(labels), -1)
    if np.isin(labels, (0, 1)).all() or np.isin(labels, (-1, 1)).all():
        marks = labels > 0
    elif labels.shape[1] == 1 and (labels == np.round(labels)).all():
        marks = _one_label_a_class(labels[:, 0])
    else:
        found = ", ".join(f"{entry:g}" for entry in np.unique(labels)[:VALUES_SHOWN])
        raise InputError(
            f"labels holds the values {found}; give one column of 0/1 or of ±1 for each label, "
            "or a single column of classes."
        )
    return frozen(np.where(marks, 1.0, -1.0))


def rescaled(x: Array, scale: str) -> Array:
    """ "unit" divides by the largest norm of a row or token; "standard" gives each feature mean 0 and variance 1."""
    if check_choice("scale", scale, SCALES) == "none":
        return x
    if scale == "unit":
        scaled = x / (row_norms(x).max() or 1)
        return as_sparse("x", scaled) if is_sparse(x) else frozen(scaled)
    x = dense(x)
    flat = x.reshape(-1, x.shape[-1])
    varies = np.ptp(flat, axis=0) > 0  # the deviation of a constant column is rounding noise, not 0
    centred = x - flat.mean(0)
    centred /= np.where(varies, flat.std(0), np.inf)
    return frozen(centred)
