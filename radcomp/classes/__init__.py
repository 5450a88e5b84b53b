"""The mathematics of each function class. Nothing here imports JAX."""

from radcomp.classes.base import FunctionClass
from radcomp.classes.embedding import Embedding
from radcomp.classes.finite import Finite
from radcomp.classes.fnn import FNN
from radcomp.classes.hypernetwork import Hypernetwork
from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear
from radcomp.classes.losses import HammingLoss, RankingLoss
from radcomp.classes.model import Model, StoredModel
from radcomp.classes.projection import Projection
from radcomp.classes.transformer import Transformer

_SCALAR = (Linear, FNN, Transformer, Kernel, Finite, Embedding, Hypernetwork)
KINDS: dict[str, type[FunctionClass]] = {
    kind.kind: kind for kind in (*_SCALAR, Projection, HammingLoss, RankingLoss, StoredModel)
}
