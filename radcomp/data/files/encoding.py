"""The encoding of a text file, from charset-normalizer."""

import math
from typing import IO

from charset_normalizer import from_bytes

ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
BLOCK = 2**16
"""Bytes. A multiple of 4, so that a block never starts inside a unit of UTF-16 or UTF-32."""
DELIMITERS = "\n\r,;"


def _excerpt(stream: IO[bytes]) -> bytes:
    """The first block that is not all ASCII, however late it comes, so that a large file is never held whole."""
    first = stream.read(BLOCK)
    block = first
    while block and block.isascii():
        block = stream.read(BLOCK)
    excerpt = bytearray(block or first)
    while not excerpt[-2:].isascii():  # do not end inside a character
        more = stream.read(4)
        if not more:
            break
        excerpt += more
    return bytes(excerpt)


def _delimiter_share(text: str) -> float:
    """A NUL counts against a reading, since no table holds one."""
    delimiters = sum(map(text.count, DELIMITERS)) - text.count("\0")
    return delimiters / max(1, len(text))


def encoding_of(stream: IO[bytes]) -> str:
    """One of ``ENCODINGS``. Raises UnicodeError if the bytes are valid in none.

    The library finds the valid readings. Its own ranking is made for prose and misreads short tables, so the reading
    that is richest in delimiters is taken, and the first in ``ENCODINGS`` wins a tie.
    """
    excerpt = _excerpt(stream)
    matches = from_bytes(excerpt, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    valid = [name for name in ENCODINGS if any(name in match.could_be_from_charset for match in matches)]
    if not valid:
        raise UnicodeError
    return max(valid, key=lambda name: _delimiter_share(excerpt.decode(name)))
