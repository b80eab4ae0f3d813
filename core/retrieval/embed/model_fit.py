"""What the model and the tokenizer make of a corpus: chunks cut short, and scripts not known."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.reader import Corpus
from ....storage.corpus.vectors import ChunkVectors, VectorPiece
from ....storage.folder.pieces import PieceList
from .encoder import Encoder

_BLOCK_CHUNKS = 1 << 16
_TOKENIZED_CHUNKS = 1024
_SAMPLE_CHUNKS = 512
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


def script_warnings(corpus: Corpus, encoder: Encoder) -> Iterator[str]:
    chunks = np.unique(np.linspace(0, len(corpus) - 1, _SAMPLE_CHUNKS, dtype=np.int64))
    texts = corpus.texts(chunks)
    sizes = [len(corpus.tokens(chunk)) for chunk in chunks.tolist()]
    if (share := np.mean(list(map(_is_spelled_out, texts, sizes)))) > _MOST_FOREIGN:
        yield (
            f"The tokenizer does not know the script of about {share:.0%} of the chunks, so they "
            "hold little text. Choose a multilingual --tokenizer, such as "
            "FacebookAI/xlm-roberta-base."
        )
    ids, unknown = _model_tokens(encoder, texts)
    foreign = [
        not text.isascii()
        and (own.count(unknown) > len(own) / 5 or _is_spelled_out(text, len(own)))
        for text, own in zip(texts, ids, strict=True)
    ]
    if (share := np.mean(foreign)) > _MOST_FOREIGN:
        yield (
            f"The model does not know the script of about {share:.0%} of the chunks, so their "
            "neighbours are poor. Choose a multilingual --model, such as "
            "paraphrase-multilingual-MiniLM-L12-v2."
        )


def _model_tokens(encoder: Encoder, texts: list[str]) -> tuple[Sequence[list[int]], int]:
    """Each text's ids, and the id of the unknown token, or -1."""
    tokenizer = encoder.model.tokenizer
    if hasattr(tokenizer, "encode_batch_fast"):  # a static model has the bare library's
        unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
        ids = [one.ids for one in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    elif hasattr(tokenizer, "unk_token_id"):
        unknown = tokenizer.unk_token_id
        ids = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    else:
        unknown, ids = None, [[] for _ in texts]
    return ids, -1 if unknown is None else unknown


def _is_spelled_out(text: str, tokens: int) -> bool:
    """Mostly beyond ASCII, with about a token a letter, or over one where a sign is a word."""
    letters = [one for one in text if one.isalpha() and not one.isascii()]
    characters = len("".join(text.split()))
    if 2 * len(letters) <= characters:
        return False
    wide = sum(unicodedata.east_asian_width(one) == "W" for one in letters)
    return tokens > 0.8 * characters + 0.5 * wide
