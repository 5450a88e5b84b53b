"""The dense layers at the end of a graph, read back from its outputs.

Entries are followed and no values are tried, so it makes no difference how a product or a transpose was written.
"""

from typing import Any, NamedTuple

import numpy as np

from radcomp.core.arrays import Array
from radcomp.graph import curves
from radcomp.graph.nodes import Constant, Curve, Move, Node, Pair, Parameter, Pooled, Products

MOST_INPUTS = 2**27
"""The most inputs of one layer, over all rows, that are followed. Each takes several indices of 8 bytes."""


class Table(NamedTuple):
    """Entries of a node, by their flat indices."""

    node: Node
    entries: Array

    @property
    def is_leaf(self) -> bool:
        return isinstance(self.node, Parameter | Constant)

    @property
    def constants(self) -> Array:
        assert isinstance(self.node, Constant)
        return self.node.whole.flat[self.entries].astype(np.float64, copy=False)

    def at(self, index: Any) -> "Table":
        return Table(self.node, self.entries[index])

    def without(self, column: int) -> "Table":
        return Table(self.node, np.delete(self.entries, column, 1))


class Dense(NamedTuple):
    matrix: Table
    """Of shape (out, in)."""
    bias: Table | None
    activation: curves.Named | None
    """What follows the layer, if anything does."""


def _followed(node: Node, entries: Array) -> Table:
    """The same numbers, from before all that only rearranges or copies them."""
    while True:
        if isinstance(node, Move) and len(parts := node.split(entries)) == 1 and (parts[0][1] >= 0).all():
            node, entries = parts[0]
        elif isinstance(node, Curve) and node.forms[earliest := next(iter(node.forms))] == curves.IDENTITY:
            node = earliest
        else:
            return Table(node, entries)


def _is_shared(table: Table) -> bool:
    """Whether these are weights: a leaf of which every row takes the same."""
    if not table.is_leaf:
        return False
    numbers = table.constants if isinstance(table.node, Constant) else table.entries
    return bool((numbers == numbers[:1]).all())


def activated(table: Table) -> tuple[curves.Named | None, Table]:
    """The activation that gave these entries, if one did, and its arguments."""
    for source, terms in table.node.forms.items() if isinstance(table.node, Curve) else ():
        if found := curves.named(terms):
            return found, _followed(source, table.entries)
    return None, table


def _with_weights(tables: list[Table]) -> tuple[Table, Table] | None:
    """Of two operands, the weights and the other. On a single row a constant is shared too, and counts as the data."""
    first, second = sorted(tables, key=lambda table: not isinstance(table.node, Parameter))
    return next(((a.at(0), b) for a, b in ((first, second), (second, first)) if _is_shared(a)), None)


def _operands(kind: str, table: Table) -> tuple[Table, Table] | None:
    if not (isinstance(table.node, Pair) and table.node.kind == kind):
        return None
    return _with_weights([_followed(operand, table.entries) for operand in table.node.operands])


def _product(table: Table) -> tuple[Table, Table] | None:
    """The matrix, (out, in), and the inputs, (n, in), whose product these are."""
    node, entries = table
    if isinstance(node, Pooled) and node.kind == "sum" and entries.shape[1] == 1:  # as in (h * w).sum(-1)
        terms = node.vectors.at(entries[:, 0])
        found = _operands("product", _followed(node.vectors.node, terms)) if (terms >= 0).all() else None
        return found and (found[0].at(None), found[1])
    if not isinstance(node, Products):
        return None
    sides, choices = list(zip((node.left, node.right), node.factors(entries), strict=True)), []
    for (weights, units), (inputs, rows) in (sides, sides[::-1]):
        is_small = len(entries) * inputs.table.shape[1] <= MOST_INPUTS
        if is_small and (units == units[:1]).all() and (rows == rows[:, :1]).all():
            own, others = weights.at(units[0]), inputs.at(rows[:, 0])
            if (own >= 0).all() and (others >= 0).all() and (matrix := _followed(weights.node, own)).is_leaf:
                choices.append((matrix, _followed(inputs.node, others)))
    return min(choices, key=lambda choice: not isinstance(choice[0].node, Parameter), default=None)


def _column_of_ones(table: Table) -> tuple[int, Table] | None:
    """Where a 1 was joined to each row: its column, and the rest."""
    if isinstance(table.node, Constant) and table.entries.shape[1] > 1 and (table.at(-1).constants == 1).any():
        columns = np.flatnonzero((table.constants == 1).all(0)).tolist()
        return (columns[0], table.without(columns[0])) if columns else None
    parts = table.node.split(table.entries) if isinstance(table.node, Move) else []
    for (ones, places), (node, entries) in (parts, parts[::-1]) if len(parts) == 2 else ():
        column = int(places[0].argmax())
        own, rest = _followed(ones, places[:, column]), np.delete(entries, column, 1)
        is_whole = (own.entries >= 0).all() and (rest >= 0).all()
        if is_whole and isinstance(own.node, Constant) and (own.constants == 1).all():
            return column, _followed(node, rest)
    return None


def last_layers(outputs: Node) -> tuple[Table, list[Dense]]:
    """All the layers that can be read, in the order of their use; and before that, the (n, d) inputs of the first."""
    table, layers = _followed(outputs, np.arange(outputs.size).reshape(outputs.shape[0], -1)), list[Dense]()
    while True:
        activation, scores = activated(table)
        bias, scores = _operands("sum", scores) or (None, scores)
        if not (table.entries.size and (product := _product(scores))):
            return table, layers
        matrix, table = product
        if not bias and (joined := _column_of_ones(table)):
            column, table = joined
            bias, matrix = matrix.at((..., column)), matrix.without(column)
        layers.insert(0, Dense(matrix, bias, activation))
