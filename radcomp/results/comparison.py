"""Set a new result against a kept one on the same signs, where sampling noise cancels draw by draw."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from radcomp.bounds import Bound
from radcomp.classes.base import FunctionClass
from radcomp.core.arrays import Array
from radcomp.core.document import Alert, Displayed, Document, Table, number, percent, verdict
from radcomp.core.errors import InputError, check_real
from radcomp.models.stored import without_code
from radcomp.results.difference import Difference, difference
from radcomp.results.result import Estimate, conclusions
from radcomp.runs.record import Draws, Record
from radcomp.storage import classes
from radcomp.storage.archive import Location
from radcomp.storage.hash_only import MOST_KEPT, HashOnly, Outline, key_of, levels, outline, read_either, sign_digests
from radcomp.storage.results import fingerprint

ROUNDING = 1e-12
"""A change below this share of the largest value is rounding, whatever the tolerance."""
SIDES = ("kept", "new")
UNKNOWN_CODE = "The model has no fingerprint, so a changed value may come from its code as well as from the search."
MOST_LISTED = 5
"""How many draws the report names among those that rose, and among those that fell."""


class Side(NamedTuple):
    """What a comparison needs of one result. A file gives all of it without its data or its model's code."""

    record: Record
    function_class: FunctionClass
    """The class, as a file keeps it."""
    data: dict[str, Any]
    """The shape and hash of the data."""
    bounds: Sequence[Bound]
    x: Array | None
    """The data, if it is at hand."""
    summary: Callable[[], Mapping[str, float]]
    """Gives the estimate and the ends of its bracket. They can take a simulation, and only a ranking needs them."""
    hash_only: HashOnly | None = None

    @property
    def total(self) -> int:
        """The draws of the run, of which a hash-only file keeps a few."""
        return self.hash_only.header["draws"] if self.hash_only else len(self.record.draws)

    @property
    def signs(self) -> list[str]:
        return self.hash_only.header["signs"] if self.hash_only else sign_digests(self.record.job, MOST_KEPT)


@dataclass(frozen=True)
class BoundChange:
    """A bound whose value or verdict is not the same in both results. None stands for a result that lacks it."""

    name: str
    """The name of the bound."""
    kept: Bound | None
    """The bound in the kept result."""
    new: Bound | None
    """The bound in the new result."""
    fails: bool
    """Whether this change makes the comparison false."""


def _bound_cell(bound: Bound | None) -> str:
    return f"{number(bound.value)}, {verdict(refuted=bound.refuted, proved=bound.proved)}" if bound else "absent"


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """What ``compare`` found. It is true if no draw rose or fell, and no bound or verdict changed."""

    draws: int
    """How many draws were paired."""
    rtol: float
    """The share by which a value may change and still agree."""
    estimate: float
    """The kept result's estimate on the paired draws."""
    change: float
    """The new estimate less the kept one, on the paired draws."""
    stderr: float
    """The standard error of ``change``, from the differences between paired draws."""
    rose: tuple[int, ...]
    """The draws whose value is higher by more than the tolerance, the largest change first."""
    fell: tuple[int, ...]
    """The draws whose value is lower by more than the tolerance, the largest change first."""
    bounds: tuple[BoundChange, ...]
    """The bounds whose value or verdict changed."""
    notes: tuple[str, ...]
    """What else differs between the two runs, and how to read the changes."""
    values: dict[int, tuple[float, float]]
    """The kept and the new value of each draw that rose or fell."""
    difference: Difference | None = None
    """Where the class or the data differs: which complexity is the larger, and by how much."""

    @property
    def agree(self) -> bool:
        """Whether no draw rose or fell, and no bound or verdict changed."""
        return not (self.rose or self.fell or any(bound.fails for bound in self.bounds))

    def __bool__(self) -> bool:
        return self.agree

    def _document(self) -> Document:
        share = f" ({self.change / self.estimate:+.2%})" if self.estimate > 0 else ""
        parts: list[Table | str] = [
            f"On these draws the kept estimate is {number(self.estimate)}. It changed by {self.change:+.4g}{share}, "
            f"with a paired standard error of {number(self.stderr)}."
        ]
        rows = [
            (str(i), *map(number, self.values[i]), word)
            for word, numbers in ((Alert("fell"), self.fell), ("rose", self.rose))
            for i in numbers[:MOST_LISTED]
        ]
        if self.difference:
            parts = [*self.difference._parts(), *parts]
        elif rows:
            parts.append(Table(("draw" if len(rows) == len(self.values) else "draw (most changed)", *SIDES, ""), rows))
        if self.bounds:
            rows = [(b.name, _bound_cell(b.kept), _bound_cell(b.new), "fails" * b.fails) for b in self.bounds]
            columns = 3 if self.difference else 4  # other bounds are no fault of another class
            parts.append(Table(("bound", *SIDES, "")[:columns], [row[:columns] for row in rows]))
        within = percent(self.rtol)
        if self:
            title = f"Agree: all {self.draws} paired draws are within {within}."
        elif self.values:
            title = (
                f"DIFFER: of {self.draws} paired draws, {len(self.rose)} rose and {len(self.fell)} fell "
                f"by more than {within}."
            )
        else:
            title = f"DIFFER: all {self.draws} paired draws are within {within}, but a bound or a verdict changed."
        return Document(title, [*parts, *self.notes])


def _side(name: str, result: Estimate | Location) -> Side:
    if isinstance(result, Estimate):
        stored_class = without_code(result.function_class, x := result._record.job.data)
        return Side(result._record, stored_class, fingerprint(x), result.bounds, x, lambda: conclusions(result).summary)
    if not isinstance(result, str | os.PathLike):
        raise InputError(f"{name} is a {type(result).__name__}; give an Estimate, or the path of a result file.")
    stored = read_either(result)
    job, data = stored.record.job, stored.header["data"]
    bounds, summary = stored.conclusions.bounds, stored.conclusions.summary
    if isinstance(stored, HashOnly):
        return Side(stored.record, stored.outline, data, bounds, None, lambda: summary, stored)
    try:
        # The shape of the signs follows from the shape of the data, which even a file without the data records.
        record = replace(stored.record, job=replace(job, x=np.broadcast_to(0.0, data["shape"])))
        record.check()
        if not np.isfinite(record.draws.baselines).all():
            raise InputError("some baselines are not finite.")
    except (ValueError, TypeError) as error:
        raise stored.altered(error) from None
    return Side(record, job.function_class, data, bounds, job.x, lambda: summary)


def _same_given_signs(kept: Side, new: Side, draws: int) -> bool:
    before, after = kept.record.job.given, new.record.job.given
    if before is None or after is None:
        return kept.signs[:draws] == new.signs[:draws]
    return np.array_equal(before[:draws], after[:draws])


def _check_paired(first: Side, second: Side, draws: int) -> None:
    """Refuse two results unless their first ``draws`` draws maximise the same correlation with the same signs."""
    kept, new = first.record.job, second.record.job
    settings = {
        "the shape of a draw's signs, (rows,) or (rows, targets),": (kept.shape, new.shape),
        "whether the data is a Distribution": (bool(kept.distribution), bool(new.distribution)),
        "gaussian": (kept.gaussian, new.gaussian),
        "absolute": (kept.absolute, new.absolute),
        "the source of the signs (set by exhaustive and signs)": (kept.source, new.source),
    }
    if kept.source == "random":  # elsewhere the seed decides only where the search starts
        settings["seed"] = (kept.seed, new.seed)
    for name, (before, after) in settings.items():
        if before != after:
            raise InputError(
                f"the results cannot be paired, as {name} is {before} in the kept one and {after} in the new one; "
                "repeat the new run as the kept one was made."
            )
    if not _same_given_signs(first, second, draws):
        raise InputError("the results cannot be paired, as their given signs differ; pass the same signs to both.")


def _bound_changes(kept: Side, new: Side, rtol: float) -> Iterator[BoundChange]:
    """A refutation rests on the lower limit, so it may come or go just because the draws or the level differ."""
    before, after = ({bound.name: bound for bound in side.bounds} for side in (kept, new))
    same_evidence = len({(side.total, side.record.job.confidence) for side in (kept, new)}) == 1
    for name in before | after:
        a, b = before.get(name), after.get(name)
        if a is None or b is None:
            yield BoundChange(name, a, b, fails=False)
        elif a.proved != b.proved or not math.isclose(a.value, b.value, rel_tol=max(rtol, ROUNDING)):
            yield BoundChange(name, a, b, fails=True)
        elif a.refuted != b.refuted:
            yield BoundChange(name, a, b, fails=same_evidence)


def _same_class(kept: Side, new: Side) -> bool:
    for own, other in ((kept, new), (new, kept)):
        if isinstance(own.function_class, Outline):
            key = None if other.x is None else key_of(other.x)
            return own.function_class.fits(other.function_class, key, same_data=kept.data == new.data)
    return classes.same(kept.function_class, new.function_class)


def _other_problem(kept: Side, new: Side) -> Iterator[str]:
    if kept.data != new.data:
        yield "The data differs."
    if not _same_class(kept, new):
        before, after = repr(kept.function_class), repr(new.function_class)
        if before == after:
            yield "The class differs, in its constraints, its arrays or what it computes."
        else:
            yield f"The class differs: it was {before}, and is {after}."
    elif _has_unknown_code(kept) or _has_unknown_code(new):
        yield UNKNOWN_CODE


def _has_unknown_code(side: Side) -> bool:
    cls = side.function_class
    described = cls.described if isinstance(cls, Outline) else outline(cls)[0]
    return not levels(described)[-1]["settings"].get("fingerprint", True)


def _other_settings(kept: Side, new: Side, paired: int) -> Iterator[str]:
    if kept.total != new.total:
        yield f"The kept result has {kept.total} draws and the new one {new.total}; the first are paired."
    if paired < min(kept.total, new.total):
        yield f"A hash-only file keeps the values of only {paired} draws."
    for name in ("effort", "confidence"):
        before, after = getattr(kept.record.job, name), getattr(new.record.job, name)
        if before != after:
            yield f"The {name} was {before:g}, and is {after:g}."


def _readings(kept: Draws, new: Draws, tolerance: Array) -> Iterator[str]:
    """What changed values mean where the class and the data are the same, and so are the suprema."""
    if ((new.values > kept.ceilings + tolerance) | (kept.values > new.ceilings + tolerance)).any():
        yield Alert("A value exceeds what the other result gives as its ceiling, so one is wrong; verify both.")
        return
    if (new.values > kept.values + tolerance).any():
        yield "With the same class and data, a value that rose means a better search."
    if (new.values < kept.values - tolerance).any():
        yield "With the same class and data, a value that fell means a weaker search; more effort may restore it."


def compare(kept: Estimate | Location, new: Estimate | Location, rtol: float = 0.01) -> Comparison:
    """Set a new result against a kept one on the same signs, draw by draw: as a regression test, or to rank two models.

    The draws that both have are paired. If the class or the data differs, the outcome's ``difference`` says which
    complexity is the larger, and by how much.

    Args:
        kept: The reference: an ``Estimate``, or a result file. A file's bounds and verdicts are read as stored.
        new: The result to test, in either form.
        rtol: A draw's value may change by this share of its kept excess over the fixed member f₀, or of the mean
            excess if that is larger. A bound may change by this share of its value.

    Returns:
        An outcome that is true only if no draw ``rose`` or ``fell``, and no bound or verdict changed. It has the
        paired ``change`` of the estimate with its ``stderr``, and printing it gives a report.

    Raises:
        InputError: If the two were not run on the same signs.

    Example:
        ```python
        x = rc.synthetic("spherical", 64, 8)
        rc.estimate(rc.Linear(), x, draws=8).save("kept.npz", data=False)
        assert rc.compare("kept.npz", rc.estimate(rc.Linear(), x, draws=8))
        assert not rc.compare("kept.npz", rc.estimate(rc.Linear(), 1.03 * x, draws=8))
        ```
    """
    rtol = check_real("rtol", rtol, 0.0, 1.0)
    first, second = _side("kept", kept), _side("new", new)
    count = min(len(first.record.draws), len(second.record.draws))
    _check_paired(first, second, count)
    shortened = first.hash_only or second.hash_only
    numbers = shortened.numbers[:count] if shortened else np.arange(count)
    before, after = (side.record.draws.taken(slice(count) if side.hash_only else numbers) for side in (first, second))

    size = np.abs(before.excess)
    tolerance = np.maximum(rtol * np.maximum(size, size.mean()), ROUNDING * np.abs(before.values).max())
    moves = after.values - before.values
    moved = [int(i) for i in np.argsort(-np.abs(moves), kind="stable") if abs(moves[i]) > tolerance[i]]
    changes = after.excess - before.excess
    if first.record.job.source == "enumerated" and not shortened:
        stderr = 0.0
    else:
        stderr = math.hypot(*(changes - changes.mean())) / math.sqrt(count * (count - 1)) if count > 1 else math.inf

    others = list(_other_problem(first, second))
    causes = others or list(_readings(before, after, tolerance))
    outcome = Comparison(
        draws=count,
        rtol=rtol,
        estimate=float(before.excess.mean()),
        change=float(changes.mean()),
        stderr=stderr,
        rose=tuple(int(numbers[i]) for i in moved if moves[i] > 0),
        fell=tuple(int(numbers[i]) for i in moved if moves[i] < 0),
        bounds=tuple(_bound_changes(first, second, rtol)),
        notes=(*_other_settings(first, second, count), *causes),
        values={int(numbers[i]): (float(before.values[i]), float(after.values[i])) for i in moved},
    )
    accept = "To accept the new result, save it in place of the kept one."
    if others and others != [UNKNOWN_CODE]:
        misses = [
            0 if side.record.job.source == "enumerated" else 1 - side.record.job.confidence for side in (first, second)
        ]
        outcome = replace(outcome, difference=difference(first.summary(), second.summary(), max(1 - sum(misses), 0)))
    is_kept_file = not (outcome or isinstance(kept, Estimate))
    return replace(outcome, notes=(*outcome.notes, accept)) if is_kept_file else outcome
