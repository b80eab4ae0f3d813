"""A map-style dataset and a sampler joined into an iterable dataset."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Self

import torch
from torch.utils.data import IterableDataset, get_worker_info

from ...storage.errors import InputError
from .plan_sampler import Batch, PlanSampler, running_rank


class IterableBatches(IterableDataset[Any]):
    """Yields `dataset[cuts]`, or for a list of indices, the list of their items.

    `sampler` is a `PlanSampler` or any Lhotse sampler. Over a plan, loader workers split the
    batches and give them in the plan's order. Use `DataLoader(..., batch_size=None)`.

    `auto_increment_epoch` moves on after each pass, which persistent workers need, since
    `set_epoch` does not reach them. Without `reset_on_iter`, a new `iter` goes on where an
    unfinished one stopped.
    """

    def __init__(
        self,
        dataset: Any,
        sampler: Any,
        auto_increment_epoch: bool = False,
        reset_on_iter: bool = False,
    ) -> None:
        self.dataset = dataset
        self.sampler = sampler
        self.auto_increment_epoch = auto_increment_epoch
        self.reset_on_iter = reset_on_iter
        self._batches: Iterator[Any] | None = None
        self._rank = running_rank() or (0, 1)
        self._tracked = False
        self._ran_in_workers = torch.zeros(1, dtype=torch.bool).share_memory_()
        if not isinstance(sampler, PlanSampler) and (sampler.rank, sampler.world_size) != (0, 1):
            warnings.warn(
                f"The sampler takes the share of rank {sampler.rank} of {sampler.world_size}. If "
                "its cuts are also split by node, as WebDataset's are, the data is split twice: "
                "give the sampler rank=0 and world_size=1.",
                stacklevel=2,
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_batches": None, "_rank": running_rank() or self._rank}

    @property
    def epoch(self) -> int:
        return self.sampler.epoch

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self._batches = None
        self.sampler.set_epoch(epoch)
        sources = getattr(self.sampler, "cuts", ())
        for cuts in sources if isinstance(sources, tuple) else (sources,):
            if hasattr(data := getattr(cuts, "data", None), "set_epoch"):
                data.set_epoch(epoch)  # pyright: ignore[reportOptionalMemberAccess]

    def __iter__(self) -> Self:
        if get_worker_info():
            self._ran_in_workers[0] = True
        if self._batches is None or self.reset_on_iter:
            self._batches = iter(self.sampler)
        return self

    def __next__(self) -> Any:
        if self._batches is None:
            self._batches = iter(self.sampler)
        try:
            batch: Any = next(self._batches)
        except StopIteration:
            self._batches = None
            if self.auto_increment_epoch:
                self.set_epoch(self.epoch + 1)
            raise
        if isinstance(batch, list):
            return [self.dataset[index] for index in batch]
        if not isinstance(self.sampler, PlanSampler):
            self._stamp(batch)
        return self.dataset[batch]

    def track(self, loader: Iterable[Batch]) -> Iterator[Batch]:
        """As `PlanSampler.track`, for a plain loader over a plan."""
        if not isinstance(self.sampler, PlanSampler):
            raise InputError("Over a Lhotse sampler, only StatefulDataLoader can count batches.")
        self._tracked, self._batches, epoch = True, None, self.epoch
        yield from self.sampler.track(loader)
        if self.auto_increment_epoch:  # in this process too, if workers did the iterating
            self.set_epoch(epoch + 1)

    def state_dict(self) -> dict[str, Any]:
        if self._ran_in_workers and not self._tracked and not get_worker_info():
            raise InputError(
                "This process cannot know how far the loader's workers are. Iterate over "
                "dataset.track(loader), or save the state of torchdata's StatefulDataLoader."
            )
        return self.sampler.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._batches = None
        if not isinstance(self.sampler, PlanSampler):
            self.set_epoch(state["epoch"])  # before Lhotse replays the epoch from its sources
        self.sampler.load_state_dict(dict(state))

    def _stamp(self, batch: Any) -> None:
        """Inside an iterable dataset, Lhotse's samplers are told that they are rank 0 of 1."""
        rank, world_size = running_rank() or self._rank
        for cuts in batch if isinstance(batch, tuple) else (batch,):
            for cut in cuts:
                known = getattr(cut, "dataloading_info", {})
                cut.dataloading_info = known | {"rank": rank, "world_size": world_size}
