"""The mathematics of each function class. Nothing here imports JAX."""

from radcomp.classes.base import FunctionClass
from radcomp.classes.embedding import Embedding
from radcomp.classes.finite import Finite
from radcomp.classes.fnn import FNN
from radcomp.classes.hypernetwork import Hypernetwork
from radcomp.classes.linear import Linear
from radcomp.classes.losses import HammingLoss, RankingLoss
from radcomp.classes.projection import Projection
from radcomp.classes.transformer import Transformer

KINDS: dict[str, type[FunctionClass]] = {
    kind.kind: kind
    for kind in (Linear, FNN, Transformer, Projection, Embedding, Hypernetwork, HammingLoss, RankingLoss, Finite)
}
