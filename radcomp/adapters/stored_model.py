"""What a result file keeps of a ``Model``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.adapters.model import Model
from radcomp.adapters.pytrees import packed
from radcomp.classes.base import FunctionClass
from radcomp.core.arrays import Array
from radcomp.core.balls import Ball
from radcomp.core.problem import Weights


@dataclass(frozen=True, eq=False, repr=False)
class StoredModel(FunctionClass):
    """A model's constraints by path, and no code."""

    paths: Sequence[str]
    norms: Sequence[Sequence[Any]]
    """The kind of each ball, its p and its axis."""
    radii: Sequence[float]
    centres: Sequence[Array | None]
    members: Sequence[Array]
    """The leaves of f₀."""
    outputs: Sequence[int]
    casts_lower: bool

    kind = "model"

    def check(self, x: Any) -> Array:
        return packed(x)

    def sign_shape(self, x: Array) -> tuple[int, ...]:
        return tuple(self.outputs)

    def radius(self, x: Array) -> float:
        return np.nan

    def witness(self, weights: Weights, x: Array) -> Weights:
        """The leaves by path."""
        return {
            path: np.array(weights.get(path, centre)) for path, centre in zip(self.paths, self.centres, strict=True)
        }

    def __repr__(self) -> str:
        return f"Model(stored, {len(self.paths)} leaves)"


def _described(ball: Ball) -> tuple[str, float, int | None]:
    return type(ball).__name__, getattr(ball, "p", 2), getattr(ball, "axis", None)


def without_code(function_class: FunctionClass, x: Array) -> FunctionClass:
    """The class as a result file keeps it."""
    if not isinstance(function_class, Model):
        return function_class
    layout = function_class.layout
    member = function_class.member(x)
    return StoredModel(
        paths=tuple(layout),
        norms=tuple(_described(block.ball) for block in layout.values()),
        radii=tuple(block.radius for block in layout.values()),
        centres=tuple(block.centre for block in layout.values()),
        members=tuple(np.asarray(member[path]) for path in layout),
        outputs=function_class.sign_shape(x),
        casts_lower=function_class.casts_lower(x),
    )
