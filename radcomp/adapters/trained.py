"""The smallest class that contains a trained network."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from radcomp.adapters.chain import ANY_NETWORK, Chain, Layer, from_list, from_state_dict
from radcomp.adapters.modules import from_module, is_module
from radcomp.adapters.weight_files import keeps_order, read_weights
from radcomp.classes.activations import Activation
from radcomp.classes.base import FunctionClass
from radcomp.classes.fnn import FNN, NORMS
from radcomp.classes.linear import Linear
from radcomp.classes.origin import Origin, origin
from radcomp.classes.projection import Projection
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, check_choice

ASSUMED = (
    "A state dict does not record the activation, so ReLU was assumed after every layer but the last, with no skip "
    "connections; give the activation to confirm or change that."
)
UNSUPPORTED = {
    "logistic": "which is not 0 at 0, as every activation of FNN is",
    "identity": "which makes the network a linear function",
}
DEFAULT_LEAK = 0.01


def is_network(value: Any) -> bool:
    """Whether ``value`` has one of the forms that ``smallest_class`` takes."""
    named = any(hasattr(value, name) for name in ("coefs_", "hidden_layer_sizes", "state_dict"))
    return not isinstance(value, type) and (named or isinstance(value, str | os.PathLike | Mapping | list | tuple))


def _scikit_learn(mlp: Any, activation: str | None) -> Chain:
    if not hasattr(mlp, "coefs_"):
        raise InputError(f"the {type(mlp).__name__} has no weights yet; fit it first.")
    if mlp.activation in UNSUPPORTED:
        raise InputError(
            f"the MLP's activation is {mlp.activation!r}, {UNSUPPORTED[mlp.activation]}; train it with 'relu' or "
            f"'tanh'. {ANY_NETWORK}"
        )
    if activation not in (None, mlp.activation):
        raise InputError(f"activation is {activation!r}, but the MLP uses {mlp.activation!r}; leave activation out.")
    output = getattr(mlp, "out_activation_", "identity")
    gives_probabilities = hasattr(mlp, "classes_") and output in ("logistic", "softmax")
    if output != "identity" and not gives_probabilities:
        raise InputError(
            f"the MLP applies {output!r} to its output, which FNN does not; for the class of the scores before that, "
            f"give [(w.T, b) for w, b in zip(mlp.coefs_, mlp.intercepts_)] with activation={mlp.activation!r}."
        )
    pairs = [(np.transpose(matrix), bias) for matrix, bias in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
    return Chain(from_list(pairs), mlp.activation)


def _module(module: Any, activation: str | None, leak: float) -> Chain:
    chain = from_module(module, Activation.of(activation or "relu", leak))
    if len(chain.layers) == 1:
        return chain
    if activation not in (None, chain.activation):
        raise InputError(
            f"activation is {activation!r}, but the module uses {chain.activation!r}; leave activation out."
        )
    if chain.leak is not None and leak not in (DEFAULT_LEAK, chain.leak):
        raise InputError(f"leak is {leak!r}, but the module's slope is {chain.leak!r}; leave leak out.")
    return chain


def _read(weights: Any, activation: str | None, leak: float) -> Chain:
    if not is_network(weights):
        raise InputError(
            f"weights is a {type(weights).__name__}; give a list of matrices or of (matrix, bias) pairs, a fitted "
            "scikit-learn MLP, a PyTorch module, a state dict, or the path of a .safetensors or .npz file. "
            f"{ANY_NETWORK}"
        )
    if isinstance(weights, list | tuple):
        return Chain(from_list(weights), "relu" if activation is None else activation)
    if is_module(weights):
        return _module(weights, activation, leak)
    if isinstance(weights, str | os.PathLike):
        chain = from_state_dict(read_weights(weights), keeps_order=keeps_order(weights))
    elif hasattr(weights, "state_dict"):
        chain = from_state_dict(weights.state_dict())
    elif isinstance(weights, Mapping):
        chain = from_state_dict(weights)
    else:
        return _scikit_learn(weights, activation)
    if activation is None and len(chain.layers) > 1:
        return chain._replace(activation="relu", notes=(ASSUMED, *chain.notes))
    return chain._replace(activation=activation)


def _with_bias(layer: Layer) -> Array:
    return np.c_[np.zeros(len(layer.matrix)) if layer.bias is None else layer.bias, layer.matrix]


def enclose(
    weights: Any, *, norm: str = "frobenius", activation: str | None = None, leak: float = DEFAULT_LEAK
) -> FunctionClass:
    """``smallest_class`` with no warning, for callers that show the notes of its ``origin`` themselves."""
    ball = NORMS[check_choice("norm", norm, NORMS)]
    p = 1 if norm == "row-l1" else 2
    chain = _read(weights, activation, leak)
    layers = chain.layers
    bias = any(layer.bias is not None for layer in layers)
    outputs = len(layers[-1].matrix)
    *hidden, heads = (_with_bias(layer) if bias else layer.matrix for layer in layers)
    head = float(np.linalg.norm(heads, p, axis=1).max())
    base: FNN | Linear
    if hidden:
        bounds = [float(ball.size(matrix, 2).max()) for matrix in hidden]
        shape: dict[str, Any] = {"activation": chain.activation, "leak": leak if chain.leak is None else chain.leak}
        base = FNN([len(matrix) for matrix in hidden], bounds, head, norm=norm, bias=bias, **shape)
    elif bias:
        raise InputError(
            f"{layers[0].name} is the only layer and has a bias, which Linear lacks; put a column of ones first in "
            "the data, and give the single matrix np.c_[bias, weight]."
        )
    else:
        base = Linear(head, p=p)
    base = replace(base, _origin=Origin(layers[0].matrix.shape[1], outputs, chain.notes))
    return base if outputs == 1 else Projection(base, outputs, heads="separate", trunk="shared")


def smallest_class(
    weights: Any, *, norm: str = "frobenius", activation: str | None = None, leak: float = DEFAULT_LEAK
) -> FunctionClass:
    """The smallest ``FNN`` that contains a trained network: each bound is the norm of that layer, bias included.

    Several outputs give a ``Projection`` with separate heads on a shared trunk, and a single layer gives ``Linear``.
    The class remembers that its radii were read off a network, so ``generalization`` pays for that choice.

    Args:
        weights: A list of (out, in) matrices or of (matrix, bias) pairs, a fitted scikit-learn MLP, a PyTorch module,
            a state dict, or the path of one in a .safetensors or .npz file.
        norm: "frobenius", "spectral" or "row-l1".
        activation: As for ``FNN``. An MLP or a module has its own. Otherwise the default is ReLU, with a warning
            for a state dict.
        leak: The slope of "leaky_relu" below 0. A module has its own.

    Returns:
        An ``FNN``, a ``Linear``, or a ``Projection`` of one.

    Example:
        ```python
        hidden, head = [[3.0, 0.0], [0.0, 4.0]], [[1.0, 0.0]]
        rc.smallest_class([hidden, head])  # an FNN of width 2, with weight_bound 5 and head_bound 1
        ```
    """
    function_class = enclose(weights, norm=norm, activation=activation, leak=leak)
    source = origin(function_class)
    assert source is not None
    for note in source.notes:
        warnings.warn(note, stacklevel=2)
    return function_class
