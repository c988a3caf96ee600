"""The scores of any accumulator, in the same nesting and without their labels."""

from typing import TYPE_CHECKING, overload

from .._core.accumulator import Accumulator, leaf_of
from .._core.state import State
from .._inputs.arrays import brief
from .._metrics.binary import BinaryMetrics
from .._metrics.binary_options import DEFAULT_MAX_BINS
from .._metrics.binary_state import BinaryState
from .._metrics.class_states import MulticlassState
from .._metrics.multiclass import MulticlassMetrics
from .._metrics.paired import PairedMetrics, PairedState
from .._metrics.score_distribution import DistributionOptions, ScoreDistribution, has_labels
from .._metrics.score_state import ClassScores, without_classes, without_labels
from .grouped import Grouped
from .nesting import with_leaves
from .window import Window

if TYPE_CHECKING:
    from .label_join import Source

OneScore = BinaryMetrics | PairedMetrics | MulticlassMetrics | ScoreDistribution


@overload
def score_distribution(model: Grouped) -> Grouped: ...
@overload
def score_distribution(model: Window) -> Window: ...
@overload
def score_distribution(model: OneScore) -> ScoreDistribution: ...
@overload
def score_distribution(model: "Source") -> Accumulator: ...
def score_distribution(model: "Source") -> Accumulator:
    """The scores of an accumulator or join, whatever their labels.

    Args:
        model: A binary, paired, multiclass or unlabelled accumulator in any nesting, or a join of
            one. A pair gives the scores of its first model, and a join all its predictions.

    Returns:
        A new `ScoreDistribution`, within the same groups and windows.

    Examples:
        >>> m = sm.Grouped(sm.BinaryMetrics())
        >>> m.update([0, 1, 1], [0.25, 0.75, 0.9], groups=["DE", "DE", "FR"])
        >>> sm.score_distribution(m).table(["mean"])
        {'group': ['DE', 'FR'], 'mean': [0.5, 0.9]}
    """
    if not isinstance(model, Accumulator):
        if getattr(model, "kind", None) == "label_join":  # whose module imports this one
            return model.predictions()
        raise ValueError(
            f"expected an accumulator or a join, not {brief(model)}; "
            "count arrays in a ScoreDistribution or with sm.evaluate"
        )
    if not has_labels(leaf := leaf_of(model)):
        return model.copy()
    if not has_one_score(model):
        raise ValueError(
            f"a {type(leaf).__name__} has no one score for each row; "
            "for several labels, pass one of them as m[label]"
        )
    shared = {name: vars(leaf.options).get(name) for name in vars(DistributionOptions())}
    if shared["max_bins"] == 0:
        shared["max_bins"] = DEFAULT_MAX_BINS
    empty = ScoreDistribution(**shared)  # type: ignore[arg-type]
    blank = empty.state
    return with_leaves(model, empty, lambda state: _unlabelled(state, blank))


def has_one_score(model: Accumulator) -> bool:
    """Whether each row has one score that stands for it."""
    return isinstance(leaf_of(model), OneScore)


def _unlabelled(state: State, blank: State) -> State:
    if isinstance(state, MulticlassState) and isinstance(blank, ClassScores):
        return without_classes(state, blank)
    binary = state.a if isinstance(state, PairedState) else state
    assert isinstance(binary, BinaryState)
    return without_labels(binary)
