"""A flag for every argument of every class, and the class that the flags describe."""

from dataclasses import MISSING, fields
from typing import Any

import click

from radcomp.classes import KINDS, FunctionClass
from radcomp.classes.headed import Headed
from radcomp.classes.projection import HEADS, TRUNKS
from radcomp.cli.data_options import Loaded
from radcomp.cli.options import Numbers, flag, stacked
from radcomp.errors import InputError

BASES = [name for name, kind in KINDS.items() if issubclass(kind, Headed)]
ARGUMENTS: dict[str, tuple[Any, str]] = {
    "widths": (Numbers(int), "fnn: the width of each hidden layer.  [default: 64]"),
    "weight_bound": (Numbers(float, collapse=True), "fnn: the bound B_F on every hidden layer, or one bound a layer."),
    "head_bound": (float, "fnn, transformer: the bound Λ on the head."),
    "bound": (float, "linear: the bound on the weights."),
    "width": (int, "transformer: the hidden width k.  [default: 32]"),
    "qk_bound": (float, "transformer: the bound on W_QK."),
    "value_bound": (float, "transformer: the bound on W_V."),
    "output_bound": (float, "transformer: the bound on W_C."),
    "cls_token": (Numbers(float), "transformer: the fixed [CLS] vector.  [default: constant, of norm R]"),
    "targets": (int, "projection: the number of targets c.  [default: the data's labels]"),
    "heads": (click.Choice(HEADS), "projection: a bound for each head, one shared head, or one joint bound."),
    "trunk": (click.Choice(TRUNKS), "projection: hidden layers for each target, or one set for all."),
}
DEFAULTS = {"widths": (64,), "width": 32}

class_options = stacked(
    click.option("--class", "kind", type=click.Choice(list(KINDS)), default="fnn", show_default=True),
    click.option("--base", type=click.Choice(BASES), help="projection: the class of each target.  [default: by flags]"),
    *(click.option(flag(name), type=kind, help=text) for name, (kind, text) in ARGUMENTS.items()),
)


def _names(kind: str) -> set[str]:
    return {field.name for field in fields(KINDS[kind])}


class Blueprint:
    """The class flags of a command. ``build`` makes the class once the data has supplied its defaults."""

    def __init__(self, options: dict[str, Any]) -> None:
        """Takes the class flags out of ``options``."""
        self.kind, base = options.pop("kind"), options.pop("base")
        self.given = {name: value for name in ARGUMENTS if (value := options.pop(name)) is not None}
        wraps = "base" in _names(self.kind)
        if base and not wraps:
            raise InputError(f"--base does not apply to --class {self.kind}; drop it, or use --class projection.")
        extra = self.given.keys() - _names(self.kind)
        self.base = (base or max(BASES, key=lambda name: len(extra & _names(name)))) if wraps else None
        if unused := sorted(extra - _names(self.base or self.kind)):
            chosen = f"--class {self.kind}" + (f" --base {self.base}" if wraps else "")
            owners = " or ".join(kind for kind in KINDS if unused[0] in _names(kind))
            raise InputError(f"{flag(unused[0])} does not apply to {chosen}; drop it, or choose {owners}.")

    @property
    def takes_tokens(self) -> bool:
        return KINDS[self.base or self.kind].takes_tokens

    def build(self, data: Loaded | None = None) -> FunctionClass:
        labelled = {} if data is None or data.labels is None else {"targets": data.labels.shape[1]}
        values = DEFAULTS | labelled | self.given
        if self.base:
            values["base"] = _build(self.base, values)
        return _build(self.kind, values)


def _build(kind: str, values: dict[str, Any]) -> FunctionClass:
    for field in fields(KINDS[kind]):
        if field.default is MISSING and field.name not in values:
            raise InputError(f"--class {kind} needs {flag(field.name)}; add it.")
    return KINDS[kind](**{name: values[name] for name in _names(kind) if name in values})
