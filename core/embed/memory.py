"""The memory that embedding needs."""

from pathlib import Path

from ..compute.threads import thread_count
from ..compute.working_memory import MIB

_PER_DOCUMENT = 256
_TOKENIZING = 128 * MIB
_ACTIVATIONS_PER_THREAD = 48 * MIB


def embedding_memory(model: Path, documents: int) -> int:
    """The weights, their packed copy, and the batches under way."""
    files = [*model.rglob("*.safetensors")] or [*model.rglob("*.bin")]
    weights = sum(file.stat().st_size for file in files)
    batches = _ACTIVATIONS_PER_THREAD * thread_count()
    return 2 * weights + batches + _TOKENIZING + _PER_DOCUMENT * documents
