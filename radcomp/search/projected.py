"""Projected gradient ascent with an optimiser of the caller's choice."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from radcomp.classes.base import Searchable, is_parametric
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, check_count
from radcomp.problem.maxima import Batch, Maxima, Symptom
from radcomp.problem.plan import Entry, Plan
from radcomp.search.device.lanes import take
from radcomp.search.device.noise import words
from radcomp.search.device.program import JaxWeights, Operands, Program, Staged
from radcomp.search.engine import Auto, Check, Prepared
from radcomp.search.methods.ascent import COPIES
from radcomp.search.methods.race import maxima, ranked
from radcomp.search.planner import CHECKED


@dataclass(frozen=True)
class ProjectedAscent:
    """Step with an optax ``optimizer`` on all parameters of the class, project back, and keep the best point seen.

    The optimiser sees each parameter divided by its bound. This is the textbook method: it is here for comparison,
    and usually finds much less of the supremum than the default solver.

    Args:
        optimizer: An optax optimiser, which minimises the negative correlation.
        steps: The steps from each start.
        starts: The random starting points for each draw.

    Example:
        >>> import optax
        >>> solver = rc.ProjectedAscent(optax.adam(0.1), steps=100, starts=2)
        >>> rc.estimate(rc.FNN((8,)), rc.synthetic("spherical", 64, 5), draws=8, solver=solver).values.shape
        (8,)
    """

    optimizer: optax.GradientTransformation
    steps: int = 500
    starts: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, optax.GradientTransformation):
            raise InputError(f"optimizer is {self.optimizer!r}; give an optax optimiser, such as optax.adam(0.1).")
        check_count("steps", self.steps)
        check_count("starts", self.starts)

    def _prepare(self, function_class: Searchable, x: Array, check: Check = True) -> Prepared:
        """The search for this class on the checked data ``x``, as ``estimate`` asks for it."""
        if not is_parametric(function_class):  # there is nothing to climb
            return Auto()._prepare(function_class, x, check)
        staged = Staged(function_class._problem(x))
        loop = staged.loop(_climb, (self.optimizer,), staged.operands, COPIES)
        loop.expect(staged.program.unravel(staged.program.random(np.zeros(1, np.uint32), 0)))

        def solve(batch: Batch) -> Maxima:
            draws = len(batch.keys)
            starts = staged.program.unravel(staged.program.random(words(batch.keys, self.starts, 0).ravel(), 0))
            owners = np.repeat(np.arange(draws), self.starts)
            points, values, has_moved = loop(loop.padded(batch.signs), owners, starts, self.steps + 1)
            order = ranked(values[:, 1], draws)
            with np.errstate(invalid="ignore"):
                lead = values[order[:, 0], 1] - values[order[:, min(1, self.starts - 1)], 1]
            best = maxima(staged.weights(take(points, order[:, 0])), values[order[:, 0]], lead)
            best.symptoms[:, Symptom.FLAT] = ~has_moved.reshape(draws, -1).any(1)
            return best

        own = (Entry(0, f"projected ascent ({self.starts} × {self.steps} steps)"),)
        if not check:
            return Prepared(Plan(own), solve)
        default = Auto()._prepare(function_class, x, check=False)
        plan = Plan(own, default.plan.search, CHECKED)
        return Prepared(plan, solve, default.search, improves=False)  # the values must be the optimiser's own


def _climb(
    optimizer: Any, program: Program, operands: Operands, signs: jax.Array, starts: JaxWeights, steps: jax.Array
) -> Any:
    """For each slot: its best point, its values as a race keeps them, and whether its value ever changed."""
    optimizer = optax.with_extra_args_support(optimizer)

    def climb(point: JaxWeights, signs: jax.Array) -> Any:
        def loss(point: JaxWeights) -> jax.Array:
            return -operands.total(partial(program.correlation, point), signs) / signs.size

        def step(i: jax.Array, carry: Any) -> Any:
            point, state, (kept, (latest, best, earlier), has_moved) = carry
            value, gradient = jax.value_and_grad(loss)(point)
            correlation = -value * signs.size
            kept = jax.tree.map(partial(jnp.where, correlation > best), point, kept)
            best = jnp.fmax(correlation, best)
            values = jnp.stack([correlation, best, jnp.where(4 * i < 3 * steps, best, earlier)])
            updates, state = optimizer.update(gradient, state, point, value=value, grad=gradient, value_fn=loss)
            point = program.feasible.project(optax.apply_updates(point, updates))
            return point, state, (kept, values, has_moved | ((i > 0) & (correlation != latest)))

        nothing = (point, jnp.full(3, -jnp.inf, jnp.float32), False)
        return jax.lax.fori_loop(0, steps, step, (point, optimizer.init(point), nothing))[2]

    return jax.vmap(climb)(starts, signs)
