"""ROC AUC by region on a Dask cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import streammetrics as sm
from streammetrics.integrations.dask import accumulate


def partition(seed, rows=100_000):
    rng = np.random.default_rng(seed)
    scores = rng.random(rows)
    return pd.DataFrame(
        {
            "label": rng.random(rows) < scores,
            "score": scores,
            "region": rng.choice(["EU", "NA"], rows),
        }
    )


if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        frame = dd.from_map(partition, range(10))
        regions = accumulate(
            sm.Grouped(sm.BinaryMetrics()), frame, y_true="label", y_score="score", groups="region"
        )
    for region, metrics in regions.items():
        print(region, metrics)
