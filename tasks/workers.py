"""Which workers a run has: none, processes of this machine, or a Dask cluster's."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from ..core.job.settings import WorkerSettings
from ..core.job.workers import Workers
from ..storage.errors import InputError
from .progress import note

_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


class SharedJob(Protocol):
    @property
    def root(self) -> Path: ...

    @property
    def devices(self) -> tuple[str, ...]: ...

    @property
    def paths_read(self) -> Sequence[Path]: ...


def current_workers() -> Workers | None:
    return _workers.get()


@contextmanager
def workers_for(job: SharedJob, settings: WorkerSettings) -> Iterator[None]:
    on_gpu = job.devices[0] != "cpu"
    if on_gpu and settings.workers > 1:
        raise InputError("--workers is for CPUs. Pass --devices cpu, or list several GPUs.")
    devices = job.devices * settings.workers
    if _workers.get() or not (settings.scheduler or devices[1:]):  # a job in a job shares them
        yield
        return
    if settings.scheduler:
        from .dask_workers import dask_workers

        note(f"Checking the workers of {settings.scheduler}.")
        starting = dask_workers(settings.scheduler, job.root, job.paths_read, on_gpu)
    else:
        from ..core.job.local_workers import local_workers

        starting = local_workers(devices)
    with starting as workers, _using(workers):
        note(f"Shards run on {len(workers.present())} {'GPU' if on_gpu else 'CPU'} workers.")
        yield


def in_this_process() -> AbstractContextManager[None]:
    return _using(None)


@contextmanager
def _using(workers: Workers | None) -> Iterator[None]:
    previous = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(previous)
