"""Give public names the path that pickles store, which no change of layout may break."""

from inspect import isclass, isfunction
from typing import TypeVar

Named = TypeVar("Named")


def public(named: Named) -> Named:
    """Make a class or function that `__init__.pyi` exports call itself `streammetrics.<name>`.

    A class needs this where it is defined, since an instance may reach a user who never asked for
    the class. A function gets it on first use. Those in public modules stay where they are.
    """
    if (isclass(named) or isfunction(named)) and named.__module__.startswith("streammetrics._"):
        named.__module__ = "streammetrics"
    return named
