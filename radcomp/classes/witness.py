"""Compact weights: the form in which witnesses are found, evaluated and stored.

Each array is the leading corner of the full parameter, whose other entries are zero. If there is also an entry
``name + BASIS``, the corner is the matrix product of that entry and the array.
"""

import numpy as np

from radcomp.arrays import Array, pad_to
from radcomp.classes.problem import Layout, Weights

BASIS = ":basis"


def multiplied(weights: Weights) -> Weights:
    """The corners themselves, with every basis multiplied in."""
    return {
        name: weights[name + BASIS] @ array if name + BASIS in weights else array
        for name, array in weights.items()
        if not name.endswith(BASIS)
    }


def expanded(weights: Weights, layout: Layout) -> Weights:
    """One draw's parameters at the full size of the class."""
    corners = multiplied(weights)
    return {name: pad_to(corners[name], block.shape) for name, block in layout.items()}


def take(weights: Weights, index: int | slice | Array) -> Weights:
    """The weights of some of the draws."""
    return {name: array[index] for name, array in weights.items()}


def choose(second: Array, a: Weights, b: Weights) -> Weights:
    """For each draw, the weights from ``b`` where ``second`` is true and from ``a`` elsewhere."""
    chosen = {}
    for name in a:
        shape = tuple(np.maximum(a[name].shape, b[name].shape))
        chosen[name] = pad_to(a[name], shape)
        chosen[name][second] = pad_to(b[name], shape)[second]
    return chosen


def joined(parts: list[Weights]) -> Weights:
    """The weights of several batches of draws as one batch."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
