"""A model that is a built-in network gets its search and its bounds, and no other model does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import relu

import radcomp as rc
from radcomp.graph import values
from radcomp.models.probes.subject import Members

X = np.random.default_rng(0).normal(size=(6, 3)) + 1
SHAPES = {"a": (3, 4), "b": (4, 4), "w": (4,)}
UNIT = {"*": rc.Frobenius(1.0)}
TRUNK = np.random.default_rng(1).normal(size=(3, 3))


def model_of(apply, constraints=UNIT, **shapes):
    params = {name: np.full(shape, 0.1) for name, shape in (SHAPES | shapes).items() if shape is not None}
    return rc.Model(apply, params, constraints)


def plain(p, x, act=relu):
    return act(act(x @ p["a"]) @ p["b"]) @ p["w"]


def biased(p, x):
    return relu(relu(x @ p["a"] + p["a0"]) @ p["b"] + p["b0"]) @ p["w"] + p["w0"]


def joined(p, x):
    for name in "abw":
        x = jnp.concatenate([x if name == "a" else relu(x), jnp.ones((len(x), 1))], 1) @ p[name]
    return x


def each(a, b, w):
    return {"a*": a, "b*": b, "w*": w}


def chain_of(model, x=X):
    """The graph is all that is needed here, so the model's tests are left to the estimates below."""
    from radcomp.models import plain
    from radcomp.models.probes.subject import Way

    graph, members = model._freeze(x, Way()).graph(), Members(model._free)
    return plain.chain_of(graph, model._free, members.centres), graph, members


def assert_is(model, built_in, x=X):
    """A member on the boundary of the built-in class gives the same outputs from the boundary of the model's."""
    chain, graph, members = chain_of(model, x)
    assert chain.built_in == built_in
    problem = built_in._problem(chain.features)
    weights = Members(problem.layout).random(1.0)
    leaves = {path: a[0] for path, a in chain.leaves({name: a[None] for name, a in weights.items()}).items()}
    assert values.values(graph, leaves).ravel() == pytest.approx(problem.network(weights, problem.inputs).ravel())
    point = {path: a / model._free[path].radius for path, a in leaves.items()}
    for path, a in members.feasible.normalise(point).items():
        assert a == pytest.approx(point[path])


NET, F, BY_LAYER = rc.FNN((4, 4)), rc.Frobenius, each(*[rc.Together(rc.Frobenius(1.0))] * 3)
BIASES, WITH_BIAS = {"a0": (4,), "b0": (4,), "w0": ()}, rc.FNN((4, 4), bias=True)
CHAINS = {
    "columns": (model_of(lambda p, x: (p["w"] @ relu(p["b"] @ relu(p["a"] @ x.T))).T, a=(4, 3), w=(1, 4)), NET),
    "one example": (model_of(lambda p, x: jax.vmap(lambda row: plain(p, row))(x), w=(4, 1)), NET),
    "einsum": (model_of(lambda p, x: relu(jnp.einsum("oi,ni->no", p["b"], relu(x @ p["a"]))) @ p["w"]), NET),
    "summed head": (model_of(lambda p, x: (relu(relu(x @ p["a"]) @ p["b"]) * p["w"]).sum(-1)), NET),
    "written relu": (model_of(lambda p, x: plain(p, x, lambda z: (z + abs(z)) / 2)), NET),
    "trunk": (model_of(lambda p, x: plain(p, jnp.sin(x @ TRUNK), lambda z: jnp.maximum(z, 0))), NET),
    "leaky": (
        model_of(lambda p, x: plain(p, x, lambda z: jax.nn.leaky_relu(z, 0.2))),
        rc.FNN((4, 4), activation="leaky_relu", leak=0.2),
    ),
    "tanh": (model_of(lambda p, x: plain(p, x, jnp.tanh)), rc.FNN((4, 4), activation="tanh")),
    "gelu": (model_of(lambda p, x: plain(p, x, lambda z: jax.nn.gelu(z, False))), rc.FNN((4, 4), activation="gelu")),
    "radii": (model_of(plain, each(F(2.0), F(1e-3), F(5.0))), rc.FNN((4, 4), (2.0, 1e-3), 5.0)),
    "spectral": (model_of(plain, {"*": rc.Spectral(2.0)}), rc.FNN((4, 4), 2.0, 2.0, "spectral")),
    "two norms": (
        model_of(plain, each(F(1.0), rc.Spectral(1.0), F(1.0))),
        rc.FNN((4, 4), norm="spectral", frobenius_bound=(1.0, 2.0)),
    ),
    "rows": (model_of(plain, {"*": rc.Columns(1.0, p=1)}), rc.FNN((4, 4), norm="row-l1")),
    "biases": (model_of(biased, BY_LAYER, **BIASES), WITH_BIAS),
    "joined ones": (model_of(joined, a=(4, 4), b=(5, 4), w=(5,)), WITH_BIAS),
    "first bias": (model_of(lambda p, x: biased(p | {"b0": 0.0, "w0": 0.0}, x), BY_LAYER, a0=(4,)), NET),
    "joint heads": (model_of(plain, w=(4, 2)), rc.Projection(NET, 2, "joint", "shared")),
    "separate heads": (
        model_of(plain, each(F(1.0), F(1.0), rc.Columns(1.0)), w=(4, 2)),
        rc.Projection(NET, 2, "separate", "shared"),
    ),
}
OTHERS = {
    "tied": model_of(lambda p, x: relu(relu(relu(x @ p["a"]) @ p["b"]) @ p["b"].T) @ p["w"]),
    "residual": model_of(lambda p, x: ((h := relu(x @ p["a"])) + relu(h @ p["b"])) @ p["w"]),
    "scaled": model_of(lambda p, x: plain(p, x, lambda z: relu(2 * z))),
    "scaled weight": model_of(lambda p, x: plain(p | {"b": 2 * p["b"]}, x)),
    "capped": model_of(lambda p, x: plain(p, x, lambda z: jnp.clip(z, 0, 1e9))),
    "steep": model_of(lambda p, x: plain(p, x, lambda z: jax.nn.leaky_relu(z, 2.0))),
    "approximate gelu": model_of(lambda p, x: plain(p, x, jax.nn.gelu)),
    "sigmoid": model_of(lambda p, x: plain(p, x, jax.nn.sigmoid)),
    "mixed": model_of(lambda p, x: jnp.tanh(relu(x @ p["a"]) @ p["b"]) @ p["w"]),
    "final activation": model_of(lambda p, x: relu(plain(p, x))),
    "cast": model_of(lambda p, x: plain(p, x, lambda z: relu(z).astype(jnp.bfloat16).astype(z.dtype))),
    "mixed rows": model_of(lambda p, x: plain(p, x, lambda z: relu(z - z.mean(0)))),
    "repeated unit": model_of(lambda p, x: plain(p, x, lambda z: relu(z)[:, np.array([0, 0, 1, 2])])),
    "frozen middle": model_of(plain, each(F(1.0), rc.Fixed(), F(1.0))),
    "centred": model_of(plain, {"*": F(1.0, centre=True)}),
    "one ball": model_of(plain, {"*": rc.Together(F(1.0))}),
    "wrong axis": model_of(plain, each(rc.Columns(1.0, p=1), rc.Rows(1.0, p=1), rc.L1(1.0))),
    "wrong head": model_of(plain, each(F(1.0), F(1.0), rc.L1(1.0))),
    "nuclear": model_of(plain, each(F(1.0), rc.Nuclear(1.0), F(1.0))),
    "spectral heads": model_of(plain, {"*": rc.Spectral(1.0)}, w=(4, 2)),
    "reshaped": model_of(lambda p, x: plain(p | {"b": p["b"].reshape(4, 4)}, x), {"*": rc.Spectral(1.0)}, b=(2, 8)),
    "own bias balls": model_of(biased, **BIASES),
    "one bias for all": model_of(biased, BY_LAYER, **BIASES | {"b0": ()}),
    "missing bias": model_of(lambda p, x: biased(p | {"w0": 0.0}, x), BY_LAYER, a0=(4,), b0=(4,)),
    "fixed bias": model_of(lambda p, x: plain(p, x, lambda z: relu(z + 0.5))),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_recognised_however_it_is_written(name):
    assert_is(*CHAINS[name])


def test_a_single_row_is_data():
    assert_is(model_of(plain, a=(3, 1), b=(1, 4)), rc.FNN((1, 4)), X[:1])


@pytest.mark.parametrize("name", OTHERS)
def test_a_near_miss_is_not(name):
    assert chain_of(OTHERS[name])[0] is None


def test_layers_of_libraries():
    linen, eqx = pytest.importorskip("flax.linen"), pytest.importorskip("equinox")
    net = linen.Sequential([linen.Dense(4), linen.relu, linen.Dense(4), linen.relu, linen.Dense(1)])
    balls = {f"*_{i}/*": rc.Together(F(1.0)) for i in (0, 2, 4)}
    shapes = jax.eval_shape(net.init, jax.random.key(0), X)
    assert_is(rc.Model(net.apply, jax.tree.map(lambda a: np.ones(a.shape), shapes), balls), WITH_BIAS)
    mlp = eqx.nn.MLP(3, "scalar", 4, 2, use_bias=False, use_final_bias=False, key=jax.random.key(0))
    assert_is(rc.Model(lambda p, x: jax.vmap(p)(x), mlp, UNIT), NET)


def test_modules():
    nn = pytest.importorskip("torch").nn
    net = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.Linear(4, 4), nn.GELU(), nn.Dropout(), nn.Linear(4, 1))
    balls = {f"{i}.*": rc.Together(F(1.0)) for i in (0, 2, 5)}
    assert_is(rc.Model.from_torch(net, balls), rc.FNN((4, 4), activation="gelu", bias=True))
    net = nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.Linear(5, 4), nn.ReLU(True), nn.Linear(4, 1, bias=False))
    nn.init.zeros_(net[2].bias)
    model = rc.Model.from_torch(net, {"[24].weight": rc.Rows(1.0, p=1)}, rest=rc.Fixed())
    assert_is(model, rc.FNN((4,), norm="row-l1"))


def test_a_chain_gets_exact_suprema_which_verify_and_resume(tmp_path):
    """In one dimension the best neuron points one way or the other."""
    x, path = np.array([[3.0], [-1.0], [0.5], [-2.0]]), tmp_path / "result.npz"

    def apply(p, x):
        return relu(10 * x @ p["a"]) @ p["w"]

    model = model_of(apply, {"a": F(2.0), "w": F(0.25)}, a=(1, 4), b=None, w=(4, 1))
    est = rc.estimate(model, x, draws=4, out=path)
    longer = rc.load(path, model=model).extend(4)
    sums = np.array([longer.signs(i).ravel() for i in range(8)]) @ np.maximum(np.c_[x, -x], 0)
    assert longer.exact
    assert longer.values == pytest.approx(5 * np.abs(sums).max(1) / 4)
    assert np.mean(est.signs(1) * apply(est.witness(1), x)) == pytest.approx(est.values[1], rel=1e-6)
    assert rc.verify(path, model=model)
    assert rc.estimate(model, x, draws=4, out=path).values.tolist() == est.values.tolist()
    assert "recognised as FNN(widths=(4,), weight_bound=2.0, head_bound=0.25)" in str(est)
    assert est.upper <= rc.estimate(rc.FNN((4,), 2.0, 0.25), 10 * x, draws=4).upper * (1 + 1e-9)
    copies = rc.estimate(rc.Projection(model, 2), x, draws=2)
    copies.save(path)
    assert copies.exact
    assert rc.verify(path, model=model)


def test_wide_data_and_smaller_networks_are_searched_as_for_the_built_in_class(tmp_path):
    x, net = np.random.default_rng(0).normal(size=(3, 8)), rc.FNN((4, 4, 4), 2.0, 2.0, bias=True)

    def apply(p, x):
        return biased(p, relu(x @ p["c"] + p["c0"]))

    balls = {f"{name}*": rc.Together(F(2.0)) for name in "abcw"}
    model = model_of(apply, balls, c=(8, 4), c0=(4,), a=(4, 4), **BIASES)
    own, theirs = (rc.estimate(each, x, draws=2, effort=0.01, check=False) for each in (model, net))
    assert own.plan == theirs.plan
    assert own.values == pytest.approx(theirs.values)
    own.save(tmp_path / "result.npz")
    assert rc.verify(tmp_path / "result.npz", model=model)


def test_the_bounds_are_those_of_the_network_on_the_features_and_of_the_graph():
    model, features = CHAINS["trunk"][0], np.sin(X @ TRUNK)
    own, theirs = ({b.name: b.value for b in rc.upper_bounds(*each)} for each in ((model, X), (NET, features)))
    assert own.pop("radcomp/graph") > theirs["radcomp/relu-mean"]
    assert own == pytest.approx(theirs)
    labels = [1, 0, 0, 1, 0, 1]
    own, theirs = (rc.upper_bounds(rc.RankingLoss(a, labels), x) for a, x in ((model, X), (NET, features)))
    assert own.least_proved.value == pytest.approx(theirs.least_proved.value)


def test_a_graph_that_is_not_the_model_s_gives_nothing(monkeypatch):
    model = model_of(plain)
    monkeypatch.setattr(values, "values", lambda node, weights: np.ones(node.shape))
    assert not rc.upper_bounds(model, X)
    assert model._chain(model._check(X)) is None
