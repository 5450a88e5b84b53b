"""radcomp estimate"""

from typing import Any

import click

from radcomp.cli.class_options import Blueprint, class_options
from radcomp.cli.data_options import data_options, load
from radcomp.cli.output import json_option, print_document, print_json, progress_bar


@click.command("estimate", short_help="Estimate the complexity of a class on data, beside its bounds.")
@click.argument("data")
@class_options
@data_options
@click.option("--draws", type=int, default=256, show_default=True, help="The number of random sign vectors.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of each limit.")
@json_option
def command(data: str, as_json: bool, **options: Any) -> None:
    """Estimate the Rademacher complexity of a class on DATA, and compare it with closed-form bounds.

    DATA is a file, or `digits` for the bundled sample. Every bound on a norm defaults to 1.
    """
    blueprint = Blueprint(options)
    x, labels, total_rows = load(data, options, tokens=blueprint.takes_tokens)
    function_class = blueprint.build(targets=None if labels is None else labels.shape[1])

    from radcomp.estimation.driver import estimate
    from radcomp.report.estimate import document, record

    with progress_bar("draws") as progress:
        est = estimate(function_class, x, progress=progress, **options)
    if as_json:
        print_json(record(est) | {"total_rows": total_rows})
    else:
        print_document(document(est, total_rows))
