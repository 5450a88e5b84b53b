"""JAX's threads do not survive a fork, so a child of a process that has run JAX would wait for them for ever."""

import os
from pathlib import Path

from jax._src.xla_bridge import backends_are_initialized  # no public function tells without starting JAX

from radcomp.core.errors import InputError

FORKED_WITHOUT_EXEC = 0x40
"""Linux's PF_FORKNOEXEC, a bit of the flags in /proc/self/stat."""
FLAGS_AFTER_NAME = 6
XLA_THREAD = "tf_"
"""How the names of XLA's threads begin."""


def _lost_threads() -> bool:
    """Whether Linux shows this to be such a child. It tells of a fork from before this file was imported."""
    if not backends_are_initialized():
        return False
    try:
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        forked = bool(int(fields[FLAGS_AFTER_NAME]) & FORKED_WITHOUT_EXEC)
        threads = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    except (OSError, ValueError, IndexError):
        return False
    return forked and not any(name.startswith(XLA_THREAD) for name in threads)


_stranded = _lost_threads()
_ran_before_fork = False


def _before_fork() -> None:
    """The question takes a lock, so it is asked in the parent."""
    global _ran_before_fork
    _ran_before_fork = backends_are_initialized()


def _in_child() -> None:
    global _stranded
    _stranded = _ran_before_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def check_not_forked() -> None:
    if _stranded:
        raise InputError(
            "this process was forked from one that had already run JAX, and JAX would hang here; start workers with "
            "multiprocessing.get_context('spawn'), as in ProcessPoolExecutor(mp_context=get_context('spawn'))."
        )
