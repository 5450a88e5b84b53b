"""A run that keeps each finished chunk beside its result file, and resumes from them."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from radcomp.arrays import Array
from radcomp.errors import InputError
from radcomp.estimation.job import Draws, Job
from radcomp.estimation.result import Estimate
from radcomp.storage import archive, results

CHUNK = "radcomp chunk"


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

    @property
    def folder(self) -> Path:
        return self.path.with_name(f"{self.path.name}.parts")

    @property
    def done(self) -> int:
        return sum(map(len, self.parts))

    def _own(self, path: Path, kind: str, force: bool) -> results.Stored | None:
        """What ``path`` holds of this very job. Anything else is an error, unless it may be replaced."""
        if not path.exists():
            return None
        with contextlib.suppress(InputError):
            stored = results.read(path, kind)
            if stored.header.get("planned_draws") == self.total and stored.is_of(self.job):
                return stored
        if force:
            return None
        raise InputError(
            f"{path.parent if kind == CHUNK else path} exists already, and is not from this data and these settings; "
            "choose another name, or remove it (the command replaces it with --force)."
        )

    def keep(self, draws: Draws) -> None:
        """The first chunk also says which job the folder belongs to."""
        if self.writes:
            arrays: dict[str, Array] = results.draws_to_arrays(draws)
            header = {} if self.parts else results.describe(self.job, arrays) | {"planned_draws": self.total}
            self.folder.mkdir(exist_ok=True)
            archive.write(self.folder / f"{self.done}.npz", CHUNK, 1, header | {"solver": draws.solver}, arrays)
        self.parts.append(draws)

    def _finished(self, stored: results.Stored) -> Estimate:
        """The stored result. The file is written again only if the caller now wants it to hold something else."""
        est, old = replace(stored.estimate, _job=self.job), stored.estimate._job
        if (old.x is not None, old.claims) != (self.data, self.job.claims):
            self.save(est)
        if self._own(self.folder / "0.npz", CHUNK, force=True):
            self.clear()
        return est

    def _recover(self, partial: results.Stored | None, force: bool) -> None:
        """Collect the draws of an earlier run of this job. A damaged chunk is simply solved again."""
        if first := self._own(self.folder / "0.npz", CHUNK, force):
            self.parts.append(first.estimate._draws)
            with contextlib.suppress(InputError, FileNotFoundError):
                while True:
                    with archive.reading(self.folder / f"{self.done}.npz", CHUNK, 1) as (header, arrays):
                        self.parts.append(results.draws_from_arrays(arrays, header["solver"]))
        else:
            self.clear()
        if partial and partial.estimate.draws > self.done:
            self.keep(partial.estimate._draws.taken(slice(self.done, None)))

    def clear(self) -> None:
        """Remove the chunks, the first of them first so that no half-cleared folder is resumed."""
        if self.writes and self.folder.is_dir():
            chunks = [path for path in self.folder.glob("*.npz") if path.stem.isdigit()]
            for path in [*sorted(chunks), *self.folder.glob(".*.tmp")]:
                path.unlink()
            with contextlib.suppress(OSError):
                self.folder.rmdir()

    def save(self, est: Estimate, *, unfinished: bool = False) -> None:
        if self.writes:
            extra = {"planned_draws": self.total, "unfinished": unfinished, "reading": self.reading or {}}
            results.save(est, self.path, data=self.data, extra=extra)

    def run(self, *, force: bool = False, notice: Callable[[str], None] = lambda _: None, **options: Any) -> Estimate:
        """Finish the job. On Ctrl-C, the draws so far are saved as a valid result before the interrupt goes on."""
        from radcomp.estimation.driver import run

        archive.check_destination(self.path)
        stored = self._own(self.path, results.FORMAT, force)
        partial = stored if stored and stored.header["unfinished"] else None
        if stored and not (partial or force):
            notice(f"{self.path} already holds this result.")
            return self._finished(stored)
        self._recover(partial, force)
        if self.parts:
            notice(f"Resuming after {self.done} draws.")
        try:
            est = run(self.job, self.total, list(self.parts), keep=self.keep, **options)
        except KeyboardInterrupt:
            if self.parts and self.job.source != "enumerated":  # a part of an enumeration is no random sample
                with _undisturbed():
                    self.save(Estimate(self.job, Draws.joined(self.parts), False), unfinished=True)
                notice(f"Saved the first {self.done} draws to {self.path}; the same command resumes.")
            raise
        self.save(est)
        self.clear()
        return est
