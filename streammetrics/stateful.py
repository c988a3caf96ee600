"""The functions that pickles call. Stored pickles name this module, so it never moves."""

import streammetrics

from ._core.stateful import from_bytes, from_pickle

__all__ = ["from_bytes", "from_pickle"]


def __getattr__(name: str) -> object:
    # Pickles of 0.1.0 look for `load` here. No other pickle should pay for importing it.
    if name == "load":
        return streammetrics.load
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
