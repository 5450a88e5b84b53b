"""The memory and the cores that this process may use, within its container or its cluster job."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _own_groups(controller: str) -> dict[str, PurePosixPath]:
    """This process's control group under each type of file system: "cgroup" is version 1, and "cgroup2" version 2."""
    groups = {}
    for line in _text(PROCESS / "cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _group_folders(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and of those around them, whose limits all apply."""
    groups = _own_groups(controller)
    for line in _text(PROCESS / "mountinfo").splitlines():
        place, _, system = line.partition(" - ")
        kind = system.partition(" ")[0]
        options = system.rpartition(" ")[2].split(",")
        if kind not in groups or (kind == "cgroup" and controller not in options):
            continue
        root, mount = place.split()[3:5]
        folder = Path(mount)
        yield folder
        # A container may have only its own part of the tree mounted.
        if groups[kind].is_relative_to(root):
            for part in groups[kind].relative_to(root).parts:
                folder /= part
                yield folder


def _limit(text: str) -> float:
    """No limit is written as "max", as -1, or as no file."""
    return int(text) if text.strip().isdecimal() else math.inf


def memory() -> float:
    """The bytes of memory of this machine, container or job; infinity where the system does not say."""
    try:
        limits: list[float] = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    except (AttributeError, ValueError, OSError):
        limits = [math.inf]
    for folder in _group_folders("memory"):
        limits.append(_limit(_text(folder / "memory.max")))
        limits.append(_limit(_text(folder / "memory.limit_in_bytes")))
        for line in _text(folder / "memory.stat").splitlines():
            name, _, value = line.partition(" ")
            if name == "hierarchical_memory_limit":  # version 1 tells of groups above the mount, too
                limits.append(_limit(value))
    return min(limits)


def cores() -> int:
    """How many cores this process can keep busy, given its affinity and its control groups' quotas of time."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _group_folders("cpu"):
        version_2 = _text(folder / "cpu.max").partition(" ")[::2]
        version_1 = (_text(folder / "cpu.cfs_quota_us"), _text(folder / "cpu.cfs_period_us"))
        for quota, period in (version_1, version_2):
            if _limit(quota) < math.inf:
                count = min(count, math.ceil(_limit(quota) / _limit(period)))
    return max(count, 1)
