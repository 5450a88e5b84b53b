"""What a bound is, and the register of rules that produce bounds for classes."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from radcomp.bounds.sample import Sample
from radcomp.classes import FunctionClass


@dataclass(frozen=True)
class Bound:
    """An upper bound, or a claimed one, on the complexity of one class on one sample."""

    name: str
    value: float
    proved: bool
    """Known to hold for these settings. This depends on assumptions alone, never on an estimate."""
    formula: str = ""
    caveat: str = ""
    """Why it can fail, where it is not proved."""
    refuted: bool = False
    """The estimate's lower limit exceeds it."""

    def judged(self, lower: float) -> "Bound":
        """With the verdict filled in. The margin is for exact ties, which do occur."""
        return replace(self, refuted=bool(lower > self.value + 1e-9 * abs(self.value)))


Rule = Callable[[Any, Sample], Iterator[Bound]]
_RULES: list[tuple[type, bool, Rule]] = []


def rule(kind: type, *, gaussian: bool = False) -> Callable[[Rule], Rule]:
    """Register a function that yields the bounds it has for a class of this ``kind``.

    With ``gaussian``, they bound its Gaussian complexity too.
    """

    def register(function: Rule) -> Rule:
        _RULES.append((kind, gaussian, function))
        return function

    return register


def applicable(function_class: FunctionClass, sample: Sample) -> list[Bound]:
    """All bounds for this class and sample, the least first."""
    rules = [
        f for kind, gaussian, f in _RULES if isinstance(function_class, kind) and (gaussian or not sample.gaussian)
    ]
    found = [
        replace(b, value=float(b.value)) for f in rules for b in f(function_class, sample) if math.isfinite(b.value)
    ]
    return sorted(found, key=lambda bound: bound.value)


def least_proved(bounds: Iterable[Bound]) -> float:
    return min((bound.value for bound in bounds if bound.proved), default=math.inf)
