"""The adapter within river's progressive validation, against river's and scikit-learn's metrics."""

import pytest
from sklearn import metrics as sk
from support import close, run_examples

import streammetrics as sm

pytestmark = pytest.mark.heavy


@pytest.fixture
def river():
    import river.api

    return river.api


def adapter(*arguments, **options):
    from streammetrics.integrations.river import Metric

    return Metric(*arguments, **options)


def test_binary_metrics_beside_rivers_own(river):
    rows = list(river.datasets.Phishing())
    model = river.preprocessing.StandardScaler() | river.linear_model.LogisticRegression()
    auc, loss = (adapter(sm.BinaryMetrics(), name) for name in ("roc_auc", "log_loss"))
    latest = adapter(sm.Window(sm.BinaryMetrics(), size=250, step=50), "roc_auc")
    all_four = auc + loss + latest + (theirs := river.metrics.LogLoss())
    steps = river.evaluate.iter_progressive_val_score(rows, model, all_four, yield_predictions=True)
    y, scores = [label for _, label in rows], [step["Prediction"][True] for step in steps]
    assert auc.get() == close(sk.roc_auc_score(y, scores))
    assert latest.get() == close(sk.roc_auc_score(y[-250:], scores[-250:]))
    assert loss.get() == close(theirs.get())
    assert (auc.bigger_is_better, loss.bigger_is_better) == (True, False)
    assert (auc.clone().accumulator.count, auc.accumulator.count) == (0, len(rows))


@pytest.mark.parametrize("from_labels", [False, True])
def test_classes_that_the_model_meets_one_by_one(river, from_labels):
    rows = list(river.datasets.ImageSegments().take(300))
    template = sm.MulticlassMetrics(sorted({label for _, label in rows}))
    ours = adapter(template, "f1", from_labels, average="weighted").clone()
    model = river.naive_bayes.GaussianNB()
    steps = river.evaluate.iter_progressive_val_score(rows, model, ours, yield_predictions=True)
    _, *said = (step["Prediction"] for step in steps)  # It has nothing to say of the first row.
    if not from_labels:  # Of tied classes, river would take the one that it met first.
        said = [max(template.classes, key=lambda c, p=p: p.get(c, 0)) for p in said]
    y = [label for _, label in rows[1:]]
    assert ours.get() == close(sk.f1_score(y, said, average="weighted"))


def test_an_anomaly_detector(river):
    model = river.preprocessing.MinMaxScaler() | river.anomaly.HalfSpaceTrees(2, 3, 20, seed=0)
    auc = adapter(sm.BinaryMetrics(), "roc_auc")
    rows = list(river.datasets.Phishing().take(200))
    steps = river.evaluate.iter_progressive_val_score(rows, model, auc, yield_predictions=True)
    scores = [step["Prediction"] for step in steps]
    assert auc.get() == close(sk.roc_auc_score([label for _, label in rows], scores))


def test_what_does_not_suit_is_refused(river):
    with pytest.raises(sm.InputError, match="binary or multiclass"):
        adapter(sm.MultilabelMetrics(2), "f1")
    with pytest.raises(NotImplementedError, match="Window"):
        adapter(sm.BinaryMetrics(), "f1").revert(1, 0.9)
    assert not adapter(sm.BinaryMetrics(), "f1").works_with(river.linear_model.LinearRegression())
    run_examples("streammetrics.integrations.river")
