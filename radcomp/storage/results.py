"""Save and load an estimate."""

import hashlib
import math
import platform
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from radcomp import __version__
from radcomp.arrays import Array
from radcomp.classes import Model
from radcomp.data.convert import as_signs, frozen
from radcomp.errors import InputError, check_choice, check_count, check_share
from radcomp.estimation.job import PER_DRAW, Draws, Job
from radcomp.estimation.result import Estimate
from radcomp.storage import archive, classes
from radcomp.storage.archive import Location

FORMAT, VERSION = "radcomp result", 1
SETTINGS = ("source", "seed", "gaussian", "absolute", "confidence", "effort", "rtol")
SUMMARY = ("mean", "stderr", "lower", "upper")


def fingerprint(x: Array) -> dict[str, Any]:
    """The shape, and the SHA-256 of the entries as little-endian float64 in row order, field after field."""
    digest = hashlib.sha256()
    for part in [x[name] for name in x.dtype.names] if x.dtype.names else [x]:
        digest.update(np.ascontiguousarray(part, "<f8").data)
    return {"shape": list(x.shape), "sha256": digest.hexdigest()}


def describe(job: Job, arrays: dict[str, Array]) -> dict[str, Any]:
    """The header entries that say what was estimated. The arrays they need, the data apart, go into ``arrays``."""
    if job.given is not None:
        arrays["signs"] = job.given
    solver = job.solver if isinstance(job.solver, str) else "auto"
    return {
        "class": classes.encode(job.function_class.storable(job.x), arrays),
        "data": fingerprint(job.x),
        "settings": {name: getattr(job, name) for name in SETTINGS} | {"solver": solver},
        "claims": {name: repr(value) for name, value in job.claims.items()},
    }


def draws_to_arrays(draws: Draws) -> dict[str, Array]:
    return {name: getattr(draws, name) for name in PER_DRAW} | {f"witness/{k}": a for k, a in draws.weights.items()}


def draws_from_arrays(arrays: dict[str, Array], solver: str) -> Draws:
    weights = {name.removeprefix("witness/"): a for name, a in arrays.items() if name.startswith("witness/")}
    if not len(arrays["values"]):
        raise ValueError("it holds no draws")
    if len({len(array) for array in (*weights.values(), *(arrays[name] for name in PER_DRAW))}) != 1:
        raise ValueError("its arrays disagree on the number of draws")
    return Draws(**{name: arrays[name] for name in PER_DRAW}, weights=weights, solver=solver)


def save(est: Estimate, path: Location, *, data: bool = True, extra: dict[str, Any] | None = None) -> None:
    """``extra`` holds more entries for the header."""
    archive.check_destination(Path(path))
    arrays = draws_to_arrays(est._draws) | ({"x": est.x} if data else {})
    versions = {"radcomp": __version__, "python": platform.python_version()}
    header = describe(est._job, arrays) | {
        "versions": versions | {name: metadata.version(name) for name in ("numpy", "jax")},
        **(extra or {}),
        "solver": est.solver,
        "fixed_draws": est._fixed,
        "summary": {name: getattr(est, name) for name in SUMMARY},
        "bounds": [{key: getattr(b, key) for key in ("name", "value", "proved", "refuted")} for b in est.bounds],
    }
    archive.write(path, FORMAT, VERSION, header, arrays)


class Stored(NamedTuple):
    """A file's content, not yet checked against its data."""

    path: Location
    header: dict[str, Any]
    estimate: Estimate

    def with_data(self, data: Any) -> Estimate:
        est = self.estimate
        if data is None and est.x is None:
            raise InputError(f"{self.path} holds only the hash of its data; pass the data too (data=, or --data).")
        job = replace(est._job, x=est.function_class.check(est.x if data is None else data))
        return replace(est, _job=job)

    def holds(self, x: Array) -> bool:
        return fingerprint(x) == self.header["data"]

    def is_of(self, job: Job) -> bool:
        """Whether these are draws of ``job``. A model's code is not stored, so it is tried on the first witness."""
        est, described = self.estimate, describe(job, {})
        if any(self.header[key] != described[key] for key in ("data", "settings")):
            return False
        if not classes.same(job.function_class.storable(job.x), est.function_class):
            return False
        if not np.array_equal(job.given, est._job.given):  # type: ignore[arg-type]
            return False
        if not isinstance(job.function_class, Model):
            return True
        value = np.mean(job.signs([0])[0] * job.function_class.outputs(est.witness(0), job.x))
        return math.isclose(abs(value), abs(est.values[0]), rel_tol=1e-5)


def read(path: Location, kind: str = FORMAT) -> Stored:
    """The first chunk of an unfinished run is of another ``kind``, and has no conclusions yet."""
    with archive.reading(path, kind, VERSION) as (header, arrays):
        header["data"] = {key: header["data"][key] for key in ("shape", "sha256")}
        settings = {name: header["settings"][name] for name in (*SETTINGS, "solver")}
        check_choice("the file's source of signs", settings["source"], ("random", "enumerated", "given"))
        check_count("the file's seed", settings["seed"], 0)
        check_share("the file's confidence", settings["confidence"], 0.95)
        job = Job(
            classes.decode(header["class"], arrays),
            frozen(arrays["x"]) if "x" in arrays else None,
            given=as_signs(arrays["signs"], arrays["signs"].shape[1:]) if settings["source"] == "given" else None,
            claims={name: float(value) for name, value in header["claims"].items()},
            **settings,
        )
        for record in (header["summary"], *header["bounds"]) if kind == FORMAT else ():
            record.update({name: math.inf for name, value in record.items() if value is None})
        estimate = Estimate(job, draws_from_arrays(arrays, header["solver"]), header.get("fixed_draws", False))
        return Stored(path, header, estimate)


def is_model_of(est: Estimate, model: Model) -> bool:
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}; give the rc.Model that was measured.")
    return classes.same(model.storable(est.x), est.function_class)


def load(path: Location, *, data: Any = None, model: Model | None = None) -> Estimate:
    """Open a result file; use ``verify`` to check it.

    One that holds only the hash of its data needs ``data``. With its ``model``, a ``Model``'s result can be extended
    and gives witnesses as pytrees; without, it gives their leaves by path.
    """
    stored = read(path)
    est = stored.with_data(data)
    if not stored.holds(est.x):
        raise InputError(f"the data does not match the hash in {path}; give the very data that was measured.")
    if model is None:
        return est
    if not is_model_of(est, model):
        raise InputError(f"model differs from the one in {path} in its leaves or constraints; give the very same one.")
    return replace(est, _job=replace(est._job, function_class=model))
