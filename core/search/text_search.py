"""Answering free text from a result's chunks."""

from dataclasses import replace

import numpy as np

from ...storage.corpus.result import Neighbor, Result
from ...storage.errors import InputError
from ...storage.progress import Advance, unwatched
from ...storage.ragged import Ragged
from ..compute.device_names import resolve_devices
from ..compute.working_memory import DEFAULT_WORKING_MEMORY, within_device_memory
from ..embed.embedding import Embedding, require_same_model, resolve_embedding
from ..embed.loaded import load_encoder
from ..embed.scripts import check_scripts
from .backend import open_backend
from .brute_force import nearest
from .database import require_text
from .exact import search_all
from .join import Join, Side, TopK


def search_text(
    result: Result,
    text: str,
    k: int,
    model: str | None,
    prefix: str | None,
    devices: str,
    trusted: bool = False,
) -> list[Neighbor]:
    if not text.strip():
        raise InputError("The text to search for is empty.")
    chunks = embedding_of(result, model, resolve_devices(devices)[0], trusted)
    embedding = query_embedding(result, chunks, prefix)
    [vector] = _vectors(embedding, [text], unwatched)
    return result.as_neighbors(*nearest(vector, result.chunk_vectors, k))


def _vectors(embedding: Embedding, texts: list[str], advance: Advance) -> np.ndarray:
    encoder, packed = load_encoder(embedding), Ragged.of_strings(texts)
    check_scripts(texts, encoder.model, is_default=False)  # the folder has chosen the model
    return encoder.encode_or_warn([packed], advance)


def embedding_of(result: Result, model: str | None, device: str, trusted: bool) -> Embedding:
    """As the chunks were embedded. `model` is its new place, if any. Trust is never stored."""
    require_text(result)
    settings = result.manifest.settings
    name, trusted = model or settings["model"], trusted and bool(settings.get("trust_remote_code"))
    asked = name, settings["prefix"], "auto", device, trusted
    embedding = resolve_embedding(*asked, task=settings.get("task"), built=result.manifest)
    require_same_model(result, name, embedding)
    return replace(embedding, as_stored=True)


def query_embedding(result: Result, chunks: Embedding, prefix: str | None) -> Embedding:
    stored = result.manifest.settings.get("query_prefix")
    return chunks.for_queries(stored if prefix is None else prefix)


def nearest_chunks(
    result: Result, embedding: Embedding, texts: list[str], k: int, advance: Advance
) -> TopK:
    """An exact search for many texts at once."""

    def half(count: float) -> None:
        advance(count / 2)

    vectors = _vectors(embedding, texts, half)
    queries = Side(vectors, np.full(len(texts), -1))
    targets = Side(result.chunk_vectors, np.broadcast_to(np.int64(0), len(result)))
    join, rows = Join(queries, targets), np.arange(len(texts))

    def search(advance: Advance) -> TopK:
        backend = open_backend(embedding.device, join.dimensions, DEFAULT_WORKING_MEMORY)
        return search_all(backend, join, rows, k, advance)

    return within_device_memory(search, half)
