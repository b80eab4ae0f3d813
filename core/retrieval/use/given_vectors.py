"""A caller's arrays and tensors as the sides of a search, read a block at a time."""

from typing import Any

import numpy as np
import torch

from ....storage.arrays import Index, Rows, spans
from ....storage.errors import InputError
from ....storage.formats.limits import DIMENSIONS
from ...compute.devices import on_host, upload
from ...embed.crowding import Crowding

_BLOCK_VALUES = 1 << 20
# Between these lengths, float32 loses nothing to overflow or underflow.
_SAFE_LENGTHS = 1e-9, 1e9


def as_matrix(given: Any, name: str) -> np.ndarray | torch.Tensor:
    if isinstance(given, torch.Tensor):
        if given.layout != torch.strided:
            raise InputError(f"{name} is a sparse tensor. Pass a dense array of real numbers.")
        matrix, is_real = given.detach(), not (given.is_complex() or given.dtype == torch.bool)
    else:
        try:
            is_real = (matrix := np.asarray(given)).dtype.kind in "fiu"
        except ValueError:
            raise InputError(f"The rows of {name} differ in length.") from None
    if not is_real:
        raise InputError(f"{name} holds {matrix.dtype}. Pass a dense array of real numbers.")
    if matrix.ndim != 2 or not 0 < matrix.shape[1] <= DIMENSIONS:
        raise InputError(
            f"{name} has shape {tuple(matrix.shape)}. It needs (rows, dimensions), with at most "
            f"{DIMENSIONS:,} dimensions."
        )
    return matrix


class UnitRows:
    """Rows of length 1. Those of a tensor on a GPU never leave it."""

    def __init__(self, matrix: np.ndarray | torch.Tensor, name: str, dtype: torch.dtype) -> None:
        self.shape, self._matrix, self._name, self._dtype = tuple(matrix.shape), matrix, name, dtype

    def __len__(self) -> int:
        return self.shape[0]

    def checked(self, memory: int) -> Rows:
        """Reads every row once, and keeps them if they fit the memory."""
        fits = len(self) * self.shape[1] * self._dtype.itemsize <= memory
        held = torch.empty(self.shape, dtype=self._dtype) if fits and not self._stays else None
        for rows in spans(len(self), max(_BLOCK_VALUES // self.shape[1], 1)):
            block = self._unit(rows)
            if len(bad := block[:, 0].isnan().nonzero()):
                raise InputError(
                    f"Row {rows.start + int(bad[0])} of {self._name} is all zeros, or holds NaN "
                    "or infinity, so it has no cosine. Repair or remove the row."
                )
            if held is not None:
                held[rows] = block
        return self if held is None else held.numpy()

    @property
    def _stays(self) -> bool:
        return is_on_device(self._matrix)

    def __getitem__(self, index: Index) -> Any:
        block = self._unit(index).to(self._dtype)
        return block if self._stays else block.numpy()

    def _unit(self, index: Index) -> torch.Tensor:
        """A row with no direction becomes NaN."""
        if isinstance(matrix := self._matrix, torch.Tensor):
            raw = matrix[index if isinstance(index, slice) else upload(index, matrix.device)]
        else:
            # A copy, since PyTorch takes no array that is reversed, read-only or of an odd type.
            kind = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
            raw = torch.from_numpy(np.array(matrix[index], kind, order="C"))
        block = raw.double() if self._dtype == torch.float64 else raw.float()
        lengths = torch.linalg.vector_norm(block, dim=1, keepdim=True)
        if not ((lengths > _SAFE_LENGTHS[0]) & (lengths < _SAFE_LENGTHS[1])).all():
            block = raw.double() / raw.double().abs().amax(dim=1, keepdim=True)
            lengths = torch.linalg.vector_norm(block, dim=1, keepdim=True)
        return block / lengths


def is_crowded(matrix: np.ndarray | torch.Tensor) -> bool:
    crowding, rows = Crowding(matrix.shape[1]), UnitRows(matrix, "vectors", torch.float64)
    for block in spans(len(rows), max(_BLOCK_VALUES // rows.shape[1], 1)):
        crowding.add(rows[block])
    return crowding.defeats_float16()


def is_on_device(matrix: object) -> bool:
    return isinstance(matrix, torch.Tensor) and matrix.is_cuda


def numbered_groups(*labelled: tuple[Any, str, int]) -> list[np.ndarray]:
    """From labels, each with its name and its number of rows. Equal labels get equal numbers."""
    arrays = [_labels(*one) for one in labelled]
    kinds = {labels.dtype.kind for labels in arrays}
    if len(kinds) == 1 and kinds != {"O"}:
        numbers = np.unique(np.concatenate(arrays), return_inverse=True)[1].astype(np.int64)
        return np.split(numbers, [len(arrays[0])] if arrays[1:] else [])
    # NumPy would join these as floats or as text, which merges labels. Python compares exactly.
    values = [list(map(_plain, labels.tolist())) for labels in arrays]
    if len({any(isinstance(one, str) for one in some) for some in values if some}) > 1:
        raise InputError("Of groups and query_groups, one holds text and the other numbers.")
    seen: dict[object, int] = {}
    return [np.array([seen.setdefault(one, len(seen)) for one in some], int) for some in values]


def _labels(given: Any, name: str, rows: int) -> np.ndarray:
    given = on_host(given)
    labels = np.asarray(given, None if hasattr(given, "dtype") else object)
    if labels.shape != (rows,):
        raise InputError(
            f"{name} has shape {labels.shape}. It needs a label for each of {rows:,} rows."
        )
    try:
        is_missing = (labels != labels).any() or (labels.dtype == object and None in set(labels))
    except TypeError:  # pandas' NA has no truth value, and a list no hash
        is_missing = True
    if is_missing:
        raise InputError(f"{name} holds None or NaN. Give every row a number or a text as a label.")
    return labels


def _plain(label: Any) -> object:
    label = label.item() if isinstance(label, np.generic | np.ndarray | torch.Tensor) else label
    return label.decode(errors="surrogateescape") if isinstance(label, bytes) else label
