"""Compiled randomness: the cipher behind the signs, and noise for starting points."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, pad_to, round_up
from radcomp.core.forks import check_not_forked
from radcomp.core.signs import threefry

TILE = 2**14
GOLDEN = 0x9E3779B9
"""2³² over the golden ratio, whose multiples spread small salts over all the words."""
_compiled_threefry = jax.jit(threefry)


def compiled_cipher(key0: Array, key1: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """``threefry`` on tiles of one fixed size, so that a single compiled program serves every shape."""
    check_not_forked()
    words = np.broadcast_arrays(key0, key1, a, b)
    shape, size = words[0].shape, words[0].size
    if size <= TILE:  # NumPy is done before a program is even traced
        return threefry(key0, key1, a, b)
    tiles = [pad_to(word.ravel(), (round_up(size, TILE),)).reshape(-1, TILE) for word in words]
    results = [_compiled_threefry(*tile) for tile in zip(*tiles, strict=True)]
    first, second = (np.concatenate(part)[:size].reshape(shape) for part in zip(*results, strict=True))
    return first, second


def _mix(word: jax.Array) -> jax.Array:
    """The 32-bit finaliser of MurmurHash3."""
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def noise(keys: jax.Array, shape: tuple[int, ...], salt: int = 0) -> jax.Array:
    """Normal float32 noise of shape (len(keys), *shape). It compiles far faster than ``jax.random``."""
    counters = _mix(jnp.arange(math.prod(shape), dtype=jnp.uint32) + np.uint32(salt * GOLDEN % 2**32))
    top_bits = _mix(_mix(keys)[:, None] ^ counters) >> 9  # the 23 that a float32 holds
    uniform = (top_bits.astype(jnp.float32) + 0.5) * 2.0**-22 - 1  # strictly between −1 and 1
    return jax.lax.erf_inv(uniform).reshape(len(keys), *shape)
