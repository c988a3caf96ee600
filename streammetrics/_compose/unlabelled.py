"""The scores of any accumulator, in the same nesting and without their labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from .._core.accumulator import Accumulator, leaf_of
from .._core.state import Learned, State
from .._core.stateful import options_of
from .._inputs.arrays import brief
from .._metrics.binary import BinaryMetrics
from .._metrics.binary_options import DEFAULT_MAX_BINS
from .._metrics.multiclass import MulticlassMetrics
from .._metrics.paired import PairedMetrics
from .._metrics.score_distribution import ScoreDistribution, has_labels
from .._metrics.score_state import without_classes, without_labels
from .group_state import Groups, KeyNames
from .grouped import Grouped
from .pane_state import Pane, Panes
from .window import Window

if TYPE_CHECKING:
    from .label_join import Source

OneScore = BinaryMetrics | PairedMetrics | MulticlassMetrics | ScoreDistribution
_Conversion = Callable[[Any, Any], State]  # takes a labelled state and an empty unlabelled one

_CONVERSIONS: dict[str, _Conversion] = {
    "binary": lambda state, _: without_labels(state),
    "paired": lambda state, _: without_labels(state.a),
    "multiclass": without_classes,
}


@overload
def score_distribution(model: Grouped[Any]) -> Grouped[Any]: ...
@overload
def score_distribution(model: Window[Any]) -> Window[Any]: ...
@overload
def score_distribution(model: OneScore) -> ScoreDistribution: ...
@overload
def score_distribution(model: "Source") -> Accumulator[Any]: ...
def score_distribution(model: "Source") -> Accumulator[Any]:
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
    model, leaf = model.copy(), leaf_of(model)
    if not has_labels(leaf):
        return model
    if not has_scores(model):
        raise ValueError(
            f"a {type(leaf).__name__} has no one score for each row; "
            "for several labels, pass one of them as m[label]"
        )
    empty, learned = _template(model), model.learned
    state = _converted(model.state, empty.state, _CONVERSIONS[leaf.kind])
    names = replace(learned, inner=Learned()) if isinstance(learned, KeyNames) else None
    return empty.with_state(state, names)


def has_scores(model: Accumulator[Any]) -> bool:
    return leaf_of(model).kind in _CONVERSIONS


def _template(model: Accumulator[Any]) -> Accumulator[Any]:
    chosen = vars(model.options)
    if model.kind in (Grouped.kind, Window.kind):
        wrapper = Grouped if model.kind == Grouped.kind else Window
        return wrapper(**options_of(model, template=_template(chosen["template"])))
    shared: dict[str, Any] = {name: chosen.get(name) for name in vars(ScoreDistribution().options)}
    if shared["max_bins"] == 0:
        shared["max_bins"] = DEFAULT_MAX_BINS
    return ScoreDistribution(**shared)


def _converted(state: State, empty: Any, convert: _Conversion) -> State:
    def part(inner: State) -> State:
        has_rows = inner.size or inner.omitted
        return _converted(inner, empty.blank, convert) if has_rows else empty.blank

    if isinstance(state, Groups):
        slots = empty.blank.stack([*map(part, state.slots)])
        return replace(state, blank=empty.blank, slots=slots, forgotten=part(state.forgotten))
    if isinstance(state, Panes):
        panes = {step: Pane(part(pane.state)) for step, pane in state.panes.items()}
        archive = Pane(part(state.archive.state))
        return replace(state, blank=empty.blank, panes=panes, archive=archive)
    return convert(state, empty)
