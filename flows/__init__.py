"""The Prefect flows, and the server that they run on."""

from typing import TYPE_CHECKING

from lazy_loader import attach

from ..core.job.kinds import JOBS

if TYPE_CHECKING:  # for editors alone
    from .checkpoints import import_checkpoint as import_checkpoint
    from .curation import decontaminate as decontaminate
    from .curation import dedup as dedup
    from .curation import order as order
    from .evaluation import contamination as contamination
    from .evaluation import mmlu as mmlu
    from .mining import negatives as negatives
    from .refreshing import refresh as refresh
    from .retrieval import index as index
    from .retrieval import knn as knn
    from .retrieval import neighbors as neighbors
    from .server.connection import no_server as no_server
    from .server.connection import prefect_server as prefect_server
    from .speech import batches as batches

_EXPORTS = {"server.connection": ["no_server", "prefect_server"]}
for _job in JOBS.values():
    _EXPORTS.setdefault(_job.module, []).append(_job.function)

__getattr__, __dir__, __all__ = attach(__name__, submod_attrs=_EXPORTS)
