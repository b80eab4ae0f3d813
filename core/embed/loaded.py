"""The encoder that a process keeps loaded."""

from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from ..compute.own_device import own_device
from .embedding import Embedding
from .encoder import Encoder
from .loading import check_own_code, check_precision, load_model

_loaded: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


@lru_cache(maxsize=1)
def load_encoder(embedding: Embedding, unit: bool = True) -> Encoder:
    """Queries and documents share the model, for as long as an encoder holds it."""
    asked = embedding.model, embedding.precision, own_device(embedding.device), embedding.trusted
    if (model := _loaded.get(key := (*asked, embedding.model_fingerprint))) is None:
        model = _loaded[key] = load_model(*asked)
    if not embedding.trusted:
        check_own_code(embedding.model, model, embedding.as_stored)
    exact = None
    if embedding.precision != "float32":
        exact = load_model(embedding.model, "float32", "cpu", embedding.trusted)
    use = embedding.prefix, unit, embedding.task, embedding.fallback_prefix
    encoder = Encoder(model, *use, exact)
    check_precision(embedding.model, embedding.precision, encoder.cosine, embedding.as_stored)
    return encoder
