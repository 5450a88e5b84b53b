"""Classes that are given by a maximiser."""

import numpy as np
import pytest

import radcomp as rc

X = np.random.default_rng(0).normal(size=(12, 3))


def column(signs, x):
    return x[:, (signs @ x).argmax()]


@pytest.mark.parametrize("options", [{}, {"absolute": True}, {"gaussian": True}])
def test_it_agrees_with_a_finite_class_though_it_spoils_its_arguments(options):
    def best(signs, x):
        outputs = column(signs, x).copy()
        signs[:], x[:] = 0, 0
        return outputs

    est, finite = (rc.estimate(cls, X, draws=32, **options) for cls in (rc.Oracle(best, 3.0), rc.Finite()))
    np.testing.assert_allclose(est.values, finite.values)
    assert est.exact
    assert finite.lower < est.upper < 3
    assert "if your maximiser is exact" in str(est)


@pytest.mark.parametrize(
    ("best", "cause"),
    [
        (lambda signs, x: -np.sign(signs), "no maximiser"),
        (lambda signs, x: np.ones(12) * np.sign(signs.sum()) * (abs(signs.sum()) != 8), "no maximiser"),
        (lambda signs, x: 2 * signs, "raise output_bound"),
        (lambda signs, x: signs * np.nan, "NaN"),
        (lambda signs, x: signs[:, None], r"shape \(12, 1\)"),
        (lambda signs, x: None, "failed"),
    ],
)
def test_false_answers_are_refused_across_chunks(best, cause):
    with pytest.raises(rc.InputError, match=cause):
        rc.estimate(rc.Oracle(best, 1.0), X, draws=128, chunk=1)


def test_its_maximiser_cannot_heed_squares():
    for wrapper in (rc.Local, rc.Offset):
        with pytest.raises(rc.InputError, match="cannot heed the mean square"):
            wrapper(rc.Oracle(column), 1.0)


def test_files_notice_a_maximiser_that_changed_on_one_draw(tmp_path):
    path, oracle = tmp_path / "r.npz", rc.Oracle(lambda signs, x: signs, 3.0)
    est = rc.estimate(oracle, X, draws=16, out=path)
    assert rc.estimate(oracle, X, draws=16, out=path).upper == rc.load(path).upper
    assert rc.verify(path, model=oracle)
    assert rc.verify(path).unchecked
    last = est.signs(15)
    changed = rc.Oracle(lambda signs, x: signs * (1 - 1e-3 * np.array_equal(signs, last)), 3.0)
    assert rc.verify(path, model=changed).differences
    with pytest.raises(rc.InputError):
        rc.estimate(changed, X, draws=16, out=path)
    est.save(path, data=False)
    assert rc.verify(path, data=X, model=oracle)
