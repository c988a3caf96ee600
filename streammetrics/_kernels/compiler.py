"""The one place that talks to Numba."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numba
import numpy as np
import numpy.ma  # or Numba would import it at the first call, outside any lock
from llvmlite import ir
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numpy.typing import NDArray

if TYPE_CHECKING:
    from numba.core.base import BaseContext

LOCK = global_compiler_lock

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., object])

# Within a kernel these only choose a width, and what they give serves as any other int.
if TYPE_CHECKING:
    int32 = int64 = int
else:
    int32, int64 = np.int32, np.int64

# No kernel allocates, and without Numba's runtime each array argument costs half as much to pass.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first setting up the compiler, which takes longer than all else."""

    def load_overload(self, signature: object, context: object) -> object:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # A full disk must not stop the counting.
            super().save_overload(signature, compiled)


def _compiled(function: Function, **options: object) -> Function:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # Numba found nowhere to write its cache.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where that is possible."""
    return _compiled(function, nogil=True)


def short_kernel(function: Function) -> Function:
    """A kernel that is over too soon for releasing the GIL to pay."""
    return _compiled(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered, which lets them vectorise."""
    return _compiled(function, nogil=True, fastmath={"reassoc"})


def helper(function: Function) -> Function:
    """A small function that only kernels call."""
    options = {"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


# An intrinsic takes the types of its arguments, and gives a signature and what writes its code.
_Intrinsic = tuple[object, Callable[..., object]]
_Values = Sequence[ir.Value]


def _count_leading_zeros(_: object, integer: types.Integer) -> _Intrinsic:
    def generate(
        context: "BaseContext", builder: ir.IRBuilder, _: object, arguments: _Values
    ) -> object:
        return builder.ctlz(arguments[0], context.get_constant(numba.boolean, False))

    return integer(integer), generate


def _prefetch(_: object, array: types.Array, position: types.Integer) -> _Intrinsic:
    def generate(
        context: "BaseContext", builder: ir.IRBuilder, _: object, arguments: _Values
    ) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # to read, into every cache, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *hints])

    return numba.void(array, position), generate


def _array_at(
    _: object, address: types.Integer, size: types.Integer, like: types.Array
) -> _Intrinsic:
    def generate(
        context: "BaseContext", builder: ir.IRBuilder, _: object, arguments: _Values
    ) -> object:
        view = context.make_array(like)(context, builder)
        data = builder.inttoptr(arguments[0], view.data.type)
        step = context.make_array(like)(context, builder, arguments[2]).itemsize
        context.populate_array(
            view, data=data, shape=[arguments[1]], strides=[step], itemsize=step, meminfo=None
        )
        return view._getvalue()

    return like(numba.intp, numba.intp, like), generate


# Views memory that the caller keeps alive, as `numba.carray` would if kernels had a runtime.
array_at: Callable[[int, int, Array], Array] = intrinsic(_array_at)
# Asks for an element that will soon be read. A position past the end is harmless.
prefetch: Callable[[Array, int | np.uint64], None] = intrinsic(_prefetch)
leading_zeros: Callable[[int], int] = intrinsic(_count_leading_zeros)
