"""Word vectors as word2vec, fastText and GloVe write them: on each line a word, never quoted, and its numbers."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.core.sizes import check_table
from radcomp.data.files import chunked
from radcomp.data.files.source import Source
from radcomp.data.files.table import SourceTable, block_rows, of_arrays, positions

SIZES = re.compile(r"\s*(\d{1,18})[ \t]+(\d{1,9})\s*")
"""The first line of word2vec and fastText: the numbers of words and of entries."""
ROW = re.compile(r"[ \t]*([^ \t]+)((?:[ \t]+[-+]?[\d.][-+\d.eE]*)+)\s*")
CELL = re.compile(r"[^ \t\r\n]+")
PLAIN = {"sep": r"\s+", "quoting": csv.QUOTE_NONE, "header": None, "na_filter": False, "dtype": {0: str}}
"""For pandas: any word is only a word."""
ADVICE = "if each line is a word and its vector, add --format word2vec"


def _entries(line: str) -> int:
    match = ROW.fullmatch(line)
    return len(match[2].split()) if match else 0


def _declared_words(first: str, second: str) -> int | None:
    """None unless the first line gives the sizes. With one entry a word, it would be a row like the others."""
    sizes = SIZES.fullmatch(first)
    return int(sizes[1]) if sizes and int(sizes[2]) == _entries(second) > 1 else None


def shows_in(lines: list[str]) -> bool:
    """Whether these first lines are word vectors that no reader of tables could take."""
    if len(lines) > 1 and _declared_words(*lines[:2]) is not None:
        return True
    return all(map(_entries, lines)) and any(line.startswith('"') and line.count('"') % 2 for line in lines)


def _lines(stream: IO[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(stream, 1) if line.strip())


def _blocks(source: Source, skipped: int, width: int) -> Iterator[Array]:
    with source.text() as stream:
        list(islice(_lines(stream), skipped))
        for frame in chunked.frames(stream, nrows=source.options.rows, chunksize=block_rows(width), **PLAIN):
            check_table(f"the start of {source.name}", (frame.index[-1] + 1, frame.shape[1] - 1))
            yield frame.iloc[:, 1:].to_numpy(float)
    if chunked.is_lax():
        with source.text() as stream:
            rows = islice(islice(_lines(stream), skipped, None), source.options.rows)
            if any(len(CELL.findall(line)) > frame.shape[1] for _, line in rows):
                raise ValueError("it has too many")


def read(source: Source) -> SourceTable:
    with source.text() as stream:
        lines = filter(str.strip, stream)
        first, second = next(lines, ""), next(lines, "")
    declared = _declared_words(first, second)
    skipped, width = (0, _entries(first)) if declared is None else (1, _entries(second))
    try:
        x = np.concatenate(list(_blocks(source, skipped, width)))
    except (InputError, UnicodeError):
        raise
    except ValueError as error:
        with source.text() as stream:
            unlike = (i for i, line in islice(_lines(stream), skipped, None) if not 0 < _entries(line) == width)
            line = next((f"line {i}" for i in unlike), f"a line ({error})")
        raise InputError(f"{source.name}, {line} is not one word and {width or 'its'} numbers; correct it.") from None
    table = of_arrays(positions(x.shape[-1]), [x])
    table.tell("words", "Read as word vectors, without the word that starts each line")
    source.check_declared(declared, len(x))
    return table
