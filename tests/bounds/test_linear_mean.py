"""The closed-form lower bound on E‖Σ εᵢxᵢ‖, against means that are known exactly."""

import math

import numpy as np
import pytest
from reference import all_signs
from scipy.stats import binom

import radcomp as rc
from radcomp.bounds import simulation, spectrum
from radcomp.bounds.spectrum import LAST_POINT, Spectrum
from radcomp.core import accelerator
from radcomp.runs import limits
from radcomp.stats.intervals import lower_limit
from radcomp.stats.signs import Stream, rademacher


def two_axes(counts, lengths):
    """Rows along two axes, and their exact mean: each coordinate of the sum is binomial."""
    (a, p), (b, q) = (
        (size * (2.0 * np.arange(n + 1) - n), binom.pmf(np.arange(n + 1), n, 0.5))
        for n, size in zip(counts, lengths, strict=True)
    )
    return np.repeat(np.diag(lengths), counts, axis=0), p @ np.hypot(a[:, None], b) @ q


@pytest.mark.parametrize("scale", [1e-120, 1.0, 1e90])
@pytest.mark.parametrize(("counts", "lengths"), [((4000, 0), (1, 1)), ((300, 300), (1, 1)), ((900, 500), (2, 0.5))])
def test_on_many_rows_it_is_just_below_the_mean(counts, lengths, scale):
    x, mean = two_axes(counts, np.array(lengths, float))
    assert 0.994 * mean <= Spectrum.of(scale * x).close_mean() / scale <= mean


@pytest.mark.parametrize("n", range(1, 41))
def test_it_holds_for_equal_rows_whose_sum_is_often_zero(n):
    """With an even n the mean is below that under normal noise, so the cosine's later arches must be paid for."""
    x, mean = two_axes((n, 0), np.ones(2))
    assert 0 < Spectrum.of(x)._mean_from_laplace(LAST_POINT, gaussian=False) <= mean


def test_it_holds_on_few_uneven_rows_but_is_not_used():
    rng = np.random.default_rng(0)
    for d in (1, 2, 5, 30):
        x = rng.standard_t(2, (10, d)) + 1
        found = Spectrum.of(x)
        mean = np.linalg.norm(all_signs(10) @ x, axis=1).mean()
        assert found.unit * found._mean_from_laplace(LAST_POINT, gaussian=False) <= mean
        assert found.close_mean() is None
    assert Spectrum.of(np.zeros((500, 2))).close_mean() is None


def test_its_terms_on_a_grid_of_two_points(monkeypatch):
    monkeypatch.setattr(spectrum, "FIRST_POINT", 0.5)
    monkeypatch.setattr(spectrum, "POINT_RATIO", 2.0)
    found = Spectrum.of(np.repeat(np.eye(2), (6, 4), axis=0))
    a, b = (1 - ((1 + 12 * t) * (1 + 8 * t)) ** -0.5 - 10 * math.exp(-(math.pi**2) / (16 * t)) for t in (0.05, 0.1))
    expected = 2 / math.sqrt(math.pi) * (a / 0.05**0.5 + (b - a) / (0.05**0.5 + 0.1**0.5))
    assert found._mean_from_laplace(0.15, gaussian=False) == pytest.approx(expected, rel=1e-9)


def test_the_lower_limit_then_has_all_of_delta_and_is_no_wider():
    x = rc.digits()[0][:500] / 128
    est = rc.estimate(rc.FNN((4,), 3.0), x, draws=32, check=False)
    own = np.array([1.5 * np.linalg.norm(est.signs(i) @ x) / 500 for i in range(32)])
    expected = lower_limit(est.values - own, 0.05) + 1.5 * Spectrum.of(x).close_mean() / 500
    assert est.lower == pytest.approx(expected, rel=1e-9)
    assert est.lower > limits.LOWER_METHODS["betting-1"](est._record)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("copies", [1, 3])
def test_sums_of_signs_in_parts_are_the_plain_products(copies, on_device, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(70, 3))
    expected = rademacher(5, np.arange(150), (70, copies), Stream.TAILS).sum(2) @ rows
    monkeypatch.setattr(accelerator, "is_worthwhile", lambda _: on_device)
    monkeypatch.setattr(simulation, "HOST_SIGNS", 1000)
    monkeypatch.setattr(simulation, "DEVICE_SIGNS", 1000)
    found = simulation.of_sums(np.asarray, 5, 150, Stream.TAILS, rows, copies)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13)
