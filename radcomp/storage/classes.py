"""A function class as JSON and arrays."""

import math
from typing import Any

import numpy as np

from radcomp.arrays import Array
from radcomp.classes import KINDS, FunctionClass
from radcomp.errors import InputError


def encode(function_class: FunctionClass, arrays: dict[str, Array], prefix: str = "class") -> dict[str, Any]:
    """The class's settings. Arrays among them are added to ``arrays`` and referred to by name."""

    def entry(name: str, value: Any) -> Any:
        if isinstance(value, FunctionClass):
            return encode(value, arrays, name)
        if isinstance(value, np.ndarray):
            arrays[name] = value
            return {"array": name}
        if isinstance(value, tuple | list):
            return [entry(f"{name}/{i}", item) for i, item in enumerate(value)]
        return {"number": "inf"} if value == math.inf else value

    settings = {name: entry(f"{prefix}/{name}", value) for name, value in function_class.settings().items()}
    return {"kind": function_class.kind, "settings": settings}


def decode(record: dict[str, Any], arrays: dict[str, Array]) -> FunctionClass:
    def entry(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(entry, value))
        if not isinstance(value, dict):
            return value
        if "number" in value:
            return float(value["number"])
        return arrays[value["array"]] if "array" in value else decode(value, arrays)

    if record["kind"] not in KINDS:
        raise InputError(f"the file holds a class of the unknown kind {record['kind']!r}; upgrade radcomp.")
    return KINDS[record["kind"]](**{name: entry(value) for name, value in record["settings"].items()})


def same(a: FunctionClass, b: FunctionClass) -> bool:
    """Whether two classes would be stored alike."""
    first: dict[str, Array] = {}
    second: dict[str, Array] = {}
    return encode(a, first) == encode(b, second) and all(np.array_equal(first[name], second[name]) for name in first)
