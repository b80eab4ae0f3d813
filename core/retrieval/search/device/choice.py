"""Which kernels a device runs. Triton's must first give what the plain ones give."""

from functools import cache

import numpy as np
import torch

from ....triton_use import earned
from ..join import Join, Side
from ..recall import SCORE_TOLERANCE
from .backend import DeviceBackend
from .kernels import Kernels, PlainKernels

_PROBE_ROWS = 300
_PROBE_MEMORY = 1 << 27


@cache
def choose_kernels(device: torch.device, dimensions: int) -> Kernels:
    """Kernels are compiled for one number of dimensions, so each number is probed."""

    def checked_kernels() -> Kernels:
        from .triton_kernels import TritonKernels

        _check(TritonKernels(), device, dimensions)
        return TritonKernels()

    return earned("search", device, checked_kernels) or PlainKernels()


def _check(kernels: Kernels, device: torch.device, dimensions: int) -> None:
    vectors = np.random.default_rng(0).normal(size=(_PROBE_ROWS, dimensions))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    side = Side(vectors.astype(np.float16), np.arange(_PROBE_ROWS) // 7)
    asked = Join(side, side), np.arange(_PROBE_ROWS - 30), 4
    found, expected = (
        DeviceBackend(one, device, _PROBE_MEMORY, _PROBE_MEMORY).exact(*asked).scores
        for one in (kernels, PlainKernels())
    )
    if not np.allclose(found, expected, rtol=0, atol=SCORE_TOLERANCE):
        raise ArithmeticError("their neighbours differ from plain PyTorch's")
