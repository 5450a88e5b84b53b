"""From the settings of one point of a sweep to its class and its data."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from radcomp.classes.base import FunctionClass, check_class
from radcomp.classes.headed import Headed
from radcomp.classes.losses import Loss
from radcomp.classes.projection import Projection
from radcomp.classes.transformer import pinned
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, check_count
from radcomp.data.distribution import Distribution
from radcomp.data.synthetic import synthetic

SIZES = {"n": 256, "d": 32, "T": 8}
"""The settings that shape the data, and their defaults for a synthetic family."""
MOST_POINTS = 10_000
MOST_DEPTH = 10_000
"""Past these, a mistyped range would fill the memory before any estimate is made."""
Make = FunctionClass | Callable[..., FunctionClass]


def _hashable(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return tuple(value) if isinstance(value, list) else value


def grid(over: Any) -> tuple[dict[str, list[Any]], list[dict[str, Any]]]:
    """The distinct values of each setting, and all their combinations."""
    if not isinstance(over, Mapping) or not over:
        raise InputError("over must map settings to their values, as in {'n': [64, 128, 256]}.")
    values = {}
    for name, given in over.items():
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        listed = [_hashable(value) for value in listed]
        values[str(name)] = list(dict.fromkeys(check_count(name, v) if name in SIZES else v for v in listed))
    check_count("the number of points in over", math.prod(map(len, values.values())), most=MOST_POINTS)
    return values, [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def _change(function_class: FunctionClass, name: str, value: Any) -> FunctionClass | None:
    own = function_class._settings()
    if name in own:
        return replace(function_class, **{name: value})
    if "widths" in own and name == "width":
        return _change(function_class, "widths", (value,) * len(own["widths"]))
    if "widths" in own and name == "depth":
        if len(set(own["widths"])) > 1:
            raise InputError(f"depth cannot be varied with the unequal widths {own['widths']}; give one width.")
        return _change(function_class, "widths", own["widths"][:1] * check_count("depth", value, most=MOST_DEPTH))
    for key, inner in own.items():
        changed = _change(inner, name, value) if isinstance(inner, FunctionClass) else None
        if changed:
            return replace(function_class, **{key: changed})
    return None


def _varied(function_class: FunctionClass, name: str, value: Any) -> FunctionClass:
    name = "targets" if name == "c" and "c" not in function_class._settings() else name
    if name == "targets" and isinstance(function_class, Headed):
        return Projection(function_class, value)
    if name == "targets" and isinstance(function_class, Loss):
        return function_class._with_targets(value)
    changed = _change(function_class, name, value)
    if changed:
        return changed
    raise InputError(
        f"{function_class!r} has no setting {name!r}; vary n, d, T, depth, width, c, or an argument of the class."
    )


def class_at(make: Make, settings: dict[str, Any]) -> FunctionClass:
    if isinstance(make, FunctionClass):
        for name in sorted(settings.keys() - SIZES.keys(), key=lambda name: (name not in ("c", "targets"), name)):
            make = _varied(make, name, settings[name])
        return make
    if hasattr(make, "named_parameters") or hasattr(make, "fit"):
        check_class(make)
    if not callable(make):
        raise InputError("make must be a class such as rc.FNN((64,)), or a function of the settings that gives one.")
    signature = inspect.signature(make)
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    passed = {name: v for name, v in settings.items() if takes_all or name not in SIZES or name in signature.parameters}
    try:
        signature.bind(**passed)
    except TypeError as error:
        raise InputError(f"make does not fit over ({error}); give values for each of its arguments.") from None
    made = make(**passed)
    check_class(made)
    return made


def data_at(x: Array | str, settings: dict[str, Any], most_rows: int | None, tokens: bool, seed: int) -> Array:
    """A point's data with all the rows that any point uses, so that a smaller n takes the first of the same rows."""
    if isinstance(x, str):
        sizes = SIZES | settings
        return synthetic(x, most_rows or SIZES["n"], sizes["d"], tokens=sizes["T"] if tokens else None, seed=seed)
    cuts = [("n", 0, 1, most_rows), ("T", 1, 3, settings.get("T")), ("d", x.ndim - 1, 2, settings.get("d"))]
    for name, axis, least_rank, size in cuts:
        if not size:
            continue
        if x.ndim < least_rank:
            raise InputError(f"x has shape {x.shape}, which has no axis {name}; drop {name} from over.")
        if size > x.shape[axis]:
            raise InputError(f"{name} is {size}, but x has only {x.shape[axis]}; lower it, or use a synthetic family.")
        x = x[(slice(None),) * axis + (slice(size),)]
    return x


def _resized(distribution: Distribution, settings: dict[str, Any]) -> Distribution:
    """With the point's number of rows. Their first features or tokens still lie within the radius."""

    def cut(rng: np.random.Generator, n: int) -> Array:
        return data_at(np.asarray(distribution.sample(rng, n)), settings, None, False, 0)

    sample = cut if settings.keys() & {"d", "T"} else distribution.sample
    return replace(distribution, sample=sample, n=settings.get("n", distribution.n))


class Cases:
    """The class and the data at each point. The data is made on demand, so that only one point's is held."""

    def __init__(self, make: Make, x: Any, points: list[dict[str, Any]], seed: int) -> None:
        self.x = x
        self.points = points
        self.seed = seed
        self.classes = [class_at(make, settings) for settings in points]
        self.most_rows = max((settings["n"] for settings in points if "n" in settings), default=None)
        self.token_radius = max(map(self._longest_token, range(len(points))))
        """Fixes the default [CLS] token, which would follow each point's R and so change the class along the sweep."""

    def _all_rows(self, i: int) -> Array:
        tokens = self.classes[i]._takes_tokens or "T" in self.points[i]
        return data_at(self.x, self.points[i], self.most_rows, tokens, self.seed)

    def _longest_token(self, i: int) -> float:
        if isinstance(self.x, Distribution):
            return 0.0
        data = self._all_rows(i)  # for every class, so that a size that does not fit is refused before any search
        return float(np.linalg.norm(data, axis=-1).max()) if self.classes[i]._takes_tokens else 0.0

    def at(self, i: int) -> tuple[FunctionClass, Any]:
        if isinstance(self.x, Distribution):
            return self.classes[i], _resized(self.x, self.points[i])
        data = self._all_rows(i)
        first_rows = slice(self.points[i].get("n"))
        return pinned(self.classes[i], self.token_radius, data.shape[-1])._take(first_rows), data[first_rows]
