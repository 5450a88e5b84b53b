"""The sparse text format of libsvm and SVMlight, with one label or a comma-separated set of them a row."""

from array import array

import numpy as np

from radcomp.data.options import listed
from radcomp.data.source import Source
from radcomp.data.table import Table, of_arrays
from radcomp.errors import InputError
from radcomp.limits import check_table


def read(source: Source) -> Table:
    """Indices count from 1, unless a 0 occurs."""
    from scipy.sparse import csr_array

    values, indices, ends, numbers, labels, largest = array("d"), array("q"), [0], [], [], 0
    with source.text() as stream:
        for number, line in enumerate(stream, 1):
            if not (words := line.partition("#")[0].split()):
                continue
            try:
                labels.append([] if ":" in words[0] else [float(word) for word in words.pop(0).split(",")])
                pairs = [word.split(":") for word in words if not word.startswith("qid:")]
                row = {int(index): float(value) for index, value in pairs}
                if len(row) < len(pairs) or min(row, default=0) < 0:
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"{source.name}, row {number}: cannot read {listed([line.strip()])}; "
                    "write the labels, then index:value with each index once, or name another --format."
                ) from None
            if max(row, default=0) > largest:
                check_table(source.name, (len(labels), largest := max(row)))
            indices.extend(row)
            values.extend(row.values())
            ends.append(len(values))
            numbers.append(number)
    if not values:
        raise InputError(f"{source.name} has no index:value entries; name another --format.")
    first, rows = min(1, min(indices)), len(labels)
    x = csr_array((np.asarray(values), np.asarray(indices) - first, ends), (rows, largest + 1 - first))
    if all(len(row) == 1 for row in labels):
        y, names = np.array(labels), ["label"]
    else:
        classes = {label: j for j, label in enumerate(sorted({label for row in labels for label in row}))}
        check_table(f"the labels of {source.name}", (rows, len(classes)))
        y, names = np.zeros((rows, len(classes))), [f"label {label:g}" for label in classes]
        for i, found in enumerate(labels):
            y[i, [classes[label] for label in found]] = 1
    table = of_arrays([*map(str, range(first, largest + 1)), *names], [x, y])
    table.row_numbers, table.labels = numbers, list(range(x.shape[1], len(table.names)))
    return table
