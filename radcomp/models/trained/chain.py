"""The layers of a plain chain of linear maps, from the forms in which trained weights come."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from radcomp.classes.activations import ACTIVATIONS, Activation
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, a_few
from radcomp.data.convert import as_array
from radcomp.problem.definition import relu

ANY_NETWORK = (
    "For any network, export its last-layer features and use the exact Projection(Linear) on them "
    "(--class projection --base linear), on rows that it was not trained on; or search all its weights with "
    "Model or Model.from_torch."
)
EMBEDDING = re.compile(r"embed|(?<![a-z])(embs?|wte|wpe)(?![a-z])", re.IGNORECASE)
ADAPTER = re.compile(r"(?<![a-z])(lora(_linear_layer)?|adapter)[._]?(a|b|up|down)(?![a-z])", re.IGNORECASE)
"""The names of low-rank factors, whose shapes chain although they are not the network's layers."""
NUMBERED = re.compile(r"(.*\.|)([0-9]+)")
"""A layer's name in a Sequential, which may itself have a name."""
KEYS_SHOWN = 4
NAMES_SHOWN = 8
"""The stray keys, and the layers, that a message names one by one."""


class Layer(NamedTuple):
    name: str
    matrix: Array
    """The layer's weights, of shape (out, in)."""
    bias: Array | None


class Chain(NamedTuple):
    """A network as it was read."""

    layers: list[Layer]
    activation: str | None = None
    """The activation's name, or None if there is no hidden layer."""
    leak: float | None = None
    notes: tuple[str, ...] = ()
    """What the user must be told about the reading."""
    ending: str | None = None
    """What a module applies to the scores."""
    is_stated: bool = False
    """Whether only the caller's word makes these layers a chain with this activation."""

    @property
    def names(self) -> list[str]:
        """The layers as ``layers=`` names them."""
        return [_short(layer.name.strip("'")) for layer in self.layers]

    @property
    def sigma(self) -> Activation:
        return Activation.of(self.activation or "relu", self.leak or 0.0)

    def scores(self, x: Array) -> Array:
        """The outputs of the last layer, (n, c)."""
        for i, layer in enumerate(self.layers):
            x = (self.sigma(x, relu) if i else x) @ layer.matrix.T
            if layer.bias is not None:
                x = x + layer.bias
        return x


def not_a_chain(cause: str) -> InputError:
    return InputError(f"the weights are not a plain chain of linear layers: {cause}. {ANY_NETWORK}")


def _array(name: str, value: Any) -> Array:
    if hasattr(value, "detach"):  # a tensor can carry a gradient, lie on a GPU, or have a type that NumPy lacks
        for method in ("detach", "cpu", "double", "numpy"):
            value = getattr(value, method)() if hasattr(value, method) else value
    if isinstance(value, np.ndarray) and value.dtype.type is np.void:
        raise InputError(f"{name} holds raw bytes, as bfloat16 does in an .npz file; save it as float32.")
    if getattr(value, "ndim", 1) == 0 or np.isscalar(value):
        value = np.atleast_1d(value)
    return as_array(name, value)


def as_layer(name: str, matrix: Any, bias: Any, bias_name: str) -> Layer:
    matrix = _array(name, matrix)
    if matrix.ndim != 2:
        what = "convolution" if matrix.ndim > 2 else "normalisation layer"
        raise not_a_chain(f"{name} has shape {matrix.shape}, like a {what}")
    if bias is None:
        return Layer(name, matrix, None)
    bias = _array(bias_name, bias)
    if bias.shape != matrix.shape[:1]:
        raise not_a_chain(f"{bias_name} has shape {bias.shape}, but {name} is {matrix.shape}, read as (out, in)")
    return Layer(name, matrix, bias)


def _chained(layers: list[Layer]) -> list[Layer]:
    if not layers:
        raise InputError("weights is empty; give at least one layer.")
    for a, b in pairwise(layers):
        if (outputs := len(a.matrix)) != (inputs := b.matrix.shape[1]):
            raise not_a_chain(f"read as (out, in), {a.name} has {outputs} outputs, but {b.name} takes {inputs}")
    return layers


def _is_pair(entry: Any) -> bool:
    """Whether this is a layer's (matrix, bias) pair. A matrix of two rows, written as nested lists, is not."""
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        return False
    first = entry[0]
    if hasattr(first, "shape"):
        return len(first.shape) > 1
    return isinstance(first, tuple | list) and any(isinstance(row, tuple | list | np.ndarray) for row in first)


def from_list(entries: Sequence[Any]) -> list[Layer]:
    layers = []
    for i, entry in enumerate(entries):
        name = f"weights[{i}]"
        matrix, bias = entry if _is_pair(entry) else (entry, None)
        matrix = _array(name, matrix)
        if matrix.ndim == 1:
            raise InputError(
                f"{name} is a vector, which could be a bias or a head; give a layer with a bias as a pair "
                "(matrix, bias), and a head w as the matrix w[None]."
            )
        layers.append(as_layer(name, matrix, bias, f"the bias of {name}"))
    return _chained(layers)


def _short(key: str) -> str:
    return key.removesuffix("weight").removesuffix(".")


def _order(names: list[str], layers: Sequence[str] | None) -> Sequence[str]:
    """The order that the caller states, or else that of a Sequential's numbers. Other names prove no chain."""
    shown = a_few(sorted(names), NAMES_SHOWN)
    if layers is not None:
        for name in sorted(set(layers) ^ set(names)):
            fault = f"leaves out {name!r}" if name in names else f"names {name!r}, which the weights lack"
            raise InputError(f"layers (--layers) {fault}; name all of {shown}, from the input to the output.")
        return layers
    if len(names) < 2:
        return names
    places = {int(match[2]): match for match in map(NUMBERED.fullmatch, names) if match}
    if len(places) < len(names) or len({match[1] for match in places.values()}) > 1:
        raise InputError(
            f"the names {shown} show neither the order of the layers nor that they form a plain chain; if they do, "
            "name them from the input to the output in layers (--layers), as in "
            f"rc.smallest_class(weights, activation=..., layers=[...]). {ANY_NETWORK}"
        )
    return [places[number][0] for number in sorted(places)]


def _check_names(state: Mapping[Any, Any]) -> None:
    """Refuse, with the way out, two common kinds of file whose arrays are not a network's named layers."""
    for key in sorted(filter(ADAPTER.search, map(str, state))):
        raise InputError(
            f"{key!r} is a factor of a low-rank adapter (LoRA), which is no network without its base; merge the two, "
            "as PEFT's merge_and_unload() does, and give the merged weights."
        )
    if state and list(state) == [f"arr_{i}" for i in range(len(state))]:
        example = ""
        if [np.ndim(array) for array in state.values()] == [2, 1] * (len(state) // 2):
            example = (
                " For the arrays of Keras's get_weights(), which are (in, out), that is `np.savez('named.npz', "
                "**{str(i // 2) + ('.weight', '.bias')[i % 2]: a.T for i, a in enumerate(model.get_weights())})`."
            )
        raise InputError(
            "the arrays have no names, so their layout is unknown; save each matrix as (out, in), under 0.weight, "
            f"1.weight and so on, and its bias under 0.bias, 1.bias.{example}"
        )


def _named_layers(state: Mapping[Any, Any]) -> dict[str, Layer]:
    _check_names(state)
    keys = [str(key) for key in state]
    prefixes = [key.removesuffix("weight") for key in keys if key.rpartition(".")[2] == "weight"]
    known = {prefix + leaf for prefix in prefixes for leaf in ("weight", "bias")}
    stray = sorted(set(keys) - known)
    if stray:
        raise not_a_chain(f"only NAME.weight and its NAME.bias are understood, not {a_few(stray, KEYS_SHOWN)}")
    layers = {}
    for prefix in prefixes:
        weight, bias = prefix + "weight", prefix + "bias"
        layers[_short(weight)] = as_layer(repr(weight), state[weight], state.get(bias), repr(bias))
        if bias not in state and EMBEDDING.search(prefix):
            raise not_a_chain(f"{weight!r} is named like an embedding table (rename it if it is a linear layer)")
    return layers


def from_state_dict(state: Mapping[Any, Any], layers: Sequence[str] | None) -> list[Layer]:
    found = _named_layers(state)
    return _chained([found[name] for name in _order(list(found), layers)])


def stated(layers: list[Layer], activation: str | None, cause: str = "bare weights do not record it") -> Chain:
    """The chain of weights that come without their code."""
    if activation is None and len(layers) > 1:
        raise InputError(
            f"the activation is unknown, as {cause}; give the one that follows every layer but the last "
            f"({', '.join(ACTIVATIONS)}) as activation (--activation). A function without that argument takes "
            "rc.smallest_class(weights, activation=...) in place of the weights."
        )
    return Chain(layers, activation, is_stated=True)
