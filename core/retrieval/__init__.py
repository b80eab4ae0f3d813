"""Chunking, embedding and nearest-neighbour search."""

from typing import TYPE_CHECKING

from ...storage.lazy import lazy_exports

if TYPE_CHECKING:
    from .settings import IndexSettings, KnnSettings
    from .summary import Summary

__all__ = ["IndexSettings", "KnnSettings", "Summary"]

__getattr__ = lazy_exports(
    __name__, {"settings": ["IndexSettings", "KnnSettings"], "summary": ["Summary"]}
)
