"""What a sweep's curves show: growth exponents, which are slopes on log-log axes, and a local class's fixed point."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from radcomp.classes.base import FunctionClass
from radcomp.classes.local import Local
from radcomp.classes.projection import Projection
from radcomp.core.arrays import Array
from radcomp.core.errors import is_number
from radcomp.models.model import Model
from radcomp.studies.sweep.nested import Coverage, is_ignored

RESAMPLES = 2000
"""Of the bootstrap: 50 of them lie beyond each end of a 95% interval."""


class Measured(NamedTuple):
    """What a sweep keeps of an estimate."""

    settings: dict[str, Any]
    excess: Array
    """The values less the fixed member's correlation, which has mean 0; one number if the signs were enumerated."""
    bounds: dict[str, float]
    coverage: Coverage


def _slopes(settings: Array, values: Array) -> Array:
    """Least-squares slopes for ``values`` with the points on the first axis. NaN where a value is not positive."""
    centred = np.log(settings) - np.log(settings).mean()
    return centred @ np.log(np.where(values > 0, values, np.nan)) / (centred @ centred)


def _resampled(line: Sequence[Measured], seed: int) -> Array:
    """Bootstrap means, (points, RESAMPLES). All points take the same draws, because draw i's signs are shared."""
    draws = max(len(point.excess) for point in line)
    rng = np.random.default_rng(seed)
    values = np.array([np.broadcast_to(point.excess, draws) for point in line])
    return np.stack([values[:, rng.integers(draws, size=draws)].mean(1) for _ in range(RESAMPLES)], axis=1)


def _fit(line: Sequence[Measured], name: str, confidence: float, seed: int) -> dict[str, Any]:
    """The exponents in the setting ``name``, among points that differ in nothing else."""
    along = np.array([point.settings[name] for point in line], float)
    tail = (1 - confidence) / 2
    exponent = low = high = np.nan
    ignored = is_ignored([point.coverage for point in line])
    if not ignored:
        exponent = _slopes(along, np.array([point.excess.mean() for point in line])).item()
        low, high = np.quantile(_slopes(along, _resampled(line, seed)), [tail, 1 - tail])
    shared = [bound for bound in line[0].bounds if all(bound in point.bounds for point in line)]
    return {
        "exponent": exponent,
        "low": float(low),
        "high": float(high),
        "ignored": ignored,
        "bounds": {b: float(_slopes(along, np.array([point.bounds[b] for point in line]))) for b in shared},
    }


def exponents(
    points: Sequence[Measured], swept: Sequence[str], confidence: float, seed: int
) -> Iterator[dict[str, Any]]:
    """One fit for each numeric setting and each combination of the others."""
    for name in swept:
        lines: dict[tuple[tuple[str, Any], ...], list[Measured]] = {}
        for point in points:
            if is_number(point.settings[name]) and point.settings[name] > 0:
                held = tuple((key, point.settings[key]) for key in swept if key != name)
                lines.setdefault(held, []).append(point)
        for held, line in lines.items():
            if len(line) > 1:
                yield {"setting": name, "held": dict(held), **_fit(line, name, confidence, seed)}


def is_one_curve(classes: Sequence[FunctionClass], radii: Sequence[float]) -> bool:
    """Whether the classes are one base, made local at these radii. A function of r can make anything else."""
    first = classes[0]
    return isinstance(first, Local) and all(
        isinstance(each, Local) and each.r == r and each.base == first.base
        for each, r in zip(classes, radii, strict=True)
    )


def is_star_shaped(base: FunctionClass, x: Array) -> bool:
    """Whether t·f is known to be a member for each member f and t in [0, 1], so that ψ(r)/√r never rises."""
    if isinstance(base, Projection):
        return is_star_shaped(base.base, x)
    if base._kind == "convex":
        return not base._baseline(x).any()
    if isinstance(base, Model):
        return base._affine(x) is not None and not base._baseline(x).any()
    return base._has_head


def fixed_point(frame: pd.DataFrame, *, star_shaped: bool) -> dict[str, float]:
    """Limits on r*, the largest r at which a local complexity ψ(r) reaches r.

    They use that ψ never falls and is at most √r. The estimate is NaN unless the grid holds the crossing.
    """
    rows = frame[frame["r"] > 0].sort_values("r", ascending=False)
    radii, values, lows, highs = (rows[name].astype(float).tolist() for name in ("r", "estimate", "lower", "upper"))
    lower, upper = 0.0, 1.0
    for r, low, high in zip(radii, lows, highs, strict=True):
        if star_shaped:
            lower, upper = max(lower, min(low, low * low / r)), min(upper, max(high, high * high / r))
        else:
            lower, upper = max(lower, low if low >= r else 0), min(upper, high if r >= upper else 1)
    last = next((i for i, r in enumerate(radii) if values[i] >= r), 0)
    estimate = min(values[last - 1], values[last] ** 2 / radii[last]) if last else math.nan
    return {"estimate": estimate, "lower": lower, "upper": upper}
