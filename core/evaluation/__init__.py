"""Scoring models on MMLU, and finding its questions in a corpus."""

from typing import TYPE_CHECKING

from ...storage.lazy import lazy_exports

if TYPE_CHECKING:
    from .comparison import compare_runs
    from .settings import ContaminationSettings, MmluSettings

__all__ = ["ContaminationSettings", "MmluSettings", "compare_runs"]

__getattr__ = lazy_exports(
    __name__,
    {"comparison": ["compare_runs"], "settings": ["ContaminationSettings", "MmluSettings"]},
)
