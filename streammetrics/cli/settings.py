"""From the options that `eval` and `monitor` share to an accumulator and the schema of its rows."""

from collections.abc import Callable, Sequence
from typing import Any

import streammetrics as sm

from .._files.cells import FileColumn, LabelReader, label_value
from .._files.columns import ColumnMap
from .._files.dates import TimeReader
from .._files.schema import Schema
from .._files.where import conditions
from .._inputs import periods, times
from .._inputs.batch import NanPolicy
from .._inputs.categories import Label
from .._kernels.threads import cached
from ..exceptions import Argument, InputError, Part, Row
from .flags import flag
from .options import CountingOptions


class Settings(CountingOptions):
    """Checks the counting options, and makes what they describe."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.scores = self.score or []
        self.class_names = (
            [name.strip() for name in self.classes.split(",")] if self.classes else []
        )

    def _check(self) -> None:
        for is_wrong, message in (
            (self.decimal not in (None, ".", ","), "--decimal must be . or ,"),
            (
                not self.class_names and len(self.scores) not in (1, 2),
                "pass --score once, or twice to compare two models, or pass --classes",
            ),
            (
                not self.label and (self.pos_label or self.neg_label or self.id),
                "--pos-label, --neg-label and --id need --label",
            ),
            (
                not self.label and not self.class_names and len(self.scores) == 2,
                "comparing two models needs --label; without labels, pass --score once",
            ),
            (
                self.class_names and len(self.scores) not in (0, 1, len(self.class_names)),
                "with --classes, pass --score for each class, or once for predicted labels",
            ),
            (
                self.class_names and (self.pos_label or self.neg_label or self.threshold),
                "--pos-label, --neg-label and --threshold do not apply to --classes",
            ),
            (
                self.threshold_b and not (self.label and self.pair_names),
                "--threshold-b is for the second of two models; pass --label, and --score twice",
            ),
        ):
            if is_wrong:
                raise ValueError(message)

    @cached
    def schema(self) -> Schema:
        """How rows are read."""
        classes = self.class_names or [self.pos_label or "1"]
        zone = periods.zone(self.time_zone, "--time-zone")
        where = [c for text in self.where or () for c in conditions(text, TimeReader(None, zone))]
        timed = [self.time, *(c.column.name for c in where if c.column.role == "time")]
        return Schema(
            self._columns(),
            FileColumn(self.id, "id") if self.id else None,
            where,
            len(self.class_names),
            LabelReader(list(map(label_value, classes))),
            {
                name: TimeReader(self.time_format, zone, may_be_missing=name != self.time)
                for name in filter(None, timed)
            },
            self.decimal,
            self.missing == "omit",
            self._explain,
        )

    @property
    def pair_names(self) -> Sequence[str] | None:
        """The names of two models, if there are two."""
        return self.scores if not self.class_names and len(set(self.scores)) == 2 else None

    def accumulator(self) -> "sm.Accumulator":
        """An empty accumulator of the kind that the columns call for, in groups if wanted."""
        self._check()
        model: sm.Accumulator
        policy: NanPolicy = "omit" if self.missing == "omit" else "raise"
        classes = list(map(label_value, self.class_names))
        if not self.label:
            model = sm.ScoreDistribution(
                classes=classes or None,
                thresholds=self.threshold or None,
                from_logits=self.logits,
                nan_policy=policy,
            )
        elif classes:
            model = sm.MulticlassMetrics(classes, from_logits=self.logits, nan_policy=policy)
        else:
            model = (sm.BinaryMetrics if len(self.scores) == 1 else sm.PairedMetrics)(
                **given(thresholds_b=self.threshold_b or None),
                pos_label=None if self.pos_label is None else label_value(self.pos_label),
                neg_label=self.declared(self.neg_label),
                thresholds=self.threshold or None,
                from_logits=self.logits,
                nan_policy=policy,
            )
        # Several columns name themselves.
        name = self.by[0].casefold() if self.by and len(self.by) == 1 else None
        chosen = given(max_groups=self.max_groups, key_name=name)
        return sm.Grouped(model, **chosen) if self.by else model

    def by_period(self, every: str) -> "sm.Accumulator":
        """An accumulator that keeps every period."""
        periods.length(every, "--every")
        keep = times.duration_text(times.LONGEST)
        return sm.Window(self.accumulator(), size=every, keep=keep, time_zone=self.time_zone)

    def declared(self, text: str | None) -> Label | None:
        """The value of a label that an option names, if it names one."""
        return None if text is None else self.schema.label.declare(text)

    def _columns(self) -> ColumnMap[FileColumn]:
        scores: dict[str, FileColumn | list[FileColumn]]
        numbers = [FileColumn(name, "number") for name in self.scores or self.class_names]
        if self.class_names:
            scores = {"y_score": numbers}
            if len(self.scores) == 1:
                scores = {"y_pred": FileColumn(self.scores[0], "prediction")}
        else:
            names = ["y_score"] if len(numbers) == 1 else ["y_score_a", "y_score_b"]
            scores = dict(zip(names, numbers, strict=True))
        keys = {name: FileColumn(name, "key") for name in self.by or ()}
        return ColumnMap[FileColumn](
            {
                "y_true": FileColumn(self.label, "label") if self.label else None,
                **scores,
                "sample_weight": FileColumn(self.weight, "number") if self.weight else None,
                "groups": keys if len(keys) > 1 else next(iter(keys.values()), None),
                "timestamp": FileColumn(self.time, "time") if self.time else None,
            }
        )

    def _explain(self, error: ValueError, row_name: Callable[[int], str]) -> str:
        def spell(part: Part) -> str:
            if isinstance(part, Row):
                return row_name(part.position[0])
            if isinstance(part, Argument):
                names = [column.name for column in self.schema.columns.columns_of(part.name)]
                return f"column {', '.join(names)!r}" if names else "--score"
            return leave_out if part.name == "ignore_label" else flag(part.name, part.value)

        if not isinstance(error, InputError):
            return str(error)
        leave_out = f'--where "{self.label} != LABEL"'
        reason = error.describe(spell)
        is_stray_label = error.argument == "y_true" and error.option == "pos_label"
        return f"{reason}; {leave_out} leaves a label out" if is_stray_label else reason


def given(**options: object) -> dict[str, Any]:
    """The options that were set, so that the defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}
