"""Counter-based random signs: each is a pure function of (seed, draw, row, target).

With T the Threefry-2x32 cipher of 20 rounds (Salmon et al., 2011), which maps a key and a counter, each a pair of
32-bit words, to such a pair:

    key    = T((seed mod 2³², seed div 2³²), (draw, target))
    (a, b) = T(key, (row div 64, stream))
    sign   = +1 if bit (row mod 64) of a + 2³²·b is set, else −1

The cipher below runs under NumPy as it stands and under ``jax.jit``, with the same result.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from radcomp.core import accelerator
from radcomp.core.arrays import Array, ArrayT, ceil_div, namespace

KEY_PARITY = 0x1BD11BDA
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
ROUND_GROUPS = 5
"""Threefry's constants. Its 20 rounds come in groups of four, which take the two sets of rotations in turn."""
BLOCK_BITS = 64
BLOCKS_AT_ONCE = 2**15
"""NumPy encrypts about so many at a time, which then stay in the cache."""


class Stream(IntEnum):
    """Independent uses of one seed."""

    SIGNS = 0
    STARTS = 1
    GAUSSIAN = 2
    CONTROL = 3
    PAIRS = 4
    TAILS = 5


def threefry(key0: ArrayT, key1: ArrayT, a: ArrayT, b: ArrayT) -> tuple[ArrayT, ArrayT]:
    """Encrypt the counters (a, b). All arguments are uint32 arrays that broadcast together."""
    keys = (key0, key1, key0 ^ key1 ^ np.uint32(KEY_PARITY))
    a, b = a + key0, b + key1
    for group in range(1, ROUND_GROUPS + 1):
        for shift in ROTATIONS[(group - 1) % 2]:
            a = a + b
            turned = b << np.uint32(shift)
            turned |= b >> np.uint32(32 - shift)
            b = a ^ turned
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + np.uint32(group)
    return a, b


def label(seed: int, stream: Stream) -> Array:
    """The three words that set a stream of a seed apart."""
    return np.array([[seed & 0xFFFFFFFF], [seed >> 32], [stream]], np.uint32)


def _encrypted(targets: int, blocks: int, draws: ArrayT, label: ArrayT) -> ArrayT:
    """Words of shape (draws, targets, blocks, 2)."""
    xp = namespace(draws)
    key = threefry(label[0], label[1], draws[:, None, None], xp.arange(targets, dtype=np.uint32)[:, None])
    return xp.stack(threefry(*key, xp.arange(blocks, dtype=np.uint32), label[2]), axis=-1)


def _made(function: Any, options: tuple[Any, ...], blocks: int, seed: int, draws: Array, stream: Stream) -> Array:
    """``function(*options, draws, label)``, which encrypts so many ``blocks`` for each draw."""
    draws, words = np.asarray(draws, np.uint32), label(seed, stream)
    if accelerator.is_worthwhile(len(draws) * blocks * BLOCK_BITS):
        return accelerator.by_draw(function, options, draws, 1 << (len(draws) - 1).bit_length(), words)
    step = max(BLOCKS_AT_ONCE // blocks, 1)
    if len(draws) <= step:
        return function(*options, draws, words)
    return np.concatenate([function(*options, draws[i : i + step], words) for i in range(0, len(draws), step)])


def _words(seed: int, draws: Array, targets: int, blocks: int, stream: Stream) -> Array:
    return _made(_encrypted, (targets, blocks), targets * blocks, seed, draws, stream)


def _by_row(columns: ArrayT, shape: tuple[int, ...]) -> ArrayT:
    return columns[:, 0] if len(shape) == 1 else columns.swapaxes(1, 2)


def signs_of(shape: tuple[int, ...], draws: ArrayT, label: ArrayT) -> ArrayT:
    """As ``rademacher``, for use inside a compiled program."""
    words = _encrypted(math.prod(shape[1:]), ceil_div(shape[0], BLOCK_BITS), draws, label)
    octets = words.reshape(*words.shape[:2], words.shape[2] * 2).astype("<u4", copy=False).view(np.uint8)
    bits = namespace(draws).unpackbits(octets, axis=-1, count=shape[0], bitorder="little").view(np.int8)
    bits += bits
    bits -= 1
    return _by_row(bits, shape)


def rademacher(seed: int, draws: Array, shape: tuple[int, ...], stream: Stream = Stream.SIGNS) -> Array:
    """The int8 signs of the numbered ``draws``, each of ``shape`` (n,) or (n, c)."""
    return _made(signs_of, (shape,), ceil_div(shape[0], BLOCK_BITS) * math.prod(shape[1:]), seed, draws, stream)


def gaussian(seed: int, draws: Array, shape: tuple[int, ...], stream: Stream = Stream.GAUSSIAN) -> Array:
    """Standard normal numbers in place of signs, by Box and Muller's transform of the block (row, stream)."""
    uniform = (_words(seed, draws, math.prod(shape[1:]), shape[0], stream) + 0.5) / 2**32
    return _by_row(np.sqrt(-2 * np.log(uniform[..., 0])) * np.cos(2 * np.pi * uniform[..., 1]), shape)


def enumerated(draws: Array, shape: tuple[int, ...]) -> Array:
    """Sign vector number k has +1 wherever k has a set bit, counting through the signs row by row."""
    bits = (np.asarray(draws)[:, None] >> np.arange(np.prod(shape))) & 1
    return (2 * bits - 1).astype(np.int8).reshape(-1, *shape)


def start_keys(seed: int, draws: Array) -> Array:
    """One uint32 for each draw, from which a solver makes that draw's starting points."""
    return _words(seed, draws, 1, 1, Stream.STARTS)[:, 0, 0, 0]


def shuffled(seed: int, n: int) -> Array:
    """A random order of n rows, which sorts the 64-bit blocks (row, PAIRS) of draw 0."""
    words = _words(seed, np.array([0]), 1, n, Stream.PAIRS)
    return np.argsort(words.astype("<u4", copy=False).view("<u8").ravel(), kind="stable")
