"""A JAX function on given data, as a function of its free parameters alone."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from radcomp.core.arrays import Array, Weights
from radcomp.core.errors import InputError, a_few
from radcomp.core.jax_names import enable_x64, has_x64
from radcomp.core.traces import bound, evaluated, split, with_own_constants
from radcomp.graph import jax_reader
from radcomp.graph.nodes import Node
from radcomp.models.jax.rewriting import Trace, as_type, rewritten
from radcomp.models.probes.subject import DOUBLE, OWN, SINGLE_EPSILON, WIDENED, Subject, Way
from radcomp.models.pytrees import Skeleton

CACHED_SPLITS = 16
PRODUCTS = ("mul", "dot_general", "conv_general_dilated")


def _whole(skeleton: Skeleton, fixed: Weights, weights: Weights, data: Any) -> Any:
    """The outputs, with all parameters in the widest real type that JAX is set to use."""
    cast: dict[str, Any] = {name: jnp.astype(a, jnp.result_type(float)) for name, a in (fixed | weights).items()}
    return skeleton.unjitted(skeleton.params(cast), data)


def _traced(skeleton: Skeleton, arguments: tuple[Weights, Weights, Any]) -> tuple[Any, Any]:
    """A new trace of the free weights, the fixed ones and the data, with the shape of its result."""
    shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, jax.dtypes.canonicalize_dtype(a.dtype)), arguments)
    trace = jax.make_jaxpr(lambda free, fixed, data: _whole(skeleton, fixed, free, data), return_shape=True)
    with jax.default_matmul_precision("highest"):  # a trace keeps the precision in which it was made
        closed, result = trace(*shapes)
    return with_own_constants(closed), result


def _on_any_rows(skeleton: Skeleton, is_x64: bool, fixed: Weights, weights: Weights, data: Any) -> Any:
    """The outputs on data of any shape, traced as the user would, and run in the precision that is set now."""
    is_widened = has_x64() and not is_x64
    with enable_x64(is_x64):
        closed = _traced(skeleton, (weights, fixed, data))[0]
    closed = rewritten(closed, widens=True, through=False) if is_widened else closed
    return _call(closed, *jax.tree.leaves((weights, fixed, data))).astype(jax.tree.leaves(weights)[0].dtype)


def _call(closed: Any, *leaves: Any) -> Any:
    leaves = tuple(as_type(leaf, aval.dtype) for leaf, aval in zip(leaves, closed.in_avals, strict=True))
    return evaluated(closed, leaves, calls=("jit",))[0]


@lru_cache(maxsize=CACHED_SPLITS)
def _split(trace: Trace, free: int, dtype: Any) -> tuple[Any, Any]:
    """Equal traces get the very same functions, so they share compiled programs. The tail works in this ``dtype``."""
    shapes = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in trace.closed.in_avals]
    weights = [jax.ShapeDtypeStruct(each.shape, dtype) for each in shapes[:free]]
    head, tail = split(lambda own, rest: _call(trace.closed, *own, *rest).astype(dtype), weights, shapes[free:])
    return head, jax.jit(tail) if dtype == np.float64 else tail


@jax.jit
def _pulled_back(tail: Partial, weights: Weights, signs: Array) -> Weights:
    return jax.vjp(tail, weights)[1](signs)[0]


class _Sources(frozenset[Any]):
    """Stands for a value that depends on these free parameters. The data counts as None."""


def _followed(equation: Any, inputs: list[Any]) -> Sequence[Any]:
    sources = [each for each in inputs if isinstance(each, _Sources)]
    if not sources:
        return bound(equation, inputs)
    if equation.primitive.name in PRODUCTS and any(not isinstance(a, _Sources) and not np.any(a) for a in inputs):
        return [jnp.zeros(var.aval.shape, var.aval.dtype) for var in equation.outvars]
    return [_Sources(frozenset().union(*sources))] * len(equation.outvars)


class FrozenFunction(Subject):
    """The function is traced once as the user would run it, for the search, and once more for the values."""

    def __init__(self, skeleton: Skeleton, free: Weights, fixed: Weights, data: Any, way: Way) -> None:
        self.skeleton, self.free, self.fixed, self.data, self.way = skeleton, free, fixed, data, way
        self.is_x64, n = has_x64(), len(jax.tree.leaves(data)[0])
        try:
            self.as_given, result = _traced(skeleton, (free, fixed, data))
            self.shape = self._checked(getattr(result, "shape", type(result).__name__), n)
            self.trace = Trace(self._for_values())
            self.resolution = self.trace.resolution
        except (InputError, MemoryError):
            raise
        except Exception as error:
            shapes, cause = jax.tree.map(lambda a: str(a.shape), data), f"{type(error).__name__}: {error}"
            raise InputError(f"apply(params, x) fails under jit on x of shape {shapes}. {cause}") from error
        types = [a.dtype for a in (*skeleton.types.values(), result) if jax.dtypes.issubdtype(a.dtype, np.floating)]
        coarsest = self.resolution if way.precision == OWN else 0
        self.own_resolution = float(max(SINGLE_EPSILON, coarsest, *(jnp.finfo(each).eps for each in types)))

    def _checked(self, shape: tuple[int, ...] | str, n: int) -> tuple[int, ...]:
        """``shape`` is that of the outputs, or the name of their type."""
        if isinstance(shape, str) or len(shape) not in (1, 2) or shape[0] != n or 0 in shape:
            got = f"a {shape}" if isinstance(shape, str) else f"the shape {shape}"
            raise InputError(
                f"apply returns {got}; make it return ({n},) or ({n}, c), with jax.vmap if the model "
                f"takes one example. Its parameters are {a_few(list(self.skeleton.types))}."
            )
        return shape

    def _changed(self, closed: Any, *, widens: bool = False) -> Any:
        return rewritten(closed, widens=widens, through=self.way.through) if widens or self.way.through else closed

    def _for_values(self) -> Any:
        with enable_x64():
            is_anew = self.way.precision == DOUBLE and not self.is_x64
            closed = _traced(self.skeleton, (self.free, self.fixed, self.data))[0] if is_anew else self.as_given
            return self._changed(closed, widens=self.way.precision == WIDENED)

    def _tail(self, trace: Trace, dtype: Any, data: Any) -> Partial:
        head, tail = _split(trace, len(self.free), dtype)
        types = [aval.dtype for aval in trace.closed.in_avals[len(self.free) :]]
        pairs = zip(jax.tree.leaves((self.fixed, data)), types, strict=True)
        return Partial(tail, jax.device_put(head([a if a.dtype == t else a.astype(t) for a, t in pairs])))

    @cached_property
    def _double(self) -> Partial:
        return self._tail(self.trace, np.float64, self.data)

    @cached_property
    def _single(self) -> Partial:
        return self._tail(Trace(self._changed(self.as_given)), np.float32, self.data)

    def _free(self, weights: Weights) -> Weights:
        return {name: np.asarray(weights[name], np.float64) for name in self.free}

    def outputs(self, weights: Weights, data: Any = None) -> Array:
        with enable_x64():
            tail = self._double if data is None else self._tail(self.trace, np.float64, data)
            return np.asarray(tail(self._free(weights)))

    def _own_arrays(self, weights: Weights, data: Any) -> tuple[Weights, Any]:
        """In the types in which the user's parameters came, as far as JAX is set to use those."""
        with enable_x64(self.is_x64):
            cast = partial(
                jax.tree.map, lambda a, like: np.asarray(a).astype(jax.dtypes.canonicalize_dtype(like.dtype))
            )
            return cast(weights, {name: self.skeleton.types[name] for name in weights}), cast(data, data)

    def own(self, sets: Sequence[Weights], data: Any) -> list[Array]:
        with enable_x64(self.is_x64), jax.default_matmul_precision("highest"):
            fixed, data = jax.device_put(self._own_arrays(self.fixed, data))
            each = (self.skeleton.params(fixed | jax.device_put(self._own_arrays(own, None)[0])) for own in sets)
            try:
                return [np.asarray(self.skeleton.unjitted(params, data)).astype(np.float64) for params in each]
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise InputError(f"apply(params, x) fails when it is called without jit; mend that. {cause}") from error

    def rounded(self, weights: Weights, data: Any = None) -> tuple[Weights, Any]:
        weights, own = self._own_arrays(weights, data)
        data = jax.tree.map(lambda a, b: a.astype(b.dtype), own, data)
        return {name: a.astype(np.float64) for name, a in weights.items()}, data

    def connected(self) -> set[str]:
        with enable_x64(self.is_x64):
            data = [_Sources([None])] * len(jax.tree.leaves(self.data))
            free, fixed = (
                [_Sources([name]) for name in sorted(self.free)],
                map(jnp.asarray, jax.tree.leaves(self.fixed)),
            )
            outputs = evaluated(self.as_given, [*free, *fixed, *data], _followed)[0]
        return set(outputs) if isinstance(outputs, _Sources) else set()

    def graph(self) -> Node:
        with enable_x64():
            return jax_reader.read(self._double, self._free(self.free))

    def slopes(self, weights: Weights | None = None) -> Callable[[Array], Weights]:
        def at(signs: Array) -> Weights:
            with enable_x64():
                return jax.tree.map(np.asarray, _pulled_back(self._double, self._free(weights or self.free), signs))

        return at

    def traced(self, *, reads_data: bool = False) -> Partial:
        if not reads_data:
            return self._single
        function = self.skeleton.shared.setdefault(self.is_x64, partial(_on_any_rows, self.skeleton, self.is_x64))
        return Partial(function, self.fixed)
