"""What is measured is the user's own model, and their module is left as it was."""

import copy
import math
import random
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import all_signs, module, random_signs, sphere

import radcomp as rc
from radcomp.core.jax_names import enable_x64

UNIT, X, SIGNS = {"*": rc.Frobenius(1.0)}, sphere(6, 3) + 1, random_signs(3, 6)
LINEAR = np.linalg.norm(SIGNS @ X, axis=1) / 6
QUICK = {"effort": 0.1, "check": False}


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def values(model, x=X):
    return rc.estimate(model, x, signs=SIGNS, **QUICK).values


def proved(model, x=X):
    return rc.upper_bounds(model, x).least_proved.value


def layer(torch):
    return torch.nn.Linear(3, 1, bias=False)


def behind_a_lambda(torch):
    net = module(lambda m, x: (m.a(x) + m.skip(x))[:, 0], a=layer(torch), b=layer(torch))
    net.skip = lambda x: net.b(torch.nn.functional.dropout(x, 0.5, net.training))
    return net


def in_a_list_and_a_tuple(torch):
    a, b = (torch.nn.Parameter(torch.ones(3)) for _ in range(2))
    return module(lambda m, x: x @ (m.listed[0] + m.held["b"][0]), a=a, b=b, listed=[a], held={"b": (b,)})


def added_by_a_hook(torch):
    net = module(lambda m, x: m.a(x)[:, 0], a=layer(torch), b=layer(torch))
    net.a.register_forward_hook(lambda _, inputs, outputs: outputs + net.b(inputs[0]))
    return net


def collected_by_a_hook(torch):
    found = {}
    net = module(lambda m, x: (m.a(x) + 0 * m.b(x) + m.found["b"])[:, 0], a=layer(torch), b=layer(torch), found=found)
    net.b.register_forward_hook(lambda _, __, outputs: found.update(b=outputs))
    return net


def not_to_be_copied(torch):
    return module(lambda m, x: (m.a(x) + m.b(x))[:, 0], a=layer(torch), b=layer(torch), lock=threading.Lock())


ALIASED = [behind_a_lambda, in_a_list_and_a_tuple, added_by_a_hook, collected_by_a_hook, not_to_be_copied]


def state_of(net):
    """All that a user could look at."""
    tensors = [*net.parameters(), *net.buffers()]
    parts = [(part.training, list(vars(part)), list(getattr(part, "found", ()))) for part in net.modules()]
    return parts, [(id(a), a.data_ptr(), a._version, a.dtype, a.grad, a.detach().numpy().tobytes()) for a in tensors]


@pytest.mark.parametrize("make", ALIASED)
def test_a_parameter_moves_wherever_it_is_used(make, torch, tmp_path):
    before, model = state_of(net := make(torch)), rc.Model.from_torch(net, UNIT)
    est = rc.estimate(model, X, signs=SIGNS, out=tmp_path / "r.npz")
    assert est.exact
    assert est.values == pytest.approx(2 * LINEAR)
    assert 2 * np.linalg.norm(all_signs(6) @ X, axis=1).mean() / 6 <= proved(model) < math.inf
    assert rc.verify(tmp_path / "r.npz", model=model)
    assert state_of(net) == before


@pytest.mark.parametrize("view", [lambda w: w.detach().T, lambda w: w.detach().numpy().T])
@pytest.mark.parametrize(("radius", "offset"), [(1.0, 0.0), (1e-7, 0.0), (1.0, 1e4)])
def test_shared_memory_is_refused_by_name(view, radius, offset, torch):
    net = module(lambda m, x: m.a(x) + m.b(x) + x @ torch.as_tensor(m.t) + offset, a=layer(torch), b=layer(torch))
    net.t = view(net.b.weight)
    model, labels = rc.Model.from_torch(net, {"*": rc.Frobenius(radius, centre=True)}), np.arange(6) % 2
    for call in (
        lambda: rc.estimate(model, X),
        lambda: rc.upper_bounds(model, X),
        lambda: rc.generalization(model, X, labels, loss="ramp"),
        lambda: rc.sweep(rc.Projection(model, 2), X, {"n": [4, 6]}),
    ):
        with pytest.raises(rc.InputError, match=r"cannot set 'b\.weight'"):
            call()


def test_a_fault_that_only_the_search_reaches_is_caught_at_the_witness(torch):
    net = module(lambda m, x: x @ m.w + 9 * (m.t.abs().max() > 0.97), w=torch.nn.Parameter(torch.zeros(3)))
    net.t = net.w.detach()
    model, x = rc.Model.from_torch(net, UNIT), np.eye(3)[[0, 0, 0, 0]]
    model._check(x)
    with pytest.raises(rc.InputError, match="cannot set 'w'"):
        rc.estimate(model, x, draws=4)


def test_a_graph_that_is_not_the_model_gives_no_bound(torch):
    def forward(m, x):
        return 0.01 * x @ m.w + torch.tensor([row @ m.w for row in x])

    est = rc.estimate(rc.Model.from_torch(module(forward, w=torch.nn.Parameter(torch.zeros(3))), UNIT), X, signs=SIGNS)
    assert est.values == pytest.approx(1.01 * LINEAR, rel=0.02)
    assert not est.bounds
    assert est.upper == math.inf


def test_a_cast_that_rounds_is_kept(torch):
    w = torch.nn.Parameter(torch.ones(1))
    net = module(lambda m, x: x @ m.w.to(torch.float8_e5m2).to(x.dtype), w=w)
    in_jax = rc.Model(lambda w, x: x @ w.astype(jnp.float8_e5m2).astype(x.dtype), np.ones(1), {"*": rc.Frobenius(0.95)})
    for model in (rc.Model.from_torch(net, {"*": rc.Frobenius(0.95)}), in_jax):
        est = rc.estimate(model, [[1.0]], **QUICK)
        assert (est.estimate, est.upper) == (1, math.inf)


def test_rounding_that_is_part_of_the_model_is_measured_in_its_own_precision(torch):
    """Float32 has no fractions from 2²³ on, so 0.6 rounds to 1."""
    ball, net = {"*": rc.LInf(0.6)}, module(lambda m, x: x @ (m.w + 2.0**23 * 1.5 - 2.0**23 * 1.5))
    net.w = torch.nn.Parameter(torch.ones(8))
    est = rc.estimate(rc.Model.from_torch(net, ball), np.eye(8)[:1], **QUICK)
    assert (est.estimate, est.upper) == (1, math.inf)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16"])
@pytest.mark.parametrize(("offset", "radius"), [(0, 1.0), (1e3, 1e-4), (1e3, 30.0)])
def test_rounding_alone_costs_no_bound(dtype, offset, radius, torch):
    nn = torch.nn
    net = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))
    model = rc.Model.from_torch(net.to(getattr(torch, dtype)), {"*": rc.Frobenius(radius, centre=True)})
    assert proved(model, sphere(300, 3) + offset) < math.inf


def test_a_model_is_the_module_as_it_came(torch):
    net = module(lambda m, x: m.scale * m.a(x)[:, 0], a=layer(torch), scale=1.0)
    first = rc.Model.from_torch(net, UNIT)
    net.scale = 3.0
    second = rc.Model.from_torch(net.double(), UNIT)
    assert (*values(first), *values(second)) == pytest.approx([*LINEAR, *3 * LINEAR])
    assert (net.scale, net.a.weight.dtype) == (3, torch.float64)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_the_module_is_left_as_it_was_after_any_failure(error, torch):
    calls, nn = [], torch.nn

    def forward(m, x):
        calls.append(None)
        m.latest, m.seen = x, m.seen.add_(1)
        if len(calls) >= last:
            raise error
        return m.inner(x)

    for last in (1, 2, 3, 4, 6, 8, 40, 45):  # noqa: B007
        net = module(forward, norm=nn.BatchNorm1d(3), a=layer(torch), seen=torch.zeros(()))
        net.inner = lambda x, net=net: net.a(net.norm(x))
        before = state_of(net)
        calls.clear()
        with pytest.raises((error, rc.InputError)):
            rc.Model.from_torch(net, UNIT)._check(X)
        assert state_of(net) == before
        assert net.seen == 0


def test_an_eval_mode_that_writes_to_the_weights_leaves_no_mark(torch):
    net = module(lambda m, x: m.a(x), a=layer(torch))
    type(net).train = lambda m, mode=True: m.a.weight.data.add_(0.1)
    before = state_of(net)
    assert rc.Model.from_torch(net, UNIT).params["a.weight"] == pytest.approx(net.a.weight.detach().numpy() + 0.1)
    assert state_of(net) == before


def test_each_model_is_traced_anew(tmp_path):
    settings, scales = {"power": 1}, np.ones(3)

    @jax.jit
    def apply(p, x):
        return 2.0 ** settings["power"] * x @ (p["w"] * p["mask"] * scales)

    params = {"w": np.zeros(3), "mask": np.array([True, False, False])}
    models, found = [], []
    for change in (dict, lambda: params["mask"].fill(True), lambda: settings.update(power=2), lambda: scales.fill(5)):
        change()
        models.append(rc.Model(apply, params, {"w": rc.Frobenius()}))
        found.append(values(models[-1]))
    np.testing.assert_allclose(found, [2 * np.abs(SIGNS @ X[:, 0]) / 6, 2 * LINEAR, 4 * LINEAR, 20 * LINEAR])
    rc.estimate(models[-1], X, draws=2, out=tmp_path / "r.npz")
    scales.fill(6)
    with pytest.raises(rc.InputError, match="choose another"):
        rc.estimate(rc.Model(apply, params, {"w": rc.Frobenius()}), X, draws=2, out=tmp_path / "r.npz")
    with pytest.raises(rc.InputError, match="changed since"):
        values(models[-1])


def test_equal_traces_share_their_compiled_functions():
    def searched(radius):
        model = rc.Model(lambda w, x: jnp.tanh(x @ w), np.ones(3), {"*": rc.Frobenius(radius)})
        return model._problem(model._check(X)).inputs["model"].traced().func

    assert searched(1.0) is searched(2.0)


@pytest.mark.parametrize("is_x64", [False, True])
def test_random_features_are_those_that_the_user_gets(is_x64):
    def features(x):
        return jnp.cos(x @ jax.random.normal(jax.random.key(1), (3, 5)) + jax.random.uniform(jax.random.key(2), (5,)))

    with enable_x64(is_x64):
        best = np.linalg.norm(SIGNS @ np.asarray(features(X)), axis=1) / 6
        model = rc.Model(lambda w, x: features(x) @ w, np.ones(5), UNIT)
        assert rc.estimate(model, X, signs=SIGNS, solver="exact").values == pytest.approx(best, rel=1e-5)
        assert rc.estimate(model, X, signs=SIGNS, solver="search", **QUICK).values == pytest.approx(best, rel=1e-3)


def test_a_function_that_is_random_is_refused():
    rng = random.Random(0)
    with pytest.raises(rc.InputError, match="no fixed function"):
        rc.Model(lambda w, x: rng.random() * x @ w, np.ones(3), UNIT)._check(X)


@pytest.mark.parametrize("library", ["linen", "nnx"])
@pytest.mark.parametrize("cell", ["LSTMCell", "GRUCell"])
def test_the_recurrent_layers_of_flax(library, cell):
    import flax.linen as linen

    x = np.float32(sphere(6, 4, 2))
    if library == "linen":
        rnn = linen.RNN(getattr(linen, cell)(3))
        run, params = rnn.apply, rnn.init(jax.random.key(0), x)
    else:
        nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
        graph, params = nnx.split(nnx.RNN(getattr(nnx, cell)(2, 3, rngs=nnx.Rngs(0))))
        run = lambda p, x: nnx.merge(graph, p)(x)  # noqa: E731
    parts = lambda p, x: run(p["rnn"], x)[:, -1] @ p["head"], {"rnn": params, "head": np.ones(3)}
    best = np.linalg.norm(SIGNS @ np.asarray(run(params, x))[:, -1], axis=1) / 6
    assert values(rc.Model(*parts, {"head": rc.Frobenius()}, rest=rc.Fixed()), x) == pytest.approx(best, rel=1e-4)
    if cell == "GRUCell":
        assert (values(rc.Model(*parts, {"head": rc.Frobenius()}, rest=rc.Frobenius(centre=True)), x) > best).all()


def test_sparse_embeddings_parameters_and_buffers(torch):
    table, ids = torch.nn.Embedding(4, 1, sparse=True), np.array([0, 1, 2, 3, 1, 2])
    best = np.abs(SIGNS @ np.eye(4)[ids]).sum(1) / 6
    bag = torch.nn.EmbeddingBag(4, 1, sparse=True)
    for net, x in ((table, ids), (bag, ids[:, None])):
        model = rc.Model.from_torch(net, {"*": rc.LInf()})
        assert rc.estimate(model, x, signs=SIGNS[..., None], solver="search").values == pytest.approx(best, rel=1e-3)
    diagonal = torch.diag(torch.tensor([1.0, 0, 2])).to_sparse()
    net = module(lambda m, x: torch.sparse.mm(m.s, x.T).sum(0), s=torch.nn.Parameter(diagonal))
    est = rc.estimate(rc.Model.from_torch(net, UNIT), X, signs=SIGNS, **QUICK)
    assert est.values == pytest.approx(np.linalg.norm(SIGNS @ X[:, ::2], axis=1) / 6, rel=1e-3)
    net.load_state_dict(est.witness(0))
    net = module(lambda m, x: torch.sparse.mm(m.s, x.T).T @ m.w, w=torch.nn.Parameter(torch.ones(3)))
    net.register_buffer("s", diagonal)
    assert values(rc.Model.from_torch(net, UNIT)) == pytest.approx(np.linalg.norm(SIGNS @ X * [1, 0, 2], axis=1) / 6)


def random_module(torch, rng):
    """A sum of branches that reach their layers by aliases, hooks, ties, shared memory and casts."""
    nn, net, branches = torch.nn, module(lambda m, x: sum(branch(m, x) for branch in m.branches)[:, 0]), []
    for i in range(rng.integers(1, 4)):
        name, scale, kind = f"layer{i}", float(10 ** rng.uniform(-1, 2)), rng.integers(9)
        net.add_module(name, own := nn.Linear(3, 1, bias=False))
        view, narrow = own.weight.detach(), [torch.float8_e5m2, torch.bfloat16, torch.float32][rng.integers(3)]
        if kind == 0 and i:
            own.weight = net.layer0.weight
        if kind == 1:
            own.register_forward_hook(lambda _, inputs, outputs, own=own: outputs + 9 * inputs[0] @ own.weight.T)
        setattr(net, f"list{i}", [own.weight])
        forward = {
            2: lambda m, x, own=own: own(x),
            3: lambda m, x, i=i: x @ getattr(m, f"list{i}")[0].T,
            4: lambda m, x, name=name, view=view: 0.01 * getattr(m, name)(x) + x @ view.T,
            5: lambda m, x, name=name, narrow=narrow: x @ getattr(m, name).weight.to(narrow).to(x.dtype).T,
            6: lambda m, x, name=name: torch.tensor([[each] for each in getattr(m, name)(x)[:, 0]]),
            7: lambda m, x, name=name: x @ getattr(m, name).weight.data.T,
        }.get(kind, lambda m, x, name=name: getattr(m, name)(x))
        activation = [torch.relu, torch.clone][rng.integers(2)]
        branches.append(lambda m, x, f=forward, g=activation, scale=scale: scale * g(f(m, x)))
    net.branches = branches
    return net


def test_no_proved_bound_is_below_replayed_members(torch):
    """On one row the complexity is half the spread of the outputs, and members along the row come close to it."""
    bounded, x = 0, X[:1] / np.linalg.norm(X[0])
    for seed in range(40):
        rng = np.random.default_rng(seed)
        net, radius = random_module(torch, rng), rng.uniform(0.5, 2)
        try:
            bound = proved(rc.Model.from_torch(net, {"*": rc.Frobenius(radius)}), x)
        except rc.InputError:
            continue
        outputs = []
        for sign in (1, -1):
            net.load_state_dict(dict.fromkeys(copy.copy(net.state_dict()), torch.tensor(sign * radius * x)))
            outputs.append(net(torch.tensor(np.float32(x))).item())
        assert (outputs[0] - outputs[1]) / 2 <= bound * (1 + 1e-6), seed
        bounded += bound < math.inf
    assert bounded >= 12
