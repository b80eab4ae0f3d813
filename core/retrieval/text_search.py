"""Answering free text from a result's chunks."""

from ...storage.errors import InputError
from ...storage.result import Neighbor, Result
from ..devices import resolve_devices
from .embedding import load_encoder
from .job import require_same_model, require_text, resolve_embedding
from .search.brute_force import nearest


def search_text(
    result: Result, text: str, k: int, model: str | None, prefix: str | None, devices: str
) -> list[Neighbor]:
    """`model` and `prefix` default to those that embedded the chunks."""
    if not text.strip():
        raise InputError("The text to search for is empty.")
    require_text(result)
    settings = result.manifest.settings
    name = model or settings["model"]
    prefix = settings["prefix"] if prefix is None else prefix
    embedding = resolve_embedding(name, prefix, "auto", resolve_devices(devices)[0])
    require_same_model(result, name, embedding)
    [vector] = load_encoder(embedding).encode([text])
    return result.as_neighbors(*nearest(vector, result.chunk_vectors, k))
