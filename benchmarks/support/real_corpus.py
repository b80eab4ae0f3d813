"""The PEPs and the installed packages' files as a corpus in shards, and what a job kept of it."""

import json
from pathlib import Path

from support.common import pep_documents, write_corpus
from support.source_corpus import source_texts

_SHARDS = 8
_LONGEST = 100_000  # spaCy, which datatrove uses, slows down on more


def real_texts(characters: int) -> dict[str, str]:
    texts = {str(document["id"]): document["text"] for document in pep_documents()}
    characters -= sum(map(len, texts.values()))
    for number, text in enumerate(text for text in source_texts() if len(text) <= _LONGEST):
        texts[f"file-{number}"] = text
        if (characters := characters - len(text)) <= 0:
            break
    return texts


def write_shards(folder: Path, texts: dict[str, str]) -> None:
    folder.mkdir()
    records, size = (
        [{"id": name, "text": text} for name, text in texts.items()],
        len(texts) // _SHARDS + 1,
    )
    for number in range(_SHARDS):
        write_corpus(folder / f"{number}.jsonl", records[number * size : (number + 1) * size])
    megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    print(f"{len(texts):,} documents, {megabytes:.0f} MB")


def ids_in(folder: Path) -> set[str]:
    lines = (line for path in folder.iterdir() for line in path.read_bytes().splitlines())
    return {json.loads(line)["id"] for line in lines}
