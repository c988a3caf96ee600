"""A reference that is checked and prepared once, to be measured against again and again."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, cast

from .._compose.grouped import Grouped
from .._compose.window import Window
from .._core.accumulator import Accumulator, Results
from .._core.stateful import options_of
from .._inputs.arrays import brief
from .._inputs.keys import Key, as_text
from .._kernels.threads import cached
from .._measures.catalog import MAX_ERROR, METRICS, MetricName
from .._metrics.score_distribution import ScoreDistribution
from ..exceptions import InputError, Option
from .criteria import COSTS, Rules
from .drifting import DEFAULT_TOLERANCE, Drift, Sample, measure, prepare
from .estimates import Estimate, Reference, Request, Shift, check_estimate
from .reading import Reading, Source, scores_of, whole
from .references import TooFewRows, require_alike, require_same_keys

CAVEAT = "Neither drift nor an estimate can see a change in what a score means; only labels can."
MAX_COMPARED_GROUPS = 1000  # Each takes a millisecond, and a scrape has only seconds.
_DISTANCES = ("ks", "ks" + MAX_ERROR, "ks_limit", "wasserstein", "psi", "jensen_shannon")
_ENDS = ("", "_lower", "_upper")
_ESTIMATED = ("roc_auc", "average_precision", "accuracy", "precision", "recall", "f1")


class Baseline:
    """Gives drift and, if the reference has labels, estimates, under the names of a snapshot.

    Attributes:
        reading: The reference's rows.
        has_scores: Whether each of them has one score, which drift and estimates need.
        headline: The metric whose estimate is checked and drawn.
        metrics: Those that can be estimated, which are none without labels.
    """

    def __init__(self, reading: Reading, parent: "Baseline | None" = None) -> None:
        """`parent` is the baseline of all groups, which serves a group that has too few labels."""
        self.reading, self._own = reading, dict[Key, Baseline | None]()
        self._sample: Sample | None = None
        self._fit: Reference | None = parent._fit if parent else None
        try:
            self._sample = prepare(self.scores)
            if self.has_labels:
                self._fit = Request("covariate", None, 0.95, False).fit(self._reference)
        except TooFewRows:
            if not (parent and self._sample):
                raise
        except InputError:
            pass  # Scores without labels still give drift, and labels without scores a verdict.
        self.has_scores = self._sample is not None
        self._has_classes = self.has_scores and self.scores.options.classes is not None
        self.headline = "accuracy" if self._has_classes else "roc_auc"
        self.metrics = [name for name, metric in METRICS.items() if not metric.needs_arguments]
        if self._has_classes or not self._fit:
            self.metrics = ["accuracy", "error_rate"] if self._fit else []

    @classmethod
    def of(cls, reference: "Source | Self | None") -> "Baseline | None":
        """The baseline of an accumulator or a join. One that is made already passes through."""
        if reference is None or isinstance(reference, Baseline):
            return reference
        return cls(Reading.of(reference))

    @cached
    def scores(self) -> ScoreDistribution:
        """The reference's scores, all groups and periods together."""
        if self.reading.scored is None:
            raise InputError(f"a {type(self.reading.leaf).__name__} has no one score for each row")
        return scores_of(self.reading.scored)

    @cached
    def total(self) -> Accumulator[Any]:
        """The labelled rows, all groups and periods together."""
        return whole(self.reading.rows)

    @cached
    def _reference(self) -> Accumulator[Any]:
        """The same without thresholds, so that the model's hold as for its real values."""
        rows = self.total
        if not getattr(rows.options, "thresholds", None):
            return rows
        return type(rows)(**options_of(rows, thresholds=None)).carry_over(rows)

    @property
    def has_labels(self) -> bool:
        return self.reading.has_labels and self.reading.rows.count > 0

    @property
    def count(self) -> int:
        """The number of rows, with or without a label."""
        return (self.reading.predictions or self.reading.rows).count

    def require_alike(self, model: Reading) -> None:
        """Refuse a model whose rows or groups are of another sort."""
        ours, theirs = self.reading.leaf, model.leaf
        if self.reading.scored is not None and model.scored is not None:
            require_alike(ours.empty(), theirs.empty())
        elif type(ours) is not type(theirs):
            raise InputError(
                f"the baseline is a {type(ours).__name__} and the model a {type(theirs).__name__}; "
                "both must be of one kind, or have one score for each row"
            )
        for name in "labels", "pos_label":
            both = [getattr(leaf.options, name, None) for leaf in (ours, theirs)]
            if None not in both and as_text(both[0]) != as_text(both[1]):
                raise InputError(
                    "the baseline and the model differ in ",
                    Option(name),
                    f", which is {brief(both[0])} and {brief(both[1])}; create both with the same",
                )
        require_same_keys(self.reading.rows, model.rows)

    def narrowed(self, where: Mapping[str, Key]) -> "Baseline | None":
        """The baseline of a slice's own rows, if the reference has enough of them."""
        return self._of_part(self.reading.narrowed(where)) if where else self

    def of_group(self, key: Key, key_names: tuple[str, ...] | None) -> "Baseline | None":
        """As `narrowed` for one group, and kept for the next scrape."""
        if (text := as_text(key)) not in self._keys or self._groups[0].key_names != key_names:
            return None
        if (key := self._keys[text]) not in self._own:
            scored, labelled = self._groups
            rows = labelled[key] if key in labelled else labelled.layers()[1]
            self._own[key] = self._of_part(Reading(rows, scored[key], None, {}))
        return self._own[key]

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
    ) -> Results:
        """Each metric with its `_lower` and `_upper`, or NaN if the rows lack what it needs."""
        found = {name + end: math.nan for name in names for end in _ENDS}
        if not (self._fit and names):
            return found
        with suppress(InputError):
            request = Request(rules.shift, None, level, False)
            estimate = Estimate(self._fit._replace(request=request), scores)
            for name in names:
                with suppress(InputError):
                    metric, costs = cast(MetricName, name), rules.costs(name)
                    value = estimate.value(metric, **costs)
                    three = value, *estimate.confidence_interval(metric, **costs)
                    found |= {name + end: n for end, n in zip(_ENDS, three, strict=True)}
        return found

    def results(
        self,
        scores: ScoreDistribution,
        metrics: Sequence[str] | None,
        level: float,
        rules: Rules,
        parts: int,
    ) -> Results:
        """Drift and estimates, or NaN, for one of so many parts that share `false_alarm`."""
        chance = rules.false_alarm / parts
        try:
            drift = self.drift(
                scores, tolerance=rules.drift_tolerance, false_alarm=chance
            ).compute()
        except InputError:
            drift = self.drift(scores.empty()).compute()
        distances = (*_DISTANCES, "class_shift") if self._has_classes else _DISTANCES
        found = {f"drift_{name}": drift[name] for name in distances}
        found |= {name: drift[name] for name in ("has_drifted", "outside_share")}
        wanted = dict.fromkeys([*(metrics or _ESTIMATED), *rules.asked_for])
        names = [name for name in wanted if self.can_estimate(name)]
        estimates = self.estimates(scores, names, level, rules)
        return found | {f"estimated_{key}": value for key, value in estimates.items()}

    def check(
        self, labelled: Accumulator[Any], metric: str, level: float, shift: Shift
    ) -> dict[str, Any]:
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

    def _of_part(self, reading: Reading) -> "Baseline | None":
        try:
            return Baseline(reading, self)
        except TooFewRows:
            return None

    @cached
    def _groups(self) -> list[Any]:
        """The scored and the labelled rows, out of any window around their groups."""
        both = self.reading.scored, self.reading.rows
        return [rows.total() if isinstance(rows, Window) else rows for rows in both]

    @cached
    def _keys(self) -> dict[Key, Key]:
        """The reference's groups by their text, since the command line reads the key 7 as "7"."""
        scored = self._groups[0]
        return {as_text(key): key for key in scored} if isinstance(scored, Grouped) else {}
