"""Fill one array of inputs and one of labels from the blocks of a table."""

from typing import NamedTuple

import numpy as np

from radcomp.arrays import Array
from radcomp.data.convert import frozen
from radcomp.data.features import Plan
from radcomp.data.options import Options, counted
from radcomp.data.table import Table, block_rows
from radcomp.errors import InputError
from radcomp.limits import check_table


class Assembled(NamedTuple):
    x: Array
    labels: Array
    kept: Array
    """The position in the table of each row."""


def column_names(table: Table, plan: Plan) -> tuple[str, ...]:
    return tuple(name for j, code in plan.items() for name in (code.names if code else [table.names[j]]))


class _Writer:
    def __init__(self, name: str, plan: Plan, rows: int) -> None:
        codes = list(plan.values())
        starts = np.cumsum([0, *(len(code.names) if code else 1 for code in codes)])
        is_spread = any(code and len(code.names) > 1 for code in codes)
        check_table(f"{name}, one-hot encoded," if is_spread else name, (rows, int(starts[-1])))
        self.array = np.zeros((rows, starts[-1]))
        self.coded = [(k, code, starts[k]) for k, code in enumerate(codes) if code]
        self.plain = np.flatnonzero([code is None for code in codes])
        self.targets = starts[self.plain]

    def write(self, start: int, block: Array) -> None:
        out = self.array[start : start + len(block)]
        if not self.coded:
            out[:] = block
            return
        out[:, self.targets] = block[:, self.plain]
        for k, code, first in self.coded:
            known = ~np.isnan(block[:, k])
            ones = code.ones[np.searchsorted(code.values, block[known, k])]
            rows = np.broadcast_to(np.flatnonzero(known)[:, None], ones.shape)
            out[rows[ones >= 0], first + ones[ones >= 0]] = 1
            out[~known, first : first + len(code.names)] = np.nan


def _fill_with_means(name: str, x: Array, names: tuple[str, ...]) -> None:
    parts = [x[start : start + block_rows(x.shape[1])] for start in range(0, len(x), block_rows(x.shape[1]))]
    counts: Array = sum((~np.isnan(part)).sum(0) for part in parts)
    if not counts.all():
        raise InputError(f"{name}, column {names[counts.argmin()]!r} has no values to average; add it to --drop.")
    means = sum(np.nansum(part / counts, axis=0) for part in parts)
    for part in parts:
        np.copyto(part, means, where=np.isnan(part))


def assemble(name: str, table: Table, features: Plan, labels: Plan, options: Options) -> Assembled:
    rows, columns, split = min(table.rows, options.rows or table.rows), [*features, *labels], len(features)
    x, y = _Writer(name, features, rows), _Writer(f"the labels of {name}", labels, rows)
    kept, seen, filled, gaps = np.arange(rows), 0, 0, 0
    for block in table.blocks(columns):
        block = block[: rows - seen]
        at = seen + np.arange(len(block))
        if not np.isfinite(block).all():
            absent = np.isnan(block)
            wrong = np.isinf(block) if options.missing else ~np.isfinite(block)
            wrong[:, split:] |= absent[:, split:] & (options.missing == "mean")
            if wrong.any():
                i, k = np.argwhere(wrong)[0]
                fix = "--missing drop" if k >= split else "--missing drop or --missing mean"
                what = f"missing; fill it in, or add {fix}" if absent[i, k] else "infinite; give a finite number"
                raise InputError(f"{name}, {table.place(seen + i, columns[k])}: the value is {what}.")
            gaps += absent.sum()
            if options.missing == "drop":
                complete = ~absent.any(axis=1)
                block, at, seen = block[complete], at[complete], seen + (~complete).sum()
        x.write(filled, block[:, :split])
        y.write(filled, block[:, split:])
        kept[filled : filled + len(block)] = at
        seen, filled = seen + len(block), filled + len(block)
        if seen == rows:
            break
    if not filled:
        raise InputError(f"every row of {name} has a missing value; use --missing mean, or --drop the worst columns.")
    if filled < rows:
        table.notices.append(f"Left out {counted(rows - filled, 'row')} with missing values.")
    elif gaps:
        _fill_with_means(name, x.array, column_names(table, features))
        table.notices.append(f"Filled {counted(gaps, 'missing value')} with the mean of the column.")
    return Assembled(*(frozen(array)[:filled] for array in (x.array, y.array, kept)))
