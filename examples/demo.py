"""Stream a real model's predictions, then many generated rows through several processes."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import streammetrics as sm

SHARD_ROWS, BATCH_ROWS = 5_000_000, 500_000


def show(metrics):
    print(f"  {metrics.count:,} rows in a state of {len(metrics.to_bytes()) / 1000:,.0f} kB")
    for name in (
        "accuracy",
        "precision",
        "recall",
        "f1",
        "roc_auc",
        "average_precision",
        "break_even_point",
    ):
        lower, upper = metrics.bounds(name)
        certainty = "exact" if lower == upper else f"certainly from {lower:.6f} to {upper:.6f}"
        print(f"  {name:<18} {getattr(metrics, name)():.6f}  {certainty}")


def real_model():
    from sklearn.datasets import load_breast_cancer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    features, labels = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    scores = cross_val_predict(model, features, labels, method="predict_proba")[:, 1]
    metrics = sm.BinaryMetrics()
    for start in range(0, len(labels), 32):
        metrics.update(labels[start : start + 32], scores[start : start + 32])
    print("Logistic regression on scikit-learn's breast cancer data, 32 rows at a time")
    show(metrics)
    print(f"  scikit-learn's ROC AUC is {roc_auc_score(labels, scores):.6f}\n")


def count_shard(seed):
    rng, metrics = np.random.default_rng(seed), sm.BinaryMetrics()
    for _ in range(SHARD_ROWS // BATCH_ROWS):
        scores = rng.random(BATCH_ROWS, np.float32) ** 4
        metrics.update(rng.random(BATCH_ROWS, np.float32) < scores, scores)
    return metrics


def many_rows(rows):
    print(f"{rows:,} generated rows, counted in several processes and merged")
    total, started = sm.BinaryMetrics(), time.perf_counter()
    with ProcessPoolExecutor() as pool:
        for shard in pool.map(count_shard, range(rows // SHARD_ROWS)):
            total += shard
            print(f"\r  {total.count / rows:.0%}", end="", flush=True)
    print(f" in {time.perf_counter() - started:.1f} s, generating them included")
    show(total)


if __name__ == "__main__":
    real_model()
    many_rows(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000_000)
