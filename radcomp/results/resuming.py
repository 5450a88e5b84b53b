"""A run that keeps each finished chunk beside its result file, and resumes from them."""

import contextlib
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from radcomp.checker.witnesses import are_draws_of
from radcomp.core.errors import InputError
from radcomp.models.learner import Learner
from radcomp.models.model import Model
from radcomp.models.stored import code_in, without_code
from radcomp.results import repeating
from radcomp.results.result import Estimate, save
from radcomp.runs.driver import has_other_hosts, run
from radcomp.runs.job import Job
from radcomp.runs.limits import meets_rtol
from radcomp.runs.record import Draws, Record
from radcomp.runs.worker import worker_for
from radcomp.storage import archive, results, schema
from radcomp.storage.chunks import ChunkFolder
from radcomp.storage.hash_only import HashOnly, read_either

REFITS = 4
"""How many of the stored draws are solved again, to notice a change in the user's code where no witness shows it."""


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Ignore further interrupts, which launchers and people often send in pairs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _refits_alike(stored: results.Stored, job: Job) -> bool:
    """Whether a learner gives the stored values again: for a few draws, or for all if fingerprints cannot help."""
    draws = stored.record.draws
    classes = (stored.record.job.function_class, without_code(job.function_class, job.data))
    is_known = all(getattr(each, "fingerprint", "") for each in classes)
    numbers = np.arange(len(draws))[: REFITS if is_known else None]
    return np.allclose(worker_for(job).solve(numbers).values, draws.values[numbers], rtol=1e-9, atol=0)


def is_run_of(stored: results.Stored, job: Job) -> bool:
    """Whether a file holds draws of ``job``. The user's code is not stored, so it is tried on those draws."""
    if not stored.is_of(job):
        return False
    code = code_in(job.function_class)
    if code is None and not job.distribution:
        return True
    return are_draws_of(job, stored.record.draws) and (not isinstance(code, Learner) or _refits_alike(stored, job))


@dataclass(frozen=True)
class Destination:
    """The path of a result file, with the options that only the command has for it."""

    path: Path
    data: bool = True
    """Whether the file holds the data, and not only its hash."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The flags that turned a file into the data."""
    force: bool = False
    notice: Callable[[str], None] = lambda _: None
    notices: Sequence[dict[str, Any]] = ()
    """What the reader of that file left out or guessed, as plain JSON objects."""

    def __fspath__(self) -> str:
        return str(self.path)


class _TakenError(InputError):
    """Another run has put its file where this one's was to go."""


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever ``path`` is written or replaced."""
    with contextlib.suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


class ResumableRun:
    def __init__(self, out: Destination, job: Job, total: int) -> None:
        self.out = out
        self.job = job
        self.total = total
        self.chunks = ChunkFolder(out.path.with_name(f"{out.path.name}.parts"), job, total, out.notices, not out.data)
        self.writes = not has_other_hosts() or jax.process_index() == 0  # all hosts read, and one writes
        self.parts: list[Draws] = []
        self.found: tuple[int, ...] | None = None

    @property
    def done(self) -> int:
        return sum(map(len, self.parts))

    def _refuse_unless_forced(self, path: Path) -> None:
        if not self.out.force:
            raise InputError(
                f"{path} exists already, and is not from this data and these settings; choose another name, or "
                "remove it (the command replaces it with --force)."
            )

    def _is_own(self, stored: results.Stored | HashOnly) -> bool:
        if stored.header["planned_draws"] != self.total:
            return False
        return stored.is_of(self.job) if isinstance(stored, HashOnly) else is_run_of(stored, self.job)

    def _own_result(self) -> results.Stored | HashOnly | None:
        """What the result file holds of this very job. Anything else is an error, unless it may be replaced."""
        path, stored = self.out.path, None
        if not (path.exists() and path.stat().st_size):
            return None
        with contextlib.suppress(InputError):
            found = read_either(path)
            stored = found if self._is_own(found) else None
        if stored is None:
            self._refuse_unless_forced(path)
        elif isinstance(stored, HashOnly) and self.out.data and not self.out.force:
            raise InputError(
                f"{path} is hash-only, and this run would put the data in it; choose another name (for the command, "
                "add --hash-only, or --force to replace it)."
            )
        return stored

    def _has_own_chunks(self) -> bool:
        first = next(self.chunks.read(), None)
        if first and not first.draws.weights:
            return first.run == self.chunks.name(0) and self._repeats(first.draws)
        with contextlib.suppress(InputError, FileNotFoundError):
            return self._is_own(results.read(self.chunks.file(0), schema.CHUNK))
        return False

    def _repeats(self, draws: Draws) -> bool:
        """Whether the user's code, if there is any, gives the first of these draws again."""
        if code_in(self.job.function_class) is None and not self.job.distribution:
            return True
        numbers = np.arange(len(draws))[:REFITS]
        return not any(repeating.differences(draws.taken(numbers), repeating.repeated(self.job, numbers), numbers))

    def _continues(self, draws: Draws, name: str | None, first: int) -> bool:
        """Whether these are this run's draws from ``first`` on. Where no name settles that, the witnesses do."""
        if first + len(draws) > self.total:
            return False
        if not draws.weights:
            return not self.out.data and name == self.chunks.name(first)
        code = code_in(self.job.function_class)
        if name is None or isinstance(code, Model):
            return are_draws_of(self.job, draws, first)
        has_code = code or self.job.distribution
        return name == self.chunks.name(first) and (not has_code or are_draws_of(self.job, draws, first))

    def _keep(self, draws: Draws) -> None:
        if self.writes:
            self.chunks.write(self.done, draws)
        self.parts.append(draws)

    def _clear(self) -> None:
        if self.writes:
            self.chunks.clear()

    def _check_untouched(self) -> None:
        """Without locks, another run may have written the file since this one looked."""
        if _stamp(self.out.path) not in (self.found, None):
            raise _TakenError

    def _save(self, est: Estimate, *, unfinished: bool = False) -> None:
        if not self.writes:
            return
        path = self.out.path
        extra: dict[str, Any] = {"planned_draws": self.total, "reading": self.out.reading, "notices": self.out.notices}
        extra |= {"unfinished": unfinished} | ({"run": self.chunks.name(0)} if self.out.data else {})
        try:
            self._check_untouched()
            save(est, path, self._check_untouched, data=self.out.data, **extra)
        except _TakenError:
            spare = path.with_stem(f"{path.stem[: archive.NAME_KEPT]}-{uuid.uuid4().hex[:8]}")
            save(est, spare, data=self.out.data, **extra)
            raise InputError(
                f"{path} was written by something else during this run, and is left alone. This run's result is in "
                f"{spare}; give each run its own file."
            ) from None
        if self.out.data:
            self.out.notice(f"{path} holds all the data; for a file to commit or share, add --hash-only.")

    def _finished(self, stored: results.Stored | HashOnly, options: dict[str, Any]) -> Estimate:
        """The stored result. The file is written again only if the caller now wants it to hold something else."""
        if isinstance(stored, HashOnly):
            self.out.notice("It keeps only a few of the draws, so they are all solved again.")
            est = Estimate(run(replace(self.job, time_budget=None), self.total, **options))
            repeating.check_repeats(stored, est._record.draws)
            is_as_wanted = True
        else:
            est = Estimate(replace(stored.record, job=self.job))
            is_as_wanted = self.out.data and stored.record.job.x is not None
        if not is_as_wanted or stored.record.job.claims != self.job.claims:
            self._save(est)
        if self._has_own_chunks():
            self._clear()
        return est

    def _recover(self, partial: results.Stored | HashOnly | None) -> None:
        """Collect the draws of an earlier run of this job. From a damaged or foreign chunk on, all is solved again."""
        if self._has_own_chunks():
            for draws, name in self.chunks.read():
                if not self._continues(draws, name, self.done):
                    break
                self.parts.append(draws)
        else:
            if self.chunks.file(0).exists():
                self._refuse_unless_forced(self.chunks.path)
            self._clear()
        is_longer = isinstance(partial, results.Stored) and len(partial.record.draws) > self.done
        if partial and is_longer and self._continues(partial.record.draws, partial.header["run"], 0):
            self._keep(partial.record.draws.taken(slice(self.done, None)))
        if not self.out.data:
            self.parts = [replace(part, weights={}) for part in self.parts]

    def run(self, **options: Any) -> Estimate:
        """Finish the job. On Ctrl-C, the draws so far are saved as a valid result before the interrupt goes on."""
        archive.check_destination(self.out.path)
        self.chunks.check()
        with archive.sole_writer(self.out.path) if self.writes else contextlib.nullcontext():
            self.found = _stamp(self.out.path)
            stored = self._own_result()
            partial = stored if stored and stored.header["unfinished"] else None
            if stored and not (partial or self.out.force):
                self.out.notice(f"{self.out.path} already holds this result.")
                return self._finished(stored, options)
            self._recover(partial)
            if self.parts:
                self.out.notice(f"Resuming after {self.done} draws.")
            return self._solve_the_rest(options)

    def _solve_the_rest(self, options: dict[str, Any]) -> Estimate:
        try:
            est = Estimate(run(self.job, self.total, list(self.parts), keep=self._keep, **options))
        except KeyboardInterrupt:
            if self.parts and self.job.source != "enumerated":  # a part of an enumeration is no random sample
                with _undisturbed():
                    self._save(Estimate(Record(self.job, Draws.joined(self.parts), fixed=False)), unfinished=True)
                self.out.notice(f"Saved the first {self.done} draws to {self.out.path}; the same command resumes.")
            raise
        if (
            est.draws < self.total
            and self.job.time_budget is not None
            and not (self.job.rtol and meets_rtol(est._record))
        ):
            self._save(est, unfinished=True)
            self.out.notice(f"The time was up after {est.draws} draws; the same command resumes.")
            return est
        self._save(est)
        self._clear()
        return est
