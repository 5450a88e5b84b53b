"""What every format is read into: named columns whose values come in blocks, so that a large file is held once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from radcomp.core.arrays import Array, is_sparse
from radcomp.core.errors import InputError

BLOCK_ENTRIES = 2**19
"""4 MB of float64: small beside a large file, and enough to hide the cost of a Python loop."""
UNUSED = {
    "index": "it holds the row labels that pandas or R adds when it saves a table, and is no input",
    "row_names": "row names, since the header is one cell short",
    "empty": "empty",
    "dates": "a spreadsheet's dates",
    "type": "neither numbers nor text",
    "role": "not among the @inputs",
    "id": "an id or a counter",
    "target": "a target, and not among the labels",
}


class Notice(str):
    """One thing that ``read`` left out, filled in or guessed. As a string it is the sentence, with any advice."""

    kind: str
    """What it is about, such as "id", "labels", "text" or "total"."""
    text: str
    """The sentence without its advice and its full stop."""
    columns: tuple[str, ...]
    """The names of the file's columns that it is about."""
    rows: tuple[int, ...]
    """The rows that it is about, numbered as an editor shows them."""
    values: tuple[str, ...]
    """The contents of cells that it quotes."""

    def __new__(
        cls,
        kind: str,
        text: str,
        advice: str = "",
        columns: Iterable[str] = (),
        rows: Iterable[int] = (),
        values: Iterable[str] = (),
    ) -> Self:
        self = super().__new__(cls, f"{text}; {advice}." if advice else f"{text}.")
        self.kind, self.text = kind, text
        self.columns, self.rows, self.values = tuple(columns), tuple(map(int, rows)), tuple(values)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str.__new__, (Notice, str(self)), vars(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as ``--json`` and result files hold it."""
        parts = {name: list(getattr(self, name)) for name in ("columns", "rows", "values")}
        return {"kind": self.kind, "text": f"{self.text}.", **parts}


class BadRow(InputError):
    """A fault in one row of a file, which does not matter if ``--rows`` ends above it."""

    def __init__(self, message: str, number: int = 0) -> None:
        super().__init__(message)
        self.number = number


class Flaw(NamedTuple):
    """Why a column cannot be used as numbers."""

    message: str
    row: int = 0
    """The number of the first row at fault; 0 if the whole column is."""
    fix: str = ""
    """The advice, if there is better than to leave the column out."""


def block_rows(columns: int) -> int:
    """The rows in a block of about 4 MB."""
    return max(1, BLOCK_ENTRIES // max(1, columns))


@dataclass
class SourceTable:
    names: list[str]
    rows: int
    blocks: Callable[[Sequence[int]], Iterator[Array]]
    """Successive float64 rows of the given columns. A missing cell is NaN, and text is an index into its levels."""
    text: dict[int, Callable[[], list[str]]] = field(default_factory=dict)
    """The levels of each text column, on demand."""
    nominal: set[int] = field(default_factory=set)
    """Columns that the file declares to be categories."""
    flaws: dict[int, Flaw] = field(default_factory=dict)
    """Text columns that seem meant as numbers, with the error to give if one is used."""
    unused: dict[int, str] = field(default_factory=dict)
    """Columns that are left out unless asked for, each with its key in ``UNUSED``."""
    labels: list[int] = field(default_factory=list)
    """The columns that the file itself marks as labels."""
    shape: tuple[int, ...] = ()
    """The shape of one row, if the file holds an array of more than two axes."""
    row_numbers: Sequence[int] | Array | None = None
    """Where each row is in the file, if that is not simply its position."""
    owners: Sequence[str] | None = None
    """If the file is stored by columns, the stored column that holds each, so that few need be open at once."""
    notices: list[Notice] = field(default_factory=list)
    matrix: Any = None
    """If the file is sparse, the CSR matrix of its first columns."""

    def numbers(self, rows: Iterable[int]) -> list[int]:
        return [row + 1 if self.row_numbers is None else self.row_numbers[row] for row in rows]

    def place(self, row: int, column: int) -> str:
        return f"row {self.numbers([row])[0]}, column {self.names[column]!r}"

    def cells(self, column: int) -> Array:
        return np.concatenate([block[:, 0] for block in self.blocks([column])])

    def named(self, columns: Iterable[int]) -> list[str]:
        return [self.names[j] for j in columns]

    def tell(self, kind: str, text: str, advice: str = "", columns: Iterable[int] = (), **quoted: Any) -> None:
        self.notices.append(Notice(kind, text, advice, self.named(columns), **quoted))

    def set_levels(self, column: int, levels: list[str]) -> None:
        self.text[column] = lambda: levels


def positions(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(j) for j in range(1, count + 1)]


def of_arrays(names: list[str], parts: Sequence[Array]) -> SourceTable:
    """A table of vectors and matrices (dense, mapped or CSR) of equal length, side by side."""
    parts = [part[:, None] if part.ndim == 1 else part for part in parts]
    starts = np.cumsum([0, *(part.shape[1] for part in parts)])
    rows = parts[0].shape[0]

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        wanted = np.asarray(columns)
        owners = np.searchsorted(starts, wanted, side="right") - 1
        places = {owner: np.flatnonzero(owners == owner) for owner in np.unique(owners)}
        step = block_rows(len(wanted))
        for start in range(0, rows, step):
            block = np.empty((min(step, rows - start), len(wanted)))
            for owner, at in places.items():
                piece = parts[owner][start : start + step][:, wanted[at] - starts[owner]]
                block[:, at] = piece.toarray() if hasattr(piece, "toarray") else piece
            yield block

    return SourceTable(names, rows, blocks, matrix=parts[0] if is_sparse(parts[0]) else None)
