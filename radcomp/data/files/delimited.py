"""CSV, TSV and their kin. The csv module reads any of them; pandas takes over for the body of a large, regular one."""

import csv
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from radcomp.core.errors import InputError
from radcomp.core.sizes import check_memory, check_table
from radcomp.data.files import chunked, word2vec
from radcomp.data.files.cells import ABSENT, Cell, decimal_mark, is_number, tidy
from radcomp.data.files.grid import of_columns, of_rows
from radcomp.data.files.layout import SAMPLE, GridLayout, Row, column, layout
from radcomp.data.files.separator import lines_of, separator, split
from radcomp.data.files.source import Source
from radcomp.data.files.table import BadRow, SourceTable, block_rows

LARGE = 2**20
"""The characters from which a file is read with pandas. Below this, importing pandas takes longer than it saves."""
CELL_BYTES = 100
"""About what a cell takes as a Python string in a list."""
NUMBER_BYTES = 16
"""The bytes of one number: a float64 in the table, and again in the array that is made from it."""
SAMPLE_CELLS = 2**18
FEWEST_SAMPLE_ROWS = 6
"""A sample of long rows ends at so many cells, once it has so many rows."""
FEWEST_CHUNK_ROWS = 256
PIECE = 2**22
"""The characters to count at a time."""


def _rows(source: Source, sep: str, *, sample: bool = False, strict: bool = True) -> list[Row]:
    """Text after a closing quote is let through only while no cell spans lines, since a stray quote swallows rows."""
    rows: list[Row] = []
    number = size = 0
    with source.text() as stream:
        reader = split(lines_of(source, stream), sep, strict=strict)
        try:
            for cells in islice(reader, source.last_row):
                if not strict and reader.line_num != number + 1:
                    raise csv.Error
                number += 1
                size += len(cells)
                cells = [tidy(cell) for cell in cells]
                if any(cells):
                    rows.append(Row(number, cells))
                if sample and (len(rows) == SAMPLE or (size > SAMPLE_CELLS and len(rows) >= FEWEST_SAMPLE_ROWS)):
                    break
        except csv.Error as error:
            if strict and "expected after" in str(error):
                return _rows(source, sep, sample=sample, strict=False)
            fix = f"correct that row, or {word2vec.ADVICE}" if sep == " " else "correct that row"
            raise BadRow(
                f"{source.name}, row {number + 1} has a quote that is not closed, or a huge cell; {fix}.", number + 1
            ) from None
    return rows


def _size(source: Source, width: int) -> tuple[int, int]:
    """Lines and characters. A file past the limits is refused as soon as that shows."""
    lines = size = 0
    with source.text() as stream:
        for piece in iter(lambda: stream.read(PIECE), ""):
            lines += piece.count("\n")
            size += len(piece)
            check_table(f"the start of {source.name}", (max(0, lines - SAMPLE), width))
    return lines + 1, size


def _has_more(source: Source, sep: str, first: int, width: int, blank: set[int]) -> bool:
    """Whether there is a cell that pandas passed over: past the ``width``, or in a row that it took to be ``blank``."""
    with source.text() as stream:
        rows = islice(enumerate(split(lines_of(source, stream), sep), 1), first - 1, None)
        try:
            return any(tidy(cell) for number, cells in rows for cell in cells[0 if number in blank else width :])
        except csv.Error:
            return True


def _are_plain(cells: Sequence[Cell], decimal: str) -> bool:
    """Whether pandas can parse these cells as numbers."""
    plain = re.compile(rf"[-+\deE{decimal}]+")
    return all(is_number(cell) and plain.fullmatch(str(cell)) for cell in cells if cell not in ABSENT)


def _pandas_settings(sep: str, decimal: str, width: int, texts: list[int]) -> dict[str, Any]:
    """There is one spare column, which shows a row that is too long."""
    return {
        "engine": "c",
        "chunksize": max(FEWEST_CHUNK_ROWS, block_rows(width)),
        "sep": r"\s+" if sep == " " else sep,
        "decimal": decimal,
        "skipinitialspace": True,
        "header": None,
        "names": range(width + 1),
        "index_col": False,
        "skip_blank_lines": False,
        "dtype": dict.fromkeys(range(width), np.float64) | dict.fromkeys(texts, object),
        "converters": {width: len},
        "na_values": sorted(ABSENT),
        "keep_default_na": False,
    }


def _with_pandas(source: Source, sep: str, found: GridLayout, body: Sequence[Row], lines: int) -> SourceTable | None:
    """The table as pandas reads it, or None if the rest of the file is not like its first rows."""
    import pandas as pd

    width = found.width
    first = body[0].number
    sample = [column(body, j) for j in range(width)]
    decimal = source.options.decimal or decimal_mark(source.name, sample, sep)
    texts: dict[int, list[str]] = {j: [] for j in range(width) if not _are_plain(sample[j], decimal)}
    numeric = [j for j in range(width) if j not in texts]
    size = lines * (NUMBER_BYTES * width + CELL_BYTES * len(texts))
    check_memory(source.name, size, "save it as Parquet, which is read in parts")
    values = np.empty((len(numeric), lines))
    numbers = []
    blank = set()
    rows = 0
    with source.text() as stream, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        for _ in islice(split(lines_of(source, stream), sep), first - 1):
            pass
        try:
            for frame in chunked.frames(stream, **_pandas_settings(sep, decimal, width, list(texts))):
                if frame.pop(width).any():
                    return None
                is_blank = frame.isna().all(axis=1).to_numpy()
                at = frame.index.to_numpy() + first
                blank.update(at[is_blank].tolist())
                numbers.append(at[~is_blank])
                frame = frame[~is_blank]
                values[:, rows : rows + len(frame)] = frame[numeric].to_numpy().T
                for j, cells in texts.items():
                    cells += [tidy(cell) if isinstance(cell, str) else "" for cell in frame[j].tolist()]
                rows += len(frame)
        except (ValueError, pd.errors.ParserWarning):
            return None
    if (blank or chunked.is_lax()) and _has_more(source, sep, first, width, blank):
        return None
    columns: dict[int, Any] = {**texts, **dict(zip(numeric, values[:, :rows], strict=True))}
    cells = [columns[j] for j in range(width)]
    return of_columns(source.name, found, cells, np.concatenate(numbers), decimal, source.options)


def _table(source: Source, sep: str) -> SourceTable:
    options = source.options
    sample = _rows(source, sep, sample=True)
    if sample and source.last_row is None and not options.ignore:
        found = layout(source.name, sample, options)
        lines, size = _size(source, found.width)
        body = sample[found.start :]
        if size > LARGE and len(body) > 1 and len(sep) == 1:
            table = _with_pandas(source, sep, found, body, lines)
            if table:
                return table
        check_memory(f"{source.name}, read cell by cell,", CELL_BYTES * lines * found.width, "save it as Parquet")
    return of_rows(source.name, _rows(source, sep), options, sep)


def read(source: Source) -> SourceTable:
    sep = source.options.sep or ("\t" if source.options.format == "tsv" else separator(source))
    table = _table(source, sep)
    is_settled = source.options.sep or source.options.as_is
    if sep == " " and not is_settled and any("\n" in level for level in table.text.get(0, list)()):
        raise InputError(
            f"quotes join several lines of {source.name} into one row; {word2vec.ADVICE}, or else add --sep space."
        )
    return table
