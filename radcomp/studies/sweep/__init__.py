"""How the complexity grows with a setting: one estimate for each point of a grid."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radcomp.classes.base import FunctionClass, innermost
from radcomp.classes.local import Local
from radcomp.classes.projection import Projection
from radcomp.classes.settings import inner, parts
from radcomp.core.arrays import Weights, held_in, is_sparse
from radcomp.core.errors import InputError, check_count, check_share
from radcomp.core.progress import progress_bar
from radcomp.data.convert import with_rank
from radcomp.data.distribution import Distribution
from radcomp.models.learner import with_columns
from radcomp.models.pytrees import packed
from radcomp.results import descriptions
from radcomp.results.claims import BoundFunction
from radcomp.results.request import planned
from radcomp.results.result import Estimate, conclusions
from radcomp.results.resuming import is_run_of
from radcomp.runs.bracket import alarms
from radcomp.runs.driver import run
from radcomp.runs.job import Job
from radcomp.search.choice import Memo, choose_solver
from radcomp.storage import results
from radcomp.storage.archive import Location
from radcomp.studies.sweep.folder import point_files, write
from radcomp.studies.sweep.growth import Measured, exponents, fixed_point, is_one_curve, is_star_shaped
from radcomp.studies.sweep.nested import Relay, coverage, size_of
from radcomp.studies.sweep.points import Cases, Make, grid
from radcomp.studies.sweep.table import as_files

SUMMARY = (
    "mean",
    "stderr",
    "lower",
    "upper",
    "draws",
    "exact",
    "estimate",
    "estimate_stderr",
    "search_gain",
    "converged",
)
HELD_FIXED = {
    "separate": "With separate heads each target keeps its own bound Λ as c grows, so the total budget grows with c.",
    "shared": "With a shared head, one vector of norm at most Λ serves all the targets.",
    "joint": "Joint heads fall as 1/√c only because one Λ is split among more targets: each can fit less.",
}
LARGEST_SAVED_DATA = 2**20
"""The most bytes of data that a point's file holds. Every point has a file, so larger data is kept only as its hash."""
NO_TRANSFER = "The data and norms are held fixed. The signs are random, so no such sweep can detect negative transfer."


def _row(est: Estimate) -> dict[str, Any]:
    row = {name: np.nan if (value := getattr(est, name)) is None else value for name in SUMMARY}
    for b in est.bounds:
        row |= {f"bound:{b.name}": b.value, f"proved:{b.name}": b.proved, f"refuted:{b.name}": b.refuted}
    return row


def _estimate(
    job: Job, draws: int, memo: Memo, path: Path | None, carried: list[Weights], bar: Callable[[float, int], None]
) -> Estimate:
    """The point from its file if an earlier run finished it, and otherwise by search."""
    if path and os.path.lexists(path):
        stored = results.read(path)
        if not is_run_of(stored, job) or len(stored.record.draws) != draws:
            raise InputError(f"{path.parents[1]} holds a sweep with other data or settings; choose another folder.")
        return Estimate(replace(stored.record, job=job))
    est = Estimate(replace(run(replace(job, solver=memo), draws, carried=carried, bar=bar), job=job))
    if path:
        is_small = sum(a.nbytes for a in held_in(job.data)) <= LARGEST_SAVED_DATA
        results.save(path, est._record, conclusions(est), data=is_small)  # with every witness, for later points
    return est


def _measured(settings: dict[str, Any], est: Estimate) -> Measured:
    excess = np.array([est.estimate]) if est.exhaustive else est._record.draws.excess
    return Measured(settings, excess, {bound.name: bound.value for bound in est.bounds}, coverage(est))


def _warnings(settings: dict[str, Any], est: Estimate) -> list[str]:
    where = ", ".join(f"{name} = {value}" for name, value in settings.items())
    return [f"At {where}: {text}" for text in (*alarms(est._record, est.bounds), *est.diagnostics)]


def _notes(swept: list[str], classes: list[FunctionClass], last: Estimate) -> list[str]:
    """What these settings can and cannot change."""
    notes = []
    if "targets" in swept or ("c" in swept and "c" not in last.function_class._settings()):
        couplings = dict.fromkeys(part.heads for cls in classes for part in parts(cls) if isinstance(part, Projection))
        notes += [*(HELD_FIXED[coupling] for coupling in couplings), NO_TRANSFER]
    if len({len(getattr(innermost(cls), "widths", ())) for cls in classes}) > 1:
        notes += descriptions.level_in_depth(last.function_class)
    if {"width", "widths", "depth"} & set(swept):
        notes += descriptions.notes(last.function_class, last._record.job.data) + descriptions.depth_notes(last.plan)
    return notes


def _design(function_class: FunctionClass) -> str:
    """The kind of a class, and the kinds of its parts."""
    held = ", ".join(
        ("" if name == "base" else f"{name}=") + _design(part) for name, part in inner(function_class).items()
    )
    return type(function_class).__name__ + (f"({held})" if held else "")


def _title(classes: list[FunctionClass]) -> str:
    all_alike = len(set(map(repr, classes))) == 1
    return repr(classes[0]) if all_alike else "; ".join(dict.fromkeys(map(_design, classes)))


def _frame(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Where a bound does not apply, it is neither proved nor refuted."""
    frame = pd.DataFrame(rows)
    for column in frame.columns[frame.columns.str.match("proved:|refuted:")]:
        frame[column] = frame[column].eq(True)
    return frame


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if name in SUMMARY or ":" in name:
            raise InputError(f"over has the setting {name!r}, whose name a column of results needs; rename it.")


def sweep(
    make: Make,
    x: Any,
    over: Mapping[str, Any],
    *,
    draws: int = 256,
    seed: int = 0,
    confidence: float = 0.95,
    effort: float = 1.0,
    bounds: Mapping[str, BoundFunction] | None = None,
    out: Location | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Estimate at every combination of the values in ``over``, with the same signs, and fit growth exponents.

    Args:
        make: A class whose settings are varied by name, "depth", "width" and "c" included; or a function
            ``make(**settings)`` that gives any class.
        x: The data, the name of a ``synthetic`` family, or a ``Distribution``. With that, each draw has a sample of
            its own, so the interval for an exponent covers the choice of the sample too.
        over: The values of each setting. "n", "d" and "T" take the first rows, features and tokens of the data, or
            size the family. A setting with one value is held fixed.
        draws: How many sign vectors to draw at each point.
        seed: Decides the signs, the starting points and a synthetic family's data.
        confidence: The level at which the limits of all the points hold together.
        effort: A multiple of the default search's work.
        bounds: Your own bounds by name, as for ``estimate``.
        out: A folder for the CSV, the JSON and the figures. The same call resumes from what it finds there,
            and replaces no file of yours.
        progress: Called with the points done and the total.

    Returns:
        One row for each point. ``attrs["growth"]`` has the exponents, and ``attrs["notes"]`` what to keep in mind.
        A sweep of ``Local`` over r alone has ``attrs["fixed_point"]``, with an estimate and limits.

    Example:
        ```python
        frame = rc.sweep(rc.Linear(), "spherical", {"n": [64, 256, 1024]})
        frame.attrs["growth"][0]["exponent"]  # about -0.5
        ```
    """
    values, points = grid(over)
    _check_names(values)
    level_of_each = 1 - (1 - check_share("confidence", confidence, 0.95)) / len(points)
    given = x
    if not isinstance(x, str | Distribution):
        x = with_rank("x", x, "(n, d)", sparse=True) if is_sparse(x) else packed(x)
    seed = check_count("seed", seed, 0)
    cases = Cases(make, x, points, seed)
    memo = Memo(choose_solver("auto", effort))

    swept = [name for name in values if len(values[name]) > 1]
    check: bool | str = "independent" if len({size_of(cls)[0] for cls in cases.classes}) > 1 else True  # depths differ
    relay, solved = Relay(points, swept), dict[int, Any]()
    with point_files(out, len(points)) as paths, progress_bar("points", shown=progress is None) as bar:
        for i in sorted(range(len(points)), key=lambda i: size_of(cases.classes[i])):
            cls, data = cases.at(i)
            if hasattr(given, "iloc") and given.ndim == 2:
                cls = with_columns(cls, given.iloc[: len(data), : data.shape[1]])
            asked = Job(cls, data, seed=seed, confidence=level_of_each, effort=effort, checking=check)

            def within(done: float, draws: int) -> None:
                bar(len(solved) + done / draws, len(points))

            job, total = planned(asked, draws, bounds)
            est = _estimate(job, total, memo, paths[i], relay.carried(points[i], job), within)
            relay.hand_on(points[i], est)
            solved[i] = (points[i] | _row(est), _measured(points[i], est), _warnings(points[i], est))
            if progress:
                progress(len(solved), len(points))

    rows, measured, warnings = zip(*(solved[i] for i in range(len(points))), strict=True)
    frame = _frame(rows)
    frame.attrs = {
        "over": swept,
        "title": _title(cases.classes),
        "confidence": confidence,
        "notes": [*chain.from_iterable(warnings), *_notes(swept, cases.classes, est)],
        "measure": est._record.job.measure,
        "searched": coverage(est).words,
        "growth": list(exponents(measured, swept, confidence, seed)),
    }
    local = est.function_class
    if swept == ["r"] and isinstance(local, Local) and is_one_curve(cases.classes, [point["r"] for point in points]):
        frame.attrs["fixed_point"] = fixed_point(
            frame, star_shaped=is_star_shaped(local._inner or local.base, est._record.job.data)
        )
    if out is not None:
        write(Path(out), as_files(frame))
    return frame
