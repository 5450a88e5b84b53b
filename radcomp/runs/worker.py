"""From the numbers of some draws to their finished values: search, evaluate in float64, and check a few."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from radcomp.classes.base import is_parametric, rescaled, searchable
from radcomp.classes.nesting import deepened, members
from radcomp.core.arrays import Array, Weights
from radcomp.models.stored import code_in, confirm
from radcomp.problem.maxima import Batch, Solve, Symptom, either_sign, improved
from radcomp.problem.witness import take
from radcomp.runs.checking import Checking
from radcomp.runs.job import Job
from radcomp.runs.record import Draws
from radcomp.search.choice import choose_solver
from radcomp.search.device.evaluate import Evaluator
from radcomp.search.device.lanes import alongside
from radcomp.search.planner import ATTENTION_RACE, NEURON_RACE, evaluations
from radcomp.stats.signs import start_keys

RESOLUTION = 1e-6
"""Outputs that differ from f₀'s by less than this share are lost in its rounding, so no ceiling is trusted."""


def _improved(draws: Draws, places: Array, values: Array, **fields: Any) -> Draws:
    """The draws, with other witnesses at these ``places`` wherever those are better."""
    if not (values > draws.values[places]).any():
        return draws
    best = improved(draws, replace(draws.taken(places), values=values, **fields), places)
    return replace(best, ceilings=np.maximum(best.ceilings, best.values))


class Worker:
    """A job with the work that all its draws share already done. A run gives its ``total`` and ``earlier`` draws."""

    def __init__(
        self, job: Job, carried: Sequence[Weights] = (), total: int = 0, earlier: Sequence[Draws] = ()
    ) -> None:
        function_class = searchable(job.function_class)
        x = job.data
        scaled = function_class._scaled(x)
        self.job, self.carried = job, carried
        self.factors, self.unit, self.lift = scaled.factors, scaled.unit, scaled.lift
        self.shape = scaled.function_class._sign_shape(scaled.x)
        self.baseline = function_class._baseline(x)
        self.floor = function_class._floor(x)
        offset = 0 if function_class._tolerance else np.abs(self.baseline).max()  # a tolerance covers the rounding
        self.resolvable = offset == 0 or not 0 < np.max(function_class._output_bounds(x)) < RESOLUTION * offset
        self.member = function_class._member(x)
        self.prepared = choose_solver(job.solver, job.effort)._prepare(scaled.function_class, scaled.x, job.checking)
        self.evaluate = Evaluator(function_class._forward(x))  # on a device only if the search has started one
        self.checking = Checking(job, self.prepared.plan, total, earlier, may_escalate=bool(self.prepared.recheck))
        self.highest = -np.inf

    def _elsewhere(self, numbers: Array) -> Draws:
        """Solve other draws than those at hand, to see what their checks show."""
        return self._solved(numbers)

    def _batch(self, numbers: Array) -> Batch:
        return Batch(self.job.signs(numbers), start_keys(self.job.seed, numbers))

    def _values(self, weights: Weights, signs: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.evaluate(weights, signs)

    def _signed(self, search: Solve, batch: Batch) -> Draws:
        """The suprema for these signs, without the absolute value."""
        signs = batch.signs
        found = search(batch._replace(signs=signs.reshape(len(signs), *self.shape)))
        weights = self.lift(rescaled(found.weights, self.factors))
        values = self._values(weights, signs)
        finite = np.isfinite(values)
        symptoms = found.symptoms.copy()
        symptoms[~finite, Symptom.NON_FINITE] = 1

        # A draw whose search failed, or did worse than f₀, falls back on f₀.
        baselines = np.zeros(len(signs))
        if np.any(self.baseline):
            baselines = (signs * self.baseline).reshape(len(signs), -1).mean(1)
        failed = ~finite | (values < baselines + self.floor)
        values = np.where(failed, baselines + self.floor, values)
        for name, array in weights.items():
            array[failed] = self.member.get(name, 0)

        certified = np.isfinite(found.gaps) & finite & self.resolvable
        ceilings = np.full(len(signs), np.inf)
        ceilings[certified] = values[certified] + found.gaps[certified] * self.unit / self.job.size
        plan, unchecked = self.prepared.plan, np.full((len(signs), 2), np.nan)
        return Draws(
            values, baselines, ceilings, symptoms, unchecked, np.full(len(signs), np.nan), weights, plan.name, plan
        )

    def _searched(self, search: Solve, batch: Batch) -> Draws:
        if not self.job.absolute or self.job.function_class._symmetric:
            return self._signed(search, batch)
        count = len(batch.keys)
        twice = batch.taken(np.tile(np.arange(count), 2))
        both = self._signed(search, twice._replace(signs=np.concatenate([batch.signs, -batch.signs])))
        better = either_sign(both.taken(slice(count)), both.taken(slice(count, None)))
        return replace(better, baselines=np.zeros(count))

    def _with_carried(self, draws: Draws, numbers: Array, signs: Array) -> Draws:
        function_class = self.job.function_class
        if not is_parametric(function_class) or draws.exact.all():
            return draws
        for carried in self.carried:
            for weights in deepened(function_class, take(carried, numbers)):
                places = np.flatnonzero(members(function_class, self.job.data, weights) & ~draws.exact)
                if len(places):
                    inside = take(weights, places)
                    draws = _improved(draws, places, self._values(inside, signs[places]), weights=inside)
        return draws

    def _check(self, batch: Batch, places: Array) -> Draws:
        return self._searched(self.prepared.check or self.prepared.search, batch.taken(places))

    def _solved(self, numbers: Array) -> Draws:
        """Search, and then check for as long as what the checks show makes more of them due."""
        checking, batch = self.checking, self._batch(numbers)
        places = np.flatnonzero(checking.due(numbers))
        check: Callable[[], Draws] = partial(self._check, batch, places)
        if len(places) and self.prepared.is_thread_safe:
            check = alongside(check)
        draws = self._with_carried(self._searched(self.prepared.search, batch), numbers, batch.signs)
        found, checks, waiting = [], draws.checks.copy(), np.ones(len(numbers), bool)
        while True:
            if len(places):
                found.append((places, stronger := check()))
                checks[places] = np.column_stack([draws.excess[places], stronger.excess])
                waiting[places] = False
                checked = replace(draws, checks=np.where(draws.exact[:, None], np.nan, checks), weights={})
                checking.note(numbers[places], checked.taken(places))
            elif len(awaited := checking.awaited(numbers)):
                self._elsewhere(awaited[: len(numbers)])
            else:
                break
            places = np.flatnonzero(checking.due(numbers) & waiting)
            check = partial(self._check, batch, places)
        checks[draws.exact | ~checking.reported(numbers)] = np.nan
        for places, stronger in found if self.prepared.improves else ():
            values = np.where(checking.improved(numbers[places]), stronger.values, -np.inf)
            draws = _improved(draws, places, values, weights=stronger.weights, symptoms=stronger.symptoms)
        return replace(draws, checks=checks, plan=checking.plan, solver=checking.plan.name)

    def rechecked(self, numbers: Array, draws: Draws) -> Draws:
        """Where every draw has the stronger search, check that in turn. It is evidence, and changes no value."""
        places = np.flatnonzero(~np.isnan(draws.checks[:, 0]))
        if not (self.prepared.recheck and self.checking.is_escalated and len(places)):
            return draws
        rechecks = draws.rechecks.copy()
        rechecks[places] = self._searched(self.prepared.recheck, self._batch(numbers[places])).excess
        return replace(draws, rechecks=rechecks)

    def evaluations(self, numbers: Array) -> float:
        """About how many steps the loops report for these draws."""
        plan = self.prepared.plan
        return evaluations(plan.search + (plan.check if self.checking.due(numbers).any() else ()))

    @property
    def draw_work(self) -> float:
        """The entries of the data that one draw's steps read; infinity unless the steps do little else."""
        search = self.prepared.plan.search
        is_known = all(entry.method in (NEURON_RACE, ATTENTION_RACE) for entry in search)
        return evaluations(search) * self.job.data.size if is_known else np.inf

    def solve(self, numbers: Array) -> Draws:
        """The finished draws with these ``numbers``. No value depends on which are solved with it, or before it."""
        draws = self._solved(numbers)
        if draws.excess[best := draws.excess.argmax()] > self.highest:
            self.highest, witness = draws.excess[best], take(draws.weights, int(best))
            confirm(code_in(self.job.function_class), witness, self.job.data, is_exact=draws.exact[best])
        return draws


class _OnSample(Worker):
    """The worker for one draw's sample. What the checks show counts for the whole run."""

    def __init__(self, run: "Resampling", number: int) -> None:
        super().__init__(run.job.of_draw(number), run.carried)
        self.checking, self.run = run.checking, run

    def _elsewhere(self, numbers: Array) -> Draws:
        return self.run.solve(numbers)


class Resampling(Worker):
    """For a job under a distribution, where no work is shared. Its plan is that for the first sample."""

    def solve(self, numbers: Array) -> Draws:
        return Draws.joined([_OnSample(self, one[0]).solve(one) for one in numbers[:, None]])

    def rechecked(self, numbers: Array, draws: Draws) -> Draws:
        rechecks = draws.rechecks.copy()
        for i in np.flatnonzero(~np.isnan(draws.checks[:, 0]) & self.checking.is_escalated):
            one = np.array([i])
            rechecks[one] = _OnSample(self, numbers[i]).rechecked(numbers[one], draws.taken(one)).rechecks
        return replace(draws, rechecks=rechecks)


def worker_for(job: Job, carried: Sequence[Weights] = (), total: int = 0, earlier: Sequence[Draws] = ()) -> Worker:
    return (Resampling if job.distribution else Worker)(job, carried, total, earlier)
