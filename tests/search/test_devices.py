"""Compilation, the accelerator's code paths on a CPU, several devices and several hosts."""

import json
import logging
import os
import socket
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from reference import random_signs, sphere

import radcomp as rc
from radcomp.cli.runtime import use_compilation_cache
from radcomp.problem.maxima import Batch
from radcomp.search.choice import choose_solver
from radcomp.search.device import lanes
from radcomp.search.device.evaluate import Evaluator
from radcomp.search.moves import rounds
from radcomp.search.moves.pool import MEMBERS, Pool, Rule, absorbed
from radcomp.search.moves.refining import Polish

X = sphere(150, 5)
FEW = sphere(40, 4)
COMMAND = "estimate digits --rows 200 --widths 4,4 --draws 40 --json"


def compiled(caplog, *arguments, **options):
    """How many programs an estimate compiles."""
    caplog.clear()
    with caplog.at_level(logging.DEBUG, "jax._src.dispatch"):
        rc.estimate(*arguments, **options)
    return sum("Finished XLA compilation" in record.getMessage() for record in caplog.records)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda b: rc.FNN((4, 4), b, b), sphere(170, 9)),
        (lambda b: rc.Transformer(2, b / 40, b), sphere(170, 2, 3)),
        (lambda b: rc.Model(jnp.inner, np.ones(5), {"*": rc.Frobenius(b)}), sphere(170, 5)),
    ],
)
def test_bounds_seeds_and_draws_never_compile_again(make, x, caplog):
    def compilations(bound, **options):
        return compiled(caplog, make(bound), x, **options)

    assert compilations(0.5, draws=3) > 0
    assert compilations(3, draws=37, seed=5) == compilations(50, draws=1, chunk=7) == compilations(1e-3, draws=2) == 0
    assert (
        compilations(4000, draws=2) == compilations(1, draws=2, effort=0.1) == compilations(1, draws=2, effort=3) == 0
    )


def test_reduced_precision_keeps_the_quality(monkeypatch):
    plain = rc.estimate(rc.FNN((4,)), X, draws=16)
    monkeypatch.setenv("RADCOMP_STEP", "bfloat16")
    assert rc.estimate(rc.FNN((4,)), X, draws=16).mean == pytest.approx(plain.mean, rel=2e-3)


@pytest.fixture
def on_a_gpu(monkeypatch):
    """Takes the paths for an accelerator, and gives every search that is set up meanwhile."""
    made, start = [], lanes.Loop.__init__
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(lanes.Loop, "__init__", lambda self, *a, **k: made.append(self) or start(self, *a, **k))
    return made


TOKENS = sphere(20, 3, 4)


@pytest.mark.parametrize(
    ("net", "x", "solver"),
    [
        (rc.FNN((4, 4, 4)), X, "auto"),
        (rc.FNN((4, 4), norm="spectral"), X, "auto"),
        (rc.FNN((4,), norm="row-l1", activation="gelu", bias=True), X, "auto"),
        (rc.Transformer(4, 64, mask=np.ones((20, 3))), TOKENS, "auto"),
        (rc.Projection(rc.Transformer(4), 3, trunk="shared"), TOKENS, "auto"),
        (rc.Model(lambda w, x: jnp.sin(x @ w[0]), np.ones((2, 5)), {"*": rc.Spectral(1)}), X, "auto"),
        (rc.FNN((4,)), X, optax.adam(0.1)),
    ],
    ids=["relu", "spectral", "gelu", "hard attention", "shared trunk", "model", "optax"],
)
def test_every_search_lowers_for_cuda_with_true_float32(net, x, solver, on_a_gpu):
    choose_solver(solver, 1)._prepare(*net._scaled(net._check(x))[:2], "independent")
    assert len(on_a_gpu) > 1
    for each in on_a_gpu:
        data, signs, slots, counts = jax.eval_shape(
            lambda d, s, t, c: (d, *lanes.take((s, t), 0), c), *each.argument_shapes()
        )
        lane = np.zeros((2, 8), np.int32)
        text = (
            each.program.trace((data, signs, slots), lane, lane, counts).lower(lowering_platforms=("cuda",)).as_text()
        )
        products = [line for line in text.splitlines() if "dot_general" in line]
        assert products
        assert all("HIGHEST" in line for line in products)


def test_a_device_is_not_padded_far_beyond_the_draws(on_a_gpu):
    search, calls, results = choose_solver("auto", 1)._prepare(rc.FNN((4,)), X).search, [], []

    def spy(program, held, owners, chosen, counts):
        calls.append((counts[1], owners.shape[1], held[2].velocity["v"]))
        results.append(program(held, owners, chosen, counts))
        return results[-1]

    for loop in on_a_gpu:
        loop.program = partial(spy, loop.program)
    found = search(Batch(random_signs(40, len(X)), np.arange(40, dtype=np.uint32)))
    assert (on_a_gpu[0].lane, len(found.values)) == (16384, 40)
    assert [call[:2] for call in calls] == [(2, 256), (1, 256), (1, 64)]  # 8, 2 and 1 starts for each draw
    for call, earlier in zip(calls[1:], results, strict=False):  # the state stays on the device
        assert call[2].unsafe_buffer_pointer() == earlier.velocity["v"].unsafe_buffer_pointer()


def units(w, x):
    return jnp.tanh(x @ w).sum(-1)


UNITS = rc.Model(units, np.ones((4, 2)), {"*": rc.Frobenius(2)})


@pytest.mark.parametrize(
    ("net", "shape", "draws"),
    [
        (rc.FNN((64, 64, 64)), (150, 12), 32),
        (rc.FNN((64, 64, 64)), (300, 12), 256),
        (rc.FNN((3, 3), norm="spectral"), (150, 9), 4),
        (rc.FNN((2,), activation="tanh"), (40, 4), 4),
        (UNITS, (40, 4), 4),
    ],
    ids=["relu", "relu, many draws", "spectral", "tanh", "model"],
)
def test_a_device_compiles_few_programs(net, shape, draws, on_a_gpu, caplog):
    assert 0 < compiled(caplog, net, sphere(*shape), draws=draws, effort=0.2) <= 8


@pytest.mark.parametrize("net", [rc.FNN((4,)), UNITS], ids=["race", "moves"])
def test_a_device_finds_the_values_of_a_cpu_in_lanes_of_any_width(net, request):
    def found():
        search = choose_solver("auto", 0.2)._prepare(net, FEW, False).search
        return search(Batch(random_signs(3, len(FEW)), np.arange(3, dtype=np.uint32))).values

    expected = found()
    request.getfixturevalue("on_a_gpu")
    for halvings in (0, 3):
        with lanes.narrower(halvings):
            np.testing.assert_allclose(found(), expected, rtol=2e-3)


def test_a_draw_that_has_stopped_takes_nothing_from_a_round_for_others():
    pool = Pool.empty(2, 1)._replace(values=np.ones((2, MEMBERS)), idle=np.float32([0, 1]))
    after, _ = absorbed(pool, pool, (np.ones((2, 1, 1)), np.full((2, 1), 5), np.ones((2, 1))), Rule())
    assert after.values[:, 0].tolist() == [5, 1]


def test_a_torch_module_makes_no_more_passes_beside_a_device(request):
    torch, passes = pytest.importorskip("torch"), []

    class Counted(torch.nn.Linear):
        def forward(self, x):
            passes[-1] += 1
            return super().forward(x).tanh()

    for is_forced in (False, True):
        if is_forced:
            request.getfixturevalue("on_a_gpu")
        passes.append(0)
        torch.manual_seed(0)
        rc.estimate(rc.Model.from_torch(Counted(4, 1), {"*": rc.Frobenius(1)}), FEW, draws=2, effort=0.02, check=False)
    assert 0 < passes[1] <= passes[0]


@pytest.mark.parametrize("peeks", [False, True])
def test_only_one_flag_leaves_the_device_in_a_round(peeks, on_a_gpu, monkeypatch):
    """The guard lets a CPU's arrays be read, so each result of a program is also sealed. One that peeks must show."""
    events, on_device, run, polish = [], rounds._on_device, rounds.Rounds.run, Polish.__call__

    class Sealed:
        def __init__(self, array):
            self.array = array

        def __array__(self, *_, **__):
            events.append(self.array.shape)
            return jax.device_get(self.array)

    def sealed(program, *arguments):
        return jax.tree.map(Sealed, program(*jax.tree.map(lambda a: getattr(a, "array", a), arguments)))

    def peeking(self, problem, signs, pool):
        np.asarray(pool.values)
        return polish(self, problem, signs, pool)

    monkeypatch.setattr(rounds, "_on_device", lambda *structure: partial(sealed, on_device(*structure)))
    monkeypatch.setattr(rounds.Rounds, "run", lambda *arguments: events.append("round") or run(*arguments))
    if peeks:
        monkeypatch.setattr(Polish, "__call__", peeking)
    search = choose_solver("auto", 0.2)._prepare(UNITS, FEW, False).search
    with jax.transfer_guard_device_to_host("disallow"):
        search(Batch(random_signs(3, len(FEW)), np.arange(3, dtype=np.uint32)))
    first, count = events.index("round"), events.count("round")
    assert count > 3
    assert (events[first : first + 2 * count] == ["round", ()] * count) != peeks


def test_a_search_must_fit_in_the_memory_of_the_device(on_a_gpu, monkeypatch):
    device = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 10**8})
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    with pytest.raises(rc.InputError, match=r"there are 0\.1 GB"):
        rc.estimate(rc.FNN((4096, 4096), norm="spectral"), X, draws=1)


def test_halving_shrinks_the_float64_evaluation(monkeypatch):
    net, sizes, part = rc.Linear(), [], Evaluator._part
    monkeypatch.setattr(Evaluator, "_part", lambda self, *a: sizes.append(a[-1]) or part(self, *a))
    for halvings in (0, 3):
        with lanes.narrower(halvings):
            Evaluator(net._problem(X))({"w": np.ones((2, 5))}, random_signs(2, len(X)))
    assert sizes[0] == 8 * sizes[1]


@pytest.mark.parametrize(
    ("error", "failures", "message"),
    [("RESOURCE_EXHAUSTED", 1, ""), ("RESOURCE_EXHAUSTED", 99, "data does not fit"), ("INTERNAL", 1, "device failed")],
)
def test_the_first_upload_is_retried_and_the_command_names_a_failure(error, failures, message, cli, monkeypatch):
    put, left = jax.device_put, iter(range(failures))

    def failing(*arguments):
        if next(left, None) is not None:
            raise jax.errors.JaxRuntimeError(error)
        return put(*arguments)

    monkeypatch.setattr(jax, "device_put", failing)
    run = cli("estimate digits --rows 200 --widths 4 --draws 4")
    assert run.code == (2 if message else 0)
    assert message in run.err


@pytest.mark.parametrize(("net", "x"), [(rc.Projection(rc.Linear(), 2), X), (rc.Transformer(2, 0), sphere(9, 2, 3))])
def test_the_check_on_the_device_is_float64(net, x):
    est = rc.estimate(net, x, draws=5)
    values = Evaluator(net._problem(x), on_device=True)(est._record.draws.weights, est._record.job.signs(np.arange(5)))
    np.testing.assert_allclose(values, est.values, rtol=1e-13)
    assert not jax.config.jax_enable_x64


def test_the_compilation_cache_must_be_private(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    use_compilation_cache()
    assert os.environ.pop("JAX_COMPILATION_CACHE_DIR") == str(tmp_path / "radcomp")
    (tmp_path / "radcomp").chmod(0o777)
    use_compilation_cache()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


def launch(*commands, devices, program=("-m", "radcomp")):
    """Run the commands at once, and give what each printed."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
    processes = [
        subprocess.Popen([sys.executable, *program, *command], env=environment, stdout=subprocess.PIPE, text=True)
        for command in commands
    ]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


AS_ON_A_GPU = "import jax, runpy; jax.default_backend = lambda: 'gpu'; runpy.run_module('radcomp', run_name='__main__')"


@pytest.mark.parametrize("program", [("-m", "radcomp"), ("-c", AS_ON_A_GPU)], ids=["cpu", "gpu"])
def test_several_devices(program, cli, monkeypatch):
    monkeypatch.setenv("RADCOMP_STEP", "float32")
    (output,) = launch(COMMAND.split(), devices=3, program=program)
    np.testing.assert_allclose(json.loads(output)["values"], cli(COMMAND).json["values"], rtol=2e-3)


def test_two_hosts_on_loopback(cli, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        flags = f"{COMMAND} --coordinator 127.0.0.1:{free.getsockname()[1]} --processes 2 --process-id".split()
    first, second = launch(*([*flags, number, "--out", tmp_path / "result"] for number in "01"), devices=2)
    np.testing.assert_allclose(json.loads(first)["values"], cli(COMMAND).json["values"], rtol=2e-3)
    assert second == ""
    assert rc.verify(tmp_path / "result")  # which regenerates the signs
    assert cli(COMMAND, "--processes 2").code == 2


def test_a_race_that_calls_lapack_is_not_checked_at_the_same_time():
    """Two such programs at once can each wait for the other's share of JAX's pool."""
    both = choose_solver("auto", 1)._prepare(rc.FNN((6,), norm="spectral", frobenius_bound=1.5), X)
    assert not both.is_thread_safe
    assert choose_solver("auto", 1)._prepare(rc.FNN((4,)), X).is_thread_safe
