"""Compilation, the accelerator's code paths on a CPU, several devices and several hosts."""

import json
import logging
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from reference import random_signs, sphere

import radcomp as rc
from radcomp.cli.runtime import use_compilation_cache
from radcomp.solvers import fused
from radcomp.solvers.evaluate import Evaluator

X = sphere(150, 5)
COMMAND = "estimate digits --rows 200 --widths 4,4 --draws 40 --json"


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda b: rc.FNN((4, 4), b, b), sphere(170, 5)),
        (lambda b: rc.Transformer(2, b / 10, b), sphere(170, 2, 3)),
        (lambda b: rc.Model(jax.numpy.inner, np.ones(5), {"*": rc.Frobenius(b)}), sphere(170, 5)),
    ],
)
def test_bounds_seeds_and_draws_never_compile_again(make, x, caplog):
    def compilations(bound, **options):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "jax._src.dispatch"):
            rc.estimate(make(bound), x, **options)
        return sum("Finished XLA compilation" in record.getMessage() for record in caplog.records)

    assert compilations(0.5, draws=3) > 0
    assert compilations(3, draws=37, seed=5) == compilations(50, draws=1, chunk=7) == compilations(1e-3, draws=2) == 0


@pytest.mark.parametrize(("n", "d", "draws", "starts"), [(1, 1, 1, 1), (130, 20, 5, 3), (64, 16, 3, 70)])
def test_the_fused_kernel_at_any_size(n, d, draws, starts):
    x, signs, v = (np.float32(a) for a in (sphere(n, d), random_signs(draws, n), 3 * sphere(draws, starts, d)))
    np.testing.assert_allclose(
        fused.fused_gradient(x, signs, v), np.clip(v @ x.T, -1, 1) * signs[:, None] @ x, atol=1e-4
    )


@pytest.mark.parametrize("step", ["bfloat16", "fused"])
def test_reduced_precision_keeps_the_quality(step, monkeypatch):
    plain = rc.estimate(rc.FNN((4,)), X, draws=16)
    monkeypatch.setenv("RADCOMP_STEP", step)
    assert rc.estimate(rc.FNN((4,)), X, draws=16).mean == pytest.approx(plain.mean, rel=2e-3)


def test_an_unavailable_kernel_falls_back(monkeypatch):
    monkeypatch.setenv("RADCOMP_STEP", "fused")
    monkeypatch.setattr(fused, "fused_gradient", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="using plain XLA"):
        assert rc.estimate(rc.FNN((4,)), sphere(200, 5), draws=4).mean > 0


@pytest.mark.parametrize(("net", "x"), [(rc.Projection(rc.Linear(), 2), X), (rc.Transformer(2, 0), sphere(9, 2, 3))])
def test_the_check_on_the_device_is_float64(net, x):
    est = rc.estimate(net, x, draws=5)
    values = Evaluator(net.problem(x), on_device=True)(est.record.draws.weights, est.record.job.signs(np.arange(5)))
    np.testing.assert_allclose(values, est.values, rtol=1e-13)
    assert not jax.config.jax_enable_x64


def test_the_compilation_cache_must_be_private(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    use_compilation_cache()
    assert os.environ.pop("JAX_COMPILATION_CACHE_DIR") == str(tmp_path / "radcomp")
    (tmp_path / "radcomp").chmod(0o777)
    use_compilation_cache()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


def launch(*commands, devices):
    """Run the commands at once, and give what each printed."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "radcomp", *command], env=environment, stdout=subprocess.PIPE, text=True
        )
        for command in commands
    ]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


def test_several_devices(cli):
    (output,) = launch(COMMAND.split(), devices=3)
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
