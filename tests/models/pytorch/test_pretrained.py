"""Adapters on a Transformer of the Hugging Face kind. The model is tiny and random, so nothing is downloaded."""

import copy

import numpy as np
import pytest
from reference import random_signs, sphere

import radcomp as rc

torch = pytest.importorskip("torch")
peft, transformers = pytest.importorskip("peft"), pytest.importorskip("transformers")
nn = torch.nn
SIGNS = random_signs(2, 6)
DATA = {"input_ids": np.random.default_rng(0).integers(0, 30, (6, 5)), "attention_mask": np.tri(6, 5, 1, int)}
LORA = {"*lora_*": rc.Frobenius(3.0)}


def bert(kind=transformers.BertForSequenceClassification):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    base = kind(transformers.BertConfig(vocab_size=30, num_labels=1, initializer_range=0.5, **sizes))
    return peft.get_peft_model(base, peft.LoraConfig(r=1, target_modules=["value"], layers_to_transform=[1])).eval()


def scores(net):
    return net(**{name: torch.tensor(array) for name, array in DATA.items()})


def test_an_adapter_beats_projected_adam_and_runs_its_trunk_only_for_values(tmp_path):
    net, calls = bert(), []
    net.base_model.model.bert.encoder.layer[0].register_forward_hook(lambda *_: calls.append(1))
    model = rc.Model.from_torch(net, LORA, rest=rc.Fixed())
    model._check(DATA)
    calls.clear()
    est = rc.estimate(model, DATA, signs=SIGNS, effort=0.1, check=False)
    assert len(calls) < 12
    est.save(tmp_path / "r.npz")
    assert rc.verify(tmp_path / "r.npz", model=model)
    assert all("lora_" in name for name in rc.load(tmp_path / "r.npz").witness(0))

    factors = [p for p in net.parameters() if p.requires_grad]
    adam = torch.optim.Adam(factors, 0.05, maximize=True)
    for _ in range(40):
        adam.zero_grad()
        (value := (scores(net).logits[:, 0] * torch.tensor(SIGNS[0])).mean()).backward()
        adam.step()
        for p in factors:
            p.data /= max(p.data.norm() / 3, 1)
    assert est.values[0] >= value.item()
    net.load_state_dict(est.witness(0))
    assert np.mean(scores(net).logits[:, 0].detach().numpy() * SIGNS[0]) == pytest.approx(est.values[0], abs=1e-5)


def test_output_picks_the_scores():
    net = bert(transformers.BertModel)
    expected = scores(net).pooler_output.detach().numpy()
    for output in ("pooler_output", 1, lambda out: out.pooler_output):
        model = rc.Model.from_torch(net, {"*lora_B*": rc.Frobenius()}, rest=rc.Fixed(), output=output)
        np.testing.assert_allclose(model._baseline(model._check(DATA)), expected, atol=1e-5)
    with pytest.raises(rc.InputError, match=r"pooler_output.*output="):
        rc.Model.from_torch(net, LORA, rest=rc.Fixed())._check(DATA)


class Awkward(nn.Module):
    """Twice a linear function of the free weight, written in ways that a tape of one pass could get wrong."""

    def __init__(self, how):
        super().__init__()
        self.w, self.two, self.how = nn.Parameter(torch.ones(3)), nn.Parameter(torch.tensor(2.0)), how

    def forward(self, x):
        total = torch.zeros(len(x), 2)
        if self.how == "in place":
            total += (x @ self.w)[:, None]
        elif self.how == "through a view":
            total[:, 0].add_(self.two * x @ self.w)
        elif self.w[0] > 0:
            total = total + (x @ self.w)[:, None]
        else:
            total = total - (x @ -self.w)[:, None]
        return total.sum(1)


@pytest.mark.parametrize("how", ["in place", "through a view", "by a branch"])
def test_code_that_a_tape_cannot_follow_still_gets_its_supremum(how):
    x, model = sphere(6, 3), rc.Model.from_torch(Awkward(how), {"w": rc.Frobenius()}, rest=rc.Fixed())
    est = rc.estimate(model, x, signs=SIGNS, effort=0.1, check=False)
    np.testing.assert_allclose(est.values, 2 * np.linalg.norm(SIGNS @ x, axis=1) / 6, rtol=1e-3)


def test_a_fixed_parameter_may_have_another_value():
    constraints = {"w": rc.Frobenius(), "two": rc.Fixed(centre=np.array([5.0]))}
    net = Awkward("through a view")
    net.two = nn.Parameter(torch.tensor([2.0]))
    model, x = rc.Model.from_torch(net, constraints), sphere(6, 3)
    np.testing.assert_allclose(model._outputs({"w": np.ones(3)}, model._check(x)), 5 * x.sum(1))


def test_prefixes_of_wrappers_do_not_matter():
    net = nn.Sequential(nn.Linear(3, 1))
    before = copy.deepcopy(net.state_dict())
    net[0].weight.data += 1
    prefixed = {f"module.{name}": tensor for name, tensor in before.items()}
    for trained, initial in ((nn.DataParallel(net), before), (net, prefixed)):
        radii = [block.radius for block in rc.Model.around(trained, initial)._layout.values()]
        assert radii == pytest.approx([0, 3**0.5])
    model = rc.Model.from_torch(nn.DataParallel(net), {"0.weight": rc.L1(2)}, rest=rc.Fixed())
    assert model._layout["module.0.weight"].radius == 2
