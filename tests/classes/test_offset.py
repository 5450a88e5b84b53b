"""Offset classes, and local ones over lists of functions, against brute force."""

import numpy as np
import pytest
from reference import all_signs, circle, random_signs, sphere

import radcomp as rc

X, SIGNS = sphere(24, 2) * [3, 0.5], random_signs(4, 24)


def along(scores, c, longest):
    """The supremum over the multiples of these columns."""
    sums, squares = np.abs(SIGNS @ scores), (scores**2).sum(0)
    lengths = np.minimum(longest, sums / np.maximum(2 * c * squares, 1e-300))
    return (lengths * sums - c * lengths**2 * squares).max(1) / 24


def verified(est, tmp_path):
    est.save(tmp_path / "r.npz")
    return rc.verify(tmp_path / "r.npz")


@pytest.mark.parametrize("c", [0, 1e-3, 0.1, 1e9])
def test_linear_and_kernel_classes_are_exact(c, tmp_path):
    for base in (rc.Linear(2.0), rc.Kernel(2.0, "polynomial", 1, 1, 0)):
        est = rc.estimate(rc.Offset(base, c), X, signs=SIGNS)
        np.testing.assert_allclose(est.values, along(X @ circle(20_000).T, c, 2), rtol=1e-4)
        assert est.exact
        assert verified(est, tmp_path)


def test_the_bound_by_the_dimension_is_attained():
    est = rc.estimate(rc.Offset(rc.Linear(1e3), 0.5), X[:6])
    assert est.estimate == pytest.approx(1 / 6) == est.bounds.least_proved.value


def test_a_network_is_searched(tmp_path):
    for c in (0.1, 1e6):
        est = rc.estimate(rc.Offset(rc.FNN((1,)), c), X, signs=SIGNS, check=False)
        np.testing.assert_allclose(est.values, along(np.maximum(X @ circle(4000).T, 0), c, 1), rtol=0.01)
        assert verified(est, tmp_path)


def test_finite_classes_and_stumps_can_be_negative(tmp_path):
    x = np.random.default_rng(0).normal(size=(8, 5)) * [3, 1, 1, 1, 2]
    signs, squares = 1 - 2 * (np.arange(256)[:, None] >> np.arange(8) & 1), (x**2).mean(0)
    sums, small = signs @ x / 8, squares <= 2
    cases = {
        rc.Local(rc.Finite(), 2): sums[:, small].max(1).mean(),
        rc.Offset(rc.Finite(), 2): (sums - 2 * squares).max(1).mean(),
        rc.Offset(rc.Local(rc.Finite(), 2), 0.01): (sums - 0.01 * squares)[:, small].max(1).mean(),
        rc.Offset(rc.Local(rc.Stumps(), 1), 2): rc.estimate(rc.Stumps(), x).estimate - 2,
    }
    for cls, truth in cases.items():
        est, sampled = rc.estimate(cls, x), rc.estimate(cls, x, draws=64)
        assert [est.lower, est.estimate, est.upper] == pytest.approx([truth] * 3)
        assert truth - 0.3 < sampled.lower < truth < sampled.upper < truth + 0.5
        assert verified(sampled, tmp_path)
    for base in (rc.Finite(), rc.Stumps()):
        with pytest.raises(rc.InputError, match="raise r"):
            rc.estimate(rc.Local(base, 0.01), x)


def test_both_limits_cover_a_negative_offset_complexity():
    table = 1 + np.random.default_rng(0).random((8, 3))
    truth = (all_signs(8) @ table / 8 - 0.5 * (table**2).mean(0)).max(1).mean()
    runs = [rc.estimate(rc.Offset(rc.Finite(), 0.5), table, draws=24, seed=s, confidence=0.8) for s in range(60)]
    assert truth < 0
    assert sum(est.lower > truth for est in runs) <= 12 >= sum(est.upper < truth for est in runs)
    assert np.median([est.upper - est.lower for est in runs]) < 0.3 * abs(truth)


def test_both_limits_cover_an_expected_offset_complexity():
    """On coin flips the supremum is that of w·s − w²/2 for the mean s of 4 signs, so its mean is E s²/2 = 1/8."""
    coins = rc.Distribution(lambda rng, n: rng.choice([-1.0, 1.0], (n, 1)), 4, radius=1.0)
    runs = [rc.estimate(rc.Offset(rc.Linear(), 0.5), coins, draws=16, seed=s, confidence=0.8) for s in range(15)]
    assert sum(est.lower > 1 / 8 for est in runs) <= 3 >= sum(est.upper < 1 / 8 for est in runs)
    assert max(est.upper for est in runs) < 0.5
