"""The documents that a model can read. To it, any two of the others may look alike."""

from collections import Counter

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.reader import Corpus
from ....storage.errors import warn_once
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...embed.loaded import load_encoder
from ...embed.scripts import main_script, sampled, unread_scripts
from ...job.crew import Crew, even_parts
from ..job import CorpusJob

_BLOCK_CHUNKS = 1 << 15
_LEAST_FOREIGN = 0.1  # of a chunk's bytes, where a letter counts one
_MOST_UNREAD = 0.25  # of a document's chunks
# In UTF-8, these start a letter beyond Latin. 0xE2 starts punctuation and signs.
_STARTS_FOREIGN = np.isin(np.arange(256), [*range(0xCE, 0xE2), *range(0xE3, 0xF1)])


def readable_documents(job: CorpusJob, documents: str, crew: Crew) -> np.ndarray | None:
    """Marks them, and at least one, since a map needs a row. None if it reads all."""
    table = Corpus(job.root, documents).table
    parts = even_parts(table.chunks, crew.shards(), _BLOCK_CHUNKS)
    unread = sum(crew.each("scripts", _unread_chunks, job, documents, over=parts), Counter[int]())
    owners, readable = np.fromiter(unread, np.int64), np.ones(table.documents, bool)
    firsts, ends = (table.chunk_documents.searchsorted(owners, side) for side in ("left", "right"))
    readable[owners] = np.fromiter(unread.values(), np.int64) <= _MOST_UNREAD * (ends - firsts)
    if readable.all():
        return None
    warn_once(
        f"Documents in a script that the model cannot read: {np.count_nonzero(~readable):,}. "
        "They are not compared by meaning. Choose a multilingual --model."
    )
    readable[table.chunk_documents[0]] |= not (readable & table.have_chunks()).any()
    return readable


def _unread_chunks(job: CorpusJob, documents: str, part: slice, advance: Advance) -> Counter[int]:
    """How many each document has."""
    corpus, counts = Corpus(job.root, documents), Counter[int]()
    for block in spans(part.stop, _BLOCK_CHUNKS, part.start):
        chunks = np.arange(block.start, block.stop)
        if not len(chunks := chunks[_is_foreign(corpus.text_bytes(chunks))]):
            continue
        tokenizer = load_encoder(job.embedding).model.tokenizer
        if scripts := unread_scripts(corpus.texts(chunks[sampled(len(chunks))]), tokenizer):
            marks = [main_script(text) in scripts for text in corpus.texts(chunks)]
            counts.update(corpus.chunk_documents[chunks[marks]].tolist())
    return counts


def _is_foreign(texts: Ragged) -> np.ndarray:
    places = np.flatnonzero(_STARTS_FOREIGN[texts.values])
    return np.diff(places.searchsorted(texts.offsets)) > _LEAST_FOREIGN * texts.lengths
