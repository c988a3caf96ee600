"""Draw how a sketch of 16 bins stands for 2,000 rows. This makes the picture in the manual."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle

import streammetrics as sm

NEGATIVE, POSITIVE, DOUBT = "#3b6fb6", "#d9730d", "#cfd4dc"

rng = np.random.default_rng(0)
y = rng.random(2000) < 0.35
scores = 1 / (1 + np.exp(-1.3 * rng.normal(size=len(y)) - np.where(y, 0.8, -1.0)))
small, exact = sm.evaluate(y, scores, max_bins=16), sm.evaluate(y, scores, max_bins=None)
ranges, weights = small.state.sketch.bins().table

figure, (rows, bins, curve) = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained")

rows.scatter(scores, y + rng.uniform(-0.35, 0.35, len(y)), 3, np.where(y, POSITIVE, NEGATIVE))
rows.set(title="1. Each row has a score and a label", xscale="logit", xlabel="score")
rows.set_yticks([0, 1], ["negative", "positive"], rotation=90, va="center")

place = {"x": ranges[:, 0], "width": ranges[:, 1] - ranges[:, 0], "align": "edge", "ec": "white"}
bins.bar(height=weights[:, 0], color=NEGATIVE, label="negative", **place)
bins.bar(height=weights[:, 1], bottom=weights[:, 0], color=POSITIVE, label="positive", **place)
bins.set(title="2. A bin keeps its range and two counts", xscale="logit", xlabel="score")
bins.set(ylabel="rows", xlim=rows.get_xlim(), ylim=(0, 1.35 * weights.sum(axis=1).max()))
bins.legend(frameon=False, ncols=2, loc="upper center")
for axes in rows, bins:
    axes.set_xticks([0.01, 0.1, 0.5, 0.9, 0.99], ["0.01", "0.1", "0.5", "0.9", "0.99"])
    axes.minorticks_off()

fpr, tpr, _ = small.roc_curve()
for x, top, width, height in zip(fpr, tpr, np.diff(fpr), np.diff(tpr), strict=False):
    box = curve.add_patch(Rectangle((x, top), width, height, color=DOUBT))
(line,) = curve.plot(*exact.roc_curve()[:2], color="black", linewidth=1)
curve.legend([box, line], ["one bin, in any order", "the exact curve"], frameon=False)
curve.set(title="3. The boxes bound the ROC curve", xlabel="false positive rate")
curve.set(ylabel="true positive rate")
for axes in rows, bins, curve:
    axes.spines[["top", "right"]].set_visible(False)

figure.savefig("sketch.png", dpi=110)
lower, upper = small.bounds("roc_auc")
print(f"{len(ranges)} bins give {small.roc_auc():.3f}, between {lower:.3f} and {upper:.3f}.")
print(f"The exact ROC AUC is {exact.roc_auc():.3f}.")
