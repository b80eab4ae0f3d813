"""Which devices `--devices` means. PyTorch is slow to import, and is asked only if it must be."""

import ctypes
import os
import sys

from ...storage.errors import InputError


def gpu_count() -> int:
    if not ("torch" in sys.modules or _has_a_driver()):
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _has_a_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))  # as CUDA's runtime finds it
    except OSError:
        return os.path.exists("/dev/kfd")  # AMD's


def resolve_devices(names: str) -> tuple[str, ...]:
    """Turn `auto`, `all`, `cpu`, or a list of `cuda`, `cuda:N` and `N` into devices."""
    listed = [name.strip() for name in names.lower().split(",")]
    gpus = 0 if listed == ["cpu"] else gpu_count()
    if listed in (["cpu"], ["auto"], ["all"]) and not gpus:
        return ("cpu",)
    listed = list(map(str, range(gpus))) if listed == ["all"] else listed
    numbers = ["0" if name in ("auto", "cuda") else name.removeprefix("cuda:") for name in listed]
    if not all(number.isdecimal() for number in numbers):
        raise InputError(f"--devices {names} is not understood. Use auto, all, cpu or cuda:N.")
    if max(map(int, numbers)) >= gpus:
        present = ", ".join(["cpu", *(f"cuda:{index}" for index in range(gpus))])
        raise InputError(f"--devices {names}: no such device. PyTorch finds here: {present}.")
    return tuple(dict.fromkeys(f"cuda:{int(number)}" for number in numbers))
