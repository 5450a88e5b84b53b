"""The layers of a plain chain of linear maps, from the forms in which trained weights come."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from radcomp.arrays import Array
from radcomp.data.convert import as_array
from radcomp.errors import InputError

ANY_NETWORK = (
    "For any network, export its last-layer features and use the exact Projection(Linear) on them "
    "(--class projection --base linear), on rows that it was not trained on."
)
EMBEDDING = re.compile(r"embed|(?<![a-z])(embs?|wte|wpe)(?![a-z])", re.IGNORECASE)
MOST_GROUPS = 8
"""Among so many differently named groups of layers, every order can be tried."""


class Layer(NamedTuple):
    name: str
    matrix: Array
    """(out, in)."""
    bias: Array | None


def not_a_chain(cause: str) -> InputError:
    return InputError(f"the weights are not a plain chain of linear layers: {cause}. {ANY_NETWORK}")


def _array(name: str, value: Any) -> Array:
    if hasattr(value, "detach"):  # a tensor can carry a gradient, lie on a GPU, or have a type that NumPy lacks
        for method in ("detach", "cpu", "double", "numpy"):
            value = getattr(value, method)() if hasattr(value, method) else value
    if isinstance(value, np.ndarray) and value.dtype.type is np.void:
        raise InputError(f"{name} holds raw bytes, as bfloat16 does in an .npz file; save it as float32.")
    return as_array(name, np.atleast_1d(value) if getattr(value, "ndim", 1) == 0 or np.isscalar(value) else value)


def _layer(name: str, matrix: Array, bias: Any, bias_name: str) -> Layer:
    if matrix.ndim != 2:
        what = "convolution" if matrix.ndim > 2 else "normalisation layer"
        raise not_a_chain(f"{name} has shape {matrix.shape}, like a {what}")
    if bias is not None and (bias := _array(bias_name, bias)).shape != matrix.shape[:1]:
        raise not_a_chain(f"{bias_name} has shape {bias.shape}, but {name} is {matrix.shape}, read as (out, in)")
    return Layer(name, matrix, bias)


def _break(layers: Sequence[Layer]) -> str:
    """Where the shapes first fail to chain; empty if they never do."""
    for a, b in pairwise(layers):
        if len(a.matrix) != b.matrix.shape[1]:
            return f"read as (out, in), {a.name} has {len(a.matrix)} outputs, but {b.name} takes {b.matrix.shape[1]}"
    return ""


def _chained(layers: list[Layer]) -> list[Layer]:
    if not layers:
        raise InputError("weights is empty; give at least one layer.")
    if cause := _break(layers):
        raise not_a_chain(cause)
    return layers


def _is_pair(entry: Any) -> bool:
    """A matrix of two rows, written as nested lists, is not one."""
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        return False
    first = entry[0]
    if hasattr(first, "shape"):
        return len(first.shape) > 1
    return isinstance(first, tuple | list) and any(isinstance(row, tuple | list | np.ndarray) for row in first)


def from_list(entries: Sequence[Any]) -> list[Layer]:
    layers = []
    for i, entry in enumerate(entries):
        name, (matrix, bias) = f"weights[{i}]", entry if _is_pair(entry) else (entry, None)
        if (matrix := _array(name, matrix)).ndim == 1:
            raise InputError(
                f"{name} is a vector, which could be a bias or a head; give a layer with a bias as a pair "
                "(matrix, bias), and a head w as the matrix w[None]."
            )
        layers.append(_layer(name, matrix, bias, f"the bias of {name}"))
    return _chained(layers)


def _natural(key: str) -> list[Any]:
    """A sort key under which layer 2 comes before layer 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", key))]


def _ordered(layers: list[Layer]) -> list[Layer]:
    """Numbers order the layers whose names are otherwise alike, and shapes order those groups: files keep no order."""
    groups: dict[str, list[Layer]] = {}
    for layer in layers:
        groups.setdefault(re.sub(r"\d+", "#", layer.name), []).append(layer)
    runs = [_chained(group) for group in groups.values()]
    orders = ([layer for run in order for layer in run] for order in permutations(runs))
    fitting = list(islice((order for order in orders if not _break(order)), 2)) if len(runs) <= MOST_GROUPS else None
    if fitting is None or len(fitting) > 1:
        names = ", ".join(run[0].name for run in runs[:MOST_GROUPS])
        raise InputError(
            f"the names and shapes of {names} do not settle their order; if they are a plain chain, number the keys "
            f"as 0.weight, 1.weight and so on. {ANY_NETWORK}"
        )
    return fitting[0] if fitting else _chained(layers)


def from_state_dict(state: Mapping[Any, Any]) -> list[Layer]:
    keys = sorted(map(str, state), key=_natural)
    prefixes = [key.removesuffix("weight") for key in keys if key.rpartition(".")[2] == "weight"]
    known = {prefix + leaf for prefix in prefixes for leaf in ("weight", "bias")}
    if stray := [repr(key) for key in keys if key not in known]:
        shown = ", ".join(stray[:4]) + f" and {len(stray) - 4} more" * (len(stray) > 4)
        raise not_a_chain(f"only NAME.weight and its NAME.bias are understood, not {shown}")
    layers = []
    for prefix in prefixes:
        weight, bias = prefix + "weight", prefix + "bias"
        layers.append(_layer(repr(weight), _array(repr(weight), state[weight]), state.get(bias), repr(bias)))
        if bias not in state and EMBEDDING.search(prefix):
            raise not_a_chain(f"{weight!r} is named like an embedding table (rename it if it is a linear layer)")
    return _chained(_ordered(layers))
