"""PyTorch modules as models, and the ball that training reached."""

import copy
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from reference import random_signs, sphere

import radcomp as rc

torch = pytest.importorskip("torch")
nn = torch.nn
FREE = {"*": rc.Frobenius(1.0)}
QUICK = {"draws": 2, "effort": 0.05, "check": False}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_a_chain_reaches_the_built_in_class(tmp_path):
    x, signs = sphere(40, 4), random_signs(4, 40)
    net = nn.Sequential(nn.Linear(4, 3, bias=False), nn.ReLU(), nn.Linear(3, 1, bias=False))
    model = rc.Model.from_torch(net, FREE)
    est = rc.estimate(model, x, signs=signs)
    assert est.mean == pytest.approx(rc.estimate(rc.FNN((3,)), x, signs=signs).mean, rel=0.02)
    est.save(tmp_path / "r.npz")
    assert rc.verify(tmp_path / "r.npz", model=rc.Model.from_torch(net, FREE))
    assert rc.verify(tmp_path / "r.npz").unchecked


class Encoder(nn.Module):
    """Integer tokens, attention, dropout, and a head that is tied to the embedding."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(2, 4), nn.Linear(4, 2, bias=False)
        self.layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.layer(self.embed(tokens)).mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(2, 2, batch_first=True)

    def forward(self, x):
        return self.rnn(x)[0][:, -1, 0]


def convolution():
    return nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 1))


@pytest.mark.parametrize(
    ("make", "x"),
    [(convolution, sphere(12, 1, 3, 3)), (Encoder, (random_signs(12, 3) + 1) // 2)],
    ids=["convolution", "encoder"],
)
def test_witnesses_reproduce_their_values_in_torch(make, x):
    net, x = make(), torch.tensor(x)
    before = copy.deepcopy(net.state_dict())
    est = rc.estimate(rc.Model.from_torch(net, FREE), x, **QUICK)
    assert net.training
    assert all(torch.equal(tensor, before[name]) for name, tensor in net.state_dict().items())
    net.double().eval().load_state_dict(est.witness(1))
    assert np.mean(est.signs(1) * net(x).detach().numpy()) == pytest.approx(est.values[1], rel=1e-9)
    assert max(float(tensor.detach().norm()) for tensor in net.parameters()) <= 1 + 1e-9
    assert est.estimate > 0.05


def test_gradients_of_a_layer_that_cannot_be_batched():
    import jax

    net, x = Recurrent(), np.float32(sphere(5, 3, 2))
    model = rc.Model.from_torch(net, FREE)
    outputs = model._problem(model._check(x)).inputs["model"].traced()
    sets = {name: np.float32([a, a]) for name, a in model.params.items()}
    found = jax.vmap(jax.grad(lambda weights: outputs(weights, None).sum()))(sets)
    net(torch.tensor(x)).sum().backward()
    for name, tensor in net.named_parameters():
        np.testing.assert_allclose(found[name][1], tensor.grad, atol=1e-5)


def test_the_ball_that_training_reached():
    initial = nn.Linear(3, 1)
    trained = copy.deepcopy(initial)
    trained.weight.data += torch.tensor([[0.0, 3, 4]])
    for start in (initial, initial.state_dict()):
        ball = rc.Model.around(trained, start).constraints
        assert (ball["weight"].radius, ball["bias"].radius) == pytest.approx((5, 0))
        np.testing.assert_array_equal(ball["weight"].centre, initial.weight.detach())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: rc.Model(net, {}, FREE), "from_torch"),
        (lambda net: rc.Model(lambda p, x: x, dict(net.named_parameters()), FREE), "from_torch"),
        (lambda net: rc.Model.from_torch(net.state_dict(), FREE), "nn.Module"),
        (lambda net: rc.estimate(rc.Model.from_torch(net, FREE), np.ones((4, 9))), "fails on x of shape"),
        (lambda net: rc.estimate(rc.Model.from_torch(net, FREE), np.ones((4, 2, 3))), "gives the shape"),
        (lambda net: rc.Model.around(net, nn.Linear(5, 1)), "before training"),
        (lambda net: rc.Model.around(net, 3), "or its state dict"),
        (lambda net: rc.Model.around(net, net.state_dict()), "equals the trained"),
        (lambda net: rc.Model.around(net, copy.deepcopy(net).bfloat16()), "equals the trained"),
        (lambda net: rc.Model.around(copy.deepcopy(net).half(), net), "equals the trained"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rc.InputError, match=message):
        call(nn.Linear(3, 1))


def test_initial_may_share_only_a_frozen_layer():
    net = nn.Linear(3, 1)
    for weight in (net.weight, net.weight.detach(), net.weight.detach().numpy(), net.weight[:, 1:2].expand(1, 3)):
        with pytest.raises(rc.InputError, match=r"shares its memory with a trainable parameter, 'weight'"):
            rc.Model.around(net.requires_grad_(), {"weight": weight, "bias": torch.ones(1)})
    ball = rc.Model.around(net.requires_grad_(False), net.state_dict() | {"bias": net.bias + 2}).constraints
    assert (ball["weight"].radius, ball["bias"].radius) == pytest.approx((0, 2))


class Neuron(nn.Linear):
    def __init__(self, function):
        super().__init__(3, 1, bias=False)
        self.function, self.calls, self.twice = function, 0, 2 * torch.eye(3)
        self.kept = {"twice": [2 * torch.eye(3, requires_grad=True)]}
        self.register_buffer("scale", torch.ones(()))

    def forward(self, x):
        self.calls += 1
        return self.function(self, x) @ self.weight.T


def caches(m, x):
    m.norm = getattr(m, "norm", m.weight.norm())
    return x / m.norm


def logs_in_training(m, x):
    if m.training:
        m.scale.copy_(m.weight.norm())
    return 2 * x


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Neuron(lambda m, x: nn.functional.dropout(x, 0.5)), "dropout"),
        (lambda: Neuron(lambda m, x, rng=random.Random(0): x * (rng.random() > 0.2)), "random"),  # noqa: B008
        (lambda: Neuron(lambda m, x: x * m.scale.mul_(1.001)), "keeps state"),
        (lambda: Neuron(lambda m, x: x * (m.calls < 20)), "keeps state"),
        (lambda: Neuron(lambda m, x: x * m.weight.data.mul_(2)), "keeps state"),
        (lambda: Neuron(caches), "keeps state"),
    ],
)
def test_a_module_must_be_a_fixed_function_of_its_weights(make, message):
    with pytest.raises(rc.InputError, match=f"no fixed function.*{message}"):
        rc.Model.from_torch(make(), FREE)._check(sphere(6, 3))


class Packed(Neuron):
    def forward(self, x):
        return self.function(logits=2 * x @ self.weight.T, hidden=x)


TWICE = 2 * torch.eye(3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Neuron(lambda m, x: x @ m.twice),
        lambda: Neuron(lambda m, x: x @ m.kept["twice"][0]),
        lambda: Neuron(lambda m, x: x @ TWICE),
        lambda: Neuron(lambda m, x: x.mul_(2)),
        lambda: Neuron(lambda m, x: 2 * x + 0 * torch.rand(())),
        lambda: Neuron(logs_in_training),
        lambda: nn.DataParallel(Neuron(lambda m, x: 2 * x)),
        lambda: Packed(dict),
        lambda: Packed(SimpleNamespace),
    ],
)
def test_modules_that_double_a_linear_function(make):
    model, w = rc.Model.from_torch(make(), FREE), np.array([[0.1, 0.2, 0.3]])
    x, (path,) = model._check(sphere(6, 3)), model._layout
    np.testing.assert_allclose(model._outputs({path: w}, x), 2 * x @ w.T, rtol=1e-12)
    np.testing.assert_allclose(model.apply({path: np.float32(w)}, np.float32(x)), 2 * x @ w.T, atol=1e-6)


def test_threads_keep_to_their_own_weights_and_leave_the_attention_flags():
    model = rc.Model.from_torch(Encoder(), FREE)
    outputs = partial(model._outputs, x=model._check(np.eye(3, dtype=int)))
    sets = [{path: k * a for path, a in model.params.items()} for k in np.linspace(0.1, 1, 16)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(outputs, sets)), list(map(outputs, sets)))
    assert torch.backends.cuda.flash_sdp_enabled()


def test_two_devices():
    code = (
        "import numpy as np, torch, radcomp as rc; "
        "model = rc.Model.from_torch(torch.nn.Linear(300, 1, bias=False), {'*': rc.Frobenius()}); "
        "print(rc.estimate(model, np.eye(300), draws=8, effort=0.01).mean)"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, timeout=200)
    assert float(printed) == pytest.approx(300**-0.5, rel=1e-3)
