"""The default solver: the class says which small problems to solve, and these rules say how."""

from dataclasses import dataclass

from radcomp.arrays import Array
from radcomp.classes.problem import Problem
from radcomp.classes.search import Search, Searchable
from radcomp.solvers.ascent import ascent_search
from radcomp.solvers.neuron import neuron_search


@dataclass(frozen=True)
class Auto:
    effort: float = 1.0

    def prepare(self, function_class: Searchable, x: Array) -> Search:
        return function_class.search(x, self)

    def neuron(self, x: Array, *, one_sided: bool = False) -> Search:
        return neuron_search(x, one_sided, self.effort)

    def ascend(self, problem: Problem, *, starts: int, steps: int) -> Search:
        return ascent_search(problem, starts, steps, self.effort)
