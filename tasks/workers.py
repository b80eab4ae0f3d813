"""Where shards run: in this process, or on Dask workers.

Prefect's tasks always stay in the flow's process, and wait there for their workers. prefect-dask
would send the server's password to the cluster, and need every worker to reach the server.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch

from ..core.settings import WorkerSettings
from ..storage.errors import InputError, NearfieldError
from ..storage.folder.pieces import scratch_path
from ..storage.progress import Advance, unwatched
from .progress import advancer, note
from .worker_side import Assignment, run_shard

_SHARDS_PER_WORKER = 4
_NO_WORKER_SECONDS = 90

Outcome = TypeVar("Outcome")


class SharedJob(Protocol):
    @property
    def root(self) -> Path: ...

    @property
    def devices(self) -> tuple[str, ...]: ...

    @property
    def paths_read(self) -> Sequence[Path]: ...


class _Pool:
    def __init__(self, client: Any, assignment: Assignment) -> None:
        self._client, self._assignment = client, assignment
        self.advance: Advance = unwatched
        self.stopped = threading.Event()
        client.subscribe_topic(assignment.token.name, lambda event: self.advance(event[1]))

    @property
    def size(self) -> int:
        return len(self._client.nthreads())

    def run(self, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        from distributed import KilledWorker

        future = self._client.submit(
            partial(run_shard, self._assignment, work, *arguments), pure=False
        )
        ended, staffed = threading.Event(), time.monotonic()
        future.add_done_callback(lambda _: ended.set())
        while not ended.wait(1):
            if self.stopped.is_set():
                raise NearfieldError("Stopped, because the run has ended.")
            staffed = time.monotonic() if self.size else staffed
            if time.monotonic() - staffed > _NO_WORKER_SECONDS:
                raise NearfieldError("All workers are gone. Finished pieces are kept.")
        if future.cancelled():
            raise NearfieldError("The Dask scheduler dropped the work. Finished pieces are kept.")
        try:
            return future.result()
        except KilledWorker as error:
            raise NearfieldError(
                f"One shard killed {error.allowed_failures + 1} workers, as a lack of memory "
                "would. Lower --memory or --workers. Finished pieces are kept."
            ) from error


_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def workers_for(
    job: SharedJob, settings: WorkerSettings, memory: int | None = None
) -> Iterator[None]:
    on_gpu = job.devices[0] != "cpu"
    if on_gpu and settings.workers > 1:
        raise InputError("--workers is for CPUs. Pass --devices cpu, or list several GPUs.")
    devices = job.devices * settings.workers
    if not (settings.scheduler or devices[1:]):
        yield
        return
    from . import dask_clusters

    (token := scratch_path(job.root)).touch()
    if settings.scheduler:
        cluster = dask_clusters.existing_cluster(settings.scheduler)
    else:
        cluster = dask_clusters.local_cluster(devices, torch.get_num_threads())
    with cluster as client:
        if settings.scheduler:
            note(f"Checking the workers of {settings.scheduler}.")
            dask_clusters.check_workers(client, [token, *job.paths_read], on_gpu)
        pool = _Pool(client, Assignment(token, "cuda:0" if on_gpu else "cpu", memory))
        note(f"Shards run on {pool.size} {'GPU' if on_gpu else 'CPU'} workers.")
        previous = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(previous)
            token.unlink(missing_ok=True)


def enough_shards(asked: int) -> int:
    pool = _pool.get()
    return max(asked, _SHARDS_PER_WORKER * pool.size) if pool else asked


def on_worker(work: Callable[..., Outcome], *arguments: object) -> Outcome:
    """`work` is a function of `core` whose last argument advances the progress."""
    pool = _pool.get()
    return pool.run(work, *arguments) if pool else work(*arguments, advancer())


def each(task: Callable[..., Outcome], *shared: object, over: Iterable[object]) -> list[Outcome]:
    """`task(*shared, shard)` for every shard, as many at a time as there are workers."""
    if (pool := _pool.get()) is None:
        return [task(*shared, shard) for shard in over]
    pool.advance = advancer()
    threads = ThreadPoolExecutor(max(pool.size, 1))
    try:
        futures = [threads.submit(copy_context().run, task, *shared, shard) for shard in over]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    except BaseException:
        pool.stopped.set()
        raise
    finally:
        threads.shutdown(cancel_futures=True)


@contextmanager
def in_this_process() -> Iterator[None]:
    previous = _pool.set(None)
    try:
        yield
    finally:
        _pool.reset(previous)
