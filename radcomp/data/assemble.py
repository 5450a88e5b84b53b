"""Fill one array of inputs and one of labels from the blocks of a table."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from radcomp.arrays import Array
from radcomp.data.convert import frozen
from radcomp.data.features import Code, Plan
from radcomp.data.options import Options, counted
from radcomp.data.table import Table, block_rows
from radcomp.errors import InputError
from radcomp.limits import check_table

OPEN_COLUMNS = 8


class Assembled(NamedTuple):
    x: Array
    labels: Array
    kept: Array
    """The position in the table of each row."""


def column_names(table: Table, plan: Plan) -> tuple[str, ...]:
    return tuple(name for j, code in plan.items() for name in (code.names if code else [table.names[j]]))


def _groups(table: Table, columns: list[int]) -> list[list[int]]:
    """The columns to read together. An open Parquet column holds a few megabytes of pages."""
    groups: dict[int, list[int]] = {}
    order: dict[str, int] = {}
    for j in columns:
        position = 0 if table.owners is None else order.setdefault(table.owners[j], len(order))
        groups.setdefault(position // OPEN_COLUMNS, []).append(j)
    return list(groups.values())


def _blocks(table: Table, columns: list[int], rows: int) -> Iterator[tuple[int, Array]]:
    start = 0
    for block in table.blocks(columns):
        yield start, block[: rows - start]
        if (start := start + len(block)) >= rows:
            return


def _write_code(out: Array, code: Code, cells: Array) -> None:
    known = ~np.isnan(cells)
    ones = code.ones[np.searchsorted(code.values, cells[known])]
    rows = np.broadcast_to(np.flatnonzero(known)[:, None], ones.shape)
    out[rows[ones >= 0], ones[ones >= 0]] = 1
    out[~known] = np.nan


def _filled(name: str, table: Table, plan: Plan, gaps: Array, fix: str | None) -> Array:
    """The array of a plan. A missing cell is counted in its row's ``gaps``, or with a ``fix`` is an error."""
    ends = np.cumsum([0, *(len(code.names) if code else 1 for code in plan.values())]).tolist()
    check_table(f"{name}, one-hot encoded," if ends[-1] > len(plan) else name, shape := (len(gaps), ends[-1]))
    array, spans = np.zeros(shape), dict(zip(plan, pairwise(ends), strict=True))
    for group in _groups(table, list(plan)):
        coded = [(k, code, slice(*spans[j])) for k, j in enumerate(group) if (code := plan[j])]
        plain = np.flatnonzero([plan[j] is None for j in group])
        targets = np.array([spans[group[k]][0] for k in plain], int)
        is_run = not coded and targets[-1] - targets[0] == len(group) - 1
        for start, block in _blocks(table, group, len(gaps)):
            rows = slice(start, start + len(block))
            if not np.isfinite(block).all():
                if (wrong := ~np.isfinite(block) if fix else np.isinf(block)).any():
                    i, k = np.argwhere(wrong)[0]
                    what = "infinite; give a finite number" if np.isinf(block[i, k]) else f"missing; {fix}"
                    raise InputError(f"{name}, {table.place(start + i, group[k])}: the value is {what}.")
                gaps[rows] += np.isnan(block).sum(axis=1)
            if is_run:
                array[rows, targets[0] : targets[-1] + 1] = block
            else:
                array[rows, targets] = block[:, plain]
            for k, code, span in coded:
                _write_code(array[rows, span], code, block[:, k])
    return array


def _move_up(array: Array, kept: Array) -> None:
    """Bring the kept rows to the top, in place."""
    for start in range(0, len(kept), step := block_rows(array.shape[1])):
        array[start : min(start + step, len(kept))] = array[kept[start : start + step]]


def _fill_with_means(name: str, x: Array, names: tuple[str, ...]) -> None:
    parts = [x[start : start + block_rows(x.shape[1])] for start in range(0, len(x), block_rows(x.shape[1]))]
    counts: Array = sum((~np.isnan(part)).sum(0) for part in parts)
    if not counts.all():
        raise InputError(f"{name}, column {names[counts.argmin()]!r} has no values to average; add it to --drop.")
    means = sum(np.nansum(part / counts, axis=0) for part in parts)
    for part in parts:
        np.copyto(part, means, where=np.isnan(part))


def assemble(name: str, table: Table, features: Plan, labels: Plan, options: Options) -> Assembled:
    check_table(name, (rows := min(table.rows, options.rows or table.rows), len(features)))
    gaps, fix = np.zeros(rows, np.int32), "fill it in, or add --missing drop"
    x = _filled(name, table, features, gaps, None if options.missing else f"{fix} or --missing mean")
    y = _filled(name, table, labels, gaps, None if options.missing == "drop" else fix)
    kept = np.flatnonzero(gaps == 0) if options.missing == "drop" else np.arange(len(gaps))
    if not len(kept):
        raise InputError(f"every row of {name} has a missing value; use --missing mean, or --drop the worst columns.")
    if len(kept) < len(gaps):
        _move_up(x, kept)
        _move_up(y, kept)
        table.notices.append(f"Left out {counted(len(gaps) - len(kept), 'row')} with missing values.")
    elif gaps.any():
        _fill_with_means(name, x, column_names(table, features))
        table.notices.append(f"Filled {counted(int(gaps.sum()), 'missing value')} with the mean of the column.")
    return Assembled(frozen(x)[: len(kept)], frozen(y)[: len(kept)], frozen(kept))
