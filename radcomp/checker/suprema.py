"""The suprema that have a closed form, written out a second time in plain NumPy.

Each function gives the largest Σ signs · outputs over a class, for any real ``signs``, or None if it has no closed
form with these settings on this data.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from radcomp.checker.definitions import Held, head, kernel_matrix
from radcomp.checker.norms import ROUNDING, TWINS, norm
from radcomp.core.arrays import Array

FLAT = 1e-11
"""A cosine that counts as 0; and likewise a distance from a plane, relative to the longest row."""
CANCELLED = 2e-13
"""Below this share of the trace, a kernel's quadratic form is rounding."""
UNEVEN = 1e4
"""The ratio of the sizes of two columns past which the usual SVD loses digits of the smaller."""


def _dual_norm(array: Array, p: float) -> float:
    return norm(array, "Lp", math.inf if p == 1 else 1 / (1 - 1 / p), None)


def _in_the_plane(points: Array, signs: Array) -> float:
    """The best direction is where a point switches on or off, or along the signed sum of the points that are on."""
    angles = np.arctan2(points[:, 1], points[:, 0])
    order = np.argsort(angles)
    around = np.concatenate([angles[order] + 2 * np.pi * turn for turn in (-1, 0, 1)])
    totals = np.cumsum(np.vstack([np.zeros(2), np.tile((signs[:, None] * points)[order], (3, 1))]), axis=0)

    def active_sums(directions: Array) -> Array:
        first, last = (np.searchsorted(around, directions + side * np.pi / 2) for side in (-1, 1))
        return totals[last] - totals[first]

    switches = np.sort((np.concatenate([angles - np.pi / 2, angles + np.pi / 2]) + np.pi) % (2 * np.pi) - np.pi)
    between = active_sums(switches + np.diff(switches, append=switches[0] + 2 * np.pi) / 2)
    along = np.arctan2(between[:, 1], between[:, 0])
    directions = np.concatenate([switches, along, along - np.copysign(np.pi, along)])
    sums = active_sums(directions)
    return float(np.abs(sums[:, 0] * np.cos(directions) + sums[:, 1] * np.sin(directions)).max())


def _neuron(x: Array, signs: Array) -> float | None:
    """The largest |Σ εᵢ relu(v·xᵢ)| over ‖v‖ ≤ 1, for rows that lie in a plane or are orthogonal."""
    longest = np.linalg.norm(x, axis=1).max()
    if not longest:
        return 0.0
    unit = np.column_stack([x / longest, np.zeros(len(x))])
    lengths = np.linalg.norm(unit, axis=1)
    if len(x) <= x.shape[1] and (np.abs(np.triu(unit @ unit.T, 1)) <= FLAT * np.outer(lengths, lengths)).all():
        return longest * max(float(np.linalg.norm(np.maximum(side, 0) @ unit)) for side in (signs, -signs))
    plane = np.linalg.svd(unit, full_matrices=False)[2][:2]
    points = unit @ plane.T
    return longest * _in_the_plane(points, signs) if np.abs(unit - points @ plane).max() <= FLAT else None


def _times(factor: float, value: float | None) -> float | None:
    return None if value is None else factor * value


def _layers(net: Any) -> float:
    return math.prod(np.broadcast_to(net.weight_bound, len(net.widths)))


def _joined(cls: Any, x: Array) -> Array:
    """A free embedding acts as one more constant feature."""
    return np.column_stack([x, np.full(len(x), cls.embedding_bound)])


def _fixed_features(cls: Any, x: Array) -> Array | None:
    """The features on which the class is nothing but its linear head, if there are such."""
    if cls._kind == "linear":
        return x
    if cls._kind == "embedding" and cls.control is None:
        return _fixed_features(cls.base, _joined(cls, x))
    if cls._kind == "hypernetwork" and cls.requirements.ndim == 1 and cls.main is None:
        return _layers(cls.base) * np.linalg.norm(cls.requirements) * x
    return None


def _linear(cls: Any, signs: Array, x: Array) -> float | None:
    features = _fixed_features(cls, x)
    bound, (_, p, _) = head(cls)
    return None if features is None else bound * _dual_norm(signs @ features, p)


def _finite(cls: Any, signs: Array, x: Array) -> float:
    return float((signs @ x).max())


def _stumps(cls: Any, signs: Array, x: Array) -> float:
    """Each distinct value of a feature gathers its signs, and a threshold negates those up to some value."""
    gathered = (np.bincount(np.unique(column, return_inverse=True)[1], signs) for column in x.T)
    return max(float(np.abs(signs.sum() - 2 * np.cumsum(sums)).max()) for sums in gathered)


def _kernel(cls: Any, signs: Array, x: Array) -> float:
    gram = kernel_matrix(cls, x)
    square = float(signs @ gram @ signs)
    return cls.bound * math.sqrt(square) if square > CANCELLED * gram.trace() else 0.0


def _of_a_list(cls: Any, signs: Array, x: Array, r: float, c: float) -> float | None:
    """For a finite class or stumps, under a bound ``r`` on the mean square and at a price ``c`` for it."""
    if cls._kind == "local":
        return _of_a_list(cls.base, signs, x, cls.r, c)
    if cls._kind == "finite":
        return float((signs @ x - c * (x * x).sum(0))[(x * x).mean(0) <= r].max(initial=-np.inf))
    return _stumps(cls, signs, x) - c * len(x) if cls._kind == "stumps" else None


def _least(dual: Callable[[Array], Array]) -> float:
    """The minimum of a function of a column of logits that falls and then rises."""
    logits = np.linspace(-200, 200, 41)
    for _ in range(12):
        duals = dual(logits[:, None])
        logits = logits[duals.argmin()] + np.linspace(-1, 1, 41) * (logits[1] - logits[0])
    return float(duals.min())


def _offset(cls: Any, signs: Array, x: Array) -> float | None:
    """For a Hilbert ball, the least supremum over the multipliers of its constraint."""
    base = cls.base
    if not cls.c:
        return supremum(base, signs, x)
    if base._kind not in ("linear", "kernel") or getattr(base, "p", 2) != 2:
        return _of_a_list(base, signs, x, math.inf, cls.c)
    left, lengths = _spectrum(base, Held(x))
    squares, variances = (signs @ left) ** 2, (lengths * base.bound * cls.c) ** 2
    return _least(lambda t: np.exp(t[:, 0]) + (squares * variances / (variances + np.exp(t))).sum(1) / 4) / cls.c


def _local(cls: Any, signs: Array, x: Array) -> float | None:
    """Over mixtures of the two constraints, the least supremum. It is convex in the mixture."""
    base = cls.base
    if base._kind not in ("linear", "kernel") or getattr(base, "p", 2) != 2:
        return _of_a_list(base, signs, x, cls.r, 0.0)
    if not (cls.r and base.bound):
        return 0.0
    left, lengths = _spectrum(base, Held(x))
    squares, variances = (signs @ left * lengths) ** 2, lengths**2 * base.bound**2 / (len(x) * cls.r)
    least = _least(lambda t: (squares / (1 / (1 + np.exp(t)) + variances / (1 + np.exp(-t)))).sum(1))
    return base.bound * math.sqrt(least)


@functools.lru_cache(maxsize=1)
def _spectrum(cls: Any, data: Held) -> tuple[Array, Array]:
    """The left singular vectors and the singular values of the features. No direction is left out for being weak.

    A kernel's are rounded up, as far as its rank can reach.
    Those of a table come by Jacobi's method if the columns differ much in length.
    """
    from scipy import linalg

    x = data.x
    if cls._kind == "kernel":
        gram = kernel_matrix(cls, x)
        variances, left = linalg.eigh((gram + gram.T) / 2, overwrite_a=True, driver="evd")
        rank, noise = len(np.unique(x, axis=0)), ROUNDING * gram.trace()
        if cls.kernel == "polynomial":
            rank = min(rank, math.comb(x.shape[1] + (cls.offset > 0) + cls.degree - 1, cls.degree))
        kept = slice(-rank if variances[-rank] > 2 * noise else 0, None)
        return left[:, kept], np.sqrt(np.maximum(variances[kept], 0) + noise)
    columns = np.abs(x).max(0)
    if columns.max() <= UNEVEN * columns[columns > 0].min(initial=np.inf):
        return np.linalg.svd(x, full_matrices=False)[:2]
    is_wide = len(x) < x.shape[1]
    lengths, left, right, scales, *_ = linalg.lapack.dgejsv(x.T if is_wide else x, joba=2, jobr=0)
    return right if is_wide else left, lengths * scales[0] / scales[1]


def _fnn(cls: Any, signs: Array, x: Array) -> float | None:
    is_plain = (cls.norm, cls.activation, cls.bias) == ("frobenius", "relu", False)
    is_one_neuron = 1 in (len(cls.widths), x.shape[1], cls.widths[0])
    return _times(cls.head_bound * _layers(cls), _neuron(x, signs)) if is_plain and is_one_neuron else None


def _transformer(cls: Any, signs: Array, x: Array) -> float | None:
    """Where attention cannot move the pooled token, one neuron reads the mean token."""
    if cls.activation != "relu" or (cls.qk_bound and np.ptp(x, axis=1).any()):
        return None
    return _times(cls.head_bound * cls.output_bound * cls.value_bound, _neuron(x.mean(1), signs))


def _model(cls: Any, signs: Array, x: Array) -> float | None:
    """An affine model gains the dual norm of its slopes over its centres. Only its code can give those."""
    if chain := cls.code and cls.code._chain(x):
        return supremum(chain.built_in, signs.reshape(chain.built_in._sign_shape(x)), chain.features)
    affine = cls.code and cls.code._affine(x)
    if not affine:
        return None
    slopes, groups = affine.slopes(signs), [*cls.groups] or [""] * len(cls.paths)
    total = float(np.sum(signs * cls.code._baseline(x)))
    for i, path in enumerate(cls.paths):
        own = (
            [name for name, group in zip(cls.paths, groups, strict=True) if group == groups[i]] if groups[i] else [path]
        )
        if path == own[0] and path in slopes:
            array = np.hstack([slopes[name].ravel() for name in own]) if groups[i] else slopes[path]
            kind, *settings = cls.norms[i]
            if (dual := TWINS[kind].dual) is None:
                return None
            total += cls.radii[i] * float(dual(array, *settings))
    return total


def _embedding(cls: Any, signs: Array, x: Array) -> float | None:
    return supremum(cls.base, signs, _joined(cls, x)) if cls.control is None else None


def _projection(cls: Any, signs: Array, x: Array) -> float | None:
    base = cls.base
    if base._kind == "model":
        found = [_model(base, column.reshape(base.outputs), x) for column in signs.T]
        return None if None in found else sum(best or 0.0 for best in found)
    if base._kind == "kernel":
        each = [_kernel(base, column, x) for column in ([signs.sum(1)] if cls.heads == "shared" else signs.T)]
        return math.hypot(*each) if cls.heads == "joint" else sum(each)
    bound, (_, p, _) = head(base)
    features = _fixed_features(base, x) if base._kind == "linear" or cls.trunk == "shared" else None
    if features is not None:
        sums = signs.T @ features if features.ndim == 2 else np.einsum("nc,ncd->cd", signs, features)
        parts = {"separate": sums, "shared": [sums.sum(0)], "joint": [sums]}[cls.heads]
        return bound * sum(_dual_norm(part, p) for part in parts)
    if cls.trunk == "shared":
        return supremum(base, signs.sum(1), x) if cls.heads == "shared" else None
    if cls.heads == "shared" and base._kind != "transformer":  # whose W_C can take over the sign of a head
        return None
    found = [supremum(base, column, x) for column in signs.T]
    return None if None in found else _dual_norm(np.array(found), p if cls.heads == "joint" else math.inf)


def _linear_hinge(cls: Any, at_zero: float, coefficients: Array, x: Array) -> float | None:
    """While no margin can reach a kink, the hinge is 1 − t, which leaves a supremum over the scores."""
    reach = cls._reach(cls.radius(x))
    if cls.loss != "hinge" or reach > 1 + FLAT or (cls.cap is not None and cls.cap < 1 + reach):
        return None
    coefficients = coefficients / coefficients.shape[1]
    best = supremum(cls.base, coefficients if cls.base._kind == "projection" else coefficients[:, 0], x)
    return None if best is None else at_zero + best


def _hamming(cls: Any, signs: Array, x: Array) -> float | None:
    weights = np.ones(1) if cls.label_weights is None else cls.label_weights
    return _linear_hinge(cls, signs.sum() * weights.mean(), -signs[:, None] * cls.labels * weights, x)


def _ranking(cls: Any, signs: Array, x: Array) -> float | None:
    positives, negatives = cls._pairs()
    coefficients = np.zeros(cls.labels.shape)
    coefficients[positives], coefficients[negatives] = -signs[:, None], signs[:, None]
    return _linear_hinge(cls, signs.sum(), coefficients, x)


SUPREMA: dict[str, Callable[[Any, Array, Array], float | None]] = {
    "linear": _linear,
    "finite": _finite,
    "stumps": _stumps,
    "local": _local,
    "offset": _offset,
    "kernel": _kernel,
    "fnn": _fnn,
    "transformer": _transformer,
    "embedding": _embedding,
    "hypernetwork": _linear,
    "projection": _projection,
    "model": _model,
    "hamming": _hamming,
    "ranking": _ranking,
}


def supremum(cls: Any, signs: Array, x: Array) -> float | None:
    return SUPREMA[cls._kind](cls, signs.astype(np.float64), x) if cls._kind in SUPREMA else None
