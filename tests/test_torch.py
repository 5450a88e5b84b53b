"""PyTorch modules as models, and the ball that training reached."""

import copy

import numpy as np
import pytest
from reference import random_signs, sphere

import radcomp as rc
from radcomp.solvers.auto import Auto

torch = pytest.importorskip("torch")
nn = torch.nn
FREE = {"*": rc.Frobenius(1.0)}
QUICK = {"draws": 2, "solver": Auto(0.05, checks=False)}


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
    bridge = rc.Model.from_torch(net, FREE).apply
    bridge.prepare(x)
    sets = {name: np.float32([a, a]) for name, a in bridge.params.items()}
    found = jax.vmap(jax.grad(lambda weights: bridge(weights, x).sum()))(sets)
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
    ],
)
def test_refusals(call, message):
    with pytest.raises(rc.InputError, match=message):
        call(nn.Linear(3, 1))
