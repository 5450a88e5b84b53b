"""Named arrays from a .safetensors or .npz file. Neither format is ever unpickled."""

import json
import math
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np

from radcomp.arrays import Array
from radcomp.errors import InputError
from radcomp.limits import check_memory

EXPORT = "export the weights with safetensors.torch.save_file(model.state_dict(), 'model.safetensors')"
PICKLES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".pickle", ".joblib")
DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "?"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}
LONGEST_HEADER = 10**8


def _check_size(path: Path, stored: int) -> None:
    """Two bytes on disk can become eight, and a layer is copied once to join its bias."""
    check_memory(str(path), 8 * stored, "use a smaller network")


def _safetensors(path: Path) -> dict[str, Array]:
    """The layout is the header's length in 8 bytes, the header as JSON, and the tensors' bytes, all little-endian."""
    size, arrays = path.stat().st_size, {}
    _check_size(path, size)
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > min(size, LONGEST_HEADER):
            raise ValueError("it has no whole header")
        header = json.loads(file.read(start - 8))
        header.pop("__metadata__", None)
        for key, entry in header.items():
            if entry["dtype"] not in DTYPES:
                raise InputError(f"{key!r} in {path} has the type {entry['dtype']}; save it as float32.")
            dtype, (begin, end) = np.dtype(DTYPES[entry["dtype"]]), entry["data_offsets"]
            if not 0 <= begin <= end <= size - start or end - begin != math.prod(entry["shape"]) * dtype.itemsize:
                raise ValueError(f"the bytes of {key!r} are not all there")
            file.seek(start + begin)
            array = np.frombuffer(file.read(end - begin), dtype).reshape(entry["shape"])
            # A bfloat16 is the upper half of a float32.
            arrays[key] = (array.astype(np.uint32) << 16).view(np.float32) if entry["dtype"] == "BF16" else array
    return arrays


def _npz(path: Path) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            key = name.removesuffix(".npy")
            try:
                with archive.open(name) as file:
                    arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
            except ValueError as error:
                raise InputError(
                    f"{key!r} in {path} is not a plain array ({error}); save each tensor under its own key, as in "
                    "np.savez(file, **state_dict)."
                ) from None
    return arrays


def read_weights(location: str | os.PathLike[str]) -> dict[str, Array]:
    path = Path(location)
    suffix, readers = path.suffix.lower(), {".safetensors": _safetensors, ".npz": _npz}
    if suffix in PICKLES:
        raise InputError(f"{path} is a pickle, which could run code when it is read; {EXPORT}.")
    if suffix not in readers:
        raise InputError(f"{path} is neither a .safetensors nor an .npz file; {EXPORT}.")
    if not path.is_file():
        raise InputError(f"there is no file {path}; give the path of the weights.")
    try:
        return readers[suffix](path)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a {suffix} file ({error}); {EXPORT}.") from None
