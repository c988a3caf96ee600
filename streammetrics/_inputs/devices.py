"""Hold batches on a GPU and move them in bulk, so that `update` does not wait for the device."""

import copy
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..exceptions import StagedBatchError
from .arrays import Array, ArrayLike, holds_tensor, is_tensor

if TYPE_CHECKING:
    import torch

MAX_BATCHES, MAX_BYTES = 256, 64 << 20


class Call(NamedTuple):
    """The arguments of one `update`."""

    columns: tuple[ArrayLike, ...]
    keywords: dict[str, ArrayLike]


def is_remote(tensor: "torch.Tensor") -> bool:
    return not tensor.is_cpu


def any_remote(values: Iterable[ArrayLike]) -> bool:
    if torch := sys.modules.get("torch"):
        for value in values:
            if isinstance(value, torch.Tensor) and is_remote(value):
                return True
    return False


def host_views(first: ArrayLike, second: ArrayLike) -> tuple[Array, Array] | None:
    """Two plain host tensors as arrays, in the fewest calls."""
    torch = sys.modules.get("torch")
    if torch is None or not type(first) is type(second) is torch.Tensor:
        return None
    if is_remote(second):
        return None
    if second.dtype is torch.bfloat16:  # which NumPy lacks
        second = second.float()
    try:
        return first.numpy(), (second.detach() if second.requires_grad else second).numpy()
    except (TypeError, RuntimeError):  # the general path converts them
        return None


class Queue(NamedTuple):
    """Copies of batches that nothing has checked yet, since a check would wait for the device.

    It never changes, so the assignment that counts a batch also takes it off the queue.
    """

    calls: tuple[Call, ...] = ()
    nbytes: int = 0
    events: tuple["torch.Event", ...] = ()  # Each marks when a copy is done, on its own stream.
    drained: int = 0
    faults: tuple[tuple[int, Exception], ...] = ()  # These batches were dropped, but not reported.

    @property
    def is_pending(self) -> bool:
        return bool(self.calls or self.faults)

    @property
    def is_full(self) -> bool:
        return len(self.calls) >= MAX_BATCHES or self.nbytes >= MAX_BYTES

    def put(self, call: Call) -> "Queue":
        call = _mapped(_copied, call)
        tensors = _tensors_in(call)
        return self._replace(
            calls=(*self.calls, call),
            nbytes=self.nbytes + sum(tensor.numel() * tensor.element_size() for tensor in tensors),
            events=(*self.events, *_record_events({tensor.device for tensor in tensors})),
        )

    def on_host(self) -> "Queue":
        """The same batches, moved in bulk."""
        for event in self.events:
            event.synchronize()
        try:
            moved = _on_host(_tensors_in(self.calls))
        except Exception:  # Each batch then moves as it is checked, and only a bad one is lost.
            moved = {}
        calls = _mapped(lambda value: moved.get(id(value), value), self.calls)
        return self._replace(calls=calls, nbytes=0, events=())

    def without_first(self, fault: Exception | None = None) -> "Queue":
        number = self.drained + 1
        faults = self.faults if fault is None else (*self.faults, (number, fault))
        return self._replace(calls=self.calls[1:], drained=number, faults=faults)

    def raise_faults(self) -> None:
        if self.faults:
            (number, cause), *others = self.faults
            also = f" (so were batches {[number for number, _ in others]})" if others else ""
            raise StagedBatchError(
                f"staged batch {number}, counting from 1, was dropped{also} and all others "
                f"were counted: {cause}"
            ) from cause


def _mapped(function: Callable[[ArrayLike], ArrayLike], value: ArrayLike) -> ArrayLike:
    """Apply a function to the columns in nested arguments."""
    if isinstance(value, dict):
        return {name: _mapped(function, item) for name, item in value.items()}
    if isinstance(value, list) and holds_tensor(value):
        return [_mapped(function, item) for item in value]
    if isinstance(value, tuple):
        items = [_mapped(function, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return function(value)


def _tensors_in(value: ArrayLike) -> list["torch.Tensor"]:
    columns: list[ArrayLike] = []
    _mapped(columns.append, value)
    return list(filter(is_tensor, columns))


def _copied(value: ArrayLike) -> ArrayLike:
    return value.detach().clone() if is_tensor(value) else copy.deepcopy(value)


def _record_events(devices: Iterable["torch.device"]) -> Iterator["torch.Event"]:
    """An event on the current stream of each device that has streams."""
    for device in devices:
        backend = getattr(sys.modules["torch"], device.type, None)
        if device.type != "cpu" and hasattr(backend, "current_stream"):
            yield backend.current_stream(device).record_event()  # type: ignore[union-attr]


def _on_host(tensors: list["torch.Tensor"]) -> dict[int, "torch.Tensor"]:
    """Host copies by the id of the original, made with one transfer for each device and dtype."""
    alike = defaultdict(list)
    for tensor in tensors:
        alike[tensor.device, tensor.dtype].append(tensor)
    moved = {}
    for group in alike.values():
        joined = sys.modules["torch"].cat([tensor.reshape(-1) for tensor in group]).cpu()
        for tensor, flat in zip(group, joined.split([t.numel() for t in group]), strict=True):
            moved[id(tensor)] = flat.reshape(tensor.shape)
    return moved
