"""The numbers that follow from the record of a run: the estimate, its bracket, the bounds and their verdicts."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radcomp.bounds import Bound, Bounds
from radcomp.classes.base import FunctionClass
from radcomp.core.arrays import Array
from radcomp.data.convert import dense
from radcomp.problem.maxima import Symptom
from radcomp.problem.plan import Plan
from radcomp.runs import limits
from radcomp.runs.blas import quiet_blas
from radcomp.runs.checking import WORRYING_GAIN, gain
from radcomp.runs.record import Record

STILL_GAINING = 0.003
"""A search is unfinished if its last steps gained more than this share of the value, on average."""
FAR_AHEAD = 0.1
"""A start that beats the next by more than this share was lucky, and another might have been luckier."""
OFTEN_AHEAD = 0.25
OFTEN_FLAT = 0.5
"""The shares of the draws above which a lucky start, or a search with no gradient, is reported."""
HIDDEN = 1e-3
"""Ceilings that lie above the values by more than this share are reported."""
UNCONVERGED = "not converged"
BEYOND_EFFORT = (
    "more effort seldom cures this, but columns of one scale, smaller radii, or smooth functions in place of steps may"
)
SUMMARY = ("estimate", "estimate_stderr", "mean", "stderr", "lower", "upper")


def alarms(record: Record, bounds: Bounds) -> list[str]:
    """The warning to give if a proved bound is refuted, or none."""
    broken = [bound.name for bound in bounds if bound.proved and bound.refuted]
    if not broken:
        return []
    excuse = {
        "random": f"Chance does this with probability at most {1 - record.job.confidence:.2g}; try another seed.",
        "given": "Signs that are not independent and uniform can do this.",
        "enumerated": "There is no sampling error here.",
    }[record.job.source]
    return [
        f"THE LOWER LIMIT EXCEEDS A PROVED BOUND ({', '.join(broken)}). {excuse} "
        "If it stands, a proof or radcomp itself is wrong: please report it."
    ]


@dataclass(frozen=True, eq=False, repr=False)
class Bracket:
    """The part of an ``Estimate`` that only reads its record."""

    _record: Record
    """The job and its draws, for radcomp's own use: the record is no part of the public interface."""

    @property
    def function_class(self) -> FunctionClass:
        """The class that was measured."""
        return self._record.job.function_class

    @cached_property
    def x(self) -> Array:
        """The data, or a ``Distribution``'s first sample, as a read-only array. Sparse data is made dense for this."""
        return dense(self._record.job.data)

    def signs(self, i: int) -> Array:
        """The signs of one draw.

        Args:
            i: The number of the draw, from 0.

        Returns:
            An array of shape (n,), or (n, c) for c targets. A ranking loss has one sign for each pair.
        """
        numbers = np.array([self._record.draws.number(i)])
        return self._record.job.signs(numbers)[0]

    def sample(self, i: int) -> Array:
        """The data of one draw: its own sample under a ``Distribution``, and otherwise ``x``.

        Args:
            i: The number of the draw, from 0.
        """
        return dense(self._record.job.of_draw(self._record.draws.number(i)).data)

    @property
    def confidence(self) -> float:
        """The level at which ``lower`` and ``upper`` each hold."""
        return self._record.job.confidence

    @property
    def solver(self) -> str:
        """The method that found the values, in words."""
        return self._record.draws.solver

    @property
    def plan(self) -> Plan | None:
        """What was searched, by which methods and with how much work; None if a loaded file does not record that."""
        return self._record.draws.plan

    @property
    def values(self) -> Array:
        """For each draw, the best (1/n) Σ εᵢf(xᵢ) found, evaluated in float64."""
        return self._record.draws.values

    @property
    def draws(self) -> int:
        """The number of sign vectors."""
        return len(self._record.draws)

    @property
    def exact(self) -> bool:
        """Whether every value is known to be its supremum."""
        return bool(self._record.draws.exact.all())

    @property
    def exhaustive(self) -> bool:
        """Whether the draws are all the sign vectors, so that there is no sampling error."""
        return self._record.job.source == "enumerated"

    @property
    def estimate(self) -> float:
        """The estimate of the complexity: the mean of each value less the correlation of the fixed member f₀.

        That correlation has mean 0 over all signs, so leaving it out only removes noise. It is a lower estimate
        unless ``exact``.
        """
        return max(
            self.mean if self.exhaustive else float(self._record.draws.excess.mean()), limits.least(self._record.job)
        )

    @property
    def estimate_stderr(self) -> float:
        """The standard error of ``estimate``. It says nothing about what a search missed."""
        return self._standard_error(self._record.draws.excess)

    @property
    def mean(self) -> float:
        """The plain mean of ``values``. It is noisier than ``estimate`` where f₀ is not 0, and may be negative."""
        return float(self.values.mean())

    @property
    def stderr(self) -> float:
        """The standard error of ``mean``."""
        return self._standard_error(self.values)

    def _standard_error(self, values: Array) -> float:
        if self.exhaustive:
            return 0.0
        if self.draws == 1:
            return math.inf
        scale = float(abs(values).max()) or 1.0  # squares are safe at unit scale
        return scale * float((values / scale).std(ddof=1)) / math.sqrt(self.draws)

    @cached_property
    def lower(self) -> float:
        """The complexity is at least this, at the stated confidence, however weak the search was."""
        with quiet_blas(self._record.job):
            return limits.lower(self._record)

    @cached_property
    def upper(self) -> float:
        """The least proved bound or upper confidence limit, and infinity if there is none."""
        with quiet_blas(self._record.job):
            return limits.upper_end(self._record, self.bounds)

    @cached_property
    def bounds(self) -> Bounds:
        """All bounds that apply, the least first, each with its verdict. ``least_proved`` picks the best true one."""
        with quiet_blas(self._record.job):
            bounds = list(limits.built_in_bounds(self._record.job))
        taken = {bound.name for bound in bounds}
        for name, value in self._record.job.claims.items():
            label = self._record.job.labels.get(name, "")
            bounds.append(Bound(f"{name} (yours)" if name in taken else name, value, proved=False, formula=label))
        judged = Bounds(bound._judged(self.lower) for bound in sorted(bounds, key=lambda bound: bound.value))
        for text in alarms(self._record, judged):
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        return judged

    @property
    def search_gain(self) -> float | None:
        """The share that a stronger search gained on a few of the draws.

        It is evidence of how much the search misses, and no bound. It is None if no draw was checked, as when every
        value is exact, and infinity if only the stronger search found anything. Where a gain led to the stronger search
        on every draw, this is the gain of the check that followed.
        """
        return gain(self._record.draws.last_checks, self._record.draws.baselines)

    @property
    def _symptoms(self) -> Array:
        """Those of each draw, with none for an exact one."""
        return np.where(self._record.draws.exact[:, None], 0, self._record.draws.symptoms)

    @property
    def converged(self) -> bool | None:
        """False if the search was still improving when it stopped, or if ``search_gain`` is over 2%.

        Otherwise it is True for an exact or a checked result, and None for one with no check, as under ``check=False``.
        Missing gradients alone do not make it False. True is evidence, and no proof, that the suprema were found.
        """
        if self._symptoms[:, Symptom.GAIN].mean() > STILL_GAINING or (self.search_gain or 0) > WORRYING_GAIN:
            return False
        return True if self.exact or self.search_gain is not None else None

    def _search_diagnostics(self) -> list[str]:
        job, draws = self._record.job, self._record.draws
        late, _, flat, non_finite = self._symptoms.mean(0)
        ahead = (self._symptoms[:, Symptom.LEAD] > FAR_AHEAD).mean()
        advice = "raise the effort" if isinstance(job.solver, str) else "give your solver more steps and starts"
        found = []
        if non_finite:
            found.append(f"In {non_finite:.0%} of the draws the search met non-finite outputs or gradients.")
        if flat > OFTEN_FLAT and self.upper > 0:
            found.append(f"In {flat:.0%} of the draws all gradients were zero, so the search could only sample.")
        if late > STILL_GAINING:
            found.append(
                f"The search has {UNCONVERGED}: it was still improving ({late:.1%} in its last steps); {advice}."
            )
        if ahead > OFTEN_AHEAD:
            found.append(f"In {ahead:.0%} of the draws one start was far ahead of the rest; {advice}.")
        if (self.search_gain or 0) > WORRYING_GAIN:
            more = f"{self.search_gain:.1%} more" if self.search_gain != math.inf else "what this one missed"
            if draws.is_rechecked and not (late > STILL_GAINING or ahead > OFTEN_AHEAD or job.effort < 1):
                advice = BEYOND_EFFORT
            elif draws.plan and draws.plan.escalated and not draws.is_rechecked:
                advice = "allow more time, so that it can check again"
            found.append(
                f"The search has {UNCONVERGED}: a stronger search found {more} on the draws that it checked, so the "
                f"estimate is probably too low; {advice}."
            )
        return found

    @property
    def diagnostics(self) -> tuple[str, ...]:
        """Signs that the search or the sampling is unfinished. ``lower`` is valid all the same."""
        found = self._search_diagnostics()
        gaps = self._record.draws.ceilings - self.values
        if np.isfinite(gaps).all() and gaps.sum() > HIDDEN * abs(self._record.draws.excess.sum()):
            found.append(
                f"Rounding hides directions of the data, so the estimate may be too low by up to {gaps.mean():.3g}; "
                "centre the columns, and bring them to one scale."
            )
        rtol = self._record.job.rtol
        if rtol and not limits.meets_rtol(self._record):
            found.append(
                f"The limit is not within {rtol:.3g} of the estimate after {self.draws} draws; allow more draws."
            )
        return tuple(found)
