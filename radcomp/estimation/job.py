"""What is being estimated, and the record of finished draws. Nothing here imports JAX."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from radcomp import signs
from radcomp.arrays import Array
from radcomp.classes import FunctionClass
from radcomp.classes.problem import Weights
from radcomp.classes.witness import joined, take


@dataclass(frozen=True, eq=False)
class Job:
    function_class: FunctionClass
    x: Array
    source: str = "random"
    """Where the signs come from: "random", "enumerated", or "given" by the caller."""
    given: Array | None = None
    seed: int = 0
    gaussian: bool = False
    absolute: bool = False
    confidence: float = 0.95
    solver: Any = "auto"
    effort: float = 1.0
    rtol: float | None = None
    claims: Mapping[str, float] = field(default_factory=dict)
    """The values of the caller's own bounds."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.function_class.sign_shape(self.x)

    @property
    def size(self) -> int:
        """The number of signs in a draw."""
        return math.prod(self.shape)

    def signs(self, numbers: Array, cipher: signs.Cipher = signs.threefry) -> Array:
        if self.given is not None:
            return self.given[numbers]
        if self.source == "enumerated":
            return signs.enumerated(numbers, self.shape)
        return (signs.gaussian if self.gaussian else signs.rademacher)(self.seed, numbers, self.shape, cipher)


@dataclass(frozen=True, eq=False)
class Draws:
    """Consecutive finished draws. Every array has a leading axis of draws."""

    values: Array
    baselines: Array
    """The correlation of the class's fixed member f₀, which no value is below. Its mean over all signs is 0."""
    exact: Array
    symptoms: Array
    weights: Weights
    solver: str

    @classmethod
    def joined(cls, parts: list["Draws"]) -> "Draws":
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in PER_DRAW}
        solver = "; ".join(dict.fromkeys(name for part in parts for name in part.solver.split("; ")))
        return cls(**arrays, weights=joined([part.weights for part in parts]), solver=solver)

    def taken(self, index: Array) -> "Draws":
        arrays = {name: getattr(self, name)[index] for name in PER_DRAW}
        return Draws(**arrays, weights=take(self.weights, index), solver=self.solver)

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)


PER_DRAW = tuple(field.name for field in fields(Draws) if field.name not in ("weights", "solver"))
