"""Activations are read from their arithmetic: their constants, their values, and their twins in PyTorch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import radcomp as rc
from radcomp.core.jax_names import enable_x64
from radcomp.graph import curves
from radcomp.graph import jax_reader as jax_graph
from radcomp.graph.nodes import Curve
from radcomp.graph.values import values

nn, UNIT, EYE = jax.nn, {"*": rc.Frobenius(1.0)}, np.eye(4)
GRID = np.unique([*np.linspace(-30, 30, 6001), -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 20])
LOG2, SELU = np.log(2), 1.0507009873554805 * 1.6732632423543772 / 2
SLOPES = np.array([0.1, 0.3, -0.5, 0.25])
SOFTPLUS, MISH = (LOG2, 0.5, 0.25, 0.25), (0, 0.48795, 0, 0.60055)
CASES = {
    "hard_tanh": (nn.hard_tanh, lambda t: t.nn.Hardtanh(inplace=True), (0, 0.5, 0, 0.5)),
    "clip": (lambda z: jnp.clip(-2 * z, 1, 3), lambda t: lambda z: (-2 * z).clamp_(1, 3), (1, -1, 0, 1)),
    "relu6": (nn.relu6, lambda t: t.nn.ReLU6(), (0, 0.5, 0, 0.5)),
    "hard_sigmoid": (nn.hard_sigmoid, lambda t: t.nn.Hardsigmoid(), (0.5, 1 / 12, 0, 1 / 12)),
    "hard_swish": (nn.hard_swish, lambda t: t.nn.Hardswish(), (0, 0.5, 0.5, 0.5)),
    "elu": (nn.elu, lambda t: t.nn.ELU(inplace=True), (0, 0.5, 0, 0.5)),
    "small elu": (partial(nn.elu, alpha=0.2), lambda t: t.nn.ELU(0.2), (0, 0.5, 0.4, 0.1)),
    "own elu": (
        lambda z: jnp.where(z > 0, z, jnp.expm1(z)),
        lambda t: lambda z: t.where(z < 0, z.exp() - 1, z),
        (0, 0.5, 0, 0.5),
    ),
    "selu": (nn.selu, lambda t: t.nn.SELU(inplace=True), (0, SELU, 0, SELU)),
    "celu": (partial(nn.celu, alpha=3.0), lambda t: t.nn.CELU(3.0, inplace=True), (0, 0.5, 0, 0.5)),
    "softplus": (nn.softplus, lambda t: t.nn.Softplus(threshold=50), SOFTPLUS),
    "steep softplus": (lambda z: nn.softplus(4 * z) / 4, lambda t: t.nn.Softplus(4, 50), (LOG2 / 4, *SOFTPLUS[1:])),
    "logaddexp": (lambda z: jnp.logaddexp(0, z), lambda t: lambda z: t.logaddexp(z, t.zeros_like(z)), SOFTPLUS),
    "log1p": (lambda z: jnp.log1p(jnp.exp(z)), lambda t: lambda z: (1 + z.exp()).log_(), SOFTPLUS),
    "log_sigmoid": (nn.log_sigmoid, lambda t: t.nn.LogSigmoid(), (-LOG2, 0.5, -0.25, 0.25)),
    "own sigmoid": (lambda z: 1 / (1 + jnp.exp(-z)), lambda t: lambda z: 1 / (1 + (-z).exp()), (0.5, 1 / 8, 0, 1 / 8)),
    "mish": (nn.mish, lambda t: t.nn.Mish(inplace=True), MISH),
    "own mish": (
        lambda z: z * jnp.tanh(jnp.log(1 + jnp.exp(z))),
        lambda t: lambda z: z * t.nn.Softplus()(z).tanh(),
        MISH,
    ),
    "prelu": (lambda z: jnp.where(z >= 0, z, 0.25 * z), lambda t: t.nn.PReLU().double(), (0, 0.625, 0.375, 0)),
}


def in_jax(function, z=GRID):
    with enable_x64():
        return jax_graph.read(lambda p: function(p["z"]), {"z": z}), np.asarray(jax.jit(function)(z))


def in_torch(make, z=GRID):
    torch = pytest.importorskip("torch")
    from radcomp.graph import torch_reader as torch_graph

    function = make(torch)
    node = torch_graph.read(lambda p: function(p["z"]), {"z": torch.tensor(z)})
    return node, function(torch.tensor(z)).detach().numpy()


def parts(node):
    source, terms = next(iter(node.forms.items()))
    assert source.name == "z"
    return curves.activation(terms)


def check(node, outputs):
    """The parts must account for the function's own values: what they leave has no slope above the constant."""
    np.testing.assert_allclose(values(node, {"z": GRID}), outputs, rtol=1e-7, atol=1e-12)
    f = parts(node)
    rest = outputs - f.offset - f.linear * GRID - f.absolute * np.abs(GRID)
    assert (np.abs(np.diff(rest)) <= f.lipschitz * np.diff(GRID) + f.jump + 1e-12).all()
    assert abs(rest[GRID == 0].item()) < 1e-12
    return f


@pytest.mark.parametrize("framework", [0, 1], ids=["jax", "torch"])
@pytest.mark.parametrize("name", CASES)
def test_the_parts_of_an_activation(name, framework):
    found = check(*(in_jax, in_torch)[framework](CASES[name][framework]))
    assert found == pytest.approx((*CASES[name][2], 0), abs=1e-9)


def test_the_slopes_of_mish_are_covered_closely():
    slopes = np.diff(GRID * np.tanh(np.log1p(np.exp(GRID)))) / np.diff(GRID)
    low, high = curves.MISH_SLOPES
    assert low < slopes.min() < low + 1e-4
    assert high - 1e-4 < slopes.max() < high


@pytest.mark.parametrize("seed", range(60))
def test_random_compositions_are_read_rightly(seed):
    def make(torch):
        rng, steps = np.random.default_rng(seed), []
        for name in [*rng.choice(["hard_tanh", "relu6", "prelu", "clip"], 2), rng.choice(list(CASES))]:
            steps.append((CASES[name][1](torch), *rng.normal(size=2).tolist(), float(rng.choice([0, 0.5]))))

        def function(z):
            for f, scale, shift, skip in steps:
                z = f(scale * z + shift) + skip * z
            return z

        return function

    node, outputs = in_torch(make)
    np.testing.assert_allclose(values(node, {"z": GRID}), outputs, rtol=1e-7, atol=1e-10)
    if isinstance(node, Curve) and next(iter(node.forms)).name == "z" and parts(node):
        check(node, outputs)


@pytest.mark.parametrize(
    "function",
    [
        jnp.expm1,
        lambda z: jnp.where(z < 0, z, jnp.expm1(z)),
        lambda z: jnp.where(z > 0, z, jnp.exp(z)),
        lambda z: jnp.where(z > 1, 2.0, z),
        lambda z: nn.relu(z) ** 2,
        lambda z: jnp.log(jnp.exp(z) - 0.25),
        lambda z: 1 / (3 - jnp.exp(z)),
        lambda z: z * nn.softplus(z),
        lambda z: z * jnp.tanh(nn.softplus(z + 5)),
        lambda z: z * jnp.tanh(z + 5),
        lambda z: 1 / (z + 2),
    ],
)
def test_what_is_not_known_to_be_lipschitz_has_no_bound(function):
    assert not rc.upper_bounds(layer(function), EYE)


def layer(function):
    return rc.Model(lambda p, x: function(x @ p["A"]) @ p["w"], {"A": np.ones((4, 4)), "w": np.ones(4)}, UNIT)


def torch_layer(middle, free=UNIT):
    torch = pytest.importorskip("torch")
    net = torch.nn.Sequential(torch.nn.Linear(4, 4, False), middle, torch.nn.Linear(4, 1, False))
    return rc.Model.from_torch(net.double(), {"[02].*": rc.Frobenius(1.0)}, rest=rc.Fixed())


def bound(model, x=EYE):
    return next((bound.value for bound in rc.upper_bounds(model, x) if bound.name == "radcomp/graph"), np.inf)


def test_a_slope_for_each_channel():
    """On I₄ both tables are 2. The parts (1 ± slope)/2 are at most 0.65 and 0.75."""
    expected = pytest.approx(2 * (0.65 + 0.75) / 4)
    for function in (
        lambda z: jnp.where(z >= 0, z, SLOPES.copy() * z),
        lambda z: jnp.where(z < 0, z * SLOPES.copy(), z),
        lambda z: jnp.maximum(SLOPES.copy() * z, z),
    ):
        z = np.random.default_rng(0).normal(size=(9, 4))
        node, outputs = in_jax(function, z)
        np.testing.assert_allclose(values(node, {"z": z}), outputs)
        assert bound(layer(function), np.eye(4)) == expected
    torch = pytest.importorskip("torch")
    prelu = torch.nn.PReLU(4)
    prelu.weight.data = torch.tensor(SLOPES)
    assert bound(torch_layer(prelu)) == expected


def test_a_free_slope_is_a_scale():
    def apply(p, x):
        return jnp.where((z := x @ p["A"]) >= 0, z, p["a"] * z)

    rng = np.random.default_rng(0)
    p, x = {"A": rng.normal(size=(4, 4)), "a": rng.normal(size=4)}, rng.normal(size=(9, 4))
    with enable_x64():
        np.testing.assert_allclose(values(jax_graph.read(partial(apply, x=x), p), p), apply(p, x))
    assert bound(rc.Model(lambda p, x: apply(p, x)[:, 0], p, UNIT)) == pytest.approx((2 + 2) / 4)


def test_the_layers_of_flax_and_equinox():
    linen, eqx = pytest.importorskip("flax.linen"), pytest.importorskip("equinox")
    flax_prelu = partial(linen.PReLU().apply, {"params": {"negative_slope": np.float32(0.25)}})
    for function in (flax_prelu, eqx.nn.PReLU(0.25)):
        assert check(*in_jax(partial(function))) == pytest.approx((0, 0.625, 0.375, 0, 0))


@pytest.mark.parametrize("name", ["hard_tanh", "selu", "softplus", "mish"])
def test_twins_get_one_bound_which_is_above_the_mean_over_all_signs(name):
    x, model = 3 * np.random.default_rng(0).normal(1, 1, (5, 4)), layer(CASES[name][0])
    est = rc.estimate(model, x, exhaustive=True, effort=0.1, check=False)
    assert 0 < est.estimate <= bound(model, x) < np.inf
    assert bound(torch_layer(CASES[name][1](pytest.importorskip("torch"))), x) == pytest.approx(bound(model, x))


def test_a_long_chain_keeps_few_forms():
    def chain(z):
        return jax.lax.scan(lambda h, _: (0.999 * nn.leaky_relu(h, 0.999), None), z, length=200)[0]

    node, outputs = in_jax(chain)
    assert len(node.forms) <= 16
    assert check(node, outputs).linear == pytest.approx((0.999**200 + 0.999**400) / 2)


@pytest.mark.parametrize(("beta", "threshold"), [(1, 20), (3, 20), (0.5, 5), (-2, 6)])
def test_the_threshold_of_softplus_is_a_jump(beta, threshold):
    found = check(*in_torch(lambda torch: torch.nn.Softplus(beta, threshold)))
    assert found.jump == pytest.approx(np.log1p(np.exp(-threshold)) / abs(beta), rel=1e-5)


def test_softplus_gets_the_bound_of_its_twin():
    softplus, x = pytest.importorskip("torch").nn.Softplus(), np.random.default_rng(0).normal(size=(50, 4))
    assert bound(torch_layer(softplus), x) == pytest.approx(bound(layer(nn.softplus), x), rel=1e-7)


def stepped(t):
    return jnp.where(t > 0, 201.0, 200.0)


def test_the_cost_of_a_jump_does_not_fall_with_the_rows():
    model, x = rc.Model(lambda w, x: stepped(x @ w), np.ones(1), UNIT), np.full((10**4, 1), 1e-9)
    assert bound(model, x) == pytest.approx(1 + 200 / 100)


def test_a_jump_counts_in_a_weight_and_in_the_size_of_the_outputs():
    for apply in (lambda w, x: x @ stepped(w), lambda w, x: stepped(x @ w)):
        assert bound(rc.Model(apply, np.ones(1), UNIT), np.ones((1, 1))) == pytest.approx(201)
