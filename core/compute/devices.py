"""Moving arrays to and from a device, and using a CPU's cores well."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .working_memory import device_share

_QUEUED = 512

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def spare_memory(device: torch.device) -> int | None:
    """What this step can count on in a GPU, less a share for fragments and libraries."""
    if device.type != "cuda":
        return None
    free, total = torch.cuda.mem_get_info(device)
    allowed = torch.cuda.get_per_process_memory_fraction(device) * total
    most = min(free + torch.cuda.memory_reserved(device), allowed)
    return max(int(0.8 * device_share() * (most - torch.cuda.memory_allocated(device))), 1)


def fitting_both(device: torch.device, host_memory: int) -> int:
    """The memory for blocks that pass through the host to the device."""
    return min(spare_memory(device) or host_memory, host_memory)


def staged(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """An array, which may be mapped read-only, in memory that the device can copy by itself."""
    if device.type == "cpu":
        return torch.from_numpy(np.require(array, requirements=["C", "W"]))
    kind = torch.from_numpy(np.empty(0, array.dtype)).dtype
    with torch.cuda.device(device):  # or a thread would start CUDA on the first GPU
        tensor = torch.empty(array.shape, dtype=kind, pin_memory=True)
    tensor.numpy()[...] = array
    return tensor


def upload(array: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Start the copy of an array to the device. A caller's own tensor may be there already."""
    if isinstance(array, torch.Tensor):
        return array.to(device)
    return staged(array, device).to(device, non_blocking=True)


def on_host(array: np.ndarray | torch.Tensor) -> np.ndarray:
    return array.detach().cpu().numpy() if isinstance(array, torch.Tensor) else array


def download(tensor: torch.Tensor) -> Callable[[], np.ndarray]:
    """Start the copy of a tensor to the host. Calling the result waits for it."""
    copy = tensor.to("cpu", non_blocking=True)
    arrival = torch.cuda.current_stream(tensor.device).record_event() if tensor.is_cuda else None

    def wait() -> np.ndarray:
        if arrival is not None:
            arrival.synchronize()
        return copy.numpy()

    return wait


def attention_for_any_shape(device: torch.device) -> AbstractContextManager[object]:
    """cuDNN's attention, the default on recent GPUs, builds a plan for every new shape."""
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(kernels) if device.type == "cuda" else nullcontext()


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


def in_order(
    pool: Executor, work: Callable[[Item], Outcome], items: Iterable[Item], ahead: int = _QUEUED
) -> Iterator[Outcome]:
    """`pool.map`, with at most `ahead` items queued behind the one that is awaited."""
    queued: deque[Future[Outcome]] = deque()
    for item in items:
        queued.append(pool.submit(work, item))
        if len(queued) > ahead:
            yield queued.popleft().result()
    while queued:
        yield queued.popleft().result()
