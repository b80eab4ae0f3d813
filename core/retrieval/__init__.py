"""Chunking, embedding and nearest-neighbour search."""

from typing import TYPE_CHECKING

from ...storage.lazy import lazy_exports

if TYPE_CHECKING:
    from .settings import IndexSettings, KnnSettings, NeighborsSettings
    from .summary import Summary
    from .use.training_data import RetrievalDataset

__all__ = ["IndexSettings", "KnnSettings", "NeighborsSettings", "RetrievalDataset", "Summary"]

__getattr__ = lazy_exports(
    __name__,
    {
        "settings": ["IndexSettings", "KnnSettings", "NeighborsSettings"],
        "summary": ["Summary"],
        "use.training_data": ["RetrievalDataset"],
    },
)
