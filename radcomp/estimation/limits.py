"""Which confidence limits are valid for a job, and their values. See docs/statistics.md."""

import math

import numpy as np

from radcomp.arrays import Array, l2_norm, row_norms
from radcomp.classes.linear import signed_sums
from radcomp.estimation.job import Draws, Job
from radcomp.intervals import lower_limit, upper_margin
from radcomp.signs import Stream, rademacher

CHEAP_DRAWS = 16
"""Draws of the control variate alone, for each draw that is solved."""
CHEAP_SHARE = 0.2
"""Their share of the probability of a miss."""


def _sum_norms(job: Job, count: int, *, fresh: bool) -> Array:
    """‖Σ εᵢxᵢ‖/n, for the job's own first draws or for fresh ones."""
    norms = []
    for numbers in np.array_split(np.arange(count), min(count, 1 + count * job.size // 2**25)):
        signs = rademacher(job.seed, numbers, job.shape, stream=Stream.CONTROL) if fresh else job.signs(numbers)
        norms.append(row_norms(signed_sums(signs, job.x)) / job.size)
    return np.concatenate(norms)


def lower(job: Job, draws: Draws) -> float:
    """Where values are small differences on top of a large baseline, their rounding must not count as complexity."""
    mean, delta, noise = float(draws.values.mean()), 1 - job.confidence, 1e-12 * float(np.abs(draws.baselines).max())
    if job.source == "enumerated":
        return mean if mean > 1e6 * noise else max(mean - noise, 0.0)
    excess, floor = np.maximum(draws.values - draws.baselines - noise, 0), job.function_class.linear_floor()
    if not floor or job.gaussian:
        return lower_limit(excess, delta)
    rest = np.maximum(excess - floor * _sum_norms(job, len(draws), fresh=False), 0)
    cheap = _sum_norms(job, CHEAP_DRAWS * len(draws), fresh=True)
    limit = lower_limit(rest, (1 - CHEAP_SHARE) * delta) + floor * lower_limit(cheap, CHEAP_SHARE * delta)
    return min(limit, mean)


def upper(job: Job, draws: Draws, *, fixed: bool) -> float:
    """An upper limit needs every supremum to be exact."""
    if not draws.exact.all():
        return math.inf
    if job.source == "enumerated":
        return max(float(draws.values.mean()), 0.0)
    sizes = job.function_class.output_bounds(job.x)
    if job.absolute:
        sizes = sizes + np.abs(job.function_class.baseline(job.x))
    if not np.isfinite(sizes).all():
        return math.inf
    spread = l2_norm(np.broadcast_to(sizes, job.shape)) / job.size
    margin = upper_margin(spread, len(draws), 1 - job.confidence, fixed=fixed)
    return max(float((draws.values - draws.baselines).mean()), 0.0) + margin
