"""Read a user's file: source → table → a plan for its columns → arrays."""

import lzma
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from gzip import BadGzipFile
from typing import Any

import numpy as np

from radcomp.arrays import Array, row_norms
from radcomp.data import arff, delimited, libsvm, numpy_files, parquet, workbook
from radcomp.data.assemble import assemble, column_names
from radcomp.data.convert import as_array
from radcomp.data.features import NotClasses, Plan, feature_plan, label_plan
from radcomp.data.options import Options, choose, counted, listed
from radcomp.data.source import Source
from radcomp.data.table import Table
from radcomp.errors import InputError
from radcomp.limits import check_table

READERS: dict[str, Callable[[Source], Table]] = {
    "csv": delimited.read,
    "tsv": delimited.read,
    "arff": arff.read,
    "libsvm": libsvm.read,
    "parquet": parquet.read,
    "xlsx": workbook.read,
    "npy": numpy_files.read_npy,
    "npz": numpy_files.read_npz,
}
ONLY_FOR = {
    "sep": ("csv", "tsv"),
    "decimal": ("csv", "tsv", "xlsx"),
    "header": ("csv", "tsv", "xlsx"),
    "encoding": ("csv", "tsv", "arff", "libsvm"),
    "sheet": ("xlsx",),
    "key": ("npz",),
}


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What ``read`` found. The arrays are float64 and read-only."""

    x: Array
    """(n, d), or (n, T, d) for tokens."""
    labels: Array | None
    """(n, c) of 0 and 1."""
    columns: tuple[str, ...]
    """A name for each number in a row of ``x``. A one-hot column is named like "colour=red"."""
    label_columns: tuple[str, ...]
    notices: tuple[str, ...]
    """Everything that was left out, filled in or guessed."""
    total_rows: int
    kept_rows: Array
    """The position, from 0, of each row of ``x`` among the ``total_rows`` of the file."""
    from_letters: bool
    """Whether the tokens are one-hot letters, which a class without tokens takes flattened."""

    def summary(self) -> str:
        n, *shape = self.x.shape
        rows = counted(n, "row") if n == self.total_rows else f"{n:,} of {self.total_rows:,} rows"
        size = counted(shape[0], "column") if len(shape) == 1 else " × ".join(map(str, shape)) + " columns"
        labels = f", {counted(len(self.label_columns), 'label')}" if self.label_columns else ""
        return f"{rows}, {size}{labels}, R = {row_norms(self.x).max():.6g}"

    def __repr__(self) -> str:
        return "\n".join([f"Dataset: {self.summary()}", *self.notices])


def _labels(name: str, table: Table, options: Options) -> tuple[list[int], Plan]:
    """The columns that are not inputs, and the labels made of them."""
    if options.labels is not None:
        columns = choose("--labels", options.labels, table.names)
        if others := [table.names[j] for j in table.labels if j not in columns and options.columns is None]:
            table.notices.append(f"Kept {listed(others)} as inputs, although the file marks them as labels.")
        return columns, label_plan(name, table, columns)
    dropped = choose("--drop", options.drop, table.names) if options.drop is not None else []
    columns = [j for j in table.labels if j not in dropped]
    names = listed([table.names[j] for j in columns], 4)
    try:
        plan = label_plan(name, table, columns)
    except NotClasses:
        table.notices.append(f"Left out {names}, which the file gives as targets, but which are not classes.")
        return columns, {}
    return columns, plan


def _hint_at_labels(table: Table, plan: Plan, x: Array) -> None:
    """Labels usually come last, but 0/1 features are common too, so this only asks."""
    count, last = 0, len(table.names) - 1
    for j, code in reversed(plan.items()):
        if code or j != last - count or not np.isin(x[:4096, -1 - count], (0, 1)).all():
            break
        count += 1
    if 0 < count < len(plan):
        table.notices.append(
            f"Kept the last {counted(count, 'column')}, from {table.names[-count]!r}, as inputs. They hold 0 and 1; "
            f"if they are labels, add --labels last:{count}."
        )


def from_table(name: str, table: Table, options: Options) -> Dataset:
    if not table.rows:
        raise InputError(f"{name} has no rows of data; give at least one.")
    check_table(name, (min(table.rows, options.rows or table.rows),))  # before the labels are scanned
    taken, labels = _labels(name, table, options)
    features, letters = feature_plan(name, table, options, taken)
    width = sum(len(code.names) if code else 1 for code in features.values())
    shape = letters or (table.shape if table.shape and math.prod(table.shape) == width else (width,))
    if options.tokens:
        if width % options.tokens:
            raise InputError(
                f"--tokens {options.tokens} does not divide the {width} columns of {name}; "
                "choose a divisor, or leave columns out with --drop or --labels."
            )
        shape = (options.tokens, width // options.tokens)
    x, y, kept = assemble(name, table, features, labels, options)
    if not taken:
        _hint_at_labels(table, features, x)
    elif labels:
        table.notices.append(f"The labels are {listed(column_names(table, labels), 6)}.")
    return Dataset(
        as_array(name, x.reshape(len(x), *shape)),
        y if labels else None,
        column_names(table, features),
        column_names(table, labels),
        tuple(table.notices),
        table.rows,
        kept,
        bool(letters) and not options.tokens,
    )


def check_applicable(name: str, kind: str, options: Options) -> None:
    for option, kinds in ONLY_FOR.items():
        if getattr(options, option) is not None and kind not in kinds:
            raise InputError(f"--{option} does not apply to {name}, which is read as {kind}; drop it.")


def read(path: str | os.PathLike[str], **options: Any) -> Dataset:
    """Read a CSV, TSV, ARFF, libsvm, Parquet, xlsx, npy or npz file, or standard input if ``path`` is "-".

    The format, compression, encoding, separator, decimal mark and header are told from the content. Nothing is
    printed: the result's ``notices`` list what was left out or guessed. Errors name options as flags (--sep).

    Args:
        columns, drop, labels: the inputs, the columns to leave out, and the labels. Each is a list of names, or a
            string of names, positions from 1, ranges and patterns: "age,3-7,pixel*", "last:6".
        rows: use only this many rows, from the top.
        tokens: cut each row into this many tokens of equal size.
        text: "drop" or "onehot", for all text columns. By default, letters become tokens, ARFF's nominal attributes
            are one-hot encoded, and other text is left out.
        missing: "drop" the rows with a missing value, or fill in the "mean". By default one is an error.
        sep, decimal, header, encoding, format: what is otherwise told from the content.
        sheet, key: the sheet of a workbook, and the array of an npz file.
    """
    known = [field.name for field in fields(Options)]
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"read has no option {unknown[0]!r}; choose from {', '.join(known)}.")
    chosen = Options(**options)
    try:
        source = Source(path, chosen)
        kind = source.format()
        check_applicable(source.name, kind, chosen)
        table = READERS[kind](source)
        table.notices[:0] = source.notices
        return from_table(source.name, table, chosen)
    except UnicodeError:
        raise InputError(
            f"{path} is not {chosen.encoding or 'valid'} text; name its encoding with --encoding."
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, BadGzipFile, NotImplementedError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}); save or fetch it again.") from None
