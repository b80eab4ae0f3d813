"""What `doctor` finds on this machine."""

import platform
import shutil
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import torch

from ..storage.errors import first_line
from .compute.device_names import resolve_devices

_LOW_DISK = 1 << 30


@dataclass(frozen=True)
class Finding:
    name: str
    found: str
    is_problem: bool = False


def versions() -> Finding:
    libraries = (f"{name} {metadata.version(name)}" for name in ("nearfield", "torch", "prefect"))
    return Finding("Versions", ", ".join([*libraries, f"Python {platform.python_version()}"]))


def devices() -> Finding:
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    found = [
        f"cuda:{n} ({gpu.name}, {gpu.total_memory / 1e9:.0f} GB)" for n, gpu in enumerate(gpus)
    ]
    listed = ", ".join([f"cpu ({torch.get_num_threads()} threads)", *found])
    if not found and shutil.which("nvidia-smi"):
        listed += "; there is an NVIDIA driver, but this PyTorch finds no GPU"
    return Finding("Devices", listed)


def kernels() -> Finding:
    """Runs the probe that a job would, for vectors of the default model's length."""
    from .compute.working_memory import DEFAULT_WORKING_MEMORY
    from .search.backend import open_backend

    backends = (open_backend(one, 384, DEFAULT_WORKING_MEMORY) for one in resolve_devices("all"))
    return Finding("Search", ", ".join(backend.name for backend in backends))


def faiss_build() -> Finding:
    installed = {
        f"{one.name} {one.version}"
        for one in metadata.distributions()
        if str(one.name).lower().replace("_", "-").startswith(("faiss-cpu", "faiss-gpu"))
    }
    names = " and ".join(sorted(installed))
    if len(installed) > 1:
        return Finding("Faiss", f"{names} overwrite each other. Remove both, and install one", True)
    try:
        import faiss
    except ImportError as error:
        if installed:
            return Finding("Faiss", f"{names} cannot be imported: {first_line(error)}", True)
        return Finding("Faiss", "none. Only --search faiss, its export and NeMo's commands need it")
    return Finding("Faiss", f"{names or faiss.__version__}, with {faiss.get_num_gpus()} GPUs")


def free_disk(name: str, folder: Path) -> Finding:
    free = shutil.disk_usage(next(one for one in (folder, *folder.parents) if one.exists())).free
    return Finding(name, f"{free / 1e9:,.1f} GB free in {folder}", free < _LOW_DISK)
