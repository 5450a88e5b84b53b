"""A solver that remembers, for studies in which several points reduce to the same problem at unit scale."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.search import Batch, Maxima, Search
from radcomp.solvers.auto import Solver


def _digest(*arrays: Array) -> tuple[Any, ...]:
    return tuple((array.shape, hashlib.sha256(np.ascontiguousarray(array).data).digest()) for array in arrays)


@dataclass(frozen=True, eq=False)
class Memo:
    solver: Solver
    known: dict[Any, Maxima] = field(default_factory=dict)

    def prepare(self, function_class: Any, x: Array) -> Search:
        search, problem = self.solver.prepare(function_class, x), (function_class, _digest(x))

        def run(batch: Batch) -> Maxima:
            if (key := (problem, _digest(*batch))) not in self.known:
                self.known[key] = search.run(batch)
            return self.known[key]

        return Search(search.name, run)
