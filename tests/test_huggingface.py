"""`ComputeMetrics` within the real Trainer, around tiny models, against scikit-learn."""

import os
from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from support import close, run_examples

import streammetrics as sm

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]  # the Trainer's advice
MODES = {
    "whole": {},
    "batched": {"batch_eval_metrics": True},
    "lists": {"eval_do_concat_batches": False},
}
WORDS = [np.random.default_rng(row).integers(1, 20, 2 + row % 5) for row in range(37)]


def adapter(*arguments, **options):
    from streammetrics.integrations.huggingface import ComputeMetrics

    return ComputeMetrics(*arguments, **options)


def bert(head, width, **options):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=20,
        num_hidden_layers=1,
        num_labels=width,
        initializer_range=1.0,
        **sizes | options,
    )
    return getattr(transformers, f"Bert{head}")(config).eval()


def collate(rows):
    pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    words, labels = ([torch.as_tensor(row[n]) for row in rows] for n in ("input_ids", "labels"))
    labels = pad(labels, padding_value=-100) if labels[0].ndim else torch.stack(labels)
    return {"input_ids": pad(words), "attention_mask": pad(words) > 0, "labels": labels}


def trainer_for(model, labels, metrics, folder, mode="whole", **options):
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        folder, use_cpu=True, report_to="none", per_device_eval_batch_size=4, **MODES[mode]
    )
    rows = [{"input_ids": w, "labels": y} for w, y in zip(WORDS, labels, strict=True)]
    return Trainer(model, arguments, collate, eval_dataset=rows, compute_metrics=metrics, **options)


def logits_of(model):
    """For each sentence alone, with no padding."""
    return [model(torch.tensor(words)[None]).logits[0].detach() for words in WORDS]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("width", [1, 2, 3])
def test_sequences(width, mode, tmp_path):
    model = bert("ForSequenceClassification", width, output_hidden_states=True)
    y, logits = np.arange(37) % max(width, 2), torch.stack(logits_of(model)).double()
    metrics = adapter(3 if width == 3 else None, metrics=["count", "log_loss", "accuracy"])
    logged = trainer_for(model, y * 1.0 if width == 1 else y, metrics, tmp_path, mode).evaluate()
    p = (torch.cat([0 * logits, logits], 1) if width == 1 else logits).softmax(1)
    assert logged["eval_count"] == metrics.result.count == 37
    assert logged["eval_accuracy"] == close(sk.accuracy_score(y, p.argmax(1)))
    assert logged["eval_log_loss"] == close(sk.log_loss(y, p), 1e-4)


def check_tokens(width, mode, folder, **options):
    model, labels = bert("ForTokenClassification", width), [words % width for words in WORDS]
    metrics = adapter(None if width == 2 else width)
    trainer = trainer_for(model, labels, metrics, folder, mode, **options)
    y, said = np.concatenate(labels), torch.cat(logits_of(model)).argmax(1)
    for logged in trainer.evaluate(), trainer.evaluate():
        assert logged["eval_count"] == len(y)
        average = "binary" if width == 2 else "macro"
        assert logged["eval_f1"] == close(sk.f1_score(y, said, average=average))
        assert not [name for name in logged if name.endswith(("max_error", "omitted"))]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("width", [2, 5])
def test_tokens(width, mode, tmp_path):
    check_tokens(width, mode, tmp_path)
    check_tokens(width, mode, tmp_path, preprocess_logits_for_metrics=lambda x, _: x.argmax(-1))


def test_several_labels(tmp_path):
    model = bert("ForSequenceClassification", 3, problem_type="multi_label_classification")
    y = (np.random.default_rng(0).random((37, 3)) < 0.5).astype(np.float32)
    logged = trainer_for(model, y, adapter(labels=3), tmp_path, "batched").evaluate()
    assert logged["eval_roc_auc"] == close(sk.roc_auc_score(y, torch.stack(logits_of(model))))


def test_a_causal_model(tmp_path):
    model, metrics = bert("LMHeadModel", 2, is_decoder=True), adapter(20, next_token=True)
    trainer_for(model, WORDS, metrics, tmp_path, "batched").evaluate()
    y, logits = np.concatenate([w[1:] for w in WORDS]), [row[:-1] for row in logits_of(model)]
    expected = torch.nn.functional.cross_entropy(torch.cat(logits), torch.tensor(y)).item()
    assert metrics.result.log_loss() == close(expected, 1e-4)


def test_an_interrupted_evaluation_leaves_no_rows(tmp_path):
    steps = iter(range(100))

    def interrupt(logits, labels):
        if next(steps) == 3:
            raise KeyboardInterrupt
        return logits

    model, y = bert("ForSequenceClassification", 2), np.arange(37) % 2
    trainer = trainer_for(
        model, y, adapter(), tmp_path, "batched", preprocess_logits_for_metrics=interrupt
    )
    with pytest.raises(KeyboardInterrupt):
        trainer.evaluate()
    assert trainer.evaluate()["eval_count"] == 37


@pytest.mark.parametrize("names", [["O", "B", "I"], {2: "I", 0: "O", 1: "B"}])
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_classes_by_name(names, convert):
    from transformers import EvalPrediction

    y, logits = np.array([[0, 1, 2], [2, 2, -100]]), np.eye(3)[[[0, 1, 2], [2, 0, 0]]]
    for output in logits, logits.argmax(-1):
        logged = adapter(names, per_class=True)(EvalPrediction(convert(output), convert(y)))
        assert [logged[f"recall_by_class/{name}"] for name in "OBI"] == close([1, 1, 2 / 3])
    with pytest.raises(sm.InputError, match="holds 3"):
        adapter(names)(EvalPrediction(logits, y + 1))


def test_two_logits_are_on_the_last_axis_also_for_two_tokens():
    from transformers import EvalPrediction

    logits = np.random.default_rng(0).normal(size=(5, 2, 2))
    assert adapter()(EvalPrediction(logits, logits.argmax(-1)))["accuracy"] == 1
    with pytest.raises(sm.InputError, match="pass classes=3"):
        adapter()(EvalPrediction(np.zeros((5, 3)), np.zeros(5, int)))


def test_a_metric_that_the_options_rule_out_comes_with_a_warning():
    from transformers import EvalPrediction

    rows = EvalPrediction(np.array([-2.0, 3.0]), np.array([0, 1]))
    with pytest.warns(UserWarning, match="accuracy is logged as NaN.*from_logits=True"):
        adapter(from_logits=False)(rows)
    with pytest.warns(UserWarning, match="roc_auc is logged as NaN.*max_bins"):
        adapter(2, metrics=["roc_auc"], max_bins=0)(EvalPrediction(np.eye(2), np.arange(2)))
    with pytest.raises(sm.InputError, match="each must give one number"):
        adapter(custom={"each": lambda m: m.roc_curve()})(rows)


def test_names_keep_their_numbers_when_those_are_text():
    from transformers import EvalPrediction

    names = {str(number): f"tag{number}" for number in range(12)}  # as in config.json
    report = adapter(names, metrics=["recall"], per_class=True)
    assert report(EvalPrediction(np.eye(12)[[2]], np.array([2])))["recall_by_class/tag2"] == 1
    with pytest.raises(sm.InputError, match="id2label"):
        adapter({"dog": 0, "cat": 1})


def test_several_columns_of_labels_are_refused():
    from transformers import EvalPrediction

    with pytest.raises(sm.InputError, match="label_names"):
        adapter(5)(EvalPrediction((np.zeros((2, 5)),) * 2, (np.zeros(2),) * 2))
    run_examples("streammetrics.integrations.huggingface")


def rank_main(rank, folder):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
    os.environ |= {"LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    torch.distributed.init_process_group("gloo", f"file://{folder}/ranks", rank=rank, world_size=2)
    for mode in MODES:
        check_tokens(5, mode, folder)
    from accelerate import PartialState

    assert PartialState().num_processes == 2
    torch.distributed.destroy_process_group()


def test_two_processes_count_no_repeated_row(tmp_path):
    torch.multiprocessing.spawn(rank_main, (tmp_path,), nprocs=2)
