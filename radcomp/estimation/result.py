"""The result of an estimate."""

import math
from dataclasses import dataclass
from functools import cached_property

from radcomp.arrays import Array
from radcomp.bounds import Bound, Sample, applicable
from radcomp.classes import FunctionClass
from radcomp.classes.problem import Weights
from radcomp.classes.witness import expanded, take
from radcomp.intervals import lower_limit


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    function_class: FunctionClass
    x: Array
    values: Array
    _witnesses: Weights
    confidence: float
    solver: str

    @property
    def draws(self) -> int:
        return len(self.values)

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def stderr(self) -> float:
        return float(self.values.std(ddof=1)) / math.sqrt(self.draws) if self.draws > 1 else math.inf

    @cached_property
    def lower(self) -> float:
        return lower_limit(self.values, 1 - self.confidence)

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        sample = Sample(len(self.x), self.function_class.radius(self.x), self.x)
        return tuple(bound.judged(self.lower) for bound in applicable(self.function_class, sample))

    @property
    def upper(self) -> float:
        return min((bound.value for bound in self.bounds if bound.proved), default=math.inf)

    def witness(self, i: int) -> Weights:
        return expanded(take(self._witnesses, i), self.function_class.problem(self.x).layout)

    def __repr__(self) -> str:
        from radcomp.report.estimate import document

        return document(self).text()

    def _repr_html_(self) -> str:
        from radcomp.report.estimate import document

        return document(self).html()
