"""Weka's ARFF, dense or sparse, with MEKA's convention for labels."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from radcomp.data.options import listed
from radcomp.data.source import Source
from radcomp.data.table import Table, of_arrays
from radcomp.errors import InputError
from radcomp.limits import check_table

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(\w+))", re.IGNORECASE)
VALUE = re.compile(rf"(?:{QUOTED}|[^,%])+|(?<=,)(?=,|$)|^(?=,)|%.*")


class Attribute(NamedTuple):
    name: str
    codes: dict[str, int] | None
    """None for a number. A string or date gains codes as its values are met."""
    declared: bool

    def value(self, word: str) -> float:
        if word in ("?", ""):
            return math.nan
        if self.codes is None:
            return float(_unquoted(word))
        if self.declared:
            return self.codes[_unquoted(word)]
        return self.codes.setdefault(_unquoted(word), len(self.codes))


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[:1] in ("'", '"') and word[-1] == word[0] else word


def _words(text: str) -> list[str]:
    words = VALUE.findall(text) if re.search("['\"%]", text) else text.split("," if "," in text else "\t")
    return [word.strip() for word in words if not word.startswith("%")]


def _lines(source: Source) -> Iterator[tuple[int, str]]:
    with source.text() as stream:
        for number, line in enumerate(map(str.strip, stream), 1):
            if line and not line.startswith(("%", "```")):
                yield number, line


def _header(source: Source, lines: Iterator[tuple[int, str]]) -> tuple[str, list[Attribute]]:
    relation = ""
    attributes: list[Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return relation, attributes
        if line.lower().startswith("@relation"):
            relation = line
        elif (match := ATTRIBUTE.match(line)) and match[2] is not None:
            levels = dict.fromkeys(map(_unquoted, _words(match[2])))
            attributes.append(Attribute(_unquoted(match[1]), {level: i for i, level in enumerate(levels)}, True))
        elif match and (kind := match[3].lower()) in ("numeric", "real", "integer", "string", "date"):
            attributes.append(Attribute(_unquoted(match[1]), {} if kind in ("string", "date") else None, False))
        else:
            raise InputError(
                f"{source.name}, line {number}: cannot read {listed([line])}; "
                "declare a numeric, nominal, string or date attribute, or start the data with @data."
            )
    raise InputError(f"{source.name} has no @data line; add one after the attributes.")


def _entries(line: str, width: int) -> list[tuple[int, str]]:
    """A sparse row omits zeros, and for a nominal attribute zero is its first level."""
    if not line.startswith("{"):
        words = _words(line)
        words = words[:-1] if len(words) == width + 1 and not words[-1] else words
        if len(words) != width:
            raise ValueError(f"it has {len(words)} values for {width} attributes")
        return list(enumerate(words))
    if not (match := re.fullmatch(r"\{([^{}]*)\}\s*(%.*)?", re.sub(QUOTED, lambda m: "_" * len(m[0]), line))):
        raise ValueError("a sparse row is {index value, ...}, with no weight after it")
    pairs = [word.split(None, 1) for word in _words(line[1 : match.end(1)]) if word]
    if not all(len(pair) == 2 and pair[0].isdecimal() and int(pair[0]) < width for pair in pairs):
        raise ValueError(f"each entry of a sparse row needs an index from 0 to {width - 1} and a value")
    return [(int(index), word) for index, word in pairs]


def _labels(source: Source, relation: str, attributes: list[Attribute]) -> list[int]:
    """MEKA's -C n marks the first n attributes, or the last if n is negative. Weka's class comes last."""
    width = len(attributes)
    if match := re.search(r"[\s:]-C\s+(-?\d{1,9})", relation):
        if abs(count := int(match[1])) >= width:
            raise InputError(f"{source.name} says -C {count}, but has {width} attributes; correct its @relation.")
        return list(range(count) if count >= 0 else range(width + count, width))
    return [width - 1] if width > 1 and attributes[-1].declared and attributes[-1].name.lower() == "class" else []


def read(source: Source) -> Table:
    lines = _lines(source)
    relation, attributes = _header(source, lines)
    numbers = [number for number, _ in lines]
    check_table(source.name, shape := (len(numbers), len(attributes)))
    values, lines = np.zeros(shape), _lines(source)
    _header(source, lines)
    for row, (number, line) in zip(values, lines, strict=True):
        try:
            entries = _entries(line, len(attributes))
        except ValueError as error:
            raise InputError(f"{source.name}, row {number}: {error}; correct that row.") from None
        for j, word in entries:
            try:
                row[j] = attributes[j].value(word)
            except (KeyError, ValueError):
                what = "one of its declared values" if attributes[j].declared else "a number"
                raise InputError(
                    f"{source.name}, row {number}, column {attributes[j].name!r}: {listed([word])} is not {what}; "
                    "correct it, or write ? for a missing value."
                ) from None
    table = of_arrays([attribute.name for attribute in attributes], [values])
    table.row_numbers, table.labels = numbers, _labels(source, relation, attributes)
    for j, (_, codes, declared) in enumerate(attributes):
        if codes is not None and declared and set(codes) <= {"0", "1"}:
            for_code = np.array([*map(float, codes)])
            known = ~np.isnan(values[:, j])
            values[known, j] = for_code[values[known, j].astype(int)]
        elif codes is not None:
            table.set_levels(j, list(codes))
            table.nominal |= {j} if declared else set()
    return table
