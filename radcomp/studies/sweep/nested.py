"""Points of a sweep whose classes lie inside each other: the smaller are solved first, and hand their witnesses on."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from radcomp.classes.base import FunctionClass, innermost, is_parametric
from radcomp.classes.settings import inner, parts, radii
from radcomp.core.arrays import Weights
from radcomp.models.model import Model
from radcomp.results.result import Estimate
from radcomp.runs.job import Job
from radcomp.runs.worker import Worker
from radcomp.studies.sweep.points import SIZES

WIDTHS = ("width", "widths")


def _widths(function_class: FunctionClass) -> tuple[int, ...]:
    """The widths of all the hidden layers in a class and its parts."""
    settings = [part._settings() for part in parts(function_class)]
    return tuple(int(width) for own in settings for name in WIDTHS for width in np.atleast_1d(own.get(name, ())))


def size_of(function_class: FunctionClass) -> tuple[float, ...]:
    """A key by which a class comes no later than any that holds it."""
    model = innermost(function_class)
    if isinstance(model, Model):
        return 0, 0, math.fsum(block.radius for block in model._layout.values())
    widths = _widths(function_class)
    each = [np.sum(radius) for part in parts(function_class) for radius in radii(part).values()]
    return len(widths), sum(widths), math.fsum(each)


def _same_but_for_size(a: FunctionClass, b: FunctionClass) -> bool:
    """Whether the weights of one can be run as those of the other."""
    if not is_parametric(b) or list(map(type, parts(a))) != list(map(type, parts(b))):
        return False
    for first, second in zip(parts(a), parts(b), strict=True):
        if isinstance(first, Model) and isinstance(second, Model):
            return [each.shape for each in first._layout.values()] == [each.shape for each in second._layout.values()]
        sizes = {*WIDTHS, *radii(first), *inner(first)}
        others = first._settings().keys() - sizes
        if not all(np.array_equal(getattr(first, name), getattr(second, name)) for name in others):
            return False
    return True


class Relay:
    """Keeps the last solved point of each line of the grid on which the data stays the same, until the line ends."""

    def __init__(self, points: Sequence[dict[str, Any]], swept: Sequence[str]) -> None:
        self.along = [name for name in swept if name not in SIZES]
        self.left = Counter(line for settings in points for line in self._lines(settings))
        self.last: dict[Hashable, tuple[FunctionClass, Weights]] = {}

    def _lines(self, settings: dict[str, Any]) -> list[Hashable]:
        return [(name, *(value for key, value in settings.items() if key != name)) for name in self.along]

    def carried(self, settings: dict[str, Any], job: Job) -> list[Weights]:
        before = [self.last[line] for line in self._lines(settings) if line in self.last]
        return [weights for smaller, weights in before if _same_but_for_size(smaller, job.function_class)]

    def hand_on(self, settings: dict[str, Any], est: Estimate) -> None:
        for line in self._lines(settings):
            self.left[line] -= 1
            self.last[line] = (est.function_class, est._record.draws.weights)
            if not self.left[line]:
                del self.last[line]


class Coverage(NamedTuple):
    """How much of a class's layers its search looked at."""

    widths: tuple[int, ...]
    every_layer: bool
    every_unit: bool
    words: str
    """The coverage in words, for a figure; empty if all layers were searched."""


def coverage(est: Estimate) -> Coverage:
    """The layers that an estimate searched, from its plan; or, if its file records none, from the plan for its job."""
    job, widths = est._record.job, _widths(est.function_class)
    if est.exact:
        return Coverage(widths, True, True, "")
    plan = est.plan or Worker(job).prepared.plan
    searched, checked = plan.layers
    if searched >= plan.depth:
        return Coverage(widths, True, plan._follows_widths, "")
    first = f"{searched} layers" if searched > 1 else "layer"
    rest = f";\n{'all' if checked >= plan.depth else checked} on the checked draws" if checked > searched else ""
    return Coverage(widths, False, plan._follows_widths, f"first {first} searched{rest}")


def is_ignored(line: Sequence[Coverage]) -> bool:
    """Whether the classes differ in a depth or a width that the search did not follow."""
    if len({len(point.widths) for point in line}) > 1:
        return not all(point.every_layer for point in line)
    return len({point.widths for point in line}) > 1 and not all(point.every_unit for point in line)
