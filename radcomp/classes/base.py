"""What every function class provides."""

import math
from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from radcomp.arrays import Array, row_norms
from radcomp.classes.problem import Problem, Weights
from radcomp.classes.search import Search, Tools
from radcomp.classes.witness import expanded
from radcomp.data.convert import with_rank
from radcomp.errors import InputError

SMALLEST_PRODUCT = 1e-280
"""A bound multiplies all the radii of a class, and float64 ends near 1e-308."""


def radius_field() -> Any:
    """Declares a setting as the radius of a ball, or a tuple of them. The default is 1."""
    return field(default=1.0, metadata={"radius": True})


class Fact(NamedTuple):
    """A quantity that decides a result, for the table."""

    symbol: str
    value: float
    meaning: str


class Scaled(NamedTuple):
    """An equivalent problem of moderate size. Its weights, times ``factors``, are weights of the original."""

    function_class: Any
    x: Array
    factors: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class FunctionClass(ABC):
    """A set of functions. Subclasses are frozen dataclasses whose fields are their settings."""

    kind: ClassVar[str]
    """The name on the command line."""
    takes_tokens: ClassVar[bool] = False
    symmetric: ClassVar[bool] = True
    """Whether −f is in the class whenever f is."""

    @abstractmethod
    def problem(self, x: Array) -> Problem:
        """The definition of the class: all its parameters, and its outputs on ``x``."""

    def check(self, x: Any) -> Array:
        """The caller's data as the array that every other method takes."""
        return self._aligned_with(with_rank("x", x, "(n, d)"))

    def per_example(self) -> list[str]:
        """The settings that have a row for each example."""
        return []

    def _aligned_with(self, x: Array) -> Array:
        for name in self.per_example():
            if (rows := len(getattr(self, name))) != len(x):
                raise InputError(f"{name} has {rows} rows, but x has {len(x)}; give one for each example.")
        return x

    def _inner(self) -> dict[str, "FunctionClass"]:
        return {name: value for name, value in self.settings().items() if isinstance(value, FunctionClass)}

    def _radii(self) -> dict[str, float | tuple[float, ...]]:
        """The class's own settings that are radii."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata.get("radius")}

    def _factors(self) -> list[float]:
        """The radii of all the balls, those of the classes inside included."""
        own = [float(radius) for value in self._radii().values() for radius in np.atleast_1d(value)]
        return own + [radius for inner in self._inner().values() for radius in inner._factors()]

    def check_range(self, radius: float) -> None:
        """Refuse radii whose product with that of the data would underflow, which would pass for a proved 0."""
        if math.prod(min(factor, 1) for factor in (radius, *self._factors()) if factor > 0) < SMALLEST_PRODUCT:
            raise InputError(
                "the bounds on norms and the radius of the data multiply to less than float64 can hold; scale them up."
            )

    def take(self, rows: Array | slice) -> Self:
        """The same class for these rows of its data."""
        changes = {name: inner.take(rows) for name, inner in self._inner().items()}
        changes |= {name: getattr(self, name)[rows] for name in self.per_example()}
        return replace(self, **changes) if changes else self

    def pinned(self, radius: float, d: int) -> Self:
        """The same class, with any default that follows the data's R fixed for this ``radius``."""
        base = self._inner().get("base")
        return replace(self, **{"base": base.pinned(radius, d)}) if base and self.takes_tokens else self

    def sign_shape(self, x: Array) -> tuple[int, ...]:
        return (len(x),)

    def radius(self, x: Array) -> float:
        """R, the largest norm of a row or token."""
        return self.radius_with(float(row_norms(x).max()))

    def radius_with(self, longest: float) -> float:
        """R for data whose longest row or token has this norm."""
        return longest

    def output_bounds(self, x: Array) -> Array:
        """Bounds on how far any member's outputs lie from the baseline's; they broadcast to the shape of the signs."""
        return np.array(np.inf)

    def member(self, x: Array) -> Weights:
        """The weights of f₀, the one fixed member that a failed search falls back on. Any left out are 0."""
        return {}

    def witness(self, weights: Weights, x: Array) -> Any:
        """One draw's compact weights, as the user gets them."""
        return expanded(weights, self.problem(x).layout)

    def storable(self, x: Array) -> "FunctionClass":
        """The class as a result file keeps it."""
        return self

    def baseline(self, x: Array) -> Array:
        """The outputs of f₀."""
        return np.array(0.0)

    def linear_floor(self) -> float:
        """A factor a such that every supremum of Σ εᵢf(xᵢ) is at least a·‖Σ εᵢxᵢ‖."""
        return 0.0

    def scaled(self, x: Array) -> Scaled:
        """What a solver is given. Homogeneous classes rescale to unit norms, so float32 is safe at any scale."""
        return Scaled(self, x, {})

    def search(self, x: Array, tools: Tools) -> Search:
        """The best way to the supremum. Called only on the result of ``scaled``."""
        return tools.ascend(self.problem(x), starts=12, steps=100, cautious=True)

    def facts(self, x: Array) -> list[Fact]:
        return [Fact("R", self.radius(x), f"largest norm of a {'token' if self.takes_tokens else 'row'}")]

    def notes(self) -> list[str]:
        """Sentences for the table, on what can and cannot change the result."""
        return []

    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.compare}

    def _set(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(np.array_equal(value, getattr(other, name)) for name, value in self.settings().items())

    def __hash__(self) -> int:
        return hash(self.kind)

    def __repr__(self) -> str:
        shown = []
        defaults = {each.name: each.default for each in fields(self)}
        for name, value in self.settings().items():
            if isinstance(value, np.ndarray):
                shown.append(f"{name}=<array {value.shape}>")
            elif defaults[name] is MISSING or value != defaults[name]:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


def check_class(value: Any) -> None:
    if not isinstance(value, FunctionClass):
        given = f"the type {value.__name__} itself" if isinstance(value, type) else f"a {type(value).__name__}"
        raise InputError(f"function_class is {given}; give a class such as rc.FNN((64,)) first, then the data.")
