"""The default solver: ask a class for its reductions, plan, and carry the plan out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from radcomp.classes.base import Searchable
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.problem.definition import Problem
from radcomp.problem.maxima import Solve, best_among
from radcomp.problem.plan import Entry, Plan
from radcomp.problem.reductions import Attention, Direct, Landscape, Neuron, Reduction
from radcomp.search import planner
from radcomp.search.device.cost import CALLBACK_WORK
from radcomp.search.device.program import SHARING_SLOTS, Staged
from radcomp.search.members import in_span, reductions_of
from radcomp.search.methods.ascent import ProblemRacer, retracted
from radcomp.search.methods.attention import AttentionRacer
from radcomp.search.methods.exact import exact_neuron
from radcomp.search.methods.neuron import NeuronRacer
from radcomp.search.moves.data import readers, soft_shares, whitened
from radcomp.search.moves.explorer import explore, moves_of
from radcomp.search.moves.rounds import Rounds
from radcomp.search.moves.units import unit_families
from radcomp.search.planner import Check

MODES = ("auto", "exact", "search")
CHEAP_ROWS, MOST_ROWS = 12, 20
"""Active sets are enumerated up to so many rows by default, and on request. The work grows exponentially."""
LIBRARY_CALL_WORK = 2048
"""What it costs a slot at least to leave the compiled loop, as for an SVD, in units of arithmetic."""


class Prepared(NamedTuple):
    plan: Plan
    search: Solve
    check: Solve | None = None
    is_thread_safe: bool = False
    """Whether the check may run at the same time as the search."""
    improves: bool = True
    """Whether the check's better witnesses take the place of the search's own."""
    recheck: Solve | None = None
    """The check of the escalated plan, in which every draw gets ``check`` too. Without one, no plan is escalated."""


class Solver(Protocol):
    def _prepare(self, function_class: Searchable, x: Array, check: Check = True) -> Prepared:
        """Do the work that all draws share."""


class Engine:
    """Carries out plans for some ``reductions``. Each problem is set up once, however many entries use it."""

    def __init__(self, reductions: Sequence[Reduction]) -> None:
        self.reductions = reductions
        self.staged, self.size, self._runner = cache(self._staged), cache(self._size), cache(self._new_runner)

    def _staged(self, i: int, retraction: bool = False) -> Staged:
        task = self.reductions[i].task
        assert isinstance(task, Problem)
        return Staged(retracted(task) if retraction else task)

    def _size(self, i: int) -> planner.Size:
        staged = self.staged(i)
        feasible, shared = staged.program.feasible, CALLBACK_WORK * staged.cost.calls_back
        return planner.Size(
            staged.parameters,
            staged.work,
            float(soft_shares(staged.problem).min()),
            feasible.is_kinked,
            any(block.outer.has_vertices for _, block in feasible.blocks),
            min((family.shape[1] for family in unit_families(staged.program, staged.parameters)), default=0),
            self.reductions[i].is_affine,
            bool(readers(staged.problem)),
            any(block.is_blind for _, block in feasible.blocks),
            staged.work - shared + max(shared // SHARING_SLOTS, LIBRARY_CALL_WORK * staged.cost.calls_out),
            staged.problem.network.foreign,
        )

    def _new_runner(self, i: int, method: str, retraction: bool) -> Any:
        task = self.reductions[i].task
        if isinstance(task, Neuron):
            return NeuronRacer(task)
        if isinstance(task, Attention):
            return AttentionRacer(task)
        staged = self.staged(i, True) if retraction else self.staged(i)
        return Rounds(staged) if method == planner.PORTFOLIO else ProblemRacer(staged)

    def _solver(self, entry: Entry) -> Solve:
        reduction = self.reductions[entry.reduction]
        if isinstance(reduction.task, Direct):
            solve = reduction.lift(reduction.task.solve)
        else:
            runner = self._runner(entry.reduction, entry.method, entry.settings.get("retraction", False))
            if isinstance(runner, Rounds):
                moves = moves_of(entry.settings)
                runner.expect(kernel for move in moves for kernel in move.kernels)
                solve = reduction.lift(partial(explore, runner, moves, entry.settings["salt"]))
            else:
                solve = reduction.lift(partial(runner, runner.settings(**entry.settings)))
        if reduction.is_whole:
            return solve
        return lambda batch: replace(solve(batch), ceilings=np.full(len(batch.keys), np.inf))

    def runs_alone(self, entry: Entry) -> bool:
        """A portfolio keeps state, and two programs that call LAPACK at once can deadlock JAX's pool."""
        if entry.method != planner.RACE:
            return entry.method == planner.PORTFOLIO
        return not entry.settings["retraction"] and self.staged(entry.reduction).cost.calls_out

    def solver(self, entries: Sequence[Entry]) -> Solve:
        """Every entry on every draw of a batch, and the best of them."""
        solvers = [self._solver(entry) for entry in entries]
        return lambda batch: best_among([solve(batch) for solve in solvers])


def _whitened(reduction: Reduction) -> Reduction | None:
    """Where a problem saturates and its data is ill conditioned, the same on a subclass in which it is not."""
    task = reduction.task
    if not (isinstance(task, Problem) and reduction.landscape == Landscape.GENERAL and (found := whitened(task))):
        return None
    inner = Reduction(found[0]).lifted(found[1]).through(reduction.lift)
    return replace(reduction, task=inner.task, lift=inner.lift, is_whole=False, exact=None)


@dataclass(frozen=True)
class Auto:
    effort: float = 1.0
    mode: str = "auto"
    """One of MODES: exact where that is cheap, exact or nothing, or by ascent wherever there is no closed form."""

    def _exactly(self, reduction: Reduction) -> Reduction:
        if self.mode == "search":
            return reduction
        if isinstance(reduction.task, Neuron):
            exact = exact_neuron(*reduction.task, MOST_ROWS if self.mode == "exact" else CHEAP_ROWS)
        else:
            exact = reduction.exact() if reduction.exact else None
        return reduction if exact is None else replace(reduction, task=exact)

    def _prepare(self, function_class: Searchable, x: Array, check: Check = True) -> Prepared:
        x, lift = in_span(function_class, x)
        found = [self._exactly(each).lifted(lift) for each in reductions_of(function_class, x)]
        engine = Engine(found + [inner for each in found if (inner := _whitened(each))])
        if self.mode == "exact" and not any(isinstance(r.task, Direct) and r.is_whole for r in engine.reductions):
            raise InputError(
                "solver is 'exact', but no exact method is known here. There is one for closed forms, for a Model "
                "that is affine in its free parameters with one built-in ball on each, and for one "
                f"hidden ReLU layer on at most {MOST_ROWS} rows, on orthogonal rows, or on data of rank 2 or less. "
                "Use solver='auto'."
            )
        plan = planner.plan(engine.reductions, x.shape, engine.size, self.effort, check)
        search = engine.solver(plan.search)
        if not plan.check:
            return Prepared(plan, search)
        is_thread_safe = not any(map(engine.runs_alone, plan.search))
        stronger, again = (engine.solver(each.check) for each in (plan, plan._escalated()))
        return Prepared(plan, search, stronger, is_thread_safe, recheck=again)
