"""Bounds alone, with no estimate."""

from collections.abc import Sequence

from radcomp.bounds.rules import Bound, worth_showing
from radcomp.classes.base import FunctionClass
from radcomp.core.document import Document, Table, number


def document(function_class: FunctionClass, scope: str, bounds: Sequence[Bound]) -> Document:
    bounds = worth_showing(bounds)
    rows = [(b.name, number(b.value), "proved" if b.proved else "published claim", b.formula) for b in bounds]
    caveats = [f"{bound.name} has no proof for these settings. {bound.caveat}" for bound in bounds if not bound.proved]
    table = Table(("bound", "value", "status", "formula"), rows) if rows else "No bound is known for this class."
    return Document(f"Bounds for {function_class!r} on {scope}", [table, *caveats])
