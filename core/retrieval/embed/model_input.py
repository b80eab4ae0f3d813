"""The ids that an embedding model reads: its prompt, its special tokens and its truncation."""

import numpy as np
from tokenizers import Tokenizer

from ....storage.ragged import Ragged
from ..chunk.slicing import slices
from ..chunk.word_cache import WordCache, library_ids


class ModelInput:
    def __init__(self, tokenizer: Tokenizer, prompt: str | None, special_tokens: bool) -> None:
        self._prompt = np.frombuffer((prompt or "").encode(), np.uint8)
        self._special_tokens = special_tokens
        self._tokenizer = _unpadded_copy(tokenizer)
        self._truncation = tokenizer.truncation
        untruncated = _unpadded_copy(tokenizer)
        untruncated.no_truncation()
        sample = untruncated.encode("a", add_special_tokens=special_tokens)
        own = np.flatnonzero(np.array(sample.special_tokens_mask) == 0)
        self._cache = WordCache.of(untruncated) if len(own) == 1 else None
        if self._cache:
            self._head, _, self._tail = np.split(np.array(sample.ids), [own[0], own[0] + 1])

    def __call__(self, texts: Ragged) -> Ragged:
        if len(self._prompt):
            texts = slices(texts.values, texts.offsets[:-1], texts.offsets[1:], self._prompt)
        if self._cache is None:
            return library_ids(self._tokenizer, texts.strings(), self._special_tokens)
        ids = self._cache.encode(texts)
        starts, stops = ids.offsets[:-1], ids.offsets[1:]
        if self._truncation:
            room = max(self._truncation["max_length"] - len(self._head) - len(self._tail), 0)
            if self._truncation["direction"] == "left":
                starts = stops - np.minimum(ids.lengths, room)
            else:
                stops = starts + np.minimum(ids.lengths, room)
        return slices(ids.values, starts, stops, self._head, self._tail)


def _unpadded_copy(tokenizer: Tokenizer) -> Tokenizer:
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.encode_special_tokens = tokenizer.encode_special_tokens
    copy.no_padding()
    return copy
