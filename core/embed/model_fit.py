"""What the model and the tokenizer make of a corpus: chunks cut short, and scripts not known."""

import unicodedata
from collections.abc import Callable

import numpy as np

from ...storage.arrays import spans
from ...storage.corpus.reader import Corpus
from ...storage.corpus.vectors import ChunkVectors, VectorPiece
from ...storage.errors import warn_once
from ...storage.folder.pieces import PieceList
from .encoder import Encoder
from .scripts import check_scripts, has_other_scripts, sampled
from .vector_store import Texts

_BLOCK_CHUNKS = 1 << 16
_TOKENIZED_CHUNKS = 1024
_MOST_FOREIGN = 0.05  # of the chunks


def count_truncated(corpus: Corpus, vectors: ChunkVectors, encoder: Encoder) -> int:
    """From the marks beside the vectors. Texts whose pieces have none are tokenised again."""
    stored = PieceList.listed(corpus.table.root, vectors.links.vector_pieces)
    marked = np.array([piece.holds(VectorPiece.truncated) for piece in stored.pieces])
    marks, count = stored.stacked(VectorPiece.truncated), 0
    for block in spans(len(corpus), _BLOCK_CHUNKS):
        rows = vectors.rows[block]
        known = marked[marks.locate(rows)[0]]
        count += marks[rows[known]].sum() if known.any() else 0
        others = block.start + np.flatnonzero(~known)
        for part in spans(len(others), _TOKENIZED_CHUNKS):
            batches = encoder.forward.batches(corpus.text_bytes(others[part]), encoder.batch_tokens)
            count += sum(batch.truncated.sum() for batch in batches)
    return int(count)


def truncation_warning(truncated: int, chunks: int, encoder: Encoder) -> str:
    return (
        f"{truncated:,} of the {chunks:,} chunks are truncated: the model reads only "
        f"{encoder.window:,} of its own tokens. Lower --chunk-size."
    )


def check_fit(texts: Texts, load: Callable[[], Encoder], is_default: bool) -> None:
    """Of all the texts, so that an update with a few foreign pages is judged as a first run is."""
    rows = sampled(len(texts.text_keys))
    sample = [one.decode(errors="replace") for one in texts.text_bytes(rows).byte_strings()]
    if isinstance(texts, Corpus):
        sizes = [len(texts.tokens(chunk)) for chunk in rows.tolist()]
        if (share := np.mean(list(map(_is_spelled_out, sample, sizes)))) > _MOST_FOREIGN:
            warn_once(
                f"The tokenizer does not know the script of about {share:.0%} of the chunks, so "
                "they hold little text. Choose a multilingual --tokenizer, such as "
                "FacebookAI/xlm-roberta-base."
            )
    if has_other_scripts(sample):
        check_scripts(sample, load().model, is_default)


def _is_spelled_out(text: str, tokens: int) -> bool:
    """Mostly beyond ASCII, with about a token a letter, or over one where a sign is a word."""
    if text.isascii():
        return False
    letters = [one for one in text if one.isalpha() and not one.isascii()]
    characters = len("".join(text.split()))
    if 2 * len(letters) <= characters:
        return False
    wide = sum(unicodedata.east_asian_width(one) == "W" for one in letters)
    return tokens > 0.8 * characters + 0.5 * wide
