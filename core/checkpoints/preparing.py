"""From a checkpoint's tensors to plain weights: the copy that is asked for, scaled and merged."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...storage.checkpoints.adapter_config import adapter_config
from ...storage.checkpoints.tensors import Tensors
from ...storage.errors import InputError
from .fp8 import is_fp8, unscaled, with_scales_applied
from .lora import Adapter, has_lora, with_lora_merged
from .names import as_prefix, is_counter, renamed, unwrapped
from .settings import MatchSettings
from .slots import Target


class Prepared(NamedTuple):
    tensors: Tensors
    passed_over: list[str]
    applied: list[str]
    notes: list[str]


def prepare(
    file: Path,
    stored: Tensors,
    target: Target,
    settings: MatchSettings,
    base: Callable[[], Tensors] | None = None,
) -> Prepared:
    """A model that has scales or adapters of its own gets them as they are."""
    prefix = as_prefix(settings.prefix or "")
    aside = [
        n
        for n, one in stored.items()
        if one.aside and not (prefix and unwrapped(n).startswith(prefix))
    ]
    passed_over = dict.fromkeys([*filter(is_counter, stored), *aside])
    origins = renamed((name for name in stored if name not in passed_over), settings.rename)
    tensors = {name: replace(stored[origin], origins=(origin,)) for name, origin in origins.items()}
    applied: list[str] = []
    notes = [
        f"{len(aside):,} more weights, such as {name}, are passed over. --prefix chooses them."
        for name in aside[:1]
    ]
    if not any(is_fp8(slot.dtype) for slot in target.slots):
        tensors, applied = with_scales_applied(tensors)
        if bare := unscaled(tensors):
            notes.append(
                f"{len(bare):,} fp8 tensors, such as {bare[0]}, have no scale and need none."
            )
    if has_lora(tensors) and not has_lora(slot.name for slot in target.slots):
        layers = target.network.modules() if target.network else ()
        transposed = any(type(layer).__name__ == "Conv1D" for layer in layers)
        adapter = Adapter(settings.lora_scale, adapter_config(file), transposed, base)
        tensors, merged = with_lora_merged(tensors, adapter)
        applied += merged
    elif settings.lora_scale is not None:
        raise InputError("--lora-scale is given, and there is no LoRA adapter to merge.")
    return Prepared(tensors, list(passed_over), applied, notes)
