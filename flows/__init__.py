"""The Prefect flows, and the server that they run on."""

from typing import TYPE_CHECKING

from ..core.jobs import JOBS
from ..storage.lazy import lazy_exports

if TYPE_CHECKING:  # for editors alone
    from .checkpoints import import_checkpoint as import_checkpoint
    from .evaluation import contamination as contamination
    from .evaluation import mmlu as mmlu
    from .refreshing import refresh as refresh
    from .retrieval import index as index
    from .retrieval import knn as knn
    from .retrieval import neighbors as neighbors
    from .server.connection import prefect_server as prefect_server
    from .speech import batches as batches

_EXPORTS = {"server.connection": ["prefect_server"]}
for _job in JOBS.values():
    _EXPORTS.setdefault(_job.module, []).append(_job.function)

__all__ = sorted(name for names in _EXPORTS.values() for name in names)  # pyright: ignore
__getattr__ = lazy_exports(__name__, _EXPORTS)
