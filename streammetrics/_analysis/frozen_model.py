"""An accumulator or a join, read at one moment, so that later updates change nothing."""

import datetime as dt
from collections.abc import Mapping
from typing import NamedTuple, Self, TypeAlias, cast

from .._compose.grouped import Grouped
from .._compose.label_join import LabelJoin
from .._compose.label_join import Source as Source
from .._compose.narrowing import narrowed
from .._compose.nesting import whole, window_of
from .._compose.unlabelled import has_one_score, score_distribution
from .._compose.window import Moment, Window
from .._core.accumulator import Accumulator, Results, leaf_of
from .._inputs import times
from .._inputs.keys import Key
from .._metrics.paired import first_model
from .._metrics.score_distribution import ScoreDistribution, has_labels
from ..exceptions import InputError

# Analyses answer for these with a table.
ByGroup: TypeAlias = Grouped | Window[Grouped] | LabelJoin[Grouped] | LabelJoin[Window[Grouped]]
Nested: TypeAlias = Grouped | Window | LabelJoin[Grouped] | LabelJoin[Window]


class FrozenModel(NamedTuple):
    """What a model holds.

    Attributes:
        rows: A copy of the accumulator, or a join's labelled rows.
        predictions: Every prediction of a join, in the same nesting, if each has one score.
        end: Where the current window of `rows` ends. None leaves that to the window.
        counters: A join's counters, with `labelled_share` unless it has a default label.
        wait: For how long a join's rows may yet gain labels. With a default label, none can.
    """

    rows: Accumulator
    predictions: Accumulator | None
    end: Moment | None
    counters: Results
    wait: dt.timedelta | None = None

    @classmethod
    def of(cls, source: Source, now: Moment | None = None) -> Self:
        match source:
            case Accumulator():
                return cls(source.copy(), None, now, {})
            case LabelJoin():
                rows, end, counters, share = source.view(now)
                predictions = source.predictions() if has_one_score(rows) else None
                if share is None:
                    return cls(rows, predictions, end, {**counters})
                wait = dt.timedelta(microseconds=times.duration(source.options.max_wait, "wait"))
                return cls(rows, predictions, end, {**counters, "labelled_share": share}, wait)
        raise InputError(
            f"expected an accumulator or a LabelJoin, not {type(source).__name__}; "
            "count arrays with sm.evaluate, or open a saved state with sm.load"
        )

    @property
    def leaf(self) -> Accumulator:
        """The innermost accumulator: the empty template of a nesting, or else the rows."""
        return leaf_of(self.rows)

    @property
    def has_labels(self) -> bool:
        return has_labels(self.rows)

    @property
    def lacks_labels(self) -> bool:
        """Whether labels are missing, or may be yet to come."""
        return self.predictions is not None or not self.has_labels

    @property
    def scored(self) -> Accumulator | None:
        """Every row with its score, or None for a kind that has no one score for each row."""
        if self.predictions is not None:
            return self.predictions
        return self.rows if has_one_score(self.rows) else None

    def narrowed(self, where: Mapping[str, Key], since: Moment | None = None) -> Self:
        """Only the groups that match, and the panes from `since` on."""
        predictions = self.predictions and narrowed(self.predictions, where, since)
        return self._replace(rows=narrowed(self.rows, where, since), predictions=predictions)


def has_periods(model: Accumulator) -> bool:
    """Whether all rows share the panes of a window. Groups that count their own rows do not."""
    window = window_of(model)
    return window is not None and (window is model or not window.by_rows)


def plain(model: Accumulator) -> Accumulator:
    """All the rows without groups or panes, and of a pair its first model."""
    return first_model(whole(model))


def scores_of(model: Accumulator) -> ScoreDistribution:
    """The same rows without their labels."""
    return cast(ScoreDistribution, score_distribution(whole(model)))
