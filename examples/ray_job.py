"""Score rows with a model in Ray Data, and get ROC AUC by region without collecting them."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

import streammetrics as sm


@contextmanager
def local_ray():
    """Ray on 127.0.0.1, making no other connection. On a cluster, `ray.init()` is all it takes."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks cloud metadata servers where it is, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        with patch.dict(os.environ, settings):
            import ray  # which reads the second setting, and then keeps to the loopback address

            with patch.dict(os.environ, HOME=home):
                ray.init(
                    "local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20
                )
            try:
                yield ray
            finally:
                ray.shutdown()


def predict(rows):
    rng = np.random.default_rng(rows["id"][0])
    scores = rng.random(len(rows["id"]))
    regions = rng.choice(["EU", "NA"], len(scores))
    return {"label": rng.random(len(scores)) < scores, "score": scores, "region": regions}


if __name__ == "__main__":
    with local_ray() as ray:
        from streammetrics.integrations.ray import accumulate

        rows = ray.data.range(1_000_000, override_num_blocks=10).map_batches(predict)
        regions = accumulate(
            sm.Grouped(sm.BinaryMetrics()), rows, y_true="label", y_score="score", groups="region"
        )
    for region, metrics in regions.items():
        print(region, metrics)
