import itertools
import os
import re

import lightning as L
import pandas as pd
import pytest
import torch
import torch.distributed as dist
from kinds import arguments, make
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, MLFlowLogger, TensorBoardLogger
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.utilities import CombinedLoader
from support import ROOT, binary, close, filled, run_examples
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, TensorDataset

import streammetrics as sm
from streammetrics.integrations.lightning import MetricsCallback

pytestmark = pytest.mark.filterwarnings("ignore")  # Lightning's advice on workers and loggers
X = torch.randn(100, 3, generator=torch.Generator().manual_seed(0))
Y = (X.sum(1) > 0).float()


class Model(L.LightningModule):
    def __init__(self, fail_at=None):
        super().__init__()
        torch.manual_seed(0)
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


def test_the_examples_in_docstrings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("streammetrics.integrations.lightning")
    run_examples("streammetrics.integrations.torch_checkpoint")


def test_a_compiled_step_that_counts():
    torch.compiler.reset()
    data, model = rows(21), Scorer(lambda m, y, p: m.update(y, p * 1))
    assert over_ranks(torch.compile(model, backend="eager"), data, 2) == binary(*data.tensors)


def test_a_window_by_rows_is_set_aside_and_put_back():
    model = Learner()
    model.metrics = sm.Window(sm.BinaryMetrics(), size=50, step=25)
    expected = filled(model.metrics.empty(), *rows(100).tensors)
    trainer = trainer_with(MetricsCallback("metrics"), max_epochs=1, val_check_interval=2)
    trainer.fit(model, DataLoader(rows(100), 25), DataLoader(rows(30, seed=1), 25))
    assert model.seen == [expected]


def test_a_wrong_attribute_is_named():
    with pytest.raises(ValueError, match=r"Model\.scores is not an accumulator"):
        MetricsCallback("scores").setup(None, Model(), "fit")


class Scorer(L.LightningModule):
    """Counts ready-made scores, in whatever way `count` says."""

    def __init__(self, count=lambda m, y, p: m.update(y, p), **options):
        super().__init__()
        self.count, self.weight = count, torch.nn.Parameter(torch.zeros(()))
        self.metrics, self.other = sm.BinaryMetrics(**options), sm.BinaryMetrics()

    def validation_step(self, batch, index, dataloader_idx=0):
        self.count(self.metrics, *batch)
        self.other.update(batch[0] == 0, batch[1])

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def rows(size, *shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.rand(size, *shape, generator=generator)
    return TensorDataset((torch.rand(scores.shape, generator=generator) < scores).long(), scores)


def trainer_with(*callbacks, **options):
    quiet = dict.fromkeys(
        ["logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"], False
    )
    return L.Trainer(accelerator="cpu", callbacks=list(callbacks), **quiet | options)


def evaluated(model, loaders, **options):
    callback = MetricsCallback("metrics")
    trainer_with(callback, **options).validate(model, loaders, verbose=False)
    return callback


@pytest.mark.parametrize("has_lengths", [True, False])
@pytest.mark.parametrize(("method", "stage"), [("validate", "val"), ("test", "test")])
def test_loaders_are_kept_apart(method, stage, has_lengths):
    parts = [rows(70), rows(40, seed=1), rows(9, seed=2)]
    loaders = [DataLoader(part, 32) for part in parts]
    loaders = loaders if has_lengths else list(map(itertools.chain, loaders))
    trainer = trainer_with(callback := MetricsCallback("metrics"))
    returned = getattr(trainer, method)(Scorer(), loaders, verbose=False)
    expected = [binary(*part.tensors) for part in parts]
    assert callback.results == expected
    assert f"{stage}_roc_auc" not in trainer.callback_metrics
    for index, alone in enumerate(expected):
        name = f"{stage}_roc_auc/dataloader_idx_{index}"
        assert (
            returned[index][name]
            == trainer.callback_metrics[name]
            == pytest.approx(alone.roc_auc())
        )


@pytest.mark.parametrize("wrapped", [lambda loader: loader, itertools.chain])
def test_the_printed_table_has_each_loader_in_its_column(wrapped, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")  # or Lightning prints one table for each
    loaders = [wrapped(DataLoader(rows(size), 32)) for size in (70, 40)]
    trainer = trainer_with(MetricsCallback("metrics"))
    trainer.validate(Scorer(), loaders)
    assert re.search(r"val_count\W+70\.0\W+40\.0", capsys.readouterr().out)
    assert trainer.logged_metrics["val_count/dataloader_idx_1"] == 40


def test_loaders_that_share_each_step_are_one_result():
    loaders = CombinedLoader([DataLoader(rows(64, seed=seed), 32) for seed in (0, 1)], "min_size")
    model = Scorer()
    model.validation_step = lambda batch, *_: [model.metrics.update(*part) for part in batch]
    assert [result.count for result in evaluated(model, loaders).results] == [128]


def test_callbacks_do_not_overwrite_each_other():
    data = rows(50)
    auc = binary(*data.tensors).roc_auc()
    for prefix, names in ("", ["metrics_", "other_"]), ("flipped_", ["", "flipped_"]):
        trainer = trainer_with(MetricsCallback("metrics"), MetricsCallback("other", prefix=prefix))
        (logged,) = trainer.validate(Scorer(), DataLoader(data, 32), verbose=False)
        assert [logged[f"val_{name}roc_auc"] for name in names] == pytest.approx([auc, 1 - auc])


class Learner(Scorer):
    """Also counts its training rows."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen = []

    def training_step(self, batch):
        self.metrics.update(*batch)
        return self.weight**2

    def on_train_epoch_end(self):
        self.seen.append(self.metrics.copy())


@pytest.mark.parametrize("val_check_interval", [1.0, 2])
@pytest.mark.parametrize("validates", [True, False])
def test_training_rows_are_neither_erased_nor_mixed(validates, val_check_interval):
    training, validation = rows(100), rows(30, seed=1)
    model = Learner() if validates else Learner(lambda *_: None)
    model.metrics.update(*validation.tensors)  # Each epoch starts without earlier rows.
    callback = MetricsCallback("metrics")
    trainer = trainer_with(callback, max_epochs=2, val_check_interval=val_check_interval)
    trainer.fit(model, DataLoader(training, 25), DataLoader(validation, 25))
    trainer.test(model, DataLoader(validation, 25), verbose=False)
    once = binary(*training.tensors)
    assert [*model.seen, model.metrics] == [once] * 3
    assert callback.train_result == once
    assert callback.result == (binary(*validation.tensors) if validates else sm.BinaryMetrics())


def test_training_rows_return_after_a_failed_validation():
    model = Learner(lambda m, y, p: [m.update(y, p), 1 / 0])
    trainer = trainer_with(MetricsCallback("metrics"), max_epochs=1, num_sanity_val_steps=0)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(model, DataLoader(rows(100), 25), DataLoader(rows(30, seed=1), 25))
    assert model.metrics == binary(*rows(100).tensors)


def test_the_next_trainer_does_not_take_evaluated_rows_for_training_rows():
    model = Learner()
    for size in 30, 40:
        evaluated(model, DataLoader(rows(size), 25))
        assert model.metrics.count == size
    trainer = trainer_with(MetricsCallback("metrics"), max_epochs=1)
    trainer.fit(model, DataLoader(rows(100), 25), DataLoader(rows(30), 25))
    assert model.seen == [binary(*rows(100).tensors)]


@pytest.mark.parametrize(
    ("metrics", "restored"),
    [
        (sm.BinaryMetrics(from_logits=True), 100),
        (sm.BinaryMetrics(from_logits=True, thresholds=[1]), 100),
        (sm.BinaryMetrics(), 0),
        (sm.MultilabelMetrics(1, from_logits=True), 0),
    ],
)
def test_a_released_checkpoint_loads_whatever_the_options(tmp_path, metrics, restored):
    model = Model()
    model.metrics, model.validation_step = metrics, lambda *_: None
    trainer = fit(model, tmp_path, 2, ROOT / "tests" / "fixtures" / "v1" / "lightning.ckpt")
    assert (model.count_at_start, trainer.global_step) == (restored, 8)


def test_a_checkpoint_holds_every_loader(tmp_path):
    trainer = trainer_with(saved := MetricsCallback("metrics"), max_epochs=1)
    loaders = [DataLoader(rows(size), 25) for size in (30, 40)]
    trainer.fit(Learner(), loaders[0], loaders)
    trainer.save_checkpoint(tmp_path / "saved.ckpt")
    trainer = trainer_with(loaded := MetricsCallback("metrics"), max_epochs=1)
    trainer.fit(
        Learner(), loaders[0], loaders, ckpt_path=tmp_path / "saved.ckpt", weights_only=True
    )
    assert loaded.results == saved.results
    assert [result.count for result in loaded.results] == [30, 40]


def test_each_stage_logs_results_and_no_bookkeeping(tmp_path):
    training, validation = rows(100), rows(30, seed=1)
    callback = MetricsCallback("metrics", prog_bar=["roc_auc", "mcc"])
    trainer = trainer_with(callback, max_epochs=2, logger=CSVLogger(tmp_path))
    trainer.fit(Learner(), DataLoader(training, 25), DataLoader(validation, 25))
    logged = pd.read_csv(f"{trainer.log_dir}/metrics.csv").groupby(["epoch", "step"]).first()
    names = (
        "count accuracy error_rate precision recall f1 roc_auc average_precision break_even_point"
    )
    expected = {
        f"{stage}_{name}": value
        for stage, data in (("train", training), ("val", validation))
        for name, value in binary(*data.tensors).compute_all().items()
    }
    assert list(logged.index) == [(0, 3), (1, 7)]
    assert logged.iloc[1].to_dict() == close(
        {key: value for key, value in expected.items() if key.split("_", 1)[1] in names.split()},
        1e-6,
    )
    assert {k: v.item() for k, v in trainer.callback_metrics.items()} == close(expected, 1e-6)
    assert set(trainer.progress_bar_metrics) == {
        "train_roc_auc",
        "train_mcc",
        "val_roc_auc",
        "val_mcc",
    }


@pytest.mark.parametrize("monitor", ["val_log_loss", "train_brier_score"])
def test_any_metric_can_be_monitored(monitor):
    trainer = trainer_with(
        MetricsCallback("metrics"), EarlyStopping(monitor, patience=1), max_epochs=9
    )
    trainer.fit(Learner(), DataLoader(rows(20), 25), DataLoader(rows(20), 25))
    assert trainer.current_epoch == 2


def test_the_module_may_log_the_same_names_itself():
    model = Learner()
    model.on_train_epoch_end = lambda: model.log("train_f1", 7.0, prog_bar=True)
    model.on_validation_epoch_end = lambda: model.log("val_log_loss", 7.0)
    trainer = trainer_with(MetricsCallback("metrics"), max_epochs=2)
    trainer.fit(model, DataLoader(rows(20), 25), DataLoader(rows(20), 25))
    assert trainer.callback_metrics["train_f1"] == trainer.callback_metrics["val_log_loss"] == 7


def test_training_that_counts_nothing_logs_nothing():
    model = Scorer()
    model.training_step = lambda *_: model.weight**2
    trainer = trainer_with(callback := MetricsCallback("metrics"), max_epochs=2)
    trainer.fit(model, DataLoader(rows(20), 25), DataLoader(rows(30), 25))
    assert not [name for name in trainer.callback_metrics if name.startswith("train")]
    assert (callback.train_result, model.metrics.count) == (None, 30)


@pytest.mark.parametrize("val_check_interval", [1.0, 1])
def test_training_leaves_out_its_repeated_sample(val_check_interval):
    data, parts = rows(21), []
    for rank in 0, 1:
        callback = MetricsCallback("metrics")
        loader = DataLoader(data, 8, sampler=DistributedSampler(data, 2, rank))
        trainer = trainer_with(callback, max_epochs=2, val_check_interval=val_check_interval)
        trainer.fit(Learner(), loader, DataLoader(rows(5), 8))
        parts.append(callback.train_result)
    assert sum(parts) == binary(*data.tensors)


def by_shop(keys):
    """A module whose rows go to these groups in turn."""
    model = Scorer(
        lambda m, y, p: m.update(y, p, groups=[keys[i % len(keys)] for i in range(len(y))])
    )
    model.metrics = sm.Grouped(sm.BinaryMetrics())
    return model


def test_the_largest_groups_of_each_loader_are_logged():
    custom = {"mean_auc": lambda m: m.mean("roc_auc")}
    callback = MetricsCallback("metrics", metrics=["ks"], custom=custom, max_groups=2)
    loaders = [DataLoader(rows(100, seed=seed), 100) for seed in (0, 1)]
    returned = trainer_with(callback).test(
        by_shop(["DE", "FR", "DE", "US", "US"]), loaders, verbose=False
    )
    for index, (logged, m) in enumerate(zip(returned, callback.results, strict=True)):
        expected = {"ks": m.total().ks(), "mean_auc": m.mean("roc_auc")}
        expected |= {f"ks_by_group/{shop}": m[shop].ks() for shop in ("DE", "US")}
        named = {f"test_{name}/dataloader_idx_{index}": value for name, value in expected.items()}
        assert logged == close(named, 1e-6)


def test_each_class_is_logged_on_request():
    model = Scorer(lambda m, *_: m.update(["cat", "dog", "dog"], y_pred=["cat", "cat", "dog"]))
    model.metrics = sm.MulticlassMetrics(["cat", "dog"])
    trainer = trainer_with(MetricsCallback("metrics", metrics="recall", per_class=True))
    assert trainer.validate(model, DataLoader(rows(1)), verbose=False) == [
        {"val_recall": 0.75, "val_recall_by_class/cat": 1, "val_recall_by_class/dog": 0.5}
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["auc"]}, "no metric 'auc'; choose from .*roc_auc"),
        ({"prog_bar": ["val_f1"]}, "no metric 'val_f1'"),
        ({"metrics": ["fbeta"]}, "needs arguments.*custom="),
        ({"plots": ["det"]}, "choose .*roc"),
    ],
)
def test_a_wrong_name_is_refused_before_the_first_epoch(options, message):
    with pytest.raises(sm.InputError, match=message):
        MetricsCallback("metrics", **options).setup(None, Model(), "fit")


def test_names_are_asked_for_where_torchmetrics_takes_objects_and_flags():
    with pytest.raises(sm.InputError, match="the name of the accumulator"):
        MetricsCallback(sm.BinaryMetrics())
    with pytest.raises(sm.InputError, match="the names to show"):
        MetricsCallback("metrics", prog_bar=True)


@pytest.mark.heavy
def test_tensorboard_and_mlflow_get_plots_and_any_group(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"file:{tmp_path}/mlruns")
    board, mlflow = TensorBoardLogger(tmp_path), MLFlowLogger(save_dir=f"{tmp_path}/mlruns")
    keys = ["../../up", "a/b", "a_b", "a?b", "日本", "中国", "", None, "x" * 300, "."]
    callback = MetricsCallback("metrics", metrics=["count"], plots="all")
    trainer_with(callback, logger=[board, mlflow]).validate(
        by_shop(keys), DataLoader(rows(100), 100)
    )
    plots = {"val_roc", "val_precision_recall", "val_calibration", "val_confusion_matrix"}
    tags = EventAccumulator(board.log_dir).Reload().Tags()
    assert set(tags["images"]) == plots
    assert {each.path for each in mlflow.experiment.list_artifacts(mlflow.run_id)} == plots
    counts = mlflow.experiment.get_run(mlflow.run_id).data.metrics
    assert [n for name, n in counts.items() if "by_group" in name] == [10] * len(keys)
    assert sum("by_group" in name for name in tags["scalars"]) == len(keys)

    model = Scorer(lambda m, y, p: m.update(y, y_pred=y))
    trainer = trainer_with(MetricsCallback("metrics", plots=["roc"]), logger=board)
    with pytest.warns(UserWarning, match="val_roc is not drawn"):
        trainer.validate(model, DataLoader(rows(10), 10))


class Backwards(BatchSampler):
    def __iter__(self):
        return (batch[::-1] for batch in reversed(list(super().__iter__())))


def over_ranks(model, data, ranks, make_loader=None, **options):
    """Each rank's share in turn, in this process."""
    make_loader = make_loader or (lambda sampler: DataLoader(data, 8, sampler=sampler))
    samplers = [DistributedSampler(data, ranks, rank) for rank in range(ranks)]
    return sum(evaluated(model, make_loader(sampler), **options).result for sampler in samplers)


STEPS = {
    "masks": lambda m, y, p: m.update(y, p),
    "flattened": lambda m, y, p: m.update(y.flatten(), p.flatten()),
    "time first": lambda m, y, p: m.update(y.transpose(0, 1), p.transpose(0, 1)),
    "a head at a time": lambda m, y, p: [m.update(y[:, i], p[:, i]) for i in range(y.shape[1])],
    "a sample at a time": lambda m, y, p: [m.update(*pair) for pair in zip(y, p, strict=True)],
    "chunks": lambda m, y, p: [
        m.update(*pair) for pair in zip(y.split(2), p.split(2), strict=True)
    ],
    "lists": lambda m, y, p: m.update(y_score=p.numpy(), y_true=y.tolist()),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("size", "ranks"), [(21, 2), (25, 3), (1, 2)])
def test_repeated_samples_are_not_counted(step, size, ranks):
    data = rows(size, 4, 5)
    assert over_ranks(Scorer(STEPS[step]), data, ranks) == binary(*data.tensors)


def test_repeated_samples_beside_ignored_and_weighted_rows():
    data = rows(21, 5)
    y, scores = data.tensors
    y[scores < 0.3] = -100
    model = Scorer(lambda m, y, p: m.update(y, p, sample_weight=p > 0.5), ignore_label=-100)
    assert over_ranks(model, data, 2) == binary(y, scores, scores > 0.5, ignore_label=-100)


@pytest.mark.parametrize(
    "kind", ["paired", "multiclass", "multilabel", "grouped binary", "window grouped counts"]
)
def test_repeated_samples_of_every_kind(kind):
    given = arguments(kind, 21)
    model = Scorer()
    model.metrics = make(kind)
    model.validation_step = lambda batch, *_: model.metrics.update(**batch)
    data = [{name: column[row] for name, column in given.items()} for row in range(21)]
    merged, expected = over_ranks(model, data, 2), filled(make(kind), **given)
    assert merged.count == 21
    assert merged.compute() == close(expected.compute())


def test_updates_in_the_modules_own_hook_after_each_step():
    model, data = Scorer(lambda *_: None), rows(21)
    model.on_validation_batch_end = lambda _, batch, *indices: model.metrics.update(*batch)
    loader = DataLoader(data, 8, sampler=DistributedSampler(data, 2, 1))
    trainer = trainer_with(MetricsCallback("metrics"))
    trainer.validate(model, [loader, DataLoader(data, 8)], verbose=False)
    counts = [trainer.callback_metrics[f"val_count/dataloader_idx_{i}"] for i in (0, 1)]
    assert counts == [10, 21]


def test_validation_after_training_finds_the_padding_of_its_own_loader():
    model, data = Learner(), rows(21)
    trainer = trainer_with(callback := MetricsCallback("metrics"), max_epochs=1)
    trainer.fit(model, DataLoader(data, 8), DataLoader(data, 8))
    trainer.validate(model, DataLoader(data, 8, sampler=DistributedSampler(data, 2, 1)))
    assert callback.result.count == 10


def test_repeated_single_events_are_not_counted():
    def count(m, y, p):
        for label, score in zip(y.tolist(), p.numpy(), strict=True):
            m.update(label, score)

    assert over_ranks(Scorer(count), rows(21), 2) == binary(*rows(21).tensors)


@pytest.mark.parametrize(
    "batching",
    [
        lambda sampler: {"batch_sampler": Backwards(sampler, 4, False)},
        lambda sampler: {"sampler": BatchSampler(sampler, 4, False), "batch_size": None},
        lambda sampler: {"sampler": sampler, "batch_size": None},
    ],
)
def test_repeated_samples_with_other_batching(batching):
    data = rows(21)
    merged = over_ranks(Scorer(), data, 2, lambda sampler: DataLoader(data, **batching(sampler)))
    assert merged == binary(*data.tensors)


@pytest.mark.parametrize(("limit", "count"), [(1, 16), (0.5, 16), (2, 21)])
def test_a_limit_on_batches_drops_no_real_row(limit, count):
    assert over_ranks(Scorer(), rows(21), 2, limit_val_batches=limit).count == count


def test_rows_that_cannot_be_traced_to_samples_are_all_kept():
    model = Scorer(lambda m, y, p: m.update(y.flatten()[1:], p.flatten()[1:]))
    with pytest.warns(UserWarning, match="counted twice.*ignore_label"):
        assert over_ranks(model, rows(21, 5), 2).count == 22 * 5 - 4


def rank_main(rank, meeting_point):
    dist.init_process_group("gloo", f"file://{meeting_point}", rank=rank, world_size=2)
    data = rows(101)
    if rank == 0:  # A trainer with one device must not wait for the other rank.
        assert evaluated(Scorer(), DataLoader(data, 32), devices=1).result.count == 101
    assert evaluated(Scorer(), DataLoader(data, 32), devices=1).result.count == 101

    os.environ |= {"LOCAL_RANK": str(rank)}
    loaders = [
        DataLoader(data, 32),
        DataLoader(data, 32, sampler=range(0, 101, 2)),
        DataLoader(data, 25),
    ]
    expected = [binary(*data[::step]) for step in (1, 2, 1)]
    assert evaluated(Scorer(), loaders, devices=2, strategy="ddp").results == expected

    trainer = trainer_with(
        callback := MetricsCallback("metrics"), devices=2, strategy="ddp", max_epochs=2
    )
    trainer.fit(Learner(), loaders[0], loaders[2])
    assert callback.train_result == callback.result == expected[0]

    uneven = [itertools.chain(DataLoader(rows(size), 8)) for size in (20 * rank, 30)]
    callback = evaluated(Scorer(), uneven, devices=2, strategy="ddp")
    assert [result.count for result in callback.results] == [20, 60]

    model = Scorer()
    model.configure_model = lambda: None
    replicas = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    assert evaluated(model, loaders[0], devices=2, strategy=replicas).result == expected[0]
    dist.destroy_process_group()


@pytest.mark.heavy
def test_every_row_counts_once_on_two_ranks(tmp_path):
    torch.multiprocessing.spawn(rank_main, (tmp_path / "ranks",), nprocs=2)
