"""The one loop: draw signs, search, evaluate in float64, a chunk of draws at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import jax
import numpy as np
from jax.experimental import multihost_utils

from radcomp.classes.base import searchable
from radcomp.core.arrays import Array, power_of_two
from radcomp.core.errors import InputError
from radcomp.core.search import Batch, Symptom
from radcomp.core.signs import start_keys
from radcomp.core.sizes import check_memory
from radcomp.runs.job import Job
from radcomp.runs.limits import meets_rtol
from radcomp.runs.record import Draws, Record
from radcomp.solvers.choice import choose_solver
from radcomp.solvers.evaluate import Evaluator
from radcomp.solvers.lanes import chunk_size, narrower
from radcomp.solvers.random import compiled_cipher

Progress = Callable[[int, int], None]
MOST_HALVINGS = 12
"""Enough to bring the largest chunk of a device down to one draw."""
RESOLUTION = 1e-6
"""Outputs that differ from f₀'s by less than this share are lost in its rounding, so no ceiling is trusted."""
GAUSSIAN_BYTES = 32
"""The memory for one normal number, which is made from several float64 temporaries. A sign takes one byte."""
FEWEST_BETWEEN_LOOKS = 32
LOOK_GROWTH = 0.25
"""``rtol`` is tested again after so many draws, or about this share more, so the tests cost little."""


class Worker:
    """A job with the work that all its draws share already done."""

    def __init__(self, job: Job) -> None:
        function_class = searchable(job.function_class)
        x = job.data
        scaled = function_class.scaled(x)
        self.job = job
        self.factors, self.unit = scaled.factors, scaled.unit
        self.evaluate = Evaluator(function_class.forward(x))
        self.baseline = function_class.baseline(x)
        offset = np.abs(self.baseline).max()
        self.resolvable = offset == 0 or not 0 < np.max(function_class.output_bounds(x)) < RESOLUTION * offset
        self.member = function_class.member(x)
        self.search = choose_solver(job.solver, job.effort).prepare(scaled.function_class, scaled.x)

    def _signed(self, signs: Array, keys: Array) -> Draws:
        """The suprema for these signs, without the absolute value."""
        found = self.search.run(Batch(signs, keys))
        weights = {name: array * self.factors.get(name, 1.0) for name, array in found.weights.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.evaluate(weights, signs)
        finite = np.isfinite(values)
        symptoms = found.symptoms.copy()
        symptoms[~finite, Symptom.NON_FINITE] = 1

        # A draw whose search failed, or did worse than f₀, falls back on f₀.
        baselines = np.zeros(len(signs))
        if np.any(self.baseline):
            baselines = (signs * self.baseline).reshape(len(signs), -1).mean(1)
        failed = ~finite | (values < baselines)
        values = np.where(failed, baselines, values)
        for name, array in weights.items():
            array[failed] = self.member.get(name, 0)

        certified = np.isfinite(found.gaps) & finite & self.resolvable
        ceilings = np.full(len(signs), np.inf)
        ceilings[certified] = values[certified] + found.gaps[certified] * self.unit / self.job.size
        return Draws(values, baselines, ceilings, symptoms, weights, self.search.name)

    def solve(self, numbers: Array) -> Draws:
        """The finished draws with these ``numbers``."""
        job = self.job
        signs = job.signs(numbers, compiled_cipher)
        keys = start_keys(job.seed, numbers)
        draws = self._signed(signs, keys)
        if job.absolute and not job.function_class.symmetric:
            both = Draws.joined([draws, self._signed(-signs, keys)])
            side = both.values.reshape(2, -1).argmax(0)
            better = both.taken(np.arange(len(draws)) + len(draws) * side)
            ceilings = both.ceilings.reshape(2, -1).max(0)
            draws = replace(better, baselines=np.zeros(len(draws)), ceilings=ceilings)
        return draws


def run(
    job: Job,
    total: int,
    earlier: Sequence[Draws] = (),
    *,
    fixed: bool = True,
    chunk: int | None = None,
    keep: Callable[[Draws], None] | None = None,
    progress: Progress | None = None,
) -> Record:
    """Continue from the ``earlier`` draws until there are ``total``, or until the job's ``rtol`` is met.

    Each finished chunk is handed to ``keep``.
    """
    worker = Worker(job)
    bytes_per_sign = GAUSSIAN_BYTES if job.gaussian else 1
    chunk = min(chunk or chunk_size(job.size * bytes_per_sign), total)
    parts = list(earlier)
    done = sum(map(len, parts))
    halvings = 0
    if jax.process_count() > 1:
        multihost_utils.assert_equal(
            np.array([done, total, job.size]), "The hosts disagree on the job or its progress."
        )
    stops = _looks(total) if job.rtol else [total]
    for stop in stops:
        while done < stop:
            end = min(done + max(chunk >> halvings, 1), stop)
            try:
                with narrower(halvings):
                    draws = worker.solve(np.arange(done, end))
            except (MemoryError, jax.errors.JaxRuntimeError) as error:
                halvings = _after_failure(error, halvings)
                continue
            parts.append(draws)
            done += len(draws)
            if keep:
                keep(draws)
            witness_bytes = sum(array[0].nbytes for array in draws.weights.values())
            check_memory(f"keeping {stop:,} witnesses", 2 * witness_bytes * stop, "use fewer draws")
            if progress:
                progress(done, total)
        parts = [Draws.joined(parts)]
        record = Record(job, parts[0], fixed and not job.rtol)
        if job.rtol and done == stop and meets_rtol(record):
            break
    return record


def _after_failure(error: Exception, halvings: int) -> int:
    """How often to halve the chunk now. One host cannot do so alone, as all must run the same programs."""
    out_of_memory = (
        isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    )
    if not out_of_memory or jax.process_count() > 1:
        raise error
    if halvings == MOST_HALVINGS:
        raise InputError("even one draw at a time runs out of memory; use fewer rows or a smaller class.") from error
    return halvings + 1


def _looks(total: int) -> Iterator[int]:
    """The numbers of draws at which ``rtol`` is tested, about a quarter apart. They do not depend on the chunks."""
    draws = FEWEST_BETWEEN_LOOKS
    while draws < total:
        yield draws
        draws += max(FEWEST_BETWEEN_LOOKS, power_of_two(draws * LOOK_GROWTH, total))
    yield total
