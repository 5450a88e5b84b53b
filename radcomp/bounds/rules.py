"""What a bound is, and the register of rules that produce bounds for classes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from radcomp.bounds.sample import Sample
from radcomp.classes.base import FunctionClass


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


class Bounds(tuple[Bound, ...]):
    """Bounds, the least first. The least may be a false claim, so take ``least_proved`` where you need a true one."""

    @property
    def least_proved(self) -> Bound:
        """The least bound that is proved for these settings. If there is none, its value is infinity."""
        proved = (bound for bound in self if bound.proved)
        return min(proved, key=lambda bound: bound.value, default=Bound("none", math.inf, proved=True))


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


def applicable(function_class: FunctionClass, sample: Sample) -> Bounds:
    """All bounds for this class and sample, the least first."""
    rules = [
        f for kind, gaussian, f in _RULES if isinstance(function_class, kind) and (gaussian or not sample.gaussian)
    ]
    found = [
        replace(b, value=float(b.value)) for f in rules for b in f(function_class, sample) if math.isfinite(b.value)
    ]
    return Bounds(sorted(found, key=lambda bound: bound.value))


def least_proved(function_class: FunctionClass, sample: Sample) -> float:
    return applicable(function_class, sample).least_proved.value
