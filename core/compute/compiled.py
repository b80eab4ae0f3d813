"""Numba's decorators, as all kernels on a CPU use them."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from numba import cfunc, njit, types
from numba.core import event
from numba.extending import intrinsic

from .compile_notice import tell_of_compiling

_OPTIONS: dict[str, Any] = {"nogil": True, "cache": True, "no_cfunc_wrapper": True}
# Without reference counts, which the threads would fight over. So the kernels cannot allocate.
_BARE: dict[str, Any] = _OPTIONS | {"_nrt": False}
kernel: Callable[[Any], Any] = njit(**_BARE)
# Free to reorder a sum, which lets the compiler use vector instructions.
summing_kernel: Callable[[Any], Any] = njit(**_BARE, fastmath={"reassoc", "contract", "nsz"})
compiled: Callable[[Any], Any] = njit(**_OPTIONS)  # may allocate
inlined: Callable[[Any], Any] = njit(inline="always")
# Takes a signature. Kernels get such a function as an argument, and call it by its address.
callback: Callable[[Any], Any] = partial(cfunc, cache=True, _nrt=False)  # pyright: ignore


class _Compiling(event.Listener):
    def on_start(self, event: event.Event) -> None:
        tell_of_compiling()

    def on_end(self, event: event.Event) -> None: ...


def _start_without_blas() -> None:
    """Numba imports SciPy's, in 0.2 s, only to see whether `np.convolve` could use it."""
    if (name := "scipy.linalg.cython_blas") not in sys.modules:
        modules: dict[str, Any] = sys.modules
        modules[name] = None
        try:
            import_module("numba.np.arraymath")
        finally:
            del modules[name]


_start_without_blas()
event.register("numba:compile", _Compiling())


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


pointer: Any = _pointer  # from an address, for `carray`
