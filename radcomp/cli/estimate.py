"""radcomp estimate"""

import os
from pathlib import Path
from typing import Any

import click

from radcomp.cli.class_options import Blueprint, class_options
from radcomp.cli.data_options import data_options, load
from radcomp.cli.options import sampling_options
from radcomp.cli.output import json_option, notice, print_document, print_json, progress_bar
from radcomp.errors import InputError


def _check_destination(out: Path, force: bool) -> None:
    """Fail before the work is done, not after."""
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"--out needs the folder {out.parent}, which is missing or read-only; create it first.")
    if out.exists() and not force:
        raise InputError(f"{out} exists already; choose another --out, or add --force to replace it.")


@click.command("estimate", short_help="Estimate the complexity of a class on data, beside its bounds.")
@click.argument("data")
@class_options
@data_options
@sampling_options
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Save a result file for `radcomp verify`.")
@click.option("--hash-only", is_flag=True, help="Keep only the hash of the data in that file.")
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@json_option
def command(data: str, out: Path | None, hash_only: bool, force: bool, as_json: bool, **options: Any) -> None:
    """Estimate the Rademacher complexity of a class on DATA, and compare it with closed-form bounds.

    DATA is a file, or `digits` for the bundled sample. Every bound on a norm defaults to 1.
    """
    if out:
        _check_destination(out, force)
    elif hash_only:
        raise InputError("--hash-only is about the result file; add --out FILE.")
    blueprint = Blueprint(options)
    loaded = load(data, options, tokens=blueprint.takes_tokens)
    function_class = blueprint.build(loaded)

    from radcomp.estimation.request import estimate
    from radcomp.report.estimate import document, record
    from radcomp.storage.results import save

    with progress_bar("draws") as progress:
        est = estimate(function_class, loaded.x, progress=progress, **options)
    if as_json:
        print_json(record(est) | {"total_rows": loaded.total_rows})
    else:
        print_document(document(est, loaded.total_rows))
    if out:
        save(est, out, data=not hash_only, reading=loaded.flags)
        notice(f"Saved {out}.")
