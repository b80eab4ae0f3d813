"""A vector for each query and passage that has none yet."""

from dataclasses import dataclass
from functools import partial

from ....storage.corpus.vectors import ChunkVectors, VectorPiece
from ....storage.folder.pieces import PieceList
from ....storage.mapping import map_array
from ...embed.embedding import Embedding
from ...embed.loaded import load_encoder
from ...embed.shards import WorkList, embed_work, piece_texts
from ...embed.vector_store import VectorStore
from ...job.crew import Crew
from .pairs import TextSet


@dataclass(frozen=True)
class Embedded:
    texts: TextSet
    links: str
    encoded: int  # by this run
    truncated: int

    @property
    def vectors(self) -> ChunkVectors:
        return ChunkVectors(self.texts.table.root, self.links)


def embed_texts(texts: TextSet, embedding: Embedding, memory: int, crew: Crew) -> Embedded:
    work = crew.one("plan-embedding", _plan, texts, embedding, memory)
    encoded = embed_work(embedding, partial(_itself, texts), work, crew.shards(), crew)
    return crew.one("link-vectors", _link, texts, embedding, memory, encoded)


def _itself(texts: TextSet) -> TextSet:
    return texts


def _plan(texts: TextSet, embedding: Embedding, memory: int) -> WorkList:
    path = VectorStore(texts.table.root, embedding.fingerprint, memory).missing(texts)
    if not (count := len(map_array(path))):
        return WorkList(path, 0)
    return WorkList(path, count, piece_texts(load_encoder(embedding), texts.mean_tokens, memory))


def _link(texts: TextSet, embedding: Embedding, memory: int, encoded: int) -> Embedded:
    links = VectorStore(texts.table.root, embedding.fingerprint, memory).link(texts, encoded)
    marks = PieceList.listed(links.root, links.vector_pieces).stacked(VectorPiece.truncated)
    return Embedded(texts, links.name, encoded, int(marks[:][links.chunk_vectors].sum()))
