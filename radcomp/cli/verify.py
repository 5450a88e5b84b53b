"""radcomp verify"""

from dataclasses import asdict

import click

from radcomp.cli.data_options import load
from radcomp.cli.output import json_option, print_document, print_json


@click.command("verify")
@click.argument("file")
@click.option("--data", help="The data, for a file that holds only its hash. It is read with the original flags.")
@json_option
def command(file: str, data: str | None, as_json: bool) -> int:
    """Recompute the signs, feasibility, values, limits and verdicts in FILE. Exit with 1 unless all agree."""
    from radcomp.results.verification import check, document
    from radcomp.storage.results import read

    stored = read(file)
    tokens = stored.record.job.function_class.takes_tokens
    x = load(data, dict(stored.header["reading"]), tokens=tokens).x if data else data
    outcome = check(stored, x)
    if as_json:
        print_json({"verified": outcome.verified, **asdict(outcome)})
    else:
        print_document(document(file, outcome))
    return 0 if outcome else 1
