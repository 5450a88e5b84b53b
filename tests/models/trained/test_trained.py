import json
import pickle
import subprocess
import sys
from dataclasses import fields, replace
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from sklearn.neural_network import MLPClassifier, MLPRegressor

import radcomp as rc
from radcomp.storage.classes import KINDS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 4))
SIZES = {
    "frobenius": np.linalg.norm,
    "spectral": lambda w: np.linalg.svd(w, compute_uv=False)[0],
    "row-l1": lambda w: abs(w).sum(1).max(),
}
relu_class = partial(rc.smallest_class, activation="relu")


def network(*sizes):
    rng = np.random.default_rng(sizes)
    return [(rng.normal(size=(sizes[i + 1], sizes[i])), rng.normal(size=sizes[i + 1])) for i in range(len(sizes) - 1)]


def state_dict(pairs, names=None):
    names = names or range(0, 2 * len(pairs), 2)
    return {
        f"{name}.{leaf}": array
        for name, pair in zip(names, pairs, strict=True)
        for leaf, array in zip(("weight", "bias"), pair, strict=True)
    }


def assert_smallest(function_class, pairs, outputs, norm="frobenius"):
    """As parameters of the class, the weights give the network's own outputs and touch every ball's boundary."""
    *hidden, heads = (w if b is None else np.c_[b, w] for w, b in pairs)
    witness = {f"W_{i}": w for i, w in enumerate(hidden, 1)} | {"w": heads if len(heads) > 1 else heads[0]}
    problem = function_class._problem(X)
    assert {name: block.shape for name, block in problem.layout.items()} == {k: w.shape for k, w in witness.items()}
    found = problem.network(witness, problem.inputs, lambda t: np.maximum(t, 0))
    assert found.reshape(len(X), -1) == pytest.approx(outputs.reshape(len(X), -1), abs=1e-10)
    norms = [*map(SIZES[norm], hidden), max(SIZES[norm](head[None]) for head in heads)]
    assert [problem.layout[name].radius for name in witness] == pytest.approx(norms, rel=1e-12)
    for name, block in problem.layout.items():
        assert block.ball.size(witness[name], block.rank).max() == pytest.approx(block.radius, rel=1e-12)


@pytest.mark.parametrize("norm", SIZES)
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("bias", [False, True])
def test_the_network_lies_on_the_boundary_of_its_class(norm, targets, bias):
    pairs = [(w, b if bias else None) for w, b in network(4, 5, 2, targets)]
    hidden = X
    for w, b in pairs:
        outputs = hidden @ w.T + (b if bias else 0)
        hidden = np.maximum(outputs, 0)
    found = relu_class(pairs if bias else [w for w, _ in pairs], norm=norm)
    assert_smallest(found, pairs, outputs, norm)
    assert targets == 1 or (found.heads, found.trunk) == ("separate", "shared")


def test_worked_values():
    assert relu_class([[[3, 0], [0, 4]], [[0, 2]]]) == rc.FNN((2,), (5.0,), 2.0)
    assert relu_class([[[3, 0], [0, 4]], ([[0, 4]], 3)]) == rc.FNN((2,), (5.0,), 5.0, bias=True)
    assert rc.smallest_class([[[3, -4]]]) == rc.Linear(5.0)
    assert rc.smallest_class([[[3, -4], [1, 1]]], norm="row-l1").base == rc.Linear(7.0, p=1)
    assert rc.smallest_class(network(4, 2, 1), activation="leaky_relu", leak=0.2).leak == 0.2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn():
    options = {"hidden_layer_sizes": (5, 3), "max_iter": 5, "random_state": 0}
    regressor = MLPRegressor(activation="tanh", **options).fit(X, X[:, :2])
    classifier = MLPClassifier(**options).fit(X, X[:, 0] > 0)
    logits = np.diff(classifier.predict_log_proba(X))
    for mlp, outputs in ((regressor, regressor.predict(X)), (classifier, logits)):
        pairs = [(w.T, b) for w, b in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
        assert_smallest(rc.smallest_class(mlp), pairs, outputs)
    assert "π" in rc.generalization(classifier, X, X[:, 0] > 0, loss="ramp").constants
    for activation in ("logistic", "identity"):
        with pytest.raises(rc.InputError, match=f"activation is '{activation}', which"):
            rc.smallest_class(MLPRegressor(activation=activation, **options).fit(X, X[:, 0]))
    with pytest.raises(rc.InputError, match="the MLP uses 'tanh'"):
        rc.smallest_class(regressor, activation="relu")
    with pytest.raises(rc.InputError, match="fit it first"):
        rc.smallest_class(MLPRegressor())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_exponential_output_is_refused_and_the_advice_gives_its_logarithm():
    pytest.importorskip("sklearn", "1.7")
    mlp = MLPRegressor(loss="poisson", hidden_layer_sizes=(5,), max_iter=5, random_state=0).fit(X, abs(X[:, 0]))
    with pytest.raises(rc.InputError, match=r"applies 'exp' to its output.*give \[\(w.T, b\) for"):
        rc.smallest_class(mlp)
    pairs = [(w.T, b) for w, b in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
    assert_smallest(rc.smallest_class(pairs, activation="relu"), pairs, np.log(mlp.predict(X)))


def forms(state, folder):
    save_file(state, folder / "m.safetensors")
    np.savez(folder / "m.npz", **state)
    tensors = {key: Tensor(array) for key, array in state.items()}
    return state, dict(reversed(state.items())), tensors, folder / "m.safetensors", str(folder / "m.npz")


@pytest.mark.parametrize("names", ["0 2 10", "net.1 net.9 net.12", "a.3.b.0 a.3.b.1 a.3.b.2"])
def test_the_numbers_of_a_sequential_give_the_order(tmp_path, names):
    pairs = network(4, 4, 4, 4)
    for weights in forms(state_dict(pairs, names.split()), tmp_path):
        assert relu_class(weights) == relu_class(pairs)


@pytest.mark.parametrize("sizes", [(4, 4, 4, 4), (4, 5, 6, 1)])
@pytest.mark.parametrize(
    "names", ["stem body head", "fc1 fc2 fc3", "enc.0 enc.2 dec.4", "0 1.0 2", "0 2 head", "0 1 01"]
)
def test_other_names_need_layers(tmp_path, sizes, names):
    """Even shapes that allow one order alone do not rule out a skip connection."""
    pairs = network(*sizes)
    for weights in forms(state_dict(pairs, names.split()), tmp_path):
        with pytest.raises(rc.InputError, match=r"neither the order.*--layers.*rc.smallest_class"):
            relu_class(weights)
        assert relu_class(weights, layers=names.split()) == relu_class(pairs)


def test_layers_overrule_the_numbers_and_may_repeat():
    first, second = pairs = network(4, 4, 4)
    assert relu_class(state_dict(pairs), layers=[2, 0, 0]) == relu_class([second, first, first])


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["a"], "leaves out 'b'"),
        ([], "leaves out 'a'"),
        (["a", "b", "c"], "names 'c', which the weights lack"),
        (["b", "a"], "'b.weight' has 1 outputs"),
        ("a,b", "give a list"),
    ],
)
def test_bad_layers(layers, message):
    with pytest.raises(rc.InputError, match=message):
        relu_class(state_dict(network(4, 5, 1), "ab"), layers=layers)
    with pytest.raises(rc.InputError, match="weights is a list; leave it out"):
        relu_class(network(4, 5, 1), layers=["a", "b"])


def test_bare_weights_need_their_activation(tmp_path):
    pairs, y = network(4, 5, 1), X[:, 0] > 0
    for weights in (pairs, [w for w, _ in pairs], *forms(state_dict(pairs), tmp_path)):
        for call in (rc.smallest_class, partial(rc.certify, x=X, y=y), lambda w: rc.generalization(w, X, y)):
            with pytest.raises(rc.InputError, match=r"activation is unknown.*--activation.*rc.smallest_class"):
                call(weights)
    assert rc.smallest_class({"head.weight": [[3, 4]]}) == rc.Linear(5.0)


def test_a_certificate_is_about_the_stated_chain(cli, tmp_path):
    """The score 2·relu(x) − 1 tells the rows apart. With tanh it is negative on all."""
    x, y = np.tile([[-1.0], [0.52]], (50, 1)), np.arange(100) % 2
    state = {"head.weight": [[2.0]], "head.bias": [-1.0], "body.weight": [[1.0]]}
    np.savez(weights := tmp_path / "w.npz", **state)
    np.savez(rows := tmp_path / "rows.npz", x=x, y=y)
    for activation, error in (("relu", 0), ("tanh", 0.5)):
        result = rc.certify(state, x, y, activation=activation, layers=["body", "head"])
        record = cli("certify --layers body,head --json --activation", activation, rows, "--weights", weights).json
        assert result.training_error == record["training_error"] == error
        assert f"'body.weight', 'head.weight' in turn, with {activation}" in result.assumptions[-1]


def test_initial_follows_the_order_of_the_weights():
    trained, initial = network(4, 4, 4), [(0.5 * w, 0 * b) for w, b in network(4, 4, 4)]
    found = relu_class(state_dict(trained, "ba"), layers=["b", "a"], initial=state_dict(initial, "ba"))
    assert found == relu_class(trained, initial=initial)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_safetensors_in_numerical_order(tmp_path, dtype):
    pairs = [(w.astype(dtype), b.astype(dtype)) for w, b in network(*[3] * 13)]
    save_file(state_dict(pairs), tmp_path / "m.safetensors", metadata={"format": "pt"})
    expected = rc.smallest_class([(w.astype(float), b.astype(float)) for w, b in pairs], activation="gelu")
    assert rc.smallest_class(tmp_path / "m.safetensors", activation="gelu") == expected


class Tensor:
    """Like a torch parameter, it gives up its numbers only once it is detached."""

    def __init__(self, array, detached=False):
        self.array, self.detached, self.shape = array, detached, array.shape

    def detach(self):
        return Tensor(self.array, True)

    def numpy(self):
        assert self.detached
        return self.array


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"conv.weight": np.ones((2, 1, 3, 3))}, "'conv.weight' has shape .* convolution"),
        ({"1.weight": np.ones(5), "1.bias": np.ones(5)}, "'1.weight' has shape .* normalisation"),
        ({"1.running_mean": np.ones(5)}, "not '1.running_mean'"),
        ({"9.bias": np.ones(5)}, "not '9.bias'"),
        ({"tok_emb.weight": np.ones((4, 4))}, "'tok_emb.weight' is named like an embedding"),
        ({"4.weight": np.ones((1, 7))}, "'2.weight' has 2 outputs, but '4.weight' takes 7"),
        ({"0.bias": np.ones(4)}, "'0.bias' has shape"),
        ({"q.weight": np.eye(4), "k.weight": np.eye(4)}, "'k', 'q' show neither the order"),
    ],
)
def test_other_architectures_are_refused_by_key(extra, message):
    with pytest.raises(rc.InputError, match=message + r".*Projection\(Linear\).*not trained on"):
        rc.smallest_class(state_dict(network(4, 5, 2)) | extra)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([], "empty"),
        ({}, "empty"),
        (np.eye(2), "give a list of matrices"),
        ([np.eye(2), np.ones(2)], "could be a bias or a head"),
        (network(4, 2), "only layer and has a bias"),
        ([np.full((1, 2), np.nan)], r"weights\[0\] holds NaN"),
        ("model.pt", "pickle.*save_file"),
        ("model.onnx", "neither"),
        ("absent.npz", "no file"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(rc.InputError, match=message):
        rc.smallest_class(weights)


def test_bad_files(tmp_path):
    state = state_dict(network(4, 5, 2))
    save_file(state, tmp_path / "m.safetensors")
    np.savez(tmp_path / "m.npz", **state)
    for path in (tmp_path / "m.safetensors", tmp_path / "m.npz"):
        whole = path.read_bytes()
        for cut in (0, 5, 40, len(whole) - 1):
            path.write_bytes(whole[:cut])
            with pytest.raises(rc.InputError, match="damaged"):
                rc.smallest_class(path)
    np.savez(tmp_path / "m.npz", state=state)
    with pytest.raises(rc.InputError, match=r"'state' in .* not a plain array"):
        rc.smallest_class(tmp_path / "m.npz")
    with (tmp_path / "m.npz").open("wb") as file:
        np.save(file, X)
    with pytest.raises(rc.InputError, match=r"is not a \.npz file"):
        rc.smallest_class(tmp_path / "m.npz")
    save_file({"0.weight": X.astype(np.complex64)}, tmp_path / "m.safetensors")
    with pytest.raises(rc.InputError, match="has the type C64; save it as float32"):
        rc.smallest_class(tmp_path / "m.safetensors")


def test_no_framework_is_imported():
    code = (
        "import json, sys, radcomp as rc, radcomp.cli.class_options; rc.smallest_class([[[1]]]);"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert not {"jax", "torch", "sklearn", "safetensors"} & set(loaded)


def test_weights_on_the_command_line(cli, tmp_path):
    pairs, model = network(64, 3, 10), tmp_path / "m.safetensors"
    save_file(state_dict(pairs), model)
    plain = cli("bound digits --rows 20 --activation relu --json --weights", model)
    assert plain.json["class"] == repr(relu_class(pairs))
    told = cli("bound --n 9 --norm spectral --activation tanh --json --weights", model)
    expected = repr(rc.smallest_class(pairs, norm="spectral", activation="tanh"))
    assert (told.json["class"], told.err) == (expected, "")
    loss = cli("bound digits --rows 20 --class hamming --loss ramp --activation relu --json --weights", model).json[
        "class"
    ]
    assert loss.startswith(f"HammingLoss(base={plain.json['class']}")
    paid = [
        "π"
        in cli(f"generalization digits --cap 1 {f} --loss ramp --activation relu --json --weights", model).json[
            "constants"
        ]
        for f in ("", "--no-trained")
    ]
    assert paid == [True, False]
    np.save(tmp_path / "x.npy", X)
    for arguments, message in [
        (("estimate --activation relu", tmp_path / "x.npy"), "takes 64 inputs"),
        (("bound digits --widths 3",), "--widths does not apply"),
        (("bound digits --class transformer",), "--weights does not apply"),
    ]:
        refused = cli(*arguments, "--weights", model)
        assert (refused.code, message in refused.err) == (2, True)


@pytest.mark.parametrize(
    "command",
    [
        "bound",
        "estimate --draws 1 --effort 0.01",
        "generalization --loss ramp",
        "certify",
        "sweep --over n=4,8 --draws 1 --effort 0.01",
    ],
)
def test_every_command_that_takes_weights_needs_the_activation_and_the_layers(cli, tmp_path, command):
    save_file(state_dict(network(4, 2, 1), ["body", "head"]), model := tmp_path / "m.safetensors")
    np.savez(rows := tmp_path / "rows.npz", x=X, y=X[:, 0] > 0)
    for flags, message in [
        ("--activation relu", "(--layers)"),
        ("--layers body,head", "(--activation)"),
        ("--activation relu --layers head,body", "'head.weight' has 1 outputs"),
    ]:
        refused = cli(command, rows, flags, "--weights", model)
        assert (refused.code, message in refused.err) == (2, True)
    alone = cli(command, rows, "--layers body,head")
    assert (alone.code, "--weights" in alone.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--bias --norm row-l1", lambda: rc.FNN((64,), norm="row-l1", bias=True)),
        ("--activation leaky_relu --leak 0.5", lambda: rc.FNN((64,), activation="leaky_relu", leak=0.5)),
        ("--class linear --p inf", lambda: rc.Linear(p=np.inf)),
        ("--class projection --bound 2", lambda: rc.Projection(rc.Linear(2), 10)),
        (
            "--class kernel --bound 2 --kernel polynomial --gamma 0.5 --degree 2 --offset 3",
            lambda: rc.Kernel(2, "polynomial", 0.5, 2, 3),
        ),
    ],
)
def test_flags_for_the_variants(cli, flags, expected):
    assert cli("bound digits --rows 20 --json", flags).json["class"] == repr(expected())


def test_the_mask_follows_the_rows_in_use(cli, tmp_path):
    x = rc.digits()[0].reshape(-1, 8, 8)
    mask = np.arange(8) <= np.arange(len(x))[:, None] % 3
    np.save(tmp_path / "mask.npy", mask)
    record = cli("bound digits --rows 20 --class transformer --json --mask", tmp_path / "mask.npy").json
    bounds = rc.upper_bounds(rc.Transformer(32, mask=mask[:20]), x[:20])
    assert record["upper"] == pytest.approx(min(bound.value for bound in bounds if bound.proved))


@pytest.mark.parametrize("weights", [network(4, 2, 1), network(4, 2, 2), [np.ones((1, 4))]])
def test_the_union_over_radii_survives_replace_and_saving(weights, tmp_path):
    trained = relu_class(weights)
    labels = X[:, : getattr(trained, "targets", 1)] > 0
    rc.estimate(trained, X, draws=1, effort=0.01).save(tmp_path / "result")
    base = replace(getattr(trained, "base", trained))
    copies = [replace(trained, base=base) if hasattr(trained, "base") else base, pickle.loads(pickle.dumps(trained))]
    paid = rc.generalization(trained, X, labels, loss="ramp", trained=True).constants["π"]
    for copy in (*copies, rc.load(tmp_path / "result").function_class):
        assert rc.generalization(copy, X, labels, loss="ramp").constants["π"] == paid < 1


def test_every_bound_on_a_norm_is_declared_as_a_radius():
    declared = {(kind, each.name) for kind, cls in KINDS.items() for each in fields(cls) if each.metadata.get("radius")}
    assert declared == {
        *((kind, "bound") for kind in ("linear", "kernel")),
        *(("fnn", f"{name}_bound") for name in ("weight", "frobenius", "head")),
        *(("transformer", f"{name}_bound") for name in ("qk", "value", "output", "head")),
        ("embedding", "embedding_bound"),
        ("local", "r"),
    }
