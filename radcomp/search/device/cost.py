"""What one forward pass costs. It is counted from its trace and never timed, so that plans repeat."""

import math
from typing import Any, NamedTuple

import jax
from jax.extend.core import Primitive, Var

from radcomp.core.jax_names import jaxprs_in_params

PRODUCTS_AT_ONCE = 16
"""So many multiplications of a matrix product take about as long as one number of any other operation."""
CALLBACK_WORK = 2**18
"""A call back into Python takes about as long as making so many numbers."""
LINEAR_ALGEBRA = {value for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)}


class Cost(NamedTuple):
    """The cost of the operations that a free parameter reaches."""

    numbers: int
    """How many numbers the operations make, which is about the memory that a gradient needs."""
    work: int
    """The numbers that the operations make, and the multiplications of their matrix products at their own rate."""
    calls_out: bool
    """Whether the operations call LAPACK or Python. From two threads at once, either can deadlock JAX's pool."""
    calls_back: bool
    has_exp: bool

    def plus(self, numbers: int, products: int) -> "Cost":
        """This cost, with that of the operations behind a callback added."""
        return self._replace(numbers=self.numbers + numbers, work=self.work + numbers + products // PRODUCTS_AT_ONCE)


def _products(equation: Any) -> int:
    """The multiplications behind each number that an operation makes."""
    shapes = [var.aval.shape for var in equation.invars]
    if equation.primitive is jax.lax.dot_general_p:
        return math.prod(shapes[0][axis] for axis in equation.params["dimension_numbers"][0][0])
    if equation.primitive is jax.lax.conv_general_dilated_p:
        return math.prod(shapes[1]) // shapes[1][equation.params["dimension_numbers"].rhs_spec[0]]
    return 0


def _counts(trace: Any, moving: set[Any], seen: set[Primitive]) -> tuple[int, int]:
    """The numbers and the multiplications. Inside a loop or a call, everything is taken to move."""
    numbers = products = 0
    for equation in trace.eqns:
        seen.add(equation.primitive)
        inner = [_counts(each, set(each.invars), seen) for each in jaxprs_in_params(equation.params)]
        if any(isinstance(var, Var) and var in moving for var in equation.invars):
            moving.update(equation.outvars)
            made = sum(getattr(var.aval, "size", 0) for var in equation.outvars)
            repeats = equation.params.get("length", 1)
            numbers += max(made, repeats * sum(count for count, _ in inner))
            products += repeats * sum(count for _, count in inner) if inner else made * _products(equation)
    return numbers, products


def cost_of(trace: Any, free: int) -> Cost:
    """The cost of a jaxpr whose first ``free`` inputs are the free parameters."""
    seen: set[Primitive] = set()
    numbers, products = _counts(trace, set(trace.invars[:free]), seen)
    names = " ".join(primitive.name for primitive in seen)
    calls_back = "callback" in names
    calls_out = calls_back or "ffi" in names or "custom_vjp" in names or bool(seen & LINEAR_ALGEBRA)
    work = 1 + numbers + products // PRODUCTS_AT_ONCE + CALLBACK_WORK * calls_back
    return Cost(1 + numbers, work, calls_out, calls_back, jax.lax.exp_p in seen)
