"""The default solver: the class says which small problems to solve, and these rules say how."""

from dataclasses import dataclass
from typing import Protocol

from radcomp.classes.base import Searchable
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.core.problem import Problem
from radcomp.core.search import Search
from radcomp.solvers.ascent import ascent_search
from radcomp.solvers.exact import exact_neuron
from radcomp.solvers.neuron import neuron_search

MODES = ("auto", "exact", "search")
CHEAP_ROWS, MOST_ROWS = 12, 20
"""Active sets are enumerated up to so many rows by default, and on request. The work grows exponentially."""


class Solver(Protocol):
    def prepare(self, function_class: Searchable, x: Array) -> Search:
        """Do the work that all draws share."""


@dataclass(frozen=True)
class Auto:
    effort: float = 1.0
    mode: str = "auto"
    """One of MODES: exact where that is cheap, exact or nothing, or by ascent wherever there is no closed form."""

    def prepare(self, function_class: Searchable, x: Array) -> Search:
        return function_class.search(x, self)

    def neuron(self, x: Array, *, one_sided: bool = False) -> Search:
        if self.mode != "search":
            most_rows = MOST_ROWS if self.mode == "exact" else CHEAP_ROWS
            search = exact_neuron(x, one_sided, most_rows)
            if search is not None:
                return search
        self._may_ascend()
        return neuron_search(x, one_sided, self.effort)

    def ascend(self, problem: Problem, *, starts: int, steps: int, cautious: bool = False) -> Search:
        self._may_ascend()
        return ascent_search(problem, starts, steps, self.effort, cautious)

    def _may_ascend(self) -> None:
        if self.mode == "exact":
            raise InputError(
                "solver is 'exact', but no exact method is known here. There is one for closed forms, and for one "
                f"hidden ReLU layer on at most {MOST_ROWS} rows, on orthogonal rows, or on data of rank 2 or less. "
                "Use solver='auto'."
            )
