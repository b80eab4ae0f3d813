"""Where trainers put the weights in what they save."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..errors import InputError

_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model", "module", "net", "weights")
_TRAINING_STATE = re.compile(
    r"(.*_)?(optimi[sz]ers?|optim|opt|(lr_)?schedulers?|scaler|rng|random|amp)(_.*)?"
    r"|callbacks|loops|hyper_parameters|hparams|args|cfg|config|extra_state"
)
_DEEPEST = 32
_WEIGHT = re.compile(r"(.*[._])?(weight|bias|gamma|kernel)")


class Found(NamedTuple):
    tensor: torch.Tensor
    aside: bool  # not where the model's own weights are


def weights_in(path: Path, content: Any) -> dict[str, Found]:
    main = dict(_flattened(_unwrapped(content), "", set()))
    nested = _nested_weights(content, "", set(map(id, main.values())))
    aside = {name: tensor for name, tensor in nested if name not in main}
    found = main | aside
    for name, tensor in found.items():
        if tensor.is_quantized or tensor.layout != torch.strided:
            raise InputError(f"{path}: {name} is quantised or sparse. Save plain tensors.")
    if found:
        return {name: Found(tensor, bool(main) and name in aside) for name, tensor in found.items()}
    parts = content.values() if isinstance(content, dict) else [content]
    if any(getattr(part, "is_module", False) for part in parts):
        raise InputError(
            f"{path} holds no state dict, but a pickled model, which only its own code can load. "
            "Save `model.state_dict()` instead."
        )
    has = f"the keys {list(content)!r:.200}" if isinstance(content, dict) else "no dict"
    raise InputError(f"{path} holds no state dict: it has {has}.")


def _unwrapped(content: Any) -> Any:
    """Drops training state, and a wrapper's name unless other weights stand beside it."""
    for _ in range(_DEEPEST):
        if not isinstance(content, dict):
            break
        groups = {
            key: value
            for key, value in content.items()
            if not _TRAINING_STATE.fullmatch(str(key)) and any(_flattened(value, "", set()))
        }
        if not (wrapper := next((key for key in _WRAPPERS if key in groups), None)):
            return {k: v for k, v in content.items() if k in groups or isinstance(v, torch.Tensor)}
        beside = {
            key: value
            for key, value in content.items()
            if isinstance(value, torch.Tensor)
            and value.ndim
            and not _TRAINING_STATE.match(str(key))
        }
        if len(groups) > 1 or beside:
            return groups | beside
        content = groups[wrapper]
    return content


def _flattened(content: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, torch.Tensor]]:
    """A pickle may hold a dict many times, or inside itself."""
    if not isinstance(content, dict) or id(content) in seen or prefix.count(".") > _DEEPEST:
        return
    seen.add(id(content))
    for key, value in content.items():
        if isinstance(value, torch.Tensor):
            yield f"{prefix}{key}", value
        else:
            yield from _flattened(value, f"{prefix}{key}.", seen)


def _nested_weights(
    content: Any, prefix: str, seen: set[int], depth: int = 0
) -> Iterator[tuple[str, torch.Tensor]]:
    """Further state dicts, at any depth. An optimiser's state has none of a layer's names."""
    if not isinstance(content, dict | list | tuple) or id(content) in seen or depth > _DEEPEST:
        return
    seen.add(id(content))
    items = content.items() if isinstance(content, dict) else list(enumerate(content))
    tensors = {str(key): value for key, value in items if isinstance(value, torch.Tensor)}
    if any(map(_WEIGHT.fullmatch, tensors)):
        yield from ((prefix + key, one) for key, one in tensors.items() if id(one) not in seen)
    for key, value in items:
        yield from _nested_weights(value, f"{prefix}{key}.", seen, depth + 1)
