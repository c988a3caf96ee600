"""Log ROC AUC and F2 from Keras's `fit`, and stop early. KERAS_BACKEND may be torch or jax."""

import os

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import streammetrics as sm
from streammetrics.integrations.keras import Metric

keras.utils.set_random_seed(0)
features, labels = load_breast_cancer(return_X_y=True)
template = sm.BinaryMetrics(from_logits=True)
auc = Metric(template, "roc_auc")

model = keras.Sequential([keras.Input([30]), keras.layers.Dense(1)])
model.compile(
    keras.optimizers.Adam(0.02),
    keras.losses.BinaryCrossentropy(from_logits=True),
    metrics=[auc, Metric(template, "fbeta", name="f2", beta=2)],
)
stopping = keras.callbacks.EarlyStopping("val_roc_auc", patience=2)
model.fit(scale(features), labels, epochs=8, validation_split=0.25, callbacks=[stopping], verbose=2)
print(f"the last validation: {auc.accumulator}")
