"""The passages of an indexed corpus that lie nearest to questions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...storage.corpus.result import open_result
from ...storage.errors import InputError
from ...storage.evaluation.questions import Question
from ...storage.progress import Advance
from ..embed.embedding import Embedding
from ..models.locating import locate_tokenizer
from ..search.database import Database, require_text
from ..search.text_search import embedding_of, nearest_chunks, query_embedding
from ..text.tokenizer import Tokenizer, load_tokenizer


class Passage(NamedTuple):
    chunk: int
    document_id: str
    similarity: float
    text: str  # the chunk and its continuation


@dataclass(frozen=True)
class IndexedCorpus:
    """One snapshot, with the model and the tokenizer that it was built with."""

    database: Database
    embedding: Embedding
    tokenizer: Path

    def for_queries(self, prefix: str | None) -> "IndexedCorpus":
        """To find what answers a question, not what says the same."""
        embedding = query_embedding(self.database.open(), self.embedding, prefix)
        return replace(self, embedding=embedding)


def resolve_corpus(path: Path, device: str, trusted: bool) -> IndexedCorpus:
    database, found = indexed_text(path, None)
    return IndexedCorpus(database, embedding_of(database.open(), None, device, trusted), found)


def indexed_text(path: Path, tokenizer: str | None) -> tuple[Database, Path]:
    """A snapshot, and the tokenizer that gives its text."""
    result = open_result(path)
    require_text(result)
    name = tokenizer or result.manifest.settings["tokenizer"]
    found = locate_tokenizer(name)
    if cached_tokenizer(found).vocabulary != result.corpus.layout.vocabulary:
        raise InputError(f"The tokenizer {name} is not the one that {path} was chunked with.")
    return Database(result.path, result.snapshot), found


@lru_cache(maxsize=1)
def cached_tokenizer(path: Path) -> Tokenizer:
    return load_tokenizer(path)


def nearest_passages(
    source: IndexedCorpus, questions: list[Question], count: int, advance: Advance
) -> list[list[Passage]]:
    """For each question, up to `count` passages that do not overlap, the nearest first."""
    result, tokenizer = source.database.open(), cached_tokenizer(source.tokenizer)
    corpus = result.corpus
    length = 2 * corpus.layout.size
    overlapping = 2 * -(-length // corpus.layout.stride) - 1
    texts = ["\n".join([question.text, *question.choices]) for question in questions]
    top = nearest_chunks(result, source.embedding, texts, 1 + (count - 1) * overlapping, advance)

    def passages(chunks: np.ndarray, scores: np.ndarray) -> Iterator[Passage]:
        taken: list[range] = []
        for chunk, score in zip(chunks[chunks >= 0].tolist(), scores.tolist(), strict=False):
            tokens = corpus.tokens_onward(chunk)[:length]
            # The gap keeps the spans of different documents apart.
            owner = int(corpus.chunk_documents[chunk])
            start = chunk * corpus.layout.stride + owner * length
            span = range(start, start + len(tokens))
            if len(taken) < count and not any(span[0] in t or t[0] in span for t in taken):
                taken.append(span)
                [text] = tokenizer.decode([tokens.tolist()])
                yield Passage(chunk, corpus.document_id(owner), score, text.strip())

    return [list(passages(*row)) for row in zip(top.ids, top.scores, strict=True)]
