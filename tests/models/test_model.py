"""Users' own models, with the real libraries."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import alter, random_signs, sphere

import radcomp as rc
from radcomp.core.jax_names import enable_x64

N, KEY = 140, jax.random.key(0)
X, SIGNS = sphere(N, 4), random_signs(3, N)
LINEN = {"*/kernel": rc.Frobenius(2.0), "*/bias": rc.Frobenius(0.5)}
EQUINOX = {"*weight": rc.Frobenius(2.0), "*bias": rc.Frobenius(0.5)}


class Convolution(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(nn.relu(nn.Conv(2, (2, 2))(x)).mean((1, 2)))


def linen_convolution():
    x = sphere(N, 9).reshape(N, 3, 3, 1)
    return rc.Model(Convolution().apply, Convolution().init(KEY, x), LINEN), x


def nnx_attention():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # it can lag behind a new release of JAX

    class Attention(nnx.Module):
        def __init__(self):
            self.attend = nnx.MultiHeadAttention(2, 4, decode=False, rngs=nnx.Rngs(0))
            self.head = nnx.Linear(4, 1, rngs=nnx.Rngs(1))

        def __call__(self, x):
            return self.head(self.attend(x).mean(1))[:, 0]

    graph, state = nnx.split(Attention())
    return rc.Model(lambda state, x: nnx.merge(graph, state)(x), state, LINEN), sphere(N, 3, 4)


def equinox_mlp():
    return rc.Model(lambda mlp, x: jax.vmap(mlp)(x), eqx.nn.MLP(4, "scalar", 5, 1, key=KEY), EQUINOX), X


@pytest.mark.parametrize("build", [linen_convolution, nnx_attention, equinox_mlp])
def test_real_libraries(build, tmp_path, cli):
    model, x = build()
    est = rc.estimate(model, x, draws=4)
    assert jax.tree.structure(est.witness(1)) == jax.tree.structure(model.params)
    with enable_x64():
        assert np.mean(est.signs(1) * np.asarray(model.apply(est.witness(1), x))) == pytest.approx(
            est.values[1], rel=1e-6
        )
    assert 0 < est.lower < est.upper
    assert (est.upper == np.inf) == ("lower limit only" in repr(est)) == (build is nnx_attention)

    est.save(path := tmp_path / "result")
    assert rc.verify(path, model=model)
    blind = cli("verify", path)
    assert (blind.code, "erified" in blind.out, "Unchecked" in blind.out) == (1, False, True)
    assert rc.load(path).lower == est.lower
    assert set(rc.load(path).witness(0)) == set(model._layout)
    assert rc.load(path, model=model).extend(1).draws == 5
    assert rc.verify(
        path, model=rc.Model(lambda p, x: 2 * model.apply(p, x), model.params, model.constraints)
    ).differences


def test_a_black_box_network_reaches_the_built_in_one():
    def apply(p, x):
        return jax.nn.relu(jax.nn.relu(x @ p[0]) @ p[1]) @ p[2]

    model = rc.Model(apply, [np.ones((4, 8)), np.ones((8, 8)), np.ones(8)], {"*": rc.Frobenius(1)})
    assert rc.estimate(model, X, signs=SIGNS).mean >= 0.98 * rc.estimate(rc.FNN((8, 8)), X, signs=SIGNS).mean


START = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("constraint", "dual_norm"),
    [
        (rc.Frobenius(2), lambda g: np.linalg.norm(g)),
        (rc.Spectral(2, centre=True), lambda g: np.linalg.norm(g, "nuc")),
        (rc.L1(2, centre=-START), lambda g: np.abs(g).max()),
        (rc.LInf(2), lambda g: np.abs(g).sum()),
        (rc.Rows(2, p=1), lambda g: np.abs(g).max(1).sum()),
        (rc.Columns(2), lambda g: np.linalg.norm(g, axis=0).sum()),
        (rc.L21(2, axis=1), lambda g: np.linalg.norm(g, axis=1).max()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_constraint_gives_its_dual_norm(constraint, dual_norm, tmp_path):
    x = sphere(N, 2, 3)
    model = rc.Model(
        lambda p, x: (x * p["W"]).sum((1, 2)) + p["b"], {"W": START, "b": 0.5}, {"W": constraint, "b": rc.Fixed()}
    )
    centre = START if constraint.centre is True else 0 if constraint.centre is None else constraint.centre
    offsets = SIGNS @ ((x * centre).sum((1, 2)) + 0.5) / N
    best = [2 * dual_norm(g) for g in np.tensordot(SIGNS, x, 1) / N]
    est = rc.estimate(model, x, signs=SIGNS)
    np.testing.assert_allclose(est.values - offsets, best, rtol=1e-2)
    assert est.witness(0)["b"] == 0.5
    est.save(tmp_path / "result")
    assert rc.verify(tmp_path / "result", model=model)


def test_token_numbers_and_a_mask(tmp_path):
    x = {"ids": np.arange(N)[:, None] % [5, 7], "mask": np.tile([True, False], (N, 1))}
    model = rc.Model(lambda table, x: (table[x["ids"]] * x["mask"]).sum(1), np.ones(7), {"*": rc.LInf(1)})
    est = rc.estimate(model, x, signs=SIGNS)
    np.testing.assert_allclose(est.values, np.abs(SIGNS.reshape(3, -1, 5).sum(1)).sum(1) / N, rtol=1e-6)
    est.save(tmp_path / "result")
    assert rc.verify(tmp_path / "result", model=model)
    assert "estimate" in repr(est)


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        (lambda w, x: jnp.sign(x @ w), "all gradients were zero"),
        (lambda w, x: jnp.sqrt(x @ w + 0.9), "non-finite"),
        (lambda w, x: (x @ w).astype(jnp.float32), "below float64"),
        (lambda w, x: x @ w / jnp.linalg.norm(w), "lower limit only"),
    ],
)
def test_trouble_is_reported(apply, message):
    est = rc.estimate(rc.Model(apply, np.ones(4), {"*": rc.Frobenius(1)}), X, draws=4)
    assert np.isfinite(est.values).all()
    assert message in " ".join(repr(est).split())


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"a/*": rc.L1(1)}, "no pattern matches 'b'"),
        ({"*": rc.L1(1), "b": rc.Fixed()}, "all match 'b'"),
        ({"*": rc.L1(1), "c": rc.Fixed()}, r"'c' matches nothing.*'b', 'a/w'"),
        ({"*": rc.Rows(1, axis=1)}, "no axis 1"),
        ({"*": rc.L1(1, centre=np.ones(3))}, "centre of 'a/w'"),
        ({"*": 1.0}, "rc.Frobenius"),
        ({"*": rc.L1(1)}, r"returns the shape \(\).*'a/w'"),
    ],
)
def test_errors_list_the_paths(constraints, message):
    params = {"a": {"w": np.ones(4)}, "b": np.ones(1)}
    with pytest.raises(rc.InputError, match=message):
        rc.estimate(rc.Model(lambda p, x: (x @ p["a"]["w"]).sum(), params, constraints), X)


@pytest.mark.parametrize("wrap", [lambda apply: apply, jax.jit], ids=["plain", "jitted"])
def test_closed_over_numpy_arrays(wrap):
    order, scales = np.array([2, 0, 1]), np.ones(3) / 3
    model = rc.Model(wrap(lambda w, x: x[:, order] @ (scales * w[order])), np.ones(3), {"*": rc.Frobenius(1)})
    est = rc.estimate(model, X, signs=SIGNS, effort=0.01)
    np.testing.assert_allclose(est.values, np.linalg.norm(SIGNS @ X[:, :3], axis=1) / 3 / N, rtol=1e-4)
    assert est.values[0] == pytest.approx(SIGNS[0] @ X[:, :3] @ est.witness(0) / 3 / N, rel=1e-12)


def test_an_array_that_an_inner_trace_holds():
    order = np.array([3, 1, 0, 2])
    inner = jax.jit(lambda w: w[order])
    est = rc.estimate(rc.Model(lambda w, x: x @ inner(w), np.ones(4), {"*": rc.Frobenius(1)}), X, signs=SIGNS)
    np.testing.assert_allclose(est.values, np.linalg.norm(SIGNS @ X, axis=1) / N, rtol=1e-9)
    assert inner(np.arange(4.0)).tolist() == order.tolist()


def first_row(p, x):
    return x @ p["w"][0]


@pytest.mark.parametrize(
    ("norm", "distance"),
    [
        (rc.Frobenius, 13),
        (rc.L1, 19),
        (rc.LInf, 12),
        (rc.Spectral, 12),
        (rc.Rows, 12),
        (rc.Columns, 12),
        (rc.L21(axis=1), 17),
        (rc.L21(5.0, axis=0), 19),
        (rc.Spectral(axis=0), 12),
    ],
)
def test_the_distance_that_training_went(norm, distance):
    ball = rc.Model.around({"w": START + np.array([[3, 4, 0], [0, 0, 12]])}, {"w": START}, first_row, norm=norm)
    assert ball.constraints["w"].radius == pytest.approx(distance)
    np.testing.assert_array_equal(ball.constraints["w"].centre, START)


@pytest.mark.parametrize("norm", [rc.L21, rc.Fixed, rc.Fixed(), rc.Together, rc.L1() & rc.LInf(), "l2"])
def test_what_is_no_norm_for_a_distance(norm):
    with pytest.raises(rc.InputError, match=r"rc\.L21\(axis"):
        rc.Model.around({"w": START + 1}, {"w": START}, first_row, norm=norm)


@pytest.mark.parametrize("cast", [np.asarray, np.float32, lambda a: jnp.asarray(a, jnp.bfloat16)])
def test_initial_weights_that_are_the_trained_ones(cast):
    trained, initial = {"w": START / 7, "b": 0.1}, {"w": cast(START / 7), "b": 0.1}
    for pair in ((trained, initial), (initial, trained)):
        with pytest.raises(rc.InputError, match="equals the trained"):
            rc.Model.around(*pair, first_row)


def test_a_model_gets_only_its_own_result(tmp_path):
    def estimate(apply):
        model = rc.Model(apply, np.ones(4), {"*": rc.Frobenius(1)})
        return rc.estimate(model, X, draws=2, effort=0.01, out=tmp_path / "r.npz").values

    first = estimate(lambda w, x: x @ w)
    np.testing.assert_array_equal(estimate(lambda w, x: (x * w).sum(1)), first)
    with pytest.raises(rc.InputError, match="choose another"):  # the two agree at 0 and on every witness
        estimate(lambda w, x: x @ w * (1 + 100 * jax.nn.relu(0.9 - w @ w)))
    alter(tmp_path / "r.npz", lambda header, _: header["class"]["settings"].pop("fingerprint"))
    assert rc.verify(tmp_path / "r.npz", model=rc.Model(lambda w, x: x @ w, np.ones(4), {"*": rc.Frobenius(1)}))
