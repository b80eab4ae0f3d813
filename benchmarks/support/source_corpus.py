"""Real text that any machine has: the source files of its installed Python packages."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from support.common import write_corpus

from nearfield.core.compute.devices import worker_threads
from nearfield.core.models.locating import locate_tokenizer
from nearfield.core.text.tokenizer import load_tokenizer
from nearfield.storage.arrays import spans

CHUNK_SIZE = 64
SUFFIXES = {".py", ".pyi", ".pyx", ".h", ".hpp", ".cuh", ".md", ".rst"}
LARGEST_FILE = 1 << 20


class SourceCorpus:
    """Where the files are too few for so many chunks, the chunks overlap."""

    def __init__(self, tokenizer: str, chunks: int) -> None:
        distinct, characters = {}, 0
        for text in source_texts():
            characters += 0 if text in distinct else len(text)
            distinct[text] = None
            if characters > 8 * CHUNK_SIZE * chunks:
                break
        self.texts = list(distinct)
        encode = load_tokenizer(locate_tokenizer(tokenizer)).encode_packed
        with worker_threads() as pool:
            parts = pool.map(
                lambda part: encode(self.texts[part]).lengths, spans(len(distinct), 64)
            )
            self.tokens = np.concatenate(list(parts))
        beyond_first = np.maximum(self.tokens - CHUNK_SIZE, 0)
        self.stride = int(np.clip(beyond_first.sum() // chunks, 1, CHUNK_SIZE))
        self._chunks = np.cumsum(-(-beyond_first // self.stride) + 1)

    def first(self, chunks: int) -> list[str]:
        return self.texts[: np.searchsorted(self._chunks, chunks) + 1]

    def write(self, path: Path, chunks: int) -> None:
        numbered = enumerate(self.first(chunks))
        write_corpus(path, ({"id": str(number), "text": text} for number, text in numbered))


def source_texts() -> Iterator[str]:
    packages = Path(torch.__file__).parent.parent
    paths = sorted(str(path) for path in packages.rglob("*") if path.suffix in SUFFIXES)
    random.Random(0).shuffle(paths)
    for path in map(Path, paths):
        if path.is_file() and 0 < path.stat().st_size <= LARGEST_FILE:
            yield path.read_text("utf-8", errors="replace")
