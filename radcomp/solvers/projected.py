"""Projected gradient ascent with an optimiser of the caller's choice."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from radcomp.classes.base import Searchable, is_parametric
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, check_count
from radcomp.solvers.auto import Auto, Prepared, check_for
from radcomp.solvers.program import Operands, Program, Staged, compiled_search
from radcomp.solvers.race import JaxWeights, Outcome, keep_best, winner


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

    def prepare(self, function_class: Searchable, x: Array) -> Prepared:
        """The search for this class on the checked data ``x``, as ``estimate`` asks for it."""
        if not is_parametric(function_class):  # there is nothing to climb
            return Auto().prepare(function_class, x)
        name = f"projected ascent ({self.starts} × {self.steps} steps)"
        search = compiled_search(name, Staged(function_class.problem(x)), self.starts, _climb, self)
        return Prepared(search, check_for(function_class, x), improves=False)  # the values must be the optimiser's own


def _climb(
    solver: ProjectedAscent, program: Program, operands: Operands, signs: jax.Array, keys: jax.Array
) -> Outcome[jax.Array]:
    optimizer = optax.with_extra_args_support(solver.optimizer)

    def climb(point: JaxWeights, signs: jax.Array) -> Any:
        def loss(point: JaxWeights) -> jax.Array:
            return -operands.total(partial(program.correlation, point), signs) / signs.size

        def step(carry: Any, _: None) -> tuple[Any, jax.Array]:
            point, state, best = carry
            value, gradient = jax.value_and_grad(loss)(point)
            correlation = -value * signs.size
            best = keep_best(best, correlation, point)
            updates, state = optimizer.update(gradient, state, point, value=value, grad=gradient, value_fn=loss)
            point = program.feasible.project(optax.apply_updates(point, updates))
            return (point, state, best), correlation

        nothing = (jnp.float32(-jnp.inf), point)
        (_, _, best), values = jax.lax.scan(step, (point, optimizer.init(point), nothing), length=solver.steps + 1)
        return best, values

    over_starts = jax.vmap(climb, (0, None))
    (value, weights), values = jax.vmap(over_starts)(program.starts(keys, solver.starts), signs)
    ranked = jnp.sort(value, axis=1)
    lead = ranked[:, -1] - ranked[:, -min(2, solver.starts)]
    by_step = values.transpose(2, 0, 1)
    history = jax.lax.cummax(jnp.nanmax(by_step, axis=2))
    return winner(value, weights, history, lead, by_step)
