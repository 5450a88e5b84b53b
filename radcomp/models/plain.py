"""A model that is a built-in network: a plain chain in its free parameters, in that network's balls."""

import math
from typing import Any, NamedTuple

import numpy as np

from radcomp.classes.fnn import FNN
from radcomp.classes.nesting import network_of
from radcomp.classes.projection import Projection
from radcomp.classes.settings import check_range
from radcomp.core.arrays import Array, Weights, pad_to
from radcomp.core.errors import InputError
from radcomp.geometry.balls import Ball, Lp
from radcomp.geometry.feasible import Layout
from radcomp.geometry.spectral_balls import Operator
from radcomp.graph.chains import Dense, Table, last_layers
from radcomp.graph.nodes import Constant, Node, NoRuleError, Parameter
from radcomp.problem.witness import multiplied

Radii = dict[str, float]
"""For one layer, the radius in each of its norms: "l2" or "l1" of all entries or of each "row-", or "spectral"."""


class Chain(NamedTuple):
    """On the ``features``, the class ``built_in`` gives the same set of outputs as the model does on its data."""

    built_in: FNN | Projection
    features: Array
    layers: list[list[Table]]
    """For each matrix of ``built_in``, the model's entries that make its columns, from left to right."""
    centres: Weights

    @property
    def net(self) -> FNN:
        """The class of a single output."""
        return network_of(self.built_in)  # type: ignore[return-value]

    def leaves(self, weights: Weights) -> Weights:
        """Some draws' compact ``weights`` of ``built_in``, as the model's parameters. Idle ones get their centres."""
        weights = multiplied(weights)
        draws, names = len(weights["w"]), [*(f"W_{i}" for i in range(1, len(self.layers))), "w"]
        found = {path: np.repeat(np.array([centre], np.float64), draws, 0) for path, centre in self.centres.items()}
        for name, tables in zip(names, self.layers, strict=True):
            corner, widths = weights[name], [table.entries.shape[1] for table in tables]
            matrix = pad_to(corner.reshape(draws, -1, corner.shape[-1]), (draws, len(tables[0].entries), sum(widths)))
            for (node, entries), columns in zip(tables, np.split(matrix, widths[:-1], -1), strict=True):
                found[node.name].reshape(draws, -1)[:, entries] = columns
        return found


def _norm(ball: Ball, shape: tuple[int, ...], entries: Array) -> str | None:
    """What the ``ball`` of a leaf bounds in a matrix that holds each of its ``entries`` once."""
    if type(ball) is Operator:
        p = 2.0
    elif type(ball) is Lp and ball.p in (1, 2):
        p = ball.p
    else:
        return None
    if ball.axis is None or shape[ball.axis] in (entries.size, 1 if type(ball) is Operator else 0):
        return f"l{p:g}"
    stride = math.prod(shape[ball.axis % len(shape) + 1 :])
    along = entries // stride % shape[ball.axis]
    slices = entries - along * stride

    def is_by_rows(a: Array, b: Array) -> bool:
        return bool((a == a[:, :1]).all() and (b == b[:1]).all())

    if type(ball) is Operator:
        return "spectral" if is_by_rows(slices, along) or is_by_rows(along, slices) else None
    return f"row-l{p:g}" if shape[ball.axis] == entries.shape[1] and (slices == slices[:, :1]).all() else None


def _radii(tables: list[Table], layout: Layout, used: set[str]) -> Radii | None:
    """None unless the layer takes each entry of its leaves once, and they alone lie in its balls, around 0."""
    blocks = {node.name: layout[node.name] for node, _ in tables}
    for path, block in blocks.items():
        entries = np.hstack([own for node, own in tables if node.name == path])
        if not np.array_equal(np.sort(entries, None), np.arange(math.prod(block.shape))):
            return None
    group = block.group and block.group[0]
    fellows = {other for other in used if group and (own := layout[other].group) and own[0] == group}
    if blocks.keys() != (fellows or {path}) or (group and len(block.parts) > 1):
        return None
    radii: Radii = {}
    for part in (part for each in blocks.values() for part in each.parts):
        if not (norm := _norm(part.ball, block.shape, entries)) or np.any(part.centre):
            return None
        norm = norm.replace("l1", "row-l1") if norm == "l1" and len(entries) == 1 else norm
        radii[norm] = min(part.radius, radii.get(norm, math.inf))
    return radii


def _built_in(radii: list[Radii], shapes: list[tuple[int, int]], **settings: Any) -> FNN | Projection | None:
    """The class with these balls, for matrices of these ``shapes``."""
    (*hidden, head), widths, targets = radii, [rows for rows, _ in shapes[:-1]], shapes[-1][0]
    norms, ((head_norm, head_bound), *more) = {norm for own in hidden for norm in own}, head.items()
    bounds: Any = np.array([min(own.values()) for own in hidden])
    if more or head_norm == "spectral":
        return None
    if norms == {"row-l1"} and head_norm.endswith("l1"):
        norm, second = "row-l1", None
    elif norms <= {"l2", "spectral"} and head_norm.endswith("l2"):
        implied = bounds * np.sqrt([min(shape) for shape in shapes[:-1]])
        frobenius = np.minimum([own.get("l2", math.inf) for own in hidden], implied)
        norm = "frobenius" if (frobenius <= bounds).all() else "spectral"
        second = frobenius.tolist() if norm == "spectral" and (frobenius < implied).any() else None
    else:
        return None
    net = FNN(widths, bounds if np.ptp(bounds) else bounds[0], head_bound, norm, **settings, frobenius_bound=second)
    heads = "separate" if head_norm.startswith("row-") else "joint"
    return net if targets == 1 else Projection(net, targets, heads, "shared")


def _tables(layer: Dense) -> list[Table]:
    return [layer.bias.at((..., None)), layer.matrix] if layer.bias else [layer.matrix]


def _chain(outputs: Node, layout: Layout, centres: Weights) -> Chain | None:
    inputs, layers = last_layers(outputs)
    if len(layers) < 2 or not isinstance(inputs.node, Constant) or layers[-1].activation:
        return None
    (sigma, *others), (bias, *mixed) = {own.activation for own in layers[:-1]}, {bool(own.bias) for own in layers[1:]}
    tables = list(map(_tables, layers))
    if others or not sigma or mixed or not all(isinstance(node, Parameter) for own in tables for node, _ in own):
        return None
    paths = [path for own in tables for path in {node.name for node, _ in own}]
    radii = [found for own in tables if (found := _radii(own, layout, set(paths)))]
    if len(set(paths)) < len(paths) or len(radii) < len(layers) or (bias and not layers[0].bias):
        return None
    features = inputs.node.at(inputs.entries)
    features = np.insert(features, 0, 1, axis=1) if layers[0].bias and not bias else features
    shapes = [(len(own[0].entries), sum(entries.shape[1] for _, entries in own)) for own in tables]
    built_in = _built_in(radii, shapes, activation=sigma.name, leak=sigma.leak or FNN.leak, bias=bias)
    if built_in is None:
        return None
    check_range(built_in, built_in.radius(features))
    return Chain(built_in, features, tables, centres)


def chain_of(outputs: Node, layout: Layout, centres: Weights) -> Chain | None:
    """The built-in network that these ``outputs`` are, if the graph shows that they are one."""
    try:
        return _chain(outputs, layout, centres)
    except (NoRuleError, InputError, MemoryError):  # FNN refuses other activations, and sizes or radii out of range
        return None
