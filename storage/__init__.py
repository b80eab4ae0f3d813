"""Every file format. `open_result` reads a finished job without Prefect or torch."""

from typing import TYPE_CHECKING

from .lazy import lazy_exports

if TYPE_CHECKING:
    from .corpus.result import Chunk, Neighbor, Result, open_result
    from .errors import InputError, NearfieldError

__all__ = ["Chunk", "InputError", "NearfieldError", "Neighbor", "Result", "open_result"]

__getattr__ = lazy_exports(
    __name__,
    {
        "errors": ["InputError", "NearfieldError"],
        "corpus.result": ["Chunk", "Neighbor", "Result", "open_result"],
    },
)
