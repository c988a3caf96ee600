"""Merge two ranks' metrics, masking the rows that DistributedSampler repeats."""

import tempfile

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import streammetrics as sm
from streammetrics.integrations.torch import sync

RANKS, ROWS = 2, 1001


def evaluate(rank, meeting_point):
    dist.init_process_group("gloo", f"file://{meeting_point}", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    scores = torch.rand(ROWS)
    data = TensorDataset(torch.rand(ROWS) < scores, scores)
    metrics, seen = sm.BinaryMetrics(), 0
    for y, y_score in DataLoader(data, 64, sampler=DistributedSampler(data)):
        # The sampler deals rows out in turn, and pads the end so that all ranks get as many.
        turns = rank + RANKS * torch.arange(seen, seen + len(y))
        metrics.update(y, y_score, sample_weight=turns < len(data))
        seen += len(y)
    merged = sync(metrics)
    if rank == 0:
        print(f"rank 0 counted {metrics.count} rows, and all ranks {merged}")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(evaluate, (f"{folder}/ranks",), nprocs=RANKS)
