"""Metrics for the `Trainer` of Hugging Face Transformers. Needs the `huggingface` extra."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from accelerate.state import GradientState

from .._core.accumulator import Accumulator, Metrics
from .._inputs.arrays import ArrayLike, brief
from .._inputs.batch import NanPolicy
from .._inputs.categories import Categories, Label, as_categories
from .._metrics.binary import BinaryMetrics
from .._metrics.binary_options import Thresholds
from .._metrics.class_evaluator import Threshold
from .._metrics.multiclass import MulticlassMetrics
from .._metrics.multilabel import MultilabelMetrics
from ..exceptions import InputError
from ._logged import Choice, Custom

if TYPE_CHECKING:
    from transformers import EvalPrediction

Names = int | Sequence[str] | Mapping[int, str]


class _Options(TypedDict, total=False):
    """The options of any of the three accumulators."""

    threshold: Threshold
    thresholds: Thresholds
    top_k: int | Sequence[int]
    max_bins: int | Literal["auto"] | None
    class_axis: int | None
    pos_label: Label | None
    neg_label: Label | None
    ignore_label: Label | None
    from_logits: bool
    nan_policy: NanPolicy
    soft_labels: bool
    one_vs_one: bool


class ComputeMetrics:
    """The `compute_metrics` of a `Trainer`, for sequences or tokens, batched or not.

    It reads predictions as logits with the classes on the last axis, or as predicted classes if
    they are whole numbers, and leaves out the labels of -100. Without `classes` or `labels`, the
    task is binary, with one logit or two.

    Args:
        classes: The number or the names of the classes, for a task with one class a row. The
            names may be the model's `config.id2label`.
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
        classes: Names | None = None,
        *,
        labels: Names | None = None,
        next_token: bool = False,
        metrics: Metrics = None,
        custom: Custom | None = None,
        per_class: bool = False,
        **options: Unpack[_Options],
    ) -> None:
        chosen: dict[str, Any] = {"from_logits": True, "ignore_label": -100, **options}
        if classes is not None or labels is not None:
            chosen.setdefault("class_axis", -1)
        self._rows: Accumulator
        if classes is not None and labels is not None:
            raise InputError("pass classes for one class a row, or labels for several, not both")
        self._names: dict[object, object] = {}  # of the classes, which the Trainer numbers
        if classes is not None:
            self._rows = MulticlassMetrics(_in_order(classes), **chosen)
            if isinstance(self._rows.classes[0], str):
                self._names = dict(enumerate(self._rows.classes))
        elif labels is not None:
            self._rows = MultilabelMetrics(_in_order(labels), **chosen)
        else:
            self._rows = BinaryMetrics(**chosen)
        self._choice = Choice(metrics, custom, per_class=per_class)
        self._choice.require(self._rows)
        self._next_token, self._is_binary = next_token, classes is None and labels is None
        self._loader: object = None  # what yields the rows that wait in `_rows`
        self.result: Accumulator | None = None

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
            if "float" not in str(output.dtype):
                rows.update(self._named(truth), y_pred=self._named(output))
            elif self._is_binary:
                rows.update(*_as_binary(truth, output))
            else:
                rows.update(self._named(truth), output)
        if not compute_result:
            self._rows, self._loader = rows, loader
            return {}
        self.result = rows
        chosen, _ = self._choice.read(rows)
        return chosen

    def _named(self, numbers: ArrayLike) -> ArrayLike:
        if not self._names:
            return numbers
        codes, found = as_categories(numbers, "labels").named("labels")
        return Categories(codes, [self._names.get(number, number) for number in found])


def _in_order(names: Names) -> int | Sequence[str]:
    if not isinstance(names, Mapping):
        return names
    by_number = {str(number): name for number, name in names.items()}  # JSON has them as text.
    try:
        return [by_number[str(number)] for number in range(len(names))]
    except KeyError:
        raise InputError(
            f"expected names by their numbers from 0, as in config.id2label, not {brief(names)}"
        ) from None


def _as_binary(truth: ArrayLike, logits: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    """Flat rows, so that a batch of sequences of two tokens is not taken for one with channels."""
    if tuple(logits.shape[:-1]) != tuple(truth.shape):
        return truth, logits
    if (width := logits.shape[-1]) > 2:
        raise InputError(f"the model has {width} logits a row; pass classes={width}")
    return truth.reshape(-1), logits.reshape(-1, width)


def _batches(truth: ArrayLike, output: ArrayLike) -> Iterator[tuple[ArrayLike, ArrayLike]]:
    """They come as lists of batches under `eval_do_concat_batches=False`."""
    pairs = zip(truth, output, strict=True) if type(truth) is list else [(truth, output)]
    for labels, found in pairs:
        if isinstance(labels, tuple):
            raise InputError(
                f"the model has {len(labels)} columns of labels; choose one with label_names in "
                "TrainingArguments, and its logits with preprocess_logits_for_metrics"
            )
        # Hidden states, attentions and caches follow the logits.
        yield labels, found[0] if isinstance(found, tuple) else found
