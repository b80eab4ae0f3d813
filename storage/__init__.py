"""Every file format. `open_result` reads a finished job without Prefect or torch."""

from typing import TYPE_CHECKING

from .lazy import lazy_exports

if TYPE_CHECKING:
    from .errors import InputError, NearfieldError
    from .result import Chunk, Neighbor, Result, open_result

__all__ = ["Chunk", "InputError", "NearfieldError", "Neighbor", "Result", "open_result"]

__getattr__ = lazy_exports(
    __name__,
    {
        "errors": ["InputError", "NearfieldError"],
        "result": ["Chunk", "Neighbor", "Result", "open_result"],
    },
)
