"""The two products of a one-neuron step as one Pallas kernel, so that the scores never reach device memory."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

from radcomp.core.arrays import Array, round_up

TILE = 64
"""The starts, and the rows, whose scores one program holds in registers."""


def _kernel(x_ref: Any, signs_ref: Any, v_ref: Any, out_ref: Any, *, starts: int) -> None:
    v = v_ref[...]

    def add(i: Array, total: Array) -> Array:
        rows = pl.ds(i * TILE, TILE)
        x, signs = x_ref[rows, :], signs_ref[:, rows]
        scores = jax.lax.dot_general(v, x, (((1,), (1,)), ((), ())), preferred_element_type=jnp.float32)
        each = jnp.broadcast_to(signs[:, None, :], (len(signs), starts, TILE)).reshape(scores.shape)
        return total + jnp.dot(jnp.clip(scores, -1, 1).astype(x.dtype) * each, x, preferred_element_type=jnp.float32)

    out_ref[...] = jax.lax.fori_loop(0, x_ref.shape[0] // TILE, add, jnp.zeros(v.shape, jnp.float32))


def _padded(array: Array, *shape: int) -> Array:
    return jnp.pad(array, [(0, size - have) for size, have in zip(shape, array.shape, strict=True)])


def fused_gradient(x: Array, signs: Array, v: Array) -> Array:
    """Σᵢ εᵢ clip(v·xᵢ, −1, 1) xᵢ in float32, for x (n, d), signs (draws, n) and v (draws, starts, d) of one dtype.

    Tiles must be powers of two, so every size is padded with zeros. On a CPU the kernel is only interpreted.
    """
    draws, starts, d = v.shape
    wide, many, n = max(pl.next_power_of_2(d), 16), pl.next_power_of_2(starts), round_up(len(x), TILE)
    together = max(TILE // many, 1)
    total = round_up(draws, together)
    tile = pl.BlockSpec((together * many, wide), lambda i: (i, 0))
    interpret, options = jax.default_backend() == "cpu", {}
    if jax.default_backend() == "gpu":
        from jax.experimental.pallas import triton

        options["compiler_params"] = triton.CompilerParams(num_warps=4, num_stages=2)
    gradient = pl.pallas_call(
        partial(_kernel, starts=many),
        jax.ShapeDtypeStruct((total * many, wide), jnp.float32),
        grid=(total // together,),
        in_specs=[pl.BlockSpec((n, wide), lambda i: (0, 0)), pl.BlockSpec((together, n), lambda i: (i, 0)), tile],
        out_specs=tile,
        interpret=interpret,
        **options,  # type: ignore[arg-type]
    )(_padded(x, n, wide), _padded(signs, total, n), _padded(v, total, many, wide).reshape(-1, wide))
    return gradient.reshape(total, many, wide)[:draws, :starts, :d]
