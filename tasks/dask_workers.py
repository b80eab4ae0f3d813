"""The workers of an existing Dask cluster, which may come and go, and are checked as they come."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, get_worker

from ..core.job import interrupts
from ..core.job.worker_side import Reply, Shard, own_gpu, run_shard
from ..core.job.workers import LOOK_SECONDS, Workers, check_gpus
from ..storage.errors import InputError, NearfieldError, first_line
from ..storage.folder.pieces import scratch_path
from .dask_memory import count_own_memory

_CONNECT_SECONDS = 15
_FIRST_WORKER_SECONDS = 600  # a batch queue may be slow to start them
_NO_WORKER_SECONDS = 90
_SHARDS_PER_WORKER = 4
# A cluster may grow once the work is cut, and a worker that comes later needs shards too.
_LEAST_SHARDS = 32


@contextmanager
def dask_workers(
    address: str, root: Path, paths_read: Sequence[Path], on_gpu: bool
) -> Iterator[Workers]:
    """Ctrl-C waits while the client starts and stops, or Dask would leave tracebacks."""
    with interrupts.held_back(), ExitStack() as stack:
        client = stack.enter_context(existing_cluster(address))
        (token := scratch_path(root)).touch()
        stack.callback(token.unlink, missing_ok=True)
        with interrupts.let_through():
            _wait_for_a_worker(client)
            yield _Cluster(client, token, paths_read, on_gpu)


@contextmanager
def existing_cluster(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot reach --scheduler {address}: {first_line(error)}.") from error
    with client:
        count_own_memory(client)
        yield client


class _Cluster(Workers):
    """`token` is a file that is there for as long as the run wants the work."""

    def __init__(self, client: Any, token: Path, paths_read: Sequence[Path], on_gpu: bool) -> None:
        allowed = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.allowed_failures)
        super().__init__(allowed)
        self._client, self._token, self._on_gpu = client, token, on_gpu
        self._paths = [token, *paths_read]
        self._fit: set[str] = set()
        self._looking, self._looked = threading.Lock(), -LOOK_SECONDS
        self._empty_since: float | None = None
        client.subscribe_topic(token.name, lambda event: self._advance(event[1]))

    def present(self) -> set[str]:
        with self._looking:
            if time.monotonic() - self._looked > LOOK_SECONDS:
                self._fit = self._checked(set(self._client.nthreads()))
                self._looked = time.monotonic()
            return self._fit

    def shards(self) -> int:
        return max(_SHARDS_PER_WORKER * len(self.present()), _LEAST_SHARDS)

    def _checked(self, listed: set[str]) -> set[str]:
        known, new = listed & self._fit, listed - self._fit
        new = new and check_workers(self._client, self._paths, new)
        if not (new and self._on_gpu):
            return known | new
        cards = self._client.run(own_gpu, workers=list(known | new), on_error="return")
        return known | check_gpus(cards)

    def _go_on(self) -> None:
        super()._go_on()
        now = time.monotonic()
        self._empty_since = since = None if self.present() else self._empty_since or now
        if since and now - since > _NO_WORKER_SECONDS:
            raise NearfieldError("All workers are gone. Finished pieces are kept.")

    def _try(self, worker: str, shard: Shard) -> Reply | None:
        """Left to itself, Dask would give it to a busy or unchecked worker, or wait for ever."""
        work = partial(_run, shard, self._on_gpu, self._token)
        future = self._client.submit(work, pure=False, workers=[worker])
        thread = ThreadPoolExecutor(1)
        try:
            fetched = thread.submit(future.result)
            while not wait([fetched], 1).done:
                self._go_on()
                if worker not in self.present():
                    return None
            if future.cancelled():
                raise NearfieldError(
                    "The Dask scheduler dropped the work. Finished pieces are kept."
                )
            return fetched.result()
        except KilledWorker:
            return None
        finally:
            future.release()  # which also ends the thread's wait
            thread.shutdown(wait=False)


def _run(shard: Shard, on_gpu: bool, token: Path) -> Reply:
    import_module("torch")  # which then holds the count of threads: Dask's variables say one
    worker = get_worker()

    def report(amount: float) -> None:
        """Dask cannot interrupt a task, so this is also where a cancelled run's work stops."""
        if not token.exists():
            raise NearfieldError(f"The run has ended, or this worker cannot see {token}.")
        if amount:
            worker.log_event(token.name, amount)

    return run_shard(shard, on_gpu, worker.state.nthreads, report)


def _own_version() -> str:
    return version("nearfield")


def _wait_for_a_worker(client: Client) -> None:
    try:
        client.wait_for_workers(1, _FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise InputError(f"The --scheduler had no worker for {_FIRST_WORKER_SECONDS} s.") from None


def check_workers(client: Client, paths: Sequence[Path], workers: Iterable[str]) -> set[str]:
    """Returns those that answered, and raises if one is unfit.

    The first checks use only the standard library, since Nearfield may not be there.
    """
    present = set(workers)

    def answers(*call: Any) -> dict[str, Any]:
        found: Any = client.run(*call, workers=list(present), on_error="return")
        present.difference_update(name for name in found if isinstance(found[name], OSError))
        return {name: found[name] for name in present}

    ours = _own_version()
    for worker, theirs in answers(version, "nearfield").items():
        if theirs != ours:
            has = f"Nearfield {theirs}" if isinstance(theirs, str) else "no Nearfield"
            raise InputError(f"The worker {worker} has {has}. Install version {ours} there.")
    for path in paths:
        for worker, seen in answers(os.path.exists, str(path)).items():
            if seen is not True:
                raise InputError(
                    f"The worker {worker} cannot see {path}. Workers need --out, the models and "
                    "the data on a shared file system, under the same paths."
                )
    return present
