"""A norm with its kinks rounded, so that gradients can follow its sphere along edges and into corners.

The norm may be the user's own, so the rounding is done in its trace: each absolute value, root, maximum and singular
value becomes a smooth function that lies just below it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.jax_names import enable_x64
from radcomp.core.traces import bound, evaluated

LEAST = 1e-7
"""The rounding of a kink that always remains, which keeps every gradient finite."""
Function = Callable[[jax.Array], jax.Array]


def _root(squares: jax.Array, width: Any) -> jax.Array:
    return jnp.sqrt(squares + width**2) - width


def soft_maximum(a: jax.Array, width: Any, axes: Any = None) -> jax.Array:
    total = width * jax.nn.logsumexp(a / width, axes)
    return total - width * math.log(a.size / total.size)


def _blended(width: Any, singular: jax.Array) -> jax.Array:
    """Sorted values have kinks where they meet, and where they reach 0. Each is averaged with those that are near."""
    nearness = jax.nn.softmax(-(((singular[..., None] - singular[..., None, :]) / width) ** 2))
    return _root((nearness * singular[..., None, :]).sum(-1) ** 2, width)


ROUNDED: dict[str, Callable[..., jax.Array]] = {
    "abs": lambda width, a, **_: _root((a * a.conj()).real, width),
    "sqrt": lambda width, a, **_: _root(jnp.maximum(a, 0), width),
    "reduce_max": lambda width, a, axes, **_: soft_maximum(a, width, axes),
    "max": lambda width, a, b, **_: (a + b) / 2 + _root((a - b) ** 2 / 4, width),
}


def _is_kink(equation: Any) -> bool:
    is_svd = equation.primitive.name == "svd" and not equation.params["compute_uv"]
    return (is_svd or equation.primitive.name in ROUNDED) and equation.outvars[0].aval.dtype.kind == "f"


def _through(norm: Function, a: jax.Array, at_kink: Callable[[Any, list[Any]], jax.Array]) -> jax.Array:
    """Only the kinks that ``a`` reaches are handed to ``at_kink``."""
    reached = {id(a): a}

    def rule(equation: Any, inputs: list[Any]) -> Sequence[Any]:
        if not any(id(each) in reached for each in inputs):
            return bound(equation, inputs)
        results = [at_kink(equation, inputs)] if _is_kink(equation) else bound(equation, inputs)
        reached.update({id(each): each for each in results})
        return results

    return evaluated(jax.make_jaxpr(norm)(a), [a], rule)[0]


class Rounding:
    def __init__(self, norm: Function) -> None:
        self.norm, self._results = norm, jax.jit(lambda rows: jax.lax.map(self._at_kinks, rows))

    def _at_kinks(self, a: jax.Array) -> list[jax.Array]:
        found = []

        def measured(equation: Any, inputs: list[Any]) -> jax.Array:
            result = bound(equation, inputs)[0]
            found.append(result**2 if equation.primitive.name in ("abs", "sqrt", "max") else (result**2).mean())
            return result

        _through(self.norm, a, measured)
        return found

    def sizes(self, typical: Array) -> list[Array]:
        """For each kink, the root mean square of its result over these ``typical`` vectors."""
        with enable_x64():
            roots = [np.sqrt(np.mean(np.asarray(squares), 0)) for squares in self._results(typical)]
        return [np.maximum(root, 1e-4 * root.max() or 1) for root in roots]

    def __call__(self, a: jax.Array, sizes: Sequence[Any], share: Any) -> jax.Array:
        """The norm, with each kink rounded over this ``share`` of its size."""
        widths = (jnp.asarray(size.astype(a.dtype)) * jnp.maximum(share, LEAST) for size in sizes)

        def at_kink(equation: Any, inputs: list[Any]) -> jax.Array:
            if equation.primitive.name == "svd":
                return _blended(next(widths), bound(equation, inputs)[0])
            return ROUNDED[equation.primitive.name](next(widths), *inputs, **equation.params)

        return _through(self.norm, a, at_kink)
