"""The files of `torch.save`, and where trainers put the weights in them."""

import re
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..inputs.limits import check_expansion
from ..inputs.streams import opened
from .inert_loading import StandIn, load_inertly
from .tensors import Stored, Tensors, cut_short, in_file

_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model", "module", "net", "weights")
_TRAINING_STATE = re.compile(
    r"(.*_)?(optimi[sz]ers?|optim|opt|(lr_)?schedulers?|scaler|rng|random|amp)(_.*)?"
    r"|callbacks|loops|hyper_parameters|hparams|args|cfg|config|extra_state"
)
_DEEPEST = 32


def read_zipped(path: Path) -> Tensors:
    try:
        with opened(path) as raw, zipfile.ZipFile(raw) as archive:
            members = archive.infolist()
            check_expansion(path.stat().st_size, sum(member.file_size for member in members))
            orders = [archive.read(one) for one in members if one.filename.endswith("/byteorder")]
    except zipfile.BadZipFile as error:
        raise cut_short(path) from error
    if not any(member.filename.endswith("/data.pkl") for member in members):
        raise InputError(f"{path} is a zip file that `torch.save` did not write. Unpack it first.")
    if b"big" in orders or any(member.compress_type for member in members):
        return read_whole(path)
    try:
        found = _weights(path, load_inertly(path, "meta"))
        return {name: in_file(path, _start(tensor), tensor) for name, tensor in found.items()}
    except (NotImplementedError, AttributeError):  # such as a quantised tensor
        return read_whole(path)


def read_whole(path: Path) -> Tensors:
    """For a file whose tensors cannot be found one by one. Listing them still loads nothing."""
    with torch.serialization.skip_data():
        listed = _weights(path, load_inertly(path, "cpu"))

    @cache
    def loaded() -> dict[str, torch.Tensor]:
        return _weights(path, load_inertly(path, "cpu"))

    def stored(name: str, tensor: torch.Tensor) -> Stored:
        place = path, tensor.data_ptr(), tensor.shape, tensor.stride()
        return Stored(tuple(tensor.shape), tensor.dtype, lambda: loaded()[name].detach(), place)

    return {name: stored(name, tensor) for name, tensor in listed.items()}


def _start(tensor: Any) -> int:
    return tensor.untyped_storage()._checkpoint_offset + tensor.storage_offset() * tensor.itemsize


def _weights(path: Path, content: Any) -> dict[str, torch.Tensor]:
    found = dict(_flattened(_unwrapped(content), "", set()))
    for name, tensor in found.items():
        if tensor.is_quantized or tensor.layout != torch.strided:
            raise InputError(f"{path}: {name} is quantised or sparse. Save plain tensors.")
    if found:
        return found
    parts = content.values() if isinstance(content, dict) else [content]
    if any(isinstance(part, StandIn) and part.is_module for part in parts):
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
