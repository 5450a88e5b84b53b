"""Evaluate a JAX trace with a rule of one's own for each operation, or split it in two."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import Var

CALLS = ("jit", "closed_call", "remat2", "checkpoint", "custom_jvp_call", "custom_vjp_call")
"""Operations whose values are those of an inner trace."""
Rule = Callable[[Any, list[Any]], Sequence[Any]]


def _variables(atoms: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, Var)))


def _literal(atom: Any) -> Any:
    """JAX 0.7 can hold a number in 64 bits where the trace says 32."""
    dtype = atom.aval.dtype
    return atom.val if getattr(atom.val, "dtype", dtype) == dtype else np.asarray(atom.val, dtype)


def _part(trace: Any, inputs: Sequence[Any], equations: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """Some ``equations`` of a trace, as a function."""
    own = trace.replace(constvars=[], invars=list(inputs), eqns=list(equations), outvars=list(outputs))
    return partial(jax.core.eval_jaxpr, own, [])


def bound(equation: Any, inputs: Sequence[Any]) -> list[Any]:
    """The results of an operation, as JAX itself gives them."""
    parameters = equation.primitive.get_bind_params(equation.params)
    functions, parameters = parameters if isinstance(parameters, tuple) else ((), parameters)
    with equation.ctx.manager:
        results = equation.primitive.bind(*functions, *inputs, **parameters)
    return results if equation.primitive.multiple_results else [results]


def evaluated(closed: Any, arguments: Sequence[Any], rule: Rule = bound, calls: Collection[str] = CALLS) -> list[Any]:
    """The results of a trace. ``rule`` gives those of each operation, but the bodies of ``calls`` are entered."""
    trace = getattr(closed, "jaxpr", closed)
    known = dict(zip([*trace.constvars, *trace.invars], [*getattr(closed, "consts", ()), *arguments], strict=True))

    def values(atoms: Sequence[Any]) -> list[Any]:
        return [known[atom] if isinstance(atom, Var) else _literal(atom) for atom in atoms]

    for equation in trace.eqns:
        if equation.primitive.name in calls:
            body = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            results: Sequence[Any] = evaluated(body, values(equation.invars), rule, calls)
        else:
            results = rule(equation, values(equation.invars))
        known.update(zip(equation.outvars, results, strict=True))
    return values(trace.outvars)


def with_own_constants(closed: Any) -> Any:
    """The trace, with its own copy of each NumPy array that it closes over.

    While any trace holds such an array, JAX 0.10 keeps it in that trace's precision for all other traces too.
    """
    return closed.replace(consts=[each if isinstance(each, jax.Array) else np.array(each) for each in closed.consts])


def split(function: Callable[..., Any], free: Any, *others: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Split a function into what no ``free`` parameter reaches, which is computed once, and the rest.

    ``function(free, *others)`` gives one array. Only the shapes and the types of the arguments are used.

    Returns:
        The head, from the leaves of the ``others`` to the values that the tail needs; and the tail, from those values
        and the free parameters to the result. It ignores any further argument, such as the data.
    """
    leaves, count = jax.tree.leaves((free, others)), len(jax.tree.leaves(free))
    whole = jax.make_jaxpr(function)(free, *others)  # one jitted call may hold both trunk and head, so enter those
    closed = jax.make_jaxpr(lambda *flat: evaluated(whole, flat, calls=("jit",)))(*leaves)
    trace = closed.jaxpr
    moving = set(trace.invars[:count])
    early, late = [], []
    for equation in trace.eqns:
        if moving.isdisjoint(_variables(equation.invars)):
            early.append(equation)
        else:
            late.append(equation)
            moving.update(equation.outvars)
    spread = [equation for equation in early if equation.primitive.name == "broadcast_in_dim"]
    wanted = set(_variables([atom for equation in late for atom in equation.invars]))
    for equation in reversed(spread):  # a broadcast may have the size of an activation, and costs the tail nothing
        if equation.outvars[0] in wanted:
            late.insert(0, equation)
            moving.update(equation.outvars)
            wanted.update(_variables(equation.invars))
    used = _variables([*(atom for equation in late for atom in equation.invars), *trace.outvars])
    needed = [variable for variable in used if variable not in moving]
    computed = {variable for equation in early for variable in equation.outvars}
    given, made = [*trace.constvars, *trace.invars[count:]], [variable for variable in needed if variable in computed]
    compute = jax.jit(_part(trace, given, early, made))
    finish = _part(trace, [*needed, *trace.invars[:count]], late, trace.outvars)

    def head(*arguments: Any) -> list[Any]:
        """What the tail takes as it stands is passed on, and not copied."""
        inputs = [*closed.consts, *jax.tree.leaves(arguments)]
        known = dict(zip([*given, *made], [*inputs, *(compute(*inputs) if made else [])], strict=True))
        return [known[variable] for variable in needed]

    return head, lambda values, free, *_: finish(*values, *jax.tree.leaves(free))[0]
