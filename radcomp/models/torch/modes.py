"""How a PyTorch module is run: in one precision, with other tensors in place of its own, and watched."""

import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map

from radcomp.graph.torch_rules import READS_VALUES
from radcomp.models.torch.state import Values

CASTS = {"float", "half", "bfloat16", "to", "type", "type_as"}
KEEP_TYPE = {"__get__", "__set__", "size", "dim", "numel", "__len__", "__hash__", "is_floating_point"}
KEEP_TYPE |= {"untyped_storage"}
"""Calls that read no entries, so that a large table need not be cast for them."""
PRODUCTS = {"linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "einsum", "conv1d", "conv2d", "conv3d"}
ONE_AT_A_TIME = threading.RLock()
"""``sdpa_kernel`` sets flags for the whole process, and a run swaps a module's tensors."""


def is_in_place(name: str) -> bool:
    """Whether the torch function of this name writes to its first argument."""
    return bool(re.fullmatch(r".*[^_]_|__setitem__|__i(add|sub|mul|truediv|div|floordiv|pow|mod|and|or|xor)__", name))


class Precision(torch.overrides.TorchFunctionMode):
    """Keeps every real tensor in one type, if it is given one, and counts the numbers that are made.

    Under any such mode, attention layers also leave their fused path, which cannot be batched.
    """

    def __init__(
        self, dtype: torch.dtype | None, substitutes: Values | None = None, own: Collection[torch.dtype] = ()
    ) -> None:
        """A cast to float32, or to a type of the module's ``own`` parameters, is left out. A coarser one rounds."""
        super().__init__()
        self.dtype, self.substitutes, self.own = dtype, substitutes or {}, {*own, torch.float32, torch.float64}
        self.numbers, self.resolution = 0, 0.0
        """The rounding error of the coarsest cast that was kept."""
        self.has_substituted = False

    def _is_other(self, value: Any) -> bool:
        return torch.is_tensor(value) and self.dtype not in (None, value.dtype) and value.is_floating_point()

    def _substituted(self, value: Any) -> Any:
        """A closure can hold a tensor where no attribute leads."""
        self.has_substituted |= id(value) in self.substitutes
        return self.substitutes.get(id(value), value)

    def _cast(self, value: Any) -> Any:
        value = self._substituted(value)
        return value.to(self.dtype) if self._is_other(value) else value

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        writes = is_in_place(name)
        kept = len(args) if name in KEEP_TYPE else writes  # a call that writes to a tensor must get that very one
        rest, kwargs = tree_map(self._cast, (args[kept:], kwargs or {}))
        args = (*map(self._substituted, args[:kept]), *rest)
        if self.dtype and func == torch.Tensor.dtype.__get__ and args[0].is_floating_point():  # type: ignore[attr-defined, unused-ignore]
            return self.dtype
        result = func(*args, **kwargs)
        if torch.is_tensor(result) and not result._is_view():
            self.numbers += result.numel()
        if writes or not self._is_other(result):
            return result
        if result.dtype not in self.own:
            self.resolution = max(self.resolution, torch.finfo(result.dtype).eps)
        elif name in CASTS:
            result = args[0].to(result.device)
        return result.to(self.dtype)


def _shortcuts() -> list[tuple[Callable[[Any], None], Any, Any]]:
    """The settings that let float32 products drop bits: how to set each, its value now, and its value for all bits."""
    cuda, cudnn, cpu = cast(Any, (torch.backends.cuda, torch.backends.cudnn, torch.backends.mkldnn))
    try:
        settings: list[Any] = [
            (torch.set_float32_matmul_precision, torch.get_float32_matmul_precision(), "highest"),
            (partial(setattr, cudnn, "allow_tf32"), cudnn.allow_tf32, False),
        ]
    except RuntimeError:  # the user chose by the settings of PyTorch 2.9, which may not be mixed with those above
        kinds = (cuda.matmul, cudnn.conv, cudnn.rnn, cpu.matmul, cpu.conv, cpu.rnn)
        settings = [(partial(setattr, each, "fp32_precision"), each.fp32_precision, "ieee") for each in kinds]
    return [(change, now, full) for change, now, full in settings if now not in (full, "none")]


@contextmanager
def running() -> Iterator[None]:
    """The context in which a module, or a tape of it, is run."""
    with ONE_AT_A_TIME, sdpa_kernel(SDPBackend.MATH), ExitStack() as stack:
        for change, now, full in _shortcuts():
            stack.callback(change, now)
            change(full)
        yield


class Sources(torch.overrides.TorchFunctionMode):
    """Follows, for the memory of each tensor, which free parameters went into it. The data counts as the name ""."""

    def __init__(self, weights: dict[str, torch.Tensor], data: Any) -> None:
        super().__init__()
        self.found: dict[Any, set[str]] = {}
        self.may_branch = False
        """Whether a free parameter reached a choice, after which other weights may take another path."""
        for name, tensors in (weights | {"": data}).items():
            self._mark(tensors, {name})

    @staticmethod
    def _memories(values: Any) -> list[Any]:
        tensors = filter(torch.is_tensor, tree_leaves(values))
        return [tensor.untyped_storage() if tensor.layout == torch.strided else tensor for tensor in tensors]

    def _mark(self, values: Any, sources: set[str]) -> None:
        for memory in self._memories(values) if sources else ():
            self.found[memory] = self.found.get(memory, set()) | sources

    def of(self, values: Any) -> set[str]:
        return set().union(*(self.found.get(memory, ()) for memory in self._memories(values)))

    def _is_zero(self, value: Any) -> bool:
        is_number = isinstance(value, torch.Tensor | float | int)
        return is_number and not self.of(value) and not torch.as_tensor(value).to_dense().any()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        is_product = name in (PRODUCTS | {"mul", "__mul__", "__rmul__"}) - {"addmm", "einsum"}
        sources = self.of((args[2:] if is_product and any(map(self._is_zero, args[:2])) else args, kwargs))
        result = func(*args, **(kwargs or {}))
        is_choice = any(torch.is_tensor(leaf) and not leaf.is_floating_point() for leaf in tree_leaves(result))
        self.may_branch |= bool(sources - {""}) and (is_choice or name in READS_VALUES)
        self._mark((args[:1] if result is None else result, (kwargs or {}).get("out")), sources)
        return result
