"""The audit, as a table for each statement and as JSON."""

from dataclasses import fields
from itertools import groupby
from typing import Any

from radcomp.report.document import Document, Heading, Table, number, percent
from radcomp.report.estimate import verdict
from radcomp.studies.audit import Audit, Check

HEADERS = ("reading", "data", "claim", "lower", "verdict", "bound that holds")


def _row(check: Check) -> tuple[str, ...]:
    lower = number(check.lower) + ("*" if check.kind == "confidence limit" else "")
    holds = f"{number(check.holds.value)} ({check.holds.name.removeprefix('radcomp/')})"
    return check.setting, check.data, number(check.value), lower, verdict(check), holds


def document(audit: Audit) -> Document:
    parts: list[Table | str] = [
        f"Each row shows the data that strained a reading most. Lower values with a * are confidence limits, and all "
        f"{audit.measurements} measurements hold together at {percent(audit.confidence)}; the others involve no "
        'sampling error. "Refuted" means that the stated assumptions admit this counterexample, not that every '
        'instance fails. "Proved" rests on a proof, and "not refuted" on nothing but this search.'
    ]
    for name, group in groupby(audit.checks, lambda check: check.name):
        first, *_ = checks = list(group)
        title = name.removeprefix("zhang2025/").replace("-", " ").capitalize()
        parts += [Heading(f"{title}: {first.claim}"), first.condition, first.remains]
        parts.append(Table(HEADERS, [_row(check) for check in checks]))
    return Document('Audit of "Generalization Analysis for Controllable Learning" (ICML 2025)', parts)


def record(audit: Audit) -> dict[str, Any]:
    def plain(check: Check) -> dict[str, Any]:
        entries = {field.name: getattr(check, field.name) for field in fields(check) if field.name != "estimate"}
        return entries | {"holds": {"name": check.holds.name, "value": check.holds.value}}

    return {
        "confidence": audit.confidence,
        "measurements": audit.measurements,
        "checks": list(map(plain, audit.checks)),
    }
