"""The result of an estimate."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from radcomp.classes.base import FunctionClass, with_innermost
from radcomp.core.document import Displayed, Document
from radcomp.core.errors import InputError, check_count
from radcomp.core.progress import progress_bar
from radcomp.problem.witness import take
from radcomp.results.repeating import whole_record
from radcomp.results.table import document
from radcomp.runs import limits
from radcomp.runs.bracket import SUMMARY, Bracket
from radcomp.storage import archive, hash_only, results


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Bracket, Displayed):
    """A bracket ``lower`` ≤ complexity ≤ ``upper``, and the draws behind it. Made by ``estimate`` or ``load``.

    Limits and bounds are computed on first use. Printing it, or showing it in a notebook, gives a table.

    Example:
        ```python
        est = rc.estimate(rc.Linear(), rc.synthetic("spherical", 64, 8))
        est.lower, est.estimate, est.upper
        est.witness(0)  # the weights that attain est.values[0]
        ```
    """

    def witness(self, i: int) -> Any:
        """The member of the class that attains ``values[i]``.

        Args:
            i: The number of the draw, from 0.

        Returns:
            Its parameters by name, as NumPy float64 arrays. For a ``Model``, a pytree like its ``params``.
        """
        return self.function_class._witness(
            take(self._record.draws.weights, self._record.draws.number(i)), self._record.job.data
        )

    def with_confidence(self, confidence: float) -> "Estimate":
        """The same draws, read at another level.

        Args:
            confidence: The new level, strictly between 0 and 1.

        Returns:
            A new estimate. Nothing is solved again.
        """
        job = replace(self._record.job, confidence=confidence)
        return Estimate(replace(self._record, job=job))

    def extend(self, draws: int) -> "Estimate":
        """Draw more signs, and solve only for those. The signs must be random, not given or enumerated.

        Args:
            draws: How many to add.

        Returns:
            A new estimate with the old draws and the new.
        """
        from radcomp.runs.driver import run

        if self._record.job.source != "random":
            raise InputError(f"these signs were {self._record.job.source}, so there are no more to draw.")
        if self._record.job.distribution and self._record.job.claims:
            raise InputError("your bounds were evaluated on this run's samples only; call estimate with more draws.")
        total = self.draws + check_count("draws", draws)
        job = replace(self._record.job, rtol=None, time_budget=None)
        with progress_bar("draws") as bar:
            record = run(job, total, [self._record.draws], fixed=False, bar=bar)
        return Estimate(replace(record, first=self.draws if self._record.fixed else self._record.first))

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Write a result file, atomically, for ``load``, ``verify`` and ``compare``. **It holds all your data.**

        Args:
            path: The file to write. It is a NumPy .npz archive, and replaces only a file that radcomp wrote.
            data: False gives a file to commit or share. It holds the settings, the summary, the hash of the data and
                the values of at most 16 draws: no witness, and no labels or other array of the class.
        """
        save(self, path, data=data)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the bracket beside the bounds, as ``rc.plot.bracket`` does.

        Args:
            ax: Where to draw; by default, on a new figure.

        Returns:
            The matplotlib axes, whose ``figure.savefig`` writes a file.
        """
        from radcomp.plot.brackets import bracket

        return bracket(self, ax=ax)

    def _document(self) -> Document:
        return document(self)


def conclusions(est: Estimate) -> results.Conclusions:
    summary = {name: getattr(est, name) for name in SUMMARY}
    return results.Conclusions(summary, est.bounds, limits.LOWER_METHOD, limits.UPPER_METHOD)


def save(
    est: Estimate, path: results.Location, check: archive.Check | None = None, *, data: bool = True, **extra: Any
) -> None:
    """``check`` may refuse the last rename, and ``extra`` holds more entries for the header."""
    archive.check_destination(Path(path))
    (results if data else hash_only).save(path, est._record, conclusions(est), check, **extra)


def load(path: results.Location, *, data: Any = None, model: FunctionClass | None = None) -> Estimate:
    """Open a result file of this or any earlier release. Use ``verify`` to check it.

    Args:
        path: The file.
        data: The data, for a file that holds only its hash. If it has no witnesses, all its draws are solved again.
            For a result under a ``Distribution``, that distribution, with which the result can be extended.
        model: The class that was measured, if it holds code. With it the result can be extended, and gives
            witnesses as pytrees; without, it gives their leaves by path. A hash-only file needs it, and any
            class that has labels or other arrays.

    Returns:
        The stored draws, with today's limits and bounds.

    Example:
        ```python
        rc.estimate(rc.Linear(), rc.synthetic("spherical", 64, 8)).save("result.npz")
        est = rc.load("result.npz").extend(256)
        ```
    """
    stored = hash_only.read_either(path)
    if isinstance(stored, hash_only.HashOnly):
        return Estimate(whole_record(stored, data, model))
    record = stored.with_data(data)
    stored.check_holds(record.job.data)
    try:
        record.check()
    except InputError as error:
        raise stored.altered(error) from None
    if model is None:
        return Estimate(record)
    code = results.code_of(record.job, model)
    if code is None:
        raise InputError(f"model differs from the one in {path} in its leaves or constraints; give the very same one.")
    return Estimate(
        replace(record, job=replace(record.job, function_class=with_innermost(record.job.function_class, code)))
    )
