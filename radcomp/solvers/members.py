"""Search smaller members of a class beside it, or in its place, and lift what they find into it."""

import math
from dataclasses import replace

import numpy as np

from radcomp.classes.base import Searchable
from radcomp.classes.nesting import deepened, stand_ins
from radcomp.core.arrays import Array
from radcomp.core.search import Batch, Maxima, Search, Subsolvers, best_among, best_of
from radcomp.core.trial import with_challengers
from radcomp.solvers.evaluate import Evaluator


def _lifted(member: Searchable, whole: Searchable, x: Array, subsolvers: Subsolvers, evaluate: Evaluator) -> Search:
    """Added layers change the values, so each way to add them is evaluated in float64 on the ``whole`` class."""
    scaled = member.scaled(x)
    search = scaled.function_class.search(scaled.x, subsolvers)

    def run(batch: Batch) -> Maxima:
        found = search.run(batch)
        own = {name: array * scaled.factors.get(name, 1.0) for name, array in found.weights.items()}
        lifts = []
        for weights in deepened(whole, own):
            with np.errstate(over="ignore", invalid="ignore"):
                values = evaluate(weights, batch.signs) * math.prod(batch.signs.shape[1:])
            values = np.where(np.isfinite(values), values, -np.inf)
            lifts.append(replace(found, weights=weights, values=values, ceilings=np.full(len(values), np.inf)))
        return best_among(lifts)

    return Search(search.name if member == whole else "smaller networks", run)


def search_through_members(function_class: Searchable, x: Array, subsolvers: Subsolvers) -> Search:
    members = stand_ins(function_class, x, is_check=subsolvers.is_check)
    if members == [function_class]:
        return function_class.search(x, subsolvers)
    evaluate = Evaluator(function_class.forward(x))
    searches = [_lifted(member, function_class, x, subsolvers, evaluate) for member in members]
    return (
        best_of(*searches) if subsolvers.is_check else with_challengers(*searches, baseline=function_class.baseline(x))
    )
