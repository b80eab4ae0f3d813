"""Whether Triton's kernels may run, and what happens when one fails its probe."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import TypeVar

import torch

from ...storage.errors import first_line, warn_once

_OLDEST_GPU = (8, 0)

Checked = TypeVar("Checked")


def runs_device_code(device: torch.device) -> bool:
    """Triton's interpreter lets a CPU stand in for a GPU, slowly."""
    return device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"


def can_use_triton(device: torch.device) -> bool:
    if not runs_device_code(device) or find_spec("triton") is None:
        return False
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= _OLDEST_GPU


def earned(work: str, device: torch.device, probe: Callable[[], Checked]) -> Checked | None:
    """What `probe` returns, or None where Triton is absent or the probe raises."""
    if not can_use_triton(device):
        return None
    try:
        return probe()
    except Exception as error:  # compilers, drivers and launchers each raise their own types
        warn_once(
            f"Triton's kernels for {work} failed their check on {device}, so plain PyTorch runs, "
            f"which is slower: {first_line(error)}"
        )
        return None
