"""Read the data that the command line names."""

import csv
import zipfile
from pathlib import Path

import numpy as np

from radcomp.arrays import Array
from radcomp.data.convert import as_array
from radcomp.errors import InputError


def _numpy_file(path: Path) -> tuple[Array, Array | None]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded, None
        with loaded:
            names = [name for name in loaded.files if name.lower() == "x"] or loaded.files
            if len(names) == 1:
                return loaded[names[0]], loaded.get("y") if names != ["y"] else None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged or holds Python objects; save a numeric array with numpy.save.") from None
    raise InputError(f"{path} holds the arrays {names}; name the one to use 'x'.")


def _csv_file(path: Path) -> Array:
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        lines = [(number, cells) for number, cells in enumerate(csv.reader(file), 1) if any(map(str.strip, cells))]
    rows = []
    for number, cells in lines:
        try:
            rows.append([float(cell) for cell in cells])
        except ValueError as error:
            if number != lines[0][0]:
                raise InputError(f"{path}, line {number}: {error}; give comma-separated numbers.") from None
    return rows


def read(path: Path) -> tuple[Array, Array | None]:
    """The data, and the labels if the file has any."""
    arrays = _numpy_file(path) if path.suffix.lower() in (".npy", ".npz") else (_csv_file(path), None)
    x, labels = (None if a is None else as_array(str(path), a) for a in arrays)
    return _table(x), None if labels is None else _table(labels)


def _table(array: Array) -> Array:
    return array[:, None] if array.ndim == 1 else array
