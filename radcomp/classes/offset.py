"""The offset Rademacher complexity, in which each function pays for the square of its outputs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from radcomp.classes.base import Scaled
from radcomp.classes.ellipsoids import in_ellipsoids
from radcomp.classes.local import Local, Restricted
from radcomp.core.arrays import Array, ArrayT, namespace
from radcomp.core.errors import check_real
from radcomp.problem.definition import Forward, Network, Problem, Rectifier
from radcomp.problem.maxima import Maxima
from radcomp.problem.reductions import Reduction
from radcomp.stats.intervals import bisected

LOG_SHARES, BISECTIONS, NUDGE = 64.0, 18, 1e-4
"""The best share of some weights is sought down to e to the minus this, by the slope over such a step."""


def _with_penalty(base: Network, rank: int, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    """The outputs, and beside them their penalties, as further targets whose signs are 1."""
    outputs = base(weights, {name: value for name, value in inputs.items() if name != "offset"}, relu)
    outputs = outputs[..., None] if rank == 1 else outputs
    return namespace(outputs).concatenate([outputs, -inputs["offset"] * outputs * outputs], -1)


def _with_ones(signs: Array) -> Array:
    signs = signs.reshape(*signs.shape[:2], -1)
    return np.concatenate([signs, np.ones_like(signs)], -1)


@dataclass(frozen=True, eq=False, repr=False)
class Offset(Restricted):
    """The offset complexity of ``base``: E sup (1/n) Σ εᵢf(xᵢ) − c·f(xᵢ)². It can be negative if 0 is no member.

    It is exact or searched for the same bases as ``Local``. The witness is the base's.

    Args:
        base: Any base that ``Local`` takes; or a ``Local`` of a ``Convex``, ``Finite`` or ``Stumps``.
        c: The price of the mean square of the outputs.

    Example:
        >>> round(rc.estimate(rc.Offset(rc.Linear(100.0), c=0.5), np.eye(4), exhaustive=True).estimate, 6)
        0.5
    """

    base: Any
    c: float = 1.0

    _kind = "offset"

    def __post_init__(self) -> None:
        self._set(c=check_real("c", self.c, most=1e100))
        self._restrict(self.base._inner if isinstance(self.base, Local) else None, _c=self.c)

    def _floor(self, x: Array, radius: float | None = None) -> float:
        """f₀'s penalty. A stump's is the same, though no stump is its f₀ of 0."""
        if self._inner and not self._inner._holds_its_baseline:
            return -self.c * self._inner._largest_output(math.inf, x) ** 2
        if radius is None or self.base._is_rowwise or not self.c:
            return 0.0 - self.c * float(np.mean(self._baseline(x) ** 2))
        return -self.c * self.base._largest_output(radius, x) ** 2

    def _output_bounds(self, x: Array) -> Array:
        """The penalty does not depend on the signs, so a sign moves a supremum as it moves the base's."""
        return (self._inner or self.base)._output_bounds(x)

    def _largest_output(self, radius: float, like: Array) -> float:
        return min(self.base._largest_output(radius, like), 1 / (4 * self.c) if self.c else math.inf)

    def _forward(self, x: Array) -> Forward:
        return replace(self.base._forward(x), penalty=self.c)

    def _scaled(self, x: Array) -> Scaled:
        if self._inner or (self._is_hilbert_ball and self.c):
            return super()._scaled(x)
        scaled = self.base._scaled(x)
        own = Offset(scaled.function_class, self.c * scaled.unit) if self.c else scaled.function_class
        return scaled._replace(function_class=own)

    def _shrunk(self, problem: Problem, x: Array, found: Maxima, signs: Array, names: list[str]) -> Maxima:
        def at(logs: Array) -> Maxima:
            moved, squares = self._drawn_in(problem, x, found, signs, names, np.exp(logs))
            return replace(moved, values=moved.values - self.c * signs[0].size * squares)

        low, high = np.full((2, len(signs)), [[-LOG_SHARES], [0.0]])
        return at(bisected(lambda logs: at(logs).values >= at(logs - NUDGE).values, low, high, BISECTIONS)[1])

    def _reductions(self, x: Array) -> list[Reduction]:
        """Climb the objective; and, as a large c leaves only the direction of the outputs to find, a local class."""
        if self._inner:
            return self._inner._reductions(x)
        if self._is_hilbert_ball:
            return in_ellipsoids(self.base, x, 1 / self.c, is_offset=True)
        local = Local(self.base, 1 / (2 * self.c) ** 2 / len(x) if self.c > 1e-15 else 1e30)
        penalised = self._climbing(x, _with_penalty, offset=np.float64(self.c)).with_signs(_with_ones)
        return [each.through(self._shrinking(x)) for each in (penalised, local._damping(x, 0.5))]
