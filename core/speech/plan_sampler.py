"""Reading a stored plan in a trainer."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from torch import distributed
from torch.utils.data import DistributedSampler, get_worker_info

from ...storage.errors import InputError
from ...storage.speech.audio import make_cut
from ...storage.speech.plan import Epoch, open_plan
from .epochs import epoch_of

Batch = TypeVar("Batch")
# Either {world_size, steps}: so many steps were consumed. Or {world_size, worker, workers}: from
# here on, only this loader worker's share of the steps counts.
Event = Mapping[str, int]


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
        return self._batches(self._epoch().order, self._remaining(self._history)[:, self.rank])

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
        rows, durations = plan.rows[places].tolist(), plan.durations[places].tolist()
        cuts = [
            make_cut(plan.entries.id(row), duration, plan.entries.source(row), self._allow_commands)
            for row, duration in zip(rows, durations, strict=True)
        ]
        info = {"rank": self.rank, "world_size": self.world_size, "worker_id": worker and worker.id}
        for cut in cuts:
            cut.dataloading_info = dict(info)
        return CutSet.from_cuts(cuts)


def remaining_steps(edges: np.ndarray, history: Sequence[Event], world_size: int) -> np.ndarray:
    """Where each batch starts and stops in the epoch's order, as (steps, ranks, 2)."""
    batches = np.column_stack([edges[:-1], edges[1:]])
    for event in history:
        steps = _dealt(batches, event["world_size"])
        taken = (
            slice(event["worker"], None, event["workers"])
            if "worker" in event
            else slice(event["steps"], None)
        )
        batches = steps[taken].reshape(-1, 2)
    return _dealt(batches, world_size)


def _dealt(batches: np.ndarray, ranks: int) -> np.ndarray:
    """Where the ranks do not divide the batches, the largest are halved until they do."""
    for _ in range(-len(batches) % ranks):
        largest = int(np.diff(batches).argmax())
        start, stop = batches[largest]
        if stop - start < 2:
            raise InputError(
                f"The {len(batches):,} utterances left in this epoch cannot give each of {ranks:,} "
                "ranks the same number of batches. Finish it on fewer ranks, or go on to the next."
            )
        batches = np.insert(batches, largest, [start, (start + stop) // 2], axis=0)
        batches[largest + 1, 0] = batches[largest, 1]
    return batches.reshape(-1, ranks, 2)


def running_rank() -> tuple[int, int] | None:
    """The rank and the world size, if torch.distributed or a launcher has set them."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return None
