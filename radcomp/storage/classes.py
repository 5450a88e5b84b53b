"""A function class as JSON and arrays."""

import math
import pkgutil
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np

import radcomp.classes
from radcomp.classes.base import MARK, FunctionClass, Origin, innermost, with_innermost
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.models.stored import STORED, StoredModel, StoredOracle


def _built_in() -> dict[str, type[FunctionClass]]:
    """Each class in the folder ``classes`` that sets ``_kind`` is found here, with no list to keep."""
    names = [module.name for module in pkgutil.iter_modules(radcomp.classes.__path__, "radcomp.classes.")]
    found = [value for name in names for value in vars(import_module(name)).values()]
    return {vars(value)["_kind"]: value for value in found if isinstance(value, type) and "_kind" in vars(value)}


STORABLE = _built_in()
KINDS = {name: kind for name, kind in STORABLE.items() if kind._has_flags}
"""Every class that has a name on the command line."""


def encode(
    function_class: FunctionClass, arrays: dict[str, Array], prefix: str = "class", *, origins: bool = True
) -> dict[str, Any]:
    """The class's settings. Arrays among them are added to ``arrays`` and referred to by name."""

    def entry(name: str, value: Any) -> Any:
        if isinstance(value, FunctionClass):
            return encode(value, arrays, name, origins=origins)
        if isinstance(value, np.ndarray):
            arrays[name] = value
            return {"array": name}
        if isinstance(value, tuple | list):
            return [entry(f"{name}/{i}", item) for i, item in enumerate(value)]
        return {"number": "inf"} if value == math.inf else value

    settings = {name: entry(f"{prefix}/{name}", value) for name, value in function_class._settings().items()}
    described: dict[str, Any] = {"kind": function_class._kind, "settings": settings}
    origin = getattr(function_class, MARK, None)
    if origin and origins:
        described["origin"] = origin._asdict()
    return described


def decode(described: dict[str, Any], arrays: dict[str, Array]) -> FunctionClass:
    def entry(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(entry, value))
        if not isinstance(value, dict):
            return value
        if "number" in value:
            return float(value["number"])
        return arrays[value["array"]] if "array" in value else decode(value, arrays)

    kind = (STORABLE | STORED).get(described["kind"])
    if kind is None:
        raise InputError(f"the file holds a class of the unknown kind {described['kind']!r}; upgrade radcomp.")
    unknown = described["settings"].keys() - {field.name for field in fields(kind) if field.compare}
    if unknown:
        raise InputError(f"the file's class has the unknown setting {min(unknown)!r}; upgrade radcomp.")
    settings = {name: entry(value) for name, value in described["settings"].items()}
    if "origin" in described:
        settings[MARK] = Origin(*(entry(described["origin"][name]) for name in Origin._fields))
    return kind(**settings)


def comparable(function_class: FunctionClass) -> FunctionClass:
    """A stored class, less what varies between machines and releases."""
    inner = innermost(function_class)
    varies = isinstance(inner, StoredModel | StoredOracle)
    return with_innermost(function_class, inner.comparable()) if varies else function_class  # type: ignore[attr-defined]


def same(a: FunctionClass, b: FunctionClass) -> bool:
    """Whether two classes would be stored alike, wherever their radii came from."""
    a, b = (comparable(each) for each in (a, b))
    first: dict[str, Array] = {}
    second: dict[str, Array] = {}
    if encode(a, first, origins=False) != encode(b, second, origins=False):
        return False
    return all(np.array_equal(first[name], second[name]) for name in first)
