"""The chain that a PyTorch module computes.

A module's ``forward`` is code, so its list of layers proves nothing. The chain is read from the graph of one run in
float64, in which the input is free and the matrices are constants. It must then give that run's outputs.
"""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from radcomp.classes.activations import ACTIVATIONS, Activation
from radcomp.core.arrays import EPSILON, Array, Weights
from radcomp.core.errors import InputError
from radcomp.graph import operations as ops
from radcomp.graph.chains import Table, activated, last_layers
from radcomp.graph.nodes import Constant, Node, NoRuleError, Opaque, Parameter
from radcomp.models.trained.chain import ANY_NETWORK, Chain, Layer, as_layer, from_state_dict, not_a_chain, stated

ROWS, INPUT = 16, ""
"""The rows of a run, and their name among the free arrays."""
TOLERANCE = 1e-9
"""How far a chain's outputs may lie from the module's, as a share of the largest: float64's rounding, and no more."""
NEUTRAL_LAYERS = {"Linear", "Dropout", "Dropout1d", "AlphaDropout", "Identity", "Flatten"}
ACTIVATION_LAYERS = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "Tanh": "tanh", "GELU": "gelu"}


def is_module(value: Any) -> bool:
    """Whoever holds a module has imported torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def _tensors(output: Any) -> list[Any]:
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, tuple | list):
        return [tensor for part in output for tensor in _tensors(part)]
    return [output] if hasattr(output, "detach") else []


def _layer(number: int, matrix: Table, bias: Table | None, weights: Weights) -> Layer:
    def values(table: Table) -> Array:
        return table.constants if isinstance(table.node, Constant) else weights[table.node.name].flat[table.entries]

    own, offsets = values(matrix), bias and values(bias)
    name = next((repr(name) for name, array in weights.items() if np.array_equal(array, own)), f"layer {number}")
    return as_layer(name, own, offsets, f"the bias of {name}")


def _chain(outputs: Node, ending: str | None, weights: Weights) -> Chain:
    """The chain behind these ``outputs``, to which the module applies the ``ending``; else a ``NoRuleError``."""
    (start, entries), dense = last_layers(ops.reshape(outputs, (ROWS, outputs.size // ROWS)))
    layers = [_layer(i, own.matrix, own.bias, weights) for i, own in enumerate(dense, 1)]
    if not (isinstance(start, Parameter) and np.array_equal(entries.ravel(), np.arange(start.size))):
        cause = start if (inner := activated(Table(start, entries))[1]).is_leaf else inner.node
        what = cause.name if isinstance(cause, Opaque) else cause.call or "a rearrangement"
        place = f" before {layers[0].name}" if layers else "" if isinstance(start, Opaque) else " after its last layer"
        raise NoRuleError(f"it applies {what}{place}")
    if not layers or start.name != INPUT:
        raise NoRuleError("no linear layer takes its input")
    *hidden, last = (own.activation for own in dense)
    for sigma, (a, b) in zip(hidden, pairwise(layers), strict=True):
        if not (sigma and sigma.name in ACTIVATIONS):
            raise NoRuleError(f"it applies {sigma.name if sigma else 'no activation'} between {a.name} and {b.name}")
    if len(kinds := dict.fromkeys(filter(None, hidden))) > 1:
        names = (f"{name}({leak:g})" if leak else name for name, leak in kinds)
        raise NoRuleError(f"it mixes the activations {' and '.join(names)}")
    if last and (ending or last.name != "sigmoid"):
        raise NoRuleError(f"it applies {last.name} after its last layer")
    (name, leak), ending = next(iter(kinds), ("relu", 0.0)), last.name if last else ending
    notes = (f"The module ends in {ending}, so the class is that of the scores before it.",) if ending else ()
    return Chain(layers, name, leak or None, notes, ending)


def _confirmed(chain: Chain, x: Array, outputs: Array) -> Chain:
    from scipy import special

    expected = chain.scores(x)
    if chain.ending == "sigmoid":
        expected = special.expit(expected)
    elif chain.ending and expected.shape[1] == 1:
        raise NoRuleError(f"the {chain.ending} of its one score is constant")
    elif chain.ending:
        expected = getattr(special, chain.ending)(expected, axis=1)
    if outputs.size != expected.size or not np.abs(outputs - expected.ravel()).max() <= TOLERANCE * abs(expected).max():
        raise NoRuleError("its outputs differ from those of its layers applied in turn")
    return chain


def _read(held: Any, x: Array) -> Chain:
    """Of several outputs, the one that is a chain through all the matrices."""
    import torch

    from radcomp.graph import torch_reader
    from radcomp.models.probes.replay import NOT_FIXED, are_alike
    from radcomp.models.torch.bridge import REPEATS
    from radcomp.models.torch.modes import Precision
    from radcomp.models.torch.module import on_host

    def run(inputs: Any) -> list[Any]:
        with Precision(torch.float64, own=held.types):
            return _tensors(held.original(inputs))

    def picked(i: int, free: dict[str, Any]) -> Any:
        return run(free[INPUT])[i]

    rows, parameters = partial(torch.tensor, x, device=held.device), dict(held.original.named_parameters())
    first, *again = ([on_host(tensor).ravel().copy() for tensor in run(rows())] for _ in range(1 + REPEATS))
    if not all(are_alike(np.hstack([[], *first]), np.hstack([[], *own]), EPSILON) for own in again):
        raise InputError(NOT_FIXED)
    weights, faults = {name: on_host(a).copy() for name, a in parameters.items()}, list[NoRuleError]()
    least = sum(a.ndim == 2 and a.shape[1] > 1 for a in weights.values()) if len(first) > 1 else 0
    for i in (i for i, outputs in enumerate(first) if outputs.size and outputs.size % ROWS == 0):
        free = {name: a for name, a in parameters.items() if a.ndim < 2} | {INPUT: rows()}
        try:
            chain = _chain(*torch_reader.read_scores(partial(picked, i), free), weights)
            if len(chain.layers) >= least:
                return _confirmed(chain, x, first[i])
        except NoRuleError as fault:
            faults.append(fault)
    raise faults[-1] if faults else NoRuleError("none of its outputs is that of all its layers for each row")


def _bare(module: Any, activation: str | None, leak: float, layers: Sequence[str] | None, failure: str) -> Chain:
    """A module that cannot be run is its state dict, unless one of its parts speaks against the stated chain."""
    cause = f"the module cannot be run on a batch of rows ({failure})"
    found, held = from_state_dict(module.state_dict(), layers), {}
    for name, part in module.named_modules():
        kind = type(part).__name__
        if kind in NEUTRAL_LAYERS or any(True for _ in part.children()):
            continue
        if kind not in ACTIVATION_LAYERS or getattr(part, "approximate", "none") != "none" or len(found) == 1:
            raise not_a_chain(f"{cause}, and holds {part!r} as {name!r}")
        held[Activation(ACTIVATION_LAYERS[kind], getattr(part, "negative_slope", 0.0))] = part
    chain = stated(found, activation, cause)._replace(leak=leak)
    for part in (part for own, part in held.items() if own != chain.sigma):
        raise InputError(f"{cause}, and holds {part!r}; activation and leak must describe every activation in it.")
    return chain


def check_has_weights(module: Any) -> None:
    import torch

    if any(torch.nn.parameter.is_lazy(parameter) or parameter.is_meta for parameter in module.parameters()):
        raise InputError(f"the {type(module).__name__} has no weights yet; train it or load them first.")


def from_module(module: Any, activation: str | None, leak: float, layers: Sequence[str] | None) -> Chain:
    """The other arguments describe a module that cannot be run. Its input is not known, so each width is tried."""
    import torch

    from radcomp.models.torch.module import Held

    check_has_weights(module)
    rng, held, faults, failures = np.random.default_rng(0), Held(module), [], []
    for width in dict.fromkeys(a.shape[axis] for axis in (1, 0) for a in module.parameters() if a.ndim == 2):
        try:
            with torch.random.fork_rng(devices=[]), held.borrowed():
                for tensor in filter(torch.is_floating_point, held.ready.tensors.values()):
                    tensor.data = tensor.data.to(torch.float64, copy=True)
                return _read(held, rng.normal(size=(ROWS, width)))
        except InputError:
            raise
        except NoRuleError as fault:
            faults.append(fault)
        except Exception as error:
            failures.append(f"{type(error).__name__}: {error}".splitlines()[0])
    if not faults:
        return _bare(module, activation, leak, layers, failures[0] if failures else "it has no matrix")
    raise InputError(
        "the module is not a plain chain of linear layers with one activation (relu, leaky_relu of a slope from 0 to "
        f"1, tanh or exact gelu) between them: {faults[0]}. {ANY_NETWORK}"
    )
