"""Every search back end, as test parameters. test_triton.py runs the tests again, interpreted."""

import os

import posing
import pytest
import torch

from nearfield.core.search.cpu.backend import CpuBackend
from nearfield.core.search.device.backend import DeviceBackend
from nearfield.core.search.device.kernels import PlainKernels

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
ROOMY, TIGHT = 1 << 27, 1 << 20
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
GPUS = [
    pytest.param(posing.NAME, id="posing", marks=pytest.mark.posing),
    pytest.param("cuda:0", marks=needs_gpu),
]


def triton_kernels():
    from nearfield.core.search.device.triton_kernels import TritonKernels

    return TritonKernels()


def on_device(name, kernels, device, *marks):
    def make(memory=ROOMY):
        return DeviceBackend(kernels(), torch.device(device), memory, memory)

    return pytest.param(make, id=name, marks=marks)


if INTERPRETED:
    ON_DEVICES = EVERY = [on_device("interpreted", triton_kernels, "cpu")]
else:
    ON_DEVICES = [
        on_device("posing", PlainKernels, posing.NAME, pytest.mark.posing),
        on_device("plain-on-cuda", PlainKernels, "cuda:0", needs_gpu),
        on_device("triton-on-cuda", triton_kernels, "cuda:0", needs_gpu),
    ]
    EVERY = [pytest.param(lambda memory=ROOMY: CpuBackend(memory), id="cpu"), *ON_DEVICES]

every_gpu = pytest.mark.parametrize("device", GPUS)
every_backend = pytest.mark.parametrize("backend", EVERY)
device_backends = pytest.mark.parametrize("backend", ON_DEVICES)
