"""A run's record, and what was concluded from it, as a result file."""

import hashlib
import math
import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np

from radcomp import __version__
from radcomp.bounds import Bound
from radcomp.classes.base import FunctionClass, innermost, with_innermost
from radcomp.core.arrays import Array, held_in, is_sparse, same_data
from radcomp.core.errors import InputError, check_count
from radcomp.data.convert import as_signs, frozen
from radcomp.data.distribution import Distribution, not_stored
from radcomp.models.learner import Learner
from radcomp.models.stored import Code, StoredLearner, StoredOracle, code_in, without_code
from radcomp.problem.plan import Plan
from radcomp.runs.job import Job
from radcomp.runs.record import Draws, Record
from radcomp.storage import archive, classes, schema
from radcomp.storage.archive import Location

SPARSE_PARTS = ("x/data", "x/indices", "x/indptr")
SPARSE_HASH, MOST_CELLS = "csr:", 2**25
"""Sparse data of more cells is hashed by its stored entries, and its hash has this prefix."""
WITNESS = "witness/"


def _encode_data(x: Any) -> dict[str, Array]:
    return dict(zip(SPARSE_PARTS, held_in(x), strict=True)) if is_sparse(x) else {"x": x}


def _decode_data(arrays: dict[str, Array], shape: list[int]) -> Any:
    """The stored data, or None for a file that holds only its hash."""
    if SPARSE_PARTS[0] not in arrays:
        return frozen(arrays["x"]) if "x" in arrays else None
    from scipy.sparse import csr_array

    x = csr_array(tuple(arrays[name] for name in SPARSE_PARTS), tuple(shape))
    x.check_format()
    return x


def fingerprint(x: Any, like: str | None = None, salt: bytes = b"") -> dict[str, Any]:
    """The shape, and the SHA-256 of the entries as little-endian float64 in row order, field after field.

    With ``like``, the hash is of the same kind as that one, so that dense and sparse data can be compared.
    """
    is_large = is_sparse(x) and math.prod(x.shape) > MOST_CELLS
    prefix = SPARSE_HASH * (is_large if like is None else like.startswith(SPARSE_HASH) and x.ndim == 2)
    parts: Any = [x[name] for name in x.dtype.names] if x.dtype.names else [x]
    if prefix or is_sparse(x):
        from radcomp.core.sparse import canonical, row_blocks

        parts = held_in(canonical(x)) if prefix else (x[rows].toarray() for rows in row_blocks(*x.shape))
    digest = hashlib.sha256(salt)
    for part in parts:
        digest.update(np.ascontiguousarray(part, "<f8").data)
    return {"shape": list(x.shape), "sha256": prefix + digest.hexdigest()}


class MismatchError(InputError):
    """What was given is not what the file was made from."""


class Conclusions(NamedTuple):
    """What a file says beyond its record. Loading ignores it, and ``verify`` checks it."""

    summary: dict[str, float]
    bounds: Sequence[Bound]
    lower_method: str
    upper_method: str


def _settings(job: Job) -> dict[str, Any]:
    """A caller's own solver is code, which is never stored."""
    settings = {name: getattr(job, name) for name in schema.SETTINGS}
    return settings | {"solver": job.solver if isinstance(job.solver, str) else "auto"}


def _distribution(job: Job) -> dict[str, Any] | None:
    return {"radius": job.distribution.radius} if job.distribution else None


def form_of(job: Job, usual: schema.Format) -> schema.Format:
    return schema.EXPECTED if job.distribution else usual


def describe_job(job: Job) -> dict[str, Any]:
    """The header entries that say what was estimated, the class apart."""
    return {
        "data": fingerprint(job.data),
        "settings": _settings(job),
        "check": job.checking,
        "claims": {name: repr(value) for name, value in job.claims.items()},
    } | {name: entry for name, entry in (("labels", dict(job.labels)), ("distribution", _distribution(job))) if entry}


def encode_job(job: Job, arrays: dict[str, Array]) -> dict[str, Any]:
    """The header entries that say what was estimated. The arrays they need, the data apart, go into ``arrays``."""
    if job.given is not None:
        arrays["signs"] = job.given
    stored = without_code(job.function_class, job.data, with_ranges=job.source != "enumerated" and not job.distribution)
    return {"class": classes.encode(stored, arrays)} | describe_job(job)


def job_in(header: dict[str, Any], function_class: FunctionClass, x: Any) -> Job:
    """The job that a header describes, less any signs of the caller's own."""
    drawn = header["distribution"]
    return Job(
        function_class,
        x,
        claims={name: float(value) for name, value in header["claims"].items()},
        labels={name: str(text) for name, text in header["labels"].items()},
        reading={name: header[name] for name in ("reading", "notices")},
        checking=True if header["check"] is None else header["check"],
        distribution=drawn and Distribution(not_stored, header["data"]["shape"][0], drawn["radius"]),
        **schema.filled(schema.SETTINGS, header["settings"]),
    )


def encode_draws(draws: Draws) -> dict[str, Array]:
    witnesses = {WITNESS + name: array for name, array in draws.weights.items()}
    return {name: getattr(draws, name) for name in schema.PER_DRAW} | witnesses


def describe_draws(draws: Draws) -> dict[str, Any]:
    """The header entries that say how the ``draws`` were solved."""
    return {"solver": draws.solver, "plan": draws.plan and draws.plan.to_dict()}


def decode_draws(arrays: dict[str, Array], header: dict[str, Any]) -> Draws:
    names = [name for name in arrays if name.startswith(WITNESS)]
    weights = {name.removeprefix(WITNESS): schema.checked(name, arrays[name]) for name in names}
    per_draw = schema.per_draw(arrays)
    if not len(per_draw["values"]):
        raise ValueError("it holds no draws")
    if len({len(array) for array in (*weights.values(), *per_draw.values())}) != 1:
        raise ValueError("its arrays disagree on the number of draws")
    exact = per_draw.pop("exact")
    per_draw["ceilings"] = np.where(exact, per_draw["values"], per_draw["ceilings"])
    return Draws(
        **per_draw, weights=weights, solver=header["solver"], plan=header["plan"] and Plan._from_dict(header["plan"])
    )


def describe_result(record: Record, conclusions: Conclusions) -> dict[str, Any]:
    """The header entries that say what was concluded, from data read how, and by which releases."""
    versions = {"radcomp": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: metadata.version(name) for name in ("numpy", "jax")},
        **record.job.reading,
        "fixed_draws": record.fixed,
        "first_draws": record.first,
        "summary": conclusions.summary,
        "lower_method": conclusions.lower_method,
        "upper_method": conclusions.upper_method,
        "bounds": [{name: getattr(bound, name) for name in schema.BOUND} for bound in conclusions.bounds],
    }


def save(
    path: Location,
    record: Record,
    conclusions: Conclusions,
    check: archive.Check | None = None,
    *,
    data: bool = True,
    **extra: Any,
) -> None:
    """Write every draw with its witness, which may give the ``data`` away even where that is left out.

    ``extra`` holds more entries for the header.
    """
    arrays = encode_draws(record.draws) | (_encode_data(record.job.data) if data else {})
    header = encode_job(record.job, arrays) | describe_draws(record.draws) | describe_result(record, conclusions)
    archive.write(path, form_of(record.job, schema.RESULT), header | extra, arrays, check)


@dataclass(frozen=True)
class ResultFile:
    """A file's content, not yet checked against its data. The header has every entry of the schema."""

    path: Location
    header: dict[str, Any]
    record: Record
    conclusions: Conclusions

    def needs(self, data: Any) -> Any:
        """The caller's ``data``, where the file has none."""
        if data is None:
            raise InputError(f"{self.path} holds only the hash of its data; pass the data too (data=, or --data).")
        return data

    def job_on(self, data: Any, function_class: FunctionClass) -> Job:
        """The file's job for this class and the caller's ``data``, which must be of the kind that was measured."""
        job = replace(self.record.job, function_class=function_class).on(self.needs(data))
        if _distribution(job) != (drawn := self.header["distribution"]):
            kind = f"an rc.Distribution with radius={drawn['radius']}" if drawn else "rows of data"
            raise MismatchError(f"{self.path} was measured on {kind}; give that as the data.")
        return job

    def holds(self, x: Array) -> bool:
        return fingerprint(x, str(self.header["data"]["sha256"])) == self.header["data"]

    def check_holds(self, x: Array) -> None:
        if not self.holds(x):
            raise MismatchError(
                f"the data does not match the hash in {self.path}; give the very data that was measured."
            )

    def altered(self, error: Exception) -> InputError:
        return InputError(f"{self.path} was altered or damaged ({error}) Copy it again, or repeat the run.")

    def is_of(self, job: Job) -> bool:
        """Whether the file describes ``job``. It cannot tell apart two models that differ only in their code."""
        return (
            schema.filled(schema.SETTINGS, self.header["settings"]) == _settings(job)
            and self.header["check"] in (None, job.checking)
            and self.header["distribution"] == _distribution(job)
            and self.holds(job.data)
        )


class Stored(ResultFile):
    """A file with every draw and its witness."""

    def with_data(self, data: Any) -> Record:
        job = self.record.job
        if data is None:
            return replace(self.record, job=replace(job, x=job.function_class._check(self.needs(job.x))))
        return replace(self.record, job=self.job_on(data, job.function_class))

    def is_of(self, job: Job) -> bool:
        own = self.record.job
        return (
            super().is_of(job)
            and classes.same(without_code(job.function_class, job.data), own.function_class)
            and same_data(job.given, own.given)
        )


def decode_conclusions(header: dict[str, Any]) -> Conclusions:
    bounds = [Bound(**schema.filled_numbers(schema.BOUND, bound)) for bound in header["bounds"]]
    summary = schema.filled_numbers(schema.SUMMARY, header["summary"])
    for number in (*summary.values(), *(bound.value for bound in bounds)):
        if not isinstance(number, int | float):
            raise TypeError(f"{number!r} is not a number")
    return Conclusions(summary, bounds, str(header["lower_method"]), str(header["upper_method"]))


def filled_header(stored: dict[str, Any]) -> dict[str, Any]:
    header = schema.filled(schema.JOB_HEADER | schema.DRAWS_HEADER | schema.RESULT_HEADER, stored)
    header["data"] = {key: header["data"][key] for key in ("shape", "sha256")}
    header["first_draws"] = header["first_draws"] and check_count("first_draws", header["first_draws"])
    return header


def decode(path: Location, stored: dict[str, Any], arrays: dict[str, Array]) -> Stored:
    header = filled_header(stored)
    job = job_in(header, classes.decode(header["class"], arrays), _decode_data(arrays, header["data"]["shape"]))
    if job.source == "given":
        job = replace(job, given=as_signs(arrays["signs"], arrays["signs"].shape[1:]))
    conclusions = decode_conclusions(header)
    if innermost(job.function_class)._is_black_box:
        proved = (replace(bound, formula="as stored") for bound in conclusions.bounds if bound.proved)
        job = replace(job, stored_bounds=tuple(proved))
    record = Record(job, decode_draws(arrays, header), header["fixed_draws"], header["first_draws"])
    return Stored(path, header, record, conclusions)


def read(path: Location, form: schema.Format = schema.EXPECTED) -> Stored:
    """A result with its witnesses, or the first chunk of an unfinished run, which has no conclusions yet."""
    with archive.reading(path, form) as (stored, arrays):
        if form == schema.CHUNK:
            stored = {"summary": dict.fromkeys(schema.SUMMARY), "bounds": [], **stored}
        return decode(path, stored, arrays)


def code_of(job: Job, model: Any) -> Code | None:
    """The code in ``model``, which may be wrapped, if it fits what the file keeps of it."""
    code = code_in(model)
    if code is None:
        raise InputError(f"model is a {type(model).__name__}; give the class that was measured.")
    stored = innermost(job.function_class)
    if isinstance(code, Learner) and isinstance(stored, StoredLearner):
        code = replace(code, _columns=stored.columns)
    if code._kind != stored._kind:
        return None
    whole = with_innermost(job.function_class, code) if isinstance(stored, StoredOracle) else code
    return code if classes.same(innermost(without_code(whole, job.data)), stored) else None
