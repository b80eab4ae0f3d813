"""Workers on this machine: a process for each device. They open no port."""

import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection

import cloudpickle

from ..compute.compile_notice import NOTICE, tell_of_compiling, telling_of_compiling
from ..compute.threads import thread_count
from . import interrupts
from .worker_side import Reply, Shard, own_gpu, run_shard
from .workers import LOOK_SECONDS, Workers, check_gpus

_SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
_INHERITING = threading.Lock()
_SHARDS_PER_WORKER = 2
_THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "RAYON")]


@contextmanager
def local_workers(devices: Sequence[str], allowed_failures: int = 3) -> Iterator[Workers]:
    with closing(workers := _Processes(devices, allowed_failures)):
        workers.start()
        yield workers


def worker_environments(devices: Sequence[str], cores: int) -> list[dict[str, str]]:
    """`cuda:1` is the second of the GPUs that this process may see, not the machine's."""
    threads = dict.fromkeys(_THREAD_VARIABLES, str(max(cores // len(devices), 1)))
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]

    def gpu(device: str) -> str:
        number = device.partition(":")[2]
        return visible[int(number)] if number and any(visible) else number

    return [threads | {"CUDA_VISIBLE_DEVICES": gpu(device)} for device in devices]


class _Processes(Workers):
    """Each has an executor to itself, since the death of one process breaks a whole executor."""

    def __init__(self, devices: Sequence[str], allowed_failures: int) -> None:
        super().__init__(allowed_failures)
        self._on_gpu = devices[0] != "cpu"
        environments = worker_environments(devices, thread_count())
        self._environments = {str(number): one for number, one in enumerate(environments)}
        self._executors: dict[str, ProcessPoolExecutor] = {}
        self._progress, self._reports = _SPAWN.Pipe(duplex=False)
        # Each worker ends when the writing end closes, as it does if this process is killed.
        self._lifeline, self._alive = _SPAWN.Pipe(duplex=False)

    def start(self) -> None:
        with interrupts.held_back():
            for worker in self._environments:
                self._start(worker)
        threading.Thread(target=self._listen, daemon=True).start()
        if self._on_gpu:
            asked = {worker: one.submit(own_gpu) for worker, one in self._executors.items()}
            check_gpus({worker: one.exception() or one.result() for worker, one in asked.items()})

    def close(self) -> None:
        with interrupts.held_back():
            self._alive.close()
            for executor in self._executors.values():
                executor.shutdown(cancel_futures=True)
            self._reports.close()

    def present(self) -> set[str]:
        return set(self._environments)

    def shards(self) -> int:
        return _SHARDS_PER_WORKER * len(self._environments)

    def _try(self, worker: str, shard: Shard) -> Reply | None:
        try:
            future = self._executors[worker].submit(_run, cloudpickle.dumps(shard), self._on_gpu)
            while not wait([future], LOOK_SECONDS).done:
                self._go_on()
            return cloudpickle.loads(future.result())
        except BrokenProcessPool:
            self._start(worker)
            return None

    def _start(self, worker: str) -> None:
        arguments = self._environments[worker], self._reports, self._lifeline
        with interrupts.kept_from_children(), _inherited(self._environments[worker]):
            self._executors[worker] = ProcessPoolExecutor(1, _SPAWN, _begin, arguments)
            self._executors[worker].submit(int)  # which starts it

    def _listen(self) -> None:
        with self._progress, suppress(EOFError):
            while True:
                if (told := self._progress.recv()) == NOTICE:
                    tell_of_compiling()
                elif told:
                    self._advance(told)


@contextmanager
def _inherited(environment: dict[str, str]) -> Iterator[None]:
    """For a process that is spawned in the block, which imports the user's script before it runs
    any code of ours. CUDA reads its variables only once.
    """
    with _INHERITING:
        before = {name: os.environ[name] for name in environment.keys() & os.environ.keys()}
        os.environ.update(environment)
        try:
            yield
        finally:
            for name in environment.keys() - before.keys():
                del os.environ[name]
            os.environ.update(before)


_reports: Connection  # in a worker


def _begin(environment: dict[str, str], reports: Connection, lifeline: Connection) -> None:
    from tqdm import tqdm

    global _reports
    _reports = reports
    os.environ.update(environment)  # again, as the script may have changed it
    # The bars of Hugging Face's libraries would make a semaphore, which a sudden end leaks.
    tqdm.set_lock(threading.RLock())

    def end_with_the_run() -> None:
        lifeline.poll(None)
        os._exit(0)

    threading.Thread(target=end_with_the_run, daemon=True).start()


def _run(pickled: bytes, on_gpu: bool) -> bytes:
    threads = int(os.environ["OMP_NUM_THREADS"])
    with telling_of_compiling(_reports.send):
        reply = run_shard(cloudpickle.loads(pickled), on_gpu, threads, _reports.send)
    return cloudpickle.dumps(reply)
