"""Answers from an OpenAI-compatible completions server."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from typing import Any

from ....storage.errors import InputError
from ....storage.evaluation.questions import LETTERS
from ....storage.progress import Advance
from ..answers import Answer, generated, likeliest
from ..prompts import DEFAULT_LENGTH, GENERATED_TOKENS, Item, Prompt
from ..settings import MmluSettings
from .server_client import PromptTooLong, ServerClient

# How byte-level and SentencePiece vocabularies spell a space, which some servers pass on.
_SPACES = str.maketrans("Ġ▁", "  ")


class ServerBackend:
    """With no tokenizer, a prompt's length is what the server counts, or refuses."""

    def __init__(self, settings: MmluSettings, tokenizer: Any) -> None:
        self._settings = settings
        self._tokenizer = tokenizer
        self._tokenizing = threading.Lock()
        self._max_length = settings.max_input_length or DEFAULT_LENGTH

    def answer(self, items: list[Item], advance: Advance) -> list[Answer]:
        pool = ThreadPoolExecutor(self._settings.concurrency)
        with closing(ServerClient(self._settings)) as client:
            try:
                # One alone first: it finds a wrong address or key, and fills the server's cache.
                first = self._answer_one(client, items[0])
                advance(1)
                futures = [pool.submit(self._answer_one, client, item) for item in items[1:]]
                for future in as_completed(futures):
                    future.result()
                    advance(1)
                return [first, *(future.result() for future in futures)]
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _answer_one(self, client: ServerClient, item: Item) -> Answer:
        for prompt in filter(self._may_fit, item.prompts()):
            with suppress(PromptTooLong):
                return self._ask(client, prompt)
        return Answer("too_long")

    def _may_fit(self, prompt: Prompt) -> bool:
        if self._tokenizer is None:
            return True
        with self._tokenizing:
            return len(self._tokenizer.encode(prompt.text, verbose=False)) <= self._max_length

    def _ask(self, client: ServerClient, prompt: Prompt) -> Answer:
        generates = self._settings.protocol == "generate"
        options = {"max_tokens": 1, "logprobs": self._settings.top_logprobs}
        options = {"max_tokens": GENERATED_TOKENS} if generates else options
        content = client.complete(prompt.text, **options)
        try:
            counted = (content.get("usage") or {}).get("prompt_tokens") or 0
            if self._tokenizer is None and counted > self._max_length:
                raise PromptTooLong
            choice = content["choices"][0]
            if generates:
                return generated(prompt, choice["text"])
            listed = _top_list(choice.get("logprobs") or {})
            if not listed and not choice["text"] and choice.get("finish_reason") == "stop":
                return likeliest(prompt, [None] * len(LETTERS))  # it ended the text at once
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise client.not_understood() from None
        if not listed:
            raise InputError(
                f"{client.url} returns no log-probabilities, which --protocol "
                f"{self._settings.protocol} needs. Use --protocol generate."
            )
        return likeliest(prompt, _letters_in(listed))


def _top_list(logprobs: dict[str, Any]) -> dict[str, float]:
    if chat_style := logprobs.get("content"):  # llama.cpp's
        pairs = [(entry["token"], entry["logprob"]) for entry in chat_style[0]["top_logprobs"]]
    else:
        pairs = ((logprobs.get("top_logprobs") or [None])[0] or {}).items()
    return {token.translate(_SPACES): float(value) for token, value in pairs if value is not None}


def _letters_in(listed: dict[str, float]) -> list[float | None]:
    """Bare letters count only where the server strips spaces: "A" is another token than " A"."""
    space = " " if any(token.startswith(" ") for token in listed) else ""
    return [listed.get(space + letter) for letter in LETTERS]
