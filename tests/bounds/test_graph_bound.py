"""The upper bound from a model's graph: worked values, each rule on its own, enumeration, and PyTorch twins."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import all_signs, alter, sphere
from twins import Twins

import radcomp as rc
from radcomp.graph import curves

relu, EYE, UNIT = jax.nn.relu, np.eye(4), {"*": rc.Frobenius(1.0)}
O0, O1 = 2, 8**0.5
"""The table of a column of four ones begins so. Every entry of that of I₄ is 2."""


def model(apply, constraints=UNIT, *, transductive=False, **shapes):
    params = {name: np.ones(shape) for name, shape in shapes.items()}
    return rc.Model(apply, params, constraints, transductive=transductive)


def bound(cls, x=EYE, **options):
    """The graph's own, which a plain network's other bounds must not hide; for a wrapper, the least."""
    found = rc.upper_bounds(cls, x, **options)
    return next((each for each in found if each.name == "radcomp/graph"), found.least_proved).value


def residual(p, x):
    h = relu(x @ p["A"])
    return relu(h + relu(h @ p["B"]) @ p["C"]) @ p["w"]


def layer(activation, rows=4, **options):
    return model(lambda p, x: activation(x @ p["A"]) @ p["w"], A=(rows, 4), w=4, **options)


def test_worked_values():
    assert bound(model(residual, A=(4, 3), B=(3, 3), C=(3, 3), w=3)) == pytest.approx(1)
    with_bias = model(lambda p, x: jnp.tanh(x @ p["A"] + p["b"]) @ p["w"], A=(4, 4), b=4, w=4)
    assert bound(with_bias) == pytest.approx(1.383883, rel=1e-6)
    assert bound(model(lambda p, x: relu(x @ p["A"]) @ p["W"], A=(4, 3), W=(3, 2))) == pytest.approx(8**-0.5)
    pooled = model(
        lambda p, x: relu(jax.lax.conv(x, p["K"], (1, 1), "VALID")).mean((2, 3)) @ p["w"], K=(2, 1, 2, 2), w=2
    )
    assert bound(pooled, np.ones((4, 1, 3, 3))) == pytest.approx((1 + 2**0.5) / 2)


ROOT_H = (25 / 12) ** 0.5


@pytest.mark.parametrize(
    ("activation", "whole"),
    [
        (jnp.abs, 2),
        (lambda z: jnp.where(z > 0, z, -3 * z), 2 * (1 + 2)),
        (lambda z: jnp.maximum(z, 0.1 * z), 2),
        (lambda z: (z >= 0) * z / 4, 0.5),
        (lambda z: jnp.tanh(-3 * z), 3 * (1 + ROOT_H)),
        (jnp.sin, 2 * ROOT_H),
        (jax.scipy.special.erf, 2 * (1 + ROOT_H) / math.pi**0.5),
        (jax.nn.gelu, 1 + 2 * 0.629 * ROOT_H),
        (lambda z: jax.nn.gelu(z, approximate=False), 1 + 2 * 0.629 * ROOT_H),
        (lambda z: z * (1 + jax.scipy.special.erf(z / 2**0.5)) / 2, 1 + 2 * 0.629 * ROOT_H),
        (jax.nn.silu, 1 + 2 * 0.6 * ROOT_H),
        (jax.nn.sigmoid, (1 + ROOT_H) / 4 + O0),
        (lambda z: z * np.array([1, -5, 2, 0]), 10),
        (lambda z: z * np.array([[4], [-5], [2], [0]]), 10),
        (lambda z: z + np.array([3, 4, 0, 0]), 2 + 5 * O0),
        (lambda z: z[:, [0, 0, 1, 2]], 2 * 2**0.5),
        (lambda z: z @ np.diag([3.0, 1, 1, 1]), 6),
        (lambda z: relu(z @ np.eye(4)), (2 + 2 * 2) / 2),
        (lambda z: jnp.maximum(z, z[:, ::-1]), 4),
        (lambda z: jnp.hstack([z[:, :2], 2 * relu(z[:, 2:])]), 20**0.5),
    ],
)
def test_each_rule_by_hand(activation, whole):
    assert bound(layer(activation, transductive=True)) == pytest.approx(whole / 4)


def test_split_tables_by_hand():
    """ψ costs J = 3 at width 4, a sum is joined by ⊞, an absolute value costs one entry, and data its larger column."""
    assert bound(layer(lambda z: jnp.abs(jnp.sin(z)), rows=16), np.eye(16)) == pytest.approx(3 * 4 / 16)
    summed = model(lambda p, x: jnp.abs(x @ p["A"] + p["b"]) @ p["w"], A=(4, 4), b=4, w=4)
    assert bound(summed) == pytest.approx(math.sqrt((2 + O0) * (2**2 / 2 + O1**2 / O0)) / 4)
    on_data = model(lambda p, x: jnp.abs(x + 0 * p["w"]) @ p["w"], w=2)
    assert bound(on_data, np.eye(2)) == pytest.approx(2**0.5 * 2**0.5 / 2)
    deep = model(
        lambda w, x: (
            jax.lax.scan(lambda h, _: (jnp.abs(-h - 0 * w["b"][::-1]), 0), w["b"], length=300)[0] + 0 * x[:, 0]
        ),
        b=1,
    )
    assert 0 < bound(deep) < math.inf


@pytest.mark.parametrize(
    ("ball", "operator", "frobenius"),
    [
        (rc.Spectral(2.0), 2, 2 * 3**0.5),
        (rc.Nuclear(2.0), 2, 2),
        (rc.L1(2.0), 2, 2),
        (rc.L21(2.0, axis=0), 2, 2),
        (rc.LInf(2.0), 2 * 12**0.5, 2 * 12**0.5),
        (rc.Rows(2.0), 4, 4),
        (rc.Columns(1.0, p=4), 6**0.5, 6**0.5),
        (rc.Frobenius(1.0, centre=np.eye(4, 3)), 2, 1 + 3**0.5),
        (rc.Spectral(1.0) & rc.Frobenius(1.2), 1, 1.2),
        (rc.Norm(lambda w: jnp.abs(w).sum(), 9.0) & rc.Frobenius(0.5, centre=np.eye(4, 3)), 1.5, 0.5 + 3**0.5),
    ],
)
def test_balls_give_their_two_norms(ball, operator, frobenius):
    for activation, norm in ((lambda z: z, operator), (jnp.abs, frobenius)):
        cls = model(lambda p, x, f=activation: f(x @ p["A"]) @ p["w"], {"A": ball, "w": rc.Frobenius()}, A=(4, 3), w=3)
        assert bound(cls) == pytest.approx(norm / 2)


def test_weights_that_are_reshaped_repeated_or_multiplied():
    spectral = {"A": rc.Spectral(1.0)}
    assert bound(model(lambda p, x: x @ p["A"].ravel(), spectral, A=(2, 2))) == pytest.approx(2**0.5 / 2)
    assert bound(model(lambda p, x: x @ p["A"].T[0], spectral, A=(4, 4))) == pytest.approx(1 / 2)
    assert bound(model(lambda p, x: x @ jnp.tile(p["w"], 4), w=1)) == pytest.approx(2 / 2)
    merged = model(lambda p, x: x @ (3 * np.eye(4, 1) + 2 * p["A"] @ p["B"]), A=(4, 2), B=(2, 1))
    assert bound(merged) == pytest.approx((3 + 2) / 2)
    embedded = model(lambda p, x: p["E"][x] @ p["w"], E=(5, 3), w=3)
    assert bound(embedded, np.array([0, 0, 3, 4])) == pytest.approx(2 / 4)


def test_the_constants_of_the_gates_cover_their_slopes():
    t = jnp.linspace(0, 8, 4001)
    for name, gate in (
        ("tanh", jnp.tanh),
        ("erf", jax.scipy.special.erf),
        ("erf", lambda t: jnp.tanh(t + curves.GELU_CUBIC * t**3)),
    ):
        slope = jax.vmap(jax.grad(lambda t, gate=gate: t * gate(t)))(t).max()
        assert 0.999 * curves.GATED_SLOPES[name] < slope < curves.GATED_SLOPES[name]


@pytest.mark.parametrize(
    ("activation", "cause"),
    [
        (jax.nn.softmax, "exp"),
        (jax.nn.standardize, "rsqrt"),
        (lambda z: z * z, "a product of two activations"),
        (lambda z: z * jnp.tanh(z[:, ::-1]), "a product of two activations"),
        (lambda z: z * jnp.tanh(z + z**3), "a product of two activations"),
        (lambda z: z - z.mean(0), "sum, which mixes examples"),
        (lambda z: z + z[::-1], "mixes examples"),
        (lambda z: jnp.where(z > 0, 1.0, 0.0), "a choice by value"),
        (lambda z: jnp.where(z > 0.5, z, 0.0), "a choice by value"),
        (lambda z: 1.0 * (z > 0) - 1.0 * (z >= 0), "add"),
        (lambda z: z.astype(jnp.float16).astype(z.dtype), "a cast to float16"),
    ],
)
def test_an_operation_with_no_rule_is_named(activation, cause):
    from radcomp.bounds.graph import obstacle

    cls = layer(activation, transductive=True)
    assert not rc.upper_bounds(cls, EYE)
    assert cause in obstacle(cls, EYE)


def test_a_frozen_trunk_may_hold_anything():
    def apply(p, x):
        return jax.nn.softmax(jax.nn.standardize(x @ p["A"]) ** 2) @ p["w"]

    x, cls = (
        sphere(7, 4),
        rc.Model(apply, {"A": sphere(4, 3), "w": np.ones(3)}, {"w": rc.Frobenius(2.0)}, rest=rc.Fixed()),
    )
    features = apply({"A": sphere(4, 3), "w": np.eye(3)}, x)
    assert bound(cls, x) == pytest.approx(2 * np.linalg.norm(features) / 7, rel=1e-5)
    assert not rc.upper_bounds(cls, n=7)


@pytest.mark.parametrize("scale", [1e-90, 1e80])
def test_any_scale(scale):
    assert bound(model(residual, A=(4, 3), B=(3, 3), C=(3, 3), w=3), scale * EYE) == pytest.approx(
        scale, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_enumerated_mean_stays_below(seed):
    twins = Twins(seed)
    est = rc.estimate(twins.jax(), twins.x, exhaustive=True, effort=0.1, check=False, absolute=seed % 3 == 0)
    assert 0 < est.estimate <= est.bounds.least_proved.value < math.inf


@pytest.mark.parametrize("seed", [*range(12), 15, 26, 45, 63])
def test_a_torch_twin_gets_the_same_bound(seed):
    pytest.importorskip("torch")
    twins = Twins(seed)
    assert bound(twins.torch(), twins.x) == pytest.approx(bound(twins.jax(), twins.x), rel=1e-9)


def test_torch_views_writes_and_reads_of_values():
    torch = pytest.importorskip("torch")

    def of(forward, **layers):
        net = type("Net", (torch.nn.Module,), {"forward": forward})()
        for name, own in ({"a": torch.nn.Linear(4, 4, False), "w": torch.nn.Linear(4, 1, False)} | layers).items():
            net.add_module(name, own)
        return rc.Model.from_torch(net, {"[aw].*": rc.Frobenius()}, rest=rc.Fixed(), transductive=True)

    def through_a_view(m, x):
        h = m.a(x)
        h[:, 2:].relu_().mul_(2)
        return m.w(h)

    def into_a_constant(m, x):
        h = torch.zeros(len(x), 4)
        alias = h.T
        h[:, :2] = 3 * m.a(x)[:, :2]
        return m.w(alias.T)

    assert bound(of(through_a_view)) == pytest.approx(20**0.5 / 4)
    assert bound(of(into_a_constant)) == pytest.approx(6 / 4)
    normalised = torch.nn.BatchNorm1d(4, eps=1.0)
    normalised.running_var.fill_(3)
    assert bound(of(lambda m, x: m.w(m.n(m.a(x))), n=normalised)) == pytest.approx(1 / 4)
    for reads in (lambda h: h.max() > 99, lambda h: h.tolist()[0][0] > 99, lambda h: h.detach().numpy().max() > 99):
        assert bound(of(lambda m, x, reads=reads: m.w(m.a(x)) * (9 if reads(m.a(x)) else 1))) == math.inf
    est = rc.estimate(
        of(lambda m, x: m.w(m.n(m.a(x))), n=torch.nn.LayerNorm(4)), EYE, draws=1, effort=0.01, check=False
    )
    assert "reaches native_layer_norm" in str(est)


def test_losses_projections_and_local_classes_gain():
    one, two = layer(relu), model(lambda p, x: relu(x @ p["A"]) @ p["W"], A=(4, 3), W=(3, 2))
    labels = np.array([[1, 0], [0, 1], [1, 1], [0, 0]])
    assert bound(rc.Projection(one, 3)) == bound(rc.Local(one, 9.0)) == pytest.approx(0.5)
    assert bound(rc.HammingLoss(two, labels, label_weights=[1, 3])) == pytest.approx(2 * 0.5)  # no 1/√c for one output
    assert bound(rc.RankingLoss(one, labels[:, 0])) == pytest.approx(2 * 2**0.5 / 2)
    assert bound(one, gaussian=True) > bound(one)
    assert not rc.upper_bounds(rc.HammingLoss(layer(jnp.exp), labels[:, 0]), EYE)


def test_generalization_rests_on_the_sample_alone():
    x, labels = np.eye(4)[np.arange(100) % 4], np.arange(100) % 2
    linear = model(lambda p, x: x @ p["w"], w=4)
    (only,) = rc.generalization(linear, x, labels, loss="ramp").guarantees
    assert only.slack == pytest.approx(2 * 0.1 + 3 * math.sqrt(math.log(40) / 200))
    batch_statistics = model(lambda p, x: (x - x.mean(0)) @ p["w"], w=4)
    for cls, loss, cause in (
        (linear, "hinge", "ramp"),
        (layer(jnp.exp), "ramp", "exp"),
        (batch_statistics, "ramp", "other rows"),
    ):
        with pytest.raises(rc.InputError, match=cause):
            rc.generalization(cls, x + np.linspace(0, 1, 100)[:, None], labels, loss=loss)


def test_a_file_keeps_the_bound_and_verify_recomputes_it(tmp_path):
    cls, path = layer(relu), tmp_path / "r.npz"
    rc.estimate(cls, EYE, signs=all_signs(4)[:2], effort=0.1, check=False).save(path)
    assert rc.load(path).upper == rc.load(path, model=cls).upper == pytest.approx(0.5)
    assert rc.verify(path, model=cls)
    alter(path, lambda header, _: next(b for b in header["bounds"] if b["name"] == "radcomp/graph").update(value=0.45))
    assert not rc.verify(path).differences
    assert "radcomp/graph" in rc.verify(path, model=cls).differences[0]


@pytest.mark.parametrize(
    "bent", [lambda z, c: relu(z - c), lambda z, c: jnp.maximum(z, c), lambda z, c: abs(abs(z) - c)]
)
def test_a_kink_away_from_zero_costs_no_more_than_a_bias(bent):
    """Numbers that differ by channel cannot be part of one curve, so those are always taken step by step."""
    bounds = [
        bound(model(lambda p, x, c=c: bent(x @ p["A"], c) @ p["w"], A=(4, 64), w=64), sphere(200, 4))
        for c in (0.01, 0.01 + 1e-12 * np.arange(64))
    ]
    assert bounds[0] <= (1 + 1e-6) * bounds[1]
