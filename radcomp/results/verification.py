"""Re-check a result file from its witnesses, with NumPy alone; or a hash-only one, by repeating its draws."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from radcomp.bounds import Bound
from radcomp.checker.witnesses import ROUNDING, WitnessCheck, are_draws_of, closed_form, differs, live_differences
from radcomp.classes.base import FunctionClass, innermost, with_innermost
from radcomp.core.document import Alert, Displayed, Document
from radcomp.core.errors import InputError
from radcomp.models.stored import STORED, StoredLearner, StoredModel, StoredOracle, confirm, with_runnable
from radcomp.problem.witness import take
from radcomp.results import repeating
from radcomp.results.result import Estimate
from radcomp.runs import limits
from radcomp.runs.job import Job
from radcomp.storage.archive import Location
from radcomp.storage.hash_only import HashOnly, read_either
from radcomp.storage.results import Conclusions, MismatchError, Stored, code_of

BOUND_RTOL = 1e-6
"""Bounds rest on eigenvalues and bisections, whose last digits differ between machines."""
MOST_LISTED = 10
"""The most differences among the draws that are listed. One fault can show in every draw."""
NEEDS_CODE = (
    "Unchecked: that each witness attains its value, on which the limit and the verdicts rest.",
    "Unchecked: the correlations of the fixed member f₀, any Norm of your own, and any upper end. All need the model's "
    "code: add --model FILE.py:NAME, or call rc.verify(file, model=...).",
)
NEEDS_SAMPLES = (
    "Unchecked: the witnesses, on which the limits rest. The file holds only the first sample and no code: call "
    "rc.verify(file, data=distribution), with model= if the class is your own."
)
NOT_SOLVED_AGAIN = (
    "Unchecked: that the stored outputs are those of the best members, on which the limits rest. That needs the "
    "class's code: add --model FILE.py:NAME, or call rc.verify(file, model=...)."
)
NOT_REFITTED = (
    "Unchecked: that the stored outputs are those of models which the estimator gave; the file holds no fitted model. "
    "Given those outputs, the values and the limit hold."
)


@dataclass(frozen=True, repr=False)
class Verification(Displayed):
    """What ``verify`` found. It is true only if everything was checked and nothing differs."""

    differences: tuple[str, ...]
    """A sentence for each thing in the file that the check contradicts."""
    unchecked: tuple[str, ...] = ()
    """What could not be checked, for want of a model's code or of something that a hash-only file leaves out."""
    assumptions: tuple[str, ...] = ()
    """What the numbers rest on that no file can prove."""
    repeated: int = 0
    """For a hash-only file, how many draws were solved again."""

    @property
    def verified(self) -> bool:
        """Whether everything was checked and nothing differs."""
        return not (self.differences or self.unchecked)

    def __bool__(self) -> bool:
        return self.verified

    def _document(self) -> Document:
        return document("the file", self)


def document(name: str, outcome: Verification) -> Document:
    if outcome.differences:
        return Document(f"FAILED: {name} differs from its recomputation.", [*map(Alert, outcome.differences)])
    if outcome.unchecked:
        return Document(f"INCOMPLETE: parts of {name} could not be checked.", outcome.unchecked)
    summary = "Every witness lies in the class and attains its value; the limits, bounds and verdicts hold."
    if outcome.repeated:
        summary = (
            f"The data and the class match their digests, the {outcome.repeated} draws that the file keeps were "
            "repeated with the same values, and the bounds hold."
        )
    return Document(f"Verified: {name}", [summary, *outcome.assumptions])


def _is_below(stored: float, today: float, scale: float = 0.0) -> bool:
    return not (stored >= today or math.isclose(stored, today, rel_tol=BOUND_RTOL, abs_tol=ROUNDING * scale))


def _bound_differences(stored: Bound, est: Estimate, lower: float) -> Iterator[str]:
    """A stored bound may be looser than today's, and may lack a proof that there is today, but not the reverse."""
    today = next((bound for bound in est.bounds if bound.name == stored.name), None)
    if today is None:
        yield f"bound {stored.name}: it does not apply to this class."
        return
    if _is_below(stored.value, today.value):
        yield f"bound {stored.name}: the file has {stored.value}, below the {today.value} that the check gives."
    if stored.proved and not today.proved:
        yield f"proved for {stored.name}: the file says so, but no proof covers these settings."
    if stored.refuted != stored._judged(lower).refuted:
        yield f"refuted for {stored.name}: the file has {stored.refuted}, which its lower limit contradicts."


def _verdict_differences(est: Estimate, stored: Conclusions, lower: float) -> Iterator[str]:
    """What can be checked given the ``lower`` limit, whatever the draws."""
    for bound in stored.bounds:
        yield from _bound_differences(bound, est, lower)
    ceiling = min(stored.summary["upper"], est.bounds.least_proved.value)
    if Bound("upper", ceiling, True)._judged(lower - ROUNDING * float(np.abs(est.values).max())).refuted:
        yield f"bracket: it is impossible, as the lower limit {lower} exceeds the upper end {ceiling}."


def _conclusion_differences(est: Estimate, stored: Conclusions) -> Iterator[str]:
    summary = stored.summary
    scale = float(np.abs(est.values).max())
    lower = limits.LOWER_METHODS[stored.lower_method](est._record)
    yield from _verdict_differences(est, stored, lower)
    for name, value in {"mean": est.mean, "stderr": est.stderr, "lower": lower}.items():
        yield from differs(name, summary[name], value, scale)
    for name in ("estimate", "estimate_stderr"):
        if not math.isnan(summary[name]):
            yield from differs(name, summary[name], getattr(est, name), scale)
    upper = limits.upper_end(est._record, est.bounds, stored.upper_method)
    inner = innermost(est.function_class)
    needs_code = isinstance(inner, StoredModel) and inner.code is None and (est.exact or est._record.job.stored_bounds)
    if _is_below(summary["upper"], upper, scale) and not needs_code:
        yield f"upper: the file has {summary['upper']}, below the {upper} that the check gives."


def _assumptions(est: Estimate, stored: Conclusions) -> Iterator[str]:
    job = est._record.job
    if job.source == "given":
        yield "The signs are the caller's own; the limits assume that they are independent and uniform."
    if job.distribution:
        yield "The limits assume that the rows of a sample are independent, and never longer than any given radius."
    limit = limits.by_ceilings(est._record, 1 - job.confidence)
    is_used = math.isfinite(limit) and not _is_below(stored.summary["upper"], limit)
    if is_used and closed_form(job, est.signs(0)) is None:
        yield "The upper end rests on the solver's word for each supremum; a witness cannot show that."
    yield from _claims_taken(job)


def _claims_taken(job: Job) -> Iterator[str]:
    if job.claims:
        yield f"The values of the caller's own bounds ({', '.join(job.claims)}) are taken from the file."


def _unchecked(inner: FunctionClass, *, has_code: bool) -> tuple[str, ...]:
    if isinstance(inner, StoredLearner):
        return (NOT_REFITTED,)
    if isinstance(inner, StoredOracle) and not has_code:
        return (NOT_SOLVED_AGAIN,)
    return NEEDS_CODE if isinstance(inner, StoredModel) and not has_code else ()


def _by_repeating(stored: HashOnly, data: Any, model: FunctionClass | None, labels: Any) -> Verification:
    try:
        job = repeating.job_of(stored, data, model, labels)
    except repeating.UnrepeatableError as error:
        return Verification((), (f"Unchecked: everything. {error}",))
    except MismatchError as error:
        return Verification((str(error),))
    kept, numbers, total = stored.record.draws, stored.numbers, stored.header["draws"]
    again = repeating.repeated(job, numbers)
    differences = list(repeating.differences(kept, again, numbers))[:MOST_LISTED]
    for i, number in enumerate(numbers):
        if not are_draws_of(job, again.taken(slice(i, i + 1)), int(number)):
            differences.append(f"witness {number}: the repeated one fails its check; please report that.")
    ceilings = np.where(kept.exact, kept.values, np.maximum(again.ceilings, kept.values))
    draws = replace(again, values=kept.values, baselines=kept.baselines, ceilings=ceilings)
    est = Estimate(replace(stored.record, job=job, draws=draws))
    assumptions = []
    if not kept.exact.all():
        assumptions.append(f"A value that a search found counts as the same within {repeating.SEARCH_RTOL:.0%}.")
    with warnings.catch_warnings(action="ignore"):
        if len(kept) == total:
            differences += _conclusion_differences(est, stored.conclusions)
            assumptions += _assumptions(est, stored.conclusions)
        else:
            differences += _verdict_differences(est, stored.conclusions, stored.conclusions.summary["lower"])
            assumptions += [
                f"The estimate and the limits rest on {total} draws, so they are taken from the file, and so is each "
                "verdict that rests on them. rc.load repeats all the draws.",
                *_claims_taken(job),
            ]
    return Verification(tuple(differences), (), tuple(assumptions), len(kept))


def _on_samples(est: Estimate, stored: Conclusions, code: Any, *, has_samples: bool) -> Verification:
    """Under a distribution, the witnesses can be checked only with all the code that the run had."""
    job, draws = est._record.job, est._record.draws
    can_run = has_samples and (code is not None or innermost(job.function_class)._kind not in STORED)
    live = replace(job, function_class=with_innermost(job.function_class, code)) if code else job
    with warnings.catch_warnings(action="ignore"):
        differences = list(islice(live_differences(live, draws), MOST_LISTED)) if can_run else []
        differences += _conclusion_differences(est, stored)
        return Verification(tuple(differences), () if can_run else (NEEDS_SAMPLES,), tuple(_assumptions(est, stored)))


def check(
    stored: Stored | HashOnly, data: Any = None, model: FunctionClass | None = None, labels: Any = None
) -> Verification:
    """``labels`` are those that were read with the data, for a loss class in a hash-only file."""
    conclusions = stored.conclusions
    if conclusions.lower_method not in limits.LOWER_METHODS or conclusions.upper_method not in limits.UPPER_METHODS:
        raise InputError(f"{stored.path} has a limit by a method that is unknown here; upgrade radcomp.")
    if isinstance(stored, HashOnly):
        return _by_repeating(stored, data, model, labels)
    try:
        record = stored.with_data(data)
    except MismatchError as error:
        return Verification((f"data: {error}",))
    if not stored.holds(record.job.data):
        return Verification(("data: it does not match the hash in the file.",))
    code = None if model is None else code_of(record.job, model)
    if model is not None and code is None:
        return Verification(("model: its leaves, constraints or outputs are not those in the file.",))
    try:
        record.check()
    except InputError as error:
        return Verification((f"settings: {error}",))
    job = replace(record.job, function_class=with_runnable(record.job.function_class, code))
    est = Estimate(replace(record, job=job))
    if job.distribution:
        return _on_samples(est, stored.conclusions, code, has_samples=data is not None)
    with warnings.catch_warnings(action="ignore"):  # a damaged file may overflow, or exceed a proved bound
        differences = list(WitnessCheck(record.job, code).differences(record.draws))
        if not differences:
            best = int(record.draws.excess.argmax())
            confirm(code, take(record.draws.weights, best), job.data, is_exact=record.draws.exact[best])
        if len(differences) > MOST_LISTED:
            differences[MOST_LISTED:] = [f"... and {len(differences) - MOST_LISTED} more among the draws."]
        differences += _conclusion_differences(est, stored.conclusions)
        unchecked = _unchecked(innermost(est.function_class), has_code=code is not None)
        return Verification(tuple(differences), unchecked, tuple(_assumptions(est, stored.conclusions)))


def verify(path: Location, *, data: Any = None, model: FunctionClass | None = None) -> Verification:
    """Recompute a result file's signs, feasibility, values, limits, bounds and verdicts.

    Args:
        path: A file that ``Estimate.save`` or ``out=`` wrote, in this release or an earlier one.
        data: The data, for a file that holds only its hash. The few draws that it keeps are then solved again.
            For a result under a ``Distribution``, that distribution.
        model: The ``Model``, ``Convex`` or ``Oracle`` that was measured, as a file holds no code. For a hash-only
            file, also a ``Learner`` or any class that has labels or other arrays.

    Returns:
        An outcome that is true only if ``verified``, and that lists what differs or went unchecked.

    Example:
        ```python
        rc.estimate(rc.Linear(), rc.synthetic("spherical", 64, 8)).save("result.npz")
        assert rc.verify("result.npz")
        ```
    """
    return check(read_either(path), data, model)
