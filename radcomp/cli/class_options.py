"""A flag for every argument of every class, from its field and its docstring; and the class that the flags describe."""

import inspect
import re
from collections.abc import Collection
from dataclasses import MISSING, Field, fields
from typing import Any

import click

from radcomp.classes.base import FunctionClass, origin
from radcomp.classes.headed import Headed
from radcomp.cli.options import Decorator, NumberList, flag, layers_option, section
from radcomp.cli.output import notice, tell
from radcomp.core.errors import InputError
from radcomp.data.loading import Loaded, read_requirements
from radcomp.models.trained.chain import Chain
from radcomp.models.trained.smallest import around_chain, read_chain
from radcomp.storage.classes import KINDS

FILE = click.Path(exists=True, dir_okay=False)
NOT_FLAGS = ("base", "control", "labels", "main")
"""These come from --base, from the other flags and from the data. A main model needs Python."""
SPECIAL_TYPES = {
    "widths": NumberList(int),
    "weight_bound": NumberList(float, collapse=True),
    "frobenius_bound": NumberList(float, collapse=True),
    "cls_token": NumberList(float),
    "label_weights": NumberList(float),
    "mask": FILE,
    "requirements": FILE,
}
DEFAULTS = {"widths": (64,), "width": 32}
"""For arguments that Python requires."""
BASES = [name for name, kind in KINDS.items() if issubclass(kind, Headed)]
BASES.sort(key=lambda name: (name != "linear", name != "fnn", name != "transformer"))
"""Where the flags fit several bases equally well, the first is taken."""
DESCRIBE_WEIGHTS = {"norm", "activation", "leak"}
"""What a file of weights leaves open. It settles every other argument of the scores' class."""


def _arguments() -> dict[str, dict[str, Field[Any]]]:
    """For each argument, its field in each kind of class that has it."""
    found: dict[str, dict[str, Field[Any]]] = {}
    for kind, cls in KINDS.items():
        for each in fields(cls):
            if each.compare and each.name not in NOT_FLAGS:
                found.setdefault(each.name, {})[kind] = each
    return found


ARGUMENTS = _arguments()


def _meaning(kind: str, name: str) -> str:
    """The argument's entry under "Args:", which runs on over any lines that are indented further."""
    entry = re.search(rf"^    {name}: (.*(?:\n {{8}}.*)*)", inspect.getdoc(KINDS[kind]) or "", re.MULTILINE)
    return " ".join(entry[1].replace("``", "").split()) if entry else ""


def _help(name: str) -> str:
    kinds_by_meaning: dict[str, list[str]] = {}
    for kind in ARGUMENTS[name]:
        kinds_by_meaning.setdefault(_meaning(kind, name), []).append(kind)
    return " ".join(f"[{', '.join(kinds)}] {meaning}" for meaning, kinds in kinds_by_meaning.items())


def _type(each: Field[Any]) -> Any:
    if each.name in SPECIAL_TYPES:
        return SPECIAL_TYPES[each.name]
    if "choices" in each.metadata:
        return click.Choice(each.metadata["choices"])
    return float if each.type == float | None else each.type


def setting_option(name: str) -> Decorator:
    """Its value is None unless it is given, so that a flag that does not apply can be refused."""
    each = next(iter(ARGUMENTS[name].values()))
    text = _help(name)
    default = DEFAULTS.get(name, each.default)
    if each.type is bool:
        return click.option(flag(name), is_flag=True, default=None, help=text)
    if default not in (None, MISSING):
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text += f"  [default: {shown}]"
    return click.option(flag(name), type=_type(each), help=text)


class_options = section(
    "Settings of the class, each with the [classes] that have it",
    click.option(
        "--class",
        "kind",
        type=click.Choice(list(KINDS)),
        default="fnn",
        show_default=True,
        metavar="NAME",
        help=f"One of {', '.join(KINDS)}.",
    ),
    click.option("--base", type=click.Choice(BASES), help="The class inside one that wraps it.  [default: by flags]"),
    click.option(
        "--weights",
        type=FILE,
        is_eager=True,
        help="A .safetensors or .npz state dict: use the smallest fnn that holds it. --activation then has no default.",
    ),
    layers_option,
    *(setting_option(name) for name in ARGUMENTS),
)


def _names(kind: str) -> set[str]:
    return {field.name for field in fields(KINDS[kind])}


def _nest(kind: str, base: str, given: Collection[str]) -> list[str]:
    """The classes to build, the outermost first. Each later one is the ``base`` or ``control`` of an earlier one."""
    if "base" not in _names(kind):
        return [kind]
    if not issubclass(KINDS[kind], Headed):
        return [kind, *_nest(base if kind in ("projection", "local", "offset") else "projection", base, given)]
    control = ["transformer"] if "control" in _names(kind) and "requirements" in given else []
    return [kind, "fnn" if "base" in _names(base) else base, *control]


class Blueprint:
    """The class flags of a command. ``build`` makes the class once the data has supplied its defaults."""

    def __init__(self, options: dict[str, Any]) -> None:
        """Takes the class flags out of ``options``."""
        kind, base = options.pop("kind"), options.pop("base")
        values = {name: options.pop(name, None) for name in ARGUMENTS}
        self.given = {name: value for name, value in values.items() if value is not None}
        self.weights = options.pop("weights", None)
        self.layers = options.pop("layers", None)
        self.chain: Chain | None = None
        """The network in --weights, once the class is built."""
        if self.weights:
            self.kinds = self._around_weights(kind, base)
            return
        if base and "base" not in _names(kind):
            raise InputError(f"--base does not apply to --class {kind}; drop it, or use --class projection.")
        if base:
            candidates = [base]
        elif issubclass(KINDS[kind], Headed):
            candidates = ["fnn", *BASES]
        else:
            candidates = BASES
        self.kinds = min(
            (_nest(kind, name, self.given) for name in candidates), key=lambda kinds: len(self._unused(kinds))
        )
        unused = self._unused(self.kinds)
        if unused:
            chosen = f"--class {kind}" + (f" --base {base}" if base else "")
            owners = " or ".join(kind for kind in KINDS if unused[0] in _names(kind))
            raise InputError(f"{flag(unused[0])} does not apply to {chosen}; drop it, or choose {owners}.")

    def _around_weights(self, kind: str, base: str | None) -> list[str]:
        """The loss class to put around the network's, if any."""
        if kind not in ("fnn", "projection", "hamming", "ranking") or base not in (None, "fnn"):
            chosen = f"--class {kind}" + (f" --base {base}" if base else "")
            raise InputError(f"--weights does not apply to {chosen}; drop one of them.")
        kinds = [] if kind in ("fnn", "projection") else [kind]
        unused = [name for name in self._unused(kinds) if name not in DESCRIBE_WEIGHTS]
        if unused:
            raise InputError(f"{flag(unused[0])} does not apply with --weights and --class {kind}; drop it.")
        return kinds

    def _trained(self, data: Loaded | None) -> FunctionClass:
        self.chain = read_chain(
            self.weights,
            layers=self.layers,
            **{name: self.given[name] for name in {"activation", "leak"} & set(self.given)},
        )
        built = around_chain(self.chain, self.given.get("norm", "frobenius"))
        source = origin(built)
        assert source is not None
        if data is not None:
            source.check(data.x)
        if self.kinds and data is not None and data.labels is not None and data.labels.shape[1] != source.outputs:
            raise InputError(
                f"the network has {source.outputs} outputs, but the data has {data.labels.shape[1]} labels; "
                "give one for each."
            )
        for note in source.notes:
            notice(note)
        return built

    def _unused(self, kinds: list[str]) -> list[str]:
        return sorted(set(self.given).difference(*map(_names, kinds)))

    @property
    def takes_tokens(self) -> bool:
        return next(
            (KINDS[kind]._takes_tokens is True for kind in self.kinds if issubclass(KINDS[kind], Headed)), False
        )

    def build(self, data: Loaded | None = None) -> FunctionClass:
        values: dict[str, Any] = DEFAULTS.copy()
        if data is not None and data.labels is not None:
            values |= {"labels": data.labels, "targets": data.labels.shape[1]}
        values |= self.given
        for name in {"requirements", "mask"} & set(values):
            values[name] = read_requirements(values[name], data, tell, name)
        if self.weights:
            values["base"] = built = self._trained(data)
        for kind in reversed(self.kinds):
            for field in fields(KINDS[kind]):
                if field.default is MISSING and field.name not in values:
                    raise InputError(f"--class {self.kinds[0]} needs {flag(field.name)}; add it.")
            built = KINDS[kind](**{name: values[name] for name in _names(kind) if name in values})
            values["control" if kind == "transformer" and "embedding" in self.kinds else "base"] = built
        return built
