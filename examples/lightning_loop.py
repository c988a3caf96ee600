"""Train with Lightning, stop early on log loss, keep the best ROC AUC, and resume from it.

Afterwards, `tensorboard --logdir lightning_logs` shows the results, curves and confusion matrix.
"""

import lightning as L
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset, random_split

import streammetrics as sm
from streammetrics.integrations.lightning import MetricsCallback


class Digits(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Linear(64, 10)
        self.metrics = sm.MulticlassMetrics(10, from_logits=True)

    def training_step(self, batch):
        logits = self.network(batch[0])
        step = self.metrics(batch[1], logits)  # updates, and returns this batch alone
        self.log("step_accuracy", step.accuracy(), prog_bar=True)
        return torch.nn.functional.cross_entropy(logits, batch[1])

    def validation_step(self, batch):
        self.metrics.update(batch[1], self.network(batch[0]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


L.seed_everything(0)
pixels, digits = load_digits(return_X_y=True)
data = TensorDataset(torch.tensor(pixels / 16).float(), torch.tensor(digits))
loaders = [DataLoader(part, 64) for part in random_split(data, [0.75, 0.25])]
resume_from = None
for epochs in 2, 4:
    metrics = MetricsCallback("metrics", prog_bar=["roc_auc"], plots=["roc", "confusion_matrix"])
    best = ModelCheckpoint("checkpoints", monitor="val_roc_auc", mode="max")
    callbacks = [metrics, best, EarlyStopping("val_log_loss")]
    trainer = L.Trainer(max_epochs=epochs, devices=1, callbacks=callbacks, log_every_n_steps=10)
    trainer.fit(Digits(), *loaders, ckpt_path=resume_from)
    resume_from, logged = best.best_model_path, trainer.callback_metrics
    auc, rows = logged["val_roc_auc"], logged["val_count"]
    print(f"after {epochs} epochs: training F1 {logged['train_f1']:.4f}, ", end="")
    print(f"validation ROC AUC {auc:.4f} on {rows:.0f} rows")
