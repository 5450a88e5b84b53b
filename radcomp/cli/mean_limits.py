"""radcomp mean-limits"""

from dataclasses import replace
from typing import Any

import click

from radcomp.cli.data_options import data_options, load
from radcomp.cli.options import NumberList
from radcomp.cli.output import json_option, print_document, print_json


@click.command("mean-limits")
@click.argument("data")
@click.option("--within", type=NumberList(float), required=True, metavar="LOW,HIGH", help="The range of all outputs.")
@click.option("--delta", type=float, default=0.05, show_default=True, help="The chance that any limit misses.")
@click.option("--seed", type=int, default=0, show_default=True)
@data_options
@json_option
def command(data: str, within: Any, delta: float, seed: int, as_json: bool, **options: Any) -> None:
    """Give limits on the true mean of every column of DATA, which hold all at once.

    A column is a strategy, prompt or pattern, and a row is an example. The rows must be independent.
    """
    from radcomp.studies.mean_limits import mean_limits

    loaded = load(data, options)
    result = mean_limits(loaded.x, within, delta, seed=seed)
    result = replace(result, names=loaded.columns or result.names)
    if as_json:
        print_json(result.to_dict())
    else:
        print_document(result._document())
