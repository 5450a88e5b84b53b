"""The graph bound: products with each example's own data, the size of the outputs, and what the walk costs."""

import math
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import all_signs

import radcomp as rc
from radcomp.bounds import steps
from radcomp.bounds.graph import each_output, obstacle
from radcomp.bounds.sample import Sample

UNIT, EYE, relu = {"*": rc.Frobenius(1.0)}, np.eye(4), jax.nn.relu


def model(apply, constraints=UNIT, *, transductive=False, **shapes):
    params = {name: np.ones(shape) for name, shape in shapes.items()}
    return rc.Model(apply, params, constraints, transductive=transductive)


def bound(cls, x=EYE, **options):
    """The graph's own, which a plain network's other bounds must not hide; for a wrapper, the least."""
    found = rc.upper_bounds(cls, x, **options)
    return next((each for each in found if each.name == "radcomp/graph"), found.least_proved).value


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_factors_by_example_and_by_channel_can_undo_every_sign():
    """With a channel for each sign vector, a constant of length 1 fits them all, although alone it has 1/√n."""
    factors = np.array(all_signs(6), float).T
    cls = model(lambda p, x: (x * jnp.abs(p["w"])) @ p["v"], w=64, v=64)
    assert bound(cls, factors) == pytest.approx(1)


def test_factors_by_example_and_by_channel_by_hand():
    """Two patterns cost √2 on the whole table, or one entry of the split table. For a bias, o[1] = √2·o[0] or less."""
    n, wide = 400, np.eye(400)
    factors = 3 * np.where(normal(n, 2) > 0, 1.0, -1.0)[:, [0, 1, 0, 1]]
    for ball, whole in ((rc.Frobenius(), 1), (rc.Spectral(), 2**0.5)):
        cls = model(
            lambda p, x: (x @ p["A"] * factors) @ p["w"],
            {"A": ball, "w": rc.Frobenius()},
            A=(n, 4),
            w=4,
            transductive=True,
        )
        assert bound(cls, wide) == pytest.approx(3 * whole / 20)
    biased = model(lambda p, x: (jnp.abs(p["b"]) * x) @ p["w"], b=4, w=4)
    thrice = model(lambda p, x: (3 * jnp.abs(-jnp.abs(p["b"]) + 0 * x)) @ p["w"], b=4, w=4)
    assert bound(biased, factors) == pytest.approx(bound(thrice, factors))


PASSINGS = [lambda edges, h: edges @ h, lambda edges, h: (edges[..., None] * h[:, None]).sum(2)]


@pytest.mark.parametrize("passing", PASSINGS)
def test_a_graph_for_each_example_by_hand(passing):
    """Node 0 hears node 0 with weights up to 2, and node 1 with weights up to 3. Each has the table √n."""
    n = 64
    edges = np.where(normal(n, 2, 2) > 0, 1.0, -1.0) * np.array([2, 3])
    nodes = np.stack([np.eye(n), np.eye(n)[::-1]], 1)
    cls = model(lambda p, x: passing(x[0], relu(x[1] @ p["A"]))[:, 0] @ p["w"], A=(n, 3), w=3)
    assert bound(cls, (edges, nodes)) == pytest.approx((2 + 3) / 8)


@pytest.mark.parametrize("passing", PASSINGS)
def test_message_passing_in_torch(passing):
    torch = pytest.importorskip("torch")
    nn, x = torch.nn, ((normal(200, 3, 3) > 0.25) * 1.0, normal(200, 3, 2))
    forward = lambda m, edges, nodes: m.w(passing(edges, m.a(nodes).tanh()).relu()).mean(1)  # noqa: E731
    net = type("Net", (nn.Module,), {"forward": forward})()
    net.a, net.w = nn.Linear(2, 4, False), nn.Linear(4, 1, False)
    twin = model(lambda p, x: (relu(passing(x[0], jnp.tanh(x[1] @ p["A"]))) @ p["w"]).mean(1), A=(2, 4), w=4)
    assert bound(rc.Model.from_torch(net, UNIT), x) == pytest.approx(bound(twin, x))
    assert bound(twin, x) < math.inf


def test_one_graph_for_all_examples_is_data_and_the_layer_below_a_weight():
    cls = model(lambda p, x: (1 + EYE) @ relu(x @ p["A"]) @ p["w"], A=(4, 3), w=3, transductive=True)
    assert bound(cls) == pytest.approx(np.linalg.norm(1 + EYE) / 4)


LOUD = {"A": rc.Frobenius(1e3), "w": rc.Frobenius(1.0)}


@pytest.mark.parametrize(
    ("apply", "balls", "size"),
    [
        (lambda p, x: jnp.tanh(x @ p["A"]) @ p["w"], LOUD, 3),
        (lambda p, x: jnp.tanh(x @ p["A"]) @ p["w"], LOUD | {"w": rc.L1(2.0)}, 2),
        (lambda p, x: jnp.sin(x @ p["A"]) @ p["w"], LOUD | {"w": rc.LInf(2.0)}, 18),
        (lambda p, x: jax.nn.sigmoid(x @ p["A"] @ p["w"]), LOUD, 1),
        (lambda p, x: jnp.tanh(x @ p["A"] @ p["w"]), {"*": rc.Frobenius(1.5)}, math.tanh(2.25)),
        (lambda p, x: relu(jnp.tanh(x @ p["A"]) - 0.25)[:, :2], LOUD, 0.75),
        (lambda p, x: jax.nn.sigmoid(-jnp.abs(x @ p["A"]))[:, 0], LOUD, 0.5),
        (lambda p, x: jnp.minimum(jnp.maximum(x @ p["A"], -1), 2).mean(1), LOUD, 2),
        (lambda p, x: jnp.tanh(x @ p["A"]).max(1) * np.array([1, -2, 0, 5]), LOUD, 2),
        (lambda p, x: jax.nn.silu(jnp.sin(jnp.sin(x @ p["A"]))) @ p["w"], UNIT, 1.1),
    ],
)
def test_the_size_of_the_outputs_by_hand(apply, balls, size):
    cls = model(lambda p, x: apply(p, x) + 1e-30 * p["w"][0], balls, A=(4, 9), w=9, transductive=True)
    assert bound(cls) == pytest.approx(size)
    assert bound(cls, gaussian=True) == pytest.approx(size * math.sqrt(2 / math.pi))


def test_gaussian_noise_on_several_outputs_gains_its_length():
    """The outputs of one example fill the unit ball of ℝ⁹, so the supremum is ‖g‖, whose mean is 2.918."""
    assert 2.918 / 9 < bound(model(lambda p, x: x @ p["A"], A=(1, 9)), np.ones((1, 1)), gaussian=True) < 3.001 / 9


def test_copies_and_rows_leave_the_size_of_each_output():
    cls = model(
        lambda p, x: jnp.tanh(x @ p["A"]) * np.outer([1, 1, 3, 3], [1, 2]),
        {"A": LOUD["A"]},
        A=(4, 2),
        transductive=True,
    )
    assert each_output(cls, Sample(math.nan, EYE, copies=5)) == pytest.approx([2, 4])
    assert each_output(cls, Sample(math.nan, EYE), np.array([2, 3])) == pytest.approx([3, 6])


LAYERS = [
    lambda p, h, x: x[0] @ h,
    lambda p, h, x: PASSINGS[1](x[0], h),
    lambda p, h, x: h @ x[0],
    lambda p, h, x: h * x[1],
    lambda p, h, x: h * p["b"] + p["b"],
    lambda p, h, x: h @ p["B"],
    lambda p, h, x: h @ jnp.abs(p["B"]) * jax.nn.sigmoid(p["B"].sum(0)),
    lambda p, h, x: jnp.tanh(h) - 0.5,
    lambda p, h, x: jax.nn.sigmoid(-h),
    lambda p, h, x: jax.nn.gelu(h),
    lambda p, h, x: jnp.maximum(h, -h[:, ::-1]),
    lambda p, h, x: jnp.sin(h) + p["B"],
]
BALLS = [rc.Frobenius, rc.L1, rc.LInf, rc.Spectral, rc.Nuclear, lambda r: rc.Rows(r, p=1), lambda r: rc.Columns(r, p=3)]


@pytest.mark.parametrize("seed", range(8))
def test_random_graph_networks_against_all_signs(seed):
    """The best of many members, for each sign vector. With one example, that is the largest output."""
    rng = np.random.default_rng(seed)
    layers, n = rng.choice(LAYERS, 3), (1, 6)[seed % 2]

    def apply(p, x):
        h = x[1] @ p["A"] + 1e-30 * p["b"]
        for layer in layers:
            h = layer(p, h, x)
        return h.mean(1) @ p["B"][0]

    balls = {name: rng.choice(BALLS)(rng.choice([0.3, 3])) for name in "AB"} | {"b": rc.LInf(1.0)}
    cls, x = model(apply, balls, A=(2, 2), B=(2, 2), b=2), tuple(rng.normal(0.5, size=(2, n, 2, 2)))
    members = {}
    for name, block in cls._layout.items():
        draws = rng.normal(size=(4000, *block.shape)) ** rng.choice([1, 5], (4000, *[1] * block.rank))
        members[name] = block.radius * block.ball.normalise(draws, block.rank)
    outputs = np.asarray(jax.jit(jax.vmap(apply, (0, None)))(members, x))
    assert 0 < np.abs(outputs @ np.array(all_signs(n)).T).max(0).mean() / n <= 1.00001 * bound(cls, x) < math.inf


def test_computed_weights_by_hand():
    """An absolute value keeps the Frobenius norm, √3 here, but not the operator norm. A sigmoid adds ½."""
    n, balls = 400, {"A": rc.Spectral(1.0), "w": rc.Frobenius(1.0)}
    for apply, norm in (
        (lambda p, x: x @ jnp.abs(p["A"]) @ p["w"], 3**0.5),
        (lambda p, x: x @ p["A"] @ jax.nn.sigmoid(p["w"]), 1 / 4 + 3**0.5 / 2),
        (lambda p, x: x @ p["A"].sum(1) + 1e-30 * p["w"][0], 3),
    ):
        assert bound(model(apply, balls, A=(n, 3), w=3), np.eye(n)) == pytest.approx(norm / 20)


DESIGN = normal(5, 4) / 3
UPDATES = [
    lambda w: w + 0.1 * w[::-1],
    lambda w: 0.5 * w[np.array([1, 2, 3, 0])] + 0.5 * w[np.array([1, 0, 2, 3])],
    lambda w: w - 0.01 * jax.grad(lambda w: ((DESIGN @ w - 1) ** 2).sum())(w),
    lambda w: w - 0.01 * DESIGN.T @ jax.nn.sigmoid(DESIGN @ w),
    lambda w: w - 0.01 * (DESIGN.T * jnp.tanh((DESIGN * w).sum(1))).mean(1),
]


def unrolled(update, count):
    return model(lambda p, x: x @ jax.lax.scan(lambda w, _: (update(w), 0), p["w"], length=count)[0], w=4)


@pytest.mark.parametrize("update", UPDATES)
def test_the_work_is_linear_in_the_steps(update, monkeypatch):
    taken, once = [], steps.Steps.once
    monkeypatch.setattr(steps.Steps, "once", lambda *given: taken.append(0) or once(*given))
    assert bound(unrolled(update, 40)) < math.inf
    short = len(taken)
    assert bound(unrolled(update, 120)) < math.inf
    assert len(taken) - short < 3.5 * short


def test_a_weight_that_is_reused_two_hundred_times():
    assert bound(unrolled(UPDATES[0], 200)) == pytest.approx(1.1**200 / 2)


@pytest.mark.parametrize(
    "hidden", [lambda p, x: x @ p["A"], lambda p, x: (x @ p["A"]).T[:2].T, lambda p, x: x + p["w"]]
)
@pytest.mark.parametrize("head", [lambda p, h: h @ p["w"][: h.shape[1]], lambda p, h: h.sum(1)])
def test_a_wide_layer_is_refused_before_it_is_allocated(hidden, head):
    cls = model(lambda p, x: head(p, relu(hidden(p, x))), A=(1, 8192), w=8192)
    x = cls._check(normal(100_000, 1))
    tracemalloc.start()
    cause, peak = obstacle(cls, x), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "use fewer rows" in cause
    assert peak < 2**27


def test_a_graph_that_disagrees_with_its_model_gives_no_bound():
    cls = model(lambda p, x: relu(x @ p["w"]), w=4)
    x = cls._check(EYE)
    assert bound(cls, x) == pytest.approx(0.5)
    cls._graph(x).agrees = lambda _: False
    assert "does not reproduce" in obstacle(cls, x)
    assert each_output(cls, Sample(math.nan, x)) == math.inf
