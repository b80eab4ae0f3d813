"""How a model embeds a query or a document: its prompt for that, and its route."""

from contextlib import suppress
from typing import Any

_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"], None: []}


def prompt_for(model: Any, task: str | None, fallback: str | None) -> str | None:
    if own := [model.prompts[name] for name in _PROMPT_NAMES[task] if model.prompts.get(name)]:
        return own[0]
    return model.prompts.get(model.default_prompt_name) if fallback is None else fallback


def routed(model: Any, task: str | None) -> Any:
    """The same modules with each Router's choice in its place, so that the fast paths see them."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.base.modules import Router

    if not any(isinstance(module, Router) for module in model):
        return model
    modules = []
    for module in model:
        modules += _route(module, task) if isinstance(module, Router) else [module]
    plain = SentenceTransformer(modules=modules, device=str(model.device))
    plain.truncate_dim = model.truncate_dim
    return plain.eval()


def _route(router: Any, task: str | None) -> list[Any]:
    """A Router that goes by something else has its default."""
    with suppress(ValueError):
        return list(router.sub_modules[router._resolve_route(task=task, modality="text")])
    return list(router.sub_modules[router._resolve_route(task=None, modality="text")])
