"""Write made-up predictions to try the command line on: sixteen weeks, with an incident.

In the last four weeks the model misses many positives in one region. A second file, whose
name ends in "-launch", has the four weeks before them all and serves as the baseline.
"""

import csv
import datetime as dt
import sys
from pathlib import Path

import numpy as np

START, ROWS_A_DAY = dt.datetime(2026, 1, 5), 1000
DAYS, INCIDENT_DAY = 112, 84


def write(path, first_day, days, seed):
    rng, rows = np.random.default_rng(seed), days * ROWS_A_DAY
    day = first_day + np.arange(rows) / ROWS_A_DAY
    regions = rng.choice(["EU", "AMER", "APAC"], rows, p=[0.4, 0.35, 0.25])
    risk = 3 * rng.standard_normal(rows) - 2
    labels = rng.random(rows) < 1 / (1 + np.exp(-risk))
    noise = rng.standard_normal((2, rows)) * [[0.7], [0.5]]
    # The incident: an input of the first model goes missing for some of one region's rows.
    is_hit = (regions == "APAC") & (day >= INCIDENT_DAY) & (rng.random(rows) < 0.45)
    logits = np.where(is_hit, noise[0] - 2.5, risk + noise[0]), risk + noise[1]
    scores = (1 / (1 + np.exp(-np.array(logits)))).round(4)
    times = [START + dt.timedelta(seconds=round(86_400 * at)) for at in day]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "region", "label", "score", "challenger"])
        writer.writerows(zip(times, regions, labels.astype(int), *scores, strict=True))
    print(f"Wrote {rows:,} rows to {path}")


if __name__ == "__main__":
    target = Path(sys.argv[1] if len(sys.argv) > 1 else "predictions.csv")
    target.parent.mkdir(parents=True, exist_ok=True)
    write(target, 0, DAYS, seed=0)
    write(target.with_name(f"{target.stem}-launch.csv"), -28, 28, seed=1)
