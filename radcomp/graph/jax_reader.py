"""Read the trace of a JAX function into a graph."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import jax
import numpy as np

from radcomp.core.arrays import Array, Weights
from radcomp.core.jax_names import enable_x64
from radcomp.core.traces import bound, evaluated
from radcomp.graph import operations as ops
from radcomp.graph.nodes import AFFINE, Node, Parameter

MOVES = {"rev", "concatenate", "pad", "gather", "select_n", "scatter", "dynamic_update_slice", "stack", "tile"}
"""Operations that only rearrange their real operands, as the others direct."""
LINEAR = {"cumsum", "scatter-add", "fft", "real", "imag", "conj"}
"""Operations that are linear in their real or complex operands together, but that no bound covers."""
NO_EFFECT = ("accuracy",)
"""Settings that leave the function that an operation stands for as it is."""
LONGEST_SCAN = 1024


def _windows(*settings: Sequence[Any]) -> list[ops.Window]:
    return [ops.Window(*own) for own in zip(*settings, strict=True)]


def _pooled(kind: str, a: Node, **p: Any) -> Node:
    names = ("window_dimensions", "window_strides", "padding", "window_dilation", "base_dilation")
    windows = _windows(*(p[name] for name in names))
    return ops.pooled(kind, a, {axis: window for axis, window in enumerate(windows) if window != ops.Window(1)})


def _convolved(a: Any, kernel: Any, **p: Any) -> Node | None:
    if p["batch_group_count"] != 1:
        return None
    inputs, weights, outputs = p["dimension_numbers"]
    a, kernel = ops.transpose(ops.node(a), inputs), ops.transpose(ops.node(kernel), weights)
    windows = _windows(kernel.shape[2:], p["window_strides"], p["padding"], p["rhs_dilation"], p["lhs_dilation"])
    return ops.transpose(ops.convolved(a, kernel, windows, p["feature_group_count"]), np.argsort(outputs).tolist())


def _broadcast(a: Node, shape: Sequence[int], broadcast_dimensions: Sequence[int], **_: Any) -> Node:
    sizes = dict(zip(broadcast_dimensions, a.shape, strict=True))
    return ops.broadcast(ops.reshape(a, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _sliced_at(a: Node, *starts: Any, slice_sizes: Sequence[int]) -> Node | None:
    if any(isinstance(start, Node) for start in starts):
        return None
    first = np.clip(np.array(starts, np.int64), 0, np.subtract(a.shape, slice_sizes))
    return ops.sliced(a, first.tolist(), (first + slice_sizes).tolist())


RULES: dict[str, Callable[..., Node | None]] = {
    **dict.fromkeys(("copy", "stop_gradient", "convert_element_type", "sharding_constraint", "name"), lambda a, **_: a),
    **ops.ELEMENTWISE,
    "add": lambda a, b, **_: ops.add(a, b),
    "sub": lambda a, b, **_: ops.subtract(a, b),
    "mul": lambda a, b, **_: ops.multiply(a, b),
    "div": ops.divide,
    "integer_pow": lambda a, y: ops.power(a, y),
    "square": lambda a: ops.power(a, 2),
    "max": ops.maximum,
    "min": ops.minimum,
    "clamp": lambda low, a, high: ops.clamped(a, low, high),
    "logistic": lambda a, **_: ops.sigmoid(a),
    "select_n": lambda which, *cases: ops.choose(which, cases[1], cases[0]) if len(cases) == 2 else None,
    "reshape": lambda a, new_sizes, dimensions, **_: ops.reshape(ops.transpose(a, dimensions or ()), new_sizes),
    "squeeze": lambda a, dimensions: ops.reshape(a, np.delete(a.shape, dimensions).tolist()),
    "transpose": lambda a, permutation: ops.transpose(a, permutation),
    "slice": lambda a, start_indices, limit_indices, strides: ops.sliced(a, start_indices, limit_indices, strides),
    "dynamic_slice": _sliced_at,
    "broadcast_in_dim": _broadcast,
    "reduce_sum": lambda a, axes, **_: ops.reduced("sum", a, axes),
    "reduce_max": lambda a, axes, **_: ops.reduced("max", a, axes),
    "reduce_window_sum": lambda a, **p: _pooled("sum", a, **p),
    "reduce_window_max": lambda a, **p: _pooled("max", a, **p),
    "dot_general": lambda a, b, dimension_numbers, **_: ops.dot(a, b, *dimension_numbers),
    "conv_general_dilated": _convolved,
}


def _moved(equation: Any, inputs: list[Any], places: list[int]) -> list[Node]:
    def run(indices: list[Array], result: int) -> Any:
        own = dict(zip(places, indices, strict=True))
        with enable_x64():
            return bound(equation, [own.get(i, each) for i, each in enumerate(inputs)])[result]

    sources = [ops.node(inputs[i]) for i in places]
    return [
        ops.move(equation.primitive.name, sources, var.aval.shape, lambda indices, i=i: run(indices, i))  # type: ignore[misc]
        for i, var in enumerate(equation.outvars)
    ]


def _parts(equation: Any, a: Node) -> list[Node]:
    """The results of a split or an unstack."""
    edges = pairwise(accumulate(equation.params.get("sizes") or [1] * len(equation.outvars), initial=0))
    parts = (ops.part(a, equation.params["axis"], *map(int, own)) for own in edges)
    return [ops.reshape(part, var.aval.shape) for part, var in zip(parts, equation.outvars, strict=True)]


def _step(a: Any, t: int) -> Any:
    return ops.reshape(ops.part(a, 0, t, t + 1), a.shape[1:]) if isinstance(a, Node) else a[t]


def _fixed(equation: Any, inputs: list[Any]) -> Sequence[Any]:
    """An operation on constants. A broadcast stays a view, as it may have the size of an activation."""
    if equation.primitive.name == "broadcast_in_dim" and (aval := equation.outvars[0].aval).dtype in (float, bool):
        sizes = dict(zip(equation.params["broadcast_dimensions"], np.shape(inputs[0]), strict=True))
        array = np.asarray(inputs[0], aval.dtype).reshape([sizes.get(axis, 1) for axis in range(aval.ndim)])
        return [np.broadcast_to(array, aval.shape)]
    return bound(equation, inputs)


def _unrolled(equation: Any, inputs: list[Any]) -> list[Any]:
    """The inputs of a scan are constants, a carry and sequences. Only the last have an axis that its body lacks."""
    p = equation.params
    first, carried = (
        sum(var.aval.ndim == own.ndim for var, own in zip(outer, inner, strict=True))
        for outer, inner in ((equation.invars, p["jaxpr"].in_avals), (equation.outvars, p["jaxpr"].out_avals))
    )
    carry, outputs = inputs[first - carried : first], {}
    for t in sorted(range(p["length"]), reverse=p["reverse"]):
        own = [_step(a, t) for a in inputs[first:]]
        results = evaluated(p["jaxpr"], [*inputs[: first - carried], *carry, *own], _rule)
        carry, outputs[t] = results[:carried], results[carried:]
    steps = zip(*(outputs[t] for t in range(p["length"])), strict=True)
    stacked = [
        ops.move("scan", list(map(ops.node, own)), var.aval.shape, np.stack)
        if any(isinstance(each, Node) for each in own)
        else np.stack(own)
        for own, var in zip(steps, equation.outvars[len(carry) :], strict=True)
    ]
    return [*carry, *stacked]


def _rule(equation: Any, inputs: list[Any]) -> Sequence[Any]:
    name, types = equation.primitive.name, [str(getattr(var.aval, "dtype", "")) for var in equation.outvars]
    moving = [i for i, each in enumerate(inputs) if isinstance(each, Node)]
    if not moving:
        return _fixed(equation, inputs)
    real = [i for i, var in enumerate(equation.invars) if str(var.aval.dtype) in ("float64", "complex128")]
    is_directed = set(moving) <= set(real)
    is_cast = name == "convert_element_type"
    if ops.is_lost(inputs):
        pass
    elif name == "scan" and 0 < equation.params["length"] <= LONGEST_SCAN:
        return _unrolled(equation, inputs)
    elif is_cast and types != ["float64"]:
        name = f"a cast to {types[0]}"
    elif name == "scatter" and equation.params["update_jaxpr"] is not None:
        name = "a function applied with .at[].apply"
    elif name == "ne" and inputs[0] is inputs[1]:  # a test for NaN, as in logaddexp
        return [np.broadcast_to(False, inputs[0].shape)]
    elif name == "select_n" and 0 not in moving and not np.any(ops.node(inputs[0]).array):  # type: ignore[attr-defined]
        return [inputs[1]]
    elif name in ("split", "unstack"):
        return _parts(equation, inputs[0])
    elif name in MOVES and is_directed and set(types) == {"float64"}:
        return _moved(equation, inputs, real)
    elif name in RULES and set(types) <= {"float64", "bool"}:
        settings = {key: value for key, value in equation.params.items() if key not in NO_EFFECT}
        if made := ops.attempt(RULES[name], inputs, settings):
            return [made]
    is_linear = name in LINEAR and is_directed and set(types) <= {"float64", "complex128"}
    return [ops.opaque(name, getattr(var.aval, "shape", ()), inputs, is_linear=is_linear) for var in equation.outvars]


def read(function: Callable[[Weights], Any], free: Weights) -> Node:
    """The outputs of a ``function`` of the free parameters. Call it with float64 enabled."""
    leaves = jax.tree.leaves({path: Parameter(path, array.shape, AFFINE) for path, array in free.items()})
    return ops.node(evaluated(jax.make_jaxpr(function)(free), leaves, _rule)[0])
