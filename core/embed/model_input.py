"""The ids that an embedding model reads: its prompt, its special tokens and its truncation."""

import numpy as np
from tokenizers import Tokenizer

from ...storage.ragged import Ragged
from ..compute.slicing import slices, take
from ..text.word_cache import WordCache, library_ids, unpadded_copy


class ModelInput:
    def __init__(self, tokenizer: Tokenizer, prompt: str | None, special_tokens: bool) -> None:
        self._prompt = np.frombuffer((prompt or "").encode(), np.uint8)
        self._special_tokens = special_tokens
        self._truncation = tokenizer.truncation
        self._whole = unpadded_copy(tokenizer)
        self._whole.no_truncation()
        sample = self._whole.encode("a", add_special_tokens=special_tokens)
        own = np.flatnonzero(np.array(sample.special_tokens_mask) == 0)
        self._cache = WordCache.of(self._whole) if len(own) == 1 else None
        if self._cache:
            self._head, _, self._tail = np.split(np.array(sample.ids), [own[0], own[0] + 1])
        else:
            self._tokenizer = unpadded_copy(tokenizer)

    def __call__(self, texts: Ragged) -> tuple[Ragged, np.ndarray]:
        """The ids, and for each text whether some were cut off."""
        if len(self._prompt):
            texts = slices(texts.values, texts.offsets[:-1], texts.offsets[1:], self._prompt)
        window = self._truncation["max_length"] if self._truncation else 1 << 62
        if self._cache is None:
            ids = library_ids(self._tokenizer, texts.strings(), self._special_tokens)
            full = take(texts, np.flatnonzero(cut := ids.lengths >= window)).strings()
            cut[cut.nonzero()] = (
                library_ids(self._whole, full, self._special_tokens).lengths > window
            )
            return ids, cut
        ids = self._cache.encode(texts)
        starts, stops = ids.offsets[:-1], ids.offsets[1:]
        kept = np.minimum(ids.lengths, max(window - len(self._head) - len(self._tail), 0))
        if self._truncation and self._truncation["direction"] == "left":
            starts = stops - kept
        return slices(ids.values, starts, starts + kept, self._head, self._tail), kept < ids.lengths
