"""npy and npz files. A header is checked before its array is read, and nothing is ever unpickled."""

import math
import zipfile
from tokenize import TokenError
from typing import IO

import numpy as np

from radcomp.arrays import Array
from radcomp.data.options import listed
from radcomp.data.source import Source
from radcomp.data.table import Table, of_arrays, positions
from radcomp.errors import InputError
from radcomp.limits import check_table

SPARSE = {"format", "shape", "data"}
"""Members of what scipy.sparse.save_npz writes."""


def _array(name: str, stream: IO[bytes], mapped: Source | None = None, *, kinds: str = "biuf") -> Array:
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.kind not in kinds:
            what = "Python objects, which are never loaded" if dtype.hasobject else f"values of type {dtype}"
            raise InputError(f"{name} holds {what}; save an array of real numbers with numpy.save.")
        if not shape or not math.prod(shape):
            raise InputError(f"{name} has shape {shape}; give at least one row and one column.")
        check_table(name, (min(shape[0], mapped.options.rows or shape[0]), *shape[1:]) if mapped else shape)
        stream.seek(0)
        return np.load(mapped.path, mmap_mode="r") if mapped else npy.read_array(stream, allow_pickle=False)
    except InputError:
        raise
    except (ValueError, SyntaxError, TokenError):
        raise InputError(f"{name} is damaged, or is not an npy file; save it again with numpy.save.") from None


def of_xy(name: str, x: Array, y: Array | None = None) -> Table:
    """The table of inputs of any rank, followed by their labels."""
    parts = [x.reshape(len(x), -1) if x.ndim > 2 else x]
    names, levels = positions(math.prod(x.shape[1:])), None
    width = len(names)
    if y is not None:
        if len(y) != x.shape[0]:
            raise InputError(f"{name} has {x.shape[0]} rows of inputs but {len(y)} of labels; make them agree.")
        if y.dtype.kind == "U":
            levels, y = np.unique(y, return_inverse=True)
        parts.append(y.reshape(len(y), -1))
        names += ["y"] if y.ndim == 1 else [f"y{j}" for j in positions(parts[1].shape[1])]
    table = of_arrays(names, parts)
    table.labels, table.shape = list(range(width, len(names))), x.shape[1:] if x.ndim > 2 else ()
    for j in table.labels if levels is not None else ():
        table.set_levels(j, np.asarray(levels).tolist())
    return table


def read_npy(source: Source) -> Table:
    with source.open() as stream:
        return of_xy(source.name, _array(source.name, stream, source if source.is_plain_file else None))


def _sparse(source: Source) -> Table:
    from scipy.sparse import load_npz

    with source.open() as stream:
        try:
            with np.load(stream, allow_pickle=False) as archive:
                check_table(source.name, archive["shape"].tolist())
            stream.seek(0)
            matrix = load_npz(stream)
            if hasattr(matrix, "check_format"):
                matrix.check_format()
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, NotImplementedError):
            raise InputError(f"{source.name} is a damaged sparse matrix; save it again.") from None
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2:
        raise InputError(f"{source.name} is not a matrix of real numbers; save one of shape (n, d).")
    return of_xy(source.name, matrix.tocsr())


def read_npz(source: Source) -> Table:
    """The inputs are the array ``key``, or x, or the only one. Labels are y, or y_train beside x_train."""
    with source.open() as stream, zipfile.ZipFile(stream) as archive:
        keys = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
        if set(keys) >= SPARSE and source.options.key is None:
            return _sparse(source)
        wanted = source.options.key
        inputs = [key for key in keys if key.lower() not in ("y", "labels")] or keys
        inputs = [key for key in keys if key == wanted] if wanted else [k for k in keys if k.lower() == "x"] or inputs
        if len(inputs) != 1:
            raise InputError(f"{source.name} holds the arrays {listed(keys)}; choose the inputs with --key.")
        used = [key := inputs[0]]
        twins = ["y" + key[1:].lower()] if key.lower().startswith("x_") else ["y", "labels"]
        used += [other for other in keys if other.lower() in twins and other != key][:1]
        arrays = []
        for name, kinds in zip(used, ("biuf", "biufU"), strict=False):
            with archive.open(name + ".npy") as member:
                arrays.append(_array(f"{name!r} in {source.name}", member, kinds=kinds))
    table = of_xy(source.name, *arrays)
    if others := [key for key in keys if key not in used]:
        table.notices.append(f"Used the array {used[0]!r} and left out {listed(others)}; --key chooses another.")
    return table
