"""The result of an estimate."""

import math
import operator
import os
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from radcomp.arrays import Array
from radcomp.bounds import Bound, Bounds
from radcomp.classes import FunctionClass, Model
from radcomp.classes.search import Symptom
from radcomp.classes.witness import take
from radcomp.display import Displayed
from radcomp.errors import InputError, check_count
from radcomp.estimation import limits
from radcomp.estimation.record import Record
from radcomp.storage import results

STILL_GAINING = 0.003
FAR_AHEAD = 0.1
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
class Estimate(Displayed):
    """A bracket ``lower`` ≤ complexity ≤ ``upper``, and the draws behind it. Made by ``estimate`` or ``load``.

    Limits and bounds are computed on first use.
    """

    record: Record
    """For radcomp's own use: it is no part of the public interface."""

    @property
    def function_class(self) -> FunctionClass:
        return self.record.job.function_class

    @property
    def x(self) -> Array:
        return self.record.job.x

    @property
    def confidence(self) -> float:
        """The level at which ``lower`` and ``upper`` each hold."""
        return self.record.job.confidence

    @property
    def solver(self) -> str:
        return self.record.draws.solver

    @property
    def values(self) -> Array:
        """For each draw, the best (1/n) Σ εᵢf(xᵢ) found, evaluated in float64."""
        return self.record.draws.values

    @property
    def draws(self) -> int:
        return len(self.record.draws)

    @property
    def exact(self) -> bool:
        """Whether every value is known to be its supremum."""
        return bool(self.record.draws.exact.all())

    @property
    def exhaustive(self) -> bool:
        """Whether the draws are all the sign vectors, so that there is no sampling error."""
        return self.record.job.source == "enumerated"

    @property
    def estimate(self) -> float:
        """The estimate of the complexity: the mean of each value less the correlation of the fixed member f₀.

        That correlation has mean 0 over all signs, so leaving it out only removes noise. It is a lower estimate
        unless ``exact``.
        """
        return max(self.mean if self.exhaustive else float(self.record.draws.excess.mean()), 0.0)

    @property
    def estimate_stderr(self) -> float:
        """The standard error of ``estimate``. It says nothing about what a search missed."""
        return self._standard_error(self.record.draws.excess)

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
        return limits.lower(self.record)

    @cached_property
    def upper(self) -> float:
        """The least proved bound or upper confidence limit, and infinity if there is none."""
        proved, limit = self.bounds.least_proved.value, limits.upper_limit(self.record)
        return limit if self.exhaustive and self.exact else min(proved, limit)

    @cached_property
    def bounds(self) -> Bounds:
        """All bounds that apply, the least first, each with its verdict. ``least_proved`` picks the best true one."""
        bounds = list(limits.built_in_bounds(self.record.job))
        taken = {bound.name for bound in bounds}
        for name, value in self.record.job.claims.items():
            bounds.append(Bound(f"{name} (yours)" if name in taken else name, value, proved=False))
        judged = Bounds(bound.judged(self.lower) for bound in sorted(bounds, key=lambda bound: bound.value))
        for text in alarms(self.record, judged):
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        return judged

    @property
    def diagnostics(self) -> tuple[str, ...]:
        """Signs that the search or the sampling is unfinished. ``lower`` is valid all the same."""
        symptoms, found = self.record.draws.symptoms[~self.record.draws.exact], []
        gain, _, flat, non_finite = symptoms.sum(0) / self.draws
        if non_finite:
            found.append(f"In {non_finite:.0%} of the draws the search met non-finite outputs or gradients.")
        if flat > 0.5 and self.upper > 0:
            found.append(f"In {flat:.0%} of the draws all gradients were zero, so only the starting points were tried.")
        if gain > STILL_GAINING:
            found.append(f"The search was still improving ({gain:.1%} in its last steps); raise the effort.")
        if (share := (symptoms[:, Symptom.LEAD] > FAR_AHEAD).sum() / self.draws) > 0.25:
            found.append(f"In {share:.0%} of the draws one start was far ahead of the rest; raise the effort.")
        rtol = self.record.job.rtol
        if rtol and not limits.meets_rtol(self.record):
            found.append(f"The limit is not within {rtol:.3g} of the mean after {self.draws} draws; allow more draws.")
        return tuple(found)

    def _number(self, i: int) -> int:
        if not -self.draws <= operator.index(i) < self.draws:
            raise IndexError(f"there is no draw {i}; give a number from 0 to {self.draws - 1}.")
        return operator.index(i) % self.draws

    def signs(self, i: int) -> Array:
        """The signs of draw ``i``."""
        return self.record.job.signs([self._number(i)])[0]

    def witness(self, i: int) -> Any:
        """NumPy float64 parameters of the declared class that attain ``values[i]``."""
        return self.function_class.witness(take(self.record.draws.weights, self._number(i)), self.x)

    def with_confidence(self, confidence: float) -> "Estimate":
        """The same draws, read at another level."""
        job = replace(self.record.job, confidence=confidence)
        return Estimate(replace(self.record, job=job))

    def extend(self, draws: int) -> "Estimate":
        """A new estimate with this many more draws. Only those are solved."""
        from radcomp.estimation.driver import run

        if self.record.job.source != "random":
            raise InputError(f"these signs were {self.record.job.source}, so there are no more to draw.")
        total = self.draws + check_count("draws", draws)
        return Estimate(run(replace(self.record.job, rtol=None), total, [self.record.draws], fixed=False))

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Write a result file, atomically. With ``data=False`` it holds only the hash of the data."""
        save(self, path, data=data)

    def _document(self) -> Any:
        from radcomp.report.estimate import document

        return document(self)


def save(est: Estimate, path: results.Location, *, data: bool = True, **extra: Any) -> None:
    """``extra`` holds more entries for the header."""
    summary = {name: getattr(est, name) for name in SUMMARY}
    conclusions = results.Conclusions(summary, est.bounds, limits.LOWER_METHOD)
    results.save(path, est.record, conclusions, data=data, **extra)


def load(path: results.Location, *, data: Any = None, model: Model | None = None) -> Estimate:
    """Open a result file of this or any earlier release. Use ``verify`` to check it.

    Args:
        path: The file.
        data: The data, for a file that holds only its hash.
        model: The ``Model`` that was measured. With it the result can be extended, and gives witnesses as pytrees;
            without, it gives their leaves by path.

    Returns:
        The stored draws, with today's limits and bounds.
    """
    stored = results.read(path)
    record = stored.with_data(data)
    if not stored.holds(record.job.x):
        raise InputError(f"the data does not match the hash in {path}; give the very data that was measured.")
    try:
        record.check()
    except InputError as error:
        raise InputError(f"{path} was altered or damaged ({error}) Copy it again, or repeat the run.") from None
    if model is None:
        return Estimate(record)
    if not results.is_model_of(record.job, model):
        raise InputError(f"model differs from the one in {path} in its leaves or constraints; give the very same one.")
    return Estimate(replace(record, job=replace(record.job, function_class=model)))
