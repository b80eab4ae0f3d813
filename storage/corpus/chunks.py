"""Chunk pieces: the tokens and chunk texts of documents."""

from dataclasses import dataclass
from typing import Any

from ..folder.contents import Array, Fact
from ..folder.pieces import Piece


@dataclass(frozen=True)
class Vocabulary:
    size: int
    pad: int  # the tokenizer's own, or else the first free id, as NeMo would add it
    fingerprint: str  # of every token but the pad


@dataclass(frozen=True)
class ChunkLayout:
    """How documents were cut, for readers that do not have the tokenizer."""

    size: int
    stride: int
    vocabulary: Vocabulary


def _layout(stored: dict[str, Any]) -> ChunkLayout:
    return ChunkLayout(stored["size"], stored["stride"], Vocabulary(**stored["vocabulary"]))


class StorePiece(Piece):
    """One of a family that updates add to."""

    rows = Fact[int]()
    full = Fact[bool]()  # or else the remainder of a run
    generation = Fact[int]()  # counts up with each compaction


class ChunkPiece(StorePiece):
    kind = "chunks"
    content_hashes, token_counts, chunk_counts = Array(), Array(), Array()  # of each document
    tokens = Array()
    spans, keys = Array(), Array()  # of each chunk: its place in the tokens, and its text's hash
    texts, text_offsets = Array(), Array()
    cut = Fact(_layout)

    # All that an update reads of a piece whose texts have vectors.
    LOOKED_UP = content_hashes, token_counts, chunk_counts, keys
