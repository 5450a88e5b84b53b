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


class Worker:
    """A job with the work that all its draws share already done."""

    def __init__(self, job: Job) -> None:
        function_class = searchable(job.function_class)
        scaled = function_class.scaled(job.x)
        self.job, self.factors, self.unit = job, scaled.factors, scaled.unit
        self.evaluate, self.baseline = Evaluator(function_class.forward(job.x)), function_class.baseline(job.x)
        # Outputs that differ from f₀'s by less than its rounding say nothing about the supremum.
        offset = np.abs(self.baseline).max()
        self.resolvable = not (offset and 0 < np.max(function_class.output_bounds(job.x)) < 1e-6 * offset)
        self.member = function_class.member(job.x)
        self.search = choose_solver(job.solver, job.effort).prepare(scaled.function_class, scaled.x)

    def _signed(self, signs: Array, keys: Array) -> Draws:
        found = self.search.run(Batch(signs, keys))
        weights = {name: array * self.factors.get(name, 1.0) for name, array in found.weights.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.evaluate(weights, signs)
        baselines = np.zeros(len(signs))
        if np.any(self.baseline):
            baselines = (signs * self.baseline).reshape(len(signs), -1).mean(1)
        failed, symptoms = ~np.isfinite(values) | (values < baselines), found.symptoms.copy()
        symptoms[~np.isfinite(values), Symptom.NON_FINITE] = 1
        for name, array in weights.items():
            array[failed] = self.member.get(name, 0)
        certified = np.isfinite(found.gaps) & np.isfinite(values) & self.resolvable
        values, ceilings = np.where(failed, baselines, values), np.full(len(signs), np.inf)
        ceilings[certified] = values[certified] + found.gaps[certified] * self.unit / self.job.size
        return Draws(values, baselines, ceilings, symptoms, weights, self.search.name)

    def solve(self, numbers: Array) -> Draws:
        job = self.job
        signs, keys = job.signs(numbers, compiled_cipher), start_keys(job.seed, numbers)
        draws = self._signed(signs, keys)
        if job.absolute and not job.function_class.symmetric:
            both = Draws.joined([draws, self._signed(-signs, keys)])
            better = np.arange(len(draws)) + len(draws) * both.values.reshape(2, -1).argmax(0)
            ceilings = both.ceilings.reshape(2, -1).max(0)
            draws = replace(both.taken(better), baselines=np.zeros(len(draws)), ceilings=ceilings)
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
    parts, worker = list(earlier), Worker(job)
    bytes_per_sign = 32 if job.gaussian else 1  # a normal number is made from several float64 temporaries
    chunk = min(chunk or chunk_size(job.size * bytes_per_sign), total)
    done, halvings = sum(map(len, parts)), 0
    if jax.process_count() > 1:
        multihost_utils.assert_equal(
            np.array([done, total, job.size]), "The hosts disagree on the job or its progress."
        )
    for stop in _looks(total) if job.rtol else [total]:
        while done < stop:
            try:
                with narrower(halvings):
                    draws = worker.solve(np.arange(done, min(done + max(chunk >> halvings, 1), stop)))
            except (MemoryError, jax.errors.JaxRuntimeError) as error:
                halvings = _after_failure(error, halvings)
                continue
            parts.append(draws)
            done += len(draws)
            if keep:
                keep(draws)
            size = sum(array[0].nbytes for array in draws.weights.values())
            check_memory(f"keeping {stop:,} witnesses", 2 * size * stop, "use fewer draws")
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
    draws = 32
    while draws < total:
        yield draws
        draws += max(32, power_of_two(draws / 4, total))
    yield total
