"""A GPU multiplies float32 numbers with 10 bits of each, unless it is asked for more. The user's code is asked too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import sphere

import radcomp as rc
from radcomp.search.device.program import Staged

X = sphere(6, 3)


def test_a_frozen_trunk_and_a_norm_are_traced_in_full_precision():
    seen = {"trunk": set(), "norm": set()}

    def noted(name, value):
        seen[name].add(jax.config.jax_default_matmul_precision)
        return value

    def apply(params, x):
        return jnp.tanh(noted("trunk", x @ params["trunk"])) @ params["w"]

    def norm(w):
        size = jnp.sqrt(w @ w)
        return noted("norm", size) if isinstance(w, jax.core.Tracer) else size

    params = {"trunk": np.ones((3, 2), np.float32), "w": np.ones(2, np.float32)}
    model = rc.Model(apply, params, {"w": rc.Norm(norm)}, rest=rc.Fixed())
    Staged(model._problem(model._check(X)))
    assert seen == {"trunk": {"highest"}, "norm": {"highest"}}
    assert jax.config.jax_default_matmul_precision is None


@pytest.mark.parametrize("by_kind", [False, True], ids=["set for all products", "set by kind"])
def test_a_module_runs_without_tf32_and_the_settings_are_put_back(by_kind):
    torch = pytest.importorskip("torch", "2.9")
    settings, seen = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn), set()

    def note(*_):
        assert by_kind or not torch.backends.cudnn.allow_tf32  # a module may read it, which fails if the two are mixed
        seen.update(each.fp32_precision for each in settings)

    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh(), torch.nn.Linear(2, 1, bias=False))
    module[0].register_forward_hook(note)
    try:
        if by_kind:
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        else:
            torch.set_float32_matmul_precision("high")
        model = rc.Model.from_torch(module, {"2.*": rc.Frobenius()}, rest=rc.Fixed())
        model._problem(model._check(X))
        assert {each.fp32_precision for each in settings} == {"tf32"}
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen
    assert "tf32" not in seen
