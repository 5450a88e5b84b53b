"""The settings of a function class, which are the fields of a frozen dataclass."""

import math
from collections.abc import Collection
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

import numpy as np

from radcomp.core.errors import InputError

SMALLEST_PRODUCT = 1e-280
"""A bound multiplies all the radii of a class, and float64 ends near 1e-308."""
HASHED_ENTRIES = 64


def radius_field(default: float | None = 1.0) -> Any:
    """Declares a setting as the radius of a ball, or a tuple of them."""
    return field(default=default, metadata={"radius": True})


def choice_field(choices: Collection[str]) -> Any:
    """Declares a setting as one of these words. The default is the first."""
    return field(default=next(iter(choices)), metadata={"choices": tuple(choices)})


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """Compares, hashes and prints by its fields, which may be arrays."""

    def _settings(self) -> dict[str, Any]:
        """The arguments that make this class, by name."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.compare}

    def _set(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(np.array_equal(value, getattr(other, name)) for name, value in self._settings().items())

    def __hash__(self) -> int:
        values = self._settings().values()
        plain = [value for value in values if isinstance(value, Settings | float | int | str | tuple)]
        glances = [tuple(value.flat[:HASHED_ENTRIES].tolist()) for value in values if isinstance(value, np.ndarray)]
        return hash((type(self), *plain, *glances))

    def __repr__(self) -> str:
        shown = []
        defaults = {each.name: each.default for each in fields(self)}
        for name, value in self._settings().items():
            if isinstance(value, np.ndarray):
                shown.append(f"{name}=<array {value.shape}>")
            elif defaults[name] is MISSING or value != defaults[name]:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


def inner(outer: Settings) -> dict[str, Any]:
    """The classes that this one wraps, by the name of the setting."""
    return {name: value for name, value in outer._settings().items() if isinstance(value, Settings)}


def parts(outer: Settings) -> list[Any]:
    """This class, and all those inside it at any depth."""
    return [outer, *(part for wrapped in inner(outer).values() for part in parts(wrapped))]


def radii(owner: Settings) -> dict[str, float | tuple[float, ...]]:
    """The class's own settings that are radii."""
    found = {each.name: getattr(owner, each.name) for each in fields(owner) if each.metadata.get("radius")}
    return {name: value for name, value in found.items() if value is not None}


def _factors(owner: Settings) -> list[float]:
    """The radius of every ball, those of the classes inside included. One ``weight_bound`` stands for each layer's."""
    own = radii(owner) | {"frobenius_bound": ()}
    if "weight_bound" in own:
        own["weight_bound"] = getattr(owner, "layer_bounds", ())
    factors = [float(radius) for value in own.values() for radius in np.atleast_1d(value)]
    return factors + [radius for wrapped in inner(owner).values() for radius in _factors(wrapped)]


def check_range(owner: Settings, radius: float) -> None:
    """Refuse radii whose product with that of the data would underflow, which would pass for a proved 0."""
    if math.prod(min(factor, 1) for factor in (radius, *_factors(owner)) if factor > 0) < SMALLEST_PRODUCT:
        raise InputError(
            "the bounds on norms and the radius of the data multiply to less than float64 can hold; scale them up."
        )
