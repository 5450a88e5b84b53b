"""The one loop: draw signs, search, evaluate in float64, a chunk of draws at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from radcomp.arrays import Array, power_of_two
from radcomp.classes import FunctionClass
from radcomp.classes.search import Batch, Solver
from radcomp.classes.witness import joined
from radcomp.data.convert import as_signs
from radcomp.errors import InputError, check_count, check_share
from radcomp.estimation.result import Estimate
from radcomp.signs import rademacher, start_keys
from radcomp.solvers.auto import Auto
from radcomp.solvers.evaluate import correlations
from radcomp.solvers.random import compiled_cipher


def estimate(
    function_class: FunctionClass,
    x: Any,
    *,
    draws: int = 256,
    seed: int = 0,
    confidence: float = 0.95,
    signs: Any = None,
    solver: Solver | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Estimate:
    """Estimate E sup_f (1/n) Σ εᵢ f(xᵢ) from below, by maximising over the class for each draw of the signs."""
    if not isinstance(function_class, FunctionClass):
        raise InputError(f"function_class is {function_class!r}; give a class such as rc.FNN((64,)), then the data.")
    x = function_class.check(x)
    shape, seed = function_class.sign_shape(x), check_count("seed", seed, 0)
    confidence = check_share("confidence", confidence, 0.95)
    signs = None if signs is None else as_signs(signs, shape)
    draws = check_count("draws", draws) if signs is None else len(signs)
    unit = function_class.scaled(x)
    search, problem = (solver or Auto()).prepare(unit.function_class, unit.x), function_class.problem(x)
    chunk, values, witnesses = power_of_two(2**25 / math.prod(shape), 32), [], []
    for start in range(0, draws, chunk):
        numbers = np.arange(start, min(start + chunk, draws))
        eps: Array = rademacher(seed, numbers, shape, compiled_cipher) if signs is None else signs[numbers]
        found = search.run(Batch(eps, start_keys(seed, numbers)))
        weights = {name: array * unit.factors.get(name, 1.0) for name, array in found.weights.items()}
        attained = correlations(problem, weights, eps)
        for array in weights.values():
            array[~(attained >= 0)] = 0
        values.append(np.fmax(attained, 0))
        witnesses.append(weights)
        if progress:
            progress(start + len(numbers), draws)
    return Estimate(function_class, x, np.concatenate(values), joined(witnesses), confidence, search.name)
