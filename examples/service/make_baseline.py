"""Save the model's results on a made-up test set as launch.state, the monitor's baseline."""

import numpy as np

import streammetrics as sm

rng = np.random.default_rng(0)
scores = rng.random(30_000)
launch = sm.Grouped(sm.BinaryMetrics(), key_name="country")
launch.update(rng.random(30_000) < scores, scores, groups=rng.choice(["DE", "FR", "NL"], 30_000))
launch.save("launch.state")
print(f"Saved launch.state, with a ROC AUC of {launch.total().roc_auc():.2f}")
