"""Metrics for the `Trainer` of Hugging Face Transformers. Needs the `huggingface` extra."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from accelerate.state import GradientState

from .._core.accumulator import Accumulator, Metrics
from .._inputs.arrays import ArrayLike
from .._metrics.binary import BinaryMetrics
from .._metrics.multiclass import MulticlassMetrics
from .._metrics.multilabel import MultilabelMetrics
from ..exceptions import InputError
from ._logged import Choice, Custom

if TYPE_CHECKING:
    from transformers import EvalPrediction


class ComputeMetrics:
    """The `compute_metrics` of a `Trainer`, for sequences or tokens, batched or not.

    It reads predictions as logits with the classes on the last axis, or as predicted classes if
    they are whole numbers, and leaves out the labels of -100. Without `classes` or `labels`, the
    task is binary, with one logit or two.

    Args:
        classes: The number of classes, for a task with one class a row.
        labels: The number or the names of the labels, for a multilabel task.
        next_token: Whether each position predicts the next one's label, as in a causal language
            model, whose labels the `Trainer` passes unshifted.
        metrics: The names to report, or "all". By default they are the metrics of `compute()` and
            the count of rows.
        custom: Further results by name, each a function of the filled accumulator.
        per_class: Whether to report each class or label too, as `eval_f1_by_class/2`.
        **options: The accumulator's other options, such as `top_k` or `from_logits=False`.

    Attributes:
        result: The accumulator of the last whole evaluation, or None before the first.

    Examples:
        >>> from transformers import EvalPrediction
        >>> logits = np.array([[2.0, 0, 0], [0, 2.0, 0], [0, 2.0, 0]])
        >>> compute_metrics = ComputeMetrics(classes=3, metrics=["accuracy", "count"])
        >>> compute_metrics(EvalPrediction(logits, np.array([0, 2, -100])))
        {'count': 2.0, 'accuracy': 0.5}
    """

    def __init__(
        self,
        classes: int | None = None,
        *,
        labels: int | list[str] | None = None,
        next_token: bool = False,
        metrics: Metrics = None,
        custom: Custom | None = None,
        per_class: bool = False,
        **options: Any,
    ) -> None:
        options = {"from_logits": True, "ignore_label": -100} | options
        if classes is not None or labels is not None:
            options.setdefault("class_axis", -1)
        self._rows: Accumulator[Any]
        if classes is not None and labels is not None:
            raise InputError("pass classes for one class a row, or labels for several, not both")
        if classes is not None:
            self._rows = MulticlassMetrics(classes, **options)
        elif labels is not None:
            self._rows = MultilabelMetrics(labels, **options)
        else:
            self._rows = BinaryMetrics(**options)
        self._choice = Choice(metrics, custom, per_class=per_class)
        self._choice.require(self._rows)
        self._next_token = next_token
        self._loader: object = None  # what yields the rows that wait in `_rows`
        self.result: Accumulator[Any] | None = None

    def __call__(
        self, prediction: "EvalPrediction", compute_result: bool = True
    ) -> dict[str, float]:
        """Count some rows, and give the results if they were the evaluation's last.

        Args:
            prediction: All rows or, with `batch_eval_metrics=True`, a batch from all processes.
            compute_result: Whether these rows are the last.

        Returns:
            The results by name, or an empty dict before the last batch.
        """
        # Nothing announces an evaluation, and an interrupted one must not add to the next.
        state = GradientState()
        loader = state.active_dataloader, len(state.dataloader_references)
        rows = self._rows if loader == self._loader else self._rows.empty()
        self._rows, self._loader = rows.empty(), None
        for truth, output in _batches(prediction.label_ids, prediction.predictions):
            if self._next_token:
                truth, output = truth[:, 1:], output[:, :-1]
            rows.update(truth, **{"y_score" if "float" in str(output.dtype) else "y_pred": output})
        if not compute_result:
            self._rows, self._loader = rows, loader
            return {}
        self.result = rows
        return self._choice.read(rows).chosen


def _batches(truth: ArrayLike, output: ArrayLike) -> Iterator[tuple[ArrayLike, ArrayLike]]:
    """They come as lists of batches under `eval_do_concat_batches=False`."""
    for labels, found in (
        zip(truth, output, strict=True) if type(truth) is list else [(truth, output)]
    ):
        if isinstance(labels, tuple):
            raise InputError(
                f"the model has {len(labels)} columns of labels; choose one with label_names in "
                "TrainingArguments, and its logits with preprocess_logits_for_metrics"
            )
        # Hidden states, attentions and caches follow the logits.
        yield labels, found[0] if isinstance(found, tuple) else found
