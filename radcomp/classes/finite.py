"""A finite class, given by the outputs of its members."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.classes.base import Restrictable, Searchable
from radcomp.classes.linear import signed_sums
from radcomp.core.arrays import Array, ArrayT, Weights, namespace
from radcomp.core.errors import InputError
from radcomp.problem.definition import Forward, Network, Rectifier
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct


def _outputs(weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    xp = namespace(inputs["x"], weights["index"])
    return xp.take(inputs["x"], xp.abs(weights["index"]).astype(np.int32), axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class Finite(Searchable, Restrictable):
    """The data is the class: x[i, k] is the output of function k on example i. Every supremum is exact.

    It takes no arguments. The witness is the best ``index`` k.

    Example:
        The two constants ±1, on two examples:

        >>> rc.estimate(rc.Finite(), [[1, -1], [1, -1]], exhaustive=True).estimate
        0.5
    """

    _kind = "finite"

    def _forward(self, x: Array) -> Forward:
        return Forward(Network(_outputs), {"x": x.T}, len(x))

    def _member(self, x: Array) -> Weights:
        """The first function; or the shortest, if squares count."""
        return {"index": np.array(float((x * x).mean(0).argmin()) if self._c or self._r < np.inf else 0.0)}

    def _baseline(self, x: Array) -> Array:
        return x[:, int(self._member(x)["index"])]

    def _output_bounds(self, x: Array) -> Array:
        kept, first = x[:, (x * x).mean(0) <= self._r] if self._r < np.inf else x, self._baseline(x)
        return np.maximum(kept.max(1, initial=-np.inf) - first, first - kept.min(1, initial=np.inf))

    def _largest_output(self, radius: float, like: Array) -> float:
        return radius

    def _reductions(self, x: Array) -> list[Reduction]:
        squares = (x * x).mean(0) if self._c or self._r < np.inf else 0
        prices = np.where(squares <= self._r, self._c * len(x) * squares, np.inf)
        if np.min(squares) > self._r:
            raise InputError(f"r is {self._r:g}, but every function has a larger mean square; raise r.")

        def run(batch: Batch) -> Maxima:
            sums = signed_sums(batch.signs, x) - prices
            return Maxima.certified({"index": sums.argmax(1).astype(np.float64)}, sums.max(1))

        return direct("comparison of all functions", run)
