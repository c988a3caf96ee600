"""Binary, multiclass and multilabel accumulators answer the same questions."""

import numpy as np
import pytest
from kinds import arguments, full
from sklearn import metrics
from support import filled

import streammetrics as sm


def test_the_kinds_lack_only_what_the_manual_explains():
    def lacking(kind):
        return {name for name in dir(sm.BinaryMetrics) if name[0] != "_"} - set(dir(kind))

    curves = {"roc_curve", "precision_recall_curve", "threshold_table"}
    assert lacking(sm.MultilabelMetrics) == curves | {"calibration_curve"}
    assert lacking(sm.MulticlassMetrics) == curves | {"pos_label", "neg_label", "out_of_range"}


@pytest.mark.parametrize("threshold", [None, 0.2, [0.1, 0.3, 0.6]])
@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, 300)], ids=["plain", "weighted"])
def test_the_confusion_matrix_of_labels_is_scikit_learns(threshold, weights):
    y, scores = arguments("multilabel").values()
    m = filled(sm.MultilabelMetrics(3), y, scores, sample_weight=weights)
    flags = scores >= (threshold or 0.5)
    expected = metrics.multilabel_confusion_matrix(y, flags, sample_weight=weights)
    assert m.confusion_matrix(threshold) == pytest.approx(expected)
    assert m.confusion_matrix(threshold).dtype == expected.dtype


def test_the_confusion_matrix_of_no_rows_and_of_predicted_labels():
    m = sm.MultilabelMetrics(2)
    assert m.confusion_matrix().tolist() == [[[0, 0], [0, 0]]] * 2
    m.update(y := [[1, 0], [1, 1]], y_pred=(flags := [[1, 1], [0, 1]]))
    assert (m.confusion_matrix() == metrics.multilabel_confusion_matrix(y, flags)).all()


def test_the_thresholds_of_each_class_are_those_of_scikit_learns_curves():
    y, scores = arguments("multiclass").values()
    m = filled(sm.MulticlassMetrics(3), y, scores)
    for label, own in enumerate(scores.T):
        precision, recall, cuts = metrics.precision_recall_curve(y == label, own)
        f1 = 2 * precision * recall / (precision + recall + 1e-300)
        assert m.best_threshold("f1")[label] == cuts[f1.argmax()]
        assert m.threshold_at(recall=0.8)[label] == cuts[recall[:-1] >= 0.8].max()


def test_an_ignored_class_has_no_threshold_and_counts_alone_give_none():
    m = full("multiclass", ignore_label=1)
    for found in m.best_threshold("f1"), m.threshold_at(fpr=0.5):
        assert np.isnan(found).tolist() == [False, True, False]
    with pytest.raises(sm.InputError, match="keeps counts only"):
        full("counts").best_threshold("f1")


@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize(
    ("scored", "predicted", "is_exact"),
    [(0, 0, True), (20, 0, True), (300, 0, False), (20, 2, False), (0, 9, True), (2, 9, True)],
)
def test_a_state_is_exact_if_its_results_are(kind, scored, predicted, is_exact):
    m, y = full(kind, scored), arguments(kind, predicted)["y_true"]
    m.update(y, y_pred=y)
    errors = [error for key, error in m.compute_all().items() if key.endswith("_max_error")]
    assert m.is_exact == is_exact == (not np.nansum(errors))
    assert m.has_curves == (scored >= predicted)


def test_a_join_gives_all_the_results_of_its_window():
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="2h", step="1h"), max_wait="1h")
    for hour, label in (0, 1), (5, 0):
        join.add_predictions([hour, hour + 1], [0.9, 0.2], timestamp=3600 * hour)
        join.add_labels(hour, label, timestamp=3600 * hour)
    expected = sm.evaluate([0], [0.9]).compute_all() | join.compute()
    np.testing.assert_equal(join.compute_all(), expected)
    assert (expected["count"], expected["fpr"], expected["pending"]) == (1, 1, 2)
