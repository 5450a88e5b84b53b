"""radcomp estimate"""

from pathlib import Path
from typing import Any

import click

from radcomp.cli.class_options import Blueprint, class_options
from radcomp.cli.options import SAMPLING, Sectioned, data_options, sampling_options, section
from radcomp.cli.output import json_option, notice, show, tell
from radcomp.cli.runtime import host_options, join_hosts
from radcomp.cli.user_code import drop_class_flags, load_for, model_option, named_class
from radcomp.core.errors import InputError
from radcomp.data.loading import load

CHECKS = {"true": True, "false": False, "independent": "independent"}


@click.command("estimate", Sectioned)
@click.argument("data")
@model_option("the class, such as an rc.Model. It replaces the class flags")
@class_options
@data_options
@sampling_options
@section(
    SAMPLING,
    click.option("--time-budget", type=float, metavar="SECONDS", help="Stop drawing then; --draws is the cap."),
    click.option(
        "--check",
        type=click.Choice(list(CHECKS)),
        default="true",
        show_default=True,
        callback=lambda _, __, word: CHECKS[word],
        help="A stronger search on a few draws. independent makes it one by other methods, through all the layers.",
    ),
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="Save a result file, which holds the data. The same command resumes it.",
)
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the bracket and the bounds, as .png, .svg or .pdf.")
@section(
    "The result file",
    click.option("--chunk", type=click.IntRange(1), help="Draws to hold in memory, and to save, at a time."),
    click.option(
        "--hash-only",
        is_flag=True,
        help="Keep no data, labels or witnesses: only hashes, the summary and at most 16 values.",
    ),
    click.option(
        "--force",
        is_flag=True,
        help="Replace a finished or another run's result, but no file that radcomp did not write.",
    ),
)
@host_options
@json_option
def command(
    data: str,
    model: str | None,
    chunk: int | None,
    out: Path | None,
    plot: Path | None,
    hash_only: bool,
    force: bool,
    **options: Any,
) -> None:
    """Estimate the Rademacher complexity of a class on DATA, and compare it with closed-form bounds.

    DATA is a file, or `digits` for the bundled sample. Every bound on a norm defaults to 1.

    \b
    Examples:
      radcomp estimate digits --scale unit --widths 64,64 --plot digits.png
      radcomp estimate table.csv --scale standard --weights net.safetensors --activation relu
    """
    if hash_only and not out:
        raise InputError("--hash-only is about the result file; add --out FILE.")
    if plot:
        from radcomp.plot import files, style

        if out and plot.resolve() == out.resolve():
            raise InputError("--plot and --out name the same file; give each its own.")
        files.format_of(plot)  # before the search, which may be long
    if model is None:
        blueprint = Blueprint(options)
        loaded = load(data, options, tell, tokens=blueprint.takes_tokens)
        function_class = blueprint.build(loaded)
        leads = join_hosts(options)
    else:
        drop_class_flags(options)
        leads = join_hosts(options)  # hosts must join before the user's file starts JAX
        function_class = named_class(model)
        loaded = load_for(function_class, data, options)

    from radcomp.results import table
    from radcomp.results.request import estimate
    from radcomp.results.resuming import Destination
    from radcomp.storage.archive import atomic

    destination = None
    if out:
        found = [each.to_dict() for each in loaded.notices]
        destination = Destination(
            out, data=not hash_only, reading=loaded.flags, force=force, notice=notice, notices=found
        )
    est = estimate(function_class, loaded.x, chunk=chunk, out=destination, **options)
    if not leads:
        return
    show(lambda: table.as_json(est) | {"total_rows": loaded.total_rows}, lambda: table.document(est, loaded.total_rows))
    if out:
        notice(f"The result is in {out}.")
    if plot:
        figure = files.rendered(est.plot(ax=style.blank()), files.format_of(plot))
        with atomic(plot) as file:
            file.write(figure)
        notice(f"The figure is in {plot}.")
