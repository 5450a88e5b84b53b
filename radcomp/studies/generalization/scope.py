"""Which class and which inputs the guarantees cover, and the constants that follow from that."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.bounds import Sample, least_proved
from radcomp.classes.base import FunctionClass
from radcomp.classes.headed import Headed
from radcomp.classes.origin import origin
from radcomp.classes.projection import Projection
from radcomp.core.arrays import Array, row_norms
from radcomp.core.balls import EUCLIDEAN
from radcomp.core.document import Fact
from radcomp.core.errors import InputError, check_real
from radcomp.data.convert import LARGEST
from radcomp.studies.generalization.guarantees import FARTHEST, Constants
from radcomp.studies.generalization.radius_grid import on_grid

DOUBLE_ROUNDING, SINGLE_ROUNDING, HALF_ROUNDING = 1e-12, 1e-6, 1e-2
"""Rows that were divided by their norms can be too long by this share. Arrays from files may once have been float32."""
SMALLEST_SHARE = 1e-290
"""Of δ. It is split further, and a float64 loses digits below 1e-308."""
RATE_SIZES = (1, 2**20, 2**60, FARTHEST)
"""The sample sizes at which the rate is read."""


@dataclass(frozen=True, eq=False)
class Scope:
    function_class: FunctionClass
    """As it is covered: with its radii rounded up, if they depend on the sample."""
    base: Headed
    """The class of one target."""
    x: Array
    targets: int
    share: float
    """π, the part of the caller's δ that this class gets."""
    delta: float
    """π times the caller's δ."""
    radius: float
    head_bound: float
    feature_bound: float
    rate: float
    assumptions: tuple[str, ...]

    @property
    def largest_score(self) -> float:
        return self.head_bound * self.feature_bound

    def constants(self, loss_bound: float) -> Constants:
        _, ball = self.base.head()
        return Constants(
            n=len(self.x),
            c=self.targets,
            delta=self.delta,
            head_bound=self.head_bound,
            feature_bound=self.feature_bound,
            rate=self.rate,
            loss_bound=loss_bound,
            euclidean=ball == EUCLIDEAN,
        )

    def on_sample(self) -> list[float]:
        """A proved bound on each target's complexity on the sample.

        The radius is the guarantee's and not the sample's, because it also fixes a Transformer's default [CLS].
        """
        if isinstance(self.function_class, Projection) and self.function_class.fixed_features and self.x.ndim == 3:
            return [_proved_bound(self.base, Sample(self.radius, self.x[:, j])) for j in range(self.targets)]
        return [_proved_bound(self.base, Sample(self.radius, self.x))] * self.targets

    def facts(self) -> list[Fact]:
        facts = [
            Fact("R", self.radius, f"bound on the norm of a {'token' if self.base.takes_tokens else 'row'}"),
            Fact("Λ", self.head_bound, "bound on the head"),
            Fact("A", self.feature_bound, "bound on the norm of the features under the head"),
            Fact("G", self.rate, "proved: one target's complexity is at most G/√m on any m inputs"),
        ]
        if self.share < 1:
            facts.append(Fact("π", self.share, "share of δ for these radii, in the union over all"))
        return facts


def _reach(x: Array, radius: float | None, rounding: float) -> tuple[float, str]:
    """A radius for the inputs, and what must be assumed of it. ``rounding`` is how far past it a row may seem."""
    longest = float(row_norms(x).max())
    if radius is None:
        why = "That is only the largest norm in this sample; give a radius that is known beforehand."
        return longest, f"No input, seen or unseen, has a norm above {longest:.6g}. {why}"
    radius = check_real("radius", radius, most=LARGEST)
    if longest > radius * (1 + rounding):
        raise InputError(f"radius is {radius!r}, but x has an input of norm {longest!r}; raise radius or rescale x.")
    if longest > radius * (1 + DOUBLE_ROUNDING):
        radius *= 1 + rounding
    return max(radius, longest), f"No input has a norm above {radius:.7g}, a radius fixed beforehand."


def _choice(function_class: FunctionClass, trained: bool | None, delta: float) -> tuple[FunctionClass, float, str]:
    """The class to cover, the share of δ that it gets, and what is assumed of how it was chosen."""
    if trained is not None and not isinstance(trained, bool | np.bool_):
        raise InputError(f"trained is {trained!r}; give True or False, and the weights in place of the class.")
    if trained is None:
        trained = origin(function_class) is not None
    if not trained:
        fix = "If its radii come from a network trained on these rows, give trained=True (--trained)."
        return function_class, 1.0, f"The class was chosen before the sample was seen. {fix}"
    rounded, share = on_grid(function_class)
    if delta * share < SMALLEST_SHARE:
        raise InputError(
            "the union over so many radii leaves a share of delta too small for float64; use rows that the network "
            "was not trained on, with trained=False (--no-trained)."
        )
    how = (
        "The radii may depend on the sample: each was rounded up to a power of 2^(1/16), and in a union over all such "
        "classes this one gets the share π of δ, so read πδ for δ in the formulas. The widths, norm, activation and "
        "all other settings were chosen beforehand."
    )
    return rounded, share, how


def _per_target(function_class: FunctionClass, targets: int) -> Headed:
    """The class in which each f_j lies, however the targets are tied together."""
    if isinstance(function_class, Projection):
        if function_class.targets != targets:
            raise InputError(f"targets is {function_class.targets}, but labels has {targets} columns; make them agree.")
        return function_class.base
    if not isinstance(function_class, Headed):
        raise InputError(
            f"{function_class!r} is not a class of scores under a linear head, so no guarantee covers it; "
            "give one such as Linear, FNN or Transformer, or a Projection of one."
        )
    return function_class


def _proved_bound(base: Headed, sample: Sample) -> float:
    bound = least_proved(base, sample)
    if not math.isfinite(bound):
        raise InputError(
            f"{base!r} has no finite proved bound at radius {sample.radius:g}, and a guarantee cannot rest on an "
            "estimate; choose a class for which upper_bounds lists one."
        )
    return bound


def _rate(base: Headed, radius: float) -> float:
    """G. For the built-in bounds, √m times the worst case rises with m, so the largest n ever tried settles it."""
    return max(math.sqrt(m) * _proved_bound(base, Sample(radius, None, m)) for m in RATE_SIZES)


def _drawn_with_examples(name: str) -> str:
    if name == "mask":
        return "Each row of the mask is drawn with its example."
    return f"The {name} are drawn with their examples, and no unseen one is longer than the longest in this sample."


def scope_of(
    function_class: FunctionClass, x: Any, labels: Array, delta: float, radius: float | None, trained: bool | None
) -> Scope:
    """Check that the class, the inputs and the labels fit each other, and settle what the guarantees cover."""
    n, c = labels.shape
    source = origin(function_class)
    if source and source.outputs != c:
        raise InputError(f"the network has {source.outputs} outputs, but labels has {c} columns; give one for each.")
    function_class, share, chosen = _choice(function_class, trained, delta)
    base = _per_target(function_class, c)
    rounding = HALF_ROUNDING if "float16" in str(getattr(x, "dtype", "")) else SINGLE_ROUNDING
    x = function_class.check(x)
    if source:
        source.check(x)
    if len(x) != n:
        raise InputError(f"x has {len(x)} rows, but labels has {n}; give one row of labels for each example.")

    reach, within_reach = _reach(x, radius, rounding)
    reach = max(reach, base.least_radius)
    rate = _rate(base, reach)
    head = float(base.head()[0])
    features = float(base.feature_bound(reach))
    if not math.isfinite(head * features):
        raise InputError(
            f"the scores of {base!r} have no finite bound at radius {reach:g} that holds in every dimension, and the "
            "guarantees need one; use ℓ2 or Frobenius norms."
        )
    assumptions = ["The examples are independent draws from one distribution.", chosen, within_reach]
    if source:
        assumptions += source.notes
    assumptions += map(_drawn_with_examples, base.per_example())
    return Scope(
        function_class=function_class,
        base=base,
        x=x,
        targets=c,
        share=share,
        delta=delta * share,
        radius=reach,
        head_bound=head,
        feature_bound=features,
        rate=rate,
        assumptions=tuple(assumptions),
    )
