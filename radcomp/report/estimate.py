"""One estimate, as a table and as JSON."""

from dataclasses import asdict
from typing import Any

from radcomp.bounds import Bound
from radcomp.estimation.result import Estimate
from radcomp.report.document import Alert, Document, Table, number, percent


def verdict(bound: Bound) -> str:
    if bound.refuted:
        return Alert("refuted")
    return "proved" if bound.proved else "not refuted"


def _summary(est: Estimate, total_rows: int | None) -> Table:
    n, level = len(est.x), percent(est.confidence)
    return Table(
        ("quantity", "value", "what it is"),
        [
            ("estimate", number(est.mean), f"lower estimate: mean of the best values found for {est.draws} sign draws"),
            ("standard error", number(est.stderr), "of that mean"),
            ("lower", number(est.lower), f"the complexity is at least this, at {level} confidence"),
            ("upper", number(est.upper), "the least proved bound"),
            ("rows", f"{n} of {total_rows or n}", f"n, each of shape {' × '.join(map(str, est.x.shape[1:]))}"),
            *[(symbol, number(value), meaning) for symbol, value, meaning in est.function_class.facts(est.x)],
        ],
    )


def _comparison(est: Estimate) -> list[Table | str]:
    rows = [
        (b.name, number(b.value), number(b.value / est.mean) if est.mean > 0 else "–", verdict(b)) for b in est.bounds
    ]
    parts: list[Table | str] = [Table(("bound", "value", "÷ estimate", "verdict"), rows)] if rows else []
    parts += [f"{b.name}, {b.formula}, is below the lower limit. {b.caveat}" for b in est.bounds if b.refuted]
    if any(not (b.proved or b.refuted) for b in est.bounds):
        parts.append(
            '"Not refuted" marks a claim with no proof for these settings. A search cannot show that it holds.'
        )
    return parts


def document(est: Estimate, total_rows: int | None = None) -> Document:
    parts = [_summary(est, total_rows), *_comparison(est), *est.function_class.notes(), f"Solver: {est.solver}."]
    return Document(f"Rademacher complexity of {est.function_class!r}", parts)


def record(est: Estimate) -> dict[str, Any]:
    return {
        "class": repr(est.function_class),
        "n": len(est.x),
        "d": est.x.shape[-1],
        "facts": {symbol: value for symbol, value, _ in est.function_class.facts(est.x)},
        **{name: getattr(est, name) for name in ("draws", "confidence", "solver", "mean", "stderr", "lower", "upper")},
        "bounds": [asdict(bound) for bound in est.bounds],
        "values": est.values.tolist(),
    }
