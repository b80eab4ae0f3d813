"""Loading a sentence-transformers model, and refusing one whose vectors would be wrong."""

from pathlib import Path
from typing import Any

from ...storage.errors import InputError, warn_once
from .precision import LEAST_COSINE, TRUST, read_model


def load_model(folder: Path, precision: str, device: str, trust_remote_code: bool = False) -> Any:
    model = read_model(folder, precision, trust_remote_code)
    for module in model.modules():
        if (network := getattr(module, "auto_model", None)) is not None:
            _require_every_weight(folder, module, network, trust_remote_code)
    return model.to(device)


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
            + (TRUST if own_code else "Download it again, or use `checkpoint import`.")
        )


def check_own_code(folder: Path, model: Any, as_stored: bool) -> None:
    """The same weights may give other vectors without it, as where it changes the attention."""
    networks = (getattr(module, "auto_model", None) for module in model.modules())
    for name in (type(network).__name__ for network in networks if _has_own_code(network)):
        cause = f"--model {folder} has code of its own, and may give wrong vectors as a {name}."
        if not as_stored:
            raise InputError(f"{cause} {TRUST}")
        warn_once(f"{cause} This folder was built so. Build it again with --trust-remote-code.")


def check_precision(folder: Path, precision: str, cosine: float, as_stored: bool) -> None:
    """`cosine` is the probe's lowest. Vectors that are stored stay in use, as they were made."""
    if cosine >= LEAST_COSINE:
        return
    found = f"a cosine of only {cosine:.4f} with float32" if cosine else "NaN or an error"
    cause = f"--model {folder} does not work in --precision {precision}: its probe gives {found}."
    if not as_stored:
        others = "bfloat16 or float32" if precision == "float16" else "float32"
        raise InputError(f"{cause} Pass --precision {others}.")
    warn_once(f"{cause} This folder was built so. Build it again with --precision float32.")


def _has_own_code(network: Any) -> bool:
    return network is not None and "AutoModel" in (getattr(network.config, "auto_map", None) or ())
