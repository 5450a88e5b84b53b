"""The float64 evaluation behind every reported value."""

import numpy as np

from radcomp.arrays import Array
from radcomp.classes.problem import Problem, Weights
from radcomp.classes.witness import fixed, multiplied, take


def correlations(problem: Problem, weights: Weights, signs: Array) -> Array:
    """The mean of signs · outputs for each draw's compact weights, on the caller's own class and data."""
    widest = max(min(array.shape[-2:]) if array.ndim > 2 else 1 for array in weights.values())
    step = max(2**20 // (signs[0].size * widest), 1)
    values = []
    for start in range(0, len(signs), step):
        part = slice(start, start + step)
        constants = {k: np.broadcast_to(a, (len(signs[part]), *a.shape)) for k, a in fixed(problem.layout).items()}
        outputs = problem.network(constants | multiplied(take(weights, part)), problem.inputs)
        values.append((outputs * signs[part]).reshape(len(outputs), -1).mean(1))
    return np.concatenate(values)
