"""Files that release 0.1.0 wrote go on working, also once the format has grown and the mathematics has improved."""

import shutil
from dataclasses import fields, replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference import alter, sphere

import radcomp as rc
from radcomp.bounds import rules
from radcomp.plot.style import blank
from radcomp.runs import limits
from radcomp.runs.job import Job
from radcomp.runs.record import PER_DRAW
from radcomp.runs.worker import Worker
from radcomp.storage import schema

RELEASED = Path(__file__).parents[1] / "files" / "0.1.0"
X = sphere(12, 3)
MODELS = {"model.npz": rc.Model(lambda w, x: x @ w, np.ones(3), {"*": rc.L1(2.0)})}
MODELS["model-fixed.npz"] = rc.Model(
    lambda p, x: jnp.tanh(x @ p["w"] + p["b"]),
    {"w": np.ones(3), "b": np.array([0.5])},
    {"w": rc.Frobenius(), "b": rc.Fixed()},
)
SOUND = sorted(path for path in RELEASED.glob("*.npz") if not path.name.startswith("unsound"))
each_file = pytest.mark.parametrize("path", SOUND, ids=lambda path: path.stem)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "copy")


def scale_the_bounds(monkeypatch, factor):
    def scaled(rule):
        return lambda *arguments: (replace(b, value=factor * b.value) for b in rule(*arguments))

    monkeypatch.setattr(rules, "_RULES", [(kind, gaussian, scaled(rule)) for kind, gaussian, rule in rules._RULES])


@each_file
def test_a_file_opens_whole_verifies_and_extends(path):
    model = MODELS.get(path.name)
    est = rc.load(path, model=model)
    with np.load(path) as stored:
        np.testing.assert_array_equal(est.values, stored["values"])
    assert rc.verify(path, model=model).differences == ()
    if not est.exhaustive:
        np.testing.assert_array_equal(est.extend(2).values[:-2], est.values)


@each_file
def test_a_file_verifies_after_its_bounds_and_its_lower_limit_improve(path, monkeypatch):
    scale_the_bounds(monkeypatch, 0.99)
    monkeypatch.setitem(limits.LOWER_METHODS, "better", lambda record: 1.01 * limits.LOWER_METHODS["betting-1"](record))
    monkeypatch.setattr(limits, "LOWER_METHOD", "better")
    assert rc.verify(path, model=MODELS.get(path.name)).differences == ()


def test_a_bound_below_todays_value_fails(monkeypatch):
    assert {text.split(":")[0] for text in rc.verify(RELEASED / "unsound-ranking.npz").differences} == {
        "bound radcomp/loss-contraction",
        "upper",
        "bracket",
    }
    scale_the_bounds(monkeypatch, 1.01)
    assert "bound kernel/trace" in rc.verify(RELEASED / "kernel.npz").differences[0]


def test_a_proof_may_be_gained_but_not_claimed(copy):
    def mark(proved):
        alter(copy / "projection-claim.npz", lambda header, _: [b.update(proved=proved) for b in header["bounds"]])
        return rc.verify(copy / "projection-claim.npz").differences

    assert mark(False) == ()
    assert mark(True)[0].startswith("proved for mine")


def test_the_schema_has_every_setting_and_per_draw_array():
    assert set(schema.PER_DRAW) == {*PER_DRAW, "exact"}
    stored_apart = {"function_class", "x", "given", "claims", "labels", "checking", "time_budget", "stored_bounds"}
    assert set(schema.SETTINGS) == {each.name for each in fields(Job)} - stored_apart - {"reading", "distribution"}


def test_entries_with_a_default_may_be_missing_and_unknown_ones_are_ignored(copy):
    def change(header, arrays):
        del header["settings"]["effort"], header["claims"], arrays["symptoms"]
        header["settings"]["later"], arrays["later"] = 1, np.ones(3)

    alter(copy / "kernel.npz", change)
    assert rc.verify(copy / "kernel.npz")
    assert repr(rc.load(copy / "kernel.npz")) == repr(rc.load(RELEASED / "kernel.npz"))


@pytest.mark.parametrize(
    "change",
    [lambda header, _: header["class"]["settings"].update(later=1), lambda header, _: header.update(lower_method="x")],
)
def test_what_only_a_later_release_can_check_asks_for_an_upgrade(copy, change):
    alter(copy / "kernel.npz", change)
    with pytest.raises(rc.InputError, match="upgrade radcomp"):
        rc.verify(copy / "kernel.npz")


@pytest.mark.parametrize("lost", [None, "unfinished.npz", "unfinished.npz.parts/0.npz"])
def test_an_unfinished_run_resumes(copy, monkeypatch, lost):
    solved, solve = [], Worker.solve
    monkeypatch.setattr(Worker, "solve", lambda self, numbers: solved.extend(numbers) or solve(self, numbers))
    if lost:
        (copy / lost).unlink()
    est = rc.estimate(rc.Linear(), X, draws=64, out=copy / "unfinished.npz")
    assert solved == list(range(32, 64))
    np.testing.assert_allclose(est.values, [np.linalg.norm(est.signs(i) @ X) / 12 for i in range(64)])


def test_a_sweep_folder_resumes_and_its_table_plots(copy, monkeypatch):
    old = pd.read_csv(copy / "sweep" / "sweep.csv")
    assert rc.plot.sweep(old, ax=blank()).get_xlabel() == "n"
    monkeypatch.delattr(Worker, "solve")
    loss = rc.HammingLoss(rc.Linear(0.1), np.arange(12) % 2)
    frame = rc.sweep(loss, X, {"n": [8, 12]}, draws=16, out=copy / "sweep")
    pd.testing.assert_frame_equal(frame[old.columns], old)
    assert (frame["lower"] < frame["estimate"]).all()
