"""Measures of many sketches in one pass, against those of each sketch alone."""

import inspect
import math
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from metric_arguments import REQUIRED
from streams import stream
from support import binary, close, filled, naive_counts, rows

import streammetrics as sm
from streammetrics._measures import catalog, columns
from streammetrics._measures.metric import CountMetric, ScoreMetric
from streammetrics._measures.scoring import Scoring
from streammetrics._metrics.evaluate import BinaryKeywords, MulticlassKeywords, MultilabelKeywords
from streammetrics._sketch.bins import Bins
from streammetrics._sketch.table import BinTable

PLAIN = Scoring(None, False)
ARGUMENTS = REQUIRED | {
    "total_cost": {**REQUIRED["total_cost"], "tp_cost": -2, "tn_cost": 0.1},
    "roc_auc": {"max_fpr": 0.3},
    "calibration_error": {"bins": 7, "strategy": "quantile"},
}


def bins_of(model):
    return model.state.sketch.bins()


def chunk(models):
    singles = list(map(bins_of, models))
    facts = "rows", "positive_rows", "out_of_range", "weighted", "is_float32", "may_overlap"
    return Bins.of_segments(
        BinTable(*map(np.concatenate, zip(*(bins.table for bins in singles), strict=True))),
        np.cumsum([0, *(bins.table.size for bins in singles)]),
        **{fact: np.array([getattr(bins, fact) for bins in singles]) for fact in facts},
    )


def crowded(**options):
    y, scores = stream("cluster from halfway", 3000)
    first, second = (
        binary(y[half], scores[half], max_bins=128, **options) for half in np.split(np.r_[:3000], 2)
    )
    assert bins_of(first + second).overlaps
    return first + second


def assert_rows_equal_each_state(models, chunks, scoring):
    found = columns.table(chunks, scoring, "all")
    for place, m in enumerate(models):
        assert {key: column[place] for key, column in found.items()} == close(m.compute_all())
    for name, metric in catalog.METRICS.items():
        arguments = ARGUMENTS[name]
        if isinstance(metric, CountMetric):
            arguments = {**arguments, "threshold": 0.3000005}
        value, lower, upper = columns.estimates(chunks, scoring, [name], **arguments)[name]
        assert columns.values(chunks, scoring, name, **arguments) == close(value, 0)
        for place, m in enumerate(models):
            assert value[place] == close(m.state.evaluator(m.options).value(name, **arguments)), (
                name
            )
            assert (lower[place], upper[place]) == close(m.bounds(name, **arguments)), name


@given(st.lists(st.none() | rows(weighted=True, probabilities=True), min_size=2, max_size=5))
def test_each_row_equals_its_own_state(groups):
    models = [binary(*(data or ([], [])), max_bins=32) for data in groups]
    assert_rows_equal_each_state(models, [chunk(models[:1]), chunk(models[1:])], PLAIN)


@pytest.mark.parametrize("from_logits", [False, True])
def test_crowded_empty_and_single_states_mix(from_logits):
    options = {"from_logits": from_logits}
    small, empty = binary([0, 1, 1], [0.4, 0.3, 0.9], **options), sm.BinaryMetrics(**options)
    models = [crowded(**options), empty, small, crowded(**options), crowded(**options), small]
    chunks = [chunk(models[:4]), bins_of(models[4]), chunk(models[5:])]
    assert_rows_equal_each_state(models, chunks, Scoring(None, from_logits))


def test_tiny_weights_beside_huge_ones_are_not_lost():
    y, scores = stream("typical float64", 50)
    models = [binary(y, scores, np.full(50, weight)) for weight in (1e30, 1e-200, 1e30)]
    expected = binary(y, scores).compute_all()
    for key, column in columns.table([chunk(models)], PLAIN, "all").items():
        if key not in ("tp", "fp", "tn", "fn"):
            assert column == close(expected[key]), key


def test_a_table_of_no_states_has_every_column():
    for metrics, results in (None, sm.BinaryMetrics.compute), ("all", sm.BinaryMetrics.compute_all):
        found = columns.table([], PLAIN, metrics)
        assert list(found) == list(results(sm.BinaryMetrics()))
        assert {len(column) for column in found.values()} == {0}


def test_chosen_columns_take_their_own_arguments():
    m = binary(*stream(rows=500), max_bins=16)
    keys = ["fbeta", "count", "roc_auc", "roc_auc_max_error", "omitted"]
    found = columns.table([chunk([m])], PLAIN, keys, np.array([7]), beta=2, max_fpr=0.5)
    lower, upper = m.bounds("roc_auc", max_fpr=0.5)
    error = max(upper - m.roc_auc(0.5), m.roc_auc(0.5) - lower)
    assert list(found) == keys
    assert np.concatenate(list(found.values())) == close(
        [m.fbeta(2), 500, m.roc_auc(0.5), error, 7]
    )
    for metrics, arguments, message in [
        (["fbeta"], {}, "needs the argument beta="),
        (["f1"], {"beta": 2}, "beta= is no argument of f1"),
        (["auc"], {}, "no metric 'auc'"),
    ]:
        with pytest.raises(ValueError, match=message):
            columns.table([chunk([m])], PLAIN, metrics, **arguments)


def test_a_small_group_with_a_sentinel_is_judged_with_the_others():
    small, logits = binary([1, 0, 0], [0.8, 0.2, -1]), binary([1, 0, 0], [3, 2, -1])
    large = binary(*stream(rows=1000))
    found = columns.table([chunk([small, logits]), bins_of(large)], PLAIN, "all")
    assert found["accuracy"] == close([1, math.nan, large.accuracy()])
    assert found["log_loss"] == close([-math.log(0.8), math.nan, large.log_loss()])
    assert found["threshold"] == close([0.5, math.nan, 0.5])
    assert found["out_of_range"].tolist() == [1, 3, 0]

    alone = [chunk([small, logits])]
    assert np.isnan(columns.table(alone, PLAIN, ["f1"])["f1"]).all()
    assert list(columns.table(alone, PLAIN, "all")) == list(logits.compute_all())
    assert columns.values(alone, PLAIN, "f1", threshold=0.5) == close([1, 2 / 3])
    for ask in lambda: columns.values(alone, PLAIN, "f1"), lambda: columns.counts(alone, PLAIN):
        with pytest.raises(ValueError, match="4 of 6 scores are outside"):
            ask()


def test_counts_lie_between_the_worst_and_the_best():
    data = [stream("typical float32", size) for size in (10, 3000)]
    found = columns.counts([chunk([binary(*d, max_bins=16) for d in data])], PLAIN, 0.3)
    exact = np.transpose([naive_counts(*d, 0.3) for d in data])
    sign = np.array([[1], [-1], [1], [-1]])
    assert (sign * found.worst <= sign * exact).all()
    assert (sign * exact <= sign * found.best).all()
    assert found.worst.tp[1] < found.best.tp[1]
    for counts in found:
        assert np.array(counts)[:, 0].tolist() == exact[:, 0].tolist()


def test_only_a_state_with_the_threshold_inside_a_bin_has_errors_in_its_counts():
    models = [binary(*stream(rows=size), max_bins=16) for size in (10, 3000)]
    chunks = list(map(bins_of, models))
    assert "recall_max_error" not in columns.table(chunks, PLAIN)
    exact, in_doubt = columns.table(chunks, Scoring((0.3,), False))["accuracy_max_error"]
    assert exact == 0 < in_doubt


def test_the_types_of_names_match_the_catalog():
    for names, kind in (
        (catalog.CountMetricName, CountMetric),
        (catalog.ScoreMetricName, ScoreMetric),
    ):
        assert set(get_args(names)) == {n for n, m in catalog.METRICS.items() if type(m) is kind}
    assert set(get_args(catalog.MetricName)) == set(catalog.METRICS)
    assert set(catalog.MetricArguments.__annotations__) == {
        keyword for metric in catalog.METRICS.values() for keyword in metric.arguments
    }


@pytest.mark.parametrize(
    ("keywords", "kind"),
    [
        (BinaryKeywords, sm.BinaryMetrics),
        (MulticlassKeywords, sm.MulticlassMetrics),
        (MultilabelKeywords, sm.MultilabelMetrics),
    ],
)
def test_the_types_of_evaluate_have_every_option(keywords, kind):
    options = inspect.signature(kind).parameters.keys() - {"classes", "labels"}
    assert keywords.__annotations__.keys() == options | {"y_pred", "sample_weight"}


def test_the_type_of_averages_has_those_that_are_taken():
    m = sm.evaluate([0, 0, 0, 1, 2], y_score=np.eye(3)[[0, 0, 1, 1, 0]], classes=3)
    tags = sm.evaluate(np.eye(3)[[0, 0, 0, 1, 2]], np.eye(3)[[0, 0, 1, 1, 0]], labels=3)
    found = {average: tags.precision(average) for average in get_args(sm.Average)}
    assert found == close({"macro": 7 / 18, "micro": 3 / 5, "weighted": 1 / 2, "samples": 3 / 5})
    with pytest.raises(ValueError, match="average"):
        m.precision("samples")


def test_each_metric_is_a_method_with_the_same_arguments():
    for name in catalog.METRICS.keys() - {"tp", "fp", "tn", "fn"}:
        parameters = inspect.signature(getattr(sm.BinaryMetrics(), name)).parameters
        required = {key: p.default is p.empty for key, p in parameters.items()}
        assert required == catalog.METRICS[name].arguments


@pytest.mark.parametrize("thresholds", [None, ()])
def test_predicted_labels_cost_only_their_own_group_its_score_metrics(thresholds):
    predicted, scored = binary([1, 0, 0], [math.inf, math.inf, -math.inf]), binary([1, 0], [0.9, 0])
    scoring = Scoring(thresholds, False, np.array([False, True]), extra_strays=np.array([3, 0]))
    found = columns.table([chunk([predicted, scored])], scoring, "all")
    assert found["precision"] == close([0.5, 1 if thresholds is None else math.nan])
    assert found["roc_auc"] == close([math.nan, 1])
    assert found["ks_max_error"] == close([math.nan, 0])
    assert found["out_of_range"].tolist() == [0, 0]


class WithLift(sm.BinaryMetrics):
    def lift(self):
        return self.precision() * self.count / self.compute()["positives"]


class WithMore(WithLift):
    def compute(self):
        return {**super().compute(), "more": 1}


def test_tables_of_groups_keep_the_results_that_only_methods_give():
    def grouped(template):
        return filled(sm.Grouped(template), [1, 0, 1, 0], [0.9, 0.2, 0.8, 0.7], groups=[1, 1, 2, 2])

    assert grouped(WithLift()).table(["lift", "f1"])["lift"] == [2, 1]
    assert grouped(WithMore()).table()["more"] == [1, 1]
    assert grouped(sm.BinaryMetrics()).table(["threshold_at"], recall=1)["threshold_at"] == [
        0.9,
        0.8,
    ]


def test_a_table_of_groups_has_each_groups_own_results():
    m = sm.Grouped(sm.BinaryMetrics(nan_policy="omit"))
    y, scores = stream(rows=300)
    scores[::7] = math.nan
    m.update(y, scores, groups=np.arange(300) % 3)
    m.update([1, 0], y_pred=[1, 1], groups=[3, 3])
    table = m.table("all")
    for group in table.pop("group"):
        expected = dict.fromkeys(table, math.nan) | m[group].compute_all()
        assert {key: column[group] for key, column in table.items()} == close(expected)
