"""Folders of `torch.distributed.checkpoint`. PyTorch's own reader would run their pickle."""

import io
import math
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..errors import InputError, first_line
from ..formats.streams import opened
from .shard_index import require_inside
from .state_dicts import weights_in
from .tensors import Shape, Stored, Tensors, cut_short

METADATA = ".metadata"


class _Record:
    """Stands for any class or function, and only keeps what it is given."""

    state: Any = None

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = vars(torch).get(name) if module == "torch" else None
        if isinstance(known, torch.dtype):
            return known
        return tuple if known is torch.Size else type("Record", (_Record,), {})


class _Part(NamedTuple):
    """A box of a tensor, which `torch.save` wrote into one of the ranks' files."""

    box: tuple[slice, ...]
    file: Path
    offset: int
    length: int


def read_distributed(metadata: Path) -> Tensors:
    with opened(metadata) as raw:
        try:
            record = _InertUnpickler(raw).load().state
            stored = _listed(metadata, record)
            paths = record.get("planner_data") or {}
            tree, likes = {}, {}
            for name, one in stored.items():
                *above, last = paths.get(name) or [name]
                branch = tree
                for key in above:
                    branch = branch.setdefault(key, {})
                branch[last] = torch.empty(one.shape, dtype=one.dtype, device="meta")
                likes[id(branch[last])] = one
        except InputError:
            raise
        except Exception as error:  # a damaged pickle can raise anything
            raise InputError(
                f"{metadata} does not describe a distributed checkpoint: {first_line(error)}"
            ) from error
    found = weights_in(metadata.parent, tree)
    return {name: replace(likes[id(like)], aside=aside) for name, (like, aside) in found.items()}


def _listed(metadata: Path, record: dict[str, Any]) -> Tensors:
    homes = {
        (index.state["fqn"], index.state.get("offset")): home.state
        for index, home in record["storage_data"].items()
    }
    stored = {}
    for name, entry in record["state_dict_metadata"].items():
        if not entry.state:  # a pickled object, such as a step count
            continue
        properties, shape = entry.state["properties"].state, entry.state["size"]
        dtype = properties["dtype"] if isinstance(properties, dict) else properties[0]
        boxes = {chunk.state["offsets"]: chunk.state["sizes"] for chunk in entry.state["chunks"]}
        parts = [_part(metadata, homes[name, start], start, size) for start, size in boxes.items()]
        values, held = math.prod(shape), sum(part.length for part in parts)
        if sum(map(math.prod, boxes.values())) != values or held < values * dtype.itemsize:
            raise InputError(f"{metadata.parent} holds only a part of {name}.")
        stored[name] = Stored(shape, dtype, partial(_read, shape, dtype, parts), (metadata, name))
    return stored


def _part(metadata: Path, home: dict[str, Any], start: Shape, size: Shape) -> _Part:
    require_inside(metadata, home["relative_path"])
    if home.get("transform_descriptors"):
        raise InputError(f"{metadata.parent} is compressed. Save it with no extensions.")
    file = metadata.parent / home["relative_path"]
    if not file.is_file():
        raise InputError(f"{file} is missing. Copy the files of every rank into one folder.")
    if file.stat().st_size < home["offset"] + home["length"]:
        raise cut_short(file)
    box = tuple(slice(first, first + length) for first, length in zip(start, size, strict=True))
    return _Part(box, file, home["offset"], home["length"])


def _read(shape: Shape, dtype: torch.dtype, parts: list[_Part]) -> torch.Tensor:
    whole = torch.zeros(shape, dtype=dtype)
    for part in parts:
        with opened(part.file) as raw:
            raw.seek(part.offset)
            saved = io.BytesIO(raw.read(part.length))
        try:
            values = torch.load(saved, map_location="cpu", weights_only=True).detach()
            whole[part.box] = values.view(whole[part.box].shape)
        except Exception as error:
            raise cut_short(part.file) from error
    return whole
