"""Tables, small figures, and conjectures as papers state them."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pytest

import radcomp as rc
from radcomp.plots import text


@pytest.fixture(scope="module")
def frame():
    return rc.sweep(
        rc.Projection(rc.Linear(), 1), np.eye(4), {"c": [1, 4, 16]}, bounds={"my_$x$ & y": lambda cls, x: 9}
    )


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


def test_tables(frame):
    latex, markdown = (rc.sweep_table(frame, form) for form in ("latex", "markdown"))
    assert r"4 & 0.500 & " in latex
    assert r"0.250$^\dagger$" in latex
    assert r"my\_\$x\$ \& y" in latex
    assert "9.00‡" in markdown
    assert len(markdown.splitlines()) == 7


def test_the_ratio_plot(frame):
    lines = {line.get_gid(): line.get_ydata() for line in rc.plot.ratio(frame).lines}
    assert lines["bound:zhang2025/equation-7"] == pytest.approx([1, 0.5, 0.25])


def test_a_bound_under_the_estimate_stays_visible(frame):
    widths = {line.get_gid(): line.get_linewidth() for line in rc.plot.sweep(frame).lines}
    assert widths["bound:radcomp/separate-targets"] > widths["estimate"]


@pytest.mark.parametrize("plot", ["sweep", "ratio", "tightness", "draws", "running", "witness"])
def test_figures_hold_at_the_width_of_a_column(plot, frame):
    given = rc.estimate(rc.Linear(), rc.synthetic("spherical", 30, 2), draws=32)
    if plot == "tightness":
        given = rc.sweep(rc.Linear(), "spherical", {"n": [16, 64], "d": [2, 8]}, draws=8)
    figure, ax = plt.subplots(figsize=(3.25, 2.4))
    getattr(rc.plot, plot)(frame if plot in ("sweep", "ratio") else given, ax=ax)
    figure.canvas.draw()
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0, 3.25 - box.x1, 2.4 - box.y1) > -0.01
    assert ax.bbox.height / figure.dpi > 0.8


def test_labels_are_typeset_only_on_request(frame):
    def labels(**options):
        ax = rc.plot.sweep(frame, **options)
        return ax.get_xlabel(), " ".join(label.get_text() for label in ax.get_legend().get_texts())

    assert labels()[0] == "c"
    assert r"my_\$x\$" in labels()[1]
    assert labels(math=True)[0] == "$c$"
    assert "my_$x$" in labels(math=True)[1]


def test_letters_use_a_font_that_has_them_or_warn_once(frame):
    """Matplotlib's own STIX fonts have circled letters, and few machines have a font for cuneiform."""
    ax = rc.plot.sweep(frame.rename(columns={"c": "ⓐ"}), over="ⓐ")
    ax.figure.canvas.draw()  # a missing glyph would warn
    assert len(ax.xaxis.label.get_fontfamily()) == 2
    text._warn_of_missing_letters.cache_clear()
    with pytest.warns(UserWarning, match="No installed font") as caught:
        rc.plot.sweep(frame.rename(columns={"c": "𒀀𒀁"}), over="𒀀𒀁").figure.canvas.draw()
    assert len(caught) == 1


def without_the_log(cls, x):
    return 2 * np.abs(x).max() / math.sqrt(len(x))


def l1():
    return rc.Linear(p=1)


def test_a_default_range_is_widened_while_the_ratio_rises():
    assert not rc.falsify(without_the_log, l1, {"d": (1, 8)}, domain="cube").refuted
    finding = rc.falsify(without_the_log, l1, {}, domain="cube")
    assert finding.refuted
    assert 8 < finding.settings["d"] <= finding.ranges["d"][1]
    assert np.abs(finding.estimate.x).max() == 1


def test_not_refuted_states_its_ranges_and_shows_the_claim_as_the_users(tmp_path):
    claim = rc.Claim(lambda cls, x: 0.5, "M/2", "our draft")
    finding = rc.falsify(
        claim, lambda labels: rc.HammingLoss(rc.Linear(0.5), labels), {"n": (2, 4), "d": [2]}, trials=4
    )
    assert "n from 2 to 4; d = 2; radius = 1; labels = alternating or random or equal" in " ".join(str(finding).split())
    assert "your claim: M/2 (our draft)" in str(finding)
    est = rc.estimate(rc.Linear(), np.eye(30), bounds={"mine": rc.Claim(lambda cls, x: 0.0, "0", "a guess")}, draws=8)
    est.save(tmp_path / "r.npz")
    assert "mine is your own claim: 0 (a guess)." in str(rc.load(tmp_path / "r.npz"))
    assert est.upper > 0.18


def test_the_worst_case_in_a_cube():
    assert rc.worst_case(rc.Linear(), 2, 2, domain="cube").estimate == pytest.approx(1, rel=1e-3)
