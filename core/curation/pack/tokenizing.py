"""Each part's tokens, stored once for any seed, mix or length."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import numpy as np

from ....storage.curation.pieces import StepPiece
from ....storage.errors import InputError
from ....storage.folder.contents import Array, Fact
from ....storage.folder.pieces import drafting
from ....storage.hashing import array_fingerprint, fingerprint
from ....storage.progress import Advance
from ...compute.background import Background
from ...compute.threads import thread_count
from ...corpus.documents import Documents, StoredPart
from ...job.crew import Crew
from .encoding import Encoded, Encoding


class TokenPiece(StepPiece):
    tokens, lengths = Array(), Array()
    mask = Array()  # for the loss. It counts only if there are chats
    chats = Fact[int]()
    unfit, cause = Array(), Fact[str | None]()  # rows that the template cannot take, and why not


def tokenize(
    documents: Documents, encoding: Encoding, skipping: Sequence[str], crew: Crew
) -> list[TokenPiece]:
    """The sources in `skipping` may have chats that the template cannot take."""
    parts, counted = documents.parts, {"total": len(documents), "unit": "documents"}
    names = crew.each("tokenize", _tokenize, encoding, skipping, over=parts, **counted)
    return [TokenPiece(part.root, name) for part, name in zip(parts, names, strict=True)]


def _tokenize(
    encoding: Encoding, skipping: Sequence[str], part: StoredPart, advance: Advance
) -> str:
    piece = TokenPiece.named(part.root, fingerprint(_texts_of(part), encoding.fingerprint))
    if piece.is_intact():
        advance(part.documents)
    else:
        try:
            _store(encoding, part, piece, advance)
        except InputError as error:
            raise InputError(f"{part.source}: {error}") from error
    if piece.cause and part.source not in skipping:
        found = Documents.of([part]).described(piece.unfit[:1])
        raise InputError(
            f"{found['file'][0]}, line {found['line'][0]}: the chat template cannot take this "
            f"record: {piece.cause.rstrip('.')}. Leave such records out with --on-error skip, or "
            "give another --chat-template, or --chats text."
        )
    return piece.name


def _texts_of(part: StoredPart) -> list[object]:
    """Its name would change with the fields that are read for --mix-by or --validation."""
    rows = [*(part.column(name).to_numpy() for name in ("segment", "line")), part.sizes()]
    return [part.contents, part.fields.is_named, *map(array_fingerprint, rows)]


def _store(encoding: Encoding, part: StoredPart, piece: TokenPiece, advance: Advance) -> None:
    has_fields = any(one["made_of"].null_count < len(one) for one in part.batches("made_of"))
    done, chats, unfit, cause = 0, 0, [], None
    with drafting(part.root) as draft:
        masks = draft.appender(TokenPiece.mask, np.uint8, None) if has_fields else nullcontext()
        with (
            draft.appender(TokenPiece.tokens, encoding.encoder().dtype, None) as add_tokens,
            draft.appender(TokenPiece.lengths, np.int32, None) as add_lengths,
            masks as add_mask,
        ):
            for some in _encoded(encoding, part):
                add_tokens(tokens := some.tokens.values)
                add_lengths(some.tokens.lengths)
                if add_mask:
                    add_mask(np.ones(len(tokens), np.uint8) if some.mask is None else some.mask)
                unfit += [done + row for row in some.unfit]
                cause = cause or next(iter(some.unfit.values()), None)
                done, chats = done + len(some.tokens), chats + some.chats
                advance(len(some.tokens))
        draft.save(unfit=np.array(unfit, np.int64))
        draft.commit(piece, chats=chats, cause=cause)


def _encoded(encoding: Encoding, part: StoredPart) -> Iterator[Encoded]:
    encoder = encoding.encoder()
    with Background(thread_count()) as threads:
        for batch in part.batches("text", "own_bytes", "made_of", "is_cut"):
            yield from threads.run(encoder.records, batch, part.fields.is_named)
        yield from threads.finish()
