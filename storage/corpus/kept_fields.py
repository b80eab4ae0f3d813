"""The fields of users' records that a result carries along."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import spans
from ..folder.contents import Array, Fact
from ..folder.pieces import Piece
from ..hashing import array_fingerprint, fingerprint
from ..ragged import Ragged, string_at

_BLOCK_ROWS = 1 << 16


class FieldsPiece(Piece):
    """A JSON list of values for each document, or for each row of bare vectors."""

    kind = "fields"
    names = Fact[list[str]]()
    values, offsets = Array(), Array()

    def of(self, number: int) -> dict[str, Any]:
        return self._named(string_at(self.values, self.offsets, number))

    def _named(self, spelled: str) -> dict[str, Any]:
        return dict(zip(self.names, json.loads(spelled) or [None] * len(self.names), strict=True))

    def column(self, name: str) -> Iterator[list[Any]]:
        """In blocks."""
        stored, place = Ragged(self.values, self.offsets), self.names.index(name)
        for block in spans(len(stored), _BLOCK_ROWS):
            rows = json.loads(b"[%b]" % b",".join(stored.part(block).byte_strings()))
            yield [row[place] if row else None for row in rows]


def spelled(values: Sequence[Any] | dict[str, Any]) -> str:
    """What JSON lacks becomes text: bytes in hexadecimal, and a date in ISO form."""

    def as_text(value: Any) -> str:
        return value.hex() if isinstance(value, bytes) else str(value)

    return json.dumps(values, default=as_text).replace("\\udcff", "\\ufffd")


def write_fields(root: Path, names: Sequence[str], values: Ragged) -> FieldsPiece:
    name = fingerprint(names, *map(array_fingerprint, (values.values, values.offsets)))
    if not (piece := FieldsPiece.named(root, name)).seems_intact():
        piece.write(names=names, values=np.asarray(values.values), offsets=values.offsets)
    return piece
