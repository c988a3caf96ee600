"""Train a tiny token classifier with Hugging Face's Trainer, and keep the best epoch by F1."""

import torch
from transformers import BertConfig, BertForTokenClassification, Trainer, TrainingArguments

from streammetrics.integrations.huggingface import ComputeMetrics


def sentences(count, length=12):
    """A word's tag follows from the word. Padding has the label -100."""
    words = torch.randint(1, 30, (count, length))
    is_word = torch.arange(length) < torch.randint(4, length + 1, (count, 1))
    return torch.utils.data.StackDataset(
        input_ids=words * is_word, attention_mask=is_word, labels=(words % 3).where(is_word, -100)
    )


torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
model = BertForTokenClassification(
    BertConfig(vocab_size=30, num_hidden_layers=1, num_labels=3, **sizes)
)
arguments = TrainingArguments(
    "checkpoints",
    learning_rate=0.01,
    eval_strategy="epoch",
    save_strategy="epoch",
    metric_for_best_model="f1",
    load_best_model_at_end=True,
    batch_eval_metrics=True,  # Logits are counted batch by batch, and never pile up.
    report_to="none",
    disable_tqdm=True,
)
metrics = ComputeMetrics(classes=3)
trainer = Trainer(
    model,
    arguments,
    train_dataset=sentences(200),
    eval_dataset=sentences(50),
    compute_metrics=metrics,
)
trainer.train()
print(f"best F1 {trainer.state.best_metric:.2f}")
print(metrics.result.confusion_matrix())
