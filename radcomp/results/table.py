"""One estimate, as a table and as JSON."""

import math
from dataclasses import asdict
from typing import Any

from radcomp.bounds.rules import worth_showing
from radcomp.classes.base import innermost
from radcomp.core.document import Alert, Document, Fact, Table, number, percent, ratio, verdict
from radcomp.models.stored import STORED
from radcomp.results.descriptions import depth_notes, facts, notes, scale_notes
from radcomp.runs.bracket import SUMMARY, UNCONVERGED, Bracket, alarms
from radcomp.runs.checking import WORRYING_GAIN


def _meanings(est: Bracket) -> tuple[str, str, str]:
    """What kind of number the mean, the lower end and the upper end are."""
    level = percent(est.confidence)
    values = "exact suprema" if est.exact else "best values found"
    if est._record.draws.baselines.any() and not est.exhaustive:
        values += ", less f₀'s correlation,"
    if est.exhaustive:
        mean = f"{'exact' if est.exact else 'lower estimate'}: mean of the {values} for all {est.draws} sign vectors"
        lower = "the complexity is at least this, with no sampling error"
    else:
        mean = f"{'sampled' if est.exact else 'lower estimate'}: mean of the {values} for {est.draws} draws"
        lower = f"confidence limit: the complexity is at least this, at {level}"
    if est.converged is False:
        mean = f"{UNCONVERGED}; {mean}"
    least = next((bound for bound in est.bounds if bound.proved and bound.value == est.upper), None)
    if est.exhaustive and est.exact:
        return mean, "exact", "exact"
    if least:
        return mean, lower, f"proved bound: {least.name}"
    limit = f"confidence limit: the complexity is at most this, at {level}"
    return mean, lower, limit if math.isfinite(est.upper) else "none is known, so this is a lower limit only"


def _check(est: Bracket) -> list[tuple[str, str, str]]:
    """The row for the search's own check, if it had one."""
    if est.search_gain is None:
        return []
    count = est._record.draws.checked.sum()
    gain = f"{est.search_gain:+.1%}" if math.isfinite(est.search_gain) else "+∞"
    whose = "a second check's" if est._record.draws.is_rechecked else "a stronger search's"
    return [("search check", gain, f"evidence, not a bound: {whose} gain on {count} of the draws")]


def _facts(est: Bracket) -> list[Fact]:
    """Under a distribution, those of the first sample would mislead."""
    job = est._record.job
    if not job.distribution:
        return facts(job.function_class, job.data)
    radius = job.distribution.radius
    return [] if radius is None else [Fact("R", radius, "the given radius, checked on every row")]


def _summary(est: Bracket, total_rows: int | None) -> Table:
    n = len(est._record.job.data)
    mean, lower, upper = _meanings(est)
    size = " × ".join(map(str, est._record.job.data.shape[1:]))
    rows = ("rows", f"{n} of {total_rows or n}", f"n, each of size {size}" if size else "n")
    if est._record.job.distribution:
        rows = ("rows", str(n), f"{rows[2]}; each draw has a sample of its own")
    return Table(
        ("quantity", "value", "what it is"),
        [
            ("estimate", number(est.estimate), mean),
            (
                "standard error",
                number(est.estimate_stderr),
                "the sampling noise in that mean, which can fall on either side",
            ),
            *_check(est),
            ("lower", number(est.lower), lower),
            ("upper", number(est.upper), upper),
            ("upper ÷ lower", ratio(est.upper, est.lower), "the width of the bracket"),
            rows,
            *[(symbol, number(value), meaning) for symbol, value, meaning in _facts(est)],
        ],
    )


def _comparison(est: Bracket) -> list[Table | str]:
    rows = [
        (b.name, number(b.value), ratio(b.value, est.estimate), verdict(refuted=b.refuted, proved=b.proved))
        for b in worth_showing(est.bounds)
    ]
    parts: list[Table | str] = [Table(("bound", "value", "÷ estimate", "verdict"), rows)] if rows else []
    parts += [f"{name} is your own claim: {label}." for name, label in est._record.job.labels.items()]
    parts += map(Alert, alarms(est._record, est.bounds))
    for bound in est.bounds:
        if bound.refuted and not bound.proved:
            formula = f", {bound.formula}," if bound.formula else ""
            parts.append(f"{bound.name}{formula} is below the lower limit. {bound.caveat}".rstrip())
    if any(not (b.proved or b.refuted) for b in est.bounds):
        parts.append(
            '"Not refuted" marks a claim with no proof for these settings. A search cannot show that it holds.'
        )
    return parts


def _notes(est: Bracket) -> list[str]:
    own = (
        ["The limits assume that your signs are independent and uniform."] if est._record.job.source == "given" else []
    )
    if drawn := est._record.job.distribution:
        own.append("The limits are for the mean over samples, if their rows are independent.")
        if est._record.job.claims:
            own.append("Each bound of yours is its largest value on these samples.")
        inner = innermost(est.function_class)
        if math.isinf(est.upper) and inner._settings().get("output_bound", 0) is None:
            own.append("For an upper end, give the class an output_bound that holds for every sample.")
        elif math.isinf(est.upper) and drawn.radius is None and inner._kind not in STORED:
            own.append("For bounds and an upper end, give the Distribution a radius that no row can exceed.")
    if not est.exhaustive and est.estimate > est.upper >= est.lower:
        own.append(
            f"The estimate is above the upper end through sampling noise: it is a mean of {est.draws} random draws, "
            "with the standard error shown. The complexity lies between lower and upper, and more draws settle it."
        )
    if est.plan and est.plan.escalated:
        own.append(f"The first check gained over {WORRYING_GAIN:.0%}, so every draw was given the stronger search.")
    cls, x = est.function_class, est._record.job.data
    return [*own, *scale_notes(cls, x), *notes(cls, x), *depth_notes(est.plan)]


def document(est: Bracket, total_rows: int | None = None) -> Document:
    measure = est._record.job.measure
    closing = [*_notes(est), f"Solver: {est.solver}.", *map(Alert, est.diagnostics)]
    return Document(f"{measure} of {est.function_class!r}", [_summary(est, total_rows), *_comparison(est), *closing])


def as_json(est: Bracket) -> dict[str, Any]:
    return {
        "class": repr(est.function_class),
        "n": len(est._record.job.data),
        "d": est._record.job.data.shape[-1],
        "facts": {symbol: value for symbol, value, _ in _facts(est)},
        "distribution": (drawn := est._record.job.distribution) and {"radius": drawn.radius},
        **{name: getattr(est._record.job, name) for name in ("seed", "gaussian", "absolute", "confidence", "effort")},
        **{name: getattr(est, name) for name in ("draws", "exact", "exhaustive", "solver", "diagnostics")},
        "plan": est.plan and est.plan.to_dict(),
        "search_gain": est.search_gain,
        "converged": est.converged,
        "checked_draws": int(est._record.draws.checked.sum()),
        **{name: getattr(est, name) for name in SUMMARY},
        "notes": _notes(est),
        "bounds": [asdict(bound) for bound in est.bounds],
        "values": est.values.tolist(),
    }
