"""What the command, unlike the library, sets up around JAX: a compilation cache, and a job on several hosts."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from radcomp.cli.options import stacked
from radcomp.errors import InputError

host_options = stacked(
    click.option("--coordinator", metavar="HOST:PORT", help="Join a job on several hosts: the address of process 0."),
    click.option("--processes", type=click.IntRange(1), help="The number of processes in that job."),
    click.option("--process-id", type=click.IntRange(0), help="This one's number, from 0. Process 0 prints and saves."),
)


def use_compilation_cache() -> None:
    """Keep compiled programs between runs. They are code, so the folder must be this user's alone."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or not hasattr(os, "getuid"):
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "radcomp"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except (OSError, RuntimeError):
        return
    if status.st_uid == os.getuid() and not status.st_mode & 0o077 and os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def join_hosts(options: dict[str, Any]) -> bool:
    """Join the job that the flags name, if any, and take them out of ``options``. True for the leading process."""
    address, count, number = flags = [options.pop(name) for name in ("coordinator", "processes", "process_id")]
    if all(flag is None for flag in flags):
        return True
    if None in flags or number >= count or not address.rpartition(":")[2].isdigit():
        raise InputError("give --coordinator HOST:PORT, --processes N and a --process-id below N together.")
    import jax

    # The library that connects CPU hosts prints to standard output, which must hold the result alone.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)
    # Left alone, JAX would listen on every interface and probe for clusters.
    jax.distributed.initialize(
        address, count, number, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    return number == 0
