"""Rows with a predicted label among rows with scores cost only their own scores."""

import pickle

import numpy as np
import pytest
from kinds import KINDS, arguments, make, part
from metric_arguments import REQUIRED
from sklearn import metrics as sk
from support import close, filled

import streammetrics as sm
from streammetrics._measures.catalog import METRICS

COUNTED = [name for name, metric in METRICS.items() if "threshold" in metric.arguments]
QUESTIONS = [
    *((name, {"threshold": 0.3, **REQUIRED[name]}) for name in COUNTED),
    *((name, REQUIRED[name]) for name in METRICS if name not in COUNTED),
    ("roc_auc", {"max_fpr": 0.3}),
    ("calibration_error", {"strategy": "quantile", "bins": 3}),
]
MIXABLE = [kind for kind in KINDS if "paired" not in kind]


def as_labels(given):
    """The same rows with what their scores predict."""
    given = dict(given)
    scores = given.pop("y_score")
    is_multiclass = scores.ndim > given["y_true"].ndim
    return given | {"y_pred": scores.argmax(axis=1) if is_multiclass else (scores >= 0.5) * 1}


def mixed(model, given, strays):
    model.update(**as_labels(part(given, slice(strays))))
    return filled(model, **part(given, slice(strays, None)))


def binary_rows(rng, rows, weighted=False):
    scores = rng.random(rows)
    given = {"y_true": (rng.random(rows) < scores) * 1, "y_score": scores}
    return given | ({"sample_weight": rng.uniform(0.5, 2, rows)} if weighted else {})


def holds(bounds, value):
    return np.isnan(value) or bounds.lower - 1e-9 <= value <= bounds.upper + 1e-9


@pytest.mark.parametrize("weighted", [False, True])
def test_counts_cover_all_rows_and_all_else_those_with_scores(weighted):
    given = binary_rows(np.random.default_rng(0), 300, weighted)
    model, (y, scores) = mixed(sm.BinaryMetrics(), given, 20), list(given.values())[:2]
    whole, scored = sm.evaluate(**given), sm.evaluate(**part(given, slice(20, None)))
    weights = given.get("sample_weight", np.ones(300))
    assert model.f1() == close(sk.f1_score(y, scores >= 0.5, sample_weight=weights))
    expected = sk.roc_auc_score(y[20:], scores[20:], sample_weight=weights[20:])
    assert model.roc_auc() == close(expected)
    assert np.asarray(model.confusion_matrix()) == close(np.asarray(whole.confusion_matrix()))
    assert model.confidence_interval("f1") == close(whole.confidence_interval("f1"))
    assert model.confidence_interval("roc_auc") == close(scored.confidence_interval("roc_auc"))
    assert model.confusion_matrix(0.3) == scored.confusion_matrix(0.3)
    assert model.best_threshold("f1") == scored.best_threshold("f1")
    assert np.array(model.roc_curve()) == close(np.array(scored.roc_curve()))
    results = model.compute_all()
    assert list(results) == list(whole.compute_all())
    for key, value in results.items():
        if key.endswith("_max_error"):
            name = key.removesuffix("_max_error")
            assert abs(results[name] - whole.compute_all()[name]) <= value
        else:
            source = scored if key in METRICS and key not in COUNTED else whole
            assert value == close(source.compute_all()[key])
    assert 0 < results["roc_auc_max_error"] < 0.15
    assert not model.is_exact


@pytest.mark.parametrize("seed", range(12))
def test_bounds_hold_whatever_the_missing_scores_were(seed):
    rng = np.random.default_rng(seed)
    given, strays = binary_rows(rng, [12, 200][seed % 2], seed % 3 == 0), 1 + seed // 4
    given["y_score"] = given["y_score"].round(1 + seed % 5)
    options = {"from_logits": seed % 4 == 3}
    model = mixed(sm.BinaryMetrics(max_bins=16, **options), given, strays)
    bounds = [model.bounds(name, **own) for name, own in QUESTIONS]
    y = given["y_true"][:strays]
    for scores in y, 1 - y, 0 * y, 1 + 0 * y, *rng.random((4, strays)).round(1):
        given["y_score"][:strays] = (scores - 0.5) * 200 if options["from_logits"] else scores
        exact = sm.evaluate(**given, **options)
        for (name, own), limits in zip(QUESTIONS, bounds, strict=True):
            assert holds(limits, exact.bounds(name, **own).lower), (name, own)


def test_bounds_hold_the_value_shown_and_allow_for_other_quantiles():
    model = filled(sm.evaluate([1, 0, 0], [0.1, 0.5, 0.9]), [1, 1, 1], y_pred=[1, 1, 0])
    assert holds(model.bounds("average_precision"), 1 / 3)
    assert model.bounds("calibration_error", strategy="quantile", bins=3) == (0, 1)


@pytest.mark.parametrize("leaf", ["multiclass", "multilabel"])
@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_for_several_classes(leaf, seed):
    rng, given = np.random.default_rng(seed), arguments(leaf, 60, seed)
    if seed % 2:
        given["sample_weight"] = rng.uniform(0.5, 2, 60)
    if seed > 1:  # Only the rows without scores show the last class.
        given["y_true"][3:] %= 2 if leaf == "multiclass" else np.array([2, 2, 1])
        given["y_true"][0] = 2 if leaf == "multiclass" else 1
    names = ["roc_auc", "average_precision", "log_loss", "brier_score"]
    questions = [(n, {"average": a}) for n in names for a in ("macro", "weighted", "micro")]
    if leaf == "multiclass":
        options = {"one_vs_one": True}
        wholes = "log_loss", "normalized_entropy", "brier_score", "calibration_error"
        questions += [(name, {}) for name in wholes]
        questions += [("top_k_accuracy", {"k": 2}), ("roc_auc", {"multi_class": "ovo"})]
    else:
        options = {}
        questions += [
            (name, {"average": average, "threshold": threshold})
            for name in ("f1", "recall", "mcc")
            for average in ("macro", "weighted", "micro")
            for threshold in (0.3, [0.2, 0.3, 0.4])
        ]
    model = mixed(make(leaf, **options), given, 3)
    bounds = [model.bounds(name, **own) for name, own in questions]
    one_class = model[1].bounds("roc_auc")
    for scores in *np.eye(3), *rng.dirichlet(np.ones(3), (3, 3)):
        given["y_score"][:3] = scores
        exact = type(model)(**vars(model.options) | {"max_bins": None})
        exact.update(**given)
        assert holds(one_class, exact[1].roc_auc())
        for (name, own), limits in zip(questions, bounds, strict=True):
            assert holds(limits, getattr(exact, name)(**own)), (name, own)


@pytest.mark.parametrize("kind", MIXABLE)
def test_every_nesting_keeps_both_kinds_through_merges_and_saves(kind):
    given = arguments(kind)
    strays, scored = as_labels(part(given, slice(30))), part(given, slice(30, None))
    model = mixed(make(kind), given, 30)
    merged = filled(make(kind), **scored).merge(filled(make(kind), **strays))
    whole, of_scored = filled(make(kind), **given), filled(make(kind), **scored)
    name = "log_loss" if "counts" in kind else "roc_auc"
    for found in model, merged, pickle.loads(pickle.dumps(model)):
        assert found == model
        results = found.compute()
        for key in "count", "f1":
            assert results[key] == close(whole.compute()[key])
        assert results[name] == close(of_scored.compute()[name])
        assert results[name + "_max_error"] > of_scored.compute().get(name + "_max_error", 0)
    if " " in kind:
        table = model.table(["count", "f1", name])
        assert table["f1"] == close(whole.table(["f1"])["f1"])
        assert table[name] == close(of_scored.table([name])[name])


def test_a_table_agrees_with_each_of_its_groups():
    given = binary_rows(np.random.default_rng(1), 400, weighted=True)
    given["groups"] = np.r_[["few"] * 5, ["most"] * 30, ["all"] * 5, ["most"] * 10, [*"ab"] * 175]
    given["groups"][-100:] = "few"
    model = mixed(sm.Grouped(sm.BinaryMetrics()), given, 40)
    table = model.table("all")
    for at, key in enumerate(table["group"]):
        for name, value in model[key].compute_all().items():
            assert table[name][at] == close(value), (key, name)
    by_group = dict(zip(table["group"], table["roc_auc"], strict=True))
    assert [key for key in sorted(by_group) if np.isnan(by_group[key])] == ["all", "most"]


@pytest.mark.parametrize("leaf", ["binary", "multiclass", "multilabel"])
def test_metrics_of_scores_need_half_of_the_weight(leaf):
    given = arguments(leaf, 100)
    assert mixed(make(leaf), given, 50).roc_auc() > 0
    heavy = given | {"sample_weight": np.r_[100, np.ones(99)]}
    for model in mixed(make(leaf), given, 51), mixed(make(leaf), heavy, 1):
        assert np.isnan(model.compute()["roc_auc"])
        assert model.compute()["f1"] > 0
        with pytest.raises(sm.InputError, match="predicted label"):
            model.roc_auc()


@pytest.mark.parametrize("leaf", ["binary", "multiclass", "multilabel"])
def test_a_decayed_window_weighs_both_kinds_alike(leaf):
    given = arguments(kind := f"window {leaf}")
    model, whole = mixed(make(kind), given, 30), filled(make(kind), **given)
    assert model.decayed("1h").f1() == close(whole.decayed("1h").f1())
    scored = filled(make(kind), **part(given, slice(30, None)))
    assert model.decayed("1h").log_loss() == close(scored.decayed("1h").log_loss())


@pytest.mark.parametrize("leaf", ["binary", "multiclass"])
def test_drift_and_estimates_go_by_the_rows_with_scores(leaf):
    given, reference = arguments(leaf, 600), filled(make(leaf), **arguments(leaf, 600, 1))
    model, scored = mixed(make(leaf), given, 5), filled(make(leaf), **part(given, slice(5, None)))
    for flip in 1, -1:
        found, expected = ([own, reference][::flip] for own in (model, scored))
        assert sm.drift(*found).ks == close(sm.drift(*expected).ks)
        estimates = [sm.estimate(*own).compute() for own in (found, expected)]
        assert estimates[0] == close(estimates[1])


@pytest.mark.parametrize("leaf", ["binary", "multiclass"])
def test_a_stray_in_every_pane_hides_no_alarm(leaf):
    rng, hours = np.random.default_rng(0), np.tile(np.arange(12), 400)
    y = rng.integers(0, 2, len(hours))
    scores = 1 / (1 + np.exp(rng.normal(size=len(y)) - (y - 0.5) * np.where(hours < 10, 3, 0)))
    scores = scores if leaf == "binary" else np.c_[1 - scores, scores]
    given = {"y_true": y, "y_score": scores, "timestamp": 3600 * hours}
    template = sm.BinaryMetrics() if leaf == "binary" else sm.MulticlassMetrics(2)
    model = mixed(sm.Window(template, size="1h", keep="1d"), given, 12)
    whole = filled(model.empty(), **given)
    for metric in "roc_auc", "log_loss", "recall", "drift_ks":
        found, expected = (sm.alarms(own, metric=metric) for own in (model, whole))
        assert len(found) == 1
        assert found[0].start == expected[0].start
    assert sm.verdict(model).status == sm.verdict(whole).status


def test_a_group_without_scores_is_set_against_the_whole_baseline():
    model = filled(make("grouped binary"), **arguments("grouped binary"))
    model.update([1], y_pred=[1], groups=["east"])
    records = sm.snapshot(model, baseline=model.copy())
    found = {r.group: r.value for r in records if r.metric == "has_own_baseline"}
    assert found == {"east": False, "north": True, "south": True, "west": True}


def test_a_group_without_scores_hides_no_drift_in_another():
    given, is_west = arguments("grouped binary", 3000), np.arange(3000) % 30 == 0
    given["groups"] = np.where(is_west, "west", "north")
    given["groups"][1::30] = "east"
    baseline = filled(make("grouped binary"), **given)
    given["y_score"][is_west] += 0.5
    model = filled(make("grouped binary"), **part(given, given["groups"] != "east"))
    model.update([1], y_pred=[1], groups=["east"])
    found = sm.verdict(sm.score_distribution(model), baseline=sm.score_distribution(baseline))
    assert [[*finding.slice.values()] for finding in found.findings] == [["west"]]


def test_curves_are_compared_whatever_the_missing_scores_were():
    y, good = [0, 0, 1, 1] * 50, [0.1, 0.2, 0.8, 0.9] * 50
    model = filled(sm.evaluate(y, good), [0], y_pred=[0])
    assert sm.compare(model, sm.evaluate(y, good)).roc_dominance == "undecided"
    assert sm.compare(model, sm.evaluate(y, [0.9, 0.8, 0.2, 0.1] * 50)).roc_dominance == "a"


@pytest.mark.parametrize("batch", [1, 7, 1000])
@pytest.mark.parametrize("strays", [[0], [150], [299], range(0, 300, 3), range(1, 300)])
def test_a_join_holds_predicted_classes_beside_scores(strays, batch):
    given, expected = arguments("grouped multiclass"), make("grouped multiclass")
    y, scores, groups = given.values()
    is_stray = np.isin(np.arange(300), strays)
    expected.update(**as_labels(part(given, is_stray)))
    expected.update(**part(given, ~is_stray))
    join = sm.LabelJoin(expected.empty(), max_wait="100s")
    join.add_labels(range(20), y[:20], timestamp=0)
    for run in np.split(np.arange(300), np.flatnonzero(np.diff(is_stray)) + 1):
        for rows in np.array_split(run, -(-len(run) // batch)):
            predictions = scores[rows].argmax(axis=1) if is_stray[rows[0]] else scores[rows]
            with join.together():
                join.add_predictions(rows, predictions, groups=groups[rows], timestamp=rows)
                join.add_labels(rows, y[rows], timestamp=rows)
            if rows[0] % 40 == 0:
                join = pickle.loads(pickle.dumps(join))
    assert join.current().total().compute() == close(expected.total().compute())
    assert join.predictions().total().compute() == close(
        sm.score_distribution(expected).total().compute()
    )
