"""The expected complexity, where each draw has a sample of its own."""

from dataclasses import replace
from math import comb, log, sqrt

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import binom

import radcomp as rc
from radcomp.results.table import as_json
from radcomp.runs import limits
from radcomp.runs.job import Job
from radcomp.runs.record import Draws, Record
from radcomp.stats.intervals import lower_limit


def flips(rng, n):
    return rng.choice([-1.0, 1.0], (n, 1))


def rare(rng, n):
    """Most samples are all 0, so no single one shows the mean."""
    return (rng.random((n, 1)) < 0.01).astype(float)


def ball(rng, n, d=3):
    x = rng.normal(size=(n, d))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def walk(k):
    """E|ε₁ + … + ε_k|."""
    return sum(abs(2 * j - k) * comb(k, j) for j in range(k + 1)) / 2**k


RARE = rc.Distribution(rare, 20, radius=1.0)
RARE_MEAN = sum(binom.pmf(k, 20, 0.01) * walk(k) for k in range(21)) / 20
BALL = rc.Distribution(ball, 30, radius=1.0)


def test_each_draw_has_its_own_sample_whatever_the_chunks():
    est = rc.estimate(rc.Linear(2.0), BALL, draws=6, seed=3)
    for i, value in enumerate(est.values):
        assert value == pytest.approx(2 * np.linalg.norm(est.signs(i) @ est.sample(i)) / 30)
    assert len({est.sample(i).tobytes() for i in range(6)}) == 6
    again = rc.estimate(rc.Linear(2.0), BALL, draws=4, seed=3, chunk=3).extend(2)
    np.testing.assert_array_equal(again.values, est.values)
    assert "Expected Rademacher" in str(est)
    assert as_json(rc.estimate(rc.Linear(), replace(BALL, radius=2.0), draws=2))["facts"] == {"R": 2.0}
    assert est.bounds.least_proved.value == pytest.approx(2 / sqrt(30))
    assert rc.upper_bounds(rc.Linear(2.0), BALL).least_proved.value == pytest.approx(2 / sqrt(30))


def record(cls, distribution, values, **settings):
    count = len(values)
    checks = np.full((count, 2), np.nan)
    draws = Draws(np.array(values), np.zeros(count), np.array(values), np.zeros(count), checks, checks[:, 0], {}, "")
    return Record(Job(cls, None, **settings).on(distribution), draws)


@pytest.mark.parametrize("cls", [rc.Linear(), rc.Finite()], ids=["by differences", "by the range"])
def test_both_limits_cover_the_mean_of_rare_rows(cls):
    """The suprema are simulated here; ``Finite`` stands for a class with the same ones that is not rowwise."""
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(150):
        ones = rng.binomial(20, 0.01, 24)
        run = record(cls, RARE, np.abs(2 * rng.binomial(ones, 0.5) - ones) / 20, confidence=0.8)
        misses += limits.lower(run) > RARE_MEAN, limits.by_ceilings(run, 0.2) < RARE_MEAN
    assert misses.max() <= 0.2 * 150


def test_a_whole_run_brackets_known_means():
    est = rc.estimate(rc.Linear(), RARE)
    assert 0 < est.lower < RARE_MEAN < est.upper < 0.05
    est = rc.estimate(rc.Linear(), rc.Distribution(flips, 4, 1.0))
    assert not est.exhaustive
    assert est.lower < walk(4) / 4 < est.upper < 0.5


VALUES = np.array([0.1, 0.3, 0.2, 0.2])


@pytest.mark.parametrize(
    ("cls", "largest"),
    [
        (rc.Linear(5.0), 10),
        (rc.Linear(5.0, p=1), 10),
        (rc.Linear(5.0, p=np.inf), 10 * sqrt(3)),
        (rc.FNN((2,), 3.0, 5.0), 30),
        (rc.Kernel(5.0, "polynomial", degree=2), 5 * (4 / 3 + 1)),
        (rc.Projection(rc.Linear(5.0), 4), 10),
        (rc.Stumps(), 1),
    ],
    ids=repr,
)
def test_the_margin_rests_on_the_largest_output_within_the_radius(cls, largest):
    """It does not fall with the targets, which share a row."""
    wide = replace(BALL, radius=2.0)
    margin = largest / sqrt(30) * sqrt(2 * log(10) / 4)
    assert limits.by_ceilings(record(cls, wide, VALUES), 0.1) == pytest.approx(0.2 + margin)
    assert limits.by_ceilings(record(cls, wide, VALUES, gaussian=True), 0.1) == pytest.approx(0.2 + sqrt(2) * margin)


def test_other_classes_get_a_limit_from_the_range_or_none():
    run = record(rc.Finite(), replace(BALL, radius=2.0), VALUES)
    assert limits.by_ceilings(run, 0.1) == pytest.approx(2 - lower_limit(2 - VALUES, 0.1))
    assert limits.by_ceilings(record(rc.Finite(), BALL, VALUES, gaussian=True), 0.1) == np.inf
    est = rc.estimate(rc.Linear(), replace(BALL, radius=None), draws=4)
    assert (est.upper, est.bounds) == (np.inf, ())
    assert "give the Distribution a radius" in str(est)
    assert "an output_bound" in str(rc.estimate(rc.Oracle(lambda signs, x: signs), BALL, draws=2))


def test_a_searched_class_is_solved_and_checked_as_on_each_sample():
    est = rc.estimate(rc.FNN((4,)), BALL, draws=3)
    assert est.search_gain is not None
    assert est.lower == pytest.approx(lower_limit(est.values, 0.05))
    for i, value in enumerate(est.values):
        alone = rc.estimate(rc.FNN((4,)), est.sample(i), signs=est.signs(i)[None])
        assert value == pytest.approx(alone.values[0], rel=1e-3)


def test_a_claim_is_its_largest_value_on_the_samples():
    claims = {"norm": lambda cls, x: np.linalg.norm(x) / len(x), "false": lambda cls, x: 1e-4}
    est = rc.estimate(rc.Linear(), RARE, draws=64, bounds=claims)
    found = {bound.name: bound for bound in est.bounds}
    assert found["norm"].value == max(np.linalg.norm(est.sample(i)) for i in range(64)) / 20
    assert (found["norm"].refuted, found["false"].refuted) == (False, True)
    with pytest.raises(rc.InputError, match="more draws"):
        est.extend(1)


def changed_later(rng, n):
    """The first sample of BALL under seed 0, and others that differ."""
    x = ball(rng, n)
    return x if np.array_equal(x, BALL._drawn(0, 0)) else x / 2


def test_files(tmp_path):
    path, other = tmp_path / "expected.npz", replace(BALL, sample=changed_later)
    est = rc.estimate(rc.Linear(), BALL, draws=5, out=path)
    stored = rc.load(path)
    assert str(stored) == str(est)
    assert rc.compare(path, est)
    assert rc.verify(path, data=BALL)
    assert "first sample" in rc.verify(path).unchecked[0]
    for data in (other, est.x, replace(BALL, radius=2.0)):
        assert rc.verify(path, data=data).differences
        with pytest.raises(rc.InputError, match="exists already"):
            rc.estimate(rc.Linear(), data, draws=5, out=path)
    with pytest.raises(rc.InputError, match=r"pass the rc\.Distribution"):
        stored.extend(1)
    assert rc.load(path, data=BALL).extend(1).draws == 6
    with pytest.raises(rc.InputError, match="Distribution"):
        rc.compare(path, rc.estimate(rc.Linear(), est.x, draws=5))
    est.save(path, data=False)
    assert rc.verify(path, data=BALL)
    assert not rc.verify(path, data=other)
    np.testing.assert_array_equal(rc.load(path, data=BALL).values, est.values)


def test_an_interrupted_run_resumes(tmp_path):
    def stop(done, total):
        raise KeyboardInterrupt

    path, seen = tmp_path / "run.npz", []
    with pytest.raises(KeyboardInterrupt):
        rc.estimate(rc.Linear(), BALL, draws=6, chunk=2, out=path, progress=stop)
    est = rc.estimate(rc.Linear(), BALL, draws=6, chunk=2, out=path, progress=lambda done, _: seen.append(done))
    assert seen == [4, 6]
    np.testing.assert_array_equal(est.values, rc.estimate(rc.Linear(), BALL, draws=6).values)


def test_a_model_verifies_with_its_code(tmp_path):
    model = rc.Model(lambda w, x: x @ w, jnp.ones(3), {"*": rc.Frobenius(1.0)})
    est = rc.estimate(model, BALL, draws=2, out=tmp_path / "m.npz")
    assert est.values == pytest.approx(rc.estimate(rc.Linear(), BALL, draws=2).values)
    assert rc.verify(tmp_path / "m.npz", data=BALL, model=model)
    assert rc.verify(tmp_path / "m.npz", data=BALL).unchecked


def test_a_sweep_over_n_brackets_the_true_exponent(tmp_path):
    sizes, coins = [2, 8, 32], rc.Distribution(flips, 1, 1.0)
    frame = rc.sweep(rc.Linear(), coins, {"n": sizes}, draws=128)
    truth = np.array([walk(n) / n for n in sizes])
    assert ((frame["lower"] < truth) & (truth < frame["upper"])).all()
    (fit,) = frame.attrs["growth"]
    assert fit["low"] < np.polyfit(np.log(sizes), np.log(truth), 1)[0] < fit["high"]
    first = rc.sweep(rc.Linear(), BALL, {"d": [1, 3]}, draws=4)["estimate"]
    assert first[0] < first[1] == rc.estimate(rc.Linear(), BALL, draws=4).estimate


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.Distribution(np.eye(3), 3), "give a function"),
        (lambda: rc.Distribution(ball, 0), "n is 0"),
        (lambda: rc.estimate(rc.Linear(), replace(RARE, radius=0.5)), "norm 1, above radius=0.5"),
        (lambda: rc.estimate(rc.Linear(), rc.Distribution(lambda rng, n: ball(rng, 5), 4)), "returned 5 rows"),
        (lambda: rc.estimate(rc.Linear(), rc.Distribution(lambda _, n: np.random.rand(n, 2), 4)), "same rng"),
        (lambda: rc.estimate(rc.Linear(), rc.Distribution(lambda r, n: ball(r, n, r.integers(1, 9)), 4)), "all alike"),
        (lambda: rc.estimate(rc.Linear(), replace(BALL, n=3), exhaustive=True), "exhaustive cannot"),
        (lambda: rc.estimate(rc.HammingLoss(rc.Linear(), np.arange(30) % 2), BALL), "labels for the rows of one"),
        (lambda: rc.generalization(rc.Linear(), BALL, np.arange(30) % 2), "not a Distribution"),
        (lambda: rc.upper_bounds(rc.Linear(), replace(BALL, radius=None)), "no radius"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rc.InputError, match=message):
        call()
