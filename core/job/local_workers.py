"""Workers on this machine that open no port. They answer what `workers` asks of a Dask client."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from . import interrupts
from .worker_side import Host, own_host

_SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
_INHERITING = threading.RLock()


@contextmanager
def inherited(environment: dict[str, str]) -> Iterator[None]:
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


class OwnProcesses:
    def __init__(self, environments: Sequence[dict[str, str]]) -> None:
        self._environments = {str(number): one for number, one in enumerate(environments)}
        self._executors: dict[str, ProcessPoolExecutor] = {}
        self._progress, self._reports = _SPAWN.Pipe(duplex=False)
        # Each worker ends when the writing end closes, as it does if this process is killed.
        self._lifeline, self._alive = _SPAWN.Pipe(duplex=False)
        for name in self._environments:
            self._start(name)

    def __enter__(self) -> "OwnProcesses":
        return self

    def __exit__(self, *error: object) -> None:
        self._alive.close()
        for executor in self._executors.values():
            executor.shutdown(cancel_futures=True)
        self._reports.close()

    def _start(self, name: str) -> None:
        arguments = self._environments[name], self._reports, self._lifeline
        with interrupts.kept_from_children(), inherited(self._environments[name]):
            self._executors[name] = ProcessPoolExecutor(1, _SPAWN, _begin, arguments)
            self._executors[name].submit(int)  # which starts it

    def nthreads(self) -> dict[str, int]:
        return {name: int(one["OMP_NUM_THREADS"]) for name, one in self._environments.items()}

    def subscribe_topic(self, topic: str, handle: Callable[[tuple[str, float]], object]) -> None:
        def listen() -> None:
            try:
                while True:
                    handle(self._progress.recv())
            except EOFError:
                self._progress.close()

        threading.Thread(target=listen, daemon=True).start()

    def run(self, ask: Callable[[], Any], workers: list[str], on_error: str) -> dict[str, Any]:
        asked = {name: self._executors[name].submit(ask) for name in workers}
        return {name: future.exception() or future.result() for name, future in asked.items()}

    def submit(self, shard: Callable[[], Any], pure: bool, workers: list[str]) -> "_Task":
        [name], pickled = workers, cloudpickle.dumps(shard)
        try:
            return _Task(self._executors[name].submit(_run, pickled))
        except BrokenProcessPool:
            self._start(name)
            return _Task(self._executors[name].submit(_run, pickled))


class _Task:
    def __init__(self, future: Future[Any]) -> None:
        self.result, self.cancelled, self.release = future.result, future.cancelled, future.cancel


def _begin(environment: dict[str, str], reports: Any, lifeline: Any) -> None:
    os.environ.update(environment)  # again, as the script may have changed it
    own_host.append(Host(int(environment["OMP_NUM_THREADS"]), lambda *event: reports.send(event)))

    def end_with_the_run() -> None:
        wait([lifeline])
        os._exit(0)

    threading.Thread(target=end_with_the_run, daemon=True).start()


def _run(pickled: bytes) -> Any:
    return cloudpickle.loads(pickled)()
