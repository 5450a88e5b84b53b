"""A result file that can be shared: settings, conclusions, digests and a few values, and nothing that has rows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from radcomp.classes.base import FunctionClass
from radcomp.core.arrays import Array, ceil_div
from radcomp.core.errors import check_count
from radcomp.models.stored import StoredLearner, StoredModel, without_code
from radcomp.runs.job import Job
from radcomp.runs.record import Record
from radcomp.storage import archive, classes, results, schema
from radcomp.storage.archive import Location
from radcomp.storage.results import Conclusions, ResultFile, Stored, fingerprint

MOST_KEPT = 16
QUOTING = ("text", "values", "rows")
"""The entries of a notice that quote cells, or point to rows."""


def kept_numbers(job: Job, draws: int) -> Array:
    """Each value is an equation in the rows, so there are fewer values than rows."""
    return job.spread(np.arange(min(MOST_KEPT, draws, ceil_div(len(job.data), 2))))


def digest(array: Array, key: str = "") -> str:
    return hashlib.sha256(f"{key}{array.shape}".encode() + np.ascontiguousarray(array, "<f8").tobytes()).hexdigest()


def key_of(x: Array, like: str | None = None) -> str:
    """A secret that only the data gives. Without it in their digest, a few labels could be found by trial."""
    return str(fingerprint(x, like, salt=b"radcomp key")["sha256"])


def _nameless(stored_class: FunctionClass) -> FunctionClass:
    """An estimator's description may list arrays."""
    return replace(stored_class, name="Learner") if isinstance(stored_class, StoredLearner) else stored_class


def outline(stored_class: FunctionClass) -> tuple[dict[str, Any], dict[str, Array]]:
    """The settings of a class that holds no code, and the arrays that they name."""
    arrays: dict[str, Array] = {}
    return classes.encode(_nameless(classes.comparable(stored_class)), arrays, origins=False), arrays


def levels(described: dict[str, Any]) -> list[dict[str, Any]]:
    """The description of a class, of its base, and so on."""
    base = described["settings"].get("base")
    return [described, *(levels(base) if base else ())]


def _alike(a: Any, b: Any) -> bool:
    """Only shared entries count, as a later release may give a class more settings."""
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() & b.keys():
        return all(_alike(a[name], b[name]) for name in a.keys() & b.keys())
    return bool(a == b)


@dataclass(frozen=True, eq=False, repr=False)
class Outline(FunctionClass):
    """Stands in for a class whose arrays are known only by their digests."""

    described: dict[str, Any]
    digests: dict[str, str]
    text: str
    shape: Sequence[int]
    data_shape: Sequence[int]

    @property
    def nest(self) -> list[str]:
        """The kind of the class, of its base, and so on."""
        return [level["kind"] for level in levels(self.described)]

    @property
    def _is_black_box(self) -> bool:  # type: ignore[override]
        return self.nest[-1] == StoredModel._kind

    @property
    def _takes_tokens(self) -> bool:  # type: ignore[override]
        return len(self.data_shape) == 3

    def _sign_shape(self, x: Array) -> tuple[int, ...]:
        return tuple(self.shape)

    def fits(self, other: FunctionClass, key: str | None, *, same_data: bool = True) -> bool:
        """Whether ``other``, as a file keeps it, may be this class. Digests tell only on the same data."""
        if isinstance(other, Outline):
            return _alike(self.described, other.described) and (not same_data or self.digests == other.digests)
        described, arrays = outline(other)
        is_known = same_data and key is not None
        return _alike(self.described, described) and (
            not is_known or self.digests == {name: digest(array, key or "") for name, array in arrays.items()}
        )

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class HashOnly(ResultFile):
    """Its record has the kept draws, with no witnesses, and a job with the outline for a class and zeros for data."""

    outline: Outline

    @property
    def numbers(self) -> Array:
        """The numbers of the kept draws."""
        return self.record.job.spread(np.arange(len(self.record.draws)))

    def key(self, x: Array) -> str:
        return key_of(x, str(self.header["data"]["sha256"]))

    def is_of(self, job: Job) -> bool:
        return (
            super().is_of(job)
            and self.outline.fits(without_code(job.function_class, job.data), self.key(job.data))
            and sign_digests(job, len(self.record.draws)) == self.header["signs"]
        )


def sign_digests(job: Job, count: int) -> list[str]:
    """A digest of each of the first draws of the caller's own signs."""
    return [] if job.given is None else [digest(signs) for signs in job.given[:count]]


def save(
    path: Location, record: Record, conclusions: Conclusions, check: archive.Check | None = None, **extra: Any
) -> None:
    """``extra`` holds more entries for the header."""
    job = record.job
    stored_class = without_code(job.function_class, job.data)
    (described, arrays), key = outline(stored_class), key_of(job.data)
    kept = record.draws.taken(kept_numbers(job, len(record.draws)))
    header = results.describe_job(job) | results.describe_result(record, conclusions) | extra
    header |= {
        "hash_only": True,
        "class": described,
        "digests": {name: digest(array, key) for name, array in arrays.items()},
        "class_text": repr(_nameless(stored_class)),
        "sign_shape": job.shape,
        "signs": sign_digests(job, len(kept)),
        "draws": len(record.draws),
        "solver": kept.solver,
        "own_solver": not isinstance(job.solver, str),
        "notices": [{k: v for k, v in each.items() if k not in QUOTING} for each in header.get("notices", ())],
    }
    arrays = {"values": kept.values, "baselines": kept.baselines, "exact": kept.exact}
    archive.write(path, results.form_of(job, schema.HASH_ONLY), header, arrays, check)


def _decode(path: Location, stored: dict[str, Any], arrays: dict[str, Array]) -> HashOnly:
    header = results.filled_header(stored) | schema.filled(schema.HASH_ONLY_HEADER, stored)
    shape = [check_count("sign_shape", size) for size in header["sign_shape"]]
    text, data_shape = str(header["class_text"]), header["data"]["shape"]
    stand_in = Outline(header["class"], dict(header["digests"]), text, shape, data_shape)
    if not all(isinstance(kind, str) for kind in stand_in.nest):
        raise TypeError("its class has no kind")
    job = results.job_in(header, stand_in, np.broadcast_to(0.0, data_shape))
    draws = results.decode_draws(arrays, header)
    job.check()
    if not np.isfinite(draws.excess).all() or check_count("draws", header["draws"]) < len(draws):
        raise ValueError("its values are not finite, or more than its draws")
    record = Record(job, draws, header["fixed_draws"], header["first_draws"])
    return HashOnly(path, header, record, results.decode_conclusions(header), stand_in)


def read_either(path: Location) -> Stored | HashOnly:
    """A result file of either form."""
    with archive.reading(path, schema.EXPECTED) as (stored, arrays):
        return (_decode if stored.get("hash_only") else results.decode)(path, stored, arrays)
