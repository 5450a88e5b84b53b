import copy
import warnings

import numpy as np
import pytest

import radcomp as rc

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


class Custom(nn.Module):
    """Its layers are registered in another order than the one in which they are used."""

    def __init__(self, function):
        super().__init__()
        self.out, self.mid, self.first = nn.Linear(8, 2), nn.Linear(8, 8), nn.Linear(4, 8)
        self.function = function

    def forward(self, x):
        return self.function(self, x)


def plain(m, x, act=F.relu):
    return m.out(act(m.mid(act(m.first(x)))))


def sequential(first, second, *last):
    return nn.Sequential(nn.Linear(4, 8), first, nn.Linear(8, 8), second, nn.Linear(8, 2), *last)


def by_hand(layers, **shape):
    """The class, from norms that torch computes."""
    *hidden, heads = (torch.column_stack([layer.bias, layer.weight]).detach().double() for layer in layers)
    bounds = [float(matrix.norm()) for matrix in hidden]
    return rc.FNN([len(matrix) for matrix in hidden], bounds, float(heads.norm(dim=1).max()), bias=True, **shape)


def assert_class(found, layers, **shape):
    found, expected = getattr(found, "base", found), by_hand(layers, **shape)
    assert (found.widths, found.activation, found.leak) == (expected.widths, expected.activation, expected.leak)
    assert [*found.weight_bound, found.head_bound] == pytest.approx([*expected.weight_bound, expected.head_bound])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.ReLU(), {}),
        (nn.ReLU(inplace=True), {}),
        (nn.Tanh(), {"activation": "tanh"}),
        (nn.GELU(), {"activation": "gelu"}),
        (nn.LeakyReLU(0.2), {"activation": "leaky_relu", "leak": 0.2}),
        (nn.Sequential(nn.Dropout(), nn.Tanh(), nn.Identity(), nn.Flatten()), {"activation": "tanh"}),
    ],
)
def test_the_activation_is_the_module_s(layer, shape, dtype):
    module = sequential(layer, layer).to(dtype)
    assert_class(rc.smallest_class(module), module[::2], **shape)


def keeps_hidden(m, x):
    m.hidden = F.relu(m.first(x))
    return m.out(F.relu(m.mid(m.hidden)))


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (plain, {}),
        (keeps_hidden, {}),
        (lambda m, x: plain(m, x.view(-1, 4).float()).float(), {}),
        (lambda m, x: plain(m, x, lambda z: z.clamp(min=0)), {}),
        (lambda m, x: plain(m, x, lambda z: z * (z > 0).float()), {}),
        (lambda m, x: plain(m, x, lambda z: F.dropout(z.relu_(), training=m.training)), {}),
        (lambda m, x: {"features": m.first(x), "logits": plain(m, x)}, {}),
        (lambda m, x: F.relu(m.mid(F.relu(m.first(x)))) @ m.out.weight.T + m.out.bias, {}),
        (lambda m, x: (m.out.weight @ F.relu(m.mid(F.relu(m.first(x)))).T).T + m.out.bias, {}),
        (lambda m, x: plain(m, x, torch.tanh), {"activation": "tanh"}),
        (lambda m, x: plain(m, x, lambda z: F.leaky_relu_(z, 0.3)), {"activation": "leaky_relu", "leak": 0.3}),
    ],
)
def test_a_custom_forward_that_is_a_chain(function, shape):
    module = Custom(function)
    module(torch.ones(2, 4))
    assert_class(rc.smallest_class(module), [module.first, module.mid, module.out], **shape)


def test_a_layer_counts_as_often_as_it_is_used():
    twice = Custom(lambda m, x: m.out(m.mid(m.mid(m.first(x).relu()).relu()).relu()))
    assert_class(rc.smallest_class(twice), [twice.first, twice.mid, twice.mid, twice.out])
    never = Custom(lambda m, x: m.out(m.first(x).relu()))
    assert_class(rc.smallest_class(never), [never.first, never.out])


def test_the_order_is_that_of_forward():
    names, sizes = "edcba", [4, 8, 4, 8, 4, 1]
    layers = [nn.Linear(sizes[i], sizes[i + 1]) for i in range(5)]
    module = nn.Sequential()
    for name, layer in zip(names, layers, strict=True):
        module.add_module(name, layer)
        module.add_module(f"after_{name}", nn.Identity() if name == "a" else nn.ReLU())
    assert_class(rc.smallest_class(module), layers)


def test_wrapped_modules():
    module = sequential(nn.Tanh(), nn.Tanh())
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
        scripted = torch.jit.script(module)
    assert_class(rc.smallest_class(scripted), module[::2], activation="tanh")
    nn.utils.parametrizations.weight_norm(module[2])
    assert_class(rc.smallest_class(module), module[::2], activation="tanh")


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (lambda: sequential(nn.Sigmoid(), nn.Sigmoid()), "sigmoid between '0.weight' and '2.weight'"),
        (lambda: sequential(nn.ReLU(), nn.Tanh()), "mixes the activations relu and tanh"),
        (lambda: sequential(nn.LeakyReLU(0.1), nn.LeakyReLU(0.2)), r"leaky_relu\(0.1\) and leaky_relu\(0.2\)"),
        (lambda: sequential(nn.LeakyReLU(2), nn.LeakyReLU(2)), "slope from 0 to 1.*applies leaky_relu before"),
        (lambda: sequential(nn.ReLU(), nn.Identity()), "no activation between '2.weight' and '4.weight'"),
        (lambda: sequential(nn.Identity(), nn.Identity()), "no activation"),
        (lambda: sequential(nn.ReLU(), nn.ReLU(), nn.ReLU()), "relu after its last layer"),
        (lambda: sequential(nn.Tanh(), nn.Tanh(), nn.Tanh()), "tanh after its last layer"),
        (lambda: sequential(nn.ReLU6(), nn.ReLU6()), "hardtanh before '4.weight'"),
        (lambda: sequential(nn.GELU("tanh"), nn.GELU("tanh")), "exact gelu.*applies gelu before"),
        (lambda: sequential(nn.Sequential(nn.LayerNorm(8, elementwise_affine=False), nn.ReLU()), nn.ReLU()), "layer_n"),
        (lambda: sequential(nn.Sequential(nn.BatchNorm1d(8), nn.ReLU()), nn.ReLU()), "batch_norm"),
        (lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 1)), "convolution"),
        (
            lambda: nn.Sequential(nn.AvgPool1d(2), nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1)),
            "avg_pool2d before '1.weight'",
        ),
        (lambda: nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(4, 1)), "MaxPool2d"),
        (lambda: nn.Sequential(nn.Linear(4, 8), nn.Sigmoid(), nn.Linear(8, 1), nn.Softmax(1)), "sigmoid between"),
        (lambda: Custom(lambda m, x: plain(m, x, torch.sin)), "sin before"),
        (lambda: Custom(lambda m, x: plain(m, x / 255)), "div before 'first.weight'"),
        (lambda: Custom(lambda m, x: 2 * plain(m, x)), "mul after its last layer"),
        (lambda: Custom(lambda m, x: plain(m, x) + x[:, :2]), "after its last layer"),
        (lambda: Custom(lambda m, x: m.out(m.first(x).relu() + m.mid(m.first(x).relu()).relu())), "add before"),
        (lambda: Custom(lambda m, x: plain(m, x.relu())), "relu before 'first.weight'"),
        (lambda: Custom(lambda m, x: plain(m, x, lambda z: z.clamp(0, 1e9))), "clamp before"),
        (lambda: Custom(lambda m, x: plain(m, x if x.max() < 1e9 else -x)), "Python code"),
        (lambda: Custom(lambda m, x: plain(m, x).softmax(0)), "outputs differ"),
        (lambda: Custom(lambda m, x: plain(m, x, lambda z: z.softmax(1))), "outputs differ"),
        (lambda: Custom(lambda m, x: (m.first(x), plain(m, x, torch.sin))), "sin before"),
        (lambda: nn.Sequential(nn.Linear(4, 1), nn.Softmax(1)), "is constant"),
    ],
)
def test_other_modules_are_refused_with_the_cause(module, cause):
    with pytest.raises(rc.InputError, match=cause + r".*Projection\(Linear\)"):
        rc.smallest_class(module())


@pytest.mark.parametrize("last", [nn.Sigmoid(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_a_final_softmax_or_sigmoid_is_left_off_with_a_warning(last):
    module = sequential(nn.ReLU(), nn.ReLU(), last)
    with pytest.warns(UserWarning, match="the scores before it"):
        assert_class(rc.smallest_class(module), module[::2])


def test_the_signs_of_the_scores_under_a_softmax_predict_no_labels():
    x, labels = np.eye(4), np.eye(2)[[0, 1, 0, 1]]
    assert rc.certify(sequential(nn.ReLU(), nn.ReLU(), nn.Sigmoid()), x, labels).task == "multi-label"
    with pytest.raises(rc.InputError, match="give one column of classes"):
        rc.certify(sequential(nn.ReLU(), nn.ReLU(), nn.Softmax(1)), x, labels)


def test_a_module_lends_its_order_to_its_initial_state_dict():
    initial, trained = Custom(plain), Custom(plain)
    assert rc.smallest_class(trained, initial=initial.state_dict()) == rc.smallest_class(trained, initial=initial)
    assert rc.smallest_class(trained, layers=["first", "mid", "out"]) == rc.smallest_class(trained)
    with pytest.raises(rc.InputError, match="leave layers out"):
        rc.smallest_class(trained, layers=["mid", "first", "out"])


def counts(m, x):
    m.calls = getattr(m, "calls", 0) + 1
    return plain(m, x) * (1 + (m.calls > 10))


@pytest.mark.parametrize("function", [counts, lambda m, x: plain(m, F.dropout(x, 0.002))])
def test_a_chain_must_be_a_fixed_function(function):
    with pytest.raises(rc.InputError, match="no fixed function"):
        rc.smallest_class(Custom(function))


def test_a_plain_tensor_does_not_excuse_a_module_from_being_run():
    mixing = 5 * torch.eye(4)
    with pytest.raises(rc.InputError, match="no activation between layer 1 and 'first"):
        rc.smallest_class(Custom(lambda m, x: plain(m, x @ mixing)))


@pytest.mark.parametrize("normalised", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_norm_gives_the_weights_that_are_used(normalised):
    module = nn.DataParallel(normalised(nn.Linear(4, 1, bias=False)))
    module(torch.ones(1, 4))
    assert rc.smallest_class(module).bound == pytest.approx(1, rel=1e-6)


def test_a_module_that_cannot_be_run_is_bare_weights():
    layers = list(sequential(nn.Tanh(), nn.Tanh()))
    for module in (nn.ModuleList(layers[::2]), nn.ModuleList(layers)):
        with pytest.raises(rc.InputError, match="activation is unknown, as the module cannot be run"):
            rc.smallest_class(module)
        assert_class(rc.smallest_class(module, activation="tanh"), layers[::2], activation="tanh")
    with pytest.raises(rc.InputError, match=r"holds Tanh\(\); activation and leak must"):
        rc.smallest_class(nn.ModuleList(layers), activation="relu")
    named = nn.ModuleDict(zip("cba", layers[::2], strict=True))
    with pytest.raises(rc.InputError, match="--layers"):
        rc.smallest_class(named, activation="relu")
    assert_class(rc.smallest_class(named, activation="relu", layers=list("cba")), layers[::2])
    with pytest.raises(rc.InputError, match="Sigmoid"):
        rc.smallest_class(nn.ModuleList([*layers, nn.Sigmoid()]))
    with pytest.raises(rc.InputError, match="no weights yet"):
        rc.smallest_class(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.LazyLinear(1)))


def test_arguments_must_agree_with_the_module():
    module = sequential(nn.LeakyReLU(0.2), nn.LeakyReLU(0.2))
    assert rc.smallest_class(module, activation="leaky_relu", leak=0.2) == rc.smallest_class(module)
    with pytest.raises(rc.InputError, match="the module uses 'leaky_relu'; leave activation out"):
        rc.smallest_class(module, activation="relu")
    with pytest.raises(rc.InputError, match=r"slope is 0\.2; leave leak out"):
        rc.smallest_class(module, leak=0.5)


def test_reading_changes_nothing():
    module = sequential(nn.Sequential(nn.ReLU(), nn.Dropout()), nn.ReLU())
    weights, random_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    rc.smallest_class(module)
    assert all(part.training for part in module.modules())
    assert torch.equal(torch.get_rng_state(), random_state)
    for key, tensor in module.state_dict().items():
        assert tensor.dtype == torch.float32
        assert np.array_equal(tensor, weights[key])
