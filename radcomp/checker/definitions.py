"""The classes written out a second time, in plain NumPy, so that ``verify`` need not trust the search's code.

Each function takes one draw's weights, checks that they lie in the class, and gives the outputs. A weight may be
just the leading corner of its parameter, whose other entries are zero.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from radcomp.checker.norms import L2, NORMS, ROUNDING, SLACK, Infeasible, Norm, around, model_leaves, within
from radcomp.core.arrays import Array, Weights

PADDING = 1e-13
"""The share of its trace that is added to a Gram matrix's diagonal, to cover the rounding in its eigenvalues."""
COARSE = 1e-3
"""The share by which a squared norm is uncertain under a given Gram matrix that has negative eigenvalues."""
MOST_CANCELLED = 1e5
"""However large a kernel's witness, its rounding is allowed for as if its terms were this many times its outputs."""
BLURRED = 1e-2
"""The share of √r that rounding may be in the outputs of a local class's witness."""
BY_OUTPUTS = ("learner", "convex", "oracle")
"""The kinds whose witness is its outputs."""


def head(cls: Any) -> tuple[float, Norm]:
    """The bound and the norm of a scalar class's head."""
    if cls._kind in ("linear", "kernel"):
        return cls.bound, ("Lp", getattr(cls, "p", 2), None)
    if cls._kind in ("embedding", "hypernetwork"):
        return head(cls.base)
    return cls.head_bound, ("Lp", 1, None) if getattr(cls, "norm", None) == "row-l1" else L2


def _activate(cls: Any, z: Array) -> Array:
    if cls.activation == "gelu":
        return z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
    if cls.activation == "tanh":
        return np.tanh(z)
    return np.maximum(z, cls.leak * z if cls.activation == "leaky_relu" else 0)


def _linear(cls: Any, weights: Weights, x: Array) -> Array:
    return x @ within(weights, "w", x.shape[1:], *head(cls))


def _hidden(cls: Any, weights: Weights, x: Array) -> Array:
    sizes = (x.shape[1], *cls.widths)
    for i, bound in enumerate(np.broadcast_to(cls.weight_bound, len(cls.widths)), 1):
        matrix = within(weights, f"W_{i}", (sizes[i], cls.bias + sizes[i - 1]), bound, NORMS[cls.norm])
        if cls.frobenius_bound is not None:
            within(weights, f"W_{i}", matrix.shape, cls.frobenius_bound[i - 1])
        x = _activate(cls, (np.insert(x, 0, 1, axis=1) if cls.bias else x) @ matrix.T)
    return np.insert(x, 0, 1, axis=1) if cls.bias else x


def _fnn(cls: Any, weights: Weights, x: Array) -> Array:
    return _hidden(cls, weights, x) @ within(weights, "w", (cls.bias + cls.widths[-1],), *head(cls))


class Held:
    """Lets data be the key of a cache, by identity. One check passes the same array all along."""

    def __init__(self, x: Any) -> None:
        self.x = x

    def __hash__(self) -> int:
        return id(self.x)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Held) and self.x is other.x


def _from_one_row(x: Any, i: int, kernel: str) -> Array:
    """The squared distances for "rbf", and else the inner products."""
    if isinstance(x, np.ndarray):
        return ((x - x[i]) ** 2).sum(1) if kernel == "rbf" else x @ x[i]
    point = x[[i]].toarray()[0]
    if kernel != "rbf":
        return x @ point
    used = np.flatnonzero(point)
    return ((x[:, used].toarray() - point[used]) ** 2).sum(1) + x.power(2) @ (point == 0)


@functools.lru_cache(maxsize=1)
def _gram(kernel: str, gamma: float, degree: int, offset: float, data: Held) -> Array:
    gram = np.empty((len(data.x), len(data.x)))
    for i, row in enumerate(gram):
        own = gamma * _from_one_row(data.x, i, kernel)
        row[:] = np.exp(-own) if kernel == "rbf" else (own + offset) ** degree
    return gram


def kernel_matrix(cls: Any, x: Array) -> Array:
    gamma = 1 / x.shape[1] if cls.gamma is None else cls.gamma
    return x if cls.kernel == "precomputed" else _gram(cls.kernel, gamma, cls.degree, cls.offset, Held(x))


@functools.lru_cache(maxsize=1)
def _padded_root(cls: Any, data: Held) -> tuple[Array, bool]:
    """The Cholesky factor of a Gram matrix whose diagonal is raised to cover rounding; and whether that was coarse."""
    gram = kernel_matrix(cls, data.x)
    padding = PADDING * gram.trace() or 1.0
    try:
        return np.linalg.cholesky((gram + gram.T) / 2 + padding * np.eye(len(gram))), False
    except np.linalg.LinAlgError:
        padding -= 2 * np.linalg.eigvalsh((gram + gram.T) / 2)[0]
        return np.linalg.cholesky((gram + gram.T) / 2 + padding * np.eye(len(gram))), True


def _check_kernel_norm(cls: Any, alpha: Array, scores: Array, x: Array) -> None:
    """αᵀKα is the squared norm. If it may have cancelled, the least norm that can give these scores is checked."""
    from scipy.linalg import solve_triangular

    rounding = ROUNDING * np.sum((np.sqrt(np.abs(kernel_matrix(cls, x).diagonal())) @ np.abs(alpha)) ** 2)
    square = np.vdot(alpha, scores)
    if cls.kernel == "precomputed" or not rounding <= SLACK * cls.bound**2:
        root, is_coarse = _padded_root(cls, Held(x))
        least = np.sum(solve_triangular(root, scores, lower=True) ** 2)
        square = max(least / (1 + COARSE * is_coarse), square - rounding)
    if not square <= (cls.bound * (1 + SLACK)) ** 2:
        raise Infeasible(f"alpha has norm {np.sqrt(square):.10g}, over its bound {cls.bound:.10g}")


def _kernel(cls: Any, weights: Weights, x: Array) -> Array:
    scores = kernel_matrix(cls, x) @ within(weights, "alpha", (len(x),), math.inf)
    _check_kernel_norm(cls, weights["alpha"], scores, x)
    return scores


def _near(cls: Any, weights: Weights, x: Array) -> Array:
    *hidden, heads = cls.centres
    for i, (centre, radius) in enumerate(zip(hidden, cls.weight_bound, strict=True), 1):
        x = _activate(
            cls, (np.insert(x, 0, 1, axis=1) if cls.bias else x) @ around(weights, f"W_{i}", centre, radius).T
        )
    w = around(weights, "w", heads[0] if len(heads) == 1 else heads, cls.head_bound, ("Lp", 2, -1))
    return (np.insert(x, 0, 1, axis=1) if cls.bias else x) @ w.T


def _local(cls: Any, weights: Weights, x: Array) -> Array:
    values = outputs(cls.base, weights, x)
    rounding, slack = ROUNDING * _terms(cls.base, weights, x), SLACK + cls._tolerance
    if rounding > BLURRED * math.sqrt(cls.r):
        raise Infeasible(f"its outputs are lost in rounding of size {rounding:.3g}, so they cannot be held to r")
    if math.sqrt(np.mean(values**2)) > math.sqrt(cls.r) * (1 + slack) + min(32 * rounding, BLURRED * math.sqrt(cls.r)):
        raise Infeasible(f"its outputs have the mean square {np.mean(values**2):.10g}, over r = {cls.r:.10g}")
    return values


def _stumps(cls: Any, weights: Weights, x: Array) -> Array:
    sign = within({"sign": weights["sign"][None]}, "sign", (1,), 1)
    return sign * np.where(x[:, abs(int(weights["feature"].tolist()))] > float(weights["threshold"].tolist()), 1, -1)


def _model(cls: Any, weights: Weights, x: Array) -> Array:
    """A stored model's outputs. Only its own code can turn the leaves into outputs; without that, they are NaN."""
    leaves = model_leaves(cls, weights)
    return np.full(cls.outputs, np.nan) if cls.code is None else cls.code._outputs(leaves, x)


def _attended(cls: Any, weights: Weights, x: Array) -> Array:
    d = x.shape[2]
    token = cls.cls_token
    if token is None:
        token = np.full(d, np.linalg.norm(x, axis=2).max() / np.sqrt(d))
    logits = x @ (within(weights, "W_QK", (d, d), cls.qk_bound).T @ token)
    logits = logits if cls.mask is None else np.where(cls.mask, logits, -np.inf)
    attention = np.exp(logits - logits.max(1, keepdims=True))
    pooled = np.einsum("nt,ntd->nd", attention / attention.sum(1, keepdims=True), x)
    hidden = _activate(cls, pooled @ within(weights, "W_V", (d, cls.width), cls.value_bound))
    return hidden @ within(weights, "W_C", (cls.width, d), cls.output_bound)


def _transformer(cls: Any, weights: Weights, x: Array) -> Array:
    return _attended(cls, weights, x) @ within(weights, "w", x.shape[2:], cls.head_bound)


def _under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}


def _embedding(cls: Any, weights: Weights, x: Array) -> Array:
    if cls.control is None:
        a = within(weights, "a", (1,), cls.embedding_bound)[None]
    elif cls.control._kind == "fnn":
        a = _hidden(cls.control, _under("control/", weights), np.atleast_2d(cls.requirements))
    else:
        a = _attended(cls.control, weights, cls.requirements if cls.requirements.ndim == 3 else cls.requirements[None])
    return outputs(cls.base, weights, np.hstack([x, np.broadcast_to(a, (len(x), a.shape[1]))]))


def _hypernetwork(cls: Any, weights: Weights, x: Array) -> Array:
    z = np.atleast_2d(cls.requirements)
    d = x.shape[-1]
    if cls.main is not None:
        is_network = cls.main._kind == "fnn"
        d = cls.main.bias + cls.main.widths[-1] if is_network else d
        x = (_hidden if is_network else _attended)(cls.main, _under("main/", weights), x)
        x = np.pad(x, ((0, 0), (0, d - x.shape[1])))
    last = within(weights, "w", (cls.base.widths[-1] * d,), cls.base.head_bound).reshape(-1, d)
    return (_hidden(cls.base, weights, z) @ last * x).sum(1)


def _finite(cls: Any, weights: Weights, x: Array) -> Array:
    return x[:, abs(int(weights["index"].tolist()))]


def _surrogate(cls: Any, margins: Array) -> Array:
    losses = {
        "hinge": np.maximum(1 - margins, 0),
        "ramp": np.clip(1 - margins, 0, 1),
        "logistic": np.logaddexp(0, -margins),
    }
    return np.minimum(losses[cls.loss], np.inf if cls.cap is None else cls.cap)


def _hamming(cls: Any, weights: Weights, x: Array) -> Array:
    losses = _surrogate(cls, cls.labels * outputs(cls.base, weights, x).reshape(len(x), -1))
    return (losses * (1 if cls.label_weights is None else cls.label_weights)).mean(1)


def _ranking(cls: Any, weights: Weights, x: Array) -> Array:
    scores = outputs(cls.base, weights, x).reshape(len(x), -1)
    positives, negatives = cls._pairs()
    return _surrogate(cls, scores[positives] - scores[negatives]).mean(1)


def _copies(cls: Any, weights: Weights, x: Array) -> Array:
    """A projection's outputs for a base with no ``w``: a model, or a kernel."""
    each = [{name: a if cls.heads == "shared" else a[j] for name, a in weights.items()} for j in range(cls.targets)]
    columns = np.column_stack([outputs(cls.base, own, x) for own in each])
    if cls.heads == "joint":
        _check_kernel_norm(cls.base, weights["alpha"].T, columns, x)
    return columns


def _projection(cls: Any, weights: Weights, x: Array) -> Array:
    if cls.base._kind in ("model", "kernel"):
        return _copies(cls, weights, x)
    linear = cls.base._kind == "linear"
    columns = []
    if cls.heads == "joint":
        within(weights, "w", weights["w"].shape, *head(cls.base))
    for j in range(cls.targets):
        own = {name: array[j] if cls.trunk == "separate" else array for name, array in weights.items() if name != "w"}
        own["w"] = weights["w"] if cls.heads == "shared" else weights["w"][j]
        columns.append(outputs(cls.base, own, x[:, j] if linear and x.ndim == 3 else x))
    return np.stack(columns, axis=1)


DEFINITIONS: dict[str, Callable[[Any, Weights, Array], Array]] = {
    "linear": _linear,
    "fnn": _fnn,
    "kernel": _kernel,
    "transformer": _transformer,
    "projection": _projection,
    "embedding": _embedding,
    "hypernetwork": _hypernetwork,
    "finite": _finite,
    "stumps": _stumps,
    "near": _near,
    "local": _local,
    "model": _model,
    "offset": lambda cls, weights, x: outputs(cls.base, weights, x),
    **dict.fromkeys(BY_OUTPUTS, lambda cls, weights, x: weights["outputs"].reshape(len(x))),
    "hamming": _hamming,
    "ranking": _ranking,
}


def outputs(cls: Any, weights: Weights, x: Array) -> Array:
    return DEFINITIONS[cls._kind](cls, weights, x)


def member(cls: Any, like: Weights, x: Array) -> Weights:
    """The weights of f₀, given any member's. Those of a class with a centre may be left out."""
    if cls._kind == "model":
        return dict(zip(cls.paths, cls.members, strict=True))
    if cls._kind == "projection" and cls.base._kind == "model":
        return {name: np.stack([a] * cls.targets) for name, a in member(cls.base, like, x).items()}
    if (cls._kind == "local" or (cls._kind == "offset" and cls.c)) and cls.base._kind == "finite":
        return {"index": (x * x).mean(0).argmin()}
    if cls._kind in ("hamming", "ranking", "local", "offset"):
        return member(cls.base, like, x)
    if cls._kind in BY_OUTPUTS:
        return {"outputs": cls.first_outputs}
    return {} if cls._kind == "near" else {name: np.zeros_like(array) for name, array in like.items()}


def _terms(cls: Any, weights: Weights, x: Array) -> float:
    """The usual size of the terms behind one output of a kernel or a linear function; 0 for other classes."""
    if cls._kind == "linear":
        return float(np.mean(np.abs(x) @ np.abs(weights["w"])))
    if cls._kind != "kernel":
        return 0.0
    lengths = np.sqrt(np.abs(kernel_matrix(cls, x).diagonal()))
    return float(lengths.mean() * np.max(np.abs(weights["alpha"]) @ lengths))


def magnitude(cls: Any, weights: Weights, x: Array, values: Array) -> float:
    """The size of the numbers behind the output ``values``, which can be small differences of large terms.

    It sets the allowance for rounding, so a witness that is needlessly large must not be able to raise it at will.
    """
    size = float(np.abs(values).max())
    if cls._kind == "local":  # its witnesses are refused where the rounding is large
        return max(size, min(_terms(cls.base, weights, x), MOST_CANCELLED**2 * math.sqrt(cls.r)))
    if cls._kind == "offset":
        return max(size + cls.c * size**2, min(_terms(cls.base, weights, x), MOST_CANCELLED**2 * size))
    if cls._kind in ("projection", "hamming", "ranking"):
        return magnitude(cls.base, weights, x, values)
    if cls._kind != "kernel":
        return size
    longest = cls.bound * math.sqrt(np.abs(kernel_matrix(cls, x).diagonal()).max())
    return max(size, min(_terms(cls, weights, x), MOST_CANCELLED * longest))
