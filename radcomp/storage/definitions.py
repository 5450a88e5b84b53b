"""The classes written out a second time, in plain NumPy, so that ``verify`` need not trust the solvers' code.

Each function takes one draw's weights, checks that they lie in the class, and gives the outputs. A weight may be
just the leading corner of its parameter, whose other entries are zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from radcomp.arrays import Array

Weights = dict[str, Array]
SLACK = 1e-9


class Infeasible(Exception):
    """The weights are not a member of the class."""


def _within(weights: Weights, name: str, shape: tuple[int, ...], bound: float) -> Array:
    array = weights[name]
    if array.ndim != len(shape) or any(size > most for size, most in zip(array.shape, shape, strict=True)):
        raise Infeasible(f"{name} has shape {array.shape}, which does not fit in {shape}")
    if not np.linalg.norm(array / (bound or 1)) <= (1 + SLACK if bound else 0):
        raise Infeasible(f"{name} has norm {np.linalg.norm(array):.10g}, over its bound {bound:.10g}")
    return array


def _linear(cls: Any, weights: Weights, x: Array) -> Array:
    return x @ _within(weights, "w", x.shape[1:], cls.bound)


def _hidden(cls: Any, weights: Weights, x: Array) -> Array:
    sizes = (x.shape[1], *cls.widths)
    for i, bound in enumerate(np.broadcast_to(cls.weight_bound, len(cls.widths)), 1):
        x = np.maximum(x @ _within(weights, f"W_{i}", (sizes[i], sizes[i - 1]), bound).T, 0)
    return x


def _fnn(cls: Any, weights: Weights, x: Array) -> Array:
    return _hidden(cls, weights, x) @ _within(weights, "w", cls.widths[-1:], cls.head_bound)


def _attended(cls: Any, weights: Weights, x: Array) -> Array:
    d, token = x.shape[2], cls.cls_token
    token = np.full(d, np.linalg.norm(x, axis=2).max() / np.sqrt(d)) if token is None else token
    logits = x @ (_within(weights, "W_QK", (d, d), cls.qk_bound).T @ token)
    attention = np.exp(logits - logits.max(1, keepdims=True))
    pooled = np.einsum("nt,ntd->nd", attention / attention.sum(1, keepdims=True), x)
    hidden = np.maximum(pooled @ _within(weights, "W_V", (d, cls.width), cls.value_bound), 0)
    return hidden @ _within(weights, "W_C", (cls.width, d), cls.output_bound)


def _transformer(cls: Any, weights: Weights, x: Array) -> Array:
    return _attended(cls, weights, x) @ _within(weights, "w", x.shape[2:], cls.head_bound)


def _embedding(cls: Any, weights: Weights, x: Array) -> Array:
    if cls.control is None:
        a = _within(weights, "a", (1,), cls.embedding_bound)[None]
    else:
        a = _attended(cls.control, weights, cls.requirements if cls.requirements.ndim == 3 else cls.requirements[None])
    return outputs(cls.base, weights, np.hstack([x, np.broadcast_to(a, (len(x), a.shape[1]))]))


def _hypernetwork(cls: Any, weights: Weights, x: Array) -> Array:
    z, d = np.atleast_2d(cls.requirements), x.shape[1]
    last = _within(weights, "w", (cls.base.widths[-1] * d,), cls.base.head_bound).reshape(-1, d)
    return (_hidden(cls.base, weights, z) @ last * x).sum(1)


def _finite(cls: Any, weights: Weights, x: Array) -> Array:
    return x[:, abs(int(weights["index"]))]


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
    scores, (positives, negatives) = outputs(cls.base, weights, x).reshape(len(x), -1), cls.pairs()
    return _surrogate(cls, scores[positives] - scores[negatives]).mean(1)


def _projection(cls: Any, weights: Weights, x: Array) -> Array:
    linear, columns = cls.base.kind == "linear", []
    if cls.heads == "joint":
        _within(weights, "w", weights["w"].shape, cls.base.head()[0])
    for j in range(cls.targets):
        own = {name: array[j] if cls.trunk == "separate" else array for name, array in weights.items() if name != "w"}
        own["w"] = weights["w"] if cls.heads == "shared" else weights["w"][j]
        columns.append(outputs(cls.base, own, x[:, j] if linear and x.ndim == 3 else x))
    return np.stack(columns, axis=1)


DEFINITIONS: dict[str, Callable[[Any, Weights, Array], Array]] = {
    "linear": _linear,
    "fnn": _fnn,
    "transformer": _transformer,
    "projection": _projection,
    "embedding": _embedding,
    "hypernetwork": _hypernetwork,
    "finite": _finite,
    "hamming": _hamming,
    "ranking": _ranking,
}


def outputs(cls: Any, weights: Weights, x: Array) -> Array:
    return DEFINITIONS[cls.kind](cls, weights, x)
