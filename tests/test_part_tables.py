"""A table of groups or panes says what each part's own methods say, whatever the kind."""

import math

import numpy as np
import pytest
from kinds import arguments, full, make
from support import filled

import streammetrics as sm

LEAVES = ["binary", "paired", "multiclass", "multilabel"]
NESTINGS = ["grouped", "window", "grouped window", "window grouped"]
COSTS = {"fp_cost": 1, "fn_cost": 3}


def close(expected):
    return pytest.approx(np.array(expected, float), rel=1e-9, abs=1e-12, nan_ok=True)


def parts_of(model):
    """The plain accumulator behind each row of `model.table()`."""
    if isinstance(model, sm.Grouped):
        parts = [model[key] for key in sorted(model)]
        return [part.current() if isinstance(part, sm.Window) else part for part in parts]
    parts = model.panes().values()
    return [part.total() if isinstance(part, sm.Grouped) else part for part in parts]


def key_of(leaf, name):
    return f"b_{name}" if leaf == "paired" else name


def single(part):
    return part.b if isinstance(part, sm.PairedMetrics) else part


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("leaf", LEAVES)
def test_each_metric_takes_its_own_arguments(leaf, nesting):
    model = full(f"{nesting} {leaf}", 600)
    shared = {} if leaf in ("binary", "paired") else {"average": "weighted", "labels": [2, 0]}
    cut = {} if leaf == "multiclass" else {"threshold": 0.3}
    calls = {
        "f1": shared | cut,
        "fbeta": shared | cut | {"beta": 2},
        "cost": shared | cut | COSTS,
        "average_precision": shared,
    }
    keys = [key_of(leaf, name + end) for name in calls for end in ("", "_max_error")]
    table = model.table(["count", *keys], level=0.9, beta=2, **COSTS, **shared, **cut)
    parts = parts_of(model)
    assert table["count"] == [part.count for part in parts]
    for name, own in calls.items():
        key = key_of(leaf, name)
        values = np.array([getattr(single(part), name)(**own) for part in parts])
        lower, upper = np.transpose([part.bounds(key, **own) for part in parts])
        ends = np.transpose([part.confidence_interval(key, 0.9, **own) for part in parts])
        assert table[key] == close(values)
        assert table[f"{key}_max_error"] == close(np.maximum(values - lower, upper - values))
        assert np.array([table[f"{key}_lower"], table[f"{key}_upper"]]) == close(ends)


@pytest.mark.parametrize("leaf", [*LEAVES, "counts", "scores"])
def test_every_result_can_be_named(leaf):
    model = full(f"grouped {leaf}", 600)
    whole = model.table("all")
    keys = list(whole)[1:]
    named = model.table(keys)
    for key in keys:
        assert named[key] == close(whole[key]), key
    for row, part in enumerate(parts_of(model)):
        for key, value in part.compute_all().items():
            assert whole[key][row] == close(value), key


@pytest.mark.parametrize("metrics", [None, "all"])
@pytest.mark.parametrize(
    ("leaf", "given"),
    [
        ("binary", {"threshold": 0.2}),
        ("paired", {"threshold": 0.2}),
        ("multilabel", {"threshold": 0.2}),
        ("multilabel", {"average": "samples"}),
        ("multiclass", {"average": "micro"}),
        ("multiclass", {"labels": [1]}),
        ("multiclass", {"average": None}),
    ],
)
def test_the_usual_results_follow_the_arguments(leaf, given, metrics):
    model = full(f"window {leaf}")
    table, key = model.table(metrics, **given), key_of(leaf, "recall")
    assert np.array(table[key]) == close([single(p).recall(**given) for p in parts_of(model)])
    assert not np.array_equal(table[key], model.table(metrics)[key])
    if "threshold" in given:
        assert "subset_accuracy" not in table  # It is counted at the default threshold only.
        assert set(table.get(key_of(leaf, "threshold"), [0.2])) == {0.2}


@pytest.mark.parametrize("rows", [0, 50])
@pytest.mark.parametrize("leaf", LEAVES)
def test_every_kind_refuses_in_the_same_words(leaf, rows):
    model = full(f"grouped {leaf}", rows) if rows else make(f"grouped {leaf}")
    f1, fbeta, auc = (key_of(leaf, name) for name in ("f1", "fbeta", "roc_auc"))
    for metrics, given, message in [
        (None, {"nonsense": 1}, "nonsense= is no argument of"),
        ("all", {"beta": 1}, "beta= is no argument of"),
        ([f1, "count"], {"beta": 2}, f"beta= is no argument of {f1} or count; choose from thr"),
        (["count"], {"beta": 2}, "beta= is no argument of count; leave it out"),
        ([fbeta], {}, "fbeta needs the argument beta="),
        ([auc], {"max_fpr": 7}, "max_fpr must be above 0"),
        (None, {"max_fpr": 7}, "max_fpr must be above 0"),
        (["f2"], {}, f"has no metric 'f2'; choose from .* {f1},"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.table(metrics, **given)


@pytest.mark.parametrize(
    ("leaf", "metrics", "given", "message"),
    [
        ("multiclass", None, {"threshold": 0.3}, "the prediction is the highest score"),
        ("multiclass", ["top_k_accuracy"], {"k": 1}, "top-1 accuracy was not counted"),
        ("multiclass", ["top_2_accuracy"], {"average": "micro"}, "average= is no argument"),
        ("multiclass", None, {"average": "mean"}, "average must be"),
        ("multilabel", ["subset_accuracy"], {"threshold": 0.3}, "at the default threshold"),
        ("multilabel", ["f1"], {"threshold": [0.3, 0.4]}, "one for each of the 3 labels"),
    ],
)
def test_a_question_about_classes_that_has_no_answer_is_refused(leaf, metrics, given, message):
    with pytest.raises(ValueError, match=message):
        full(f"grouped {leaf}").table(metrics, **given)


@pytest.mark.parametrize("average", ["macro", None])
def test_a_group_without_scores_costs_its_own_cells(average):
    model = sm.Grouped(sm.MulticlassMetrics(2))
    model.update([0, 1], [[0.8, 0.2], [0.3, 0.7]], groups="scored")
    model.update([0, 1], y_pred=[0, 1], groups="bare")
    table = model.table(["f1", "roc_auc"], average=average, as_arrays=True)
    assert (table["f1"] == 1).all()
    assert np.isnan(table["roc_auc"][0]).all()
    assert (table["roc_auc"][1] == 1).all()


class Strict(sm.BinaryMetrics):
    def compute(self):
        return super().compute() | {"recall": self.recall(0.6), "profit": self.profit()}

    def profit(self, gain=2, threshold=None):
        return gain * self.confusion_matrix(threshold).tp

    def loss(self, price):
        return price * self.confusion_matrix().fn


class Doubted(Strict):
    def confidence_interval(self, name, level=0.95, **arguments):
        if name != "profit":
            raise ValueError(f"{name} has no interval")
        return self.profit(**arguments) - level, self.profit(**arguments) + level


def grouped(leaf):
    return filled(sm.Grouped(leaf), **arguments("grouped binary"))


def test_the_methods_of_a_subclass_share_the_arguments_with_the_built_in_metrics():
    model = grouped(Strict())
    parts = parts_of(model)
    table = model.table(["count", "profit", "fbeta", "tp"], gain=5, beta=2, threshold=0.3)
    assert table["profit"] == [part.profit(5, 0.3) for part in parts]
    assert table["fbeta"] == close([part.fbeta(2, 0.3) for part in parts])
    table = model.table(["recall", "fbeta", "f1_max_error"], beta=2)
    assert table["recall"] == close([part.recall(0.6) for part in parts])
    for metrics, given, message in [
        (None, {"threshold": 0.3}, "threshold= is no argument of Strict.compute"),
        (["profit"], {"beta": 2}, "beta= is no argument of profit; choose from gain, threshold"),
        (["loss"], {}, "loss needs the argument price="),
    ]:
        with pytest.raises(ValueError, match=message):
            model.table(metrics, **given)


def test_a_result_that_a_subclass_replaces_loses_the_built_in_interval():
    model = grouped(Strict())
    table = model.table(level=0.95)
    assert "recall_lower" not in table
    assert table["f1_lower"] == close(grouped(sm.BinaryMetrics()).table(level=0.95)["f1_lower"])
    for record in sm.snapshot(model):
        if record.metric in ("recall", "f1"):
            assert math.isnan(record.interval.lower) == (record.metric == "recall")


def test_a_users_own_intervals_reach_tables_and_snapshots():
    model = grouped(Doubted())
    table = model.table(["count", "profit"], level=0.5, gain=3)
    assert list(table) == ["group", "count", "profit", "profit_lower", "profit_upper"]
    assert table["profit_upper"] == [part.profit(3) + 0.5 for part in parts_of(model)]
    found = [r.interval.upper - r.value for r in sm.snapshot(model) if r.metric == "profit"]
    assert found == close([0.95] * 4)


@pytest.mark.parametrize(
    ("leaf", "key", "name", "given"),
    [
        ("multiclass", "top_2_accuracy", "top_k_accuracy", {"k": 2}),
        ("multiclass", "roc_auc_ovo", "roc_auc", {"multi_class": "ovo"}),
        ("multiclass", "log_loss", "log_loss", {}),
        ("multilabel", "subset_accuracy", "subset_accuracy", {}),
        ("multilabel", "hamming_loss", "hamming_loss", {}),
    ],
)
def test_the_snapshot_knows_what_the_model_knows(leaf, key, name, given):
    model = full(leaf, **{"one_vs_one": True} if key == "roc_auc_ovo" else {})
    (record,) = [r for r in sm.snapshot(model) if (r.scope, r.metric) == ("overall", key)]
    assert record.interval == close(model.confidence_interval(name, **given))


def test_a_pair_asks_which_model_is_meant():
    with pytest.raises(ValueError, match="ask for a_f1 or b_f1"):
        full("paired").bounds("f1")
