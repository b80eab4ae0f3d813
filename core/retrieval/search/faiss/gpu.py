"""Faiss indexes on GPUs. They are trained and filled on the CPU, and only searched there."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from .....storage.errors import InputError
from ....faiss_library import faiss_reason, load_faiss

GPU_MAX_DEPTH = 2048  # for both nprobe and the results fetched


def require_gpu_form(index: Any, gpus: Sequence[int]) -> None:
    """Faiss makes its checks when it copies an index, trained or not.

    Asked of one GPU: on several, it aborts the process for some kinds and quietly leaves others
    on the CPU.
    """
    if gpus:
        faiss = load_faiss()
        empty = faiss.clone_index(index) if index.ntotal else index
        empty.reset()
        _copy(empty, gpus[:1])


def spread_over_gpus(index: Any, gpus: Sequence[int]) -> Any:
    if len(gpus) > 1:
        require_gpu_form(index, gpus)
    return _copy(index, gpus)


def _copy(index: Any, gpus: Sequence[int]) -> Any:
    faiss = load_faiss()
    options = faiss.GpuMultipleClonerOptions()
    options.shard = True
    options.useFloat16 = True
    try:
        return faiss.index_cpu_to_gpu_multiple_py(list(map(_resources, gpus)), index, options, gpus)
    except RuntimeError as error:
        raise InputError(
            f"Faiss cannot put this index on a GPU: {faiss_reason(error)} "
            "Choose another kind, or --devices cpu."
        ) from error


@cache
def _resources(gpu: int) -> Any:
    """Shared by all indexes on that GPU, since each set reserves up to 1.5 GB of it."""
    return load_faiss().StandardGpuResources()
