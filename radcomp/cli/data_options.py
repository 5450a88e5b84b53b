"""The DATA argument and the flags that shape it."""

from pathlib import Path
from typing import Any, NamedTuple

import click

from radcomp.arrays import Array
from radcomp.cli.options import stacked
from radcomp.data.scale import SCALES, rescaled
from radcomp.errors import InputError

data_options = stacked(
    click.option("--rows", type=click.IntRange(1), help="Use only the first N rows."),
    click.option(
        "--scale",
        type=click.Choice(SCALES),
        default="none",
        show_default=True,
        help="unit divides by R, the largest norm; standard gives each feature mean 0 and variance 1.",
    ),
)


class Loaded(NamedTuple):
    x: Array
    labels: Array | None
    total_rows: int
    flags: dict[str, Any]
    """What it takes to read the same data again."""


def load(source: str, options: dict[str, Any], *, tokens: bool = False) -> Loaded:
    """Read DATA as its flags say, and take those flags out of ``options``."""
    from radcomp.data.digits import digits
    from radcomp.data.read import read

    if source == "digits":
        x, labels = digits()
        x = x.reshape(-1, 8, 8) if tokens else x
    elif Path(source).is_file():
        x, labels = read(Path(source))
    else:
        raise InputError(f"DATA is {source!r}, but there is no such file; give a path, or 'digits' for the sample.")
    flags = {"rows": options.pop("rows", None), "scale": options.pop("scale", "none")}
    rows = slice(flags["rows"])
    return Loaded(rescaled(x[rows], flags["scale"]), None if labels is None else labels[rows], len(x), flags)


def read_requirements(path: str, data: Loaded | None) -> Array:
    """Task requirements from a file. If there is one for each row of DATA, those of the rows in use."""
    from radcomp.data.read import read

    z = read(Path(path))[0]
    if data is not None and len(z) == data.total_rows:
        return z[: len(data.x)]
    return z.ravel() if z.ndim == 2 and 1 in z.shape else z
