"""What a table says about a class: the quantities that decide its result, and what can and cannot change it."""

import math

import numpy as np

from radcomp.bounds.graph import obstacle
from radcomp.classes.base import FunctionClass, innermost
from radcomp.classes.embedding import Embedding
from radcomp.classes.finite import Finite
from radcomp.classes.fnn import FNN
from radcomp.classes.headed import Headed
from radcomp.classes.hypernetwork import Hypernetwork
from radcomp.classes.kernel import Kernel
from radcomp.classes.local import Restricted
from radcomp.classes.losses import Loss, RankingLoss
from radcomp.classes.projection import Projection
from radcomp.classes.stumps import Stumps
from radcomp.classes.transformer import Transformer
from radcomp.core.arrays import Array, row_norms
from radcomp.core.document import Fact
from radcomp.core.errors import a_few
from radcomp.data.convert import dominant
from radcomp.models.by_outputs import ByOutputs
from radcomp.models.learner import Learner
from radcomp.models.model import Model
from radcomp.models.stored import StoredLearner, StoredModel, StoredOutputs
from radcomp.problem.plan import Plan

NO_RULE = "The model's graph gives no upper bound, as a free parameter reaches {}."
REFITTED = (
    "Each value is that of one fitted model, so this is a lower limit for the class that the estimator picks from. "
    "A fit that does not seek the best correlation can fall far below the supremum."
)
SOLVED = {
    "convex": "Exact means to within a millionth of the complexity. Both limits allow for that.",
    "oracle": "The values are exact, and the upper end holds, if your maximiser is exact.",
}
IDLE = "These free parameters reach no output, and are not counted: {}."
BLIND = (
    "The gradient does not show how the outputs depend on {}, so the search also regressed and annealed. That is weak "
    "for many parameters."
)
CHAIN = "The model was recognised as {}, on the inputs of its first free layer."
TRANSDUCTIVE = "The model is transductive: its rows may mix, so this holds for these rows taken together."
CASTS_LOWER = "The model computes below float64 in places, so its values are only as precise as that."


def _radius(cls: FunctionClass, x: Array) -> Fact:
    return Fact("R", cls.radius(x), f"largest norm of a {'token' if cls._takes_tokens else 'row'}")


def _headed_facts(cls: Headed, x: Array) -> list[Fact]:
    features = Fact("A", float(cls._feature_bound(cls.radius(x))), "bound on the norm of the features under the head")
    found = [_radius(cls, x), features]
    match cls:
        case Transformer():
            found.append(Fact("B_WQK·R²", cls.qk_bound * cls.radius(x) ** 2, "bound on the attention logits"))
        case Embedding():
            found.append(Fact("C", cls._reach, "bound on the norm of the embedding"))
        case Hypernetwork():
            found.append(Fact("R_z", float(row_norms(cls._z).max()), "largest norm of a requirement"))
    return found


def _loss_facts(cls: Loss, x: Array) -> list[Fact]:
    found = [*facts(cls.base, x), Fact("M", cls._loss_bound(cls.radius(x)), "largest loss")]
    if isinstance(cls, RankingLoss):
        counts = (cls.labels > 0).sum(0)
        n = len(x)
        found += [
            Fact("pairs", cls._sign_shape(x)[0], f"disjoint pairs for label {cls.label}: the number of signs"),
            Fact("s₀", float(np.minimum(counts, n - counts).min()), "fewest pairs of any label (plug-in value)"),
            Fact("q", float(counts.sum() / n), "sum of the label frequencies (plug-in value)"),
        ]
    return found


def facts(cls: FunctionClass, x: Array) -> list[Fact]:
    """A class that is not named here gets only R."""
    match cls:
        case Headed():
            return _headed_facts(cls, x)
        case Loss():
            return _loss_facts(cls, x)
        case Projection() | Restricted():
            return facts(cls.base, x)
        case Finite():
            return [Fact("functions", x.shape[1], "one for each column")]
        case Kernel():
            features = Fact("A", math.sqrt(cls._diagonal(x).max()), "largest √k(x, x)")
            return [features] if cls.kernel == "precomputed" else [_radius(cls, x), features]
        case Model():
            count = sum(math.prod(b.shape) for path, b in cls._layout.items() if b.radius and path not in cls._idle(x))
            free = Fact("parameters", count, "that may move")
            return [free] if x.dtype.names else [Fact("R", cls.radius(x), "largest norm of an example"), free]
        case StoredModel() | StoredOutputs() | ByOutputs() | Stumps():
            return []
    return [_radius(cls, x)]


def depth_notes(plan: Plan | None) -> list[str]:
    """What the ``plan`` leaves out of a deep network."""
    if plan is None or plan.layers[0] >= plan.depth:
        return []
    searched, checked = plan.layers
    check = f"Its check covers {checked}" if checked > searched else 'check="independent" tries more'
    return [
        f"The search uses {searched} of the {plan.depth} layers, as more rarely help; the others pass their inputs on. "
        f"{check}, and the upper bounds cover them all."
    ]


def scale_notes(cls: FunctionClass, x: Array) -> list[str]:
    """Where a few columns dwarf the rest, a class that is bounded in norm sees little else."""
    inner = innermost(cls)
    is_normed = isinstance(inner, Headed | Model) or (isinstance(inner, Kernel) and inner.kernel != "precomputed")
    if not (is_normed and isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype.kind == "f"):
        return []
    places, share = dominant(np.einsum("ij,ij->j", x, x))
    if not places:
        return []
    return [
        f"{share:.1%} of ‖X‖² is in {len(places)} of the {x.shape[1]} columns, x[:, {places}], so the result says "
        "little about the others. If their units are arbitrary, standardise the columns."
    ]


def level_in_depth(cls: FunctionClass) -> list[str]:
    """Why a sweep over depth can give one value."""
    net = innermost(cls)
    if not (isinstance(net, FNN) and net._plain):
        return []
    return [
        "Depth itself hardly changes this class's complexity: an added ReLU layer can pass on what the first one "
        "computes, and seldom fits the signs any better. So each layer multiplies the estimate by its weight_bound, "
        "and at weight_bound=1 every depth gives the same value. A bound that grows faster is loose."
    ]


def notes(cls: FunctionClass, x: Array) -> list[str]:
    """Sentences on what can and cannot change the result."""
    if (kind := innermost(cls)._kind) in SOLVED:
        return [SOLVED[kind]]
    match cls:
        case FNN() if cls._ends_in_one_neuron:
            which = "Width" if cls.depth == 1 else "The width of the last hidden layer"
            return [f"{which} cannot matter here: one neuron attains the supremum."]
        case Transformer() if cls._sigma.homogeneous:
            return ["Width cannot matter here: one hidden neuron attains the supremum."]
        case Embedding():
            return notes(cls.base, x)
        case Projection() if cls.targets == 1 or cls.heads in ("joint", cls.trunk):
            return notes(cls.base, x)
        case Learner() | StoredLearner():
            return [REFITTED]
        case Projection() | Loss() if innermost(cls)._is_black_box:
            return notes(cls.base, x)
        case Model():
            chain = cls._chain(x)
            found = {
                CHAIN: chain and chain.built_in,
                NO_RULE: obstacle(cls, x),
                IDLE: a_few(cls._idle(x)),
                BLIND: a_few([path or "params" for path in cls._blind(x)]),
            }
            own = [text.format(detail) for text, detail in found.items() if detail]
            return own + [TRANSDUCTIVE] * cls.transductive + [CASTS_LOWER] * cls._casts_lower(x)
        case StoredModel():
            return [CASTS_LOWER] * cls.casts_lower
    return []
