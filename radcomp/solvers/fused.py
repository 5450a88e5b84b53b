"""The two products of a one-neuron step as one Pallas kernel, so that the scores never reach device memory."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

from radcomp.core.arrays import round_up

TILE = 64
"""The starts, and the rows, whose scores one program holds in registers."""
NARROWEST = 16
"""Triton's matrix product needs at least this many features."""
WARPS, PIPELINE_STAGES = 4, 2


def _kernel(x_ref: Any, signs_ref: Any, v_ref: Any, out_ref: Any, *, starts: int) -> None:
    v = v_ref[...]

    def add(i: jax.Array, total: jax.Array) -> jax.Array:
        rows = pl.ds(i * TILE, TILE)
        x = x_ref[rows, :]
        signs = signs_ref[:, rows]
        scores = jax.lax.dot_general(v, x, (((1,), (1,)), ((), ())), preferred_element_type=jnp.float32)
        each = jnp.broadcast_to(signs[:, None, :], (len(signs), starts, TILE)).reshape(scores.shape)
        return total + jnp.dot(jnp.clip(scores, -1, 1).astype(x.dtype) * each, x, preferred_element_type=jnp.float32)

    out_ref[...] = jax.lax.fori_loop(0, x_ref.shape[0] // TILE, add, jnp.zeros(v.shape, jnp.float32))


def _padded(array: jax.Array, *shape: int) -> jax.Array:
    return jnp.pad(array, [(0, size - have) for size, have in zip(shape, array.shape, strict=True)])


def fused_gradient(x: jax.Array, signs: jax.Array, v: jax.Array) -> jax.Array:
    """Σᵢ εᵢ clip(v·xᵢ, −1, 1) xᵢ in float32, for x (n, d), signs (draws, n) and v (draws, starts, d) of one dtype.

    Tiles must be powers of two, so every size is padded with zeros. On a CPU the kernel is only interpreted.
    """
    draws, starts, d = v.shape
    n = round_up(len(x), TILE)
    padded_d = max(pl.next_power_of_2(d), NARROWEST)
    padded_starts = pl.next_power_of_2(starts)
    draws_per_tile = max(TILE // padded_starts, 1)
    padded_draws = round_up(draws, draws_per_tile)
    all_rows = pl.BlockSpec((n, padded_d), lambda i: (0, 0))
    own_signs = pl.BlockSpec((draws_per_tile, n), lambda i: (i, 0))
    own_starts = pl.BlockSpec((draws_per_tile * padded_starts, padded_d), lambda i: (i, 0))
    compiler_params = None
    if jax.default_backend() == "gpu":
        from jax.experimental.pallas import triton

        compiler_params = triton.CompilerParams(num_warps=WARPS, num_stages=PIPELINE_STAGES)
    kernel = pl.pallas_call(
        partial(_kernel, starts=padded_starts),
        jax.ShapeDtypeStruct((padded_draws * padded_starts, padded_d), jnp.float32),
        grid=(padded_draws // draws_per_tile,),
        in_specs=[all_rows, own_signs, own_starts],
        out_specs=own_starts,
        interpret=jax.default_backend() == "cpu",
        compiler_params=compiler_params,
    )
    gradient = kernel(
        _padded(x, n, padded_d),
        _padded(signs, padded_draws, n),
        _padded(v, padded_draws, padded_starts, padded_d).reshape(-1, padded_d),
    )
    return gradient.reshape(padded_draws, padded_starts, padded_d)[:draws, :starts, :d]
