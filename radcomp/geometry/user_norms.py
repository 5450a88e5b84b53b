"""A norm that the user wrote, as a function of one long vector, and the check that it behaves as a norm."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, Weights
from radcomp.core.errors import InputError
from radcomp.core.jax_names import enable_x64, has_x64
from radcomp.core.traces import evaluated, with_own_constants
from radcomp.geometry.balls import Ball
from radcomp.geometry.gauges import MOST_STRETCHED, Limit, in_float64
from radcomp.geometry.kinks import Function
from radcomp.geometry.sets import Shifted

POINTS, RTOL = 16, 1e-9
FACTORS = (-1.0, 1e-3, 7.0)
MOST_SPANNED = 1024
"""Up to this many entries, an unbounded direction is sought among all; past it, along the axes and the diagonal."""
FLAT = 1e-12
"""A direction counts as unbounded if the norms grow along it at this share of their rate along an axis."""


def _afresh(function: Function, like: jax.ShapeDtypeStruct) -> Any:
    """A trace that leaves no NumPy array held in its precision, and takes none in that of the user's own traces.

    JAX keeps a trace for as long as its function lives, so it gets one that dies at once.
    """
    with suppress(TypeError):
        closed = with_own_constants(jax.make_jaxpr(partial(function))(like))
        if not any(isinstance(c, np.ndarray) and c.dtype == np.float32 != like.dtype for c in closed.consts):
            return closed
    jax.clear_caches()
    return with_own_constants(jax.make_jaxpr(partial(function))(like))


@dataclass(frozen=True, eq=False)
class Written(Ball):
    """The ball of the user's own ``function``. A file keeps only the ``digest``, which tells two of them apart."""

    function: Callable[[Any], Any]
    digest: str = ""

    def size(self, a: Any, rank: int) -> Any:
        """For one leaf, or one dict of leaves: only a ``Gauge`` takes this norm of a batch."""
        return jnp.reshape(self.function(a), (1,) * rank)

    def described(self) -> tuple[Any, ...]:
        return "Norm", self.digest, None

    def on_vector(self, shapes: Mapping[str, tuple[int, ...]], *, is_joint: bool) -> Function:
        """A joint norm gets the leaves as a dict."""
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()

        def written(a: jax.Array) -> jax.Array:
            leaves = {
                path: own.reshape(shapes[path]) for path, own in zip(shapes, jnp.split(a, ends[:-1]), strict=True)
            }
            with jax.default_matmul_precision("highest"), jax.disable_jit():  # an inner jit would keep its trace
                value = self.function(leaves if is_joint else next(iter(leaves.values())))
                return jnp.asarray(value, a.dtype).reshape(())

        @cache
        def trace(dtype: np.dtype[Any], is_x64: bool) -> Any:
            return _afresh(written, jax.ShapeDtypeStruct((ends[-1],), dtype))

        return lambda a: evaluated(trace(a.dtype, has_x64()), [a])[0]


def value_at(part: Shifted, leaves: Weights) -> float:
    with enable_x64(), jax.disable_jit():
        own: Any = {path: jnp.asarray(leaf) for path, leaf in leaves.items()}
        return float(part.ball.size(own if part.is_joint else next(iter(own.values())), 0))


def _axes(size: int) -> Array:
    """The unit vectors, or as many as are cheap."""
    some = np.sort(np.random.default_rng(0).permutation(size)[: min(MOST_STRETCHED, 2**24 // size)])
    return (some[:, None] == np.arange(size)).astype(np.float64)


def _faults(measure: Callable[[Any], Any], size: int) -> dict[str, bool]:
    """Dense points show little, so half of them are sparse, and the two of each pair then share no entry."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, POINTS, size))
    masks = rng.random((POINTS // 2, size)) < 0.5
    a[: len(masks)], b[: len(masks)] = a[: len(masks)] * masks, b[: len(masks)] * ~masks
    sizes, own = measure(np.vstack([a, b, np.ones(size), _axes(size)])), measure(a)
    return {
        "is not finite everywhere": not np.isfinite(sizes).all(),
        "is negative in places": (sizes < 0).any(),
        "does not give |t|·norm(w) for t·w, as when it lacks a root, adds a constant or rounds to float32": not all(
            np.allclose(measure(t * a), abs(t) * own, rtol=RTOL, atol=0) for t in FACTORS
        ),
        "breaks the triangle inequality": not (measure(a + b) <= (1 + RTOL) * (own + measure(b))).all(),
    }


def checked_size(norm: Function, size: int, what: str) -> str:
    """Refuse a function that is no seminorm at some random points. Its value at one of them tells two norms apart."""
    measure = in_float64(norm)
    try:
        faults = _faults(measure, size)
    except Exception as error:
        raise InputError(
            f"the Norm of {what} fails under jit; write it with jax.numpy, to give one real number. "
            f"{type(error).__name__}: {str(error).splitlines()[0]}"
        ) from error
    for fault, is_found in faults.items():
        if is_found:
            raise InputError(f"the function in the Norm of {what} {fault}; give a norm.")
    return f"{measure(np.cos(np.arange(1.0, size + 1) ** 2)[None])[0]:.6e}"


def is_bounded(limits: Sequence[Limit], size: int) -> bool:
    """Whether no direction is found along which all the norms are 0.

    Every gradient is orthogonal to such a direction. So it is sought among those that no gradient has yet ruled out.
    """
    from scipy.linalg import null_space

    def total(w: jax.Array) -> jax.Array:
        return sum((limit.norm(w[limit.entries]) for limit in limits), jnp.zeros(()))

    measure, gradients, rng = in_float64(total), in_float64(jax.grad(total)), np.random.default_rng(0)
    rates = measure(_axes(size))
    if not rates.all() or measure(np.ones((1, size)))[0] <= FLAT * rates.min():
        return False
    left = np.eye(size if size <= MOST_SPANNED else 0)
    while len(left):
        rays = np.vstack([left, rng.normal(size=(len(left), len(left))) @ left])
        if (measure(rays / rates) <= FLAT * np.linalg.norm(rays, axis=1)).any():
            return False
        kept = null_space(np.nan_to_num(gradients(rays / rates)) / rates @ left.T, FLAT).T
        left = kept @ left if len(kept) < len(left) else left[:0]
    return True
