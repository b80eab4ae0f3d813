"""Answering free text from a result's chunks."""

from ...storage.errors import InputError
from ...storage.result import Neighbor, Result
from .brute_force import nearest
from .embedding import load_encoder
from .job import require_same_model, resolve_embedding


def search_text(
    result: Result, text: str, k: int, model: str | None, prefix: str | None, devices: str
) -> list[Neighbor]:
    """`model` and `prefix` default to those that embedded the chunks."""
    if not text.strip():
        raise InputError("The text to search for is empty.")
    settings = result.manifest.settings
    name = model or settings["model"]
    prefix = settings["prefix"] if prefix is None else prefix
    embedding = resolve_embedding(name, prefix, "auto", devices)
    require_same_model(result, name, embedding)
    [vector] = load_encoder(embedding).encode([text])
    return result.as_neighbors(*nearest(vector, result.chunk_vectors, k))
