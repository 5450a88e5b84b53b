"""Runs that are interrupted, killed, or short of disk or memory."""

import contextlib
import errno
import os
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from reference import alter, sphere

import radcomp as rc
from radcomp.runs.worker import Worker
from radcomp.search.device.lanes import Loop
from radcomp.storage.archive import sole_writer

NET, X, OPTIONS = rc.FNN((4,)), sphere(150, 5), {"draws": 80, "chunk": 16}
COMMAND = "estimate digits --class linear --draws 80 --chunk 16 --out"


@pytest.fixture
def solved(monkeypatch):
    """The first draw of each chunk that gets solved."""
    firsts, solve = [], Worker.solve
    monkeypatch.setattr(Worker, "solve", lambda self, numbers: firsts.append(numbers[0]) or solve(self, numbers))
    return firsts


def interrupt(done, _):
    if done == 32:
        raise KeyboardInterrupt


@pytest.mark.parametrize("lose_chunks", [False, True])
def test_ctrl_c_leaves_a_valid_result_that_resumes(tmp_path, solved, lose_chunks):
    out = tmp_path / "result"
    with pytest.raises(KeyboardInterrupt):
        rc.estimate(NET, X, out=out, progress=interrupt, **OPTIONS)
    assert rc.verify(out)
    assert rc.load(out).draws == 32
    for path in (tmp_path / "result.parts").iterdir() if lose_chunks else ():
        path.unlink()
    resumed = rc.estimate(NET, X, out=out, **OPTIONS)
    assert solved == [0, 16, 32, 48, 64]
    np.testing.assert_array_equal(rc.load(out).values, rc.estimate(NET, X, **OPTIONS).values)
    assert repr(resumed) == repr(rc.estimate(NET, X, **OPTIONS))
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_kill_9_loses_at_most_one_chunk(tmp_path, cli, solved):
    code = """
import os, signal, radcomp.cli, radcomp.runs.worker as worker
solve = worker.Worker.solve
worker.Worker.solve = lambda self, k: os.kill(os.getpid(), signal.SIGKILL) if k[0] == 48 else solve(self, k)
radcomp.cli.main()"""
    out = tmp_path / "result"
    assert (
        subprocess.run([sys.executable, "-c", code, *COMMAND.split(), out], check=False).returncode == -signal.SIGKILL
    )
    for other in ("--seed 1", "--rows 100", "--bound 2", "--draws 64"):
        assert "not from this data and these settings" in cli(COMMAND, out, other).err
    assert "Resuming after 48 draws" in cli(COMMAND, out, "--force").err
    assert solved == [48, 64]
    np.testing.assert_array_equal(rc.load(out).values, rc.estimate(rc.Linear(), rc.digits()[0], **OPTIONS).values)
    before = out.read_bytes()
    assert "already holds" in cli(COMMAND, out).err
    assert out.read_bytes() == before


def test_a_full_disk_stops_the_run_and_loses_one_chunk(tmp_path, cli, solved, monkeypatch):
    def fsync(_):
        if len(solved) == 3:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    run = cli(COMMAND, tmp_path / "result")
    assert run.code == 2
    assert "No space left" in run.err
    assert cli(COMMAND, tmp_path / "result").code == 0
    assert solved == [0, 16, 32, 32, 48, 64]
    assert rc.verify(tmp_path / "result")


@pytest.mark.parametrize("room", [8, 0])
def test_running_out_of_device_memory_halves_the_chunk(monkeypatch, room):
    whole, start, widths = rc.estimate(NET, X, draws=20), Loop.__init__, []

    def cramped(self, *arguments, **keywords):
        start(self, *arguments, **keywords)
        program = self.program

        def limited(data, signs, *rest):
            widths.append(signs.shape[1])
            if signs.shape[1] > room:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            return program(data, signs, *rest)

        self.program = limited

    monkeypatch.setattr(Loop, "__init__", cramped)
    if room:
        np.testing.assert_allclose(rc.estimate(NET, X, draws=20).values, whole.values, rtol=1e-3)
        assert {16, 8} <= set(widths)
    else:
        with pytest.raises(rc.InputError, match="one draw at a time"):
            rc.estimate(NET, X, draws=20)


def test_part_of_an_enumeration_is_kept_but_is_no_result(tmp_path, solved):
    arguments, options = (rc.Linear(), np.ones((6, 1))), {"chunk": 16, "out": tmp_path / "result"}
    with pytest.raises(KeyboardInterrupt):
        rc.estimate(*arguments, progress=interrupt, **options)
    assert not (tmp_path / "result").exists()
    assert rc.estimate(*arguments, **options).mean == pytest.approx(20 / 64)
    assert solved == [0, 16, 32, 48]


def test_chunks_of_two_runs_never_mix_and_a_damaged_one_is_solved_again(tmp_path, cli, solved, monkeypatch):
    out, parts, solve = tmp_path / "result", tmp_path / "result.parts", Worker.solve

    def crash(first, flags):
        with monkeypatch.context() as patch:
            patch.setattr(Worker, "solve", lambda self, k: 1 / 0 if k[0] == first else solve(self, k))
            with pytest.raises(ZeroDivisionError):
                cli(COMMAND, out, flags)

    expected = cli(COMMAND, out, "--json").json["values"]
    crash(64, "--bound 100 --force")
    assert "already holds" in cli(COMMAND, out, "--hash-only").err
    assert len(list(parts.iterdir())) == 4  # the other run's work is still there
    assert "hash" in cli("verify", out).err
    crash(48, "--force")
    (parts / "32.npz").write_bytes(b"PK")
    solved.clear()
    assert cli(COMMAND, out, "--force --json").json["values"] == expected
    assert solved == [32, 48, 64]


def interrupted(out, net, x=X, **options):
    """The folder of chunks that a run leaves when it is stopped after two."""
    with pytest.raises(KeyboardInterrupt):
        rc.estimate(net, x, out=out, progress=interrupt, **OPTIONS | options)
    out.unlink()
    return out.with_name(f"{out.name}.parts")


def linear_model(factor):
    return rc.Model(lambda w, x: factor * x @ w, np.ones(5), {"*": rc.Frobenius(1)})


@pytest.mark.parametrize("named", [True, False], ids=["named", "as in 0.1.0"])
@pytest.mark.parametrize(
    ("net", "other", "options"),
    [
        (rc.Linear(5.0), rc.Linear(), {}),
        (rc.Linear(), rc.Linear(), {"seed": 1}),
        (rc.Linear(), rc.Linear(), {"x": X[::-1]}),
        (linear_model(1), linear_model(2), {}),
    ],
)
def test_a_chunk_of_another_run_is_solved_again(tmp_path, solved, net, other, options, named):
    own, foreign = interrupted(tmp_path / "own", net), interrupted(tmp_path / "foreign", other, **options)
    (foreign / "16.npz").replace(own / "16.npz")
    if not named:
        alter(own / "16.npz", lambda header, _: header.pop("run"))
    solved.clear()
    resumed = rc.estimate(net, X, out=tmp_path / "own", **OPTIONS)
    assert solved == [16, 32, 48, 64]
    np.testing.assert_array_equal(resumed.values, rc.estimate(net, X, **OPTIONS).values)


def test_a_chunk_in_the_wrong_place_is_solved_again(tmp_path, solved):
    parts = interrupted(tmp_path / "result", rc.Linear())
    (parts / "32.npz").write_bytes((parts / "16.npz").read_bytes())
    rc.estimate(rc.Linear(), X, out=tmp_path / "result", **OPTIONS)
    assert solved == [0, 16, 32, 48, 64]


@pytest.mark.parametrize(
    "run",
    [
        lambda out, **more: rc.estimate(rc.Linear(), X, out=out, **OPTIONS, **more).mean,
        lambda out, **more: rc.sweep(rc.Linear(), X, {"n": [50]}, out=out, **more)["mean"][0],
    ],
    ids=["estimate", "sweep"],
)
def test_a_second_writer_is_refused(tmp_path, run):
    def second(*_):
        with pytest.raises(rc.InputError, match="another run is writing"):
            run(tmp_path / "result")

    assert run(tmp_path / "result", progress=second) == run(tmp_path / "result") == run(None)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(tmp_path, monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    (tmp_path / ".result.lock").touch()  # from a run that was killed
    est = rc.estimate(rc.Linear(), X, out=tmp_path / "result", **OPTIONS)
    assert rc.load(tmp_path / "result").mean == est.mean
    assert list(tmp_path.iterdir()) == [tmp_path / "result"]


def test_a_lock_on_a_removed_file_admits_no_second_writer(tmp_path, monkeypatch):
    """Between one run's opening of the lock and its locking, the holder ends and a third run starts."""
    fcntl, path = pytest.importorskip("fcntl"), tmp_path / "result"
    with contextlib.ExitStack() as holder:
        holder.enter_context(sole_writer(path))

        def late(*arguments):
            monkeypatch.undo()
            holder.close()
            holder.enter_context(sole_writer(path))
            fcntl.flock(*arguments)

        monkeypatch.setattr(fcntl, "flock", late)
        for _ in range(2):  # the run that was refused must leave the third one's lock in place
            with pytest.raises(rc.InputError, match="another run is writing"), sole_writer(path):
                pass
