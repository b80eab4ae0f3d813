"""Loading a sentence-transformers model, with every weight from its files."""

from pathlib import Path
from typing import Any

import torch

from ....storage.errors import InputError, first_line, warn_once

_TRUST = "If you trust its code, pass --trust-remote-code."


def load_model(folder: Path, precision: str, device: str, trust_remote_code: bool = False) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    try:
        model = SentenceTransformer(
            str(folder),
            device="cpu",
            trust_remote_code=trust_remote_code,
            local_files_only=not trust_remote_code,  # its code may be in another repository
        )
    except Exception as error:  # each kind of broken file raises its own type
        if "trust_remote_code" in str(error):
            raise InputError(f"--model {folder} needs code of its own. {_TRUST}") from error
        raise InputError(f"Cannot load --model {folder}: {first_line(error)}") from error
    for module in model.modules():
        if (network := getattr(module, "auto_model", None)) is not None:
            _require_every_weight(folder, module, network, trust_remote_code)
    return model.to(device, getattr(torch, precision)).eval()


def _require_every_weight(folder: Path, module: Any, network: Any, trusted: bool) -> None:
    """transformers marks each weight that it has read, and fills the others at random."""
    uses_pooler = "pooler_output" in str(getattr(module, "modality_config", ""))
    missing = [
        name
        for name, weight in network.named_parameters()
        if not getattr(weight, "_is_hf_initialized", False)
        and (uses_pooler or not name.startswith("pooler."))
    ]
    own_code = not trusted and _has_own_code(network)
    if missing:
        raise InputError(
            f"--model {folder} lacks {len(missing):,} tensors of a {type(network).__name__}, such "
            f"as {missing[0]}, so its vectors would be random. "
            + (_TRUST if own_code else "Download it again, or use `checkpoint import`.")
        )


def check_own_code(folder: Path, model: Any, as_stored: bool) -> None:
    """The same weights may give other vectors without it, as where it changes the attention."""
    networks = (getattr(module, "auto_model", None) for module in model.modules())
    for name in (type(network).__name__ for network in networks if _has_own_code(network)):
        cause = f"--model {folder} has code of its own, and may give wrong vectors as a {name}."
        if not as_stored:
            raise InputError(f"{cause} {_TRUST}")
        warn_once(f"{cause} This folder was built so. Build it again with --trust-remote-code.")


def _has_own_code(network: Any) -> bool:
    return network is not None and "AutoModel" in (getattr(network.config, "auto_map", None) or ())
