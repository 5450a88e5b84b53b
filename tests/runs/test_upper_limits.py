"""Upper confidence limits from simulated tails and from branch and bound."""

import math

import numpy as np
import pytest
from reference import all_signs, alter, best_neuron_in_the_plane, random_signs, sphere

import radcomp as rc
from radcomp.bounds import boxes, simulated_limit, tails
from radcomp.bounds.simulation import Simulation, mean_limit, stake_for
from radcomp.runs.job import Job

X = np.array([[1.0, 0], [0, 2], [1, 1], [-1, 1]])


def test_the_worked_limit():
    values = np.array([2, 3, 2.5, 1.5, 3.5, 2, 3, 2.5])
    assert mean_limit(values, 2.5, 4, 0.5, math.log(20)) == pytest.approx(5.531947, abs=1e-6)


@pytest.mark.parametrize("chance", [0.02, 0.5])
def test_the_limit_on_a_mean_misses_within_its_level(chance):
    samples = np.random.default_rng(0).random((2000, 100)) < chance
    stake = stake_for(0.2, 0.9, 100, math.log(5))
    misses = [mean_limit(values.astype(float), 0.1, 0.9, stake, math.log(5)) < chance for values in samples]
    assert np.mean(misses) <= 0.2


def test_the_worked_ceiling():
    (ceiling,) = boxes.ceilings(X, np.array([[1.0, -1, 1, 1]]), 0.045, 1e4)
    assert 2 <= ceiling <= 2.045 + 1e-12


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_ceilings_lie_just_above_the_exact_suprema(rank):
    x, signs = sphere(11, rank) * np.geomspace(0.1, 1, rank) + 0.2, random_signs(6, 11)
    exact = 11 * rc.estimate(rc.FNN((1,)), x, signs=signs, solver="exact").values
    ceilings = boxes.ceilings(x, signs.astype(float), 0.03, 1e7)
    assert (exact <= ceilings).all()
    assert (ceilings <= exact + 0.03 + 1e-9).all()
    assert np.isinf(boxes.ceilings(x, signs.astype(float), 0.03, 5)).all()


ROWS = sphere(12, 2) + 0.5
SUMS = all_signs(12) @ ROWS / 12
NEARLY_LINEAR = {"weight_bound": 1e-3, "head_bound": 1e3, "activation": "tanh"}


@pytest.mark.parametrize(
    ("net", "truth", "within"),
    [
        (rc.FNN((1,), **NEARLY_LINEAR), np.linalg.norm(SUMS, axis=1).mean(), 1.1),
        (rc.FNN((1,), norm="row-l1", **NEARLY_LINEAR), np.abs(SUMS).max(1).mean(), 1.1),
        (rc.FNN((1,)), best_neuron_in_the_plane(ROWS, all_signs(12)[:2048]).mean(), 1.15),
    ],
    ids=["tails", "sup norm", "boxes"],
)
def test_the_upper_limit_misses_within_its_level(net, truth, within, monkeypatch):
    """These limits have almost no other slack than their margin."""
    monkeypatch.setattr(tails, "MOST_DRAWS", 2048)
    limits = [simulated_limit(net, Job(net, ROWS).sample, Simulation(seed, 0.2, 256, True)) for seed in range(40)]
    assert np.mean(np.array(limits) < truth) <= 0.2
    assert np.median(limits) < within * truth


def test_gaussian_noise_is_simulated_as_such():
    """On identical rows the supremum is |N(0, n)|/n, and under signs it would be 1/2."""
    net = rc.FNN((1,), **NEARLY_LINEAR)
    limit = simulated_limit(net, Job(net, np.ones((2, 1)), gaussian=True).sample, Simulation(0, 0.05, 8, True))
    assert 1 <= limit * math.sqrt(math.pi) < 1.04


@pytest.mark.parametrize(
    "net",
    [
        rc.FNN((4, 4)),
        rc.Projection(rc.FNN((4,)), 2, "shared", "shared"),
        rc.HammingLoss(rc.FNN((4,), 0.1), np.arange(200) % 2),
        rc.Embedding(rc.FNN((4,))),
    ],
    ids=lambda net: net._kind,
)
def test_a_simulated_end_is_a_limit_that_verify_recomputes(net, tmp_path):
    x, path = sphere(200, 3) + 1, tmp_path / "r.npz"
    est = rc.estimate(net, x, draws=32)
    assert est.lower < est.upper < est.bounds.least_proved.value == rc.upper_bounds(net, x).least_proved.value
    assert "confidence limit: the complexity is at most" in str(est)
    assert est.with_confidence(0.9999).upper > est.upper
    est.save(path)
    tails._suprema.cache_clear()
    assert rc.load(path).upper == est.upper
    assert rc.verify(path)
    alter(path, lambda header, _: header["summary"].update(upper=0.999 * est.upper))
    assert "upper" in rc.verify(path).differences[0]


def test_all_the_shares_stay_within_the_level():
    simulation = Simulation(0, 0.05, 64, True)
    net = rc.RankingLoss(rc.FNN((4,)), np.arange(40) % 2)
    taken = []
    simulation.take = lambda share, take=simulation.take: taken.append(take(share)) or taken[-1]
    simulated_limit(net, Job(net, sphere(40, 3)).sample, simulation)
    assert len(taken) >= 4
    assert sum(taken) + simulation.left == pytest.approx(0.05)


def test_the_table_shows_only_the_best_own_bound():
    est = rc.estimate(rc.FNN((4,), activation="leaky_relu"), sphere(200, 3), draws=4)
    assert len(est.bounds) == 4
    assert [bound.name in str(est) for bound in est.bounds] == [True, False, False, False]


def test_the_running_limit_by_hand():
    from radcomp.stats.intervals import running_upper_limit, upper_margin

    values = np.array([0.3, 0.5, 0.1, 0.2])
    assert running_upper_limit(values, 2.0, 0.05, 4) == pytest.approx(0.275 + upper_margin(2.0, 4, 0.05, fixed=True))
    stakes = np.array([1, 1, (2 / 3) ** 0.5, 0.5**0.5])  # ln(1/δ) = 1, tuned for two draws
    by_hand = (stakes @ values + 2.0 * (1 + stakes @ stakes / 2)) / stakes.sum()
    assert running_upper_limit(values, 2.0, np.exp(-1), 2) == pytest.approx(by_hand)
    assert running_upper_limit(np.append(values, 99), 2.0, np.exp(-1), 2) == pytest.approx(by_hand)


def test_the_running_limit_holds_however_long_one_waits():
    from radcomp.stats.intervals import running_upper_limit

    noise = np.random.default_rng(0).normal(size=(400, 2000))
    assert 0.02 < np.mean([running_upper_limit(own, 1.0, 0.2, 16) < 0 for own in noise]) < 0.2


def test_more_draws_never_raise_the_upper_end(tmp_path):
    est = rc.estimate(rc.Linear(p=1), np.random.default_rng(0).normal(size=(40, 30)), draws=64)
    longer = [est := est.extend(more) if more else est for more in (0, 1, 63, 2000)]
    uppers = [each.upper for each in longer]
    assert uppers == sorted(uppers, reverse=True)
    assert uppers[-1] - est.estimate < (uppers[0] - longer[0].estimate) / 3
    est.save(tmp_path / "r.npz")
    assert rc.load(tmp_path / "r.npz").upper == est.upper
    assert rc.verify(tmp_path / "r.npz")


def test_more_draws_never_raise_the_limit_from_branch_and_bound():
    est = rc.estimate(rc.FNN((4,)), np.random.default_rng(0).normal(size=(40, 3)), draws=128, check=False)
    assert est.extend(1).upper <= est.upper < est.bounds.least_proved.value
