"""Dice over all pixels and for each image, from logits of shape (B, C, H, W)."""

import numpy as np

import streammetrics as sm

CLASSES, SIZE, BATCH = ["background", "organ", "lesion"], 64, 8


def scans(rng):
    """Masks with a lesion of any size in an organ, and logits that draw its edge too far in."""
    distance = np.hypot(*np.indices((SIZE, SIZE)) - SIZE / 2)
    radius = rng.uniform(2, 12, (BATCH, 1, 1))
    masks, drawn = ((distance < 24) * 1 + (distance < radius - miss) for miss in (0, 1))
    logits = 6 * np.moveaxis(np.eye(3)[drawn], -1, 1) + rng.normal(size=(BATCH, 3, SIZE, SIZE))
    return masks, logits


rng = np.random.default_rng(0)
# Dice needs counts only, and max_bins=0 keeps no curves.
images = sm.Grouped(sm.MulticlassMetrics(3, class_axis=1, from_logits=True, max_bins=0))
for first in range(0, 80, BATCH):
    images.update(*scans(rng), groups=np.arange(first, first + BATCH))

for number, name in enumerate(CLASSES[1:], 1):
    pooled, mean = images.total().dice(labels=[number]), images.mean("dice", labels=[number])
    print(f"{name}: Dice {pooled:.2f} over all pixels, {mean:.2f} for the mean image")
table = images.table(["dice"], labels=[2])
print(f"The worst lesion is in image {table['group'][np.argmin(table['dice'])]}")
