"""Streaming classification metrics in fixed memory, with proven error bounds."""

from ._measures.bounds import Bounds
from ._measures.classes import ClassConfusionMatrix
from ._measures.confusion import ConfusionMatrix
from ._measures.intervals import Interval
from ._measures.paired_test import PairedTest
from ._state.devices import StagedBatchError
from ._state.storage import DamagedStateError
from .accumulator import Accumulator, from_bytes, load
from .binary import BinaryMetrics
from .comparison import Comparison, compare
from .grouped import Grouped
from .label_join import LabelJoin
from .multiclass import MulticlassMetrics
from .multilabel import MultilabelMetrics
from .paired import PairedMetrics
from .plots import (
    plot_calibration,
    plot_confusion_matrix,
    plot_history,
    plot_precision_recall,
    plot_roc,
)
from .reports import report
from .warming import warm_up
from .window import Window

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "BinaryMetrics",
    "Bounds",
    "ClassConfusionMatrix",
    "Comparison",
    "ConfusionMatrix",
    "DamagedStateError",
    "Grouped",
    "Interval",
    "LabelJoin",
    "MulticlassMetrics",
    "MultilabelMetrics",
    "PairedMetrics",
    "PairedTest",
    "StagedBatchError",
    "Window",
    "compare",
    "from_bytes",
    "load",
    "plot_calibration",
    "plot_confusion_matrix",
    "plot_history",
    "plot_precision_recall",
    "plot_roc",
    "report",
    "warm_up",
]
