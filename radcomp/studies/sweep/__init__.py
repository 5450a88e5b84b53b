"""How the complexity grows with a setting: one estimate for each point of a grid."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radcomp.adapters.pytrees import packed
from radcomp.classes.base import FunctionClass
from radcomp.classes.projection import Projection
from radcomp.classes.settings import inner
from radcomp.classes.transformer import pinned
from radcomp.core.errors import InputError, check_count, check_share
from radcomp.results import descriptions
from radcomp.results.bracket import alarms
from radcomp.results.request import BoundFunction, planned
from radcomp.results.result import Estimate
from radcomp.results.resuming import is_run_of
from radcomp.runs.driver import run
from radcomp.runs.job import Job
from radcomp.solvers.choice import choose_solver
from radcomp.solvers.memo import Memo
from radcomp.storage import results
from radcomp.storage.archive import Location, sole_writer
from radcomp.studies.sweep.growth import Point, exponents
from radcomp.studies.sweep.points import Make, class_at, data_at, grid
from radcomp.studies.sweep.table import write

SUMMARY = ("mean", "stderr", "lower", "upper", "draws", "exact", "estimate", "estimate_stderr")
HELD_FIXED = {
    "separate": "With separate heads each target keeps its own bound Λ as c grows, so the total budget grows with c.",
    "shared": "With a shared head, one vector of norm at most Λ serves all the targets.",
    "joint": "Joint heads fall as 1/√c only because one Λ is split among more targets: each can fit less.",
}
NO_TRANSFER = "The data and norms are held fixed. The signs are random, so no such sweep can detect negative transfer."


def _couplings(function_class: FunctionClass) -> Iterator[str]:
    if isinstance(function_class, Projection):
        yield function_class.heads
    for wrapped in inner(function_class).values():
        yield from _couplings(wrapped)


def _row(est: Estimate) -> dict[str, Any]:
    row = {name: getattr(est, name) for name in SUMMARY}
    for bound in est.bounds:
        row |= {
            f"bound:{bound.name}": bound.value,
            f"proved:{bound.name}": bound.proved,
            f"refuted:{bound.name}": bound.refuted,
        }
    return row


def _estimate(job: Job, draws: int, memo: Memo, path: Path | None) -> Estimate:
    """The point from its file if an earlier run finished it, and otherwise by search."""
    if path and path.exists():
        stored = results.read(path)
        if not is_run_of(stored, job) or len(stored.record.draws) != draws:
            raise InputError(f"{path.parents[1]} holds a sweep with other data or settings; choose another folder.")
        return Estimate(replace(stored.record, job=job))
    est = Estimate(replace(run(replace(job, solver=memo), draws), job=job))
    if path:
        est.save(path, data=job.x.nbytes <= 2**20)
    return est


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
        x: The data, or the name of a ``synthetic`` family.
        over: The values of each setting. "n", "d" and "T" take the first rows, features and tokens of the data, or
            size the family. A setting with one value is held fixed.
        confidence: The level at which the limits of all the points hold together.
        out: A folder for the CSV, the JSON and the figures. The same call resumes from what it finds there.
        progress: Called with the points done and the total.

    Returns:
        One row for each point. ``attrs["growth"]`` has the exponents, and ``attrs["notes"]`` what to keep in mind.
    """
    values, points = grid(over)
    if clash := [name for name in values if name in SUMMARY or ":" in name]:
        raise InputError(f"over has the setting {clash[0]!r}, whose name a column of results needs; rename it.")
    each = 1 - (1 - check_share("confidence", confidence, 0.95)) / len(points)
    x, seed = x if isinstance(x, str) else packed(x), check_count("seed", seed, 0)
    classes, most_rows = [class_at(make, settings) for settings in points], max(values.get("n", [None]))

    def whole(i: int) -> Any:
        return data_at(x, points[i], most_rows, classes[i].takes_tokens or "T" in values, seed)

    # A default [CLS] token would follow each point's R, and so change the class along the sweep.
    radius = max(
        float(np.linalg.norm(data, axis=-1).max()) if cls.takes_tokens else 0.0
        for i, cls in enumerate(classes)
        for data in [whole(i)]
    )
    folder = None if out is None else Path(out)
    if folder:
        (folder / "points").mkdir(parents=True, exist_ok=True)
    memo, rows, kept, notes = Memo(choose_solver("auto", effort)), [], [], []
    with sole_writer(folder / "points") if folder else nullcontext():
        for i, settings in enumerate(points):
            data, first = whole(i), slice(settings.get("n"))
            function_class = pinned(classes[i], radius, data.shape[-1]).take(first)
            asked = Job(function_class, data[first], seed=seed, confidence=each, effort=effort)
            job, total = planned(asked, draws, bounds)
            est = _estimate(job, total, memo, folder and folder / "points" / f"{i:04}.npz")
            rows.append(settings | _row(est))
            excess = np.array([est.estimate]) if est.exhaustive else est.record.draws.excess
            kept.append(Point(settings, excess, {bound.name: bound.value for bound in est.bounds}))
            where = ", ".join(f"{name} = {value}" for name, value in settings.items())
            notes += [f"At {where}: {text}" for text in (*alarms(est.record, est.bounds), *est.diagnostics)]
            if progress:
                progress(i + 1, len(points))

    swept = [name for name in values if len(values[name]) > 1]
    if {"c", "targets"} & set(swept):
        couplings = dict.fromkeys(coupling for cls in classes for coupling in _couplings(cls))
        notes += [*(HELD_FIXED[coupling] for coupling in couplings), NO_TRANSFER]
    if {"width", "widths", "depth"} & set(swept):
        notes += descriptions.notes(est.function_class, est.x)
    frame = pd.DataFrame(rows)
    for column in frame.columns[frame.columns.str.match("proved:|refuted:")]:
        frame[column] = frame[column].eq(True)
    frame.attrs = {
        "over": swept,
        "title": repr(classes[0]) if len(set(map(repr, classes))) == 1 else type(classes[0]).__name__,
        "confidence": confidence,
        "notes": notes,
        "growth": list(exponents(kept, swept, confidence, seed)),
    }
    if folder:
        write(frame, folder)
    return frame
