"""The smallest class that contains a trained network."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from radcomp.arrays import Array
from radcomp.classes.base import FunctionClass
from radcomp.classes.chain import ANY_NETWORK, Layer, from_list, from_state_dict
from radcomp.classes.fnn import FNN, NORMS
from radcomp.classes.linear import Linear
from radcomp.classes.projection import Projection
from radcomp.classes.weight_files import read_weights
from radcomp.errors import InputError, check_choice

ASSUMED = (
    "A state dict does not record the activation, so ReLU was assumed after every layer but the last, with no skip "
    "connections; give the activation to confirm or change that."
)
UNSUPPORTED = {
    "logistic": "which is not 0 at 0, as every activation of FNN is",
    "identity": "which makes the network a linear function",
}
MARK = "_origin"


class Origin(NamedTuple):
    """What a class remembers of the network from which its radii were read."""

    inputs: int
    outputs: int
    notes: tuple[str, ...]

    def check(self, x: Array) -> None:
        if x.shape[1:] != (self.inputs,):
            raise InputError(
                f"the network takes {self.inputs} inputs, but the data has shape {x.shape}; "
                "give the same columns, prepared in the same way, as it was trained on."
            )


def origin(function_class: Any) -> Origin | None:
    """The network behind a class that ``smallest_class`` built, or behind the one that it wraps."""
    if not isinstance(function_class, FunctionClass):
        return None
    return getattr(function_class, MARK, None) or origin(getattr(function_class, "base", None))


def is_network(value: Any) -> bool:
    """Whether ``value`` has one of the forms that ``smallest_class`` takes."""
    named = any(hasattr(value, name) for name in ("coefs_", "hidden_layer_sizes", "state_dict"))
    return not isinstance(value, type) and (named or isinstance(value, str | os.PathLike | Mapping | list | tuple))


def _scikit_learn(mlp: Any, activation: str | None) -> tuple[list[Layer], str]:
    if not hasattr(mlp, "coefs_"):
        raise InputError(f"the {type(mlp).__name__} has no weights yet; fit it first.")
    if mlp.activation in UNSUPPORTED:
        raise InputError(
            f"the MLP's activation is {mlp.activation!r}, {UNSUPPORTED[mlp.activation]}; train it with 'relu' or "
            f"'tanh'. {ANY_NETWORK}"
        )
    if activation not in (None, mlp.activation):
        raise InputError(f"activation is {activation!r}, but the MLP uses {mlp.activation!r}; leave activation out.")
    pairs = [(np.transpose(matrix), bias) for matrix, bias in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
    return from_list(pairs), mlp.activation


def _read(weights: Any, activation: str | None) -> tuple[list[Layer], str | None]:
    """The layers and their activation, which is None if it has to be assumed."""
    if not is_network(weights):
        raise InputError(
            f"weights is a {type(weights).__name__}; give a list of matrices or of (matrix, bias) pairs, a fitted "
            f"scikit-learn MLP, a state dict, or the path of a .safetensors or .npz file. {ANY_NETWORK}"
        )
    if isinstance(weights, list | tuple):
        return from_list(weights), "relu" if activation is None else activation
    if isinstance(weights, str | os.PathLike):
        weights = read_weights(weights)
    elif hasattr(weights, "state_dict"):
        weights = weights.state_dict()
    return (
        (from_state_dict(weights), activation) if isinstance(weights, Mapping) else _scikit_learn(weights, activation)
    )


def _with_bias(layer: Layer) -> Array:
    return np.c_[np.zeros(len(layer.matrix)) if layer.bias is None else layer.bias, layer.matrix]


def enclose(weights: Any, *, norm: str = "frobenius", activation: str | None = None, leak: float = 0.01) -> Any:
    """``smallest_class`` with no warning, for callers that show the notes of its ``origin`` themselves."""
    ball, p = NORMS[check_choice("norm", norm, NORMS)], 1 if norm == "row-l1" else 2
    layers, activation = _read(weights, activation)
    bias, outputs = any(layer.bias is not None for layer in layers), len(layers[-1].matrix)
    *hidden, heads = (_with_bias(layer) if bias else layer.matrix for layer in layers)
    head = float(np.linalg.norm(heads, p, axis=1).max())
    base: FNN | Linear
    if hidden:
        bounds = [float(ball.size(matrix, 2).max()) for matrix in hidden]
        shape: dict[str, Any] = {"activation": "relu" if activation is None else activation, "leak": leak}
        base = FNN([len(matrix) for matrix in hidden], bounds, head, norm=norm, bias=bias, **shape)
    elif bias:
        raise InputError(
            f"{layers[0].name} is the only layer and has a bias, which Linear lacks; put a column of ones first in "
            "the data, and give the single matrix np.c_[bias, weight]."
        )
    else:
        base = Linear(head, p=p)
    notes = (ASSUMED,) if hidden and activation is None else ()
    # The mark is no field: the class must compare, print and save as the same class typed by hand would.
    object.__setattr__(base, MARK, Origin(layers[0].matrix.shape[1], outputs, notes))
    return base if outputs == 1 else Projection(base, outputs, heads="separate", trunk="shared")


def smallest_class(
    weights: Any, *, norm: str = "frobenius", activation: str | None = None, leak: float = 0.01
) -> FunctionClass:
    """The smallest ``FNN`` that contains a trained network: each bound is the norm of that layer, bias included.

    Several outputs give a ``Projection`` with separate heads on a shared trunk, and a single layer gives ``Linear``.
    The class remembers that its radii were read off a network, so ``generalization`` pays for that choice.

    Args:
        weights: A list of (out, in) matrices or of (matrix, bias) pairs, a fitted scikit-learn MLP, a PyTorch state
            dict, or the path of one in a .safetensors or .npz file.
        norm: "frobenius", "spectral" or "row-l1".
        activation: As for ``FNN``. By default an MLP's own, and otherwise ReLU, with a warning for a state dict.
        leak: The slope of "leaky_relu" below 0.
    """
    function_class = enclose(weights, norm=norm, activation=activation, leak=leak)
    for note in found.notes if (found := origin(function_class)) else ():
        warnings.warn(note, stacklevel=2)
    return function_class
