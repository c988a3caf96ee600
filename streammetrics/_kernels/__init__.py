"""Numba kernels. They are imported on first use, so `import streammetrics` never loads Numba."""

from importlib import import_module
from typing import TYPE_CHECKING

from .threads import FIRST_USE

if TYPE_CHECKING:
    from .exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_"):  # tools look for such names in every module
            raise AttributeError(name)
        with FIRST_USE:
            globals()[name] = getattr(import_module(".exports", __name__), name)
        return globals()[name]
