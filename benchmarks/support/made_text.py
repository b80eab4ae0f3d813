"""Any amount of distinct text with real text's uneven topics, and static word vectors for it.

The real text is the words of the installed packages' files. A made document follows one real
file from a random place, and splices phrases of 3 to 8 words from within 150 words of where it is.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from support.common import MODEL
from support.source_corpus import source_texts

from nearfield.core.compute.slicing import slices
from nearfield.storage.arrays import concatenated_ranges, spans

DIMENSIONS = 256
_REAL_WORDS = 40_000_000
_WORD = re.compile(rb"[A-Z]?[a-z]+")
_REACH = 150
_MEDIAN_PHRASES = 200
_WORDS_PER_CHUNK = 54  # of 64 GPT-2 tokens


class MadeText:
    def __init__(self) -> None:
        files, words = {}, 0
        for text in source_texts():
            if len(found := _WORD.findall(text.encode())) >= 2 * _REACH:
                files[b" ".join(found) + b" "] = len(found)
                if (words := words + len(found)) >= _REAL_WORDS:
                    break
        self._bytes = np.frombuffer(b"".join(files), np.uint8)
        self._word_starts = np.r_[0, np.flatnonzero(self._bytes == ord(" ")) + 1]
        self._file_starts = np.cumsum([0, *files.values()])
        self.description = f"{self._file_starts[-1]:,} words of {len(files):,} real files"

    def documents(self, words: int, seed: int) -> Iterator[str]:
        rng = np.random.default_rng(seed)
        while words > 0:
            for text in self._thousand(rng):
                yield text
                if (words := words - text.count(" ")) <= 0:
                    return

    def write(self, path: Path, chunks: int) -> None:
        with path.open("w") as file:
            for number, text in enumerate(self.documents(chunks * _WORDS_PER_CHUNK, 0)):
                file.write(json.dumps({"id": f"doc-{number}", "text": text}) + "\n")

    def _thousand(self, rng: np.random.Generator) -> list[str]:
        counts = rng.lognormal(np.log(_MEDIAN_PHRASES), 0.8, 1000).astype(int) + 1
        places = np.repeat(rng.integers(self._file_starts[-1], size=len(counts)), counts)
        files = np.searchsorted(self._file_starts, places, "right") - 1
        first, length = self._file_starts[files], np.diff(self._file_starts)[files] - 8
        places += 5 * concatenated_ranges(0 * counts, counts)
        places = first + (places - first + rng.integers(-_REACH, _REACH, len(places))) % length
        stops = places + rng.integers(3, 9, len(places))
        phrases = slices(self._bytes, self._word_starts[places], self._word_starts[stops])
        edges, data = phrases.offsets[np.cumsum([0, *counts])], phrases.values.tobytes()
        return [data[edges[n] : edges[n + 1]].decode() for n in range(len(counts))]

    def save_model(self, folder: Path) -> None:
        save_static_model(folder, list(self.documents(1_000_000, 1)))


def save_static_model(folder: Path, sample: list[str]) -> None:
    """MiniLM's own word vectors, centred, reduced, and weighted down where common in the sample."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    teacher = SentenceTransformer(MODEL, device="cpu")
    tokenizer = Tokenizer.from_str(teacher.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_truncation()
    tokenizer.no_padding()
    table = teacher[0].auto_model.get_input_embeddings().weight.detach()
    shares = torch.zeros(len(table))
    for part in spans(len(sample), 100):
        for found in tokenizer.encode_batch_fast(sample[part], add_special_tokens=False):
            shares += torch.bincount(torch.tensor(found.ids), minlength=len(table))
    shares /= shares.sum()
    weights = 1e-3 / (1e-3 + shares)
    table = table - (weights * shares) @ table / (weights @ shares)
    table = weights[:, None] * table @ torch.linalg.svd(table, False).Vh[:DIMENSIONS].T
    words = StaticEmbedding(tokenizer, embedding_weights=table.contiguous())
    model = SentenceTransformer(modules=[words], device="cpu")
    model.save(str(folder), create_model_card=False)
