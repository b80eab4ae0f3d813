"""Loading a tokenizer, where that is safe without transformers.

That takes seconds to import, and builds some tokenizers anew from their class: SmolLM2's then
lacks the rule for digits with which the model was trained.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers

from ...text.tokenizer import (
    Tokenizer,
    load_pretrained,
    load_tokenizer,
    loading_tokenizer,
    wrap_tokenizer,
)

_SETTINGS = (
    "config.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
)  # the last counts most
_ASKING_FOR_MORE = "add_prefix_space", "add_bos_token", "auto_map"


class Loaded(NamedTuple):
    tokenizer: Tokenizer
    start: int | None  # that it puts before a text by itself
    special: list[str]
    backend: tokenizers.Tokenizer | None  # if that library runs it


@dataclass(frozen=True)
class _Saved:
    """As much of a tokenizer of transformers as plain text needs."""

    backend_tokenizer: tokenizers.Tokenizer
    eos_token_id: int | None = None
    pad_token_id: int | None = None
    sep_token_id = None
    is_fast = True

    def get_vocab(self) -> dict[str, int]:
        return self.backend_tokenizer.get_vocab()


def load(path: Path, special_as_text: bool) -> Loaded:
    if path.is_file() and path.suffix.lower() != ".json":
        return Loaded(load_tokenizer(path), None, [], None)
    with loading_tokenizer(path):
        source: Any = _Saved(_backend(path)) if path.is_file() else _saved_in(path)
    source = source or load_pretrained(path)
    tokenizer = wrap_tokenizer(source, special_as_text)
    if backend := source.backend_tokenizer if source.is_fast else None:
        whole, added = backend.encode("a").ids, backend.get_added_tokens_decoder()
    else:
        whole, added = source.encode("a"), source.added_tokens_decoder
    has_start = whole[:1] != tokenizer.encode(["a"])[0][:1]
    special = [token.content for _, token in sorted(added.items()) if token.special]
    return Loaded(tokenizer, whole[0] if has_start else None, special, backend)


def has_template(path: Path) -> bool:
    if not path.is_dir():
        return False
    return (path / "chat_template.jinja").is_file() or bool(_settings(path).get("chat_template"))


def _backend(file: Path) -> tokenizers.Tokenizer:
    return tokenizers.Tokenizer.from_file(str(file))


def _settings(folder: Path) -> dict[str, Any]:
    files = (folder / name for name in _SETTINGS if (folder / name).is_file())
    return {name: value for file in files for name, value in json.loads(file.read_bytes()).items()}


def _saved_in(folder: Path) -> _Saved | None:
    """A byte-level `tokenizer.json`, if the settings beside it add nothing to it."""
    settings = _settings(folder)
    if not (folder / "tokenizer.json").is_file() or any(map(settings.get, _ASKING_FOR_MORE)):
        return None
    backend = _backend(folder / "tokenizer.json")
    added = backend.get_added_tokens_decoder()
    special = {token.content: number for number, token in added.items() if token.special}
    named = {
        name: value["content"] if isinstance(value, dict) else value
        for name, value in settings.items()
        if name.endswith("_token") and isinstance(value, dict | str)
    }
    listed = [settings.get(f"{kind}_special_tokens") or [] for kind in ("additional", "extra")]
    more = [one["content"] if isinstance(one, dict) else one for some in listed for one in some]
    # GPT-2 names its end only in the model's configuration.
    end = special.get(named["eos_token"]) if "eos_token" in named else settings.get("eos_token_id")
    if (
        isinstance(backend.decoder, tokenizers.decoders.ByteLevel)
        and end in special.values()
        and special.keys() >= {*named.values(), *more}
        and added.keys() >= set(map(int, settings.get("added_tokens_decoder", ())))
    ):
        return _Saved(backend, end, special.get(named.get("pad_token", "")))
    return None
