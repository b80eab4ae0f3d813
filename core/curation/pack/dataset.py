"""Packed sequences with their document borders, as a map-style PyTorch dataset."""

import operator
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from ....storage.errors import InputError
from ....storage.hashing import array_fingerprint
from ....storage.packed import TRAIN
from ....storage.packed.files import PackedSplit

_SAMPLED = 4096


class PackedDataset(Dataset[dict[str, torch.Tensor]]):
    """The sequences in a folder of `pack` or `curate`. Each value has `sequence_length` entries:

    - `tokens`, `labels`: int64. A label is the next token of the same document, or else the pad.
    - `tokens_mask`: bool, false for padding.
    - `loss_mask`: bool, true where the label is real, and in a chat is the assistant's.
    - `document_ids`: int64, the row of each token's document in the table, or -1 for padding.
    - `position_ids`: int64, from 0 at each border, and 0 for padding.

    Files that were written without `--sequence-length` are cut every `sequence_length` tokens.
    """

    def __init__(
        self, folder: str | os.PathLike[str], split: str = TRAIN, sequence_length: int | None = None
    ) -> None:
        self._asked = Path(folder).expanduser().absolute(), split, sequence_length
        self._files = files = PackedSplit(*self._asked[:2])
        packed = files.described.sequence_length
        if packed and sequence_length not in (None, packed):
            raise InputError(f"{folder} is packed into sequences of {packed:,} tokens.")
        if sequence_length is not None and sequence_length < 1:
            raise InputError(f"sequence_length is {sequence_length}, and must be at least 1.")
        self.sequence_length: int = packed or sequence_length or 2048
        self.pad_id: int = files.described.pad_id
        self.vocabulary_size: int = files.described.vocabulary_size

    def __getstate__(self) -> Any:
        return self._asked, self._identity()  # a worker maps the files itself

    def __setstate__(self, state: Any) -> None:
        self.__init__(*state[0])
        if self._identity() != state[1]:
            raise InputError(f"{self._asked[0]} has been packed again since it was opened.")

    def _identity(self) -> list[object]:
        tokens, spans = self._files.tokens, self._files.spans
        ends = (one[some] for one in (tokens, spans) for some in np.s_[:_SAMPLED, -_SAMPLED:])
        return [self._files.described, *map(array_fingerprint, ends)]

    def __len__(self) -> int:
        return -(-len(self._files.tokens) // self.sequence_length)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        files, length = self._files, self.sequence_length
        start = range(len(self))[operator.index(index)] * length
        # With one token more, which is the last label if a document goes on there.
        places = np.arange(start, start + length + 1)
        rows = files.rows_between(start, start + length)
        starts, stops = files.spans[rows].T
        spans = starts.searchsorted(places, "right") - 1
        is_real = places < stops[spans]
        stored = np.minimum(places, len(files.tokens) - 1)
        tokens = np.where(is_real, files.tokens[stored].astype(np.int64), self.pad_id)
        goes_on = is_real[1:] & (spans[1:] == spans[:-1])
        positions = places - np.maximum(starts, start)[spans]
        sample = {
            "tokens": tokens[:-1],
            "labels": np.where(goes_on, tokens[1:], self.pad_id),
            "tokens_mask": is_real[:-1],
            "loss_mask": goes_on if files.mask is None else goes_on & files.mask[stored[1:]],
            "document_ids": np.where(is_real, rows.start + spans, -1)[:-1],
            "position_ids": np.where(is_real, positions, 0)[:-1],
        }
        return {name: torch.from_numpy(values) for name, values in sample.items()}

    def origin(self, token: int) -> dict[str, Any] | None:
        """The table's row for a place in the `.bin`, with its id, file and line. None for a pad."""
        return self._files.origin(operator.index(token))
