"""Embedding the chunks of a NeMo dataset, with a process for each of several devices."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....storage.arrays import spans
from ....storage.errors import InputError, NearfieldError, first_line
from ....storage.hashing import byte_keys
from ....storage.nemo.datasets import PaddedDataset
from ....storage.nemo.index_files import Embedded, token_keys
from ....storage.nemo.side_file import read_facts
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...compute.device_names import resolve_devices
from ...compute.key_index import KeyIndex
from ...compute.slicing import take
from ...embed.embedding import Embedding, resolve_embedding
from ...embed.loaded import load_encoder
from ...job.crew import Crew, even_parts
from ...job.local_workers import local_workers
from ...job.workers import KilledWorkers
from ...text.tokenizer import Tokenizer
from .flags import Flags
from .tokenizers import chunk_texts, tokenizer_of

Encode = Callable[[Ragged], np.ndarray]


def device_names(flags: Flags) -> list[str]:
    """Every GPU by default. Each `cpu` in the list is a process."""
    gpus = ",".join(map(str, range(torch.cuda.device_count())))
    names = [name.strip() for name in (flags.devices or gpus or "cpu").lower().split(",")]
    return names if set(names) == {"cpu"} else list(resolve_devices(",".join(names)))


class ChunkEmbedder:
    """Chunks that `known` holds are looked up, and each other text is encoded once."""

    def __init__(
        self, tokenizer: Tokenizer, encode: Encode, facts: dict[str, Any], known: Embedded | None
    ) -> None:
        self._tokenizer, self._encode, self._known = tokenizer, encode, known
        self._rows_by_tokens: KeyIndex | None = None
        self.facts = facts  # what a side file records, and a later stage must match
        self.embedded = 0

    def dimensions(self) -> int:
        return self._encode(Ragged.of_strings([""])).shape[1]

    def vectors(self, dataset: PaddedDataset, ids: np.ndarray) -> np.ndarray:
        if (known := self._known) is None:
            return self._encoded(dataset, ids)
        keys = token_keys(dataset, ids)
        if ids.max() < len(known.chunks) and (known.chunks["tokens"][ids] == keys).all():
            return known.vectors[ids]
        if self._rows_by_tokens is None:
            self._rows_by_tokens = KeyIndex()
            self._rows_by_tokens.add(np.array(known.chunks["tokens"]), np.arange(len(known.chunks)))
        rows = self._rows_by_tokens.find(keys)
        vectors = known.vectors[rows]
        if (rows < 0).any():
            vectors[rows < 0] = self._encoded(dataset, ids[rows < 0])
        return vectors

    def _encoded(self, dataset: PaddedDataset, ids: np.ndarray) -> np.ndarray:
        texts = chunk_texts(self._tokenizer, dataset, dataset.chunks(ids))
        keys = byte_keys(texts.byte_strings())
        _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
        self.embedded += len(firsts)
        return self._encode(take(texts, firsts))[rows]


@contextmanager
def chunk_embedder(
    flags: Flags, datasets: list[PaddedDataset], index: Path | None, known: Embedded | None = None
) -> Iterator[ChunkEmbedder]:
    """With an `index`, vectors are made as its own were. NeMo does not scale them to length 1."""
    tokenizer = tokenizer_of(flags, *datasets)
    devices, name = device_names(flags), flags.sentence_transformer_model
    embedding = resolve_embedding(
        name, None, "auto", devices[0], flags.trust_remote_code, "--sentence_transformer_model"
    )
    recorded = read_facts(index).get("run", {}) if index else {}
    facts = {
        "model": embedding.model_fingerprint,
        "tokenizer": tokenizer.vocabulary.fingerprint,
        "unit_length": recorded.get("unit_length", index is None),
    }
    for fact, flag in (
        ("model", f"--sentence_transformer_model {name}"),
        ("tokenizer", "this one"),
    ):
        if recorded.get(fact, facts[fact]) != facts[fact]:
            raise InputError(f"{index} was built with another {fact} than {flag}. Use the same.")
    with encoder_pool(embedding, devices, facts["unit_length"], flags.batch_size) as encode:
        yield ChunkEmbedder(tokenizer, encode, facts, known)


@contextmanager
def encoder_pool(
    embedding: Embedding, devices: Sequence[str], unit: bool, most_texts: int
) -> Iterator[Encode]:
    """No model is loaded, and no process started, before there is a text to encode."""
    work = partial(_encode, embedding, unit, most_texts)
    with ExitStack() as stack:

        @cache
        def crew() -> Crew:
            if len(devices) == 1:
                return Crew()
            return Crew(workers=stack.enter_context(local_workers(devices, allowed_failures=0)))

        def encode(texts: Ragged) -> np.ndarray:
            parts = list(map(texts.part, even_parts(len(texts), len(devices))))
            try:
                return np.concatenate(crew().each("embed", work, over=parts))
            except KilledWorkers as error:
                raise NearfieldError(
                    "An encoder's process died, perhaps for lack of memory. Nothing was written."
                ) from error

        yield encode


def _encode(
    embedding: Embedding, unit: bool, most_texts: int, texts: Ragged, advance: Advance
) -> np.ndarray:
    encoder = load_encoder(embedding, unit)
    try:
        parts = map(texts.part, spans(len(texts), most_texts))
        return encoder.encode_or_warn(parts)
    except (RuntimeError, IndexError, ValueError) as error:
        raise NearfieldError(f"The encoder failed: {first_line(error)}") from error
