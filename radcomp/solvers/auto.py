"""The default solver and its check: the class says which small problems to solve, and these rules say how."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from radcomp.classes.base import Searchable
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.core.problem import Problem
from radcomp.core.search import Ascent, Attention, Search
from radcomp.solvers.ascent import ascent_search
from radcomp.solvers.attention import attention_search
from radcomp.solvers.exact import exact_neuron
from radcomp.solvers.members import search_through_members
from radcomp.solvers.neuron import neuron_search
from radcomp.solvers.neuron_problem import as_any_problem
from radcomp.solvers.portfolio import Portfolio, allowance_for
from radcomp.solvers.program import Staged
from radcomp.solvers.span import in_span

MODES = ("auto", "exact", "search")
CHEAP_ROWS, MOST_ROWS = 12, 20
"""Active sets are enumerated up to so many rows by default, and on request. The work grows exponentially."""
CHECKED = (0, 4, 5, 6)
"""The draws that are checked: the first, so that every run has one, and the first three after the trial."""
CHECKED_IF_TAME = (0, 64, 128, 192)
"""A reduced problem is so cheap that more would slow a short run."""


class Prepared(NamedTuple):
    search: Search
    check: Search | None = None
    """A stronger search by other methods, if there is to be one."""
    is_tame: bool = False
    """Whether all its problems are built in and do not saturate. The check is then light, and runs alongside."""
    improves: bool = True
    """Whether the check's better witnesses take the place of the search's own."""
    is_searched: bool = True
    """False if every value is exact, so that there are no methods to try."""

    @property
    def checked(self) -> tuple[int, ...]:
        return CHECKED_IF_TAME if self.is_tame else CHECKED


class Solver(Protocol):
    def prepare(self, function_class: Searchable, x: Array) -> Prepared:
        """Do the work that all draws share."""


@dataclass
class Default:
    """The subsolvers for one class. They note what they were asked for."""

    effort: float
    mode: str
    is_check: bool = False
    has_searched: bool = False
    is_rugged: bool = False

    def neuron(self, x: Array, *, one_sided: bool = False) -> Search:
        if self.mode != "search":
            search = exact_neuron(x, one_sided, MOST_ROWS if self.mode == "exact" else CHEAP_ROWS)
            if search is not None:
                return search
        self._begin_searching()
        if self.is_check:
            return as_any_problem(x, one_sided, self)
        return neuron_search(x, one_sided, self.effort)

    def attention(self, task: Attention) -> Search:
        self._begin_searching()
        return attention_search(task, self.effort)

    def ascend(self, problem: Problem, how: Ascent) -> Search:
        self._begin_searching()
        self.is_rugged |= how.rugged
        allowance = allowance_for(how, is_check=self.is_check)
        if self.is_check or not how.starts:
            return Search("L-BFGS", Portfolio(problem, allowance, self.effort, None).run)
        race = partial(ascent_search, rows=problem.rows, how=how, effort=self.effort)
        if how.rugged:
            return Search("portfolio", Portfolio(problem, allowance, self.effort, race).run)
        return race(Staged(problem))

    def _begin_searching(self) -> None:
        self.has_searched = True
        if self.mode == "exact":
            raise InputError(
                "solver is 'exact', but no exact method is known here. There is one for closed forms, and for one "
                f"hidden ReLU layer on at most {MOST_ROWS} rows, on orthogonal rows, or on data of rank 2 or less. "
                "Use solver='auto'."
            )


def check_for(function_class: Searchable, x: Array, effort: float = 1.0, mode: str = "auto") -> Search:
    """A low effort is no reason to check less."""
    return search_through_members(function_class, x, Default(max(effort, 1.0), mode, is_check=True))


@dataclass(frozen=True)
class Auto:
    effort: float = 1.0
    mode: str = "auto"
    """One of MODES: exact where that is cheap, exact or nothing, or by ascent wherever there is no closed form."""
    checks: bool = True
    """False for estimates that only steer a study, and are never reported."""

    def prepare(self, function_class: Searchable, x: Array) -> Prepared:
        subsolvers = Default(self.effort, self.mode)
        x, lift = in_span(function_class, x)
        search = search_through_members(function_class, x, subsolvers).lifted(lift)
        if not (subsolvers.has_searched and self.checks):
            return Prepared(search, is_searched=subsolvers.has_searched)
        check = check_for(function_class, x, self.effort, self.mode).lifted(lift)
        return Prepared(search, check, is_tame=not subsolvers.is_rugged)
