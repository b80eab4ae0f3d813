"""Starting Dask workers on this machine, or checking those of an existing cluster."""

import asyncio
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, Nanny, Scheduler, Security, SpecCluster, Status

from ..core.job.local_workers import inherited
from ..core.job.worker_side import own_gpu
from ..storage.errors import InputError, first_line
from .dask_memory import count_own_memory

_CONNECT_SECONDS = 15
WORKER_WAIT_SECONDS = 600  # a batch queue may be slow to start them
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
_QUIET: Any = logging.CRITICAL
_SPAWNING = {
    "distributed.nanny.pre-spawn-environ": {},  # or Dask leaves its thread counts in this process
    "distributed.worker.multiprocessing-method": "spawn",
}
_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def worker_environments(devices: Sequence[str], cores: int) -> list[dict[str, str]]:
    """`cuda:1` is the second of the GPUs that this process may see, not the machine's."""
    threads = dict.fromkeys(_THREAD_VARIABLES, str(max(cores // len(devices), 1)))
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]

    def gpu(device: str) -> str:
        number = device.partition(":")[2]
        return visible[int(number)] if number and any(visible) else number

    return [threads | {"CUDA_VISIBLE_DEVICES": gpu(device)} for device in devices]


class _Nanny(Nanny):
    """Dask sets `env` only after the worker has imported the user's script, which may start CUDA.

    So the worker inherits it, as `spawning` lets one nanny at a time put it into this process.
    """

    def __init__(self, *arguments: Any, spawning: asyncio.Lock, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._spawning, self._inherited = spawning, options["env"]

    async def instantiate(self) -> Status:
        async with self._spawning:
            with inherited(self._inherited):
                starting = asyncio.ensure_future(super().instantiate())
                while not (self.pid or starting.done()):  # the imports then go on side by side
                    await asyncio.wait([starting], timeout=0.01)
        return await starting


@contextmanager
def local_cluster(devices: Sequence[str], cores: int) -> Iterator[Client]:
    """With throwaway TLS keys, or any user of this machine could run code in it."""
    security, spawning = Security.temporary(), asyncio.Lock()
    shared = {**_LOOPBACK, "security": security, "protocol": "tls://"}
    workers: dict[Any, Any] = {
        number: {
            "cls": _Nanny,
            "options": shared
            | {"env": env, "nthreads": int(env["OMP_NUM_THREADS"])}
            | {"memory_limit": 0, "silence_logs": _QUIET, "spawning": spawning},
        }
        for number, env in enumerate(worker_environments(devices, cores))
    }
    scheduler = {"cls": Scheduler, "options": shared | {"port": 0}}
    with (
        dask.config.set(_SPAWNING),
        SpecCluster(workers, scheduler, security=security, silence_logs=_QUIET) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def existing_cluster(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot reach --scheduler {address}: {first_line(error)}.") from error
    with client:
        count_own_memory(client)
        yield client


def _own_version() -> str:
    return version("nearfield")


def wait_for_a_worker(client: Client) -> None:
    try:
        client.wait_for_workers(1, WORKER_WAIT_SECONDS)
    except TimeoutError:
        raise InputError(f"The --scheduler had no worker for {WORKER_WAIT_SECONDS} s.") from None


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


def check_gpus(client: Any, workers: set[str]) -> set[str]:
    """Returns those that answered, and raises unless each has a GPU to itself."""
    owners: dict[str, str] = {}
    for worker, gpu in sorted(
        client.run(own_gpu, workers=list(workers), on_error="return").items()
    ):
        if isinstance(gpu, OSError):  # it has left
            continue
        if not isinstance(gpu, str):
            cause = f": {first_line(gpu)}" if gpu else ""
            raise InputError(f"The worker {worker} has no GPU{cause}. Pass --devices cpu.")
        if (other := owners.setdefault(gpu, worker)) != worker:
            raise InputError(
                f"The workers {other} and {worker} share the GPU {gpu}. Start each worker of a "
                "cluster with a CUDA_VISIBLE_DEVICES of its own, and do not set that variable at "
                "the top of a script, which local workers import."
            )
    return set(owners.values())
