"""The embed stage: a vector for each chunk whose text has none yet."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....storage.corpus.vectors import FitPiece, VectorPiece, VectorRows
from ....storage.folder.ownership import current_manifest
from ....storage.hashing import fingerprint
from ...job.crew import Crew
from ..chunk.joining import ChunkedCorpus
from ..job import CorpusJob
from ..settings import IndexSettings


@dataclass(frozen=True)
class EmbeddedCorpus:
    chunked: ChunkedCorpus
    vector_rows: str  # the piece
    embedded: int  # texts encoded by this run
    truncated: int = 0
    warnings: Sequence[str] = ()
    more_pieces: Sequence[str] = ()  # that the snapshot needs


def embed_corpus(
    job: CorpusJob, chunked: ChunkedCorpus, settings: IndexSettings, crew: Crew
) -> EmbeddedCorpus:
    documents, embedded = chunked.documents, 0
    if (fit := _published_fit(job, documents)) is None:
        from .new_vectors import embed_new_texts  # with PyTorch, which an idle run does without

        fit, embedded = embed_new_texts(job, documents, settings, crew)
    return EmbeddedCorpus(chunked, fit.vector_rows, embedded, fit.truncated, fit.warnings)


def _published_fit(job: CorpusJob, documents: str) -> FitPiece | None:
    """If the current result has these very chunks, with this model's vectors."""
    manifest = current_manifest(job.root)
    if manifest is None or documents not in manifest.pieces:
        return None
    # A map of documents has links of its own, and those of its chunks beside them.
    every = (name for name in manifest.pieces if name.startswith(f"{VectorRows.kind}/"))
    others = (name for name in every if name != manifest.links)
    if not (name := manifest.links if manifest.documents == documents else next(others, None)):
        return None
    fit = FitPiece.named(job.root, fingerprint(name))
    if not (fit.is_done() and (links := VectorRows(job.root, name)).seems_intact()):
        return None
    own = {piece.name: piece for piece in VectorPiece.stored(job.root, job.embedding.fingerprint)}
    whole = all(name in own and own[name].seems_intact() for name, _ in links.vector_pieces)
    return fit if whole else None
