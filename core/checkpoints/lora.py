"""Merging LoRA's two small matrices into the weight that they adapt."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from ...storage.checkpoints.tensors import Stored, Tensors
from ...storage.errors import InputError

# As PEFT, loralib, torchtune and kohya name them.
_FACTOR = re.compile(
    r"(?P<layer>.+)\.lora_(?P<kind>(embedding_)?[AB]|[ab]|down|up)(\.(?!weight$)(?P<adapter>[^.]+))?"
    r"(\.weight)?"
)
_IS_LORA = re.compile(r"(^|\.)lora_|\.magnitude$")
_WRAPPER = re.compile(r"\.(base_layer|modules_to_save\.[^.]+)(?=\.)")
_CHANGING_THE_BASE = "pissa", "olora", "corda", "loftq", "lora_ga"
_PEFT_PREFIX = "base_model.model."


@dataclass(frozen=True)
class Adapter:
    """What a checkpoint's tensors do not say about their adapter."""

    scale: float | None
    config: Mapping[str, Any]
    transposed: bool  # whether the model has GPT-2's layers, whose weights are (in, out)
    base: Callable[[], Tensors] | None  # the weights for an adapter that comes alone


def has_lora(names: Any) -> bool:
    return any(map(_IS_LORA.search, names))


def with_lora_merged(tensors: Tensors, adapter: Adapter) -> tuple[Tensors, list[str]]:
    """Also returns what was done, in words."""
    pairs = _pairs(tensors)
    result = _unwrapped({n: one for n, one in tensors.items() if not _IS_LORA.search(n)})
    weights = {layer: f"{layer}.weight" for layer in pairs}
    alone = not any(name in result for name in weights.values())
    alphas = {layer: result.pop(f"{layer}.alpha", None) for layer in pairs}
    if alone:
        result, weights = _on_base(result, weights, adapter)
    scales = set()
    for layer, (down, up, of_embedding) in pairs.items():
        if (name := weights[layer]) not in result:
            raise InputError(f"The LoRA adapter of {layer} has no weight to be merged into.")
        weight, alpha = result[name], alphas[layer]
        scales.add(scale := _scale(adapter, alpha, down.shape[0]))
        flip = _is_flipped(layer, weight, down, up, of_embedding or adapter.transposed)
        origins = sum((one.origins for one in (weight, down, up, alpha) if one), ())
        read = partial(_merged, weight, down, up, scale, flip)
        result[name] = replace(weight, read=read, place=(weight.place, up.place), origins=origins)
    onto = " of the --into model" if alone else ""
    shown = ", ".join(f"{scale:g}" for scale in sorted(scales))
    return result, [f"LoRA, to {len(pairs):,} tensors{onto}, with the scale {shown}"]


def _pairs(tensors: Tensors) -> dict[str, tuple[Stored, Stored, bool]]:
    """For each layer its two factors, and whether it is an embedding."""
    factors: dict[str, dict[bool, Stored]] = {}
    adapters, embeddings = set(), set()
    for name in filter(_IS_LORA.search, tensors):
        if not (match := _FACTOR.fullmatch(name)) or len(tensors[name].shape) < 2:
            raise InputError(f"{name} is not plain LoRA, and may be DoRA. Merge it with PEFT.")
        adapters.add(match["adapter"])
        embeddings |= {match["layer"]} if "embedding" in match["kind"] else set()
        factors.setdefault(match["layer"], {})[match["kind"][-1] in "Bbp"] = tensors[name]
    if len(adapters) > 1:
        names = ", ".join(sorted(map(str, adapters)))
        raise InputError(f"The checkpoint has several LoRA adapters: {names}. Save only one.")
    if lone := [layer for layer, found in factors.items() if len(found) < 2]:
        raise InputError(f"The LoRA adapter of {lone[0]} has only one of its two matrices.")
    return {layer: (f[False], f[True], layer in embeddings) for layer, f in factors.items()}


def _unwrapped(tensors: Tensors) -> Tensors:
    """PEFT keeps a layer that it trains whole beside its untrained `original_module`."""
    result = {_WRAPPER.sub("", name): one for name, one in tensors.items()}
    for name in [name for name in result if ".original_module." in name]:
        if trained := result.get(own := name.replace(".original_module.", ".")):
            result[own] = replace(trained, origins=trained.origins + result.pop(name).origins)
    return result


def _on_base(
    own: Tensors, weights: dict[str, str], adapter: Adapter
) -> tuple[Tensors, dict[str, str]]:
    """The base's tensors, with the adapter's `own` in their places, and each layer's name there."""
    if adapter.base is None:
        raise InputError(
            "The checkpoint is a LoRA adapter without its base. Import it --into the folder or "
            "name of the model that it was trained on."
        )
    if (
        (start := str(adapter.config.get("init_lora_weights")))
        .lower()
        .startswith(_CHANGING_THE_BASE)
    ):
        raise InputError(
            f"The adapter began as {start}, which changes its base. Merge it with PEFT."
        )
    base = adapter.base()

    def home(name: str) -> str:
        """A base may have been saved with its head's prefix or without."""
        name = name.rpartition(_PEFT_PREFIX)[2]
        found = [n for n in base if n.partition(".")[2] == name or n == name.partition(".")[2]]
        return found[0] if len(found) == 1 and name not in base else name

    homes = {layer: home(name) for layer, name in weights.items()}
    return base | {home(name): one for name, one in own.items()}, homes


def _scale(adapter: Adapter, alpha: Stored | None, rank: int) -> float:
    config = adapter.config
    if config.get("alpha_pattern"):
        raise InputError(
            "The adapter's alpha_pattern gives layers other scales. Merge it with PEFT."
        )
    if adapter.scale is not None:
        return adapter.scale
    if alpha:
        return alpha.read().item() / rank
    if isinstance(config.get("lora_alpha"), int | float):
        return config["lora_alpha"] / (rank**0.5 if config.get("use_rslora") else rank)
    raise InputError(
        f"The checkpoint holds a LoRA adapter of rank {rank}, and its scale is not known. Give "
        f"--lora-scale, which is lora_alpha / {rank}, or put its adapter_config.json beside it."
    )


def _is_flipped(layer: str, weight: Stored, down: Stored, up: Stored, usually: bool) -> bool:
    shape = (up.shape[0], *down.shape[1:])
    fits = [
        flip for flip in (usually, not usually) if weight.shape == (shape[::-1] if flip else shape)
    ]
    if not fits or up.shape[1] != down.shape[0] or not weight.dtype.is_floating_point:
        raise InputError(
            f"The LoRA adapter of {layer}, {list(up.shape)} by {list(down.shape)}, does not fit "
            f"its weight of {list(weight.shape)}. Is that quantised, or of another model?"
        )
    return fits[0] and len(shape) == 2


def _merged(weight: Stored, down: Stored, up: Stored, scale: float, flip: bool) -> torch.Tensor:
    change = scale * up.read().float().flatten(1) @ down.read().float().flatten(1)
    return (weight.read() + (change.T if flip else change.view(weight.shape))).to(weight.dtype)
