"""CSV, TSV and their kin. The csv module reads any of them; pandas takes over for the body of a large, regular one."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any

import numpy as np

from radcomp.data.cells import ABSENT, decimal_mark, is_number, is_word, tidy
from radcomp.data.grid import SAMPLE, Layout, Row, column, layout, of_columns, of_rows, usual_width
from radcomp.data.source import Source
from radcomp.data.table import Table, block_rows
from radcomp.errors import InputError
from radcomp.limits import COLUMNS, check_memory, check_table

LARGE = 2**20
"""Characters. Below this, importing pandas takes longer than it saves."""
LONGEST_LINE = 64 * COLUMNS
CELL_BYTES = 100


def _lines(source: Source, stream: IO[str]) -> Iterator[str]:
    """Lines that only frame the table come out empty, so that rows keep their numbers."""
    while line := stream.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise InputError(f"{source.name} has a line of over {LONGEST_LINE:,} characters; give one row a line.")
        yield "\n" if re.match(r'```|"?sep=."?\s*$', line) else line


def _split(lines: Iterable[str], sep: str, *, strict: bool = False) -> Any:
    if sep == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _separator(source: Source) -> str:
    """The separator that yields the most numbers, and then the most even rows."""
    with source.text() as stream:
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', stream.readline(20)):
            return declared[1]
    with source.text() as stream:
        lines = list(islice(filter(str.strip, _lines(source, stream)), 50))
    scores = {}
    for sep in "\t;|, ":
        if lines and sep in "".join(lines):
            check_table(source.name, (1, 1 if sep == " " else lines[-1].count(sep) + 1))
            try:
                rows = list(_split(lines, sep))
            except csv.Error:
                continue
            cells, width = [tidy(cell) for row in rows for cell in row[:200]], usual_width(rows)
            numbers, even = sum(map(is_number, cells)), sum(len(row) == width for row in rows)
            if width > 1 and (even > 1 or len(rows) <= 2):
                scores[sep] = (numbers / max(1, numbers + sum(map(is_word, cells))), even)
    if len(scores) > 1 and " " in scores and (scores[" "][0] < 0.9 or scores.get("\t", (0, 0))[1] >= scores[" "][1]):
        del scores[" "]
    sep = max(scores, key=scores.__getitem__, default=";" if ";" in "".join(lines) else ",")
    halves = [re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in lines]
    if sep == "," and all(halves[1:]) and any(match and match[1] for match in halves):
        if source.options.decimal == ",":
            return ";"
        if any("," not in line for line in lines):
            raise InputError(f"{source.name} may be two columns or one with decimal commas; add --sep , or --decimal ,")
    return sep


def _rows(source: Source, sep: str, most: int | None = None, *, strict: bool = True) -> list[Row]:
    """Text after a closing quote is let through only while no cell spans lines, since a stray quote swallows rows."""
    rows: list[Row] = []
    with source.text() as stream:
        reader, number, size = _split(_lines(source, stream), sep, strict=strict), 0, 0
        try:
            for cells in reader:
                if not strict and reader.line_num != number + 1:
                    raise csv.Error
                number, size = number + 1, size + len(cells)
                if any(cells := [tidy(cell) for cell in cells]):
                    rows.append(Row(number, cells))
                if len(rows) == most or (most and size > 2**18 and len(rows) > 5):
                    break
        except csv.Error as error:
            if strict and "expected after" in str(error):
                return _rows(source, sep, most, strict=False)
            raise InputError(
                f"{source.name}, row {number + 1} has a quote that is not closed, or a huge cell; correct that row."
            ) from None
    return rows


def _size(source: Source, width: int) -> tuple[int, int]:
    """Lines and characters. A file past the limits is refused as soon as that shows."""
    lines = size = 0
    with source.text() as stream:
        while piece := stream.read(2**22):
            lines, size = lines + piece.count("\n"), size + len(piece)
            check_table(f"the start of {source.name}", (max(0, lines - SAMPLE), width))
    return lines + 1, size


def _are_empty(source: Source, sep: str, numbers: set[int]) -> bool:
    with source.text() as stream:
        rows = enumerate(_split(_lines(source, stream), sep), 1)
        return not any(any(map(tidy, cells)) for number, cells in rows if number in numbers)


def _with_pandas(source: Source, sep: str, found: Layout, body: Sequence[Row], lines: int) -> Table | None:
    """None if the rest of the file is not like its first rows."""
    import pandas as pd

    width, first = found.width, body[0].number
    sample = [column(body, j) for j in range(width)]
    decimal = source.options.decimal or decimal_mark(source.name, sample, sep)
    plain = re.compile(rf"[-+\deE{decimal}]+")
    numeric = [
        j for j in range(width) if all(c in ABSENT or (is_number(c) and plain.fullmatch(str(c))) for c in sample[j])
    ]
    texts: dict[int, list[str]] = {j: [] for j in sorted(set(range(width)) - set(numeric))}
    check_memory(
        source.name, lines * (16 * width + CELL_BYTES * len(texts)), "save it as Parquet, which is read in parts"
    )
    values, numbers, blank, rows = np.empty((len(numeric), lines)), [], set(), 0
    with source.text() as stream, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        for _ in islice(_split(_lines(source, stream), sep), first - 1):
            pass
        settings = {"sep": r"\s+" if sep == " " else sep, "decimal": decimal, "skipinitialspace": True}
        settings |= {"header": None, "names": range(width + 1), "index_col": False, "skip_blank_lines": False}
        settings |= {"dtype": dict.fromkeys(range(width + 1), np.float64) | dict.fromkeys(texts, object)}
        settings |= {"na_values": sorted(ABSENT), "keep_default_na": False}
        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # its default parser could miss the last bit
            settings["float_precision"] = "round_trip"
        try:
            for frame in pd.read_csv(stream, engine="c", chunksize=max(256, block_rows(width)), **settings):
                if frame[width].notna().any():  # the spare column shows a row that is too long
                    return None
                is_blank, at = frame.isna().all(axis=1).to_numpy(), frame.index.to_numpy() + first
                blank.update(at[is_blank].tolist())
                numbers.append(at[~is_blank])
                frame = frame[~is_blank]
                values[:, rows : rows + len(frame)] = frame[numeric].to_numpy().T
                for j, cells in texts.items():
                    cells += [tidy(cell) if isinstance(cell, str) else "" for cell in frame[j].tolist()]
                rows += len(frame)
        except (ValueError, pd.errors.ParserWarning):
            return None
    is_fenced = bool(texts.get(0)) and texts[0][-1].startswith("```")
    if is_fenced or (blank and not _are_empty(source, sep, blank)):
        return None
    columns: dict[int, Any] = {**texts, **dict(zip(numeric, values[:, :rows], strict=True))}
    return of_columns(source.name, found, [columns[j] for j in range(width)], np.concatenate(numbers), decimal)


def read(source: Source) -> Table:
    options = source.options
    sep = options.sep or ("\t" if options.format == "tsv" else _separator(source))
    if sample := _rows(source, sep, SAMPLE):
        found = layout(source.name, sample, options.header)
        lines, size = _size(source, found.width)
        body = sample[found.start :]
        if size > LARGE and len(body) > 1 and (table := _with_pandas(source, sep, found, body, lines)):
            return table
        check_memory(f"{source.name}, read cell by cell,", CELL_BYTES * lines * found.width, "save it as Parquet")
    return of_rows(source.name, _rows(source, sep), options, sep)
