"""The outcomes of ``falsify`` and ``least_constant``."""

import math
from typing import Any

from radcomp.estimation.result import alarms
from radcomp.report.document import Alert, Document, Table, number, percent
from radcomp.studies.falsify import Finding, LeastConstant


def _signed(value: float) -> str:
    return ("∞" if value > 0 else "−∞") if math.isinf(value) else number(value)


def _setting(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _basis(finding: Finding) -> str:
    est = finding.estimate
    if est.exhaustive:
        return f"{'exact' if est.exact else 'lower estimate'}, from all {est.draws} sign vectors"
    return f"lower confidence limit at {percent(est.confidence)}, from {est.draws} fresh draws"


def _case(finding: Finding) -> list[Table | str]:
    est = finding.estimate
    rows = [
        ("complexity", number(est.lower), _basis(finding)),
        ("formula", _signed(finding.value), "your claim"),
        ("ratio", _signed(finding.ratio), "complexity ÷ formula"),
        *[(name, _setting(value), "setting") for name, value in finding.settings.items()],
    ]
    return [f"Class: {est.function_class!r}. Data: {finding.origin}.", Table(("quantity", "value", "what it is"), rows)]


def _closing(finding: Finding) -> list[str]:
    est, lines = finding.estimate, [f"Settings tried: {finding.tried}."]
    if finding.skipped:
        lines.append(f"Skipped: {len(finding.skipped)}, the first as {finding.skipped[0]}")
    return [*lines, *map(Alert, [*alarms(est.record, est.bounds), *est.diagnostics])]


def finding_document(finding: Finding) -> Document:
    if finding.refuted:
        verdict = Alert("The complexity exceeds the formula in this case.")
        return Document("Refuted: a counterexample", [verdict, *_case(finding), *_closing(finding)])
    notes = ["A search cannot show that a bound holds: it may fail on other data or settings, or in a longer search."]
    if finding.estimate.estimate > finding.value and not finding.estimate.exhaustive:
        notes.append("The estimate itself is above the formula, though within its sampling error; raise draws.")
    return Document("Not refuted: the tightest case found", [*_case(finding), *notes, *_closing(finding)])


def constant_document(result: LeastConstant) -> Document:
    rows = [
        (
            name,
            ", ".join(map(_setting, growth.values)),
            ", ".join(map(_signed, growth.constants)),
            number(round(growth.exponent, 2) + 0.0),
        )
        for name, growth in result.growth.items()
    ]
    parts = _case(result.best)
    if rows:
        parts += [
            Table(("setting", "values", "C is at least", "exponent"), rows),
            "An exponent a is a fit of C ∝ settingᵃ to the estimates, and has no confidence level.",
        ]
    caution = f"The limits hold together at {percent(result.confidence)}. A search cannot show that any C is enough."
    title = f"In complexity ≤ C·formula, C is at least {_signed(result.constant)}"
    return Document(title, [*parts, caution, *_closing(result.best)])
