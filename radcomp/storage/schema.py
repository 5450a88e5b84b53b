"""Every entry of a result or chunk file, with the default that stands in where an older file lacks it.

To let the format grow, add the entry here with the default that describes all the files written before it. Only a
change that an older reader must not ignore needs a new version. The manual describes each entry.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from radcomp.core.arrays import Array
from radcomp.problem.maxima import Symptom


class Format(NamedTuple):
    name: str
    version: int
    """The version of the format that is written, and the highest that is read."""


RESULT = Format("radcomp result", 1)
HASH_ONLY = Format("radcomp result", 2)
"""A result with no witnesses, which a reader of version 1 must not take for a short run."""
EXPECTED = Format("radcomp result", 3)
"""A result of either kind under a distribution, whose first sample an earlier reader must not take for the data."""
CHUNK = Format("radcomp chunk", 1)

REQUIRED: Any = object()
"""In place of a default: every file has this entry."""

SETTINGS = {
    "source": REQUIRED,
    "seed": REQUIRED,
    "gaussian": False,
    "absolute": False,
    "confidence": REQUIRED,
    "effort": 1.0,
    "rtol": None,
    "solver": "auto",
}
JOB_HEADER = {
    "class": REQUIRED,
    "data": REQUIRED,
    "settings": REQUIRED,
    "claims": {},
    "labels": {},
    "planned_draws": None,
    "check": None,
    "notices": [],
    "distribution": None,
}
"""What was estimated: in a result, and in the first chunk of a run."""
DRAWS_HEADER = {"solver": REQUIRED, "run": None, "plan": None}
"""The header entries on the draws, which are in every result and chunk."""
RESULT_HEADER = {
    "summary": REQUIRED,
    "bounds": REQUIRED,
    "lower_method": "betting-1",
    "upper_method": "ceilings-1",
    "fixed_draws": False,
    "first_draws": None,
    "unfinished": False,
    "reading": {},
}
HASH_ONLY_HEADER = dict.fromkeys(("digests", "class_text", "sign_shape", "signs", "draws", "own_solver"), REQUIRED)
SUMMARY = {
    "mean": REQUIRED,
    "stderr": REQUIRED,
    "lower": REQUIRED,
    "upper": REQUIRED,
    "estimate": math.nan,
    "estimate_stderr": math.nan,
}
"""NaN stands for a figure that the file does not state."""
BOUND = {"name": REQUIRED, "value": REQUIRED, "proved": REQUIRED, "refuted": REQUIRED}

PER_DRAW: dict[str, Callable[[dict[str, Array]], Array]] = {
    "values": REQUIRED,
    "baselines": REQUIRED,
    "exact": lambda earlier: np.zeros(len(earlier["values"]), bool),
    "ceilings": lambda earlier: np.where(earlier["exact"], earlier["values"], np.inf),
    "symptoms": lambda earlier: np.zeros((len(earlier["values"]), len(Symptom))),
    "checks": lambda earlier: np.full((len(earlier["values"]), 2), np.nan),
    "rechecks": lambda earlier: np.full(len(earlier["values"]), np.nan),
}
"""Arrays with a row for each draw. A default is made from the arrays that are listed before it."""


def filled(schema: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of ``schema``, from ``stored`` or by default. A missing required one is a KeyError."""
    return {
        name: stored[name] if default is REQUIRED else stored.get(name, default) for name, default in schema.items()
    }


def filled_numbers(schema: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of ``schema`` as ``filled`` gives them, with infinity for null, which is how JSON holds it."""
    return {name: math.inf if value is None else value for name, value in filled(schema, stored).items()}


def checked(name: str, array: Array, like: Array | None = None) -> Array:
    """``array``, if it holds real numbers, and has the shape and the kind of entry of ``like``. Else a ValueError."""
    kinds = "biuf" if like is None else like.dtype.kind
    if array.dtype.kind not in kinds or not array.ndim or (like is not None and array.shape != like.shape):
        raise ValueError(f"{name} has the shape {array.shape} and the type {array.dtype}, which do not fit")
    return array


def per_draw(stored: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays of PER_DRAW. Each must be shaped and typed like its default, or like a float for each draw."""
    arrays: dict[str, Array] = {}
    for name, default in PER_DRAW.items():
        like = np.zeros(len(stored["values"])) if default is REQUIRED else default(arrays)
        arrays[name] = checked(name, stored[name], like) if name in stored or default is REQUIRED else like
    return arrays
