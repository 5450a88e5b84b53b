"""A flag for every argument of every class, and the class that the flags describe."""

from collections.abc import Collection
from dataclasses import MISSING, fields
from typing import Any

import click

from radcomp.classes import KINDS, FunctionClass
from radcomp.classes.activations import ACTIVATIONS
from radcomp.classes.fnn import NORMS
from radcomp.classes.headed import Headed
from radcomp.classes.kernel import KERNELS
from radcomp.classes.projection import HEADS, TRUNKS
from radcomp.classes.surrogates import LOSSES
from radcomp.classes.trained import enclose, origin
from radcomp.cli.data_options import Loaded, read_requirements
from radcomp.cli.options import Numbers, flag, stacked
from radcomp.cli.output import notice
from radcomp.errors import InputError

CHOICES = [name for name in KINDS if name != "model"]
BASES = [name for name in CHOICES if issubclass(KINDS[name], Headed)]
FILE = click.Path(exists=True, dir_okay=False)
ARGUMENTS: dict[str, tuple[Any, str]] = {
    "widths": (Numbers(int), "fnn: the width of each hidden layer.  [default: 64]"),
    "weight_bound": (Numbers(float, collapse=True), "fnn: the bound B_F on every hidden layer, or one bound a layer."),
    "head_bound": (float, "fnn, transformer: the bound Λ on the head."),
    "norm": (click.Choice(list(NORMS)), "fnn: the norm of each layer.  [default: frobenius]"),
    "activation": (click.Choice(list(ACTIVATIONS)), "fnn, transformer: the activation.  [default: relu]"),
    "leak": (float, "fnn, transformer: the slope of leaky_relu below 0.  [default: 0.01]"),
    "bias": (bool, "fnn: give each layer and the head a bias, which counts in its norm."),
    "bound": (float, "linear, kernel: the bound on the weights."),
    "p": (float, "linear: bound the weights in this ℓp norm, from 1 to inf.  [default: 2]"),
    "kernel": (click.Choice(list(KERNELS)), "kernel: with precomputed, DATA is the Gram matrix.  [default: rbf]"),
    "gamma": (float, "kernel: the scale γ of rbf or polynomial."),
    "degree": (int, "kernel: the degree of polynomial.  [default: 3]"),
    "offset": (float, "kernel: the constant term of polynomial.  [default: 1]"),
    "width": (int, "transformer: the hidden width k.  [default: 32]"),
    "qk_bound": (float, "transformer: the bound on W_QK."),
    "value_bound": (float, "transformer: the bound on W_V."),
    "output_bound": (float, "transformer: the bound on W_C."),
    "cls_token": (Numbers(float), "transformer: the fixed [CLS] vector.  [default: constant, of norm R]"),
    "mask": (FILE, "transformer: a file of shape (n, T), with 1 for a real token and 0 for padding."),
    "targets": (int, "projection: the number of targets c.  [default: the data's labels]"),
    "heads": (click.Choice(HEADS), "projection: a bound for each head, one shared head, or one joint bound."),
    "trunk": (click.Choice(TRUNKS), "projection: hidden layers for each target, or one set for all."),
    "embedding_bound": (float, "embedding: the bound C on the embedding of a single requirement."),
    "requirements": (FILE, "embedding, hypernetwork: a file of task requirements."),
    "loss": (click.Choice(LOSSES), "hamming, ranking: the surrogate.  [default: hinge]"),
    "cap": (float, "hamming, ranking: cut the loss off here."),
    "label_weights": (Numbers(float), "hamming: the weight of each label."),
    "label": (int, "ranking: the label, counted from 0, whose positives and negatives are paired."),
    "pairing_seed": (int, "ranking: the seed of that pairing."),
}
DEFAULTS = {"widths": (64,), "width": 32}
DESCRIBE_WEIGHTS = {"norm", "activation", "leak"}
"""What a file of weights leaves open. It settles every other argument of the scores' class."""

class_options = stacked(
    click.option("--class", "kind", type=click.Choice(CHOICES), default="fnn", show_default=True),
    click.option("--base", type=click.Choice(BASES), help="The class inside one that wraps it.  [default: by flags]"),
    click.option("--weights", type=FILE, help="A .safetensors or .npz state dict: use the smallest fnn that holds it."),
    *(
        click.option(flag(name), type=kind, is_flag=kind is bool or None, default=None, help=text)
        for name, (kind, text) in ARGUMENTS.items()
    ),
)


def _names(kind: str) -> set[str]:
    return {field.name for field in fields(KINDS[kind])}


def _nest(kind: str, base: str, given: Collection[str]) -> list[str]:
    """The classes to build, the outermost first. Each later one is the ``base`` or ``control`` of an earlier one."""
    if "base" not in _names(kind):
        return [kind]
    if not issubclass(KINDS[kind], Headed):
        return [kind, *_nest(base if kind == "projection" else "projection", base, given)]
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
            owners = " or ".join(kind for kind in CHOICES if unused[0] in _names(kind))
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
        built = enclose(self.weights, **{name: self.given[name] for name in DESCRIBE_WEIGHTS & set(self.given)})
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
        return next((KINDS[kind].takes_tokens for kind in self.kinds if issubclass(KINDS[kind], Headed)), False)

    def build(self, data: Loaded | None = None) -> FunctionClass:
        values: dict[str, Any] = DEFAULTS.copy()
        if data is not None and data.labels is not None:
            values |= {"labels": data.labels, "targets": data.labels.shape[1]}
        values |= self.given
        for name in {"requirements", "mask"} & set(values):
            values[name] = read_requirements(values[name], data, name)
        if self.weights:
            values["base"] = built = self._trained(data)
        for kind in reversed(self.kinds):
            for field in fields(KINDS[kind]):
                if field.default is MISSING and field.name not in values:
                    raise InputError(f"--class {self.kinds[0]} needs {flag(field.name)}; add it.")
            built = KINDS[kind](**{name: values[name] for name in _names(kind) if name in values})
            values["control" if kind == "transformer" and "embedding" in self.kinds else "base"] = built
        return built
