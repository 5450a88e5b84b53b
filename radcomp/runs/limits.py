"""Which confidence limits are valid for a run, and their values. See the manual's page on statistics."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from radcomp.bounds import Bounds, applicable, simulated_limit
from radcomp.bounds.simulation import Simulation, of_sums
from radcomp.classes.base import FunctionClass, innermost
from radcomp.classes.fnn import FNN
from radcomp.classes.linear import signed_sums
from radcomp.core.arrays import Array, is_wide, l2_norm, row_norms
from radcomp.runs.job import Job
from radcomp.runs.record import Record
from radcomp.stats.intervals import lower_limit, running_upper_limit, upper_margin
from radcomp.stats.signs import Stream

CHEAP_DRAWS = 16
"""Draws of the control variate alone, for each draw that is solved."""
CHEAP_SHARE = 0.2
"""The control variate's share of the probability of a miss."""
OPEN_ENDED = 16
"""The number of draws for which a running limit is tuned, if none was fixed at first."""
ROUNDING = 1e-12
"""The share of f₀'s correlation that may be rounding, and so must not count as complexity."""
CLEAR_OF_NOISE = 1e6
"""The mean of an enumeration is taken as it is when it exceeds that rounding by this factor."""


def _sum_norms(job: Job, x: Array, count: int, *, fresh: bool) -> Array:
    """‖Σ εᵢxᵢ‖/n, for the job's own first draws or for fresh ones."""
    if job.given is not None and not fresh:
        return row_norms(signed_sums(job.given[:count], x)) / job.size
    return of_sums(row_norms, job.seed, count, Stream.CONTROL if fresh else Stream.SIGNS, x) / job.size


def _linear_floor(net: FunctionClass) -> float:
    """A factor a such that every supremum of Σ εᵢf(xᵢ) is at least a·‖Σ εᵢxᵢ‖.

    As t = relu(t) − relu(−t), one of two opposite neurons has half the correlation of a linear function.
    """
    return net._scale / 2 if isinstance(net, FNN) and net._plain else 0.0


def least(job: Job) -> float:
    """The least that an excess can be, and so the complexity: 0, except for an offset whose f₀ is not 0."""
    return job.function_class._floor(job.data, job.sample.radius if job.distribution else None)


def _widened(job: Job, limit: float, side: int) -> float:
    """A lower (−1) or an upper (1) limit, which now allows for the tolerance of the class's exact values."""
    tolerance = job.function_class._tolerance
    return limit + side * tolerance * (limit - 2 * least(job)) if tolerance and math.isfinite(limit) else limit


def _betting(record: Record, *, closed: bool) -> float:
    """The mean of an enumeration, or a betting limit with a linear control variate where the class has one.

    The variate's mean is simulated, unless it may be bounded in ``closed`` form and that bound is close.
    """
    job, draws = record.job, record.draws
    mean = float(draws.values.mean())
    delta = 1 - job.confidence
    noise = ROUNDING * float(np.abs(draws.baselines).max())
    if (start := least(job)) == -math.inf:
        return start
    if job.source == "enumerated":
        return _widened(job, mean if mean > CLEAR_OF_NOISE * noise else max(mean - noise, start), -1)
    excess = np.maximum(draws.excess - start - noise, 0)
    floor = _linear_floor(job.function_class)
    if not floor or job.gaussian or job.distribution:
        return _widened(job, start + lower_limit(excess, delta), -1)
    x = np.asarray(np.linalg.qr(job.data.T, "r")).T if is_wide(job.data) else job.data
    rest = np.maximum(excess - floor * _sum_norms(job, x, len(draws), fresh=False), 0)
    if closed and (known := job.sample.spectrum.close_mean()) is not None:
        return min(lower_limit(rest, delta) + floor * known / job.size, mean)
    cheap = _sum_norms(job, x, CHEAP_DRAWS * len(draws), fresh=True)
    limit = lower_limit(rest, (1 - CHEAP_SHARE) * delta) + floor * lower_limit(cheap, CHEAP_SHARE * delta)
    return min(limit, mean)


LOWER_METHODS: dict[str, Callable[[Record], float]] = {
    "betting-1": partial(_betting, closed=False),
    "betting-2": partial(_betting, closed=True),
}
"""Files name the method behind their lower limit, so none may change or go: a better one gets a new name."""
LOWER_METHOD = "betting-2"


def lower(record: Record) -> float:
    """The lower confidence limit, by the method that new results use."""
    return LOWER_METHODS[LOWER_METHOD](record)


def _largest_output(job: Job) -> float:
    """A bound on |f| for every row that the job's distribution can give."""
    return job.function_class._largest_output(job.sample.radius, job.data)


def _spread(job: Job) -> float:
    """σ, such that a draw's supremum is sub-Gaussian with that scale."""
    if job.distribution:
        return _largest_output(job) * math.sqrt((1 + job.gaussian) / len(job.data))
    sizes = job.function_class._output_bounds(job.data)
    if job.absolute:
        sizes = sizes + np.abs(job.function_class._baseline(job.data))
    return l2_norm(np.broadcast_to(sizes, job.shape)) / job.size if np.isfinite(sizes).all() else math.inf


def _by_range(job: Job, ceilings: Array, delta: float) -> float:
    """For a class that may change with its sample: a lower limit on how far the suprema stay below their largest."""
    if job.gaussian or not math.isfinite(largest := _largest_output(job)):
        return math.inf
    return max(largest - lower_limit(np.maximum(largest - ceilings, 0), delta), least(job))


def by_ceilings(record: Record, delta: float, *, running: bool = True) -> float:
    """An upper limit by bounded differences, which needs a ceiling on every supremum.

    Where the number of draws was not fixed, it is a ``running`` limit, or else a union over all such numbers.
    """
    return _widened(record.job, _by_ceilings(record, delta, running), 1)


def _by_ceilings(record: Record, delta: float, running: bool) -> float:
    job, draws = record.job, record.draws
    if not np.isfinite(draws.ceilings).all():
        return math.inf
    if job.source == "enumerated":
        return max(float(draws.ceilings.mean()), least(job))
    if job.distribution and not job.function_class._is_rowwise:
        return _by_range(job, draws.ceilings, delta)
    if not math.isfinite(spread := _spread(job)):
        return math.inf
    excess = draws.ceilings - draws.baselines
    if running and not record.fixed:
        return max(running_upper_limit(excess, spread, delta, record.first or OPEN_ENDED), least(job))
    return max(float(excess.mean()), least(job)) + upper_margin(spread, len(draws), delta, fixed=record.fixed)


def _with_simulation(record: Record, *, running: bool, rounds: bool = False) -> float:
    """The ceilings get what the simulation leaves of δ. An enumeration stays free of sampling error."""
    job = record.job
    if job.source == "enumerated" or (job.absolute and not job.function_class._symmetric):
        return by_ceilings(record, 1 - job.confidence, running=running)
    simulation = Simulation(
        job.seed, 1 - job.confidence, len(record.draws), record.fixed, running * (record.first or 0), rounds
    )
    simulated = simulated_limit(job.function_class, job.sample, simulation)
    return min(simulated, by_ceilings(record, simulation.left, running=running))


UPPER_METHODS: dict[str, Callable[[Record], float]] = {
    "ceilings-1": lambda record: by_ceilings(record, 1 - record.job.confidence, running=False),
    "simulation-1": partial(_with_simulation, running=False),
    "simulation-2": partial(_with_simulation, running=True),
    "simulation-3": partial(_with_simulation, running=True, rounds=True),
}
"""The upper limits that files name. None may go, but one may come to give less as the proved bounds in it tighten."""
UPPER_METHOD = "simulation-3"


def upper_end(record: Record, bounds: Bounds, method: str = UPPER_METHOD) -> float:
    """The least proved bound or upper limit. Over all sign vectors, the mean of exact suprema is the complexity."""
    limit = UPPER_METHODS[method](record)
    is_exact = record.job.source == "enumerated" and record.draws.exact.all()
    return limit if is_exact else min(bounds.least_proved.value, limit)


def built_in_bounds(job: Job) -> Bounds:
    """The job's built-in bounds. They cover the absolute value too, for a symmetric class or from a model's graph."""
    cls = job.function_class
    if job.absolute and not (cls._symmetric or cls._is_black_box):
        return Bounds()
    if not math.isfinite(job.sample.radius) and job.distribution:
        return Bounds()
    bounds = applicable(cls, job.sample)
    if not job.stored_bounds or job.distribution or innermost(cls)._graph(job.data):
        return bounds
    names = {bound.name for bound in bounds}
    return Bounds((*bounds, *(bound for bound in job.stored_bounds if bound.name not in names)))


def meets_rtol(record: Record) -> bool:
    """Whether the lower limit is within ``rtol`` of the estimate. An estimate of 0 may be chance, unless proved."""
    estimate = float(record.draws.excess.mean())
    if estimate > 0 or least(record.job):
        return estimate - lower(record) <= (record.job.rtol or math.inf) * abs(estimate)
    return upper_end(record, built_in_bounds(record.job)) == 0
