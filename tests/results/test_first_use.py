"""What a new user meets: the wrong call, noise in the estimate, uneven columns, two models, and one picture."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import radcomp as rc

X = rc.synthetic("spherical", 64, 30)


def test_a_trained_module_in_place_of_a_class_is_told_the_calls_that_work():
    nn = pytest.importorskip("torch").nn
    net, balls = nn.Sequential(nn.Linear(30, 2), nn.ReLU(), nn.Linear(2, 1)), {"*": rc.Frobenius(1.0)}
    for call in (lambda: rc.estimate(net, X), lambda: rc.sweep(net, X, {"n": [8]}), lambda: rc.upper_bounds(net, X)):
        with pytest.raises(rc.InputError, match=r"rc\.smallest_class\(net\).*rc\.Model\.from_torch\(net"):
            call()
    for call in (lambda: rc.Model(net, balls), lambda: rc.Model(net), lambda: rc.Model(net, constraints=balls)):
        with pytest.raises(rc.InputError, match=r"rc\.Model\.from_torch\(module, constraints\)"):
            call()


def test_so_are_other_models():
    from sklearn.linear_model import Ridge

    for model, call in ((Ridge(), "Learner"), ({"0.weight": np.eye(2)}, "smallest_class"), (np.dot, "Model")):
        with pytest.raises(rc.InputError, match=rf"give rc\.{call}\("):
            rc.estimate(model, X)
    with pytest.raises(rc.InputError, match="needs the parameters too"):
        rc.Model(np.dot, {"*": rc.Frobenius(1.0)})


def test_an_estimate_above_the_upper_end_is_explained():
    runs = [rc.estimate(rc.Linear(), X, draws=8, seed=seed) for seed in range(6)]
    above = [est.estimate > est.upper for est in runs]
    assert 0 < sum(above) < 6
    assert ["above the upper end" in str(est) for est in runs] == above


@pytest.mark.parametrize(("large", "is_noted"), [([], False), ([4], True), ([3, 23], True), (range(9), False)])
def test_a_few_columns_that_dwarf_the_rest_are_named(large, is_noted, tmp_path):
    x = X * np.where(np.isin(np.arange(30), large), 100, 1)
    share = (x[:, list(large)] ** 2).sum() / (x**2).sum()
    text = " ".join(str(rc.estimate(rc.Linear(), x, draws=2)).split())
    assert (f"{share:.1%} of ‖X‖² is in {len(large)} of the 30 columns, x[:, {large}]" in text) == is_noted
    assert "‖X‖²" not in str(rc.estimate(rc.Stumps(), x, draws=2))
    np.savetxt(tmp_path / "x.csv", x, delimiter=",", header=",".join(f"c{j}" for j in range(30)), comments="")
    named = [list(notice.columns) for notice in rc.read(tmp_path / "x.csv").notices if notice.kind == "dominant"]
    assert named == [[f"c{j}" for j in large]] * is_noted


def test_two_classes_are_ranked_with_limits(tmp_path):
    small, near, large = (rc.estimate(rc.Linear(bound), X, draws=64) for bound in (1.0, 1.02, 3.0))
    small.save(tmp_path / "small.npz", data=False)
    for kept in (small, tmp_path / "small.npz"):
        outcome = rc.compare(kept, large)
        found = outcome.difference
        assert (found.larger, found.confidence) == ("new", pytest.approx(0.9))
        assert (found.lower, found.upper) == (large.lower - small.upper, large.upper - small.lower)
        assert "The new result has the larger complexity, and its estimate is 3 times" in str(outcome)
        assert "fails" not in str(outcome)
    assert rc.compare(large, small).difference.larger == "kept"
    assert rc.compare(small, near).difference.larger is None
    assert "brackets overlap" in str(rc.compare(small, near))
    assert rc.compare(small, small).difference is None


def test_a_result_draws_each_listed_bound_with_its_verdict():
    est = rc.estimate(rc.Linear(), X, draws=32, bounds={"$low": lambda *_: 0.01, "high": lambda *_: 9.0})
    ax = est.plot(ax=Figure().add_subplot())
    marks = {line.get_xdata()[0]: (line.get_marker(), line.get_markerfacecolor()) for line in ax.lines[1:]}
    assert marks.keys() == {est.estimate, *(bound.value for bound in est.bounds)}
    assert (marks[0.01][0], marks[9.0][1]) == ("X", "white")
    assert list(ax.lines[0].get_xdata()) == [est.lower, est.upper]
    assert ax.get_xscale() == "log"
    rc.estimate(rc.Linear(0.0), X, draws=2).plot(ax=Figure().add_subplot()).figure.draw_without_rendering()


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_the_command_replaces_only_its_own_figure(suffix, tmp_path, cli):
    path = tmp_path / f"result.{suffix}"
    for _ in range(2):
        assert cli("estimate digits --class linear --rows 20 --draws 2 --plot", path).code == 0
    assert suffix.upper().encode() in path.read_bytes()[:300].upper()
    path.write_text("mine")
    assert "no figure of radcomp's" in cli("estimate digits --class linear --plot", path).err
    assert path.read_text() == "mine"
    assert ".png, .svg or .pdf" in cli("estimate digits --plot", tmp_path / "result.csv").err


def test_short_help_has_an_example_and_only_the_common_flags(cli):
    short, whole = (cli("estimate", flag).out for flag in ("-h", "--help"))
    assert "radcomp estimate digits" in short
    assert short.count("\n  --") <= 13 < whole.count("\n  --")


def test_a_level_sweep_over_depth_says_why():
    frame = rc.sweep(rc.FNN((2,)), np.arange(6.0)[:, None], {"depth": [1, 2]})
    assert frame["estimate"][0] == pytest.approx(frame["estimate"][1])
    assert any("every depth gives the same value" in note for note in frame.attrs["notes"])
