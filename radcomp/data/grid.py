"""Find the table in a grid of cells as people lay it out: under a title, beside an index, above a total."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from radcomp.arrays import Array
from radcomp.data.cells import Cell, as_codes, as_numbers, decimal_mark, first_flaw, is_number, is_word, number, spelled
from radcomp.data.options import Options, counted, listed
from radcomp.data.table import Table, of_arrays
from radcomp.errors import InputError
from radcomp.limits import check_table

SAMPLE = 200
"""The rows from which the layout is told."""
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale?|totaal|mean|average):?", re.IGNORECASE)
INDEX = re.compile(r"|unnamed: ?\d+(\.\d+)?", re.IGNORECASE)
DATE = re.compile(r"(?<![a-z])dat(e|um)(?![a-z])", re.IGNORECASE)
COUNTER = re.compile(r"index|level_0|id|row|no\.?|nr\.?|#", re.IGNORECASE)


class Row(NamedTuple):
    number: int
    cells: Sequence[Cell]

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]


class Layout(NamedTuple):
    header: list[str] | None
    start: int
    """The index of the first row of data."""
    width: int
    notices: list[str]


def usual_width(rows: Sequence[Sequence[Cell]]) -> int:
    """The length of row that accounts for the most cells."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] > 1 and width > 1, counts[width] * width, -width))


def column(rows: Sequence[Row], j: int) -> list[Cell]:
    return [row.cells[j] if j < len(row.cells) else "" for row in rows]


def _numbers_are_names(name: str, row: Row, below: Sequence[Row], numeric: list[int]) -> bool:
    """pandas saves unnamed columns under 0, 1, 2, ...; a run of years might be either."""
    cells = [row.cells[j] for j in numeric if j < len(row.cells)]
    words = [spelled(cell) for cell in cells if is_number(cell)]
    if len(words) < 2 or not below or not all(re.fullmatch(r"\d{1,7}", word) for word in words):
        return False
    if any(int(b) != int(a) + 1 for a, b in pairwise(words)):
        return False
    if 1900 <= int(words[0]) <= 2100:
        raise InputError(
            f"{name}, row {row.number}: {listed(words, 3)} may be names or data; add --header or --no-header."
        )
    values = (number(cell, ".") or number(cell, ",") or 0 for row in below for cell in row.cells)
    return words[0] == "0" and (len(words) < len(cells) or any(value % 1 for value in values))


def _first_data(rows: Sequence[Row], numeric: list[int], width: int) -> int:
    """The first row that looks like those below it."""
    for i, row in enumerate(rows):
        if numeric:
            cells = [row.cells[j] for j in numeric if j < len(row.cells)]
            alike = 2 * sum(map(is_number, cells)) > len(numeric)
        else:
            below = [set(map(spelled, column(rows[i + 1 :], j))) for j in range(width)]
            pairs = zip(map(spelled, row.cells), below, strict=False)
            alike = 2 * sum(cell in rest or set(map(len, rest)) == {len(cell)} for cell, rest in pairs) > width
        if alike and 2 * len(row.filled) > max(len(other.filled) for other in rows[i:]):
            return i
        if not numeric and len(row.filled) == width:
            return i + 1
    return 1 if any(map(is_word, rows[0].cells)) else 0


def _uncommented(row: Row, width: int) -> Row:
    """numpy.savetxt writes its header as a comment. A comment of any other length is a title."""
    if not (first := str(row.cells[0])).startswith("#") or len(row.cells) == width:
        return Row(row.number, [first[2:], *row.cells[1:]]) if first.startswith("# ") else row
    is_header = first == "#" and len(row.cells) == width + 1
    return Row(row.number, row.cells[1:] if is_header else [" ".join(map(str, row.cells))])


def layout(name: str, rows: Sequence[Row], header: bool | None) -> Layout:
    """Where the header and the data are, among the first rows that are not empty."""
    width = usual_width([row.cells for row in rows])
    check_table(name, (len(rows), width))
    rows = [_uncommented(row, width) for row in rows]
    body = rows[len(rows) // 2 :]
    numeric = [j for j in range(width) if 2 * sum(map(is_number, cells := column(body, j))) >= _count(cells)]
    start, notices = _first_data(rows, numeric, width), []
    most = max(len(row.filled) for row in rows)

    def has_names(row: Row) -> bool:
        return not numeric or any(is_word(row.cells[j]) for j in numeric if j < len(row.cells))

    def is_units(row: Row) -> bool:
        """A dash stands for no unit, and a row of them for a rule."""
        return (has_names(row) and not _has_data(row)) or set(row.filled) == {"-"}

    def is_title(row: Row) -> bool:
        return len(row.filled) == 1 < most and is_word(row.filled[0]) and (len(row.cells) < width or most > 2)

    above = [
        i for i in range(start) if has_names(rows[i]) and 2 * len(rows[i].filled) >= most and not is_title(rows[i])
    ]
    at = max(above, key=lambda i: len(set(rows[i].filled)), default=None) if header is not False else None
    if at is None:
        start = next((i for i in range(start) if not is_title(rows[i])), start)
        if header or (header is None and _numbers_are_names(name, rows[start], rows[start + 1 :], numeric)):
            at, start = start, start + 1
            notices += [] if header else ["The first row, 0, 1, ..., was read as names; --no-header reads it as data."]
        elif header is None:
            notices.append("Found no header, so the columns are named 1, 2, ...; --header takes names from row 1.")
    else:
        if header is None and _has_data(rows[at]):
            notices.append(f"Row {rows[at].number} was read as names, numbers and all; --no-header reads it as data.")
        # A row of units goes, but not a row of data that merely has gaps.
        start = next((i for i in range(at + 1, start) if not is_units(rows[i])), start)
    if skipped := [spelled(rows[i].filled[0]) for i in range(start) if i != at]:
        notices.append(f"Left out {counted(len(skipped), 'row')} above the data, starting {listed(skipped, 3)}.")
    if at is None:
        return Layout(None, start, width, notices)
    names = [spelled(cell) for cell in rows[at].cells]
    if len(names) == width - 1 and _is_index(column(rows[start:], 0)):  # as R writes row names
        names.insert(0, "")
    return Layout(names, start, len(names), notices)


def _count(cells: Sequence[Cell]) -> int:
    return max(1, sum(is_number(cell) or is_word(cell) for cell in cells))


def _has_data(row: Row) -> bool:
    return any(map(is_number, row.cells))


def _is_index(cells: Sequence[Cell]) -> bool:
    values = as_numbers(cells, ".")
    return len(set(cells)) == len(cells) if values is None else _counts(values)


def _counts(values: Array) -> bool:
    return len(values) > 1 and np.array_equal(values, values[0] + np.arange(len(values))) and values[0] in (0, 1)


def _footer(columns: Sequence[Any]) -> str | None:
    """The first word of the last row, if that row is a total or a note."""
    last = [(c, c[-1]) for c in columns if c[-1] != "" and c[-1] == c[-1]]
    if len(columns) < 2 or len(columns[0]) < 2 or not last:
        return None
    cells, word = last[0]
    is_note = len(last) == 1 and is_word(word) and (is_number(cells[0]) or bool(re.search(r"^[#*]|: ", word)))
    return word if is_word(word) and (is_note or (TOTAL.fullmatch(word) and cells.count(word) == 1)) else None


def _ends_in_sums(columns: Sequence[Array]) -> bool:
    sums = (np.count_nonzero(c) > 3 and np.isclose(np.nansum(c[:-1]), c[-1], 1e-6, 0) for c in columns)
    return len(columns) > 1 and all(sums)


def of_columns(name: str, found: Layout, columns: list[Any], numbers: Array, decimal: str) -> Table:
    """The table of these columns, each a list of cells or an array that is already parsed."""
    notices = list(found.notices)
    while word := _footer(columns):
        notices.append(f"Left out row {numbers[-1]}, {listed([word])}, as a total or a note.")
        columns, numbers = [cells[:-1] for cells in columns], numbers[:-1]
    parts: list[Array] = []
    names, levels, flaws, unused = [], {}, {}, {}
    for title, cells in zip(found.header or [""] * len(columns), columns, strict=True):
        values, j = cells if isinstance(cells, np.ndarray) else as_numbers(cells, decimal), len(parts)
        if values is None:
            values, levels[j] = as_codes(cells)
            if (i := first_flaw(cells, decimal)) is not None:
                flaws[j] = (i, cells[i])
        elif np.isnan(values).all() and (isinstance(cells, np.ndarray) or set(cells) == {""}):
            if not title:
                continue
            unused[j] = "empty"
        elif found.header and j == len(unused):
            is_whole = (values == np.round(values)).all()
            if (INDEX.fullmatch(title) and is_whole) or (COUNTER.fullmatch(title) and _counts(values)):
                unused[j] = "a saved index"
        if j not in levels and DATE.search(title) and ((values > 20_000) & (values < 80_000)).all():
            notices.append(f"Kept {listed([title])}, which may be a spreadsheet's dates; --drop leaves it out.")
        names.append(title or str(j + 1))
        parts.append(values)
    if not parts:
        raise InputError(f"{name} has no data below its header; give at least one row.")
    if _ends_in_sums([values for j, values in enumerate(parts) if j not in levels and j not in unused]):
        notices.append(f"Row {numbers[-1]} is the sum of the others; if it is a total, add --rows {len(numbers) - 1}.")
    table = of_arrays(names, parts)
    table.row_numbers, table.unused, table.notices = numbers, unused, notices
    for j, words in levels.items():
        table.set_levels(j, words)
    for j, (i, cell) in flaws.items():
        hint = "add --header if this row holds names, " if not found.header and not i else ""
        table.flaws[j] = f"{table.place(i, j)}: {listed([cell])} is not a plain number; {hint}correct it"
    return table


def of_rows(name: str, rows: Sequence[Row], options: Options, sep: str | None = None) -> Table:
    """The table in these rows, none of which is empty."""
    if not rows:
        raise InputError(f"{name} is empty; give a file with at least one row.")
    found = layout(name, rows[:SAMPLE], options.header)
    if not (body := rows[found.start :]):
        raise InputError(f"{name} has no data below its header; give at least one row, or add --no-header.")
    check_table(name, (len(body), found.width))
    for row in body:
        if any(cell != "" for cell in row.cells[found.width :]):
            raise InputError(
                f"{name}, row {row.number} has {len(row.cells)} cells where {found.width} are expected; "
                "quote any cell that holds the separator, or name the separator with --sep."
            )
    columns = [column(body, j) for j in range(found.width)]
    decimal = options.decimal or decimal_mark(name, columns, sep)
    table = of_columns(name, found, columns, [row.number for row in body], decimal)
    if decimal == "," and not options.decimal:
        table.notices.append("Numbers were read with a decimal comma.")
    return table
