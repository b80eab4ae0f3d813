"""Fingerprints of settings, checksums of files and keys of texts: all XXH3, 128 bits."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xxhash

KEY = np.dtype("V16")
Checksum = xxhash.xxh3_128


def fingerprint(*parts: object) -> str:
    """A hash of values that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def array_fingerprint(array: np.ndarray) -> str:
    return array_key(array).hex()


def array_key(array: np.ndarray) -> bytes:
    return xxhash.xxh3_128_digest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def file_checksum(path: Path) -> str:
    digest = Checksum()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def text_key(text: str) -> bytes:
    return xxhash.xxh3_128_digest(text.encode())


def text_keys(texts: Iterable[str]) -> np.ndarray:
    return byte_keys(map(str.encode, texts))


def byte_keys(rows: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, rows)), KEY)


def vector_keys(vectors: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(vectors).view(np.uint8)
    return np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, rows)), KEY)


def short_keys(keys: np.ndarray) -> np.ndarray:
    """The first 64 bits of each key."""
    return np.ascontiguousarray(keys).view("<i8")[::2].copy()
