"""A model's graph on given data, in the few kinds of node that JAX traces and PyTorch calls are both read into.

Each node is an array. Its entries are referred to by their flat indices, and −1 stands for padding. So the graph
need not say which axes are examples or channels: whoever follows it back from the outputs finds that out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from radcomp.core.arrays import Array
from radcomp.graph.curves import Terms

CONSTANT, AFFINE, NONLINEAR = 0, 1, 2
"""How a node depends on the free parameters. That of a product is the sum of those of its factors."""
COMBINE = {"sum": np.add, "product": np.multiply, "max": np.maximum}
"""What each ``kind`` of a pair or of pooling computes."""
TOO_LARGE = "more activations than can be followed (use fewer rows)"


class NoRuleError(Exception):
    """No bound follows from a graph. The message completes "a free parameter reaches ..."."""


@dataclass(eq=False, repr=False)
class Node:
    name: str
    """The operation that made it, for messages; for a parameter, its path."""
    shape: tuple[int, ...]
    degree: int
    call: str = field(default="", kw_only=True)
    """The PyTorch operation whose result it is, for messages."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Parameter(Node):
    """A free parameter."""


class Opaque(Node):
    """The result of an operation that has no rule, or anything computed from that."""


@dataclass(eq=False, repr=False)
class Constant(Node):
    """Anything that no free parameter reaches: data, the output of a frozen trunk, or a fixed weight."""

    array: Array
    """The constant's values, which broadcast to the node's shape."""

    @property
    def whole(self) -> Array:
        return np.broadcast_to(self.array, self.shape)

    def at(self, entries: Array) -> Array:
        values = np.where(entries < 0, 0.0, self.whole.flat[entries.ravel()].reshape(entries.shape))
        if not np.isfinite(values).all():
            raise NoRuleError("an operation with a constant that is not finite")
        return values


@dataclass(eq=False, repr=False)
class Move(Node):
    """Entries of other nodes, rearranged: by reshaping, slicing, joining, padding or indexing."""

    sources: tuple[Node, ...]
    locate: Callable[[], Array]

    @cached_property
    def places(self) -> Array:
        """For each entry, its index among those of all the sources, one after another."""
        return self.locate().ravel()

    def split(self, entries: Array) -> list[tuple[Node, Array]]:
        """For each source that is used, the entries that are taken from it, with −1 in place of the others."""
        places, found, start = np.where(entries < 0, -1, self.places[entries]), [], 0
        if len(self.sources) == 1:
            return [(self.sources[0], places)]
        for source in self.sources:
            if (is_own := (places >= start) & (places < start + source.size)).any():
                found.append((source, np.where(is_own, places - start, -1)))
            start += source.size
        return found


@dataclass(eq=False, repr=False)
class Curve(Node):
    """An elementwise function of one other node."""

    forms: dict[Node, Terms]
    """The curve in terms of each earlier node of which it is an elementwise function, the earliest first."""


@dataclass(eq=False, repr=False)
class Pair(Node):
    """The elementwise sum, product or maximum of two nodes of its shape."""

    kind: str
    operands: tuple[Node, Node]


class Vectors(NamedTuple):
    """Vectors of entries of a node, such as rows, patches or windows. Number a·P + p is ``starts[a] + table[p]``."""

    node: Node
    starts: Array
    table: Array
    """The offsets of each vector's entries, of shape (P, length), with −1 for padding."""

    @property
    def total(self) -> int:
        return len(self.starts) * len(self.table)

    def at(self, numbers: Array) -> Array:
        """The entries of these vectors, along a new last axis."""
        own = self.table[numbers % len(self.table)]
        return np.where(own < 0, -1, own + self.starts[numbers // len(self.table), None])


@dataclass(eq=False, repr=False)
class Pooled(Node):
    """The sum or the maximum of each vector."""

    kind: str
    vectors: Vectors


@dataclass(eq=False, repr=False)
class Products(Node):
    """Within each of so many groups, the inner products of all ``left`` vectors with all ``right`` ones."""

    groups: int
    left: Vectors
    right: Vectors

    def factors(self, entries: Array) -> tuple[Array, Array]:
        """The numbers of the left and of the right vector behind each entry."""
        lefts, rights = self.left.total // self.groups, self.right.total // self.groups
        return entries // rights, entries // (lefts * rights) * rights + entries % rights


@dataclass(eq=False, repr=False)
class Graph:
    outputs: Node
    """The node of the model's outputs, of shape (n,) or (n, c)."""
    layout: dict[str, Any]
    """The ``Block`` of each free parameter."""
    known: dict[Any, Any] = field(default_factory=dict)
    """What was worked out from the graph."""
    agrees: Callable[[float], bool] = lambda _: True
    """Whether the graph gives the model's own outputs. It may be costly, so it is asked only with a bound."""
    chain: Callable[[], Any] = lambda: None
    """The built-in network that the model is, with its features, if it is one."""
