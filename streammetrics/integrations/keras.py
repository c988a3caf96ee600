"""Any metric as a Keras 3 metric, on the PyTorch and JAX back ends. Needs the `keras` extra."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from .._core.accumulator import Accumulator
from .._core.stateful import from_bytes
from .._inputs.arrays import Array, ArrayLike, as_array
from .._metrics.multiclass import MulticlassMetrics
from ..exceptions import InputError
from ._logged import OneMetric


@keras.saving.register_keras_serializable("streammetrics")
class Metric(keras.metrics.Metric):  # type: ignore[misc]
    """A metric for `model.compile(metrics=[...])`, which `fit` and `evaluate` then log.

    Rows are counted on the host, also from within a compiled step. Classes may be numbers or
    one-hot, masked positions are left out, and `EarlyStopping` knows the metric's direction.

    Args:
        template: An accumulator with the options for the model's output. It does not change.
        metric: The name of the metric.
        name: What to call it in the logs; by default the metric's name.
        **arguments: The metric's arguments, such as `threshold` or `average`.

    Attributes:
        accumulator: This process's rows of the epoch or evaluation that ran last.

    Examples:
        >>> auc = Metric(sm.BinaryMetrics(), "roc_auc")
        >>> float(auc([0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4]))
        0.75
    """

    def __init__(
        self,
        template: Accumulator,
        metric: str,
        *,
        name: str | None = None,
        **arguments: object,
    ) -> None:
        if (backend := keras.config.backend()) not in ("torch", "jax"):
            raise InputError(f'set KERAS_BACKEND to "torch" or "jax"; "{backend}" cannot run this')
        super().__init__(dtype="float32", name=name or metric)
        self._read = OneMetric(template, metric, arguments)
        self._config = {"metric": metric, **arguments}
        self.accumulator = template.empty()
        self._fault: ValueError | None = None  # from within a step on JAX, for `result` to raise
        self._class_axis = None  # where labels may be one-hot, as Keras's often are
        if isinstance(leaf := template.layers()[-1], MulticlassMetrics):
            self._class_axis = -1 if leaf.options.class_axis is None else leaf.options.class_axis
        if self._read.direction:
            self._direction = "up" if self._read.direction > 0 else "down"
        # Keras resets, orders and sums over processes only what is in variables. So one says
        # whether the host's rows still count, and its sum is the number of processes.
        self._is_filled = self.add_variable((), "zeros", name="is_filled")
        self._value = self.add_variable((), "zeros", name="value")

    def update_state(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        """Count a batch."""
        columns = y_true, y_pred, sample_weight
        given: list[ArrayLike] = [c if c is None else ops.convert_to_tensor(c) for c in columns]
        is_filled = self._is_filled.value
        if keras.config.backend() == "jax":
            value = self._count_from_jax(is_filled, *given, _MaskOf()(given[1]))
        else:
            import torch

            if given[1].is_meta:  # Keras is only working out shapes.
                return
            mask = getattr(y_pred, "_keras_mask", None)
            count = torch.compiler.disable(self._count)  # type: ignore[no-untyped-call]
            value = count(is_filled, *given, mask)
        self._value.assign(value)
        self._is_filled.assign(1.0)

    def result(self) -> ArrayLike:
        """The metric over the rows since the last reset, or NaN without any."""
        value = ops.divide(self._value, self._is_filled)
        # Only a value that JAX is not tracing has this, and its step has ended when it returns.
        if keras.config.backend() == "jax" and hasattr(value, "block_until_ready"):
            value.block_until_ready()
            if self._fault and self._is_filled.value:
                raise self._fault
        return value

    def get_config(self) -> dict[str, object]:
        """What a saved model keeps of this metric: its options, and no rows."""
        template = self.accumulator.empty().to_bytes().hex()
        return {**self._config, "name": self.name, "template": template}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Rebuild the metric of a saved model."""
        return cls(**config | {"template": from_bytes(bytes.fromhex(config["template"]))})

    def _count_from_jax(self, *arguments: ArrayLike) -> ArrayLike:
        from jax import ShapeDtypeStruct
        from jax.experimental import io_callback

        thread = _own_thread()

        def count(_last_value: ArrayLike, *arguments: ArrayLike) -> np.float32:
            try:
                value = thread.submit(self._count, *arguments).result()
            except ValueError as fault:  # A step that fails takes the model's weights with it.
                self._fault = self._fault or fault
            return np.float32("nan") if self._fault else value

        # Each call takes the last one's value only so that it runs after it.
        return io_callback(count, ShapeDtypeStruct((), np.float32), self._value.value, *arguments)

    def _count(
        self,
        is_filled: ArrayLike,
        y_true: ArrayLike,
        y_score: ArrayLike,
        weights: ArrayLike | None,
        mask: ArrayLike | None,
    ) -> np.float32:
        rows = self.accumulator
        if not is_filled:
            rows.reset()
            self._fault = None
        if self._class_axis is not None and y_true.ndim > 1 and y_true.shape == y_score.shape:
            one_hot = as_array(y_true, "y_true")
            y_true = one_hot.argmax(self._class_axis)
            weights = _masked(weights, one_hot.max(self._class_axis) > 0)
        if mask is not None:
            weights = _masked(weights, as_array(mask, "the mask"))
        rows.update(y_true, y_score, sample_weight=weights)
        if keras.config.backend() == "torch":
            from .torch import sync

            rows = sync(rows)
        return np.float32(self._read(rows))


@cache
def _own_thread() -> ThreadPoolExecutor:
    """XLA's threads, and any that they start, take the tiniest floats for 0. Our checks do not."""
    executor = ThreadPoolExecutor(1, "streammetrics")
    executor.submit(int).result()  # This starts it.
    return executor


class _MaskOf(keras.layers.Layer):  # type: ignore[misc]
    """An array that JAX traces cannot carry its mask, and Keras tells that only to a layer."""

    def call(self, values: ArrayLike, mask: ArrayLike | None = None) -> ArrayLike | None:
        return mask

    def compute_mask(self, values: ArrayLike, previous_mask: ArrayLike | None) -> None:
        return None


def _masked(weights: ArrayLike | None, is_kept: Array) -> ArrayLike | None:
    if is_kept.all():
        return weights
    # Transposed, a weight for each sequence spreads over its steps.
    return is_kept if weights is None else (is_kept.T * as_array(weights, "sample_weight").T).T
