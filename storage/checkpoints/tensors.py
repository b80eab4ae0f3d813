"""A stored tensor, whose data is read only when it is asked for."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..errors import InputError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Stored:
    shape: Shape
    dtype: torch.dtype
    read: Callable[[], torch.Tensor]
    place: Hashable  # the same for two names of one tensor
    aside: bool = False  # it stands among the training state, as an averaged copy may
    origins: tuple[str, ...] = ()  # the stored names that it comes from, once it is being matched

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def equals(self, other: "Stored") -> bool:
        if self.place == other.place:
            return True
        return self.dtype == other.dtype and torch.equal(self.read(), other.read())


Tensors = dict[str, Stored]


def in_file(path: Path, start: int, like: torch.Tensor) -> Stored:
    """Each read maps only this tensor's bytes, which leave memory when it is dropped."""
    shape, strides, dtype = tuple(like.shape), like.stride(), like.dtype
    last = sum((length - 1) * step for length, step in zip(shape, strides, strict=True))
    size = (last + 1) * dtype.itemsize

    def read() -> torch.Tensor:
        if not like.numel():
            return torch.empty(shape, dtype=dtype)
        try:
            data = np.memmap(path, np.uint8, "c", start, (size,))
        except ValueError:
            raise cut_short(path) from None
        return torch.frombuffer(data, dtype=dtype).as_strided(shape, strides)

    return Stored(shape, dtype, read, (path, start, shape, strides))


def cut_short(path: Path) -> InputError:
    return InputError(f"{path} is cut short or damaged. Copy or download it again.")


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
