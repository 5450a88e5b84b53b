"""The one loop: draw signs, search, evaluate in float64, a chunk of draws at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import jax
import numpy as np
from jax.experimental import multihost_utils

from radcomp.core.arrays import Weights, is_sparse, power_of_two
from radcomp.core.errors import InputError
from radcomp.core.sizes import check_memory
from radcomp.runs.blas import quiet_blas
from radcomp.runs.job import Job
from radcomp.runs.limits import meets_rtol
from radcomp.runs.pace import Pace, TimeIsUpError
from radcomp.runs.record import Draws, Record
from radcomp.runs.worker import worker_for
from radcomp.search.device.lanes import chunk_size, narrower, watched

Progress = Callable[[int, int], None]
MOST_HALVINGS = 12
"""The most times that a chunk is halved: enough to bring the largest chunk of a device down to one draw."""
GAUSSIAN_BYTES = 32
"""The memory for one normal number, which is made from several float64 temporaries. A sign takes one byte."""
FEWEST_BETWEEN_LOOKS = 32
LOOK_GROWTH = 0.25
"""``rtol`` is tested again after so many draws, or about this share more, so the tests cost little."""


def run(
    job: Job,
    total: int,
    earlier: Sequence[Draws] = (),
    *,
    fixed: bool = True,
    carried: Sequence[Weights] = (),
    chunk: int | None = None,
    keep: Callable[[Draws], None] | None = None,
    progress: Progress | None = None,
    bar: Callable[[float, int], None] | None = None,
    began: float | None = None,
) -> Record:
    """Continue from the ``earlier`` draws until there are ``total``, the job's ``rtol`` is met, or its time is up.

    Each finished chunk is handed to ``keep``. Each of the ``carried`` has weights for every draw, from a class
    that may lie inside this one. ``bar`` also hears of parts of a chunk. The time counts from when the run ``began``.
    """
    worker = None
    draw_bytes = job.size * (GAUSSIAN_BYTES if job.gaussian else 1) + _sparse_bytes(job)
    parts = list(earlier)
    done = sum(map(len, parts))
    halvings = 0
    if has_other_hosts():
        multihost_utils.assert_equal(
            np.array([done, total, job.size]), "The hosts disagree on the job or its progress."
        )
        if job.time_budget is not None:
            raise InputError("the hosts of a job would disagree on when the time is up; give draws, not time_budget.")
    pace = Pace(job.time_budget, began, bar, done, total)
    stops = _looks(total) if job.rtol else [total]
    for stop in stops:
        while done < stop:
            try:
                with narrower(halvings), quiet_blas(job), watched(pace.watch):
                    worker = worker or worker_for(job, carried, total, earlier)
                    chunk = min(chunk or chunk_size(draw_bytes, worker.draw_work), total)
                    numbers = np.arange(done, min(done + pace.draws(max(chunk >> halvings, 1)), stop))
                    pace.begin(len(numbers), worker.evaluations(numbers))
                    draws = worker.solve(numbers)
                    with suppress(TimeIsUpError), watched(pace.watch_extra):
                        draws = worker.rechecked(numbers, draws)
            except TimeIsUpError:
                return Record(job, Draws.joined(parts), fixed=False)
            except (MemoryError, jax.errors.JaxRuntimeError) as error:
                halvings = _after_failure(error, halvings, has_data=worker is not None)
                continue
            parts.append(draws)
            done += len(draws)
            pace.end()
            if keep:
                keep(draws)
            witness_bytes = sum(array[0].nbytes for array in draws.weights.values())
            check_memory(f"keeping {stop:,} witnesses", 2 * witness_bytes * stop, "use fewer draws")
            if progress:
                progress(done, total)
        parts = [Draws.joined(parts)]
        record = Record(job, parts[0], fixed and not job.rtol and job.time_budget is None)
        if job.rtol and done == stop and meets_rtol(record):
            break
    return record


def has_other_hosts() -> bool:
    """Unlike ``jax.process_count``, this does not start JAX in a process that works alone."""
    return jax.distributed.is_initialized() and jax.process_count() > 1


def _sparse_bytes(job: Job) -> int:
    """A draw's weights are dense, and can be far larger than sparse data. A few copies of them are held at once."""
    return 32 * job.data.shape[1] * math.prod(job.shape[1:]) if is_sparse(job.data) else 0


def _after_failure(error: Exception, halvings: int, *, has_data: bool) -> int:
    """How often to halve the chunk now. One host cannot do so alone, as all must run the same programs."""
    out_of_memory = (
        isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    )
    if not out_of_memory or has_other_hosts():
        raise error
    if halvings == MOST_HALVINGS:
        what = (
            "even one draw at a time runs out of memory" if has_data else "the data does not fit in the device's memory"
        )
        raise InputError(f"{what}; use fewer rows or a smaller class.") from error
    return halvings + 1


def _looks(total: int) -> Iterator[int]:
    """The numbers of draws at which ``rtol`` is tested, about a quarter apart. They do not depend on the chunks."""
    draws = FEWEST_BETWEEN_LOOKS
    while draws < total:
        yield draws
        draws += max(FEWEST_BETWEEN_LOOKS, power_of_two(draws * LOOK_GROWTH, total))
    yield total
