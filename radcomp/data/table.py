"""What every format is read into: named columns whose values come in blocks, so that a large file is held once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from radcomp.arrays import Array


def block_rows(columns: int) -> int:
    """The rows in a block of about 4 MB."""
    return max(1, 2**19 // max(1, columns))


@dataclass
class Table:
    names: list[str]
    rows: int
    blocks: Callable[[Sequence[int]], Iterator[Array]]
    """Successive float64 rows of the given columns. A missing cell is NaN, and text is an index into its levels."""
    text: dict[int, Callable[[], list[str]]] = field(default_factory=dict)
    """The levels of each text column, on demand."""
    nominal: set[int] = field(default_factory=set)
    """Text columns that the file declares to be categories."""
    flaws: dict[int, str] = field(default_factory=dict)
    """Text columns that seem meant as numbers, with the error to give if one is used."""
    unused: dict[int, str] = field(default_factory=dict)
    """Columns that are left out unless asked for, with the reason."""
    labels: list[int] = field(default_factory=list)
    """The columns that the file itself marks as labels."""
    shape: tuple[int, ...] = ()
    """The shape of one row, if the file holds an array of more than two axes."""
    row_numbers: Sequence[int] | None = None
    """Where each row is in the file, if that is not simply its position."""
    owners: Sequence[str] | None = None
    """If the file is stored by columns, the stored column that holds each, so that few need be open at once."""
    notices: list[str] = field(default_factory=list)

    def place(self, row: int, column: int) -> str:
        return f"row {row + 1 if self.row_numbers is None else self.row_numbers[row]}, column {self.names[column]!r}"

    def set_levels(self, column: int, levels: list[str]) -> None:
        self.text[column] = lambda: levels


def positions(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(j) for j in range(1, count + 1)]


def of_arrays(names: list[str], parts: Sequence[Array]) -> Table:
    """A table of vectors and matrices (dense, mapped or CSR) of equal length, side by side."""
    parts = [part[:, None] if part.ndim == 1 else part for part in parts]
    starts, rows = np.cumsum([0, *(part.shape[1] for part in parts)]), parts[0].shape[0]

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        wanted = np.asarray(columns)
        owners = np.searchsorted(starts, wanted, side="right") - 1
        places = {owner: np.flatnonzero(owners == owner) for owner in np.unique(owners)}
        for start in range(0, rows, step := block_rows(len(wanted))):
            block = np.empty((min(step, rows - start), len(wanted)))
            for owner, at in places.items():
                piece = parts[owner][start : start + step][:, wanted[at] - starts[owner]]
                block[:, at] = piece.toarray() if hasattr(piece, "toarray") else piece
            yield block

    return Table(names, rows, blocks)
