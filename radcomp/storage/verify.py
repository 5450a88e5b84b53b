"""Re-check a result file from its witnesses, with NumPy alone."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.bounds import least_proved
from radcomp.estimation.result import Estimate
from radcomp.storage import definitions
from radcomp.storage.archive import Location
from radcomp.storage.results import Stored, read

RTOL = 1e-8
MOST_LISTED = 10


@dataclass(frozen=True)
class Verification:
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


def _differs(name: str, stored: Any, computed: Any, scale: float = 0.0, rtol: float = RTOL) -> Iterator[str]:
    if not (isinstance(stored, float | int) and math.isclose(stored, computed, rel_tol=rtol, abs_tol=1e-12 * scale)):
        yield f"{name}: the file has {stored}, but the check gives {computed}."


def _draws(est: Estimate) -> Iterator[str]:
    job, draws = est._job, est._draws
    if est.exhaustive and est.draws != 2**job.size:
        yield f"draws: an enumeration needs {2**job.size} sign vectors, but the file has {est.draws}."
    for i in range(est.draws):
        stored = {name: np.asarray(array[i], np.float64) for name, array in draws.weights.items()}
        try:
            weights = {k: stored[f"{k}:basis"] @ a if f"{k}:basis" in stored else a for k, a in stored.items()}
            weights = {name: array for name, array in weights.items() if not name.endswith(":basis")}
            signs, outputs = est.signs(i), definitions.outputs(job.function_class, weights, job.x)
            if i == 0:
                centre = {name: np.zeros_like(array) for name, array in weights.items()}
                baseline = 0 * outputs if job.absolute else definitions.outputs(job.function_class, centre, job.x)
            value, scale = float(np.mean(signs * outputs)), float(np.abs(outputs).max())
        except (definitions.Infeasible, ValueError, LookupError) as error:
            yield f"witness {i} is not in the class: {error}."
            return
        yield from _differs(f"value {i}", float(draws.values[i]), abs(value) if job.absolute else value, scale)
        yield from _differs(f"baseline {i}", float(draws.baselines[i]), float(np.mean(signs * baseline)), scale)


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
    upper = est.mean if est.exhaustive and est.exact else min(least_proved(listed), est._upper_limit)
    scale = float(np.abs(est.values).max())
    for name, value in {"mean": est.mean, "stderr": est.stderr, "lower": est.lower}.items():
        yield from _differs(name, header["summary"].get(name), value, scale)
    yield from _differs("upper", header["summary"].get("upper"), upper, scale, rtol=1e-6)


def _assumptions(est: Estimate) -> Iterator[str]:
    if est._job.source == "given":
        yield "The signs are the caller's own; the limits assume that they are independent and uniform."
    if est.exact and est._upper_limit <= est.upper:
        yield "The upper end rests on the solver's word that each value is the supremum; a witness cannot show that."
    if est._job.claims:
        yield f"The values of the caller's own bounds ({', '.join(est._job.claims)}) are taken from the file."


def check(stored: Stored, data: Any = None) -> Verification:
    est = stored.with_data(data)
    if not stored.holds(est.x):
        return Verification(("data: it does not match the hash in the file.",))
    if not np.isfinite(est.values).all():
        return Verification(("values: some are not finite.",))
    with warnings.catch_warnings(action="ignore"):  # a damaged file may overflow, or exceed a proved bound
        differences = list(_draws(est))
        if len(differences) > MOST_LISTED:
            differences[MOST_LISTED:] = [f"... and {len(differences) - MOST_LISTED} more among the draws."]
        return Verification((*differences, *_conclusions(est, stored.header)), assumptions=tuple(_assumptions(est)))


def verify(path: Location, *, data: Any = None) -> Verification:
    """Recompute a result file's signs, feasibility, values, limits, bounds and verdicts.

    A file that holds only the hash of its data needs ``data``.
    """
    return check(read(path), data)
