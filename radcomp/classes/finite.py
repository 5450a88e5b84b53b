"""A finite class, given by the outputs of its members."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.arrays import Array, namespace
from radcomp.classes.base import Fact, FunctionClass
from radcomp.classes.linear import signed_sums
from radcomp.classes.problem import Block, Network, Problem, Rectifier, Weights
from radcomp.classes.search import Batch, Found, Search, Tools


def _outputs(weights: Weights, inputs: Any, relu: Rectifier) -> Array:
    xp = namespace(inputs["x"], weights["index"])
    return xp.take(inputs["x"], xp.abs(weights["index"]).astype(np.int32), axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class Finite(FunctionClass):
    """The data is the class: x[i, k] is the output of function k on example i. The witness is the best ``index`` k."""

    kind = "finite"
    symmetric = False

    def problem(self, x: Array) -> Problem:
        return Problem(Network(_outputs), {"index": Block((), x.shape[1] - 1)}, {"x": x.T}, len(x))

    def baseline(self, x: Array) -> Array:
        return x[:, 0]

    def output_bounds(self, x: Array) -> Array:
        return np.maximum(x.max(1) - x[:, 0], x[:, 0] - x.min(1))

    def search(self, x: Array, tools: Tools) -> Search:
        def run(batch: Batch) -> Found:
            sums = signed_sums(batch.signs, x)
            return Found.exactly({"index": sums.argmax(1).astype(np.float64)}, sums.max(1))

        return Search("comparison of all functions", run)

    def facts(self, x: Array) -> list[Fact]:
        return [Fact("functions", x.shape[1], "one for each column")]
