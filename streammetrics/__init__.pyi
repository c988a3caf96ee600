from ._measures.bounds import Bounds as Bounds
from ._measures.classes import ClassConfusionMatrix as ClassConfusionMatrix
from ._measures.confusion import ConfusionMatrix as ConfusionMatrix
from ._measures.intervals import Interval as Interval
from ._measures.paired_test import PairedTest as PairedTest
from ._state.devices import StagedBatchError as StagedBatchError
from ._state.storage import DamagedStateError as DamagedStateError
from .accumulator import Accumulator as Accumulator
from .binary import BinaryMetrics as BinaryMetrics
from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .grouped import Grouped as Grouped
from .label_join import LabelJoin as LabelJoin
from .multiclass import MulticlassMetrics as MulticlassMetrics
from .multilabel import MultilabelMetrics as MultilabelMetrics
from .paired import PairedMetrics as PairedMetrics
from .plots import plot_calibration as plot_calibration
from .plots import plot_confusion_matrix as plot_confusion_matrix
from .plots import plot_history as plot_history
from .plots import plot_precision_recall as plot_precision_recall
from .plots import plot_roc as plot_roc
from .reports import report as report
from .stateful import from_bytes as from_bytes
from .stateful import load as load
from .warming import warm_up as warm_up
from .window import Window as Window

__version__: str
