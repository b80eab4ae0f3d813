"""A drop-in for NeMo's semi-sorted batch sampler, which draws on no global random state."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler

from .shuffling import noisy_order, permutation, stream, uniforms


class SemiSortBatchSampler(DistributedSampler[list[int]]):
    """Yields lists of indices, sorted by duration plus noise (Ge et al., 2021).

    Every rank works out the same order from `seed` and the epoch, and takes every W-th index.
    """

    def __init__(
        self,
        global_rank: int,
        world_size: int,
        durations: Sequence[float] | np.ndarray,
        batch_size: int,
        batch_shuffle: bool = True,
        drop_last: bool = False,
        randomization_factor: float | None = None,
        seed: int = 42,
    ) -> None:
        self.randomization_factor = 0.1 if randomization_factor is None else randomization_factor
        self.durations = np.asarray(durations, np.float64)
        if not 0 <= self.randomization_factor < np.inf:
            raise ValueError(f"randomization_factor must not be negative: {randomization_factor}")
        if batch_size < 1 or not 0 <= global_rank < world_size:
            raise ValueError(f"Bad batch_size {batch_size}, or rank {global_rank} of {world_size}.")
        if len(bad := np.flatnonzero(~np.isfinite(self.durations))):
            raise ValueError(f"Sample {bad[0]} has no duration.")
        self.rank, self.num_replicas, self.epoch, self.seed = global_rank, world_size, 0, seed
        self.micro_batch_size, self.shuffle, self.drop_last = batch_size, batch_shuffle, drop_last
        self._kept = len(self.durations) - drop_last * (len(self.durations) % batch_size)
        self._batches = -(-self._kept // batch_size)

    def __len__(self) -> int:
        return -(-self._batches // self.num_replicas)

    def __iter__(self) -> Iterator[list[int]]:
        if not len(self):
            warnings.warn(
                f"The epoch is empty: {len(self.durations)} samples, batches of "
                f"{self.micro_batch_size}, and drop_last={self.drop_last}.",
                stacklevel=2,
            )
            return iter(())
        own, size = self._order()[self.rank :: self.num_replicas], self.micro_batch_size
        steps = permutation(self._key("steps"), len(self)) if self.shuffle else range(len(self))
        return (own[step * size : (step + 1) * size].tolist() for step in steps)

    def _key(self, purpose: str) -> np.uint64:
        return stream(int(self.seed), int(self.epoch), purpose)

    def _order(self) -> np.ndarray:
        order = noisy_order(self.durations, self.randomization_factor, self._key("order"))
        if self._kept < len(order):
            order = np.delete(order, permutation(self._key("dropped"), len(order))[self._kept :])
        if extra := -self._batches % self.num_replicas * self.micro_batch_size:
            warnings.warn(
                f"{extra} random samples are repeated, so that each of {self.num_replicas} ranks "
                "has as many batches. A plan from `nearfield batches` repeats none.",
                stacklevel=3,
            )
            picks = (uniforms(self._key("extra"), extra) * len(order)).astype(np.int64)
            order = np.concatenate([order, order[picks]])
        return order


def get_semi_sorted_batch_sampler(
    model: Any, dataset: Any, config: Mapping[str, Any]
) -> SemiSortBatchSampler:
    """`model` has `global_rank` and `world_size`.

    `dataset` has `durations`, or is one of NeMo's, with a `manifest_processor`.
    """
    durations = getattr(dataset, "durations", None)
    if durations is None and (manifest := getattr(dataset, "manifest_processor", None)):
        durations = [sample.duration for sample in manifest.collection.data]
    if durations is None:
        raise ValueError(
            f"Semi-sorted batching needs durations, and a {type(dataset).__name__} has neither "
            "`durations` nor a `manifest_processor`."
        )
    return SemiSortBatchSampler(
        model.global_rank,
        model.world_size,
        durations,
        config["batch_size"],
        config.get("shuffle", True),
        config.get("drop_last", False),
        config.get("randomization_factor"),
        config.get("semi_sort_sampler_seed", 42),
    )
