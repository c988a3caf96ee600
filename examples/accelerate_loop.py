"""Evaluate on two processes with Accelerate, counting no padded token and no repeated row."""

import torch
from accelerate import Accelerator, debug_launcher
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import streammetrics as sm


def padded(sentences):
    words = pad_sequence(sentences, batch_first=True)
    return words, (words % 3).where(words > 0, -100)


def evaluate():
    torch.manual_seed(0)
    sentences = [torch.randint(1, 30, (length,)) for length in torch.randint(2, 40, (101,))]
    accelerator, model = Accelerator(cpu=True), torch.nn.Embedding(30, 3)
    loader = accelerator.prepare(DataLoader(sentences, 8, collate_fn=padded))

    metrics = sm.MulticlassMetrics(3, from_logits=True, class_axis=-1, ignore_label=-100)
    for words, tags in loader:
        with torch.no_grad():
            logits = model(words)
        # The processes' batches must be equally long, and then the repeated rows are cut off.
        batch = accelerator.pad_across_processes((tags, logits), dim=1, pad_index=-100)
        metrics.update(*accelerator.gather_for_metrics(batch))

    if accelerator.is_main_process:
        alone, words = metrics.empty(), torch.cat(sentences)
        alone.update(words % 3, model(words))
        print(metrics)
        print(f"{accelerator.num_processes} processes count as one: {metrics == alone}")


if __name__ == "__main__":
    debug_launcher(evaluate, num_processes=2)  # On GPUs, call evaluate() under `accelerate launch`.
