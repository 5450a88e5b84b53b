"""Read the ATen operations of a PyTorch module into a graph, as they run.

These are the operations that ``torch.export`` records. Watching them run also admits a frozen trunk that cannot be
exported, and costs one forward pass. Nodes are kept by storage, so every view and every write in place is followed.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from radcomp.core.arrays import Array
from radcomp.graph import operations as ops
from radcomp.graph.nodes import AFFINE, NONLINEAR, Move, Node, Opaque, Parameter
from radcomp.graph.torch_rules import LINEAR, MOVES, PRODUCTS, READS_VALUES, RULES, SUMS_OF_PRODUCTS

IGNORE_VALUES = {"zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones", "new_empty", "new_full"}
SOFTMAXES = ("_softmax", "_log_softmax")
SPARSE = "a sparse tensor"
MOST_DENSE = 2**24
"""A fixed sparse tensor of up to so many entries, with its zeros, is read as a dense one."""


def _is_sparse(leaf: Any) -> bool:
    return torch.is_tensor(leaf) and leaf.layout != torch.strided


def _key(tensor: torch.Tensor) -> int:
    """Which storage holds the values."""
    if _is_sparse(tensor):
        return 0 if tensor.is_mkldnn else _key(tensor._values() if tensor.is_sparse else tensor.values())
    return tensor.untyped_storage()._cdata


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()


def _cells(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.itemsize


class _Storage:
    """The node of a whole storage, and those of the views of it that were asked for."""

    def __init__(self, tensor: torch.Tensor, value: Node, before: Node | None) -> None:
        """``value`` is written into the cells of ``tensor``. The others keep what they held ``before``."""
        self.address = StorageWeakRef(tensor.untyped_storage())
        """Keeps the storage's key from being used again, and yet lets its memory go."""
        self.dtype, self.views = tensor.dtype, {_layout(tensor): value}
        cells, layout = _cells(tensor), _layout(tensor)

        def locate() -> Array:
            places = np.arange(cells) + value.size if before else np.full(cells, -1)
            places[ops.spaced(*layout).ravel()] = np.arange(value.size)
            return places

        sources = (value, before) if before else (value,)
        if ops.is_lost(sources):
            self.whole = ops.opaque("", (cells,), sources)
        elif tensor.is_contiguous() and cells == value.size:
            self.whole = value
        else:
            self.whole = Move(value.name, (cells,), max(each.degree for each in sources), sources, locate)

    def view(self, tensor: torch.Tensor) -> Node:
        layout, whole = _layout(tensor), self.whole
        if tensor.dtype != self.dtype or tensor.is_neg() or ops.is_lost([whole]):
            return ops.opaque("a view as another type", layout[0], [whole])
        if layout not in self.views:
            self.views[layout] = Move(whole.name, layout[0], whole.degree, (whole,), partial(ops.spaced, *layout))
        return self.views[layout]


class _Reader(TorchDispatchMode):
    def __init__(self, free: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.storages = {
            _key(a): _Storage(a, Parameter(path, tuple(a.shape), AFFINE), None) for path, a in free.items()
        }
        self.escape: Node | None = None
        """The first value that Python code read, after which it may have branched, or that a sparse tensor took."""
        self.constants: dict[Any, Array] = {}
        self.scores: dict[str, Node] = {}
        """What the first call of each of the ``SOFTMAXES`` was given."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it imports it, which takes seconds

    def moves(self, leaf: Any) -> bool:
        return torch.is_tensor(leaf) and _key(leaf) in self.storages

    def node(self, leaf: Any) -> Any:
        if not self.moves(leaf):
            return self._constant(leaf) if torch.is_tensor(leaf) else leaf
        if _is_sparse(leaf):
            return Opaque(SPARSE, tuple(leaf.shape), NONLINEAR)
        return self.storages[_key(leaf)].view(leaf)

    def _constant(self, tensor: torch.Tensor) -> Node:
        """A copy, as the tensor may yet be written to. A weight that is used again and again is copied once."""
        dense = tensor.detach().cpu().to_dense()
        dense = dense[tuple(slice(None if stride else 1) for stride in dense.stride())]
        array = (dense.double() if dense.is_floating_point() else dense).numpy(force=True)
        if not np.array_equal(self.constants.get(key := (_key(tensor), array.shape), ()), array):
            self.constants[key] = array.copy()
        return ops.broadcast(ops.node(self.constants.setdefault(key, array)), tensor.shape)

    def escaped(self, name: str, leaves: Sequence[Any]) -> None:
        self.escape = self.escape or ops.opaque(name, (), [self.node(leaf) for leaf in leaves if self.moves(leaf)])

    def _moved(self, func: Any, name: str, leaves: list[Any], structure: Any, nodes: list[Any]) -> Callable[..., Node]:
        real = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf) and leaf.is_floating_point()]
        kept: list[Any] = [None if i in real else leaf for i, leaf in enumerate(leaves)]
        kept = [leaf.to("cpu", copy=True) if torch.is_tensor(leaf) else leaf for leaf in kept]

        def run(indices: list[Array]) -> Any:
            own = dict(zip(real, (torch.from_numpy(np.asarray(each)) for each in indices), strict=True))
            args, kwargs = tree_unflatten([own.get(i, leaf) for i, leaf in enumerate(kept)], structure)
            return func(*args, **kwargs).numpy()

        return lambda shape: ops.move(name, [nodes[i] for i in real], shape, run)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__.removesuffix("_")
        leaves, structure = tree_flatten((args, kwargs))
        moving = [leaf for leaf in leaves if self.moves(leaf)]
        if any(map(_is_sparse, moving)):
            self.escaped(SPARSE, moving)
        if self.escape or not moving or func.is_view or torch.Tag.inplace_view in func.tags or name in IGNORE_VALUES:
            return func(*args, **kwargs)
        given = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
        writes = [each.name for each in func._schema.arguments if each.alias_info and each.alias_info.is_write]
        targets = [leaf for leaf in tree_leaves([given.get(each) for each in writes]) if torch.is_tensor(leaf)]
        if any(map(_is_sparse, targets)):
            self.escaped(SPARSE, moving)
            return func(*args, **kwargs)
        before = {_key(a): self.node(a.as_strided((_cells(a),), (1,), 0)) for a in targets if a.numel() < _cells(a)}
        nodes = [self.node(leaf) for leaf in moving]
        if name in SOFTMAXES:
            self.scores.setdefault(name, nodes[0])
        is_known = writes in ([], ["self"]) and (name in RULES or name in MOVES) and not ops.is_lost(nodes)
        is_too_large = any(_is_sparse(leaf) and leaf.numel() > MOST_DENSE for leaf in leaves)
        is_known = is_known and not is_too_large
        nodes = [self.node(leaf) for leaf in leaves] if is_known else nodes
        result = func(*args, **kwargs)
        made = [leaf for leaf in tree_leaves(result) if torch.is_tensor(leaf)] or targets
        if any(map(_is_sparse, made)):  # even the places of its entries may depend on the values
            self.escaped(SPARSE, moving)
            return result
        is_directed, first = all(leaf.is_floating_point() for leaf in moving), None
        is_linear = is_directed and (name in LINEAR or (name in PRODUCTS + SUMS_OF_PRODUCTS and len(moving) == 1))
        shows_values = torch.Tag.dynamic_output_shape in func.tags and not (name in MOVES and is_directed)
        if not made or shows_values:  # Python code can read them from a shape, as in len(h[h > 0])
            self.escaped(name, moving)
        elif made[0].dtype != torch.float64 and (name in ("_to_copy", "copy") or made[0].is_floating_point()):
            is_exact, is_linear = name == "_to_copy" and moving[0].dtype == torch.bool, False
            name, first = f"a cast to {str(made[0].dtype).removeprefix('torch.')}", nodes[0] if is_exact else None
        elif is_too_large:
            name = "a large sparse matrix"
        elif is_known and made[0].dtype in (torch.float64, torch.bool):
            if name in MOVES and is_directed and made[0].is_floating_point() and not any(map(_is_sparse, leaves)):
                first = self._moved(func, name, leaves, structure, nodes)(made[0].shape)
            elif name in RULES and (made[0].is_floating_point() or name in ("gt", "ge", "lt", "le")):
                first = ops.attempt(RULES[name], *tree_unflatten(nodes, structure))
        if first:
            first.call = first.call or name
        for tensor in (*targets, *made[::-1]):
            unknown = ops.opaque(name, tensor.shape, nodes, is_linear=is_linear)
            value = ops.reshape(first, tensor.shape) if first and tensor is made[0] else unknown
            self.storages[_key(tensor)] = _Storage(tensor, value, before.get(_key(tensor)))
        return result


class _Watch(torch.overrides.TorchFunctionMode):
    """Some ways to read a tensor's values pass no ATen operation."""

    def __init__(self, reader: _Reader) -> None:
        super().__init__()
        self.reader = reader

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in READS_VALUES and any(map(self.reader.moves, args)):
            self.reader.escaped(f"Python code, through {name}", args)
        return func(*args, **(kwargs or {}))


Function = Callable[[dict[str, torch.Tensor]], torch.Tensor]


def _read(reader: _Reader, function: Function, free: dict[str, torch.Tensor]) -> Node:
    with torch.inference_mode(False), torch.no_grad(), _Watch(reader), reader:
        outputs = function(free)
    return Opaque(reader.escape.name, tuple(outputs.shape), NONLINEAR) if reader.escape else reader.node(outputs)


def read(function: Function, free: dict[str, torch.Tensor]) -> Node:
    """The outputs of a ``function`` of the free parameters, which are in float64."""
    return _read(_Reader(free), function, free)


def read_scores(function: Function, free: dict[str, torch.Tensor]) -> tuple[Node, str | None]:
    """The same; or if a softmax is the first operation with no rule, what that was given, and its name."""
    outputs = _read(reader := _Reader(free), function, free)
    return (reader.scores[outputs.name], outputs.name[1:]) if outputs.name in reader.scores else (outputs, None)
