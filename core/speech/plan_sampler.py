"""Reading a stored plan in a trainer."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from torch import distributed
from torch.utils.data import DistributedSampler, get_worker_info

from ...storage.errors import InputError, warn_once
from ...storage.speech.cuts import make_cut
from ...storage.speech.plan import Epoch, open_plan
from .dealing import Event, remaining_steps
from .epochs import epoch_of

Batch = TypeVar("Batch")


class PlanSampler(DistributedSampler[Any]):
    """Yields this rank's batches: lists of places in the manifest, or with `cuts`, `CutSet`s.

    The rank and the world size default to those of the running job, which need not be the plan's.
    Inside a loader's worker it yields only that worker's share. Shell commands in the manifest run
    only with `allow_commands`. Being a `DistributedSampler` keeps Lightning from sharding it again.
    """

    def __init__(
        self,
        plan: str | os.PathLike[str],
        rank: int | None = None,
        world_size: int | None = None,
        *,
        cuts: bool = False,
        allow_commands: bool = False,
    ) -> None:
        if (rank is None) != (world_size is None) or not 0 <= (rank or 0) < (
            1 if world_size is None else world_size
        ):
            raise InputError(
                f"Rank {rank} of {world_size}: give both, with the rank the lower, or neither."
            )
        self._plan = open_plan(plan)
        self._as_cuts = cuts
        self._allow_commands = allow_commands
        self._follows_job = rank is None
        self.rank, self.num_replicas, self.epoch = rank or 0, world_size or 1, 0
        self._loaded: tuple[int, Epoch] | None = None
        self._history: list[Event] = []  # up to where this pass began
        self._restored = False
        self._yielded = 0
        self._consumed: int | None = None  # counted by `track`
        self._find_rank()

    def __getstate__(self) -> dict[str, Any]:
        self._find_rank()  # a spawned worker has no process group to ask
        return vars(self) | {"_loaded": None}

    @property
    def world_size(self) -> int:
        return self.num_replicas

    @property
    def sampler(self) -> "PlanSampler":
        """Where Lightning looks for `set_epoch` when this is a loader's `batch_sampler`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """A restored position is kept, if it is in this epoch."""
        if epoch != self.epoch:
            self.epoch, self._restored = epoch, False
            self._rewind()

    def __len__(self) -> int:
        """The steps of this epoch, those before a resume included."""
        self._find_rank()
        history = [] if any("worker" in event for event in self._history) else self._history
        return sum(event["steps"] for event in history) + len(self._remaining(history))

    def __iter__(self) -> Iterator[Any]:
        self._find_rank()
        if not self._restored:
            self._rewind()
        self._take_worker_share()
        steps = self._remaining(self._history)
        if filled := int(steps[..., 2].sum()):
            warn_once(
                f"The utterances left in epoch {self.epoch} do not divide among {self.world_size} "
                f"ranks, so its last step repeats {filled}."
            )
        return self._batches(self._epoch().order, steps[:, self.rank, :2])

    def track(self, loader: Iterable[Batch]) -> Iterator[Batch]:
        """Iterate a loader that prefetches, so that `state_dict` counts only what it gave out.

        torchdata's `StatefulDataLoader` needs none of this.
        """
        if not self._restored:
            self._rewind()
        batches = iter(loader)
        self._consumed = 0
        for batch in batches:
            self._restored, self._consumed = False, (self._consumed or 0) + 1
            yield batch
        self._restored = False

    def state_dict(self) -> dict[str, Any]:
        """The same on every rank, so one rank's serves all."""
        history = [dict(event) for event in self._history]
        steps = self._yielded if self._consumed is None else self._consumed
        if (
            steps
            and history
            and history[-1].keys() == {"world_size", "steps"}
            and history[-1]["world_size"] == self.world_size
        ):
            history[-1]["steps"] += steps
        elif steps:
            history.append({"world_size": self.world_size, "steps": steps})
        return {"plan": self._plan.record.id, "epoch": self.epoch, "history": history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["plan"] != self._plan.record.id:
            raise InputError(
                f"The state is of plan {state['plan']}, and {self._plan.path} holds plan "
                f"{self._plan.record.id}. Its utterances or settings have changed."
            )
        # StatefulDataLoader restores late, after the trainer may have set the next epoch.
        edges = epoch_of(self._plan, state["epoch"]).edges if self.epoch > state["epoch"] else None
        if edges is None or len(remaining_steps(edges, state["history"], 1)):
            self._rewind()
            self.epoch, self._history, self._restored = state["epoch"], list(state["history"]), True

    def _rewind(self) -> None:
        self._history, self._yielded, self._consumed = [], 0, None

    def _find_rank(self) -> None:
        if self._follows_job and (running := running_rank()):
            self.rank, self.num_replicas = running

    def _take_worker_share(self) -> None:
        worker = get_worker_info()
        own = (worker.id, worker.num_workers) if worker else (0, 1)
        saved = [
            (event["worker"], event["workers"]) for event in self._history if "worker" in event
        ]
        if saved and saved != [own]:
            raise InputError(
                f"This state was saved in a loader with {saved[0][1]} workers. Use as many."
            )
        if worker:
            self._consumed = None  # the count of the process that this one is a copy of
        if not saved and own[1] > 1:
            share = {"world_size": self.world_size, "worker": own[0], "workers": own[1]}
            self._history = [*self._history, share]

    def _epoch(self) -> Epoch:
        if self._loaded is None or self._loaded[0] != self.epoch:
            self._loaded = self.epoch, epoch_of(self._plan, self.epoch)
        return self._loaded[1]

    def _remaining(self, history: list[Event]) -> np.ndarray:
        return remaining_steps(self._epoch().edges, history, self.world_size)

    def _batches(self, order: np.ndarray, batches: np.ndarray) -> Iterator[Any]:
        self._restored = False  # only now: loaders may call `iter` twice before they start
        for start, stop in batches:
            places = order[start:stop]
            batch = self._cut_set(places) if self._as_cuts else self._plan.rows[places].tolist()
            self._yielded += 1
            yield batch

    def _cut_set(self, places: np.ndarray) -> Any:
        from lhotse import CutSet

        plan, worker = self._plan, get_worker_info()
        info = {"rank": self.rank, "world_size": self.world_size, "worker_id": worker and worker.id}
        rows, durations = plan.rows[places].tolist(), plan.durations[places].tolist()
        cuts, uses = [], Counter()
        for place, row, duration in zip(places.tolist(), rows, durations, strict=True):
            # Two passes of a source can meet in a batch, and Lhotse wants its ids distinct.
            name = plan.id(place) + (f"_dup{uses[place]}" if uses[place] else "")
            uses[place] += 1
            cuts.append(make_cut(name, duration, plan.entries.source(row), self._allow_commands))
            cuts[-1].dataloading_info = dict(info)
        for cut, number in (
            zip(cuts, plan.source_numbers(places), strict=True) if plan.sources else ()
        ):
            source = plan.sources[number]
            for name, value in (source["tags"] | {"mix_source": source["name"]}).items():
                setattr(cut, name, value)
        return CutSet.from_cuts(cuts)


def running_rank() -> tuple[int, int] | None:
    """The rank and the world size, if torch.distributed or a launcher has set them."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return None
