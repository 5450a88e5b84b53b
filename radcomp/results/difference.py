"""Which of two complexities is the larger, and by how much, as far as their brackets show."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from radcomp.core.document import Table, number, percent

Ends = tuple[float, float, float]


@dataclass(frozen=True)
class Difference:
    """Limits on the new complexity against the kept one. They hold however weak the searches were."""

    kept: Ends
    """The kept result's lower end, estimate and upper end."""
    new: Ends
    """The same for the new result."""
    confidence: float
    """The level at which each limit below holds. It rests on one end of each bracket."""
    lower: float
    """The new complexity less the kept one is at least this."""
    upper: float
    """And it is at most this."""
    larger: str | None
    """Either "kept" or "new"; None if the brackets overlap, and so do not settle it."""

    def _parts(self) -> list[Table | str]:
        sides = {"kept": self.kept, "new": self.new}
        table = Table(("", "lower", "estimate", "upper"), [(name, *map(number, ends)) for name, ends in sides.items()])
        small, large = sorted(sides, key=lambda name: (name == self.larger, sides[name][1]))
        (low, estimate, high), (other_low, other_estimate, other_high) = sides[large], sides[small]
        if estimate == other_estimate and not self.larger:
            return ["The two estimates are equal.", table]
        times = f"{estimate / other_estimate:.4g} times the other" if other_estimate else "the larger"
        if self.larger:
            verdict = f"The {large} result has the larger complexity, and its estimate is {times}."
        else:
            verdict = f"The {large} estimate is {times}, but the brackets overlap, so they do not show which is larger."
        gaps = low - other_high, high - other_low
        limits = [
            f"{word} {number(gap)}"
            for word, gap in zip(("at least", "at most"), gaps, strict=True)
            if math.isfinite(gap)
        ]
        if limits:
            level = f", each at {percent(self.confidence)}" if self.confidence < 1 else ""
            verdict += f" The {large} complexity less the {small} one is {' and '.join(limits)}{level}."
        return [verdict, table]


def _ends(summary: Mapping[str, float]) -> Ends:
    """A file of release 0.1.0 states only the plain mean."""
    estimate = summary["mean" if math.isnan(summary["estimate"]) else "estimate"]
    return summary["lower"], estimate, summary["upper"]


def difference(kept: Mapping[str, float], new: Mapping[str, float], confidence: float) -> Difference:
    """From the summaries of two results."""
    lower, upper = new["lower"] - kept["upper"], new["upper"] - kept["lower"]
    larger = "new" if lower > 0 else "kept" if upper < 0 else None
    return Difference(_ends(kept), _ends(new), confidence, lower, upper, larger)
