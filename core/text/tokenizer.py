"""Text to tokens and back, without ever decoding half a character."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...storage.arrays import spans as blocks
from ...storage.corpus.chunks import Vocabulary
from ...storage.errors import InputError, first_line
from ...storage.hashing import fingerprint
from ...storage.ragged import Ragged
from .byte_level import BYTE_OF_SYMBOL, decode_spans, token_bytes
from .word_cache import WordCache

_BLOCK_TOKENS = 1 << 18  # as Python integers
_REPLACEMENT = "\ufffd"
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class Tokenizer(ABC):
    vocabulary_size: int
    end_of_document: int | None
    pad: int | None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        size = self.vocabulary_size
        tokens = [self._token(number) for number in range(size) if number != self.pad]
        return Vocabulary(size, size if self.pad is None else self.pad, fingerprint(tokens))

    @abstractmethod
    def encode(self, texts: list[str]) -> list[list[int]]:
        """Adds no special tokens."""

    def id_of(self, token: str) -> int | None:
        return next((n for n in range(self.vocabulary_size) if self._token(n) == token), None)

    def encode_packed(self, texts: list[str]) -> Ragged:
        return self.encode_bytes(Ragged.of_strings(texts))

    def encode_bytes(self, texts: Ragged) -> Ragged:
        return Ragged.of_ids(self.encode(texts.strings()))

    def token_places(self, text: str) -> np.ndarray | None:
        """Each token's first character in the text, and its end, if the tokenizer can say."""
        return None

    @cached_property
    def token_sizes(self) -> np.ndarray | None:
        """In bytes, if a text is just its tokens' bytes in a row."""
        return None

    def decode_packed(self, tokens: np.ndarray, spans: np.ndarray) -> Ragged:
        """`decode` of each span of the tokens."""
        size = max(_BLOCK_TOKENS // int(np.diff(spans).max(initial=1)), 1)
        return Ragged.of_strings(
            text
            for block in blocks(len(spans), size)
            for text in self.decode([tokens[a:b].tolist() for a, b in spans[block].tolist()])
        )

    def decode(self, chunks: list[list[int]]) -> list[str]:
        """Leave out special tokens, and any character that is cut by a chunk's edge."""
        return [
            self._decode_whole_characters(ids) if _REPLACEMENT in text else text
            for ids, text in zip(chunks, self._decode(chunks), strict=True)
        ]

    @abstractmethod
    def _decode(self, chunks: list[list[int]]) -> list[str]: ...

    @abstractmethod
    def _token(self, token_id: int) -> str: ...

    def _decode_whole_characters(self, ids: list[int]) -> str:
        """For vocabularies that spell rare characters as one `<0xNN>` token a byte."""
        matches = [_BYTE_TOKEN.fullmatch(self._token(token_id)) for token_id in ids]
        data = bytes(int(match[1], 16) if match else ord(" ") for match in matches)
        start = 0
        while start < len(data) and _continues_character(data[start]):
            start += 1
        stop = start + len(data[start:].decode(errors="ignore").encode())
        return self._decode([ids[start:stop]])[0]


def _continues_character(byte: int) -> bool:
    return byte & 0b1100_0000 == 0b1000_0000


class _SentencePiece(Tokenizer):
    def __init__(self, path: Path) -> None:
        import sentencepiece

        self._model: Any = sentencepiece.SentencePieceProcessor()
        self._model.Load(str(path))
        self.vocabulary_size = self._model.get_piece_size()
        self.end_of_document = self._model.eos_id() if self._model.eos_id() >= 0 else None
        self.pad = self._model.pad_id() if self._model.pad_id() >= 0 else None

    def encode(self, texts: list[str]) -> list[list[int]]:
        return self._model.encode(texts)

    def token_places(self, text: str) -> np.ndarray:
        found: Any = self._model.encode(text, return_type="offset_mapping")
        return np.array(found["offsets"], np.int64).reshape(-1, 2)

    def _decode(self, chunks: list[list[int]]) -> list[str]:
        return [self._model.decode(ids) for ids in chunks]

    def _token(self, token_id: int) -> str:
        return self._model.id_to_piece(token_id)


class _HuggingFace(Tokenizer):
    """A tokenizer that transformers runs in Python."""

    def __init__(self, tokenizer: Any, special_as_text: bool) -> None:
        self._tokenizer = tokenizer
        self._special_as_text = special_as_text
        self.pad = tokenizer.pad_token_id
        self.vocabulary_size = max(tokenizer.get_vocab().values()) + 1
        ends = (tokenizer.eos_token_id, tokenizer.sep_token_id)
        self.end_of_document = next((token for token in ends if token is not None), None)

    def encode(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "verbose": False}
        encoded = self._tokenizer(texts, split_special_tokens=self._special_as_text, **options)
        return encoded["input_ids"]

    def _decode(self, chunks: list[list[int]]) -> list[str]:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return [self._tokenizer.decode(ids, **options) for ids in chunks]

    def _token(self, token_id: int) -> str:
        return self._tokenizer.convert_ids_to_tokens(token_id)


class _HuggingFaceFast(_HuggingFace):
    """A tokenizer of the tokenizers library, called directly so that batches use every core."""

    def __init__(self, tokenizer: Any, special_as_text: bool) -> None:
        super().__init__(tokenizer, special_as_text)
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = special_as_text
        self._added = self._backend.get_added_tokens_decoder()
        decoder = self._backend.decoder
        self._byte_level = decoder is not None and b'"ByteLevel"' in decoder.__getstate__()
        self._cache = WordCache.of(self._backend)

    @cached_property
    def _spellings(self) -> Ragged | None:
        return token_bytes(self._backend, self.vocabulary_size)

    def token_places(self, text: str) -> np.ndarray:
        places = self._backend.encode(text, add_special_tokens=False).offsets
        return np.array(places, np.int64).reshape(-1, 2)

    @cached_property
    def token_sizes(self) -> np.ndarray | None:
        return None if self._spellings is None else self._spellings.lengths

    def encode_bytes(self, texts: Ragged) -> Ragged:
        return super().encode_bytes(texts) if self._cache is None else self._cache.encode(texts)

    def decode_packed(self, tokens: np.ndarray, spans: np.ndarray) -> Ragged:
        if self._spellings is None:
            return super().decode_packed(tokens, spans)
        return decode_spans(self._spellings, tokens, spans)

    def encode(self, texts: list[str]) -> list[list[int]]:
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def _decode(self, chunks: list[list[int]]) -> list[str]:
        return self._backend.decode_batch(chunks, skip_special_tokens=True)

    def _token(self, token_id: int) -> str:
        return self._backend.id_to_token(token_id) or ""

    def _decode_whole_characters(self, ids: list[int]) -> str:
        if not self._byte_level:
            return super()._decode_whole_characters(ids)
        return b"".join(map(self._token_bytes, ids)).decode(errors="ignore")

    def _token_bytes(self, token_id: int) -> bytes:
        if added := self._added.get(token_id):
            return b"" if added.special else added.content.encode()
        return bytes(BYTE_OF_SYMBOL[symbol] for symbol in self._backend.id_to_token(token_id))


def load_tokenizer(path: Path) -> Tokenizer:
    if path.is_file() and path.suffix.lower() != ".json":
        with loading_tokenizer(path):
            return _SentencePiece(path)
    return wrap_tokenizer(load_pretrained(path), special_as_text=True)


def load_pretrained(path: Path) -> Any:
    """As transformers has it."""
    with loading_tokenizer(path):
        from transformers import AutoTokenizer, PreTrainedTokenizerFast

        if path.is_file():
            return PreTrainedTokenizerFast(tokenizer_file=str(path))
        return AutoTokenizer.from_pretrained(path, trust_remote_code=False)


@contextmanager
def loading_tokenizer(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the tokenizers library raises bare Exception
        raise InputError(f"Cannot load --tokenizer {path}: {first_line(error)}") from error


def wrap_tokenizer(tokenizer: Any, special_as_text: bool) -> Tokenizer:
    """With `special_as_text`, a document that spells out a special token does not get its id."""
    return (_HuggingFaceFast if tokenizer.is_fast else _HuggingFace)(tokenizer, special_as_text)


def require_vocabulary(tokenizer: Tokenizer, side_facts: dict[str, Any], dataset: Path) -> None:
    recorded = side_facts.get("vocabulary")
    if recorded and recorded["fingerprint"] != tokenizer.vocabulary.fingerprint:
        raise InputError(
            f"{dataset} was made with another tokenizer, of {recorded['size']:,} tokens. "
            "Name that one."
        )
