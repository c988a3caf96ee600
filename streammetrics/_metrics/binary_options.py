"""The options that binary, paired and multilabel accumulators share."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

from .._core.state import Options
from .._inputs import options
from .._inputs.arrays import Array
from .._inputs.batch import NanPolicy, checked_policy
from .._inputs.binary_rows import BinaryRule
from .._inputs.categories import Label, as_label
from .._inputs.stored import Saved
from .._sketch.sketch import Sketch
from ..exceptions import InputError, Option

Thresholds = float | Sequence[float] | Array | None

DEFAULT_MAX_BINS = 16384


@dataclass(frozen=True, repr=False, kw_only=True)
class SharedOptions(Options):
    """How binary labels and scores are read and kept, checked and in their plainest form."""

    ADJUSTABLE: ClassVar[tuple[str, ...]] = (
        "thresholds",
        "neg_label",
        "ignore_label",
        "nan_policy",
    )

    thresholds: tuple[float, ...] | None = None
    max_bins: int | None = DEFAULT_MAX_BINS
    pos_label: Label | None = None
    neg_label: Label | None = None
    ignore_label: Label | None = None
    from_logits: bool = False
    nan_policy: NanPolicy = "raise"

    def __post_init__(self) -> None:
        given = {name: vars(self)[name] for name in ("pos_label", "neg_label", "ignore_label")}
        labels = {name: as_label(label, name) for name, label in given.items() if label is not None}
        taken: dict[Label, str] = {} if "pos_label" in labels else {1: "pos_label"}
        for name, label in labels.items():
            if taken.setdefault(label, name) != name:
                raise InputError(
                    Option(name, label), " is also the ", Option(taken[label]), "; choose another"
                )
        vars(self).update(
            labels,
            thresholds=options.declared_thresholds(self.thresholds),
            max_bins=options.bin_budget(self.max_bins),
            from_logits=options.flag(self.from_logits, "from_logits"),
            nan_policy=checked_policy(self.nan_policy),
        )

    def rule(self) -> BinaryRule:
        return BinaryRule(
            self.pos_label, self.neg_label, self.ignore_label, self.from_logits, self.nan_policy
        )

    def shared(self) -> Saved:
        """These options without those that a subclass adds."""
        return {field.name: vars(self)[field.name] for field in fields(SharedOptions)}

    def empty_sketch(self) -> Sketch:
        return Sketch(self.max_bins, options.bin_edges(self.thresholds, self.from_logits))


@dataclass(frozen=True, repr=False, kw_only=True)
class BinaryOptions(SharedOptions):
    """The arguments of `BinaryMetrics`."""

    soft_labels: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(soft_labels=options.flag(self.soft_labels, "soft_labels"))
        are_named = self.pos_label not in (None, 1) or self.neg_label not in (None, 0)
        if self.soft_labels and (are_named or self.ignore_label == 0):
            raise InputError(
                Option("soft_labels", True),
                " takes labels from 0 for a negative to 1 for a positive; name no others",
            )

    def rule(self) -> BinaryRule:
        rule = super().rule()
        return rule._replace(neg_label=0, soft_labels=True) if self.soft_labels else rule
