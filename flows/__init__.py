"""The Prefect flows, and the server that they run on."""

from typing import TYPE_CHECKING

from ..storage.lazy import lazy_exports

if TYPE_CHECKING:
    from .checkpoints import import_checkpoint
    from .evaluation import contamination, mmlu
    from .refreshing import refresh
    from .retrieval import index, knn, neighbors
    from .server.connection import prefect_server
    from .speech import batches

__all__ = [
    "batches",
    "contamination",
    "import_checkpoint",
    "index",
    "knn",
    "mmlu",
    "neighbors",
    "prefect_server",
    "refresh",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "checkpoints": ["import_checkpoint"],
        "server.connection": ["prefect_server"],
        "evaluation": ["contamination", "mmlu"],
        "refreshing": ["refresh"],
        "retrieval": ["index", "knn", "neighbors"],
        "speech": ["batches"],
    },
)
