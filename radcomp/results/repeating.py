"""A hash-only file has no witness, so its draws are checked, or brought back, by solving them again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from radcomp.checker.witnesses import ROUNDING, RTOL
from radcomp.classes.base import FunctionClass, check_class, with_innermost
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.core.progress import progress_bar
from radcomp.data.convert import as_labels
from radcomp.data.distribution import Distribution
from radcomp.models.learner import Learner
from radcomp.models.stored import STORED, code_in, without_code
from radcomp.runs.job import Job
from radcomp.runs.record import Draws, Record
from radcomp.storage import classes
from radcomp.storage.hash_only import HashOnly
from radcomp.storage.results import MismatchError

SEARCH_RTOL = 0.01
"""How closely a search must repeat a value that is not exact, as it may end elsewhere on another machine."""
NAME_IT = "Name the class that was measured, with --model FILE.py:NAME or model=."


class UnrepeatableError(InputError):
    """Something that the draws depend on is neither in the file nor given."""


def _class_of(stored: HashOnly, data: Any, model: FunctionClass | None, labels: Any) -> FunctionClass:
    """The ``model`` if it is the whole class. Else the file's settings, with the ``labels`` and around the model."""
    described, nest = stored.outline.described, stored.outline.nest
    code = None if model is None else code_in(model)
    if isinstance(code, Learner):
        columns = described["settings"].get("columns")
        return replace(code, _columns=columns and tuple(map(tuple, columns)))
    if model is not None and (code is None or model._kind == described["kind"] or nest[-1] != code._kind):
        return model
    if code is None and nest[-1] in STORED:
        raise UnrepeatableError(f"{stored.path} holds no code, so its draws cannot be repeated. {NAME_IT}")
    arrays: dict[str, Array] = {}
    if labels is not None:
        arrays = {name: as_labels(labels) for name in stored.outline.digests if name.endswith("/labels")}
    if code is not None and code._is_black_box:
        classes.encode(without_code(code, code._check(data)), arrays, "class" + "/base" * (len(nest) - 1))
    missing = dict.fromkeys(
        name.rstrip("/0123456789").rpartition("/")[2] for name in stored.outline.digests.keys() - arrays
    )
    if missing:
        raise UnrepeatableError(
            f"{stored.path} holds only a digest of the class's {' and '.join(sorted(missing))}, so its draws cannot "
            f"be repeated. {NAME_IT}"
        )
    built = classes.decode(described, arrays)
    return built if code is None else with_innermost(built, code)


def job_of(stored: HashOnly, data: Any, model: FunctionClass | None, labels: Any = None) -> Job:
    """The file's job, from what the caller gives. Each part is checked against its digest."""
    stored.needs(data)
    if model is not None:
        check_class(model)
    if stored.header["signs"] or stored.header["own_solver"]:
        raise UnrepeatableError(
            f"{stored.path} does not hold the caller's own {'signs' if stored.header['signs'] else 'solver'}, so its "
            "draws cannot be repeated. Run the estimate again, and compare the two."
        )
    rows = data._drawn(stored.record.job.seed, 0) if isinstance(data, Distribution) else data
    job = stored.job_on(data, _class_of(stored, rows, model, labels))
    function_class, x = job.function_class, job.data
    stored.check_holds(x)
    if not stored.outline.fits(without_code(function_class, x), stored.key(x)):
        raise MismatchError(
            f"the class differs from the one in {stored.path}, in its settings, its labels or other arrays, or what "
            "it computes; give the very same one."
        )
    return job


def differences(kept: Draws, again: Draws, numbers: Array) -> Iterator[str]:
    """Where the draws with these ``numbers`` came out otherwise when they were solved ``again``."""
    size = np.abs(again.excess)
    rounding = RTOL * np.abs(again.values) + ROUNDING * np.abs(again.values).max()
    allowed = rounding + np.where(kept.exact, 0, SEARCH_RTOL * np.maximum(size, size.mean()))
    for name, old, new in (("value", kept.values, again.values), ("baseline", kept.baselines, again.baselines)):
        for i in np.flatnonzero(~(np.abs(old - new) <= allowed)):
            yield f"{name} {numbers[i]}: the file has {old[i]}, but repeating the draw gives {new[i]}."
    for i in np.flatnonzero(kept.exact & ~again.exact):
        yield f"value {numbers[i]}: the file says that it is exact, but repeating the draw does not show that."


def repeated(job: Job, numbers: Array) -> Draws:
    from radcomp.runs.worker import worker_for

    return worker_for(job).solve(numbers)


def check_repeats(stored: HashOnly, draws: Draws) -> None:
    """Refuse a run's first ``draws`` unless they give the values that the file keeps."""
    numbers = stored.numbers[stored.numbers < len(draws)]
    for text in differences(stored.record.draws.taken(slice(len(numbers))), draws.taken(numbers), numbers):
        raise MismatchError(f"{stored.path} is of another model, search or release ({text}) Save the run anew.")


def whole_record(stored: HashOnly, data: Any, model: FunctionClass | None) -> Record:
    """The file's run, with every draw solved again."""
    from radcomp.runs.driver import run

    job = job_of(stored, data, model)
    with progress_bar("draws") as bar:
        draws = run(replace(job, rtol=None), stored.header["draws"], bar=bar).draws
    check_repeats(stored, draws)
    return replace(stored.record, job=job, draws=draws)
