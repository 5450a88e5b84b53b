"""What the readers make of pooling, slices, sparse tensors and casts, and the memory that they take."""

import tracemalloc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import radcomp as rc
from radcomp.core.jax_names import enable_x64
from radcomp.graph import jax_reader as jax_graph
from radcomp.graph.nodes import Opaque
from radcomp.graph.values import values

UNIT = {"*": rc.Frobenius(1.0)}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def read(torch, function, z):
    from radcomp.graph import torch_reader as torch_graph

    return torch_graph.read(lambda p: function(p["z"]), {"z": torch.tensor(z)})


def replays(torch, function, z):
    np.testing.assert_allclose(values(read(torch, function, 0 * z), {"z": z}), function(torch.tensor(z)), atol=1e-12)


@pytest.mark.parametrize("kind", ["Avg", "Max"])
@pytest.mark.parametrize(
    ("shape", "size"), [((7,), 3), ((3,), 5), ((5, 7), (3, 4)), ((6, 5), (None, 2)), ((4, 4), 1), ((3, 4, 5), 2)]
)
def test_adaptive_pooling(torch, kind, shape, size):
    replays(torch, getattr(torch.nn, f"Adaptive{kind}Pool{len(shape)}d")(size), normal(2, 3, *shape) - 2)


@pytest.mark.parametrize("kind", ["Avg", "Max"])
def test_adaptive_pooling_gets_the_bound_of_its_windows(torch, kind):
    def apply(p, x):
        h = jnp.einsum("oc,nct->not", p["K"], x)
        windows = [(jnp.mean if kind == "Avg" else jnp.max)(h[..., a:b], -1) for a, b in ((0, 2), (1, 4), (3, 5))]
        return jnp.stack(windows, -1).reshape(len(x), -1) @ p["w"]

    nn, x, model = torch.nn, normal(5, 2, 5), rc.Model(apply, {"K": np.ones((2, 2)), "w": np.ones(6)}, UNIT)
    pool = getattr(nn, f"Adaptive{kind}Pool1d")(3)
    net = nn.Sequential(nn.Conv1d(2, 2, 1, bias=False), pool, nn.Flatten(), nn.Linear(6, 1, False))
    found = rc.upper_bounds(rc.Model.from_torch(net, UNIT), x).least_proved.value
    assert found == pytest.approx(rc.upper_bounds(model, x).least_proved.value)
    assert rc.estimate(model, x, exhaustive=True, effort=0.1, check=False).estimate <= found < np.inf


@pytest.mark.parametrize("kind", ["Avg", "Max"])
def test_the_adaptive_pooling_of_equinox(kind):
    pool, z = jax.vmap(getattr(pytest.importorskip("equinox").nn, f"Adaptive{kind}Pool2d")((2, 3))), normal(2, 2, 5, 7)
    with enable_x64():
        np.testing.assert_allclose(values(jax_graph.read(lambda p: pool(p["z"]), {"z": z}), {"z": z}), jax.jit(pool)(z))


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z[1:, ::2, -1],
        lambda z: jax.lax.slice(z, (0, 1, 0), (3, 4, 5), (2, 1, 3)),
        lambda z: jax.lax.dynamic_slice(z, (2, -3, 9), (2, 2, 2)),
        lambda z: jnp.concatenate(jnp.split(z, [1, 3], 2)[::-1], 2),
        lambda z: jnp.stack(jnp.unstack(z, axis=1)),
        lambda z: jax.lax.scan(lambda h, a: (h / 2 + a, h), z[0], z, reverse=True)[1],
        lambda z: jnp.where(np.arange(5) > 2, z, jnp.ones((3, 4, 5))) @ jnp.full((5, 2), 2.0),
    ],
)
def test_slices_and_broadcasts(function):
    z = normal(3, 4, 5)
    with enable_x64():
        node = jax_graph.read(lambda p: function(p["z"]), {"z": z})
        np.testing.assert_allclose(values(node, {"z": z}), jax.jit(function)(z))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["to_sparse", "to_sparse_csr"])
def test_a_fixed_sparse_matrix_is_read_as_a_dense_one(torch, layout):
    matrix = getattr(torch.tensor(normal(4, 4)).relu(), layout)()
    for product in (torch.sparse.mm, torch.matmul, lambda a, h: torch.addmm(h, a, h, beta=2)):
        replays(torch, lambda z, product=product: product(matrix, product(matrix, z).tanh()), normal(4, 3))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_tensor_that_moves_or_is_large_is_opaque(torch):
    def written(z):
        matrix = torch.eye(4, dtype=z.dtype).to_sparse()
        matrix.values().copy_(z[0])
        return matrix.t() @ torch.ones_like(z)

    places = torch.arange(4).repeat(2, 1)
    large = torch.sparse_coo_tensor(places, torch.ones(4, dtype=torch.float64), (2**23, 4))
    for function in (
        written,
        lambda z: z.to_sparse().t().to_dense(),
        lambda z: z.to_sparse_csr().values(),
        lambda z: torch.sparse_coo_tensor(places, z[0]) @ torch.ones_like(z),
        lambda z: torch.eye(4, dtype=z.dtype).to_sparse().mul_(z).to_dense(),
        lambda z: large @ z[:, :1],
    ):
        node = read(torch, function, normal(4, 4))
        assert isinstance(node, Opaque)
        assert "sparse" in node.name


def test_a_narrower_float_is_named(torch):
    for function, name in (
        (lambda z: z.float().double(), "float32"),
        (lambda z: z.bfloat16().relu(), "bfloat16"),
        (lambda z: torch.empty(3, dtype=torch.half).copy_(z).double(), "float16"),
        (lambda z: torch.zeros(3).add_(z), "float32"),
        (lambda z: z.long() * z, "int64"),
    ):
        node = read(torch, function, normal(3))
        assert isinstance(node, Opaque)
        assert node.name == f"a cast to {name}"
    replays(torch, lambda z: (z > 0).float() * z * torch.full((3,), 0.3, dtype=torch.bfloat16), normal(3))


def test_a_constant_is_read_as_it_was_at_each_use(torch):
    def function(z):
        factor = torch.arange(3.0)
        first = z * factor
        return first + z * factor.add_(1)

    replays(torch, function, normal(3))


def test_the_torch_reader_lets_activations_go(torch):
    def function(z):
        h = torch.cat([z, z]).tanh()
        storage, h = weakref.ref(h.untyped_storage()), h.flip(0)
        gone.append(storage() is None)
        return h + torch.ones(6)

    gone = []
    replays(torch, function, normal(3))
    assert gone == [True, True]


def test_the_jax_reader_allocates_no_activation():
    def apply(p, x):
        z = x @ p["A"]
        return (jnp.where(z > 0, z, 0) + jax.nn.elu(z) + jax.nn.mish(z) + jax.nn.hard_tanh(z) + jnp.ones_like(z)) @ p[
            "w"
        ]

    x, params = normal(10_000, 2), {"A": np.ones((2, 8192)), "w": np.ones(8192)}
    tracemalloc.start()
    with enable_x64():
        before = set(map(id, jax.live_arrays()))
        node = jax_graph.read(lambda p: apply(p, x), params)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not isinstance(node, Opaque)
    assert peak + sum(a.nbytes for a in jax.live_arrays() if id(a) not in before) < 10_000 * 8192 / 4
