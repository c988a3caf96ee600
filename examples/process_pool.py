"""Count shards in worker processes, and add up the states that come back."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import streammetrics as sm


def count_shard(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(250_000)
    metrics = sm.BinaryMetrics()
    metrics.update(rng.random(len(scores)) < scores, scores)
    return metrics


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(sum(pool.map(count_shard, range(4))))
