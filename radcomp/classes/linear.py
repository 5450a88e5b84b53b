"""Linear functions, whose supremum is a dual norm."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from radcomp.classes.base import Origin, Scaled, origin_field
from radcomp.classes.headed import Headed, Heads, Norm, Trunk
from radcomp.classes.settings import radius_field
from radcomp.core.arrays import Array, ArrayT, is_sparse, sparse_norms, times
from radcomp.core.errors import check_real
from radcomp.geometry.balls import Ball, Lp, dual
from radcomp.problem.definition import Network, Rectifier
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct

MODERATE = 1e3
"""Data whose radius is within this factor of 1 is searched as it is, which spares a copy."""
SIGNS_AT_ONCE, FEWEST_ROWS = 2**17, 128
"""A block of signs in float64 should fit in a cache, yet have enough rows for a fast product."""


def _features(weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    x = inputs["x"]
    return x if x.ndim == 2 else x.swapaxes(0, 1)


def signed_sums(signs: Array, x: Array) -> Array:
    """Σᵢ εᵢ xᵢ for each draw and target, in the type of ``x`` and a block of rows at a time.

    ``signs`` is (draws, n) or (draws, n, c), and ``x`` is (n, d) or (n, c, d).
    """
    if is_sparse(x):
        return times(np.moveaxis(signs, 1, -1).astype(np.float64), x)
    total: Any = 0.0  # the first block makes it an array, in the memory order that its product has
    step = max(SIGNS_AT_ONCE // (signs.size // len(x)), FEWEST_ROWS)
    for start in range(0, len(x), step):
        block = signs[:, start : start + step].astype(x.dtype)
        rows = x[start : start + step]
        if x.ndim == 3:
            total += (block.transpose(2, 0, 1) @ rows.swapaxes(0, 1)).swapaxes(0, 1)
        else:
            columns = np.moveaxis(block, 1, -1)
            total += (columns.reshape(-1, len(rows)) @ rows).reshape(*columns.shape[:-1], -1)
    return total


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Headed):
    """x ↦ w·x with ‖w‖_p ≤ ``bound``. Every supremum is exact: bound · ‖Σ εᵢxᵢ‖_q / n, where 1/p + 1/q = 1.

    The witness is ``w``, of shape (d,).

    Args:
        bound: Λ, the bound on the norm of the function.
        p: The norm of w is the ℓp norm, for p from 1 to infinity.

    Example:
        >>> rc.estimate(rc.Linear(2.0), np.eye(4), exhaustive=True).estimate
        1.0
    """

    bound: float = radius_field()
    p: float = 2.0
    _origin: Origin | None = origin_field()

    _kind = "linear"
    _is_rowwise = True
    _takes_sparse = True

    def __post_init__(self) -> None:
        self._set(bound=check_real("bound", self.bound))
        self._set(p=math.inf if self.p == math.inf else check_real("p", self.p, 1))

    def _head(self) -> tuple[float, Ball]:
        return self.bound, Lp(self.p)

    def _trunk(self, x: Array) -> Trunk:
        return Trunk(Network(_features), {"x": x.T}, len(x), {}, x.shape[-1])

    def _feature_bound(self, norm: Norm) -> Norm:
        """For p > 2, the dual norm of an input depends on d too."""
        return norm if self.p <= 2 else norm + math.inf

    def _output_bounds(self, x: Array) -> Array:
        if self.p == 2:
            return super()._output_bounds(x)
        if is_sparse(x):
            return self.bound * sparse_norms(x, dual(self.p))
        return self.bound * Lp(dual(self.p)).size(x, 1).reshape(len(x), -1).max(1)

    def _scaled(self, x: Array) -> Scaled:
        radius = self.radius(x) or 1.0
        unit_class = replace(self, bound=1.0)
        factors = {"w": self.bound}
        if 1 / MODERATE < radius < MODERATE:
            return Scaled(unit_class, x, factors, self.bound)
        return Scaled(unit_class, x / radius, factors, self.bound * radius)

    def _reductions_under(self, x: Array, heads: Heads) -> list[Reduction]:
        head = heads.on(self._trunk(x), *self._head()).layout["w"]

        def run(batch: Batch) -> Maxima:
            sums = signed_sums(batch.signs, x)
            if heads.targets and heads.coupling == "shared":
                sums = sums.sum(1)
            w = head.radius * head.ball.align(sums, head.rank)
            return Maxima.certified({"w": w}, (w * sums).reshape(len(w), -1).sum(1))

        return direct("closed form", run)
