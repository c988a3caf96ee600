"""A subclass gets every analysis that its parent gets, whether or not it has a kind of its own."""

import dataclasses
import datetime as dt

import numpy as np
import pytest
from kinds import arguments
from support import filled

import streammetrics as sm

PARENTS = {
    "binary": (sm.BinaryMetrics, {}),
    "paired": (sm.PairedMetrics, {}),
    "multiclass": (sm.MulticlassMetrics, {"classes": 3}),
    "multilabel": (sm.MultilabelMetrics, {"labels": 3}),
    "scores": (sm.ScoreDistribution, {}),
    "class_scores": (sm.ScoreDistribution, {"classes": 3}),
}
NOW = dt.datetime.fromtimestamp(1_700_000_000 + 4 * 3600, dt.UTC)
ANALYSES = {
    "verdict": lambda m, before: sm.verdict(m, before).lines,
    "drift": lambda m, before: sm.drift(before, m),
    "estimate": lambda m, before: sm.estimate(before, m),
    "alarms": lambda m, before: sm.alarms(m, before, "recall"),
    "weak_slices": lambda m, before: sm.weak_slices(m, "recall", baseline=before),
    "difference": lambda m, before: sm.difference(before.total(), m.total(), "recall"),
    "fairness": lambda m, _: sm.fairness(m),
    "scores": lambda m, _: sm.score_distribution(m).table(),
    "snapshot": lambda m, before: [*sm.snapshot(m, baseline=before, span="current", now=NOW)],
}


def answer(analysis, *models):
    try:
        found = analysis(*models)
    except ValueError:
        return "refused"
    return (
        [dataclasses.asdict(r) if dataclasses.is_dataclass(r) else r for r in found]
        if isinstance(found, list)
        else found
    )


@pytest.mark.parametrize("has_own_kind", [False, True])
@pytest.mark.parametrize("leaf", PARENTS)
def test_a_subclass_gets_the_answers_of_its_parent(leaf, has_own_kind):
    parent, options = PARENTS[leaf]

    class Child(parent, kind=f"child_of_{leaf}" if has_own_kind else None):
        pass

    def model(kind, seed):
        empty = sm.Window(sm.Grouped(kind(**options)), size="4h", step="1h")
        return filled(empty, **arguments(f"window grouped {leaf}", 900, seed))

    ours, theirs = ([model(kind, seed) for seed in range(2)] for kind in (Child, parent))
    for name, analysis in ANALYSES.items():
        expected = answer(analysis, *theirs)
        assert expected != "refused" or leaf != "binary", name
        for before in ours[1], theirs[1]:
            np.testing.assert_equal(answer(analysis, ours[0], before), expected, name)
