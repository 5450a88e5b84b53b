"""Decide what each column of a table becomes: a number, a one-hot block, a token, a label, or nothing."""

from typing import NamedTuple

import numpy as np

from radcomp.arrays import Array
from radcomp.data.options import Options, choose, counted, listed
from radcomp.data.table import Table
from radcomp.errors import InputError
from radcomp.limits import TARGETS


class Code(NamedTuple):
    """How one column of text or of classes is spread over several of 0 and 1."""

    names: list[str]
    values: Array
    """The values that the column takes, sorted."""
    ones: Array
    """A row for each value: the places of its ones, or -1 for none."""


Plan = dict[int, Code | None]
"""The columns in use, in order. None copies a number."""


class NotClasses(InputError):
    """A column cannot serve as labels."""


def _one_hot(name: str, levels: list[str], values: Array | None = None) -> Code:
    """Two levels need only one column, which marks the second."""
    ones = np.arange(len(levels)) - (len(levels) == 2)
    names = [f"{name}={level}" for level in (levels[1:] if len(levels) == 2 else levels)]
    return Code(names, np.arange(len(levels)) if values is None else values, ones[:, None])


def _names(table: Table, columns: list[int]) -> str:
    return listed([table.names[j] for j in columns])


def label_plan(name: str, table: Table, columns: list[int]) -> Plan:
    """Classes are those of the whole file, so that ``rows`` does not change the number of labels."""
    found = {j: np.empty(0) for j in columns if j not in table.text}
    for j in found.keys() & table.flaws.keys():
        raise InputError(f"{name}, {table.flaws[j]}.")
    for block in table.blocks(list(found)) if found else ():
        for j, cells in zip(found, block.T, strict=True):
            found[j] = values = np.union1d(found[j], cells[~np.isnan(cells)])
            if len(values) > TARGETS or not (np.isfinite(values) & (values == np.round(values))).all():
                raise NotClasses(
                    f"{name}, column {table.names[j]!r} holds measurements, not classes; "
                    "give --labels columns of classes (a number is a position, and last:N the last N columns)."
                )
    plan: Plan = {}
    for j in columns:
        if j in found and (set(found[j]) <= {0, 1} or set(found[j]) <= {-1, 1}):
            plan[j] = Code([table.names[j]], np.array([-1, 0, 1]), np.array([[-1], [-1], [0]]))
        elif j in found:
            plan[j] = _one_hot(table.names[j], [f"{value:.0f}" for value in found[j]], found[j])
        elif len(levels := table.text[j]()) > TARGETS:
            raise NotClasses(f"{name}, column {table.names[j]!r} has over {TARGETS:,} classes; choose other --labels.")
        else:
            plan[j] = _one_hot(table.names[j], levels)
    return plan


def _letters(table: Table, columns: list[int]) -> dict[int, list[str]]:
    """The columns that spell a sequence, with their levels: a letter in each of many, or a whole sequence in one."""
    text = [j for j in columns if j in table.text and j not in table.flaws]
    if not text or len(columns) - len(text) > max(1, len(columns) // 5):
        return {}
    levels = {j: table.text[j]() for j in text}
    single = {j: words for j, words in levels.items() if set(map(len, words)) == {1}}
    if len(single) > 2:  # a last column of classes may be single letters too, but other ones
        *others, last = single
        if len(others) > 4 and not set(single[last]) & {letter for j in others for letter in single[j]}:
            del single[last]
    if len(single) >= (2 if len(text) == len(columns) else 4) and 2 * len(single) > len(columns):
        return single
    least = 2 if len(columns) == 1 else 10
    whole = {j: words for j, words in levels.items() if len(set(map(len, words))) == 1 and len(words[0]) >= least}
    whole = {j: words for j, words in whole.items() if all(word.isalpha() for word in words)}
    return whole if len(whole) == 1 else {}


def _token_plan(table: Table, letters: dict[int, list[str]]) -> tuple[Plan, tuple[int, int]]:
    alphabet = sorted({letter for words in letters.values() for word in words for letter in word})
    places, tokens = {letter: k for k, letter in enumerate(alphabet)}, 0
    plan: Plan = {}
    for j, words in letters.items():
        length = len(words[0])
        stems = [table.names[j]] if length == 1 else [f"{table.names[j]}.{t + 1}" for t in range(length)]
        ones = np.array([[places[letter] for letter in word] for word in words]) + len(alphabet) * np.arange(length)
        plan[j] = Code([f"{stem}={letter}" for stem in stems for letter in alphabet], np.arange(len(words)), ones)
        tokens += length
    table.notices.append(f"Read {tokens} letters a row as one-hot tokens over {listed(alphabet, 30)}.")
    return plan, (tokens, len(alphabet))


def feature_plan(name: str, table: Table, options: Options, labels: list[int]) -> tuple[Plan, tuple[int, ...]]:
    """The plan for the inputs, and the shape of a row if they are letters."""
    gone = {*labels, *(choose("--drop", options.drop, table.names) if options.drop is not None else ())}
    if options.columns is not None:
        columns = [j for j in choose("--columns", options.columns, table.names) if j not in gone]
    else:
        columns = [j for j in range(len(table.names)) if j not in gone and j not in table.unused]
        for reason in dict.fromkeys(table.unused.values()):
            if unused := [j for j, why in table.unused.items() if why == reason and j not in gone]:
                table.notices.append(f"Left out {_names(table, unused)}: {reason}.")
    for j in columns:
        if j in table.flaws and (options.text is None or j not in table.text):
            other = ", or treat it as text with --text" if j in table.text else ""
            raise InputError(f"{name}, {table.flaws[j]}, leave the column out with --drop{other}.")
    if options.text is None and (letters := _letters(table, columns)):
        if others := [j for j in columns if j not in letters]:
            table.notices.append(f"Left out {_names(table, others)}, beside the letters; --labels names labels.")
        return _token_plan(table, letters)
    text = [j for j in columns if j in table.text]
    encoded = [j for j in text if options.text == "onehot" or (options.text is None and j in table.nominal)]
    codes = {j: _one_hot(table.names[j], table.text[j]()) for j in encoded}
    plan = {j: codes.get(j) for j in columns if j in codes or j not in table.text}
    if not plan:
        fix = f"its text columns are {_names(table, text)}; add --text onehot, or check --sep and --decimal"
        raise InputError(f"{name} has no column of numbers left: {fix if text else 'check --columns and --drop'}.")
    if encoded:
        size = counted(sum(len(code.names) for code in codes.values()), "column")
        table.notices.append(f"One-hot encoded {_names(table, encoded)} as {size}; --text drop leaves them out.")
    if dropped := [j for j in text if j not in codes]:
        table.notices.append(f"Left out the text in {_names(table, dropped)}; --text onehot or --labels uses it.")
    return plan, ()
