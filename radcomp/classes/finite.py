"""A finite class, given by the outputs of its members."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.classes.base import Searchable
from radcomp.classes.linear import signed_sums
from radcomp.core.arrays import Array, ArrayT, namespace
from radcomp.problem.definition import Forward, Network, Rectifier
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct


def _outputs(weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    xp = namespace(inputs["x"], weights["index"])
    return xp.take(inputs["x"], xp.abs(weights["index"]).astype(np.int32), axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class Finite(Searchable):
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

    def _baseline(self, x: Array) -> Array:
        return x[:, 0]

    def _output_bounds(self, x: Array) -> Array:
        return np.maximum(x.max(1) - x[:, 0], x[:, 0] - x.min(1))

    def _largest_output(self, radius: float, like: Array) -> float:
        return radius

    def _reductions(self, x: Array) -> list[Reduction]:
        def run(batch: Batch) -> Maxima:
            sums = signed_sums(batch.signs, x)
            return Maxima.certified({"index": sums.argmax(1).astype(np.float64)}, sums.max(1))

        return direct("comparison of all functions", run)
