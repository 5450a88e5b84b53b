"""radcomp sweep"""

import ast
from pathlib import Path
from typing import Any

import click

from radcomp.cli.class_options import Blueprint, class_options
from radcomp.cli.data_options import data_options, load
from radcomp.cli.options import flag, study_options
from radcomp.cli.output import json_option, notice, print_document, print_json
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.core.progress import progress_bar
from radcomp.data.synthetic import FAMILIES

SAMPLING = ("draws", "seed", "confidence", "effort")


def _value(text: str) -> Any:
    try:
        return float(text) if text == "inf" else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _parse(texts: tuple[str, ...]) -> dict[str, list[Any]]:
    over = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        if not name or not values or name.replace("-", "_") in over:
            raise InputError(f"--over is {text!r}; give each setting once, with its values, as in --over n=64,128,256.")
        over[name.replace("-", "_")] = [_value(value.strip()) for value in values.split(",")]
    return over


@click.command("sweep")
@click.argument("data")
@click.option(
    "--over",
    multiple=True,
    required=True,
    metavar="NAME=V,V,...",
    help="n, d, T, depth, width, c or any class flag, with its values. Repeat it for a grid; one value holds it fixed.",
)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for the CSV, JSON and figures.")
@class_options
@data_options
@study_options
@json_option
def command(data: str, over: tuple[str, ...], out: Path | None, as_json: bool, **options: Any) -> None:
    """Estimate at each point of a grid, and fit growth exponents. The same command resumes from --out.

    DATA is a file, `digits`, or a synthetic family: identical, orthonormal, antipodal or spherical.
    """
    grid = _parse(over)
    sampling = {name: options.pop(name) for name in SAMPLING}
    if options["kind"] == "projection" and not options["targets"] and {"c", "targets"} & set(grid):
        options["targets"] = 1
    blueprint = Blueprint(options)
    if data in FAMILIES and data != "digits" and not Path(data).exists():
        used = [name for name, value in options.items() if value not in (None, "none", "unit")]
        if used:
            raise InputError(
                f"{flag(used[0])} does not apply to a synthetic family; size it with --over n=... and d=...."
            )
        function_class = blueprint.build()
        x: Array | str = data
    else:
        loaded = load(data, options, tokens=blueprint.takes_tokens)
        function_class = blueprint.build(loaded)
        x = loaded.x

    from radcomp.studies.sweep import sweep, table

    with progress_bar("points") as progress:
        frame = sweep(function_class, x, grid, out=out, progress=progress, **sampling)
    if as_json:
        print_json(table.as_json(frame))
    else:
        print_document(table.document(frame))
    if out:
        notice(f"Wrote sweep.csv, sweep.json and the figures to {out}.")
