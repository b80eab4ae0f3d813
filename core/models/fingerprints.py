"""Fingerprints of models and tokenizers, taken from their files without loading anything."""

from pathlib import Path

from ...storage.hashing import file_checksum, fingerprint
from .files import decisive_files, listing, matching, shards


def code_fingerprint(folder: Path) -> str:
    return _fingerprint(folder, matching(listing(folder), ["*.py"]))


def model_fingerprint(folder: Path, with_code: bool = False) -> str:
    names = listing(folder)
    code = matching(names, ["*.py"]) if with_code else []
    decisive = [*decisive_files(names, with_weights=True), *shards(folder), *code]
    return _fingerprint(folder, sorted(set(decisive)))


def tokenizer_fingerprint(path: Path) -> str:
    if path.is_file():
        return file_checksum(path)
    return _fingerprint(path, decisive_files(listing(path), with_weights=False))


def _fingerprint(folder: Path, names: list[str]) -> str:
    return fingerprint({name: file_checksum(folder / name) for name in names})
