"""The outcome of ``verify``."""

from radcomp.report.document import Alert, Document
from radcomp.storage.verify import Verification


def document(name: str, outcome: Verification) -> Document:
    if outcome.differences:
        title, parts = f"FAILED: {name} differs from its recomputation.", [*map(Alert, outcome.differences)]
        return Document(title, parts)
    if outcome.unchecked:
        return Document(f"INCOMPLETE: parts of {name} could not be checked.", outcome.unchecked)
    summary = "Every witness lies in the class and attains its value; the limits, bounds and verdicts hold."
    return Document(f"Verified: {name}", [summary, *outcome.assumptions])
