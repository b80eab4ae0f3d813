"""Where shards run: in this process, or on workers, which are Dask's if ports may be opened.

Prefect's tasks always stay in the flow's process, and wait there for their workers. prefect-dask
would send the server's password to the cluster, and need every worker to reach the server.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ..core.compute.working_memory import within_device_memory
from ..core.job import interrupts
from ..core.job.local_workers import OwnProcesses
from ..core.job.settings import WorkerSettings
from ..core.job.worker_side import Assignment, Reply, run_shard
from ..storage.errors import InputError, NearfieldError, warn_once
from ..storage.folder.pieces import scratch_path
from ..storage.progress import Advance, unwatched
from .progress import advancer, note
from .watching import may_open_ports

_SHARDS_PER_WORKER = 4
# A cluster may grow once the work is cut, and a worker that comes later needs shards too.
_LEAST_SHARDS_ON_A_CLUSTER = 32
_NO_WORKER_SECONDS = 90
_LOOK_SECONDS = 0.5
_ALLOWED_FAILURES = 3  # as Dask's default

Outcome = TypeVar("Outcome")


class SharedJob(Protocol):
    @property
    def root(self) -> Path: ...

    @property
    def devices(self) -> tuple[str, ...]: ...

    @property
    def paths_read(self) -> Sequence[Path]: ...


class _Pool:
    """Gives each worker one shard at a time. `check` takes the known workers and the new
    ones, and returns those that are fit.
    """

    def __init__(
        self,
        client: Any,
        assignment: Assignment,
        check: Callable[[set[str], set[str]], set[str]],
        may_grow: bool,
    ) -> None:
        self._client, self._assignment, self._check = client, assignment, check
        self.may_grow = may_grow
        self.advance: Advance = unwatched
        self.stopped = threading.Event()
        self._workers: set[str] = set()
        self._busy: set[str] = set()
        self._lock = threading.RLock()
        self._looked, self._staffed = -_LOOK_SECONDS, time.monotonic()
        self._allowed_failures = _ALLOWED_FAILURES
        if not isinstance(client, OwnProcesses):
            self._allowed_failures = client.run_on_scheduler(
                lambda dask_scheduler: dask_scheduler.allowed_failures
            )
        client.subscribe_topic(assignment.token.name, lambda event: self.advance(event[1]))

    @property
    def size(self) -> int:
        return len(self._present())

    def _present(self) -> set[str]:
        with self._lock:
            if time.monotonic() - self._looked > _LOOK_SECONDS:
                listed = set(self._client.nthreads())
                known, new = listed & self._workers, listed - self._workers
                self._workers = self._check(known, new) if new else known
                self._looked = time.monotonic()
            return self._workers

    def _go_on(self) -> None:
        if self.stopped.is_set():
            raise NearfieldError("Stopped, because the run has ended.")
        if self.size:
            self._staffed = time.monotonic()
        if time.monotonic() - self._staffed > _NO_WORKER_SECONDS:
            raise NearfieldError("All workers are gone. Finished pieces are kept.")

    @contextmanager
    def _free_worker(self) -> Iterator[str]:
        """Dask sees a worker with spare threads as idle, though a shard uses them all."""
        self._staffed = time.monotonic()
        while True:
            self._go_on()
            with self._lock:
                if free := self._present() - self._busy:
                    self._busy.add(worker := min(free))
                    break
            self.stopped.wait(_LOOK_SECONDS)
        try:
            yield worker
        finally:
            with self._lock:
                self._busy.remove(worker)

    def run(self, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        shard, lost = partial(run_shard, self._assignment, work, *arguments), 0
        while (reply := self._try(shard)) is None:
            if (lost := lost + 1) > self._allowed_failures:
                raise NearfieldError(
                    f"One shard killed {lost} workers, as a lack of memory "
                    "would. Lower --memory or --workers. Finished pieces are kept."
                )
        with self._lock:
            for message in reply.warnings:
                warn_once(message)
        if reply.failure:
            raise reply.failure.error()
        return reply.outcome

    def _try(self, shard: Callable[[], Reply]) -> Reply | None:
        """None if its worker is lost. Dask would give it to an unchecked one, or wait for ever."""
        from distributed import KilledWorker

        with self._free_worker() as worker:
            future = self._client.submit(shard, pure=False, workers=[worker])
            thread = ThreadPoolExecutor(1)
            try:
                fetched = thread.submit(future.result)
                while not wait([fetched], 1).done:
                    self._go_on()
                    if worker not in self._present():
                        return None
                if future.cancelled():
                    raise NearfieldError(
                        "The Dask scheduler dropped the work. Finished pieces are kept."
                    )
                return fetched.result()
            except (KilledWorker, BrokenProcessPool):
                return None
            finally:
                future.release()  # which also ends the thread's wait
                thread.shutdown(wait=False)


_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def workers_for(job: SharedJob, settings: WorkerSettings) -> Iterator[None]:
    on_gpu = job.devices[0] != "cpu"
    if on_gpu and settings.workers > 1:
        raise InputError("--workers is for CPUs. Pass --devices cpu, or list several GPUs.")
    devices = job.devices * settings.workers
    if _pool.get() or not (settings.scheduler or devices[1:]):  # a job within a job shares them
        yield
        return
    from . import dask_workers as dask_workers

    (token := scratch_path(job.root)).touch()
    with _client(devices, settings.scheduler) as client:

        def check(known: set[str], new: set[str]) -> set[str]:
            if settings.scheduler:
                new = dask_workers.check_workers(client, [token, *job.paths_read], new)
            if not (on_gpu and new):
                return known | new
            return known | dask_workers.check_gpus(client, known | new)

        if settings.scheduler:
            note(f"Checking the workers of {settings.scheduler}.")
            dask_workers.wait_for_a_worker(client)
        assignment = Assignment(token, "cuda:0" if on_gpu else "cpu")
        pool = _Pool(client, assignment, check, may_grow=bool(settings.scheduler))
        note(f"Shards run on {pool.size} {'GPU' if on_gpu else 'CPU'} workers.")
        previous = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(previous)
            token.unlink(missing_ok=True)


@contextmanager
def _client(devices: Sequence[str], scheduler: str | None) -> Iterator[Any]:
    """Ctrl-C waits while workers start and stop, since Dask leaves tracebacks if that is cut."""
    import torch

    from . import dask_workers as dask_workers

    with interrupts.held_back(), ExitStack() as stack:
        with interrupts.kept_from_children():
            if scheduler:
                cluster = dask_workers.existing_cluster(scheduler)
            elif may_open_ports():
                cluster = dask_workers.local_cluster(devices, torch.get_num_threads())
            else:
                environments = dask_workers.worker_environments(devices, torch.get_num_threads())
                cluster = OwnProcesses(environments)
            client = stack.enter_context(cluster)
        with interrupts.let_through():
            yield client


def enough_shards(asked: int, per_local_worker: int = _SHARDS_PER_WORKER) -> int:
    if (pool := _pool.get()) is None:
        return asked
    if pool.may_grow:
        return max(asked, _SHARDS_PER_WORKER * pool.size, _LEAST_SHARDS_ON_A_CLUSTER)
    return max(asked, per_local_worker * pool.size)


def on_worker(work: Callable[..., Outcome], *arguments: object) -> Outcome:
    """`work` is a function of `core` whose last argument advances the progress."""
    if pool := _pool.get():
        return pool.run(work, *arguments)
    return within_device_memory(partial(work, *arguments), advancer())


def each(task: Callable[..., Outcome], *shared: object, over: Iterable[object]) -> list[Outcome]:
    """`task(*shared, shard)` for every shard, as many at a time as there are workers by then."""
    if (pool := _pool.get()) is None:
        return [task(*shared, shard) for shard in over]
    pool.advance = advancer()
    shards, futures = list(over), []
    running: set[Future[Outcome]] = set()
    threads = ThreadPoolExecutor(max(len(shards), 1))  # it starts only those that it needs
    try:
        while running or len(futures) < len(shards):
            for shard in shards[len(futures) :][: max(max(pool.size, 1) - len(running), 0)]:
                futures.append(threads.submit(copy_context().run, task, *shared, shard))
                running.add(futures[-1])
            done, running = wait(running, _LOOK_SECONDS, FIRST_COMPLETED)
            for future in done:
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
