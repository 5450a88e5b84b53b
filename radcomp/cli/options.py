"""The options that several commands share, and the pieces from which they are built."""

from collections.abc import Callable
from typing import Any

import click

from radcomp.data.convert import SCALES
from radcomp.data.files.options import CHOICES

Decorator = Callable[[Any], Any]
COMMON_TITLE = "Common options"
COMMON = ("kind", "widths", "weight_bound", "weights", "rows", "scale", "labels", "draws", "seed")
"""These join the options that have no section."""
SAMPLING = "Sampling and search"


def section(title: str, *decorators: Decorator) -> Decorator:
    """Several options as one decorator, which a ``Sectioned`` command lists under this ``title``."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
            function.__click_params__[-1].section = title
        return function

    return apply


class Sectioned(click.Command):
    """Its help begins with the common options, and gives the rest by section. With -h it stops before those."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["brief"] = "-h" in args
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {COMMON_TITLE: []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                title = COMMON_TITLE if option.name in COMMON else getattr(option, "section", COMMON_TITLE)
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
            if ctx.meta.get("brief") and len(sections) > 1:
                formatter.write_paragraph()
                formatter.write_text("--help lists all the options.")
                break


class NumberList(click.ParamType):
    """Comma-separated numbers, as a tuple. With ``collapse``, a single number is given bare."""

    def __init__(self, kind: type, *, collapse: bool = False) -> None:
        self.kind = kind
        self.collapse = collapse
        self.name = "N[,N...]" if kind is int else "X[,X...]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            numbers = tuple(self.kind(part) for part in value.split(","))
        except ValueError:
            what = "whole numbers" if self.kind is int else "numbers"
            self.fail(f"{value!r}; give {what} with commas between them, such as 64,64.", param, ctx)
        return numbers[0] if self.collapse and len(numbers) == 1 else numbers


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _keep_layers(context: click.Context, option: click.Parameter, names: str | None) -> None:
    """A command gets ``layers`` only together with --weights, which is eager so that it is known here."""
    if names is not None:
        if not isinstance(context.params.get("weights"), str):
            raise click.UsageError("--layers names the layers in --weights; add that, or drop --layers.")
        context.params["layers"] = [name.strip() for name in names.split(",")]


layers_option = click.option(
    "--layers",
    metavar="NAME[,NAME...]",
    callback=_keep_layers,
    expose_value=False,
    help="The layers in --weights are a plain chain, in this order. Not needed for keys such as 0.weight, 2.weight.",
)
_seed = click.option("--seed", type=int, default=0, show_default=True, help="Decides the signs and the starts.")
_effort = click.option("--effort", type=float, default=1.0, show_default=True, help="A multiple of the search's work.")
sampling_options = section(
    SAMPLING,
    click.option("--draws", type=int, help="Sign vectors to draw; with --rtol, the cap.  [default: 256; 16384]"),
    _seed,
    click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of each limit."),
    click.option("--rtol", type=float, help="Draw until the lower limit is within this share of the estimate."),
    click.option(
        "--exhaustive/--no-exhaustive",
        default=None,
        help="Go through all sign vectors.  [default: if no more than --draws]",
    ),
    _effort,
    click.option(
        "--solver",
        type=click.Choice(["auto", "exact", "search"]),
        default="auto",
        show_default=True,
        help="exact refuses anything less; search skips the exact methods.",
    ),
    click.option("--gaussian", is_flag=True, help="Measure the Gaussian complexity."),
    click.option("--absolute", is_flag=True, help="Maximise the absolute value of the correlation."),
)
study_options = section(
    COMMON_TITLE,
    click.option("--draws", type=int, default=256, show_default=True, help="Sign vectors for each point."),
    _seed,
    click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of all limits together."),
    _effort,
)
data_options = section(
    "Reading DATA",
    click.option("--rows", type=click.IntRange(1), help="Use only the first N rows."),
    click.option(
        "--scale",
        type=click.Choice(SCALES),
        default="none",
        show_default=True,
        help="unit divides by R, the largest norm; standard gives each feature mean 0 and variance 1.",
    ),
    click.option("--columns", metavar="COLUMNS", help="The inputs: names, positions from 1, 3-7, 'px*' or last:N."),
    click.option("--drop", metavar="COLUMNS", help="Columns to leave out."),
    click.option("--labels", metavar="COLUMNS", help="Columns of 0/1 labels or of classes, such as last:6."),
    click.option("--tokens", type=click.IntRange(1), help="Cut each row into this many tokens."),
    click.option("--text", type=click.Choice(CHOICES["text"]), help="Leave out or encode all text columns."),
    click.option("--missing", type=click.Choice(CHOICES["missing"]), help="Drop rows with gaps, or fill in means."),
    click.option("--sep", help="The separator: a character, marks such as ::, tab or space.  [default: by content]"),
    click.option("--decimal", type=click.Choice(CHOICES["decimal"]), help="The decimal mark.  [default: by content]"),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns.  [default: by content]"),
    click.option("--encoding", help="The encoding of a text file.  [default: by content]"),
    click.option("--sheet", help="The sheet of a workbook, by name or position from 1."),
    click.option("--key", help="The array of an npz file that holds the inputs."),
    click.option("--format", type=click.Choice(CHOICES["format"]), help="[default: by content]"),
    click.option("--ignore", type=click.Choice(CHOICES["ignore"]), help="ARFF's row weights, or the 1.2 in 84 ± 1.2."),
    click.option("--as-is", flag_value=True, default=None, help="Keep ids, named labels and a row of sums as inputs."),
)
