"""Keras's `fit` against scikit-learn. A process has one back end, so each runs this file anew."""

import os
import sys

import numpy as np
import pytest
from sklearn import metrics as sk
from support import ROOT, binary, close, run_examples, run_python

import streammetrics as sm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(203, 4)).astype(np.float32)
Y, WEIGHTS = (X[:, 0] + RNG.normal(size=203) > 0).astype(int), RNG.random(203)


@pytest.mark.heavy
@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_keras(backend, tmp_path):
    settings = {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path), "JAX_NUM_CPU_DEVICES": "2"}
    code = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); __import__('test_keras').main()"
    run_python(code, cwd=tmp_path, env=os.environ | settings)


def main():
    import keras

    from streammetrics.integrations.keras import Metric

    run_examples("streammetrics.integrations.keras")
    on_jax = keras.config.backend() == "jax"
    for options in {}, {"steps_per_execution": 3}, {"run_eagerly": True}:
        check_fit(keras, Metric, **options)
    check_masked_tokens(keras, Metric)
    check_refusals(keras, Metric)
    if on_jax:
        check_jax_arrays()
        check_two_devices(keras, Metric)
    else:
        sys.modules["torch"].multiprocessing.spawn(rank_main, nprocs=2)


def classifier(keras, Metric, **options):
    """It does not learn, so the rows of a training epoch have the scores that `predict` gives."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1, "sigmoid")])
    template = sm.BinaryMetrics()
    metrics = [Metric(template, "roc_auc"), Metric(template, "fbeta", name="f2", beta=2)]
    weighted = [Metric(template, "log_loss")]
    optimizer = keras.optimizers.SGD(0.0)
    model.compile(optimizer, "bce", metrics=metrics, weighted_metrics=weighted, **options)
    return model


def expected(model, rows, weights=None):
    y, p = Y[rows], model.predict(X[rows], verbose=0)[:, 0].astype(float)
    found = {"roc_auc": sk.roc_auc_score(y, p), "f2": sk.fbeta_score(y, p >= 0.5, beta=2)}
    return close(found | {"log_loss": sk.log_loss(y, p, sample_weight=weights)}, 1e-5)


def ours(logs, prefix=""):
    return {name: np.ravel(logs[prefix + name])[-1] for name in ("roc_auc", "f2", "log_loss")}


def check_fit(keras, Metric, **options):
    model = classifier(keras, Metric, **options)
    if "steps_per_execution" not in options:  # with which Keras itself fails here on JAX
        first = model.test_on_batch(X[:50], Y[:50], return_dict=True)  # just after its dry run
        assert ours(first) == expected(model, slice(50))
    history = model.fit(
        X[:150],
        Y[:150],
        sample_weight=WEIGHTS[:150],
        epochs=9,
        validation_data=(X[150:], Y[150:]),
        callbacks=[keras.callbacks.EarlyStopping("val_log_loss", patience=1)],
        verbose=0,
    ).history
    assert len(history["loss"]) == 2
    assert ours(history) == expected(model, slice(150), WEIGHTS[:150])
    assert ours(history, "val_") == expected(model, slice(150, None))
    model.save("model.keras")
    loaded = keras.saving.load_model("model.keras")
    assert ours(loaded.evaluate(X, Y, return_dict=True, verbose=0)) == expected(model, slice(None))


def check_masked_tokens(keras, Metric):
    words = RNG.integers(1, 9, (20, 6)) * (np.arange(6) < RNG.integers(1, 7, (20, 1)))
    layers = [keras.layers.Embedding(9, 4, mask_zero=True), keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input([6], dtype="int32"), *layers])
    template = sm.MulticlassMetrics(3, from_logits=True, class_axis=-1)
    metrics = [Metric(template, "count"), Metric(template, "f1", average="weighted")]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(loss=loss, metrics=metrics)
    logs = model.evaluate(words, words % 3, batch_size=8, return_dict=True, verbose=0)
    y, said = words[words > 0] % 3, model.predict(words, verbose=0)[words > 0].argmax(1)
    assert (logs["count"], logs["f1"]) == close(
        (len(y), sk.f1_score(y, said, average="weighted")), 1e-6
    )

    # Keras loses the mask in a training step on JAX, for its own metrics too.
    model.compile("sgd", loss, weighted_metrics=metrics)
    history = model.fit(words, words % 3, sample_weight=words > 0, batch_size=8, verbose=0).history
    assert history["count"] == [len(y)]

    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(3, "softmax")])
    metrics = [Metric(sm.MulticlassMetrics(3), "accuracy", name="ours"), "accuracy"]
    model.compile(loss="categorical_crossentropy", metrics=metrics)
    logs = model.evaluate(X, np.eye(3)[Y], return_dict=True, verbose=0)
    assert logs["ours"] == close(logs["accuracy"], 1e-6)
    model.evaluate(X, np.eye(3)[Y] * (Y > 0)[:, None], verbose=0)  # Rows of zeros have no class.
    assert metrics[0].accumulator.count == Y.sum()


def check_refusals(keras, Metric):
    with pytest.raises(sm.InputError, match="no metric 'auc'"):
        Metric(sm.BinaryMetrics(), "auc")
    model = classifier(keras, Metric)
    with pytest.raises(sm.InputError, match="y_true"):
        model.evaluate(X, Y * 0.5, verbose=0)
    assert ours(model.evaluate(X, Y, return_dict=True, verbose=0)) == expected(model, slice(None))


def check_jax_arrays():
    import jax

    scores = X[:202, 0]
    mesh = jax.make_mesh((2,), ["rows"])
    sharded = jax.device_put(scores, jax.NamedSharding(mesh, jax.P("rows")))
    for given in jax.numpy.array(scores), jax.numpy.array(scores, "bfloat16"), sharded:
        y = jax.numpy.array(Y[:202])
        assert binary(y, given) == binary(Y[:202], np.asarray(given, np.float32))
        groups = sm.Grouped(sm.BinaryMetrics())
        groups.update(y, given, groups=y)
        assert groups[1].count == Y[:202].sum()


def check_two_devices(keras, Metric):
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    model = classifier(keras, Metric)
    history = model.fit(X[:192], Y[:192], epochs=2, verbose=0).history
    assert ours(history) == expected(model, slice(192))


def rank_main(rank):
    import keras
    import torch.distributed as dist

    from streammetrics.integrations.keras import Metric

    model = classifier(keras, Metric)
    wanted = expected(model, slice(200))
    dist.init_process_group("gloo", f"file://{os.getcwd()}/ranks", rank=rank, world_size=2)
    mine = slice(rank, 200, 2)
    assert ours(model.evaluate(X[mine], Y[mine], return_dict=True, verbose=0)) == wanted
    dist.destroy_process_group()
