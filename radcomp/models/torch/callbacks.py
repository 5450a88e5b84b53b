"""A PyTorch function that JAX can call, batch and differentiate. Only the free parameters pass the callbacks."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import numpy as np
import torch

from radcomp.core.arrays import Array, Weights
from radcomp.models.torch.modes import running
from radcomp.models.torch.module import Tensors, on_host

NUMBERS_AT_ONCE = 2**24
"""About the most activations that the sets of weights in one call may make."""


def gradients(outputs: torch.Tensor, weights: Tensors, pulls: torch.Tensor, *, again: bool = False) -> Tensors:
    if not outputs.requires_grad:
        return {name: torch.zeros_like(a) for name, a in weights.items()}
    with running():
        found = torch.autograd.grad(outputs, [*weights.values()], pulls, retain_graph=again, materialize_grads=True)
    return {name: a.to_dense() for name, a in zip(weights, found, strict=True)}


class Callbacks:
    def __init__(
        self,
        forward: Callable[[Tensors], torch.Tensor],
        tensors: Callable[[Weights], Tensors],
        free: Weights,
        shape: tuple[int, ...],
        numbers: int,
    ) -> None:
        """``forward`` makes so many ``numbers``, and outputs of this ``shape``, from weights like the ``free`` ones."""
        self.forward, self.tensors, self.free, self.shape = forward, tensors, free, shape
        self.saved: Any = None
        self.sets_at_once = 1
        with suppress(RuntimeError), warnings.catch_warnings(record=True, action="always") as fallbacks, running():
            torch.func.vmap(forward)(tensors({name: np.stack([a, a]) for name, a in free.items()}))
            if not fallbacks:  # as for recurrent layers; a branch on a value raises
                self.sets_at_once = max(NUMBERS_AT_ONCE // (numbers + 1), 1)

    def _run(self, weights: Weights, lead: tuple[int, ...]) -> list[tuple[Tensors, torch.Tensor]]:
        """For each part of the sets of weights: those as tensors, and their outputs with a graph for the gradient."""
        sets = self.tensors({name: np.broadcast_to(a, (*lead, *self.free[name].shape)) for name, a in weights.items()})
        parts, count = [], math.prod(lead)
        for start in range(0, count, self.sets_at_once):
            is_batch = min(self.sets_at_once, count - start) > 1
            rows = slice(start, start + self.sets_at_once) if is_batch else start
            own = {name: a.reshape(count, *self.free[name].shape)[rows].requires_grad_() for name, a in sets.items()}
            with torch.enable_grad(), running():
                parts.append((own, torch.func.vmap(self.forward)(own) if is_batch else self.forward(own)[None]))
        return parts

    def _callback(self, weights: Weights, pulls: Array | None = None) -> Any:
        """The outputs, or with ``pulls`` on them the gradients. JAX gives every argument its leading batch axes."""
        leads = [a.shape[: a.ndim - self.free[name].ndim] for name, a in weights.items()]
        lead = np.broadcast_shapes(*leads, () if pulls is None else pulls.shape[: len(leads[0])])
        key, (saved, self.saved) = (lead, [np.asarray(a).tobytes() for a in weights.values()]), (self.saved, None)
        parts = saved[1] if saved and saved[0] == key else self._run(weights, lead)
        if pulls is None:
            self.saved = (key, parts)  # the call for the gradient comes next
            return on_host(torch.cat([outputs for _, outputs in parts]).float()).reshape(*lead, *self.shape)
        each = torch.tensor(np.broadcast_to(pulls, (*lead, *self.shape))).reshape(-1, *self.shape)
        pairs = zip(parts, each.split(self.sets_at_once), strict=True)
        found = [gradients(outputs, own, pull.to(outputs)) for (own, outputs), pull in pairs]
        return {
            name: on_host(torch.cat([own[name].ravel() for own in found]).float()).reshape(lead + a.shape)
            for name, a in self.free.items()
        }

    def traced(self, weights: dict[str, Any], data: Any) -> jax.Array:
        call = partial(jax.pure_callback, self._callback, vmap_method="expand_dims")

        @jax.custom_vjp
        def outputs(weights: Any) -> jax.Array:
            return call(jax.ShapeDtypeStruct(self.shape, np.float32), weights)

        def gradient(weights: Any, pulls: jax.Array) -> tuple[Any]:
            return (call(jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, np.float32), weights), weights, pulls),)

        outputs.defvjp(lambda weights: (outputs(weights), weights), gradient)
        return outputs(weights)
