"""A reference that is checked and prepared once, to be measured against again and again."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self, cast

from .._compose.grouped import Grouped
from .._compose.nesting import groups_of, whole, without_panes
from .._core.accumulator import Accumulator
from .._core.stateful import reconfigured
from .._inputs.keys import Key, as_text
from .._kernels.threads import cached
from .._measures.catalog import METRICS, MetricName
from .._metrics.score_distribution import ScoreDistribution, has_labels
from ..exceptions import InputError
from .criteria import COSTS, Rules
from .drifting import DEFAULT_TOLERANCE, Drift, Sample, measure, prepare
from .estimates import Estimate, EstimateRequest, Reference, Shift, check_estimate
from .frozen_model import FrozenModel, Source, scores_of
from .references import TooFewRows, first_kind, require_alike, require_comparable, require_same_keys

CAVEAT = "Neither drift nor an estimate can see a change in what a score means; only labels can."
MAX_COMPARED_GROUPS = 1000  # Each takes a millisecond, and a scrape has only seconds.


class Baseline:
    """Gives drift and, if the reference has labels, estimates.

    Attributes:
        frozen: The reference's rows.
        has_scores: Whether each of them has one score, which drift and estimates need.
        headline: The metric whose estimate is checked and drawn.
        metrics: Those that can be estimated, which are none without labels.
    """

    def __init__(self, frozen: FrozenModel, fit: Reference | None = None) -> None:
        """`fit` is that of all groups, which serves a group that has too few labels."""
        self.frozen, self._fit, self._own = frozen, fit, dict[Key, Baseline | None]()
        self._sample: Sample | None = None
        self._has_classes = False
        try:
            self._sample = prepare(self.scores)
            self._has_classes = self.scores.options.classes is not None
            if self.has_labels:
                self._fit = EstimateRequest("covariate", None, 0.95, False).fit(self._reference)
        except TooFewRows:
            # A model of several classes may be so good that no number of rows has enough mistakes.
            if not (self._sample and (fit or self._has_classes)):
                raise
        except InputError:
            pass  # Scores without labels still give drift, and labels without scores a verdict.
        self.has_scores = self._sample is not None
        self.headline = "accuracy" if self._has_classes else "roc_auc"
        self.metrics = [name for name, metric in METRICS.items() if not metric.needs_arguments]
        if self._has_classes or not self._fit:
            self.metrics = ["accuracy", "error_rate"] if self._fit else []

    @classmethod
    def of(cls, reference: "Source | Self | None") -> "Baseline | None":
        """The baseline of an accumulator or a join. One that is made already passes through."""
        if reference is None or isinstance(reference, Baseline):
            return reference
        return cls(FrozenModel.of(reference))

    @cached
    def scores(self) -> ScoreDistribution:
        """The reference's scores, all groups and periods together."""
        if self.frozen.scored is None:
            raise InputError(f"a {type(self.frozen.leaf).__name__} has no one score for each row")
        return scores_of(self.frozen.scored)

    @cached
    def total(self) -> Accumulator:
        """The labelled rows, all groups and periods together."""
        return whole(self.frozen.rows)

    @cached
    def _reference(self) -> Accumulator:
        """The same without thresholds, so that the model's hold as for its real values."""
        rows = self.total
        if not getattr(rows.options, "thresholds", None):
            return rows
        return reconfigured(rows, thresholds=None).carry_over(rows)

    @property
    def has_labels(self) -> bool:
        return self.frozen.has_labels and self.frozen.rows.count > 0

    @property
    def count(self) -> int:
        """The number of rows, with or without a label."""
        return (self.frozen.predictions or self.frozen.rows).count

    def require_alike(self, model: FrozenModel) -> None:
        """Refuse a model whose rows or groups are of another sort."""
        ours, theirs = self.frozen.leaf, model.leaf
        if self.frozen.scored is not None and model.scored is not None:
            require_alike(ours.empty(), theirs.empty())
        elif first_kind(ours) is not first_kind(theirs):
            raise InputError(
                f"the baseline is a {type(ours).__name__} and the model a {type(theirs).__name__}; "
                "both must be of one kind, or have one score for each row"
            )
        elif has_labels(ours):
            require_comparable(ours, theirs)
        require_same_keys(self.frozen.rows, model.rows)

    def narrowed(self, where: Mapping[str, Key]) -> "Baseline | None":
        """The baseline of a slice's own rows, if the reference has enough of them."""
        return self._of_part(self.frozen.narrowed(where)) if where else self

    def of_group(self, key: Key, key_names: tuple[str, ...] | None) -> "Baseline | None":
        """As `narrowed` for one group, and kept for the next scrape."""
        if not self._groups or self._groups[0].key_names != key_names:
            return None
        scored, labelled = self._groups
        key = key if key in scored else self._keys_by_text.get(as_text(key), key)
        if key in scored and key not in self._own:
            rows = labelled.get(key, self.frozen.leaf)
            own = self._of_part(FrozenModel(rows, scored[key], None, {}))
            self._own[key] = own if own and own.has_scores else None
        return self._own.get(key)

    def drift(
        self,
        scores: ScoreDistribution,
        tolerance: float = DEFAULT_TOLERANCE,
        false_alarm: float = 0.05,
    ) -> Drift:
        """As `sm.drift`, without preparing the reference again."""
        assert self._sample
        return measure(self._sample, scores, tolerance, false_alarm=false_alarm)

    def can_estimate(self, metric: str) -> bool:
        """Also for a cost, which needs arguments and so is not among `metrics`."""
        is_binary = self._fit is not None and not self._has_classes
        return metric in self.metrics or (is_binary and metric in COSTS)

    def estimates(
        self, scores: ScoreDistribution, names: Sequence[str], level: float, rules: Rules
    ) -> dict[str, tuple[float, float, float]]:
        """Each metric with the ends of its interval, or NaN if the rows lack what it needs."""
        found = dict.fromkeys(names, (math.nan, math.nan, math.nan))
        if not (self._fit and names):
            return found
        with suppress(InputError):
            request = EstimateRequest(rules.shift, None, level, False)
            estimate = Estimate(self._fit._replace(request=request), scores)
            for name in cast(Sequence[MetricName], names):
                with suppress(InputError):
                    costs = rules.costs(name)
                    interval = estimate.confidence_interval(name, **costs)
                    found[name] = estimate.value(name, **costs), *interval
        return found

    def check(
        self, labelled: Source, metric: str, level: float, shift: Shift
    ) -> dict[str, list[float]]:
        """Columns that set the estimate beside the real value, or none if either is not known."""
        if metric not in self.metrics:
            return {}
        try:
            name = cast(MetricName, metric)
            found = check_estimate(self._reference, labelled, name, shift=shift, level=level)
        except InputError:
            return {}
        table = found if isinstance(found, dict) else {k: [v] for k, v in found.compute().items()}
        return {
            "checked_rows": table["count"],
            f"expected_{metric}": table["estimate"],
            f"expected_{metric}_lower": table["lower"],
            f"expected_{metric}_upper": table["upper"],
            f"actual_{metric}": table["actual"],
            "has_gap": table["has_gap"],
        }

    def _of_part(self, frozen: FrozenModel) -> "Baseline | None":
        try:
            return Baseline(frozen, self._fit)
        except TooFewRows:
            return None

    @cached
    def _groups(self) -> list[Grouped]:
        """The scored and the labelled rows without their window, if they have groups."""
        both = (self.frozen.scored, self.frozen.rows) if self.frozen.scored else ()
        return [groups for rows in both if (groups := groups_of(without_panes(rows)))]

    @cached
    def _keys_by_text(self) -> dict[Key, Key]:
        """The reference's groups by their text, since the command line reads the key 7 as "7"."""
        return {as_text(key): key for key in self._groups[0]}
