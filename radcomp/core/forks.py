"""JAX's threads do not survive a fork, so a child of a process that has run JAX would wait for them for ever."""

import os
import threading
from pathlib import Path

from radcomp.core.errors import InputError

FORKED_WITHOUT_EXEC = 0x40
"""Linux's PF_FORKNOEXEC, a bit of the flags in /proc/self/stat."""
FLAGS_AFTER_NAME = 6
XLA_THREAD = "tf_"
"""How the names of XLA's threads begin."""
THREADS = Path("/proc/self/task")
_runs_in: int | None = None
"""The process in which radcomp first used JAX."""


def _lost_threads() -> bool:
    """Whether Linux shows this to be such a child: JAX has no threads in it, and starts none when asked for devices."""
    import jax

    try:
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        if not int(fields[FLAGS_AFTER_NAME]) & FORKED_WITHOUT_EXEC:
            return False
        before = set(THREADS.iterdir())
        jax.devices()
        now = set(THREADS.iterdir())
        if now - before:
            return False
        if jax.__version_info__ < (0, 10):  # its threads may have no names, but there are two for each core
            return len(now) - threading.active_count() < 2 * len(os.sched_getaffinity(0))
        return not any((thread / "comm").read_text().startswith(XLA_THREAD) for thread in now)
    except (OSError, ValueError, IndexError):
        return False


def check_not_forked() -> None:
    """Call this only on the way to running JAX, as it may start it."""
    global _runs_in
    if _runs_in is None and not _lost_threads():
        _runs_in = os.getpid()
    if _runs_in != os.getpid():
        raise InputError(
            "this process was forked from one that had already run JAX, and JAX would hang here; start workers with "
            "multiprocessing.get_context('spawn'), as in ProcessPoolExecutor(mp_context=get_context('spawn'))."
        )


def has_run_jax() -> bool:
    """Whether radcomp has started JAX in this very process."""
    return _runs_in == os.getpid()
