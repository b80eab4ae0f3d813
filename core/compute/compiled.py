"""Numba's decorators, as all kernels on a CPU use them."""

from collections.abc import Callable
from typing import Any

from numba import njit, types
from numba.extending import intrinsic

# Without reference counts, which the threads would fight over. So the kernels cannot allocate.
_OPTIONS: dict[str, Any] = {"nogil": True, "cache": True, "_nrt": False}
kernel: Callable[[Any], Any] = njit(**_OPTIONS)
# Free to reorder a sum, which lets the compiler use vector instructions.
summing_kernel: Callable[[Any], Any] = njit(**_OPTIONS, fastmath={"reassoc", "contract", "nsz"})
compiled: Callable[[Any], Any] = njit(nogil=True, cache=True)  # may allocate
inlined: Callable[[Any], Any] = njit(inline="always")


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


pointer: Any = _pointer  # from an address, for `carray`
