"""Faiss, which is optional."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ...storage.errors import InputError


def load_faiss() -> Any:
    try:
        return import_module("faiss")
    except ImportError as error:
        raise InputError(
            "This needs Faiss. Install Nearfield with the extra [cpu], or [gpu] for faiss-gpu; "
            "--search exact and clustered work without it."
        ) from error


def faiss_gpus(devices: Sequence[str]) -> list[int]:
    """The GPUs among these devices, if this is faiss-gpu."""
    gpus = [int(device.removeprefix("cuda:")) for device in devices if device != "cpu"]
    return gpus if gpus and load_faiss().get_num_gpus() else []


def faiss_reason(error: Exception) -> str:
    """Faiss's own words, without the C++ signature and source line before them."""
    text = " ".join(str(error).split())
    return text.rpartition(" failed: ")[2] if " failed: " in text else text.rpartition(": ")[2]
