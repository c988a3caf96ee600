"""Keep `torch.compile` out of our methods, at no cost to calls that are not compiled.

`torch.compiler.disable` would need PyTorch at import, and its wrapper takes longer than counting
an event. So this sets Dynamo's own marks on the functions, which PyTorch has had since 2.7.
"""

import os
import sys
from types import FunctionType, ModuleType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

_FRAMES = "torch._C._dynamo.eval_frame"

_seen: set[type] = set()
_unmarked: set[type] = set()  # those that were in use before PyTorch was imported


def is_marking_due() -> bool:
    return _FRAMES in sys.modules and bool(_unmarked)


def keep_untraced(kind: type) -> None:
    """Once PyTorch is loaded, make Dynamo run a class's methods, and all they call, as they are."""
    if kind not in _seen:
        _unmarked.add(kind)
        _seen.add(kind)
    if _unmarked and (frames := sys.modules.get(_FRAMES)):
        for each in tuple(_unmarked):
            if hasattr(frames, "set_code_exec_strategy"):
                _mark(each, frames)
            _unmarked.discard(each)


def _mark(kind: type, frames: ModuleType) -> None:
    skip = frames._FrameAction.SKIP
    strategy = frames._FrameExecStrategy(skip, skip)
    for member in [member for base in kind.__mro__ for member in vars(base).values()]:
        function = member.fget if isinstance(member, property) else member
        # A subclass may use a library's decorator, whose code other functions share.
        if type(function) is FunctionType and function.__code__.co_filename.startswith(_PACKAGE):
            vars(function)["_torchdynamo_disable"] = True  # A caller's graph ends at the call.
            frames.set_code_exec_strategy(function.__code__, strategy)


vars(keep_untraced)["_torchdynamo_disable"] = vars(is_marking_due)["_torchdynamo_disable"] = True
