"""What a checkpoint holds, without loading its data."""

import os
from dataclasses import dataclass

from ...storage.checkpoints.reading import open_checkpoint
from ...storage.checkpoints.tensors import dtype_name


@dataclass(frozen=True)
class TensorInfo:
    name: str
    shape: tuple[int, ...]
    dtype: str
    bytes: int
    same_as: str | None  # an earlier name of the same data


def inspect_checkpoint(file: str | os.PathLike[str]) -> list[TensorInfo]:
    first_names: dict[object, str] = {}
    listed = []
    with open_checkpoint(file) as stored:
        for name, one in stored.items():
            same_as = first_names.get(one.place) if one.size else None
            first_names.setdefault(one.place, name)
            listed.append(TensorInfo(name, one.shape, dtype_name(one.dtype), one.size, same_as))
    return listed
