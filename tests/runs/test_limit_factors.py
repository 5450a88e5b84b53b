"""Each term of a confidence limit and each share of δ, against the manual's formulas written out again."""

from dataclasses import replace
from math import log, sqrt
from types import SimpleNamespace

import numpy as np
import pytest
from reference import all_signs, best_neuron_in_the_plane
from scipy.optimize import brentq

import radcomp as rc
from radcomp.bounds import Bound, Bounds, Sample, boxes, networks, tails
from radcomp.bounds.simulation import Simulation, Source
from radcomp.runs import driver, limits
from radcomp.runs.job import Job
from radcomp.runs.record import Draws, Record
from radcomp.stats import intervals, signs

X = np.array([[1.0, 0], [0, 2], [1, 1], [-1, 1]])
VALUES = np.array([20, 30, 25, 35, 45, 20, 30, 35.0])
"""Their mean is 30."""
NET = rc.FNN((3,), 2.0, 5.0)


def record(net=NET, x=X, values=VALUES, baseline=0.0, gap=0.0, fixed=True, **settings):
    count = len(values)
    checks, baselines = np.full((count, 2), np.nan), np.zeros(count) + baseline
    draws = Draws(np.array(values), baselines, values + gap, np.zeros(count), checks, checks[:, 0], {}, "")
    return Record(Job(net, x, **{"confidence": 0.9} | settings), draws, fixed)


def betting(values, delta):
    def wealth(mean):
        return np.mean([np.prod(1 - t + t * values / mean) for t in 0.5 ** np.arange(6)])

    return brentq(lambda mean: wealth(mean) - 1 / delta, 0.1 * values.mean(), values.mean(), xtol=1e-14)


def close(expected):
    return pytest.approx(expected, rel=1e-9)


def test_the_control_variate_takes_a_fifth_of_delta_and_fresh_signs():
    run = record()
    own, fresh = run.job.signs(np.arange(8)), signs.rademacher(0, np.arange(128), (4,), stream=signs.Stream.CONTROL)
    own, fresh = (2 * 5 * np.linalg.norm(each @ X, axis=1) / (2 * 4) for each in (own, fresh))
    assert limits.lower(run) == close(betting(VALUES - own, 0.08) + betting(fresh, 0.02))
    for plain in (record(gaussian=True), record(replace(NET, activation="tanh")), record(rc.Linear())):
        assert limits.lower(plain) == close(betting(VALUES, 0.1))


def test_rounding_in_the_fixed_member_is_no_complexity():
    baselines = np.array([-2e12, *[0] * 7])
    run = record(rc.Finite(), values=VALUES + baselines, baseline=baselines)
    assert limits.lower(run) == close(betting(VALUES - 2, 0.1))
    assert limits.lower(record(rc.Finite(), X[:3], baseline=baselines, source="enumerated")) == close(28)


def test_the_limit_from_ceilings():
    """The class has |f(xᵢ)| ≤ 5‖xᵢ‖, so √Σbᵢ²/N = 15/4."""
    fixed, open_ended = (record(rc.Linear(5), baseline=3.0, gap=2.0, fixed=flag) for flag in (True, False))
    running = (log(10) + 8 * log(10) / 16) / (8 * sqrt(2 * log(10) / 16))  # with the stake for 16 draws
    for name, method in limits.UPPER_METHODS.items():
        assert method(fixed) == close(29 + 15 / 4 * sqrt(2 * log(10) / 8))
        margin = running if name >= "simulation-2" else sqrt(2 * log(10 * 8 * 9) / 8)
        assert method(open_ended) == close(29 + 15 / 4 * margin)
        assert method(record(x=X[:3], gap=2.0, source="enumerated")) == 32


def test_the_absolute_value_of_a_class_that_is_not_symmetric():
    run = record(rc.Finite(), np.array([[-2.0, -1], [3, 4]]), absolute=True)  # |f| ≤ |f₀| + |f − f₀| = (3, 4)
    assert limits.built_in_bounds(run.job) == ()
    assert limits.upper_end(run, Bounds()) == close(30 + 5 / 2 * sqrt(2 * log(10) / 8))


def test_rtol_is_a_share_of_the_estimate():
    gap = 1 - betting(VALUES, 0.1) / 30
    assert [limits.meets_rtol(record(rc.Linear(), rtol=share * gap)) for share in (0.99, 1.01)] == [False, True]


def test_a_run_under_rtol_goes_on_until_it_is_met_and_is_never_fixed():
    run = driver.run(Job(rc.Linear(), X, rtol=1e-3), 70)
    assert (len(run.draws), run.fixed) == (70, False)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (record(source="enumerated"), "needs 16 sign vectors"),
        (record(source="given", given=np.ones((7, 4))), "signs for only 7"),
        (record(rtol=0.1), "fixed in advance"),
        (record(values=VALUES - np.inf), "not finite"),
        (record(gap=-1e-9), "above their ceilings"),
    ],
)
def test_a_record_that_no_run_could_have_made(run, message):
    with pytest.raises(rc.InputError, match=message):
        run.check()


def test_the_limits_on_tail_means(monkeypatch):
    """The pilot's median is 0.3, and its mean excesses over 0 and over that are 0.3 and 0.05."""
    monkeypatch.setattr(tails, "stake_for", lambda *_: 0.5)
    values = np.array([0.2, 0.4, 0.1, 0.5, 0.3, 1.7])

    def limit(excess, guess, room):
        return excess.mean() + room * ((log(2) - 0.5) * (((excess - guess) / room) ** 2).sum() + 3) / 2 + 2.0**-20

    expected = limit(np.array([0.1, 0.5, 0.3, 1]), 0.3, 0.7), 0.3 + 2 * limit(np.array([0, 0.2, 0, 0.7]), 0.05, 0.65)
    assert tails._limits(values[:, None], 2, 2, 3.0) == close(expected)


@pytest.mark.parametrize("sup_norm", [False, True])
def test_simulated_suprema(sup_norm):
    """Under the sup norm, the half has the weights whose entries sum to at least 0."""
    source = Source.of(X + sup_norm, 1, False, 0)
    sums = source.noise(np.arange(64), fresh=True) @ source.rows[:, :2]
    whole, halves = tails._suprema(source, 64, None if sup_norm else (0.0, 1.0))
    assert whole[:, 0] == close(np.linalg.norm(sums, np.inf if sup_norm else 2, axis=1))
    if sup_norm:
        for half, side in zip(halves.T, (sums, -sums), strict=True):
            assert half == close((np.maximum(side.max(1), 0) + whole[:, 0]) / 2)
    else:
        assert halves[:, 1] == close(np.abs(sums[:, 0]))


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("power", [1, 2])
def test_simulated_tables_share_a_tenth_of_delta(power, gaussian, monkeypatch):
    """With plain means in place of the limits, the first entry is the mean or the root mean square itself."""
    levels = []

    def means(values, pilot, count, level):
        levels.append(level)
        return np.full(count, values.mean() / 4**power)

    monkeypatch.setattr(tails, "_limits", means)
    table = tails.linear_tails(Sample(2, X, 1, gaussian, Simulation(0, 0.05, 8, True)), 3, power)
    assert levels == close([log(2 * 3 / 0.005)] * 2)
    noise = np.random.default_rng(0).normal(size=(10**5, 4)) if gaussian else all_signs(4)
    truth = np.mean(np.linalg.norm(noise @ X, axis=1) ** power) ** (1 / power)
    assert 4 * table.whole[0] == pytest.approx(truth, rel=0.015)


def test_gaussian_noise_on_copies_is_the_run_s_own_times_their_root():
    noise = Source.of(X, 9, True, 0).noise(np.arange(3), fresh=False)
    assert noise == close(3 * Job(NET, X, gaussian=True).signs(np.arange(3)))


@pytest.mark.parametrize("fixed", [True, False])
def test_branch_and_bound_takes_half_of_delta(fixed, monkeypatch):
    """The stake is chosen for the number of draws only if that was fixed beforehand."""
    calls = []
    monkeypatch.setattr(boxes, "stake_for", lambda *arguments: calls.append(arguments) or 0.5)
    monkeypatch.setattr(boxes, "mean_limit", lambda *arguments: calls.append(arguments) or 0.25)
    monkeypatch.setattr(networks, "through_layers", lambda *_: np.inf)
    bound, *_ = networks.own(NET, Sample(2, X, simulation=Simulation(0, 0.05, 32, fixed)))
    (_, _, planned, _), (ceilings, guess, room, _, level) = calls
    assert (planned, level) == (32 if fixed else 256, close(log(40)))
    cap = tails.closed_tails(Sample(2, X), 22)
    assert 2 * (guess + room) == close((cap.whole[20] + cap.half[21]) / 2)
    assert bound.value == close(10 * 2 * (0.25 + (guess + room) / 2**20) / 4)
    exact = 4 * best_neuron_in_the_plane(X, Job(NET, X).signs(np.arange(32)))
    assert (exact <= 2 * ceilings).all()
    assert (2 * ceilings <= exact + 0.015 * 3 + 1e-6).all()


def test_halved_boxes_cover_the_box():
    halves = boxes.Boxes(np.zeros(1, int), np.array([[1.0, 0.5, 0]]), np.array([[0, 0.5, 0.25]])).halved()
    assert halves.centres.tolist() == [[1, 0.25, 0], [1, 0.75, 0]]
    assert halves.widths.tolist() == [[0, 0.25, 0.25]] * 2


def test_a_chord_lies_above_the_absolute_value():
    """On v₂ from −1/2 to 3/2, the chord of |v₂| is v₂/2 + 3/4."""
    box = boxes.Boxes(np.zeros(1, int), np.array([[1.0, 0.5]]), np.array([[0.0, 1]]))
    assert boxes._chords(np.array([[0.0, 1]]), np.array([[-2.0]]), box).tolist() == [[0, -1, -1, -1.5, 1.5]]


@pytest.mark.parametrize("slack", [1e-3, 0.1])
def test_no_box_is_closed_while_it_may_hold_a_better_neuron(slack):
    for seed in range(6):
        x, noise = 5 * np.random.default_rng(seed).normal(size=(7, 2)), all_signs(7)[:64].astype(float)
        assert (boxes.ceilings(x, noise, slack, 1e6) >= 7 * best_neuron_in_the_plane(x, noise)).all()


def test_ceilings_pay_for_the_directions_that_are_cut():
    """On orthogonal rows, the best neuron takes all those of one sign."""
    source = Source.of(np.eye(12), 1, False, 0)
    plus = (source.noise(np.arange(16), fresh=False) > 0).sum(1)
    assert (boxes._ceilings_of(source, 2, 16) >= np.sqrt(np.maximum(plus, 12 - plus))).all()


@pytest.mark.parametrize("gaussian", [False, True])
def test_both_simulations_see_the_copies_the_noise_and_the_cap(gaussian, monkeypatch):
    """A draw with no ceiling counts as the cap, which is from entry 20 of the closed tables."""
    sources, sample = [], Sample(1, X * [1, 0.01], 3, gaussian, Simulation(0, 0.05, 32, True))
    whole, half = tails.closed_tails(sample, 22)
    monkeypatch.setattr(boxes, "_ceilings_of", lambda source, *_: sources.append(source) or np.full(32, np.inf))
    monkeypatch.setattr(boxes, "mean_limit", lambda values, *_: values.mean())
    assert boxes.one_layer_limit(sample) == close((whole[20] + half[21]) / 2 * (1 + 2**-20))
    monkeypatch.setattr(tails, "_suprema", lambda source, *_: sources.append(source) or (np.ones(1), np.ones(1)))
    monkeypatch.setattr(tails, "_limits", lambda *_: np.array([0.01]))
    assert tails.linear_tails(sample, 1, 1).whole == pytest.approx([0.01 * whole[20]], rel=1e-3)
    assert [(source.copies, source.gaussian) for source in sources] == [(3, gaussian)] * 2


def test_rounded_rows_are_paid_for_in_the_cap_and_in_each_entry(monkeypatch):
    """Rows of 1.2 that become 1, taken 4 times, lose a matrix of norm 0.2·√(4·25) = 2."""
    sample = Sample(1.2, np.full((25, 1), 1.2), 4, False, Simulation(0, 0.05, 32, True))
    monkeypatch.setattr(tails, "on_a_grid", lambda rows, _: rows / 1.2)
    monkeypatch.setattr(tails, "_limits", lambda *_: np.array([1e-3, 2e-3]))
    cap = tails.closed_tails(sample, 21).whole[20] + 1024 * 2
    assert tails.linear_tails(sample, 2, 1).whole == close([1e-3 * cap + 2, 2e-3 * cap + 2 * sqrt(2)])


@pytest.mark.parametrize("copies", [1, 8])
def test_sums_on_the_grid_are_exact_in_float32_even_at_their_largest(copies):
    rows = np.random.default_rng(0).random((1024, 40)) * np.geomspace(1e-40, 1, 40)
    rounded = tails.on_a_grid(rows, copies)
    sums = np.cumsum(np.repeat(rounded, copies, 0), 0)
    assert sums.dtype == np.float32
    np.testing.assert_array_equal(sums, np.cumsum(np.repeat(rounded, copies, 0), 0, np.float64))
    assert np.linalg.norm(rounded - rows) < 1e-3 * np.linalg.norm(rows)


def test_the_noise_on_copies_is_a_sum_and_fresh_noise_is_not_the_run_s():
    for gaussian in (False, True):
        own, fresh = (Source.of(X, 9, gaussian, 0).noise(np.arange(500), fresh=flag) for flag in (False, True))
        assert np.cov(own.ravel(), fresh.ravel()) == pytest.approx(9 * np.eye(2), abs=1)


def test_where_nothing_is_simulated_there_is_no_limit(monkeypatch):
    def sample(draws):
        return Sample(2, X, simulation=Simulation(0, 0.05, draws, True))

    assert boxes.one_layer_limit(sample(31)) == np.inf
    monkeypatch.setattr(boxes, "WORK", 1)
    assert boxes.one_layer_limit(sample(32)) == np.inf
    monkeypatch.setattr(rc.bounds, "LARGEST_SIMULATED", 1)
    assert rc.bounds.simulated_limit(NET, Sample(2, X), sample(32).simulation) == np.inf


@pytest.mark.parametrize("net", [rc.FNN((3, 3)), rc.FNN((3,), bias=True), rc.FNN((3,), activation="tanh")])
def test_branch_and_bound_covers_only_what_one_relu_neuron_does(net, monkeypatch):
    monkeypatch.setattr(networks, "one_layer_limit", lambda _: 0.0)
    assert rc.upper_bounds(net, X).least_proved.value > 0


def test_a_box_stays_open_up_to_the_top_of_its_chords():
    """The sum is |v₁ + v₂ + v₃|. On a face, it is 1 at the centre and its chord reaches 3. No box may be halved."""
    x = np.array([[1.0, 1, 1], [-1, -1, -1]])
    assert [boxes.ceilings(x, np.ones((1, 2)), slack, 0).item() for slack in (1.99, 2.01)] == [np.inf, 3.01]


def test_one_draw_without_a_ceiling_or_one_output_without_a_bound_leaves_no_limit(monkeypatch):
    assert limits.by_ceilings(record(gap=np.r_[[0] * 7, np.inf], fixed=False), 0.1) == np.inf
    monkeypatch.setattr(rc.FNN, "_output_bounds", lambda *_: np.array([1, 1, 1, np.nan]))
    assert limits.by_ceilings(record(), 0.1) == np.inf


@pytest.mark.parametrize("gaussian", [False, True])
def test_the_upper_end_is_the_least_bound_or_limit_that_covers_the_job(gaussian, monkeypatch):
    monkeypatch.setattr(limits, "simulated_limit", lambda _, sample, __: 3 + sample.gaussian)
    ends = [limits.upper_end(record(gaussian=gaussian), Bounds([Bound("a", value, True)])) for value in (2, 9)]
    assert ends == [2, 3 + gaussian]
    assert limits.upper_end(record(rc.Finite(), absolute=True), Bounds()) > 30


@pytest.mark.parametrize("has_graph", [False, True])
def test_a_stored_bound_counts_only_if_it_cannot_be_worked_out_again(has_graph, monkeypatch):
    monkeypatch.setattr(limits, "innermost", lambda _: SimpleNamespace(_graph=lambda _: has_graph))
    stored = Bound("radcomp/graph", 0.1, True)
    assert (stored in limits.built_in_bounds(Job(NET, X, stored_bounds=(stored,)))) != has_graph


def test_a_lower_limit_keeps_clear_of_rounding_at_any_scale_and_may_be_0():
    baselines = np.array([-2e18, *[0] * 7])
    assert limits.lower(record(rc.Finite(), X[:3], 1e6 * VALUES, baselines, source="enumerated")) == close(28e6)
    assert intervals.lower_limit(np.r_[1, np.zeros(3000)], 0.1) == 0
