"""Decoding byte-level tokens, such as GPT-2's, where each token stands for fixed bytes."""

import numpy as np
from tokenizers import Tokenizer, decoders

from ...storage.ragged import Ragged
from ..compute.compiled import inlined, kernel
from ..compute.slicing import append, frozen


def _alphabet() -> dict[str, int]:
    """Visible Latin-1 bytes stand for themselves; the others take the code points from 256."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = sorted(set(range(256)) - set(visible))
    return {chr(byte): byte for byte in visible} | {
        chr(256 + place): byte for place, byte in enumerate(hidden)
    }


BYTE_OF_SYMBOL = _alphabet()


def token_bytes(tokenizer: Tokenizer, size: int) -> Ragged | None:
    """A row for each id, or None unless decoding is just the joining of these."""
    added = tokenizer.get_added_tokens_decoder()
    plain = all(token.special or token.content.isascii() for token in added.values())
    if not isinstance(tokenizer.decoder, decoders.ByteLevel) or not plain:
        return None
    rows = [b""] * size
    try:
        for token, number in tokenizer.get_vocab(with_added_tokens=False).items():
            if number not in added:
                rows[number] = bytes(map(BYTE_OF_SYMBOL.__getitem__, token))
    except KeyError:
        return None
    for number, token in added.items():
        rows[number] = b"" if token.special else token.content.encode()
    return Ragged.of_lengths(np.frombuffer(b"".join(rows), np.uint8), list(map(len, rows)))


def decode_spans(vocabulary: Ragged, tokens: np.ndarray, spans: np.ndarray) -> Ragged:
    """The text of each span, without the bytes that are no whole character."""
    tokens, spans, offsets = frozen(tokens), frozen(spans), np.zeros(len(spans) + 1, np.int64)
    data = np.empty(_spelled_length(vocabulary.offsets, tokens, spans), np.uint8)
    _decode(vocabulary.values, vocabulary.offsets, tokens, spans, data, offsets)
    return Ragged(data[: offsets[-1]], offsets)


@kernel
def _spelled_length(edges: np.ndarray, tokens: np.ndarray, spans: np.ndarray) -> int:
    total = 0
    for row in range(len(spans)):
        for token in tokens[spans[row, 0] : spans[row, 1]]:
            total += edges[token + 1] - edges[token]
    return int(total)


@kernel
def _decode(
    spelling: np.ndarray,
    edges: np.ndarray,
    tokens: np.ndarray,
    spans: np.ndarray,
    data: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for row in range(len(spans)):
        filled = offsets[row]
        for token in tokens[spans[row, 0] : spans[row, 1]]:
            filled = append(data, filled, spelling, edges[token], edges[token + 1])
        offsets[row + 1] = offsets[row] + _keep_characters(data[offsets[row] : filled])


@kernel
def _keep_characters(data: np.ndarray) -> int:
    """In place, as `decode(errors="ignore")`. Returns the length that is left."""
    highest = 0
    for byte in data:
        highest |= byte
    if highest < 0x80:
        return len(data)
    place = kept = 0
    while place < len(data):
        length = _character_length(data, place)
        for step in range(length):
            data[kept + step] = data[place + step]
        place, kept = place + max(length, 1), kept + length
    return kept


@inlined
def _character_length(data: np.ndarray, place: int) -> int:
    """0 if no well-formed character starts here."""
    first = data[place]
    if first < 0x80:
        return 1
    length = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    if not 0xC2 <= first <= 0xF4 or place + length > len(data):
        return 0
    # These limits on the second byte rule out long spellings, surrogates and values past Unicode.
    low = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
    high = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
    for step in range(1, length):
        if not low <= data[place + step] <= high:
            return 0
        low, high = 0x80, 0xBF
    return length
