"""What a model asks of a checkpoint, in PyTorch's names and shapes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from ...storage.checkpoints.tensors import Shape, Stored

FROM_BASE = "--into "  # before the origin of a tensor that is not the checkpoint's own


@dataclass(frozen=True)
class Slot:
    name: str
    shape: Shape
    dtype: torch.dtype = torch.float32
    tied: tuple[str, ...] = ()  # the model's other names for this tensor
    aliases: tuple[str, ...] = ()  # tried when the checkpoint has none of those
    objection: Callable[[torch.Tensor], str | None] | None = None
    needs: tuple[str, ...] = ()  # slots without which this one is of no use


Filled = Mapping[str, Stored]  # by slot


class Target(Protocol):
    @property
    def network(self) -> Any:
        """The PyTorch module whose names the slots have, if there is one."""
        ...

    @property
    def slots(self) -> Sequence[Slot]: ...

    @property
    def is_embedder(self) -> bool:
        """Whether it is a folder of sentence-transformers, whose modules follow a transformer."""
        ...

    @property
    def notes(self) -> Sequence[str]: ...

    def write(self, filled: Filled, folder: Path, dtype: torch.dtype | None) -> None: ...
