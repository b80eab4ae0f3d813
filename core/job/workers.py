"""What all workers have in common: one shard at a time for each, and another try if it dies."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from ...storage.errors import InputError, NearfieldError, first_line, warn_once
from ...storage.progress import Advance, unwatched
from .worker_side import Reply, Shard

LOOK_SECONDS = 0.5

Outcome = TypeVar("Outcome")


class KilledWorkers(NearfieldError):
    """A shard has killed more workers than it may."""


class Workers(ABC):
    def __init__(self, allowed_failures: int) -> None:
        self._advance: Advance = unwatched  # of the stage, since all shards at one time share it
        self._allowed_failures = allowed_failures
        self._stopped = threading.Event()
        self._busy: set[str] = set()
        self._change = threading.Condition()

    @abstractmethod
    def present(self) -> set[str]:
        """The names of those that are fit for work."""

    @abstractmethod
    def shards(self) -> int:
        """The fewest parts that keep them all busy."""

    @abstractmethod
    def _try(self, worker: str, shard: Shard) -> Reply | None:
        """None if the worker is lost. While it waits, it calls `_go_on` now and then."""

    def run(self, shard: Shard, advance: Advance) -> Any:
        """On the first that is free. Its warnings and errors become this process's own."""
        self._advance = advance
        for _ in range(1 + self._allowed_failures):
            with self._free_worker() as worker:
                if reply := self._try(worker, shard):
                    break
        else:
            raise KilledWorkers(
                f"One shard killed {1 + self._allowed_failures} workers, as a lack of memory "
                "would. Lower --memory or --workers. Finished pieces are kept."
            )
        with self._change:
            for message in reply.warnings:
                warn_once(message)
        if reply.failure:
            raise reply.failure.error()
        return reply.outcome

    def side_by_side(self, steps: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
        """Steps that call `run`, as many at a time as there are workers by then."""
        futures: list[Future[Outcome]] = []
        running: set[Future[Outcome]] = set()
        threads = ThreadPoolExecutor(max(len(steps), 1))  # it starts only those that it needs
        try:
            while running or len(futures) < len(steps):
                room = max(len(self.present()), 1) - len(running)
                for step in steps[len(futures) : len(futures) + room]:
                    futures.append(threads.submit(copy_context().run, step))
                    running.add(futures[-1])
                done, running = wait(running, LOOK_SECONDS, FIRST_COMPLETED)
                for future in done:
                    future.result()
            return [future.result() for future in futures]
        except BaseException:
            self._stopped.set()
            raise
        finally:
            threads.shutdown(cancel_futures=True)

    def _go_on(self) -> None:
        if self._stopped.is_set():
            raise NearfieldError("Stopped, because the run has ended.")

    @contextmanager
    def _free_worker(self) -> Iterator[str]:
        with self._change:
            self._go_on()
            while not (free := self.present() - self._busy):
                self._change.wait(LOOK_SECONDS)
                self._go_on()
            self._busy.add(worker := min(free))
        try:
            yield worker
        finally:
            with self._change:
                self._busy.remove(worker)
                self._change.notify()


def check_gpus(answers: Mapping[str, Any]) -> set[str]:
    """Of what each worker's `own_gpu` gave or raised. Returns those that are still there."""
    owners: dict[str, str] = {}
    for worker, gpu in sorted(answers.items()):
        if isinstance(gpu, OSError):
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
