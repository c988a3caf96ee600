"""Turn whatever users pass into NumPy arrays. No optional library is imported here."""

import numbers
import struct
import sys
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..exceptions import Argument, InputError, Row

Array = NDArray[Any]
Shape = tuple[int, ...]
ArrayLike: TypeAlias = Any
"""A list, or an array, tensor or column of any library."""

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

_ARROW_NUMBERS = frozenset(f"{kind}Array" for kind in ("Double", "Float", "Int64", "Int32", "Int8"))
_ARROW_LISTS = ("ListType", "LargeListType", "FixedSizeListType")
_ARROW_TENSORS = ("FixedShapeTensorType", "ArrowTensorType", "ArrowTensorTypeV2")  # two are Ray's


class _OnHost:
    """Asks an array for its values on the host, which `np.from_dlpack` cannot before NumPy 2.1."""

    def __init__(self, array: ArrayLike) -> None:
        self._array = array

    def __dlpack__(self, **options: object) -> ArrayLike:
        return self._array.__dlpack__(**options | {"dl_device": (1, 0)})


def is_tensor(values: object) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def library_of(values: object) -> str:
    return type(values).__module__.partition(".")[0]


def is_arrow_numbers(values: ArrayLike) -> bool:
    """Whether this is an Arrow array that NumPy can view as it is."""
    return type(values).__name__ in _ARROW_NUMBERS and not values.null_count


def packed_floats(values: list[float]) -> Array:
    """A list of numbers as float64, twice as fast as NumPy reads it."""
    array = np.empty(len(values))
    struct.pack_into(f"{len(values)}d", array.data, 0, *values)
    return array


def is_missing(value: object) -> bool:
    """None, NaN, NaT and pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def as_array(values: ArrayLike, name: str) -> Array:
    """A NumPy view of the values where one is possible, else a copy."""
    if type(values) is np.ndarray:
        return values
    if is_tensor(values):
        if values.is_floating_point() and values.element_size() < 4:
            values = values.detach().float()  # NumPy has no bfloat16.
        return np.asarray(values.numpy(force=True))
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        missing = np.nan if values.dtype.kind == "f" else None
        return np.where(values.mask, missing, values.data)  # type: ignore[arg-type]
    if (library := library_of(values)) in ("pandas", "polars", "pyarrow"):
        if library == "pyarrow" and (matrix := _arrow_matrix(values)) is not None:
            return matrix
        is_direct = library != "pyarrow" and hasattr(values, "to_numpy")
        array = np.asarray(values.to_numpy() if is_direct else values)
        return _unnested(array, name) if array.dtype == object and array.ndim == 1 else array
    if hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray):
        # DLPack has no way to hand NumPy bfloat16 or an array on several devices, but JAX has.
        with suppress(BufferError, RuntimeError, TypeError, ValueError):
            return np.from_dlpack(_OnHost(values))
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        # NumPy cannot read a tensor in a list if it has a gradient, a GPU or a narrow type.
        if isinstance(values, list | tuple) and holds_tensor(values):
            return as_array([as_array(item, name) for item in values], name)
        raise InputError(
            Argument(name), f" is not a rectangular array of values: {error}"
        ) from None
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)  # Otherwise NumPy would spell 1 and NaN as text.
    return array


def holds_tensor(values: object) -> bool:
    return any(map(holds_tensor, values)) if isinstance(values, list | tuple) else is_tensor(values)


def _arrow_matrix(column: ArrayLike) -> Array | None:
    """An Arrow column of tensors or equally long lists, without an object for each row."""
    kind = type(getattr(column, "type", None)).__name__
    if not (kind in _ARROW_LISTS or kind in _ARROW_TENSORS) or not len(column) or column.null_count:
        return None
    if kind in _ARROW_TENSORS:
        return np.concatenate([c.to_numpy_ndarray() for c in getattr(column, "chunks", [column])])
    import pyarrow.compute as pc

    widths, cells = np.asarray(pc.list_value_length(column)), np.asarray(pc.list_flatten(column))
    is_matrix = cells.dtype.kind == "f" and (widths == widths[0]).all()
    return cells.reshape(len(column), widths[0]) if is_matrix else None


def _unnested(column: Array, name: str) -> Array:
    """A matrix, if each cell of a data frame's column is a list. A null list is a row of NaN."""
    first = next((cell for cell in column if not _is_null(cell)), None)
    if not isinstance(first, list | np.ndarray):
        return column
    gap = np.full(len(first), np.nan, np.float32)
    return as_array([gap if _is_null(cell) else cell for cell in column], name)


def as_floats(values: ArrayLike, name: str) -> Array:
    """Float32 for floats of that width or less, float64 for other numbers, NaN where missing."""
    if type(values) is list and values and type(values[0]) is float:
        try:
            return packed_floats(values)
        except struct.error:  # not all are numbers
            pass
    array = as_array(values, name)
    dtype = array.dtype
    if dtype is FLOAT64 or dtype is FLOAT32:
        return array
    if (kind := dtype.kind) in "biu":
        return array.astype(FLOAT64)
    if kind == "f" or "float" in dtype.name:
        return array.astype(FLOAT32 if dtype.itemsize <= 4 else FLOAT64)
    if dtype.kind in "mM" and array.size:
        raise InputError(Argument(name), f" must hold numbers, not {dtype}")
    floats = list(map(_as_float, array.ravel().tolist()))
    if None in floats:
        index = floats.index(None)
        value = array.item(index)
        position = np.unravel_index(index, row_shape(array.shape) or (1,))
        hint = ("; are ", Argument("y_true"), " and ", Argument(name), " swapped?")
        raise InputError(
            Argument(name),
            f" must hold numbers, but it holds {brief(value)}",
            Row(tuple(map(int, position))),
            ", which is too large for float64" if isinstance(value, numbers.Rational) else "",
            *(hint if isinstance(value, str) and "score" in name else ()),
        )
    return np.array(floats, dtype=FLOAT64).reshape(array.shape)


def _as_float(value: object) -> float | None:
    """None for anything that is neither a number nor missing."""
    if isinstance(value, numbers.Number | np.bool_) and not isinstance(value, complex):
        try:
            return float(value)  # type: ignore[arg-type]
        except OverflowError:
            return None
    return np.nan if _is_null(value) else None


def _is_null(cell: object) -> bool:
    return not hasattr(cell, "__len__") and is_missing(cell)


def row_shape(shape: Shape) -> Shape:
    """A shape without trailing axes of size 1, which do not tell rows apart."""
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    return shape


def brief(value: object) -> str:
    """A value's repr, cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
