"""The files of `pack`: Megatron's two for each split, and what stands beside them."""

from pathlib import Path
from typing import NamedTuple, Self

TRAIN, VALIDATION = SPLITS = "train", "validation"
DESCRIPTION, LEFT_OUT = "tokens.json", "left_out.parquet"


class SplitFiles(NamedTuple):
    """In the order in which they are published. A span is a document, or a cut piece of one."""

    table: Path  # a row for each span, with its origin
    spans: Path  # the same rows, to be mapped: each one's start and stop
    mask: Path  # a byte for each token, 1 where the loss counts. Only if there are chats
    bin: Path
    idx: Path

    @classmethod
    def of(cls, folder: Path, split: str) -> Self:
        endings = "parquet", "spans.npy", "mask", "bin", "idx"
        return cls(*(folder / f"{split}.{ending}" for ending in endings))


NAMES = [DESCRIPTION, LEFT_OUT]
NAMES += [path.name for split in (VALIDATION, TRAIN) for path in SplitFiles.of(Path(), split)]
