"""What radcomp reads from the machine: control groups, affinity, forks and the compilation cache."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import radcomp as rc
from radcomp.core import sizes
from radcomp.core.machine import memory
from radcomp.runs.worker import Worker
from radcomp.search.device import lanes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's interfaces")
MB = 10**6
NO_LIMIT_V1 = 9223372036854771712
V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Stand in for /proc/self and one mounted tree of control groups, in the formats of proc(5) and cgroups(7)."""

    def build(groups, root, system, files):
        mount = tmp_path / "groups"
        (tmp_path / "cgroup").write_text(f"9:name=systemd:/other\n{groups}\n")
        (tmp_path / "mountinfo").write_text(
            f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n40 36 0:36 {root} {mount} rw,relatime shared:9 - {system}\n"
        )
        for name, text in files.items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(f"{text}\n")
        monkeypatch.setattr("radcomp.core.machine.PROCESS", tmp_path)

    return build


@pytest.mark.parametrize(
    ("groups", "root", "system", "files"),
    [
        ("0::/", "/", V2, {"memory.max": 500 * MB}),
        ("0::/a/b", "/", V2, {"a/b/memory.max": 500 * MB, "a/memory.max": 900 * MB, "c/memory.max": MB}),
        ("0::/a/b", "/", V2, {"a/b/memory.max": "max", "a/memory.max": 500 * MB}),
        ("4:memory:/a\n0::/", "/", V1, {"a/memory.limit_in_bytes": 500 * MB, "memory.limit_in_bytes": NO_LIMIT_V1}),
        ("4:memory:/docker/1", "/docker/1", V1, {"memory.limit_in_bytes": 500 * MB}),
        ("4:memory:/docker/1/a", "/docker/1", V1, {"a/memory.limit_in_bytes": 500 * MB}),
        ("4:memory:/pod/1", "/pod/1", V1, {"memory.stat": f"cache 0\nhierarchical_memory_limit {500 * MB}"}),
    ],
)
def test_memory_is_the_tightest_limit_around_the_process(machine, groups, root, system, files):
    machine(groups, root, system, files)
    assert memory() == 500 * MB
    with pytest.raises(rc.InputError, match=r"needs about 0\.4 GB, and there are 0\.5 GB"):
        sizes.check_table("x", (50_000, 1000))


def test_with_no_limit_memory_is_the_machine_s(machine):
    machine("4:memory:/", "/", V1, {"memory.limit_in_bytes": NO_LIMIT_V1})
    assert memory() == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@pytest.mark.parametrize(
    ("groups", "system", "files", "expected"),
    [
        ("0::/a", V2, {"a/cpu.max": "max 100000"}, 5),
        ("0::/a/b", V2, {"a/cpu.max": "250000 100000"}, 3),
        ("1:cpu,cpuacct:/", "cgroup cgroup rw,cpu,cpuacct", {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 1000}, 5),
        ("1:cpu,cpuacct:/", "cgroup cgroup rw,cpu,cpuacct", {"cpu.cfs_quota_us": 500, "cpu.cfs_period_us": 1000}, 1),
    ],
)
def test_workers_follow_the_affinity_and_the_quota(machine, monkeypatch, groups, system, files, expected):
    machine(groups, "/", system, files)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6, 8})
    monkeypatch.setattr(lanes, "on_cpu", lambda: True)
    monkeypatch.setattr(lanes.jax, "device_count", lambda: 1)
    monkeypatch.setattr(lanes, "_cores", lanes._cores.__wrapped__)
    assert lanes.workers() == expected


FORK = """
import os, signal
import numpy as np

def linear():
    import radcomp as rc
    return rc.estimate(rc.Linear(), np.eye(16), draws=4).mean

def network():
    import radcomp as rc
    return rc.estimate(rc.FNN((2,)), np.ones((3, 2)), solver="search").mean

def model():
    import radcomp as rc
    return rc.estimate(rc.Model(lambda w, x: x @ w["w"], dict(w=np.ones(2)), dict(w=rc.Frobenius(1))), np.eye(2)).mean

def start_jax():
    import jax
    jax.devices()

def in_child(*steps):
    if os.fork() == 0:
        signal.alarm(120)  # ends a child that hangs
        try:
            print([step() for step in steps][-1], flush=True)
        except ValueError as error:
            print(type(error).__name__, error, flush=True)
        os._exit(0)
    os.wait()
"""


def after_forks(script):
    done = subprocess.run([sys.executable, "-c", FORK + script], capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


@pytest.mark.parametrize("parent", ["model()", "start_jax()"])
def test_a_child_forked_after_jax_ran_is_told_to_use_spawn_unless_it_needs_none(parent):
    """On 16 orthonormal rows, every draw's supremum is √16 / 16."""
    closed_form, *others = after_forks(f"{parent}; in_child(linear); in_child(network); in_child(model)")
    assert float(closed_form) == pytest.approx(0.25)
    assert len(others) == 2
    assert all(line.startswith("InputError") and "get_context('spawn')" in line for line in others)


def test_a_child_forked_before_jax_ran_works():
    """On 2 orthonormal rows, every draw's supremum is √2 / 2."""
    lines = after_forks("linear(); in_child(start_jax, model); in_child(model)")
    assert [float(line) for line in lines] == pytest.approx([0.5**0.5] * 2)


def test_a_damaged_entry_in_the_compilation_cache_is_replaced(tmp_path):
    cache = tmp_path / "radcomp"
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}

    def run(**variables):
        arguments = "estimate digits --class fnn --widths 2 --rows 32 --draws 2 --check false --json"
        done = subprocess.run(
            [sys.executable, "-m", "radcomp", *arguments.split()],
            env=environment | {"XDG_CACHE_HOME": str(tmp_path)} | variables,
            capture_output=True,
            text=True,
            check=True,
        )
        return json.loads(done.stdout)["mean"], done.stderr

    first = run()
    entry = max(cache.glob("jit_*-cache"), key=lambda path: path.stat().st_size)
    truncated = entry.read_bytes()[:100]
    entry.write_bytes(truncated)
    assert f"delete {entry.name.partition('-')[0]}-* in {cache}" in run(JAX_COMPILATION_CACHE_DIR=str(cache))[1]
    assert entry.read_bytes() == truncated
    assert run() == first
    assert entry.stat().st_size > len(truncated)
    assert run(JAX_COMPILATION_CACHE_DIR=str(cache)) == first


@pytest.mark.parametrize(("rows", "during"), [(20, 1), (3000, 2)])
def test_blas_has_one_thread_during_a_small_run_and_is_put_back(rows, during, monkeypatch):
    libraries, seen = ThreadpoolController().select(user_api="blas"), []
    if not libraries.lib_controllers:
        pytest.skip("this BLAS has no setting for its threads")

    def threads():
        return min(each["num_threads"] for each in libraries.info())

    def interrupted(*_):
        seen.append(threads())
        raise ZeroDivisionError

    monkeypatch.setattr(Worker, "solve", interrupted)
    with libraries.limit(limits=2):
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                rc.estimate(rc.Linear(), np.ones((rows, 2)))
        assert (seen, threads()) == ([during] * 2, 2)
