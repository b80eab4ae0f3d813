"""Where each chunk stands in its document's text, in characters.

Most tokenizers give the text back exactly, which its hash proves. For the others, such as one that
lowers the case, the input is read again.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ....storage.corpus.result import Result
from ....storage.corpus.side_pieces import recorded_inputs
from ....storage.errors import InputError, warn_once
from ....storage.formats.documents import Document
from ....storage.hashing import text_key
from ....storage.inputs.parts import read_documents
from ....storage.progress import unwatched
from ...corpus.files import corpus_fields, corpus_files
from ...corpus.settings import ReadingSettings
from ...models.locating import locate_tokenizer
from ...text.tokenizer import load_tokenizer
from ..chunk.chunking import chunk_spans

_TEXT_HASH = 8  # bytes of a content hash that are always the text's


def character_spans(result: Result) -> np.ndarray:
    """A start and an end for each chunk, or -1 for both, with a warning, where they are unknown."""
    try:
        finder = _Finder(result)
    except InputError as error:
        warn_once(f"The chunks' character spans are left empty. {error}")
        return np.full((len(result), 2), -1, np.int32)
    waiting: dict[bytes, list[int]] = {}
    for document in np.flatnonzero(np.diff(finder.firsts)).tolist():
        if not finder.from_tokens(document):
            waiting.setdefault(finder.hash_of(document), []).append(document)
    for text in _input_texts(result) if waiting else ():
        for document in waiting.pop(text_key(text)[:_TEXT_HASH], ()):
            finder.from_text(document, text)
    if unknown := np.count_nonzero(finder.spans[:, 0] < 0):
        warn_once(
            f"{unknown:,} chunks of {result.path} have no character span: their tokens do not give "
            "the text back, and the input has moved or changed. Update the result first."
        )
    return finder.spans


class _Finder:
    def __init__(self, result: Result) -> None:
        self._corpus, name = result.corpus, result.manifest.settings["tokenizer"]
        self._tokenizer, self._layout = load_tokenizer(locate_tokenizer(name)), result.corpus.layout
        if self._tokenizer.vocabulary != self._layout.vocabulary:
            raise InputError(
                f"The tokenizer {name} is not the one that {result.path} was chunked with."
            )
        documents = np.arange(self._corpus.table.documents + 1)
        self.firsts = self._corpus.chunk_documents.searchsorted(documents)
        self.spans = np.full((len(result), 2), -1, np.int32)
        self._hashes = self._corpus.table.content_hashes

    def hash_of(self, document: int) -> bytes:
        return self._hashes[document].tobytes()[:_TEXT_HASH]

    def from_tokens(self, document: int) -> bool:
        tokens = self._corpus.tokens_onward(self.firsts[document])
        data = self._tokenizer.decode_packed(tokens, np.array([[0, len(tokens)]])).values
        if text_key(text := data.tobytes().decode())[:_TEXT_HASH] != self.hash_of(document):
            return False
        if (sizes := self._tokenizer.token_sizes) is None:
            self.from_text(document, text)
            return True
        edges = np.r_[0, np.cumsum(sizes[tokens])][self._token_spans(len(tokens))]
        if not text.isascii():  # a character that a chunk's edge cuts is in neither chunk
            is_first = np.r_[data & 0xC0 != 0x80, True]
            edges = np.minimum(edges, len(data))
            edges = np.r_[0, np.cumsum(is_first)][edges] - [0, 1] * ~is_first[edges]
        self._set(document, edges)
        return True

    def from_text(self, document: int, text: str) -> None:
        count = len(self._corpus.tokens_onward(self.firsts[document]))
        places = self._tokenizer.token_places(text)
        # An end-of-document token stands nowhere in the text.
        if places is not None and len(places) in (count, count - 1):
            places, (starts, stops) = np.r_[places, [[len(text)] * 2]], self._token_spans(count).T
            self._set(document, np.column_stack([places[starts, 0], places[stops - 1, 1]]))

    def _token_spans(self, count: int) -> np.ndarray:
        return chunk_spans(count, self._layout.size, self._layout.stride)

    def _set(self, document: int, edges: np.ndarray) -> None:
        self.spans[self.firsts[document] : self.firsts[document + 1]] = np.maximum(
            edges, edges[:, :1]
        )


def _input_texts(result: Result) -> Iterator[str]:
    recorded = result.manifest.settings
    settings = ReadingSettings(
        **{n: recorded[n] for n in ReadingSettings.model_fields if n in recorded}
    )
    with suppress(InputError):
        for file in corpus_files(recorded_inputs(result.path, result.manifest), settings).files:
            records = read_documents(file, corpus_fields(settings), unwatched)
            yield from (record.text for record in records if isinstance(record, Document))
