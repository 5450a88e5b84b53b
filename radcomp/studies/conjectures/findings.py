"""The outcomes of ``falsify`` and ``least_constant``, with their tables."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from radcomp.core.document import Alert, Displayed, Document, Table, number, percent
from radcomp.core.errors import is_number
from radcomp.results.result import Estimate
from radcomp.runs.bracket import alarms
from radcomp.studies.conjectures.worst_case import CLAIM, quotient


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Displayed):
    """One case, measured with fresh signs. ``estimate`` lists the formula among its bounds as "conjecture"."""

    settings: Mapping[str, Any]
    """The value of each setting, the sizes of the data included."""
    estimate: Estimate
    """The estimate that is the evidence. It holds the class and the data."""
    origin: str
    """Where the data came from: a synthetic family, gradient ascent from one, or your own generator."""
    tried: int
    """How many settings the search looked at, the skipped ones included."""
    skipped: tuple[str, ...]
    """For each setting that could not be used, the reason."""
    out_of_time: bool = False
    """Whether the time budget cut the search or the draws short."""
    ranges: Mapping[str, Any] = field(default_factory=dict)
    """What was searched, as (low, high) or as a list of choices, after any widening."""

    @property
    def value(self) -> float:
        """The formula's value."""
        return self.estimate._record.job.claims[CLAIM]

    @property
    def ratio(self) -> float:
        """The lower limit of the complexity, divided by the formula."""
        return quotient(self.estimate.lower, self.value)

    @property
    def refuted(self) -> bool:
        """Whether the lower limit exceeds the formula. False does not mean that the formula holds."""
        return next(bound.refuted for bound in self.estimate.bounds if bound.name == CLAIM)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the class, the data, the witnesses and the formula's value as a file for ``verify``.

        Args:
            path: The file to write.
        """
        self.estimate.save(path)

    def _document(self) -> Document:
        if self.refuted:
            verdict = Alert("The complexity exceeds the formula in this case.")
            return Document("Refuted: a counterexample", [verdict, *_case(self), *_closing(self)])
        notes = [
            "A search cannot show that a bound holds: it may fail on other data or settings, or in a longer search."
        ]
        if self.estimate.estimate > self.value and not self.estimate.exhaustive:
            notes.append("The estimate itself is above the formula, though within its sampling error; raise draws.")
        return Document("Not refuted: the tightest case found", [*_case(self), *notes, *_closing(self)])


@dataclass(frozen=True, eq=False)
class Growth:
    """The constant that is forced at a few values of one setting."""

    values: tuple[Any, ...]
    """The values of the setting."""
    findings: tuple[Finding, ...]
    """The best case found at each value."""

    @property
    def constants(self) -> tuple[float, ...]:
        """The constant that is forced at each value."""
        return tuple(finding.ratio for finding in self.findings)

    @property
    def exponent(self) -> float:
        """The a of a least-squares fit, constant ∝ valueᵃ, or NaN if there is none. It has no confidence level.

        It fits the estimates and not their limits, whose margin jumps where enumeration gives way to sampling.
        """
        ratios = (quotient(finding.estimate.estimate, finding.value) for finding in self.findings)
        pairs = [pair for pair in zip(self.values, ratios, strict=True) if all(is_number(a) and a > 0 for a in pair)]
        if len({value for value, _ in pairs}) < 2:
            return math.nan
        logs = np.log(np.array(pairs, float))
        return float(np.polyfit(logs[:, 0], logs[:, 1], 1)[0])


@dataclass(frozen=True, eq=False, repr=False)
class LeastConstant(Displayed):
    """What the estimates force on C in "complexity ≤ C·formula". All its limits hold together at ``confidence``."""

    best: Finding
    """The case that forces the most."""
    growth: Mapping[str, Growth]
    """For each setting that varies, how the constant changes with it."""
    confidence: float
    """The level at which all the limits hold together."""

    @property
    def constant(self) -> float:
        """C is at least this. No search can show that it is enough."""
        return self.best.ratio

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the case that forces the constant as a file for ``verify``.

        Args:
            path: The file to write.
        """
        self.best.save(path)

    def _document(self) -> Document:
        rows = [
            (
                name,
                ", ".join(map(_setting, growth.values)),
                ", ".join(map(_signed, growth.constants)),
                number(round(growth.exponent, 2) + 0.0),
            )
            for name, growth in self.growth.items()
        ]
        parts = _case(self.best)
        if rows:
            parts += [
                Table(("setting", "values", "C is at least", "exponent"), rows),
                "An exponent a is a fit of C ∝ settingᵃ to the estimates, and has no confidence level.",
            ]
        caution = f"The limits hold together at {percent(self.confidence)}. A search cannot show that any C is enough."
        title = f"In complexity ≤ C·formula, C is at least {_signed(self.constant)}"
        return Document(title, [*parts, caution, *_closing(self.best)])


def _signed(value: float) -> str:
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    return number(value)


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
        ("formula", _signed(finding.value), ": ".join(["your claim", *est._record.job.labels.values()])),
        ("ratio", _signed(finding.ratio), "complexity ÷ formula"),
        *[(name, _setting(value), "setting") for name, value in finding.settings.items()],
    ]
    return [f"Class: {est.function_class!r}. Data: {finding.origin}.", Table(("quantity", "value", "what it is"), rows)]


def _closing(finding: Finding) -> list[str]:
    est = finding.estimate
    ranges = [
        f"{name} from {_setting(given[0])} to {_setting(given[1])}"
        if isinstance(given, tuple)
        else f"{name} = {' or '.join(map(_setting, given))}"
        for name, given in finding.ranges.items()
    ]
    lines = [f"Settings tried: {finding.tried}.", f"Ranges searched: {'; '.join(ranges)}."]
    if finding.out_of_time:
        lines.append("The time budget cut this study short; a longer one may find more.")
    if finding.skipped:
        lines.append(f"Skipped: {len(finding.skipped)}, the first as {finding.skipped[0]}")
    return [*lines, *map(Alert, [*alarms(est._record, est.bounds), *est.diagnostics])]
