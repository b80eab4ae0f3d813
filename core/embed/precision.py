"""A model in a precision, and which precisions give the vectors that it has in float32."""

import gc
import logging
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from ...storage.errors import InputError, first_line

TRUST = "If you trust its code, pass --trust-remote-code."
PROBES = [" Mixed CASE, façade and 漢字.\n", "short", "", "one more line of words, " * 12]
LEAST_COSINE = 0.999  # in half precision
# Stricter, so that another card or another prompt cannot refuse what was chosen.
_LEAST_TO_CHOOSE = 0.9995

_logger = logging.getLogger(__name__)


def read_model(folder: Path, precision: str, trusted: bool) -> Any:
    """On the CPU."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    dtype = getattr(torch, precision)
    try:
        model = SentenceTransformer(
            str(folder),
            device="cpu",
            model_kwargs={"dtype": dtype},
            trust_remote_code=trusted,
            local_files_only=not trusted,  # its code may be in another repository
        )
    except Exception as error:  # each kind of broken file raises its own type
        if "trust_remote_code" in str(error):
            raise InputError(f"--model {folder} needs code of its own. {TRUST}") from error
        raise InputError(f"Cannot load --model {folder}: {first_line(error)}") from error
    # transformers leaves in float32 what must be so, such as the frequencies of rotary positions.
    # Casting the whole model would round them.
    uncast = set(model.parameters())
    for module in model.modules():
        if (network := getattr(module, "auto_model", None)) is not None:
            uncast -= set(network.parameters())
    for weight in filter(torch.is_floating_point, uncast):
        weight.data = weight.data.to(dtype)
    return model.eval()


def probe_vectors(model: Any, prompt: str | None = None, task: str | None = None) -> torch.Tensor:
    try:  # in twos, so that little is spent on padding
        found = model.encode(PROBES, prompt=prompt, task=task, batch_size=2, convert_to_tensor=True)
    except Exception as error:
        raise InputError(f"The --model cannot embed text: {first_line(error)}") from error
    return found.float().cpu()


def lowest_cosine(found: torch.Tensor, expected: torch.Tensor) -> float:
    """Of two models' vectors for the probes. Zero for NaN or infinity."""
    cosines = functional.cosine_similarity(found, expected).nan_to_num(0)
    # A text with no tokens has no vector, whatever the model makes of its padding.
    left_out = torch.tensor([not text for text in PROBES]) & ~found.any(dim=1)
    return cosines.masked_fill(left_out | ~expected.any(dim=1), 1).min().item()


@lru_cache
def fastest_precision(folder: Path, fingerprint: str, device: str, trusted: bool) -> str:
    """Float16 rounds less than bfloat16, but overflows in some models, such as EmbeddingGemma.

    The fingerprint is for the cache, since a folder's files may change.
    """
    expected = probe_vectors(read_model(folder, "float32", trusted))
    for precision in ("float16", "bfloat16"):
        try:
            found = probe_vectors(read_model(folder, precision, trusted).to(device))
        except InputError as error:
            if isinstance(error.__cause__, torch.OutOfMemoryError):  # no verdict on the precision
                raise
            _logger.debug("The model fails in %s.", precision, exc_info=True)
            continue
        finally:  # the card may be for a worker, which is another process
            gc.collect()
            torch.cuda.empty_cache()
        if lowest_cosine(found, expected) >= _LEAST_TO_CHOOSE:
            return precision
    return "float32"
