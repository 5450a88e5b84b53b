"""A PyTorch module as a function that JAX can call and differentiate, by callbacks into ``torch.func``."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from radcomp.adapters.modules import CASTS, float64_copy
from radcomp.core.arrays import Array
from radcomp.core.problem import Weights

NUMBERS_AT_ONCE = 2**24
"""About the most activations that the sets of weights in one call may make."""


class _Precision(torch.overrides.TorchFunctionMode):
    """Keeps every real tensor in one type, and counts the numbers that are made.

    Under any such mode, attention layers also leave their fused path, which cannot be batched.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.numbers = dtype, 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not torch.is_tensor(result):
            return result
        self.numbers += result.numel()
        if result.is_floating_point() and result.dtype != self.dtype:
            return (args[0] if getattr(func, "__name__", "") in CASTS else result).to(self.dtype)
        return result


@contextmanager
def _running(dtype: torch.dtype) -> Iterator[_Precision]:
    with sdpa_kernel(SDPBackend.MATH), _Precision(dtype) as mode:
        yield mode


def _tensor(array: Any, dtype: torch.dtype) -> torch.Tensor:
    """JAX narrows integers, and torch's embeddings want them wide."""
    tensor = torch.from_numpy(np.array(array))
    if tensor.dtype == torch.bool:
        return tensor
    return tensor.to(dtype if tensor.is_floating_point() else torch.int64)


class Bridge:
    """Holds its own copies of a module, in eval mode: one for the search, and one in float64 for the values."""

    def __init__(self, module: Any) -> None:
        self.__name__ = type(module).__name__
        double = float64_copy(module)
        self.twins = {torch.float64: double, torch.float32: float64_copy(module).float()}
        self.params = {name: tensor.detach().numpy() for name, tensor in double.named_parameters()}
        self.sets_at_once = 1
        self.shapes: dict[Any, tuple[int, ...]] = {}

    def _forward(self, dtype: torch.dtype, data: Any, weights: dict[str, torch.Tensor]) -> torch.Tensor:
        arguments = ((), data) if isinstance(data, dict) else (data,)
        outputs = torch.func.functional_call(self.twins[dtype], weights, *arguments)
        if not torch.is_tensor(outputs):
            raise TypeError(f"it returns a {type(outputs).__name__}; wrap it in a module that returns one tensor")
        return outputs

    def in_float64(self, weights: Weights, data: Any) -> Array:
        weights, data = jax.tree.map(partial(_tensor, dtype=torch.float64), (weights, data))
        with torch.no_grad(), _running(torch.float64):
            return self._forward(torch.float64, data, weights).numpy().astype(np.float64)

    def prepare(self, data: Any) -> tuple[int, ...]:
        """The shape of the outputs. It also finds how many sets of weights can be run at once."""
        key = tuple(leaf.shape for leaf in jax.tree.leaves(data))
        if key not in self.shapes:
            weights, data = jax.tree.map(partial(_tensor, dtype=torch.float32), (self.params, data))
            with torch.no_grad(), _running(torch.float32) as mode:
                self.shapes[key] = tuple(self._forward(torch.float32, data, weights).shape)
            self.sets_at_once = max(NUMBERS_AT_ONCE // (mode.numbers or 1), 1)
            try:
                with warnings.catch_warnings(action="error"):
                    self._several(data, {name: torch.stack([a, a]) for name, a in weights.items()})
            except (RuntimeError, Warning):  # recurrent layers, and code that branches on its values
                self.sets_at_once = 1
        return self.shapes[key]

    def _several(self, data: Any, weights: dict[str, torch.Tensor]) -> torch.Tensor:
        forward = partial(self._forward, torch.float32, data)
        with _running(torch.float32):
            if len(next(iter(weights.values()))) > 1:
                return torch.func.vmap(forward)(weights)
            return forward({name: a[0] for name, a in weights.items()})[None]

    def _batched(self, weights: Weights, data: Any, pulls: Array | None = None) -> Any:
        """The outputs, or with ``pulls`` on them the gradients. JAX gives every argument its leading batch axes."""
        leads = [a.shape[: a.ndim - self.params[name].ndim] for name, a in weights.items()]
        rank = len(leads[0])
        lead = np.broadcast_shapes(*leads, () if pulls is None else pulls.shape[:rank])

        def flat(array: Array) -> torch.Tensor:
            whole = np.broadcast_to(array, (*lead, *array.shape[rank:]))
            return _tensor(whole, torch.float32).reshape(math.prod(lead), *array.shape[rank:])

        data = jax.tree.map(lambda a: _tensor(np.asarray(a)[(0,) * rank], torch.float32), data)
        sets, flat_pulls = jax.tree.map(flat, (weights, pulls))
        parts = []
        for start in range(0, math.prod(lead), self.sets_at_once):
            rows = slice(start, start + self.sets_at_once)
            own = {name: a[rows].requires_grad_(pulls is not None) for name, a in sets.items()}
            with torch.set_grad_enabled(pulls is not None):
                outputs = self._several(data, own)
            parts.append(outputs if pulls is None else _gradients(outputs, own, flat_pulls[rows]))
        return jax.tree.map(lambda *a: torch.cat(a).float().reshape((*lead, *a[0].shape[1:])).numpy(), *parts)

    def __call__(self, weights: dict[str, Any], data: Any) -> jax.Array:
        """For one set of JAX weights, in float32."""
        shape = self.shapes[tuple(leaf.shape for leaf in jax.tree.leaves(data))]
        call = partial(jax.pure_callback, self._batched, vmap_method="expand_dims")

        @jax.custom_vjp
        def outputs(weights: Any, data: Any) -> jax.Array:
            return call(jax.ShapeDtypeStruct(shape, np.float32), weights, data)

        def gradient(saved: tuple[Any, Any], pulls: jax.Array) -> tuple[Any, None]:
            return call(
                jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, np.float32), saved[0]), *saved, pulls
            ), None

        outputs.defvjp(lambda weights, data: (outputs(weights, data), (weights, data)), gradient)
        return outputs(weights, data)

    def state_dict(self, weights: Weights) -> dict[str, torch.Tensor]:
        """The module's state with these weights, under every name of a tied one, and with its own buffers."""
        twin = self.twins[torch.float64]
        found = {id(tensor): torch.tensor(weights[name]) for name, tensor in twin.named_parameters()}
        return {name: found.get(id(a), a.detach().clone()) for name, a in twin.state_dict(keep_vars=True).items()}


def _gradients(outputs: torch.Tensor, weights: dict[str, torch.Tensor], pulls: torch.Tensor) -> dict[str, torch.Tensor]:
    if not outputs.requires_grad:
        return {name: torch.zeros_like(a) for name, a in weights.items()}
    found = torch.autograd.grad(outputs, list(weights.values()), pulls, materialize_grads=True)
    return dict(zip(weights, found, strict=True))
