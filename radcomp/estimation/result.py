"""The result of an estimate."""

import math
import operator
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from radcomp.arrays import Array
from radcomp.bounds import Bound, least_proved, upper_bounds
from radcomp.classes import FunctionClass
from radcomp.classes.search import Symptom
from radcomp.classes.witness import take
from radcomp.display import Displayed
from radcomp.errors import InputError, check_count, check_share
from radcomp.estimation import limits
from radcomp.estimation.job import Draws, Job

STILL_GAINING = 0.003
FAR_AHEAD = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Displayed):
    """A bracket ``lower`` ≤ complexity ≤ ``upper``, and the draws behind it. Made by ``estimate`` or ``load``.

    Limits and bounds are computed on first use.
    """

    _job: Job
    _draws: Draws
    _fixed: bool = True
    """Whether the number of draws was chosen before any was seen."""

    @property
    def function_class(self) -> FunctionClass:
        return self._job.function_class

    @property
    def x(self) -> Array:
        return self._job.x

    @property
    def confidence(self) -> float:
        """The level at which ``lower`` and ``upper`` each hold."""
        return self._job.confidence

    @property
    def solver(self) -> str:
        return self._draws.solver

    @property
    def values(self) -> Array:
        """For each draw, the best (1/n) Σ εᵢf(xᵢ) found, evaluated in float64."""
        return self._draws.values

    @property
    def draws(self) -> int:
        return len(self._draws)

    @property
    def exact(self) -> bool:
        """Whether every value is known to be its supremum."""
        return bool(self._draws.exact.all())

    @property
    def exhaustive(self) -> bool:
        """Whether the draws are all the sign vectors, so that there is no sampling error."""
        return self._job.source == "enumerated"

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def stderr(self) -> float:
        if self.exhaustive:
            return 0.0
        scale = float(abs(self.values).max()) or 1.0
        return scale * float((self.values / scale).std(ddof=1)) / math.sqrt(self.draws) if self.draws > 1 else math.inf

    @cached_property
    def lower(self) -> float:
        """The complexity is at least this, at the stated confidence, however weak the search was."""
        return limits.lower(self._job, self._draws)

    @cached_property
    def _upper_limit(self) -> float:
        return limits.upper(self._job, self._draws, fixed=self._fixed)

    @property
    def upper(self) -> float:
        """The least proved bound or upper confidence limit, and infinity if there is none."""
        return self._upper_with(self.bounds)

    def _upper_with(self, bounds: Iterable[Bound]) -> float:
        return self._upper_limit if self.exhaustive and self.exact else min(least_proved(bounds), self._upper_limit)

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        """All bounds that apply, the least first, each with its verdict."""
        job = self._job
        bounds: list[Bound] = []
        if job.function_class.symmetric or not job.absolute:
            bounds += upper_bounds(job.function_class, job.x, gaussian=job.gaussian)
        taken = {bound.name for bound in bounds}
        bounds += [Bound(f"{name} (yours)" if name in taken else name, v, False) for name, v in job.claims.items()]
        judged = tuple(bound.judged(self.lower) for bound in sorted(bounds, key=lambda bound: bound.value))
        if alarm := self._alarm(judged):
            warnings.warn(alarm, RuntimeWarning, stacklevel=3)
        return judged

    def _alarm(self, bounds: tuple[Bound, ...]) -> str:
        if not (broken := [bound.name for bound in bounds if bound.proved and bound.refuted]):
            return ""
        excuse = {
            "random": f"Chance does this with probability at most {1 - self.confidence:.2g}; try another seed.",
            "given": "Signs that are not independent and uniform can do this.",
            "enumerated": "There is no sampling error here.",
        }[self._job.source]
        return (
            f"THE LOWER LIMIT EXCEEDS A PROVED BOUND ({', '.join(broken)}). {excuse} "
            "If it stands, a proof or radcomp itself is wrong: please report it."
        )

    @property
    def diagnostics(self) -> tuple[str, ...]:
        """Signs that the search or the sampling is unfinished. ``lower`` is valid all the same."""
        symptoms, found = self._draws.symptoms[~self._draws.exact], []
        gain, _, flat, non_finite = symptoms.sum(0) / self.draws
        if non_finite:
            found.append(f"In {non_finite:.0%} of the draws the search met non-finite outputs or gradients.")
        if flat > 0.5 and self.upper > 0:
            found.append(f"In {flat:.0%} of the draws all gradients were zero, so only the starting points were tried.")
        if gain > STILL_GAINING:
            found.append(f"The search was still improving ({gain:.1%} in its last steps); raise the effort.")
        if (share := (symptoms[:, Symptom.LEAD] > FAR_AHEAD).sum() / self.draws) > 0.25:
            found.append(f"In {share:.0%} of the draws one start was far ahead of the rest; raise the effort.")
        if (rtol := self._job.rtol) and not self._within(rtol):
            found.append(f"The limit is not within {rtol:.3g} of the mean after {self.draws} draws; allow more draws.")
        return tuple(found)

    def _within(self, rtol: float) -> bool:
        """A mean of 0 after a few draws may be chance, unless the bracket is closed."""
        mean = float((self.values - self._draws.baselines).mean())
        return mean - self.lower <= rtol * mean if mean > 0 else self.upper == 0

    def _number(self, i: int) -> int:
        if not -self.draws <= operator.index(i) < self.draws:
            raise IndexError(f"there is no draw {i}; give a number from 0 to {self.draws - 1}.")
        return operator.index(i) % self.draws

    def signs(self, i: int) -> Array:
        """The signs of draw ``i``."""
        return self._job.signs([self._number(i)])[0]

    def witness(self, i: int) -> Any:
        """NumPy float64 parameters of the declared class that attain ``values[i]``."""
        return self.function_class.witness(take(self._draws.weights, self._number(i)), self.x)

    def with_confidence(self, confidence: float) -> "Estimate":
        """The same draws, read at another level."""
        return replace(self, _job=replace(self._job, confidence=check_share("confidence", confidence, 0.95)))

    def extend(self, draws: int) -> "Estimate":
        """A new estimate with this many more draws. Only those are solved."""
        from radcomp.estimation.driver import run

        if self._job.source != "random":
            raise InputError(f"these signs were {self._job.source}, so there are no more to draw.")
        return run(replace(self._job, rtol=None), self.draws + check_count("draws", draws), [self._draws], fixed=False)

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Write a result file, atomically. With ``data=False`` it holds only the hash of the data."""
        from radcomp.storage.results import save

        save(self, path, data=data)

    def _document(self) -> Any:
        from radcomp.report.estimate import document

        return document(self)
