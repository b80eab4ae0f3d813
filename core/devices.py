"""Choosing a device, and using a CPU's cores well."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from ..storage.errors import InputError


def resolve_device(name: str) -> str:
    """Turn `auto`, `cpu`, `cuda`, `cuda:N` or `N` into a device that this machine has."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    name = name.strip().lower()
    if name == "cpu" or (name == "auto" and not gpus):
        return "cpu"
    if "," in name:
        raise InputError(f"--devices {name}: a run uses one device. Name just one.")
    number = "0" if name in ("auto", "cuda") else name.removeprefix("cuda:")
    if not number.isdecimal():
        raise InputError(f"--devices {name} is not a device. Use auto, cpu, cuda or cuda:N.")
    if int(number) >= gpus:
        present = ", ".join(["cpu", *(f"cuda:{index}" for index in range(gpus))])
        raise InputError(f"--devices {name}: no such device. PyTorch finds here: {present}.")
    return f"cuda:{int(number)}"


@contextmanager
def worker_threads(count: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """A pool with one thread for each of PyTorch's, in which every operation runs on one core.

    Whole batches side by side beat each product split over the cores, and their rounding does
    not depend on the number of cores.
    """
    cores = torch.get_num_threads()
    pool = ThreadPoolExecutor(count or cores, initializer=_use_one_core)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _use_one_core() -> None:
    torch.get_num_threads()  # runs PyTorch's set-up of this thread, which would undo the next line
    torch.set_num_threads(1)
