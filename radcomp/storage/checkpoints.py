"""A run that keeps each finished chunk beside its result file, and resumes from them."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from radcomp.classes import Model
from radcomp.errors import InputError
from radcomp.estimation.job import Job
from radcomp.estimation.record import Draws, Record
from radcomp.estimation.result import Estimate, save
from radcomp.storage import archive, results, schema
from radcomp.storage.chunks import ChunkFolder
from radcomp.storage.witnesses import are_draws_of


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


def is_run_of(stored: results.Stored, job: Job) -> bool:
    """Whether a file holds draws of ``job``. A model's code is not stored, so it is tried on the witnesses."""
    if not stored.is_of(job):
        return False
    return not isinstance(job.function_class, Model) or are_draws_of(job, stored.record.draws)


@dataclass
class Checkpoint:
    path: Path
    job: Job
    total: int
    data: bool = True
    reading: dict[str, Any] | None = None
    writes: bool = True
    """In a job on several hosts, all read and one writes."""
    parts: list[Draws] = field(default_factory=list)

    @cached_property
    def chunks(self) -> ChunkFolder:
        return ChunkFolder(self.path.with_name(f"{self.path.name}.parts"), self.job, self.total)

    @property
    def done(self) -> int:
        return sum(map(len, self.parts))

    def _own(self, path: Path, form: schema.Format, force: bool) -> results.Stored | None:
        """What ``path`` holds of this very job. Anything else is an error, unless it may be replaced."""
        if not path.exists():
            return None
        with contextlib.suppress(InputError):
            stored = results.read(path, form)
            if stored.header["planned_draws"] == self.total and is_run_of(stored, self.job):
                return stored
        if force:
            return None
        raise InputError(
            f"{path.parent if form == schema.CHUNK else path} exists already, and is not from this data and these "
            "settings; choose another name, or remove it (the command replaces it with --force)."
        )

    def _continues(self, draws: Draws, name: str | None, first: int) -> bool:
        """Whether these are this run's draws from ``first`` on. Where no name settles that, the witnesses do."""
        if name not in (None, self.chunks.name(first)) or first + len(draws) > self.total:
            return False
        is_settled = name is not None and not isinstance(self.job.function_class, Model)
        return is_settled or are_draws_of(self.job, draws, first)

    def _keep(self, draws: Draws) -> None:
        if self.writes:
            self.chunks.write(self.done, draws)
        self.parts.append(draws)

    def _clear(self) -> None:
        if self.writes:
            self.chunks.clear()

    def _save(self, est: Estimate, *, unfinished: bool = False) -> None:
        if self.writes:
            extra = {"run": self.chunks.name(0), "planned_draws": self.total, "reading": self.reading or {}}
            save(est, self.path, data=self.data, unfinished=unfinished, **extra)

    def _finished(self, stored: results.Stored) -> Estimate:
        """The stored result. The file is written again only if the caller now wants it to hold something else."""
        est, old = Estimate(replace(stored.record, job=self.job)), stored.record.job
        if (old.x is not None, old.claims) != (self.data, self.job.claims):
            self._save(est)
        if self._own(self.chunks.file(0), schema.CHUNK, force=True):
            self._clear()
        return est

    def _recover(self, partial: results.Stored | None, force: bool) -> None:
        """Collect the draws of an earlier run of this job. From a damaged or foreign chunk on, all is solved again."""
        if self._own(self.chunks.file(0), schema.CHUNK, force):
            for draws, name in self.chunks.read():
                if not self._continues(draws, name, self.done):
                    break
                self.parts.append(draws)
        else:
            self._clear()
        if partial is None or len(partial.record.draws) <= self.done:
            return
        if self._continues(partial.record.draws, partial.header["run"], 0):
            self._keep(partial.record.draws.taken(slice(self.done, None)))

    def run(self, *, force: bool = False, notice: Callable[[str], None] = lambda _: None, **options: Any) -> Estimate:
        """Finish the job. On Ctrl-C, the draws so far are saved as a valid result before the interrupt goes on."""
        archive.check_destination(self.path)
        with archive.sole_writer(self.path) if self.writes else contextlib.nullcontext():
            stored = self._own(self.path, schema.RESULT, force)
            partial = stored if stored and stored.header["unfinished"] else None
            if stored and not (partial or force):
                notice(f"{self.path} already holds this result.")
                return self._finished(stored)
            self._recover(partial, force)
            if self.parts:
                notice(f"Resuming after {self.done} draws.")
            return self._solve_the_rest(notice, options)

    def _solve_the_rest(self, notice: Callable[[str], None], options: dict[str, Any]) -> Estimate:
        from radcomp.estimation.driver import run

        try:
            est = Estimate(run(self.job, self.total, list(self.parts), keep=self._keep, **options))
        except KeyboardInterrupt:
            if self.parts and self.job.source != "enumerated":  # a part of an enumeration is no random sample
                with _undisturbed():
                    self._save(Estimate(Record(self.job, Draws.joined(self.parts), fixed=False)), unfinished=True)
                notice(f"Saved the first {self.done} draws to {self.path}; the same command resumes.")
            raise
        self._save(est)
        self._clear()
        return est
