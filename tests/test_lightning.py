import lightning as L
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from support import binary
from torch.utils.data import DataLoader, TensorDataset

import streammetrics as sm
from streammetrics.integrations.lightning import MetricsCallback

pytestmark = pytest.mark.filterwarnings("ignore")  # Lightning's advice on workers and loggers
X = torch.randn(100, 3, generator=torch.Generator().manual_seed(0))
Y = (X.sum(1) > 0).float()


class Model(L.LightningModule):
    def __init__(self, fail_at=None):
        super().__init__()
        self.linear, self.metrics, self.fail_at = (
            torch.nn.Linear(3, 1),
            sm.BinaryMetrics(from_logits=True),
            fail_at,
        )
        self.counts, self.count_at_start = [], None

    def on_train_start(self):
        self.count_at_start = self.metrics.count

    def training_step(self, batch):
        return torch.nn.functional.binary_cross_entropy_with_logits(
            self.linear(batch[0])[:, 0], batch[1]
        )

    def validation_step(self, batch, index):
        if (self.current_epoch, index) == self.fail_at:
            raise RuntimeError("the node was lost")
        self.metrics.update(batch[1], self.linear(batch[0]))

    test_step = validation_step

    def on_validation_end(self):
        self.counts += [] if self.trainer.sanity_checking else [self.metrics.count]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(model, folder, epochs, resume_from=None, **options):
    saving = ModelCheckpoint(folder, "saved", save_on_exception=True, enable_version_counter=False)
    callbacks = [MetricsCallback("metrics"), saving]
    trainer = L.Trainer(
        max_epochs=epochs,
        accelerator="cpu",
        callbacks=callbacks,
        logger=False,
        enable_progress_bar=False,
        **options,
    )
    loader = DataLoader(TensorDataset(X, Y), 25)
    trainer.fit(model, loader, loader, ckpt_path=resume_from)
    return trainer


def test_each_epoch_is_logged_and_a_resume_counts_no_row_twice(tmp_path):
    fit(Model(), tmp_path, 2)
    trainer = fit(model := Model(), tmp_path, 4, tmp_path / "saved.ckpt")
    assert (model.count_at_start, model.counts) == (100, [100, 100])
    expected = binary(Y, model.linear(X), from_logits=True).roc_auc()
    assert trainer.callback_metrics["val_roc_auc"].item() == pytest.approx(expected)
    assert (
        trainer.test(model, DataLoader(TensorDataset(X, Y), 25), verbose=False)[0]["test_count"]
        == 100
    )


def test_a_resume_from_the_middle_of_validation_counts_no_row_twice(tmp_path):
    with pytest.raises(RuntimeError, match="node was lost"):
        fit(Model(fail_at=(1, 2)), tmp_path, 3)
    fit(model := Model(), tmp_path, 3, tmp_path / "saved.ckpt")
    assert max(model.counts) == model.counts[-1] == 100


@pytest.mark.heavy
def test_ranks_are_merged(tmp_path):
    trainer = fit(Model(), tmp_path, 1, devices=2, strategy="ddp_spawn")
    assert trainer.callback_metrics["val_count"] == 100


def test_a_wrong_attribute_is_named():
    with pytest.raises(ValueError, match=r"Model\.scores is not an accumulator"):
        MetricsCallback("scores").setup(None, Model(), "fit")
