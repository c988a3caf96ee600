"""Streaming classification metrics in fixed memory, with proven error bounds."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names are imported on first use. __init__.pyi lists the same ones for type checkers.
_NAMES = {
    "_measures.bounds": ["Bounds"],
    "_measures.classes": ["ClassConfusionMatrix"],
    "_measures.confusion": ["ConfusionMatrix"],
    "_measures.intervals": ["Interval"],
    "_measures.paired_test": ["PairedTest"],
    "_state.devices": ["StagedBatchError"],
    "_state.storage": ["DamagedStateError"],
    "accumulator": ["Accumulator"],
    "binary": ["BinaryMetrics"],
    "comparison": ["Comparison", "compare"],
    "grouped": ["Grouped"],
    "label_join": ["LabelJoin"],
    "multiclass": ["MulticlassMetrics"],
    "multilabel": ["MultilabelMetrics"],
    "paired": ["PairedMetrics"],
    "plots": [
        "plot_calibration",
        "plot_confusion_matrix",
        "plot_history",
        "plot_precision_recall",
        "plot_roc",
    ],
    "reports": ["report"],
    "stateful": ["from_bytes", "load"],
    "warming": ["warm_up"],
    "window": ["Window"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return found


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
