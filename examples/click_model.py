"""Evaluate a click model with three heads, on logs that kept one in ten rows without a click."""

import numpy as np

import streammetrics as sm

TASKS = ["click", "like", "buy"]


def logged_batch(rng, rows=100_000):
    """What happened, the model's predictions, the weight of each cell, and each row's user."""
    chances = 1 / (1 + np.exp(-rng.normal([-4, -2, -3], 1, (rows, 3))))
    happened = rng.random((rows, 3)) < chances
    predicted = (chances * [1, 1, 1.5]).clip(0, 1)  # The last head promises too much.
    clicked = happened[:, 0]
    # A row without a click stands for ten, and says nothing of likes and purchases.
    weights = np.column_stack([np.where(clicked, 1, 10), clicked, clicked])
    kept = clicked | (rng.random(rows) < 0.1)
    return happened[kept], predicted[kept], weights[kept], rng.integers(2000, size=kept.sum())


rng = np.random.default_rng(0)
heads, users = sm.MultilabelMetrics(TASKS), sm.Grouped(sm.BinaryMetrics())
for _ in range(20):
    happened, predicted, weights, user = logged_batch(rng)
    heads.update(happened, predicted, sample_weight=weights)
    users.update(happened[:, 0], predicted[:, 0], sample_weight=weights[:, 0], groups=user)

for task in TASKS:
    head = heads[task]
    lower, upper = head.confidence_interval("calibration_ratio", level=0.99)
    print(
        f"{task:>5}: AUC {head.roc_auc():.3f}, normalised entropy {head.normalized_entropy():.3f}, "
        f"calibration ratio {lower:.2f} to {upper:.2f}"
    )
    if not lower <= 1 <= upper:
        observed, promised = head.calibration_curve(bins=5, strategy="quantile")
        print(f"{task} is miscalibrated; by fifth of its scores: {(promised / observed).round(1)}")
print(f"AUC of clicks within a user: {users.mean('roc_auc', weights='rows'):.3f}")
