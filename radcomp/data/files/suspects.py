"""Find the columns that are no inputs: ids, counters and labels. Warn about those that only may be none.

The complexity is ruled by the largest column, so a single id or label among the inputs can make it meaningless.
"""

import re
from itertools import compress

import numpy as np

from radcomp.core.arrays import Array
from radcomp.data.convert import dominant
from radcomp.data.files.assemble import first_rows
from radcomp.data.files.features import ColumnPlan, spans
from radcomp.data.files.layout import YEARS
from radcomp.data.files.options import Options, advice, listed
from radcomp.data.files.table import SourceTable

DISTINCT_SHARE = 0.9
"""The share of the rows with distinct values from which a column looks like an id. Real ids repeat now and then."""
COUNTER_ROWS = 5
"""Fewer rows than these count upward by chance."""
MEASURED = (range(2, 101), YEARS)
"""A column that rises by 1 within one of these holds ages, percentages or years, unless it is named as an id."""
CATEGORY_ROWS = 20
"""In fewer rows than these, any category may have a value for each row."""
SHOWN_INPUTS = 8
ID_NAME = re.compile(
    r"(.* )?(id|uid|uuid|identifier)|(user|sample|patient|customer|subject|item|record|row|case|obj|object)id"
)
NUMBERING_NAME = re.compile(
    r"(.* )?(idx|key|no|nr|number|code|serial)|(id|unnamed)( .*)?|(row )?index|row|record|instance|#"
)
"""Such a name is an id's only if the values are distinct."""
LABEL_NAME = re.compile(r"(.* )?labels?|class|classlabel|targets?|outcome|y|response|diagnosis|species")
LABEL_PREFIX = re.compile(r"(label|class|target) .*")
"""A name such as "label_sport" is a label's only if the column holds 0 and 1."""
LABEL_SUFFIX = re.compile(r".* (class|targets?|outcome)")
"""A name such as "ticket_class" is a label's only if no other is."""


def words(name: str) -> str:
    """The words of a name, in lower case and without digits: SampleId and sample_id2 both give "sample id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|#", spaced.lower()))


def _are_binary(values: Array) -> bool:
    return bool((np.isin(values, (0, 1)) | np.isnan(values)).all())


def has_a_level_a_row(table: SourceTable, j: int) -> bool:
    return j in table.text and table.rows >= CATEGORY_ROWS and len(table.text[j]()) >= DISTINCT_SHARE * table.rows


def named_labels(table: SourceTable, columns: list[int]) -> list[int]:
    """Those of ``columns`` that are named as labels, unless all are."""
    names = {j: words(table.names[j]) for j in columns if not table.names[j].isdecimal()}

    def is_label(j: int) -> bool:
        if names[j] == "y":  # beside x, it is a coordinate
            return table.names[j].replace("y", "x").replace("Y", "X") not in table.names
        if LABEL_PREFIX.fullmatch(names[j]) and j not in table.text and _are_binary(table.cells(j)):
            return True
        return bool(LABEL_NAME.fullmatch(names[j]))

    found = list(filter(is_label, names)) or [j for j in names if LABEL_SUFFIX.fullmatch(names[j])]
    return found if len(found) < len(columns) else []


def _is_counter(cells: Array) -> bool:
    is_measured = any(cells[0] in span and cells[-1] in span for span in MEASURED)
    return bool((np.diff(cells) == 1).all()) and not is_measured


def ids(table: SourceTable, columns: list[int], options: Options) -> list[int]:
    """Those of ``columns`` that are ids, and counters unless there is nothing else."""
    whole: set[int] = set()
    counters: set[int] = set()
    numeric = [j for j in columns if j not in table.text and j not in table.flaws]
    for group, top in first_rows(table, numeric, COUNTER_ROWS):
        is_whole = ~np.isinf(top).any(0) & ~(top > np.floor(top)).any(0)
        whole.update(compress(group, np.ravel(is_whole)))
        if len(top) == COUNTER_ROWS:
            counts = is_whole & (top[1:] == top[:-1] + 1).all(0)
            counters.update(j for j in compress(group, counts) if _is_counter(table.cells(j)))

    def is_id(j: int) -> bool:
        name = "" if table.names[j].isdecimal() else words(table.names[j])
        if j in table.text:
            is_encoded = options.text == "onehot" or j in table.nominal
            return (is_encoded and has_a_level_a_row(table, j)) or (j in table.flaws and bool(ID_NAME.fullmatch(name)))
        if not name or j not in whole or not (ID_NAME.fullmatch(name) or NUMBERING_NAME.fullmatch(name)):
            return False
        cells = table.cells(j)
        values = np.unique(cells[np.isfinite(cells)])
        is_enough = ID_NAME.fullmatch(name) or len(values) >= max(2, DISTINCT_SHARE * table.rows)
        return bool(is_enough and (values % 1 == 0).all()) and not _are_binary(values)

    named = set(filter(is_id, columns))
    return sorted(named | counters if len(named | counters) < len(columns) else named)


def tell_inputs(table: SourceTable, features: ColumnPlan) -> None:
    """A long list shows both ends, since ids and labels sit there."""
    names = table.named(features)
    end = SHOWN_INPUTS // 2 - 1
    shown = listed(names) if len(names) <= SHOWN_INPUTS else f"{listed(names[:end])}, ..., {listed(names[-end:])}"
    table.tell("inputs", f"The input is {shown}" if len(names) == 1 else f"The inputs are {shown}")


def _trailing_binary(table: SourceTable, places: dict[int, int], x: Array) -> list[int]:
    """The last columns, if they hold 0 and 1. A rare label may be all zeros, but most of them may not."""
    used = []
    for j in reversed(range(len(table.names))):
        if j not in places or not _are_binary(x[:, places[j]]):
            break
        if x[:, places[j]].any():
            used.append(j)
    if not any(np.ptp(x[:, places[j]]) for j in used):
        return []
    run = list(range(min(used), len(table.names)))
    return run if 2 * len(used) > len(run) else []


def warn(table: SourceTable, options: Options, features: ColumnPlan, x: Array, *, has_labels: bool) -> None:
    """Tell of last columns that may be labels or inputs, and of a few that dwarf the others. ``x`` is (n, d)."""
    places = {j: span.start for j, span in spans(features).items() if features[j] is None}
    last = len(table.names) - 1
    ends = _trailing_binary(table, places, x) or [last] * (last in table.nominal and last in features)
    if not has_labels and options.columns is None and 0 < len(ends) < len(features):
        text = f"Warning: {listed(table.named(ends), 4)} may be labels, as classes at the end of each row"
        table.tell("maybe_labels", text, f"if so, add {advice('--labels', table.names, ends)}", ends)
    if len(features) < 2 or not places:
        return
    found, share = dominant(np.einsum("ij,ij->j", x, x))
    large = [j for j, place in places.items() if place in found]
    if large and len(large) == len(found):
        fix = advice("--drop", table.names, large, options.drop)
        # With tokens, standardising works on each entry of a token, not on each column.
        fix = f"{fix} and adjust --tokens" if options.tokens else f"--scale standard, or {fix}"
        verbs = ("carries", "it rules") if len(large) == 1 else ("carry", "they rule")
        text = f"Warning: {listed(table.named(large))} {verbs[0]} {share:.1%} of ‖X‖², so {verbs[1]} the result"
        table.tell("dominant", text, f"add {fix}", large)
