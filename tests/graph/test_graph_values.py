"""A graph, evaluated in NumPy, gives the outputs of the model that it was read from."""

import tracemalloc
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from twins import Twins, in_jax, in_torch

from radcomp.core.jax_names import enable_x64
from radcomp.graph import jax_reader as jax_graph
from radcomp.graph.values import values


def read(function, params):
    with enable_x64():
        return jax_graph.read(function, params)


def other(params):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=a.shape) for name, a in params.items()}


@pytest.mark.parametrize("seed", range(8))
def test_a_jax_graph_gives_the_models_outputs(seed):
    twins = Twins(seed)
    function, weights = partial(in_jax, twins.steps, h=twins.x), other(twins.params)
    with enable_x64():
        expected = jax.jit(function)(weights)
    np.testing.assert_allclose(values(read(function, twins.params), weights), expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("seed", range(40))
def test_a_torch_graph_gives_the_modules_outputs(seed):
    torch = pytest.importorskip("torch")
    from radcomp.graph import torch_reader as torch_graph

    twins = Twins(seed)
    function, weights = partial(in_torch, twins.steps, h=torch.tensor(twins.x)), other(twins.params)
    node = torch_graph.read(function, jax.tree.map(torch.tensor, twins.params))
    expected = function(jax.tree.map(torch.tensor, weights))
    np.testing.assert_allclose(values(node, weights), expected, rtol=1e-9, atol=1e-11)


def test_an_unknown_operation_gives_nan():
    weights = {"w": np.array([2.0, 1.0])}
    node = read(lambda p: 3 * jnp.sort(p["w"]), weights)
    np.testing.assert_array_equal(values(node, weights), [np.nan, np.nan])


def test_a_long_scan_is_evaluated_in_the_memory_of_a_few_steps():
    weights, x = {"w": np.array([[0.8, 0.7], [-0.7, 0.8]])}, np.random.default_rng(0).normal(size=(1000, 2))
    node = read(lambda p: jax.lax.scan(lambda h, _: (jnp.tanh(h @ p["w"]), None), x, length=1024)[0], weights)
    expected = x
    for _ in range(1024):
        expected = np.tanh(expected @ weights["w"])
    tracemalloc.start()
    found, peak = values(node, weights), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert peak < 200 * x.nbytes
