"""Exact maxima of Z(ε) = Σ εᵢ relu(v·xᵢ) over ‖v‖ ≤ 1, in float64. The problem is NP-hard in general."""

from collections.abc import Callable
from functools import partial

import numpy as np

from radcomp.core.arrays import Array, row_norms
from radcomp.core.balls import EUCLIDEAN
from radcomp.core.search import Batch, Maxima, Search

TOLERANCE = 1e-12
MET = 1e-10
"""A value this close to its ceiling is exact, as the rest is the rounding of the least-squares solver."""
Maximiser = Callable[[Array], tuple[Array, Array, Array]]
"""From signs (draws, n) to the best v, its value, and a ceiling on the maximum."""


def _plane(x: Array) -> Array | None:
    """Two orthonormal (or zero) rows that span all of ``x``, if there are such."""
    basis, residual = [], x
    for _ in range(2):
        longest = residual[row_norms(residual).argmax()]
        basis.append(EUCLIDEAN.align(longest, 1) * (np.linalg.norm(longest) > TOLERANCE))
        for _ in range(2):  # twice, for nearly parallel rows
            residual = residual - np.outer(residual @ basis[-1], basis[-1])
    return np.array(basis) if row_norms(residual).max() <= TOLERANCE else None


def _is_orthogonal(x: Array) -> bool:
    gram = x @ x.T
    return bool(np.abs(gram - np.diag(gram.diagonal())).max() <= TOLERANCE / len(x))


def _orthogonal(x: Array, signs: Array) -> tuple[Array, Array, Array]:
    total = np.maximum(signs, 0) @ x
    values = row_norms(total)
    return EUCLIDEAN.align(total, 1), values, values


def _planar(x: Array, basis: Array) -> Maximiser:
    """As v turns, points switch on and off at 2n angles. Between two of those, the objective is linear in v."""
    points = x @ basis[0] + 1j * (x @ basis[1])
    on, off = ((np.angle(points) + turn) % (2 * np.pi) for turn in (-np.pi / 2, np.pi / 2))
    order = np.argsort(np.concatenate([on, off]))
    angles, changes = np.concatenate([on, off])[order], np.concatenate([points, -points])[order]
    half = np.diff(angles, append=angles[0] + 2 * np.pi) / 2
    middle, cos, sin, initial = np.exp(1j * (angles + half)), np.cos(half), np.sin(half), points * (off < on)

    def maximise(signs: Array) -> tuple[Array, Array, Array]:
        sums = np.cumsum(signs[:, order % len(x)] * changes, axis=1) + (signs * initial).sum(1, keepdims=True)
        sums *= middle.conj()  # each arc's signed sum, seen from the middle of the arc
        size = np.abs(sums)
        values = np.where(sums.real >= size * cos, size, sums.real * cos + np.abs(sums.imag) * sin)
        arc, draws = values.argmax(1), np.arange(len(signs))
        v = middle[arc] * np.exp(1j * np.clip(np.angle(sums[draws, arc]), -half[arc], half[arc]))
        v *= values[draws, arc] > 0
        best = np.maximum(values[draws, arc], 0)
        return np.stack([v.real, v.imag], 1) @ basis, best, best

    return maximise


def _subsets_of_one(x: Array, signs: Array) -> tuple[Array, float, float]:
    """Z is the largest distance from a subset sum of the positive points to the zonotope of the negative ones.

    Any point of the zonotope bounds a distance from above, so a few cheap steps rule out most subsets.
    """
    from scipy.optimize import lsq_linear

    plus, minus = (np.maximum(side, 0)[side > 0, None] * x[side > 0] for side in (signs, -signs))
    if not len(plus) or not minus.any():
        minus = np.zeros((1, x.shape[1]))
    sums = (np.arange(2 ** len(plus))[:, None] >> np.arange(len(plus)) & 1) @ plus
    gram, pulls, shares = minus @ minus.T, sums @ minus.T, np.zeros((len(sums), len(minus)))
    for k in [k for k in range(len(minus)) if gram[k, k] > 0] * 3:
        shares[:, k] = np.clip(shares[:, k] + (pulls[:, k] - shares @ gram[k]) / gram[k, k], 0, 1)
    ceilings, best, value, ceiling = row_norms(sums - shares @ minus), np.zeros(x.shape[1]), 0.0, 0.0
    for subset in np.argsort(-ceilings):
        if ceilings[subset] <= value + TOLERANCE:
            break
        nearest = lsq_linear(minus.T, sums[subset], (0, 1), "bvls", tol=1e-14, max_iter=200).x
        gap = sums[subset] - np.clip(nearest, 0, 1) @ minus
        v, ceiling = EUCLIDEAN.align(gap, 1), max(ceiling, float(np.linalg.norm(gap)))
        if (attained := float(signs @ np.maximum(x @ v, 0))) > value:
            best, value = v, attained
    return best, value, value if ceiling <= value + MET else ceiling


def _subsets(x: Array) -> Maximiser:
    basis = np.linalg.svd(x, full_matrices=False)[2]

    def maximise(signs: Array) -> tuple[Array, Array, Array]:
        v, values, ceilings = map(np.array, zip(*map(partial(_subsets_of_one, x @ basis.T), signs), strict=True))
        return v @ basis, values, ceilings

    return maximise


def _method(x: Array, most_rows: int) -> tuple[str, Maximiser] | None:
    glance = x[:: max(len(x) // 16, 1)]  # most data is ruled out by a few rows
    if _plane(glance) is not None and (basis := _plane(x)) is not None:
        return "exact sweep of the plane", _planar(x, basis)
    if len(x) <= x.shape[1] and _is_orthogonal(glance) and _is_orthogonal(x):
        return "closed form for orthogonal rows", partial(_orthogonal, x)
    return ("exact enumeration of active sets", _subsets(x)) if len(x) <= most_rows else None


def exact_neuron(x: Array, one_sided: bool, most_rows: int) -> Search | None:
    """An exact search for rows of norm at most 1, if they have rank ≤ 2, are orthogonal, or are few."""
    if not (method := _method(x, most_rows)):
        return None
    name, maximise = method
    step = max(2**18 // len(x), 1)

    def side(signs: Array) -> list[Array]:
        parts = [maximise(signs[i : i + step].astype(np.float64)) for i in range(0, len(signs), step)]
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    def run(batch: Batch) -> Maxima:
        v, values, ceilings = side(batch.signs)
        sign = np.ones(len(v))
        if not one_sided:
            other_v, other_values, other_ceilings = side(-batch.signs)
            sign[other_values > values] = -1
            v, values = np.where(sign[:, None] < 0, other_v, v), np.maximum(values, other_values)
            ceilings = np.maximum(ceilings, other_ceilings)
        return Maxima.certified({"v": v, "sign": sign}, values, ceilings)

    return Search(name, run)
