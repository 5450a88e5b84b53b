"""Measures the time during which any compiled program runs, on any thread."""

import time
from contextlib import contextmanager

import jax


class Timed:
    """A compiled function whose calls are noted, and waited for, while the clock runs."""

    def __init__(self, program, clock):
        self.program, self.clock = program, clock

    def __getattr__(self, name):
        return getattr(self.program, name)

    def __call__(self, *arguments, **keywords):
        spans, start = self.clock.spans, time.perf_counter()
        result = self.program(*arguments, **keywords)
        if spans is not None:
            jax.block_until_ready(result)
            spans.append((start, time.perf_counter()))
        return result


class Clock:
    spans = None

    def timing(self, jit):
        """A stand-in for ``jax.jit``, to be put in its place before radcomp makes its programs."""
        return lambda *arguments, **keywords: Timed(jit(*arguments, **keywords), self)

    @contextmanager
    def running(self):
        """Gives a function for the seconds that were spent inside programs. Calls that overlap count once."""
        spans = self.spans = []

        def seconds():
            total = reached = 0
            for start, end in sorted(spans):
                total += max(end - max(start, reached), 0)
                reached = max(reached, end)
            return total

        try:
            yield seconds
        finally:
            self.spans = None
