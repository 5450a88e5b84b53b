"""Decide what each column of a table becomes: a number, a one-hot block, a token, a label, or nothing."""

import re
from typing import NamedTuple

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.core.sizes import TARGETS
from radcomp.data.files.cells import OPENING
from radcomp.data.files.letters import letter_columns
from radcomp.data.files.options import Options, advice, choose, counted, listed
from radcomp.data.files.table import UNUSED, BadRow, SourceTable

PUNCTUATION = re.compile(r"""[\s_;:!?'"’]|[.,](?!\d)|(?<=[^\W\d])-(?=[^\W\d])""")
"""Signs count, so that the classes A and A-, or <=50K and >50K, are not taken for one."""


class Code(NamedTuple):
    """How one column of text or of classes is spread over several of numbers."""

    names: list[str]
    values: Array
    """The values that the column takes, sorted."""
    ones: Array
    """A row for each value: the places of its ones, or -1 for none."""
    entries: Array | None = None
    """For a column of lists, each value's numbers, in place of ones."""


ColumnPlan = dict[int, Code | None]
"""The columns in use, in order. None copies a number."""


class NotClasses(InputError):
    """A column cannot serve as labels."""


def spans(plan: ColumnPlan) -> dict[int, slice]:
    """The columns of the array that each column of the table becomes."""
    found = {}
    start = 0
    for j, code in plan.items():
        stop = start + (len(code.names) if code else 1)
        found[j] = slice(start, stop)
        start = stop
    return found


def _one_hot(name: str, levels: list[str], values: Array | None = None) -> Code:
    """Two levels need only one column, which marks the second."""
    unmarked = 1 if len(levels) == 2 else 0
    ones = np.arange(len(levels)) - unmarked
    names = [f"{name}={level}" for level in levels[unmarked:]]
    return Code(names, np.arange(len(levels)) if values is None else values, ones[:, None])


def _names(table: SourceTable, columns: list[int]) -> str:
    return listed(table.named(columns))


def _classes(table: SourceTable, j: int) -> Code:
    """Spellings that differ only in case, spacing or punctuation are one class, named by the commonest."""
    levels = table.text[j]()
    keys = [PUNCTUATION.sub("", level.casefold()) or level for level in levels]
    if len(set(keys)) == len(keys):
        return _one_hot(table.names[j], levels)
    cells = table.cells(j)
    counts = np.bincount(cells[~np.isnan(cells)].astype(int), minlength=len(levels))
    commonest = {keys[k]: levels[k] for k in np.argsort(counts, kind="stable")}
    order = list(dict.fromkeys(keys if j in table.nominal else sorted(keys)))
    others = sorted(set(levels) - set(commonest.values()))
    text = f"In {_names(table, [j])}, took {listed(others)} as other spellings of a class"
    table.tell("spelling", text, "--as-is keeps them apart", [j], values=others)
    code = _one_hot(table.names[j], [commonest[key] for key in order])
    return Code(code.names, np.arange(len(levels)), code.ones[list(map(order.index, keys))])


def label_plan(name: str, table: SourceTable, columns: list[int], options: Options) -> ColumnPlan:
    """Classes are those of the whole file, so that ``rows`` does not change the number of labels."""
    found = {j: np.empty(0) for j in columns if j not in table.text}
    for j in found.keys() & table.flaws.keys():
        raise InputError(f"{name}, {table.flaws[j].message}.")
    for block in table.blocks(list(found)) if found else ():
        for j, cells in zip(found, block.T, strict=True):
            values = np.union1d(found[j], cells[~np.isnan(cells)])
            found[j] = values
            if len(values) > TARGETS or not (np.isfinite(values) & (values == np.round(values))).all():
                raise NotClasses(
                    f"{name}, column {table.names[j]!r} holds measurements, not classes; "
                    "give --labels columns of classes (a number is a position, and last:N the last N columns)."
                )
    plan: ColumnPlan = {}
    for j in columns:
        if j in found and (set(found[j]) <= {0, 1} or set(found[j]) <= {-1, 1}):
            plan[j] = Code([table.names[j]], np.array([-1, 0, 1]), np.array([[-1], [-1], [0]]))
        elif j in found:
            plan[j] = _one_hot(table.names[j], [f"{value:.0f}" for value in found[j]], found[j])
        elif len(table.text[j]()) > TARGETS:
            raise NotClasses(f"{name}, column {table.names[j]!r} has over {TARGETS:,} classes; choose other --labels.")
        else:
            plan[j] = _one_hot(table.names[j], table.text[j]()) if options.as_is else _classes(table, j)
    return plan


def _token_plan(table: SourceTable, letters: dict[int, list[str]]) -> tuple[ColumnPlan, tuple[int, int]]:
    alphabet = sorted({letter for words in letters.values() for word in words for letter in word})
    places = {letter: k for k, letter in enumerate(alphabet)}
    tokens = 0
    plan: ColumnPlan = {}
    for j, words in letters.items():
        length = len(words[0])
        stems = [table.names[j]] if length == 1 else [f"{table.names[j]}.{t + 1}" for t in range(length)]
        ones = np.array([[places[letter] for letter in word] for word in words]) + len(alphabet) * np.arange(length)
        plan[j] = Code([f"{stem}={letter}" for stem in stems for letter in alphabet], np.arange(len(words)), ones)
        tokens += length
    text = f"Read {tokens} letters a row as one-hot tokens over {listed(alphabet, 30)}"
    table.tell("letters", text, columns=letters, values=alphabet)
    return plan, (tokens, len(alphabet))


def _holds_lists(table: SourceTable, column: int) -> bool:
    """Whether its cells are lists of numbers, as embeddings are written into a CSV file or a workbook."""
    levels = table.text[column]()
    return column not in table.nominal and 2 * sum(bool(OPENING.match(level)) for level in levels) > len(levels)


def _vector(cell: str) -> Array:
    """Python and JSON part the entries by commas, and NumPy by spaces. Anything else gives no entries."""
    try:
        vector = np.array(cell[1:-1].split("," if "," in cell else None), float)
    except ValueError:
        return np.empty(0)
    return vector if cell[0] + cell[-1] == "[]" and np.isfinite(vector).all() else np.empty(0)


def _list_code(name: str, table: SourceTable, column: int) -> Code:
    levels = table.text[column]()
    found = [_vector(level) for level in levels]
    lengths = np.array([len(vector) for vector in found])
    length = np.bincount(lengths).argmax()
    for k in np.flatnonzero((lengths != length) | (lengths == 0)):
        row = (table.cells(column) == k).argmax()
        raise InputError(
            f"{name}, {table.place(int(row), column)}: {listed([levels[k]])} is not a list of "
            f"{length or 'finite'} numbers; write every list in full, as [0.5, 1.5], or leave the column out."
        )
    names = [f"{table.names[column]}.{k + 1}" for k in range(length)]
    text = f"Read the lists in {_names(table, [column])} as {counted(len(names), 'column')}"
    table.tell("vectors", text, columns=[column])
    return Code(names, np.arange(len(found)), np.empty((len(found), 0), int), np.array(found))


def _candidates(table: SourceTable, options: Options, labels: list[int]) -> list[int]:
    """The columns that the flags and the file leave as inputs."""
    gone = {*labels, *choose("--drop", options.drop, table.names)}
    if options.columns is not None:
        return [j for j in choose("--columns", options.columns, table.names) if j not in gone]
    for kind, reason in UNUSED.items():
        unused = [j for j, why in table.unused.items() if why == kind and j not in gone]
        if unused:
            fix = "--columns names the inputs" * (kind in ("id", "target", "dates"))
            has_no_name = kind == "index" and table.named(unused) == ["1"]
            which = "the first column, which has no name" if has_no_name else _names(table, unused)
            table.tell(kind, f"Left out {which}: {reason}", fix, unused)
    return [j for j in range(len(table.names)) if j not in gone and j not in table.unused]


def _refuse_flaws(name: str, table: SourceTable, options: Options, columns: list[int]) -> None:
    flawed = [j for j in columns if j in table.flaws and (options.text is None or j not in table.text)]
    if not flawed:
        return
    flaw = table.flaws[flawed[0]]
    fix = f"leave the column out with {advice('--drop', table.names, flawed[:1], options.drop)}"
    if flawed[0] in table.text:
        fix += ", or treat it as text with --text drop or --text onehot"
    raise BadRow(f"{name}, {flaw.message}, {f'or {flaw.fix}' if flaw.fix else fix}.", flaw.row)


def feature_plan(
    name: str, table: SourceTable, options: Options, labels: list[int]
) -> tuple[ColumnPlan, tuple[int, ...]]:
    """The plan for the inputs, and the shape of a row if they are letters."""
    columns = _candidates(table, options, labels)
    _refuse_flaws(name, table, options, columns)
    letters = letter_columns(table, columns) if options.text is None else {}
    if letters:
        others = [j for j in columns if j not in letters]
        if others:
            fix = "--labels names labels, and --text onehot keeps every column as an input"
            table.tell("beside_letters", f"Left out {_names(table, others)}, beside the letters", fix, others)
        return _token_plan(table, letters)
    text = [j for j in columns if j in table.text]
    encoded = [j for j in text if options.text == "onehot" or (options.text is None and j in table.nominal)]
    codes = {j: _one_hot(table.names[j], table.text[j]()) for j in encoded}
    size = counted(sum(len(code.names) for code in codes.values()), "column")
    are_wanted = options.columns is not None or (text == columns and not codes)
    is_cheap = table.owners is None  # a file that is stored by columns would have to load all its text
    lists = [j for j in text if (are_wanted or is_cheap) and j not in codes and _holds_lists(table, j)]
    if are_wanted:
        codes |= {j: _list_code(name, table, j) for j in lists}
    elif lists:
        fix = advice("--columns", table.names, lists)
        table.tell("lists", f"Left out the lists in {_names(table, lists)}", f"to measure those, add {fix}", lists)
    plan = {j: codes.get(j) for j in columns if j in codes or j not in table.text}
    if not plan:
        fix = "ids and labels are no inputs, so name the inputs with --columns, and check --drop"
        if text:
            fix = f"{_names(table, text)} hold text; write numbers, add --text onehot, or check --columns and --sep"
        unusable = "".join(f"{table.flaws[j].message}. Otherwise, " for j in [*table.unused.keys() & table.flaws][:1])
        raise InputError(f"{name} has no column of numbers left: {unusable}{fix}.")
    if encoded:
        fix = "--text drop leaves them out"
        table.tell("one_hot", f"One-hot encoded {_names(table, encoded)} as {size}", fix, encoded)
    dropped = [j for j in text if j not in codes and j not in lists]
    if dropped:
        table.tell(
            "text", f"Left out the text in {_names(table, dropped)}", "--text onehot or --labels uses it", dropped
        )
    return plan, ()
