"""Projected gradient ascent with an optimiser of the caller's choice."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from radcomp.classes.base import Parametric, Searchable
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, check_count
from radcomp.core.problem import Weights
from radcomp.core.search import Search
from radcomp.solvers.auto import Auto
from radcomp.solvers.program import Operands, Program, compiled_search
from radcomp.solvers.race import Outcome, keep_best, winner


@dataclass(frozen=True)
class ProjectedAscent:
    """Step with an optax ``optimizer`` on all parameters of the class, project back, and keep the best point seen.

    The optimiser sees each parameter divided by its bound. This is the textbook method: it is here for comparison,
    and usually finds much less of the supremum than the default solver.
    """

    optimizer: optax.GradientTransformation
    steps: int = 500
    starts: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, optax.GradientTransformation):
            raise InputError(f"optimizer is {self.optimizer!r}; give an optax optimiser, such as optax.adam(0.1).")
        check_count("steps", self.steps)
        check_count("starts", self.starts)

    def prepare(self, function_class: Searchable, x: Array) -> Search:
        if not isinstance(function_class, Parametric):  # there is nothing to climb
            return Auto().prepare(function_class, x)
        name = f"projected ascent ({self.starts} × {self.steps} steps)"
        return compiled_search(name, function_class.problem(x), self.starts, _climb, self)


def _climb(solver: ProjectedAscent, program: Program, operands: Operands, signs: Array, keys: Array) -> Outcome:
    optimizer = optax.with_extra_args_support(solver.optimizer)

    def climb(point: Weights, signs: Array) -> Any:
        def loss(point: Weights) -> Array:
            return -operands.total(partial(program.correlation, point), signs) / signs.size

        def step(carry: Any, _: None) -> tuple[Any, Array]:
            point, state, best = carry
            value, gradient = jax.value_and_grad(loss)(point)
            best = keep_best(best, -value * signs.size, point)
            updates, state = optimizer.update(gradient, state, point, value=value, grad=gradient, value_fn=loss)
            return (program.feasible.project(optax.apply_updates(point, updates)), state, best), -value * signs.size

        carry = (point, optimizer.init(point), (jnp.float32(-jnp.inf), point))
        (_, _, best), history = jax.lax.scan(step, carry, length=solver.steps + 1)
        return best, history

    (value, weights), history = jax.vmap(jax.vmap(climb, (0, None)))(program.starts(keys, solver.starts), signs)
    ranked = jnp.sort(value, axis=1)
    lead, values = ranked[:, -1] - ranked[:, -min(2, solver.starts)], history.transpose(2, 0, 1)
    return winner(value, weights, jax.lax.cummax(jnp.nanmax(values, axis=2)), lead, values)
