"""Planning speech batches, and reading a plan in a trainer."""

from typing import TYPE_CHECKING

from ...storage.lazy import lazy_exports

if TYPE_CHECKING:
    from .iterable import IterableBatches
    from .plan_sampler import PlanSampler
    from .semi_sort_sampler import SemiSortBatchSampler, get_semi_sorted_batch_sampler
    from .settings import BatchSettings

__all__ = [
    "BatchSettings",
    "IterableBatches",
    "PlanSampler",
    "SemiSortBatchSampler",
    "get_semi_sorted_batch_sampler",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "iterable": ["IterableBatches"],
        "plan_sampler": ["PlanSampler"],
        "semi_sort_sampler": ["SemiSortBatchSampler", "get_semi_sorted_batch_sampler"],
        "settings": ["BatchSettings"],
    },
)
