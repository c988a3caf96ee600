"""Write a small file of made-up predictions to try the command line on."""

import csv
import datetime as dt
import sys
from pathlib import Path

import numpy as np

ROWS = 5000


def main(path):
    rng = np.random.default_rng(0)
    regions = rng.choice(["EU", "NA", "APAC"], ROWS)
    risk = 2 * rng.standard_normal(ROWS) - 2
    labels = rng.random(ROWS) < 1 / (1 + np.exp(-risk))
    # The first model is worse in one region, and the second is a little better everywhere.
    noise = rng.standard_normal((2, ROWS)) * [
        np.where(regions == "APAC", 2, 0.7),
        np.full(ROWS, 0.6),
    ]
    scores = (1 / (1 + np.exp(-risk - noise))).round(4)
    times = [dt.datetime(2026, 1, 1) + dt.timedelta(minutes=10 * row) for row in range(ROWS)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "region", "label", "score", "challenger"])
        writer.writerows(zip(times, regions, labels.astype(int), *scores, strict=True))
    print(f"\nWrote {ROWS:,} rows to {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "predictions.csv"))
