"""Convex classes against closed forms, in any units, and what they refuse."""

import cvxpy as cp
import numpy as np
import pytest
from reference import alter, random_signs

import radcomp as rc
from radcomp.models import convex, programme

N = 6
X, SIGNS = np.random.default_rng(0).normal(size=(N, 2)), random_signs(4, N)
GRAM = np.exp(-((X[:, None] - X) ** 2).sum(2))
TAILS = np.maximum(np.cumsum(SIGNS[:, ::-1], 1).max(1), 0)


def monotone(low=0.0, high=1.0, **options):
    return rc.Convex(lambda f, x: [cp.diff(f) >= 0, f >= low, f <= high], **options)


def linear(bound, p=2, unit=1.0):
    w = cp.Variable(2)
    return rc.Convex(lambda f, x: [f == unit * x @ w, cp.norm(w, p) <= bound / unit])


def kernel(bound):
    return rc.Convex(lambda f, x: cp.bmat([[bound**2 * GRAM, f[:, None]], [f[None], np.ones((1, 1))]]) >> 0)


@pytest.mark.parametrize("s", [1e-6, 1e6])
def test_values_match_closed_forms_in_any_units(s):
    moved = np.clip(SIGNS / (2 * s), 1, 2)
    cases = [
        (monotone(0, s), s * TAILS),
        (monotone(1e5 * s, 1e5 * s + s), s * TAILS + 1e5 * s * SIGNS.sum(1)),
        (linear(1, 1, unit=s), np.abs(SIGNS @ X).max(1)),
        (linear(s), s * np.linalg.norm(SIGNS @ X, axis=1)),
        (kernel(s), s * np.sqrt((SIGNS @ GRAM * SIGNS).sum(1))),
        (rc.Convex(lambda f, x: [cp.sum_squares(f) <= s * s, cp.abs(f) <= 1e7]), s * N**0.5),
        (rc.Convex(lambda f, x: (each for each in (f >= 0, cp.sum(f) == s))), s * SIGNS.max(1)),
        (rc.Convex(lambda f, x: cp.norm(f - s * x[:, 0]) <= 0), s * SIGNS @ X[:, 0]),
        (rc.Local(rc.Convex(lambda f, x: f >= 0), s * s), s * np.sqrt(N * (SIGNS > 0).sum(1))),
        (rc.Offset(rc.Convex(lambda f, x: f >= 0), s), (SIGNS > 0).sum(1) / (4 * s)),
        (rc.Offset(rc.Convex(lambda f, x: [f >= 1, f <= 2]), s), (SIGNS * moved - s * moved**2).sum(1)),
    ]
    for cls, sums in cases:
        est = rc.estimate(cls, X, signs=SIGNS)
        assert est.exact
        size = np.abs(est._record.draws.excess).mean()
        np.testing.assert_allclose(est.values, sums / N, rtol=1e-12, atol=1e-6 * size)


@pytest.mark.parametrize("s", [1e-6, 1e6])
def test_witnesses_are_feasible_and_the_limits_allow_for_the_tolerance(s):
    est = rc.estimate(rc.Convex(lambda f, x: [f >= s, f <= 3 * s]), X[:4])
    assert est.exact
    assert s * (1 - 2e-6) < est.lower < est.estimate <= s <= est.upper < s * (1 + 2e-6)
    assert all(((est.witness(i)["outputs"] >= s) & (est.witness(i)["outputs"] <= 3 * s)).all() for i in range(16))


def test_the_ranges_come_from_a_box_or_else_from_solving():
    np.testing.assert_allclose(monotone(1, 3)._output_bounds(X), 2, rtol=1e-3)
    for cls in (linear(2), rc.Convex(lambda f, x: [*linear(2).constraints(f, x), cp.abs(f) <= 100])):
        shares = cls._output_bounds(X) / (2 * np.linalg.norm(X, axis=1))
        assert (shares >= 1).all()
        assert (shares < 1.01).all()


def test_ceilings_cover_what_large_weights_on_collinear_features_can_earn():
    x, w = X @ [[1, 1], [0, 1e-8]], cp.Variable(2)
    own = rc.estimate(rc.Convex(lambda f, x: [f == x @ w, cp.norm(w) <= 1e5, cp.norm(f) <= 1]), x, signs=SIGNS)
    known = rc.estimate(rc.Local(rc.Linear(1e5), 1 / N), x, signs=SIGNS)
    assert (own._record.draws.ceilings >= known.values * (1 - 1e-6)).all()


def test_no_value_depends_on_the_chunk_and_other_measures_work():
    whole, parts = (rc.estimate(linear(1), X, draws=8, gaussian=True, chunk=chunk) for chunk in (8, 3))
    np.testing.assert_array_equal(whole.values, parts.values)
    np.testing.assert_allclose(whole.values, rc.estimate(rc.Linear(), X, draws=8, gaussian=True).values, rtol=1e-6)
    both = np.abs(np.cumsum(SIGNS[:, ::-1], 1)).max(1) / N
    np.testing.assert_allclose(rc.estimate(monotone(), X, signs=SIGNS, absolute=True).values, both, rtol=1e-6)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (lambda f, x: [f >= 1e-6, f <= 0.999e-6], "empty"),
        (lambda f, x: [], "unbounded"),
        (lambda f, x: [f[0] >= 0, cp.abs(f - f[0] * np.arange(1, N + 1)) <= 1], "unbounded"),
        (lambda f, x: f == cp.Variable(N, boolean=True, name="on"), "on is an integer"),
        (lambda f, x: [f <= 1, cp.abs(f) >= 1], "constraint 1, .* not convex"),
        (lambda f, x: [f == x @ [[1, 1], [0, 1e-9]] @ cp.Variable(2), cp.norm(f) <= 1], "almost no effect"),
        (lambda f, x: True, "of type bool"),
        (lambda f, x: x > 0, "of type ndarray"),
        (lambda f, x: [cp.abs(f) <= np.inf], "infinity"),
        (lambda f, x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_what_is_no_bounded_convex_set_is_refused(constraints, cause):
    with pytest.raises(rc.InputError, match=cause):
        rc.estimate(rc.Convex(constraints), X, draws=1)


def test_a_false_bound_a_sloppy_solver_and_a_missing_library(monkeypatch):
    with pytest.raises(rc.InputError, match="raise output_bound"):
        rc.estimate(monotone(output_bound=0.9), X, signs=SIGNS)
    monkeypatch.setattr(programme, "ACCURACY", 0.1)
    sloppy = monotone()._on(X)
    for signs, truth in zip(SIGNS, TAILS, strict=True):
        found = sloppy._solution(signs, 0.0, is_careful=False)
        assert signs @ found.point[:N] + found.gap >= truth
    with pytest.raises(rc.InputError, match="solver failed"):
        rc.estimate(monotone(), X, signs=SIGNS)
    monkeypatch.setattr(convex, "find_spec", lambda name: None)
    with pytest.raises(rc.InputError, match=r"radcomp\[convex\]"):
        monotone()


@pytest.mark.parametrize("wrap", [lambda base: base, lambda base: rc.Offset(rc.Local(base, 0.5), 0.7)])
def test_files_know_their_constraints(wrap, tmp_path):
    path, short, base, other = tmp_path / "r.npz", tmp_path / "s.npz", monotone(0.25), monotone(0.25, 1 + 1e-9)
    est = rc.estimate(wrap(base), X, draws=4, out=path)
    assert rc.estimate(wrap(base), X, draws=4, out=path).upper == rc.load(path).upper == est.upper < np.inf
    with pytest.raises(rc.InputError, match="exists already"):
        rc.estimate(wrap(other), X, draws=4, out=path)
    est.save(short, data=False)
    assert rc.compare(short, rc.load(path, model=base).extend(1))
    for file, data in ((path, None), (short, X)):
        assert rc.verify(file, data=data, model=base)
        assert rc.verify(file, data=data, model=other).differences
        assert rc.verify(file, data=data).unchecked
    alter(path, lambda _, arrays: arrays.update({"witness/outputs": arrays["witness/outputs"] - 0.1}))
    assert any("not in the class" in text for text in rc.verify(path, model=base).differences)


def test_sweeps_of_local_and_offset_classes():
    """On the cube, ψ(r) = √r up to 1/4 and then 1/2. An offset gives 1/(4c) from c = 1 on."""
    cube = rc.Convex(lambda f, x: cp.abs(f) <= 0.5)
    star = rc.sweep(rc.Local(cube), X[:2], {"r": [0.1, 0.6]}).attrs["fixed_point"]
    assert 0.41 < star["lower"] <= 0.5 <= star["upper"] < 0.501
    np.testing.assert_allclose(rc.sweep(rc.Offset(cube), X[:2], {"c": [2, 4]})["estimate"], [1 / 8, 1 / 16], rtol=1e-6)
