"""Streaming classification metrics in fixed memory, with proven error bounds."""

import lazy_loader

from ._kernels.threads import FIRST_USE
from ._public import public as _public

__version__ = "0.1.0"

# __init__.pyi lists the public names, and each is imported on first use.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with FIRST_USE:
        globals()[name] = _public(_import(name))
    return globals()[name]
