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
