"""Making Dask's memory limit count what a worker allocates, and not the files that it maps.

Dask goes by the resident size, which grows with every page read, though the kernel frees those
pages at need. This module travels by value, so a worker without Nearfield still starts.
"""

import os
import sys
from functools import partial
from typing import Any

import cloudpickle
import psutil
from distributed import Client, NannyPlugin, WorkerPlugin


def count_own_memory(client: Client) -> None:
    """On present and later workers. It outlasts the run, since another may share the cluster."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    client.register_plugin(_Pausing(), "nearfield-own-memory")
    client.register_plugin(_Restarting(), "nearfield-own-memory")


def _own_memory(pid: int) -> int:
    used = psutil.Process(pid).memory_info()
    return used.rss - getattr(used, "shared", 0)  # only Linux tells them apart


class _Pausing(WorkerPlugin):
    idempotent = True

    def setup(self, worker: Any) -> None:
        worker.monitor.get_process_memory = partial(_own_memory, os.getpid())


class _Restarting(NannyPlugin):
    idempotent = True

    def setup(self, nanny: Any) -> None:
        if monitor := nanny.periodic_callbacks.get("memory_monitor"):
            monitor.callback = partial(_watch, nanny)


def _watch(nanny: Any) -> None:
    """Dask's own monitor does the stopping, and agrees, as the resident size is never less."""
    manager = nanny.memory_manager
    try:
        used = _own_memory(nanny.pid) if nanny.pid else 0
    except psutil.Error:  # it has just ended
        return
    if used > manager.memory_limit * manager.memory_terminate_fraction:
        manager.memory_monitor(nanny)
