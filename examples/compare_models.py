"""Champion against challenger, from training to a verdict, a threshold, a picture and a report."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import streammetrics as sm

pixels, digits = load_digits(return_X_y=True)
is_eight = digits == 8
models = {
    "logistic": LogisticRegression(max_iter=1000),
    "forest": RandomForestClassifier(random_state=0),
}
scores = [
    cross_val_predict(model, pixels / 16, is_eight, method="predict_proba")[:, 1]
    for model in models.values()
]

pair = sm.PairedMetrics()
for start in range(0, len(digits), 256):
    batch = slice(start, start + 256)
    pair.update(is_eight[batch], scores[0][batch], scores[1][batch])

named = dict(zip(models, (pair.a, pair.b), strict=True))
for name, metrics in named.items():
    lower, upper = metrics.confidence_interval("roc_auc")
    print(f"{name}: ROC AUC {metrics.roc_auc():.4f}, 95% interval {lower:.4f} to {upper:.4f}")

test = pair.roc_auc_test()
winner = list(models)[test.difference < 0]
print(f"Verdict: {winner} is better by {abs(test.difference):.4f}, p = {test.p_value:.2g}")
print(f"ROC curves: {sm.compare(pair.a, pair.b).roc_dominance}")

cut = named[winner].best_threshold("cost", fp_cost=1, fn_cost=5)
print(f"If a miss costs five false alarms: {named[winner].confusion_matrix(cut)}")

figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
sm.plot_roc(named, axes[0], log_fpr=True)
sm.plot_precision_recall(named, axes[1])
sm.plot_calibration(named, axes[2])
figure.savefig("comparison.png", dpi=100)
sm.report(pair, "comparison.html", heading="Is it an eight?", pair_names=list(models))
