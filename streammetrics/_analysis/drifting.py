"""Whether a model's scores have moved away from those of a reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, get_args, overload

import numpy as np

from .._inputs.arrays import Array, brief
from .._measures import distances
from .._measures.bounds import Bounds, max_error
from .._measures.catalog import MAX_ERROR
from .._measures.distances import Cdf
from .._measures.scoring import Scoring
from .._metrics.score_distribution import ScoreDistribution
from .._public import public
from .._tables import Table
from .frozen_model import Nested, Source, scores_of
from .references import (
    Model,
    TooFewRows,
    by_part,
    part_count,
    require_probability,
    require_same_positives,
    require_tolerance,
    scored_rows,
)

DriftName = Literal[
    "ks", "wasserstein", "psi", "jensen_shannon", "outside_share", "class_shift", "p_value"
]

DEFAULT_TOLERANCE = 0.03
MIN_REFERENCE_ROWS = 50
_NAMES: tuple[DriftName, ...] = get_args(DriftName)


@public
@dataclass(frozen=True)
class Drift:
    """How far the current scores are from the reference's. What cannot be had is NaN.

    Attributes:
        has_drifted: Whether `ks` is over `ks_limit`, or `class_shift` is likewise over the
            tolerance beyond noise. Within the tolerance, its chance is at most `false_alarm`.
        ks: The Kolmogorov-Smirnov distance: the most that any threshold's flag rate has moved.
        ks_limit: The tolerance, plus what sampling noise and binning can add to `ks`.
        wasserstein: The mean distance that the scores have moved, in their own unit.
        psi: The population stability index, with a share of at least 0.0001 in each cell.
        jensen_shannon: The Jensen-Shannon distance in base 2, from 0 to 1.
        outside_share: The share of the current rows outside the range of the reference's scores.
        class_shift: With several classes, the share of the rows that would have to change their
            predicted class to give the reference's shares.
        p_value: Of the test that nothing changed at all. Many rows make any trifle significant.
        count: The current rows.
        reference_count: The reference's rows.
        edges: The upper ends of the cells of `psi` and `jensen_shannon`: the reference's deciles.

    Examples:
        >>> scores, flags = np.linspace(0, 1, 1000), np.arange(1000) % 2
        >>> found = sm.drift(sm.evaluate(flags, scores), sm.evaluate(flags, scores + 0.25))
        >>> found.has_drifted, round(found.wasserstein, 2), found.outside_share
        (True, 0.25, 0.25)
    """

    has_drifted: bool
    ks: float
    ks_limit: float
    wasserstein: float
    psi: float
    jensen_shannon: float
    outside_share: float
    class_shift: float
    p_value: float
    count: int
    reference_count: int
    edges: tuple[float, ...] = field(repr=False)
    _bounds: Mapping[str, Bounds] = field(repr=False, compare=False)

    def bounds(self, name: DriftName) -> Bounds:
        """An interval that is certain to hold the value that all the rows would give.

        Args:
            name: A distance, "outside_share" or "p_value".

        Returns:
            The lowest and highest value that it can have. They are equal if both states are exact.

        Examples:
            >>> m = sm.evaluate(np.arange(100) % 2, np.linspace(0, 1, 100))
            >>> sm.drift(m, m).bounds("ks")
            Bounds(lower=0.0, upper=0.0)
        """
        if name not in _NAMES:
            raise ValueError(f"{brief(name)} has no bounds; choose from {', '.join(_NAMES)}")
        return self._bounds[name]

    def compute(self) -> dict[str, float]:
        """The results as a flat dict, which is also a row of the table of panes or groups.

        Returns:
            The attributes other than `edges`, with `<name>_max_error` after each that has bounds.

        Examples:
            >>> m = sm.evaluate(np.arange(100) % 2, np.linspace(0, 1, 100))
            >>> sm.drift(m, m).compute()["psi_max_error"]
            0.0
        """
        plain = "count", "reference_count", "has_drifted", "ks_limit"
        results = {name: vars(self)[name] for name in plain}
        for name in _NAMES:
            results[name] = value = vars(self)[name]
            results[name + MAX_ERROR] = max_error(value, self._bounds[name])
        return results


@overload
def drift(
    reference: Source,
    current: Nested,
    *,
    tolerance: float = ...,
    false_alarm: float = ...,
    frequency_weights: bool = ...,
) -> Table: ...
@overload
def drift(
    reference: Source,
    current: Source,
    *,
    tolerance: float = ...,
    false_alarm: float = ...,
    frequency_weights: bool = ...,
) -> Drift: ...
def drift(
    reference: Source,
    current: Source,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    false_alarm: float = 0.05,
    frequency_weights: bool = False,
) -> Drift | Table:
    """Measure how far scores have moved, and say whether that is beyond noise and a tolerance.

    Either side is a `ScoreDistribution` or a labelled accumulator, in any nesting, or a join.
    With several classes, the distances are those of the top probability.

    Args:
        reference: At least 50 rows from a time when all was well. If it has groups, each current
            group is set against its own rows there, or against all if those are too few.
        current: The rows to judge.
        tolerance: The KS distance that does not matter, from 0 to 1.
        false_alarm: The most that the chance of `has_drifted` may be while the scores are within
            the tolerance. In a table that is the chance of any such row.
        frequency_weights: Whether a weight of 3 stands for three rows. Otherwise unequal weights
            make for fewer effective rows, and their scale does not matter.

    Returns:
        A `Drift` or, if `current` is nested, columns with a row for each of `current.table()`.
        For groups, the column "reference" says whether the "group" or "all" served.

    Examples:
        >>> scores = np.linspace(0, 1, 1000)
        >>> reference, current = sm.ScoreDistribution(), sm.Grouped(sm.ScoreDistribution())
        >>> reference.update(scores)
        >>> current.update(scores, groups="DE")
        >>> current.update(scores**2, groups="FR")
        >>> table = sm.drift(reference, current)
        >>> table["group"], table["has_drifted"]
        (['DE', 'FR'], [False, True])
    """
    require_tolerance(tolerance, is_drift=True)
    require_probability(false_alarm)
    require_same_positives(reference, current)
    reference, current = scored_rows(reference, "the reference"), scored_rows(current, "current")
    false_alarm /= part_count(current)

    def judge(served: Sample, part: Model) -> Drift:
        return measure(served, scores_of(part), tolerance, frequency_weights, false_alarm)

    return by_part(reference, current, partial(prepare, frequency_weights=frequency_weights), judge)


class Sample(NamedTuple):
    """What drift needs of one side."""

    size: int
    effective_rows: float
    cdf: Cdf | None  # if the rows have scores
    shares: Array | None  # of the predicted classes, if there are several

    @classmethod
    def of(cls, model: ScoreDistribution, frequency_weights: bool) -> "Sample":
        if not (scores := model.scores).size:
            return cls(0, 0, None, None)
        shares, has_scores = None, scores.has_scores
        if model.options.classes:
            shares = np.array(list(model.class_shares().values()))
        elif not has_scores:
            refuse_predicted_labels()
        # The noise is that of the rows with scores, which is the most that either test has.
        scores = scores if has_scores else scores.pooled()
        bins, size = scores.sketch.bins(), scores.scored_rows
        if frequency_weights:
            rows = sum(bins.table.totals())
        else:
            # Heavy rows that crowd into one tail add more noise than Kish's size allows for.
            rows = (kish := scores.effective_rows) / (2 - kish / size)
        return cls(size, rows, Cdf.of(bins) if has_scores else None, shares)


def refuse_predicted_labels() -> None:
    Scoring(None, False, has_scores=False).require("scores", "drift", 0, 0)


def prepare(model: Model, frequency_weights: bool = False) -> Sample:
    """The sample of a plain accumulator that is to serve as a reference."""
    sample = Sample.of(scores_of(model), frequency_weights)
    if sample.effective_rows < MIN_REFERENCE_ROWS:
        found = f"the reference has {sample.size} rows"
        if sample.effective_rows != sample.size:
            found += f", whose weights make them worth {sample.effective_rows:.1f}"
        raise TooFewRows(
            f"{found}, and drift needs {MIN_REFERENCE_ROWS}; give it more, ideally thousands"
        )
    return sample


def measure(
    reference: Sample,
    scores: ScoreDistribution,
    tolerance: float = DEFAULT_TOLERANCE,
    frequency_weights: bool = False,
    false_alarm: float = 0.05,
) -> Drift:
    """The scores and the predicted classes each have a test, and those share the level."""
    current = Sample.of(scores, frequency_weights)
    level = false_alarm / 2  # The noise is known only for many rows of equal weight.
    found: dict[str, Array] = dict.fromkeys(_NAMES, np.full(3, math.nan))
    rows = 1 / (1 / reference.effective_rows + 1 / current.effective_rows) if current.size else 0
    tests = bool(reference.cdf and current.cdf) + (current.shares is not None)
    p_values, edges, ks_limit, has_drifted = [], np.empty(0), math.nan, False
    if reference.cdf and current.cdf:
        a, b = reference.cdf.like(current.cdf), current.cdf.like(reference.cdf)
        cells = a.cells(edges := a.edges()), b.cells(edges)
        found["ks"], found["wasserstein"] = distances.ks_and_wasserstein(a, b)
        found["psi"] = distances.psi(*cells)
        found["jensen_shannon"] = distances.jensen_shannon(*cells)
        found["outside_share"] = distances.outside_share(a, b)
        ks, lower, upper = found["ks"].tolist()
        ks_limit = tolerance + _noise(rows, level / tests / 2) + (ks - lower)
        has_drifted = ks > ks_limit
        # Binning alone must not make a difference significant, so the value is the upper bound.
        p_values.append([_kolmogorov(rows, gap) for gap in (lower, upper, lower)])
    if reference.shares is not None and current.shares is not None:
        moves = reference.shares - current.shares
        shift = float(np.abs(moves).sum() / 2)
        # Noise alone gives at most so much on average, and McDiarmid's inequality limits the rest.
        pooled = current.shares + moves * rows / current.effective_rows
        excess = max(shift - float(np.sqrt(np.abs(pooled * (1 - pooled)) / rows).sum() / 2), 0)
        has_drifted |= excess > tolerance + _noise(rows, level / tests)
        found["class_shift"] = np.full(3, shift)
        p_values.append([math.exp(-2 * rows * excess**2)] * 3)
    if p_values:
        found["p_value"] = np.minimum(tests * np.min(p_values, axis=0), 1)
    return Drift(
        **{name: float(three[0]) for name, three in found.items()},
        has_drifted=bool(has_drifted),
        ks_limit=float(ks_limit),
        count=current.size,
        reference_count=reference.size,
        edges=tuple(edges.tolist()),
        _bounds={name: Bounds(*three[1:].tolist()) for name, three in found.items()},
    )


def _noise(rows: float, alpha: float) -> float:
    """How far a share of so many rows can overshoot, but for this chance."""
    return math.sqrt(-math.log(alpha) / (2 * rows))


def _kolmogorov(rows: float, gap: float) -> float:
    """The chance of so wide a gap between two samples of one continuous distribution."""
    if (square := rows * gap**2) < 0.04:  # The series is slow here, and its sum is 1.
        return 1.0
    return 2 * sum((-1) ** (k - 1) * math.exp(-2 * k * k * square) for k in range(1, 25))
