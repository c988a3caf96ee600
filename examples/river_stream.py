"""Score an online model with river's progressive validation, overall and on the latest rows."""

from river import datasets, evaluate, linear_model, preprocessing

import streammetrics as sm
from streammetrics.integrations.river import Metric

model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
overall = Metric(sm.BinaryMetrics(), "roc_auc")
latest = Metric(sm.Window(sm.BinaryMetrics(), size=250, step=50), "log_loss")
evaluate.progressive_val_score(datasets.Phishing(), model, overall + latest, print_every=500)
print(overall.accumulator)
