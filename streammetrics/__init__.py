"""Streaming classification metrics in fixed memory, with proven error bounds."""

from ._measures.bounds import Bounds
from ._measures.confusion import ConfusionMatrix
from ._state.storage import DamagedStateError
from .accumulator import Accumulator, from_bytes, load
from .binary import BinaryMetrics
from .comparison import Comparison, compare

__version__ = "0.1.0"
