"""PyTorch's defaults for the length of a call from Python, whatever its caller has set.

Most settings belong to a thread, so the threads of our pools would not share the caller's: they
could not write to its inference tensors, and would not wait for its stream.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from . import device_names


@contextmanager
def torch_defaults() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_FLOAT32)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":  # only then, since it slows every operation
            stack.enter_context(torch.device("cpu"))
        for gpu in range(device_names.gpu_count() if torch.cuda.is_initialized() else 0):
            if (own := torch.cuda.current_stream(gpu)) != (usual := torch.cuda.default_stream(gpu)):
                own.synchronize()  # it may still be making what we were given
                stack.enter_context(torch.cuda.stream(usual))
        yield


class _Float32:
    """As the default type, and in the CPU's products. These two settings are the whole process's,
    so the last of the calls that overlap puts them back.
    """

    def __init__(self) -> None:
        self._calls, self._lock, self._undoing = 0, threading.Lock(), ExitStack()

    def __enter__(self) -> None:
        products = torch.backends.mkldnn.matmul  # pyright: ignore
        with self._lock:
            self._calls += 1
            if (dtype := torch.get_default_dtype()) != torch.float32:
                self._undoing.callback(torch.set_default_dtype, dtype)
                torch.set_default_dtype(torch.float32)
            if (precision := products.fp32_precision) in ("bf16", "tf32"):
                self._undoing.callback(setattr, products, "fp32_precision", precision)
                products.fp32_precision = "ieee"

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._undoing.close()


_FLOAT32 = _Float32()
