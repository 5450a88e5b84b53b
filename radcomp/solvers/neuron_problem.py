"""One ReLU neuron as an ordinary problem, so that a check can search it by other methods than its own."""

from typing import Any

import numpy as np

from radcomp.core.arrays import Array, ArrayT
from radcomp.core.problem import Block, Network, Problem, Rectifier, Weights, padded
from radcomp.core.search import Ascent, Search, Subsolvers
from radcomp.solvers.neuron import STARTS, STEPS


def _outputs(weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    outputs = relu(weights["v"] @ inputs["x"])
    return weights["sign"] * outputs if "sign" in weights else outputs


def as_any_problem(x: Array, one_sided: bool, subsolvers: Subsolvers) -> Search:
    """Its weights are those of ``Subsolvers.neuron``."""
    d, rows = x.shape[1], padded(x)
    layout = {"v": Block(rows.shape[1:])}
    if not one_sided:
        layout["sign"] = Block((), linear=True)

    def lift(weights: Weights) -> Weights:
        return {"v": weights["v"][:, :d], "sign": weights.get("sign", np.ones(len(weights["v"])))}

    problem = Problem(Network(_outputs), {"x": rows.T}, len(rows), layout)
    return subsolvers.ascend(problem, Ascent(2 * STARTS, STEPS, rugged=False)).lifted(lift)
