"""Re-check a result file from its witnesses, with NumPy alone."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.arrays import Array
from radcomp.classes import Model, StoredModel
from radcomp.classes.problem import Weights
from radcomp.display import Displayed
from radcomp.estimation.result import Estimate
from radcomp.storage import definitions
from radcomp.storage.archive import Location
from radcomp.storage.results import Stored, is_model_of, read

RTOL = 1e-8
MOST_LISTED = 10
NEEDS_CODE = (
    "Unchecked: that each witness attains its value, on which the limit and the verdicts rest.",
    "Unchecked: the correlations of the fixed member f₀. Both need the model's code: call rc.verify(file, model=...).",
)


@dataclass(frozen=True, repr=False)
class Verification(Displayed):
    """What ``verify`` found. It is true only if everything was checked and nothing differs."""

    differences: tuple[str, ...]
    unchecked: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    """What the numbers rest on that no file can prove."""

    @property
    def verified(self) -> bool:
        return not (self.differences or self.unchecked)

    def __bool__(self) -> bool:
        return self.verified

    def _document(self) -> Any:
        from radcomp.report.verification import document

        return document("the file", self)


def _differs(name: str, stored: Any, computed: Any, scale: float = 0.0, rtol: float = RTOL) -> Iterator[str]:
    if not (isinstance(stored, float | int) and math.isclose(stored, computed, rel_tol=rtol, abs_tol=1e-12 * scale)):
        yield f"{name}: the file has {stored}, but the check gives {computed}."


def _forward(est: Estimate, model: Model | None, weights: Weights) -> Array | None:
    """The outputs of weights that lie in the class; None where they would take a model's code."""
    if not isinstance(est.function_class, StoredModel):
        return definitions.outputs(est.function_class, weights, est.x)
    leaves = definitions.model_leaves(est.function_class, weights)
    return model and model.outputs(leaves, est.x)


def _witness(est: Estimate, i: int) -> Weights:
    stored = {name: np.asarray(array[i], np.float64) for name, array in est._draws.weights.items()}
    corners = {name: array for name, array in stored.items() if not name.endswith(":basis")}
    return {name: stored[f"{name}:basis"] @ a if f"{name}:basis" in stored else a for name, a in corners.items()}


def _draws(est: Estimate, model: Model | None) -> Iterator[str]:
    job, draws, cls = est._job, est._draws, est.function_class
    if est.exhaustive and est.draws != 2**job.size:
        yield f"draws: an enumeration needs {2**job.size} sign vectors, but the file has {est.draws}."
    member, roughness = {name: np.zeros_like(array) for name, array in _witness(est, 0).items()}, 1.0
    if isinstance(cls, StoredModel):
        member, roughness = dict(zip(cls.paths, cls.members, strict=True)), 1e7 if cls.casts_lower else 1.0
    for i in range(est.draws):
        try:
            if i == 0:
                baseline = _forward(est, model, member)
            if (outputs := _forward(est, model, _witness(est, i))) is None:
                continue
            signs = est.signs(i)
            value, scale = float(np.mean(signs * outputs)), roughness * float(np.abs(outputs).max())
        except (definitions.Infeasible, ValueError, LookupError, OverflowError) as error:
            yield f"witness {i} is not in the class: {error}."
            return
        if cls.kind == "kernel":  # its outputs can be small differences of large terms
            scale = float(
                np.abs(draws.weights["alpha"][i]).sum() * definitions.kernel_matrix(cls, job.x).diagonal().max()
            )
        if draws.exact[i] and (best := definitions.supremum(cls, signs, job.x)) is not None:
            best = max(best, definitions.supremum(cls, -signs, job.x) or 0) if job.absolute else best
            yield from _differs(f"supremum {i}", float(draws.values[i]), best / job.size, scale)
        offset = 0.0 if job.absolute else float(np.mean(signs * baseline))
        yield from _differs(f"value {i}", float(draws.values[i]), abs(value) if job.absolute else value, scale)
        yield from _differs(f"baseline {i}", float(draws.baselines[i]), offset, scale)


def _conclusions(est: Estimate, header: dict[str, Any]) -> Iterator[str]:
    """Bounds that a later radcomp adds are no difference, so only those in the file are compared."""
    computed, listed = {bound.name: bound for bound in est.bounds}, []
    for stored in header["bounds"]:
        if (bound := computed.get(stored.get("name"))) is None:
            yield f"bound {stored.get('name')}: it does not apply to this class."
            continue
        listed.append(bound)
        if not math.isinf(bound.value) or stored.get("value") != math.inf:
            yield from _differs(f"bound {bound.name}", stored.get("value"), bound.value, rtol=1e-6)
        for verdict in ("proved", "refuted"):
            yield from _differs(f"{verdict} for {bound.name}", stored.get(verdict), getattr(bound, verdict))
    upper = est._upper_with(listed)
    scale = float(np.abs(est.values).max())
    for name, value in {"mean": est.mean, "stderr": est.stderr, "lower": est.lower}.items():
        yield from _differs(name, header["summary"].get(name), value, scale)
    yield from _differs("upper", header["summary"].get("upper"), upper, scale, rtol=1e-6)


def _assumptions(est: Estimate) -> Iterator[str]:
    if est._job.source == "given":
        yield "The signs are the caller's own; the limits assume that they are independent and uniform."
    trusted = est.exact and definitions.supremum(est.function_class, est.signs(0), est.x) is None
    if trusted and est._upper_limit <= est.upper:
        yield "The upper end rests on the solver's word that each value is the supremum; a witness cannot show that."
    if est._job.claims:
        yield f"The values of the caller's own bounds ({', '.join(est._job.claims)}) are taken from the file."


def check(stored: Stored, data: Any = None, model: Model | None = None) -> Verification:
    est = stored.with_data(data)
    if not stored.holds(est.x):
        return Verification(("data: it does not match the hash in the file.",))
    if model is not None and not is_model_of(est, model):
        return Verification(("model: its leaves, constraints or output shape are not those in the file.",))
    if not np.isfinite(est.values).all():
        return Verification(("values: some are not finite.",))
    with warnings.catch_warnings(action="ignore"):  # a damaged file may overflow, or exceed a proved bound
        differences = list(_draws(est, model))
        if len(differences) > MOST_LISTED:
            differences[MOST_LISTED:] = [f"... and {len(differences) - MOST_LISTED} more among the draws."]
        unchecked = NEEDS_CODE if isinstance(est.function_class, StoredModel) and model is None else ()
        return Verification((*differences, *_conclusions(est, stored.header)), unchecked, tuple(_assumptions(est)))


def verify(path: Location, *, data: Any = None, model: Model | None = None) -> Verification:
    """Recompute a result file's signs, feasibility, values, limits, bounds and verdicts.

    A file that holds only the hash of its data needs ``data``, and the result of a ``Model`` needs ``model``.
    """
    return check(read(path), data, model)
