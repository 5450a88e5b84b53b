"""A NumPy .npz archive with a JSON header: written atomically, and read without pickle."""

import json
import math
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, refusing
from radcomp.data.npz import Npz
from radcomp.storage.schema import Format

MALFORMED = (RuntimeError, ValueError, LookupError, TypeError, AttributeError)
NAME_KEPT = 100
"""The characters of a file's name that go into those of its lock and its temporary copy, which must fit too."""
Location = str | os.PathLike[str]
Check = Callable[[], None]


def strict(value: Any) -> Any:
    """``value`` with None in place of infinity and NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [strict(entry) for entry in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    return json.dumps(strict(value), allow_nan=False, default=repr)


def is_foreign(path: Path) -> bool:
    """Whether replacing ``path`` would lose something that radcomp did not write. Its own files may be cut short."""
    if not path.is_file():
        return os.path.lexists(path)
    with path.open("rb") as file:
        head = file.read(512)
    # Each archive begins with its header, uncompressed, and each header with the name of its format.
    is_own = head[30:40] == b"header.npy" and np.array('{"format": "radcomp ').tobytes() in head
    return not (is_own or b"PK\3\4".startswith(head))


def check_replaceable(path: Path) -> None:
    if is_foreign(path):
        raise InputError(f"{path} exists already, and radcomp did not write it; choose another name, or remove it.")


def check_destination(path: Path) -> None:
    """Fail before the work is done, not after."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written; name a file in a folder that exists and is writable.")
    check_replaceable(path)


def _claim(file: BinaryIO, marker: Path) -> bool:
    """Lock the open ``marker``, unless another run has it. A file system without locks lets every run through."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A run that ended since the file was opened has removed it, and a lock on a removed file keeps nobody out.
        return os.path.samestat(os.fstat(file.fileno()), marker.stat())
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError | FileNotFoundError)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse to go on while another run writes to ``path``. The system frees the lock of a process that is killed."""
    marker = path.with_name(f".{path.name[:NAME_KEPT]}.lock")
    with marker.open("ab") as file:
        if not _claim(file, marker):
            raise InputError(f"another run is writing to {path}; wait for it to end, or choose another name.")
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                if not (marker.stat().st_size or marker.is_symlink()):  # radcomp's own is an empty file
                    marker.unlink()


@contextmanager
def atomic(path: Location, check: Check | None = None) -> Iterator[BinaryIO]:
    """A file that replaces ``path`` once it is whole and on disk. On any error, ``path`` stays as it was.

    ``check`` is called just before the rename, and may refuse it.
    """
    path = Path(path)
    temporary = path.with_name(f".{path.name[:NAME_KEPT]}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            with suppress(OSError):  # a file that was closed to others stays so
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if check:
            check()
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()


def write(
    path: Location, form: Format, header: dict[str, Any], arrays: dict[str, Array], check: Check | None = None
) -> None:
    """Write an archive, in place of none or of one that radcomp wrote."""

    def last_look() -> None:
        check_replaceable(Path(path))
        if check:
            check()

    text = to_json({"format": form.name, "version": form.version, **header})
    entries: dict[str, Any] = {"header": np.array(text), **arrays}
    assert not any(array.dtype.hasobject for array in entries.values()), "NumPy would pickle it"
    with atomic(path, last_look) as file:
        np.savez(file, **entries)


@contextmanager
def reading(path: Location, form: Format) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """The header and arrays of an archive. An entry that the body finds missing or malformed counts as damage."""
    kind, version = form
    fix = "copy it again, or repeat the run"
    with refusing(MALFORMED, f"{path} is truncated or damaged", fix):
        with open(path, "rb") as file:
            archive = Npz(path, file, fix) if file.read(2) == b"PK" else None
            header = json.loads(str(archive.read("header"))) if archive and "header" in archive.members else {}
            if not archive or header.get("format") != kind:
                raise InputError(f"{path} is not a {kind} file; give one that radcomp saved.")
            if header["version"] > version:
                raise InputError(
                    f"{path} has format version {header['version']}, and this radcomp reads up to {version}; "
                    "upgrade radcomp."
                )
            arrays = {name: archive.read(name) for name in archive.members if name != "header"}
        yield header, arrays
