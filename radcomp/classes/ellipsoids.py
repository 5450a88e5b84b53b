"""The supremum of Σ εᵢf(xᵢ) over a Hilbert ball and a bound on the outputs: two ellipsoids, solved by duality.

An offset puts a price on the square of the outputs in place of their bound, and is solved alike.

A bound on the outputs makes a weak direction of the data count as much as a strong one, so rounding in the spectrum
can change the answer wholly. Each draw therefore gets an interval that holds its supremum whatever the rounding, and is
exact only where that interval closes. The manual's page of proofs derives the intervals.
"""

import math

import numpy as np

from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear, signed_sums
from radcomp.core.arrays import EPSILON, Array, row_norms
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct
from radcomp.stats.intervals import bisected

NAME = "dual of two ellipsoids"
BISECTIONS = 80
LARGEST_LOGIT = 200.0
"""The multiplier between the two constraints is sought on a logistic scale, this far to each side."""
CLOSED = 1e-7
"""An interval that is narrower than this share of its value counts as a point. Its ends allow for the worst case."""
RELIABLE = 1e-2
"""A witness uses a direction only if rounding is at most this share of it."""
UNEVEN = 1e4
"""Columns whose lengths differ by more need Jacobi's method, which finds each singular value to its own precision."""


def _solved(projections: Array, lengths: Array) -> tuple[Array, Array]:
    """For each row p of ``projections``, maximise Σ pⱼlⱼwⱼ over ‖w‖ ≤ 1 and ‖l·w‖ ≤ 1, for the ``lengths`` l.

    Every mixture of the two constraints is one ellipsoid that holds both, and the best mixture is exact.

    Returns:
        A feasible w, and a ceiling.
    """
    sums = projections * lengths
    low, high = np.full((2, len(sums), 1), [[[-LARGEST_LOGIT]], [[LARGEST_LOGIT]]])
    for _ in range(BISECTIONS):
        logit = (low + high) / 2
        w = sums / (1 / (1 + np.exp(logit)) + lengths**2 / (1 + np.exp(-logit)))
        sizes = np.stack([row_norms(w), row_norms(w * lengths)])[..., None]
        low, high = np.where(sizes[1] > sizes[0], [logit, high], [low, logit])
    return w / np.where(sizes.any(0), sizes.max(0), 1), np.sqrt((w * sums).sum(1))


def _priced(projections: Array, lengths: Array) -> tuple[Array, Array]:
    """As ``_solved``, for Σ pⱼlⱼwⱼ − ‖l·w‖² over ‖w‖ ≤ 1. Every multiplier of that constraint gives a ceiling."""
    sums = projections * lengths
    low, high = np.full((2, len(sums), 1), [[[-LARGEST_LOGIT]], [[LARGEST_LOGIT]]])
    _, log = bisected(lambda log: row_norms(sums / (lengths**2 + np.exp(log)))[:, None] > 2, low, high, BISECTIONS)
    w = sums / (lengths**2 + np.exp(log)) / 2
    return w / np.maximum(row_norms(w), 1)[:, None], (w * sums).sum(1) / 2 + np.exp(log[:, 0]) * sums.any(1)


def _settled(name: str, witnesses: Array, values: Array, floors: Array, ceilings: Array, unit: float) -> Maxima:
    """Each supremum lies between its floor and its ceiling. Where they differ, the witness is shrunk to its floor."""
    is_exact = ceilings - floors <= CLOSED * values
    shares = np.where(is_exact, 1, np.maximum(floors, 0) / np.where(values > 0, values, 1))
    ceilings = np.where(is_exact, values, ceilings + (values - floors))  # a ceiling moves with the evaluated value
    return Maxima.certified({name: witnesses * shares[:, None]}, unit * shares * values, unit * ceilings)


def _svd(x: Array) -> tuple[Array, Array, Array]:
    columns = row_norms(x.T)
    if columns.max() <= UNEVEN * columns.min(where=columns > 0, initial=np.inf):
        return np.linalg.svd(x, full_matrices=False)
    from scipy.linalg.lapack import dgejsv

    is_tall = len(x) >= x.shape[1]
    lengths, left, right, scales, *_ = dgejsv(x if is_tall else x.T, joba=2, jobr=0)
    left, right = (left, right) if is_tall else (right, left)
    return left, lengths * scales[0] / scales[1], right.T


def _of_linear(x: Array, bound: float, radius: float, is_offset: bool) -> list[Reduction]:
    """The reduction for x ↦ w·x with ‖w‖ ≤ ``bound``. Its weights are ``w``."""
    left, lengths, right = _svd(x)
    # How far each column can lie from that of the factors, in units in which both balls have radius 1.
    errors = row_norms((x - left * lengths @ right).T) + (len(lengths) + 1) * EPSILON * (lengths @ np.abs(right))
    errors, lengths = errors * bound / radius, lengths * bound / radius
    outside = np.abs(1 - (right**2).sum(0)) + len(x) * EPSILON if len(x) < x.shape[1] else 0
    largest_entries = np.sqrt(np.minimum(2 / (1 + lengths**2) @ right**2 + outside, 1))
    drift = float(errors @ largest_entries)
    used = np.where(np.abs(right) @ errors <= RELIABLE * lengths, lengths, 0)

    def run(batch: Batch) -> Maxima:
        projections, most = signed_sums(batch.signs, left), row_norms(batch.signs.astype(np.float64))
        solved = _priced if is_offset else _solved
        ceilings, coordinates = solved(projections, lengths)[1], solved(projections, used)[0]
        w, values = coordinates @ right, (coordinates * used * projections).sum(1)
        error, size = 2 * np.abs(w) @ errors, row_norms(coordinates * used)  # for the factors, and for evaluating
        if is_offset:
            moved = drift * np.maximum(most / 2, 1) / (1 - drift) if drift < 1 else np.inf
            values, ceilings = values - size**2, np.minimum(ceilings + moved * (most + moved), most**2 / 4)
            floors = values - error * (most + error)
        else:
            ceilings = np.minimum((ceilings + drift * most) / (1 - drift), most) if drift < 1 else most
            floors = (values - error * most) / np.maximum(size + error, 1)
        return _settled("w", bound * w, values, floors, ceilings, radius)

    return direct(NAME, run)


def _of_kernel(kernel: Kernel, x: Array, radius: float, is_offset: bool) -> list[Reduction]:
    """The reduction for a kernel's ball. Its weights are ``alpha``."""
    variances, directions, noise = kernel._spectrum(x)
    scale = kernel.bound / radius
    longest = scale * np.sqrt(np.maximum(variances, 0) + noise)
    # Past a known rank there is only rounding, which turns the range by a small angle (Davis and Kahan's theorem).
    rank = kernel._largest_rank(x)
    is_clear = rank < len(x) and variances[-rank] > 2 * noise
    angle = noise / (variances[-rank] - noise) if is_clear else 1.0
    roots = np.sqrt(np.where(RELIABLE * variances > noise, variances, 0))

    def run(batch: Batch) -> Maxima:
        projections, most = signed_sums(batch.signs, directions), row_norms(batch.signs.astype(np.float64))
        solved, farthest = (_priced, most / 2) if is_offset else (_solved, 1)
        coordinates = solved(projections, scale * roots)[0]
        outputs, alpha = coordinates * scale * roots, coordinates / np.where(roots > 0, roots, np.inf)
        values, size = (outputs * projections).sum(1), row_norms(alpha)
        error = scale * noise * size
        norms = np.maximum(np.hypot(row_norms(coordinates), math.sqrt(noise) * size), 1)
        if is_offset:
            values = values - row_norms(outputs) ** 2
            floors = (values - error * (most + error)) / norms
        else:
            floors = (values - error * most) / np.maximum(row_norms(outputs) + error, norms)
        ceilings = np.minimum(solved(projections, longest)[1], most**2 / 4 if is_offset else most)
        if is_clear:
            ceilings = np.minimum(
                ceilings, solved(projections[:, -rank:], longest[-rank:])[1] + angle * most * farthest
            )
        return _settled("alpha", kernel.bound * alpha @ directions.T, values, floors, ceilings, radius)

    return direct(NAME, run)


def in_ellipsoids(base: Kernel | Linear, x: Array, radius: float, *, is_offset: bool = False) -> list[Reduction]:
    """The reduction for outputs of length at most ``radius`` > 0; or, for an offset, for the price 1/``radius``."""
    if isinstance(base, Kernel):
        return _of_kernel(base, x, radius, is_offset)
    return _of_linear(x, base.bound, radius, is_offset)
