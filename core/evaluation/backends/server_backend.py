"""Answers from an OpenAI-compatible completions server."""

import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import httpx
import tenacity

from ....storage.errors import InputError, NearfieldError, first_line
from ....storage.progress import Advance
from ..prompts import (
    DEFAULT_LENGTH,
    GENERATED_TOKENS,
    Answer,
    Item,
    Prompt,
    generated,
    likeliest,
    too_long,
)
from ..settings import MmluSettings

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
# Servers share no code for it.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too long|max(imum)?[ _](input|model|seq|num)\w*[ _](len|tok)",
    re.IGNORECASE,
)
# How byte-level and SentencePiece vocabularies spell a space, which some servers pass on.
_SPACES = str.maketrans("Ġ▁", "  ")


class PromptTooLong(Exception):
    pass


class _MayPass(Exception):
    """What went wrong, and the server's Retry-After."""


class ServerClient:
    def __init__(self, settings: MmluSettings) -> None:
        self._settings = settings
        self.url = completions_url(str(settings.server))
        self._key = os.environ.get(settings.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{settings.api_key_env} holds characters that no key has.")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=settings.timeout,
            limits=httpx.Limits(max_connections=settings.concurrency),
            trust_env=httpx.URL(self.url).host not in ("localhost", "127.0.0.1", "::1"),
        )
        self.given_up = threading.Event()

    def close(self) -> None:
        self.given_up.set()
        self._http.close()

    def complete(self, prompt: str, **options: int) -> Any:
        body = {"model": self._settings.model, "prompt": prompt, "temperature": 0, **options}
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_MayPass),
            stop=tenacity.stop_after_attempt(self._settings.retries + 1),
            wait=_wait,
            sleep=self.given_up.wait,  # pyright: ignore[reportArgumentType]
            reraise=True,
        )
        try:
            return self._content(retrying(self._post, body))
        except _MayPass as fault:
            raise NearfieldError(
                f"{self.url} failed {retrying.statistics['attempt_number']} times, last with: "
                f"{self._redacted(fault.args[0])}. "
                "The same command goes on from the last finished piece."
            ) from None

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        if self.given_up.is_set():
            raise NearfieldError("The run has ended.")
        try:
            response = self._http.post(self.url, json=body)
        except httpx.TimeoutException:
            raise _MayPass(f"no reply in {self._settings.timeout:g} s", "") from None
        except httpx.RequestError as error:
            raise _MayPass(first_line(error), "") from None
        if response.status_code == 429 or response.status_code >= 500:
            raise _MayPass(self._said(response), response.headers.get("Retry-After", ""))
        return response

    def _content(self, response: httpx.Response) -> Any:
        status = response.status_code
        if status in (400, 413, 422) and _TOO_LONG.search(response.text):
            raise PromptTooLong
        if not response.is_success:
            remedy = "Check --server and --model."
            if status in (401, 403):
                remedy = f"Put its key in the environment variable {self._settings.api_key_env}."
            raise InputError(f"{self.url} answered {self._said(response)}. {remedy}")
        try:
            return response.json(object_pairs_hook=_keeping_highest)
        except ValueError:
            raise self.not_understood() from None

    def not_understood(self) -> InputError:
        return InputError(f"{self.url} does not answer as OpenAI's completions API does.")

    def _said(self, response: httpx.Response) -> str:
        text = " ".join(self._redacted(response.text).split())
        return f"{response.status_code} {text[:300]}".strip()

    def _redacted(self, text: str) -> str:
        """Some servers quote a key that they refuse."""
        return text.replace(self._key, "[key]") if self._key else text


def completions_url(server: str) -> str:
    base = server.rstrip("/").removesuffix("/completions")
    return f"{base}{'/v1' if httpx.URL(base).path == '/' else ''}/completions"


def _wait(state: Any) -> float:
    """With jitter, so that requests that failed together do not come back together."""
    backoff = tenacity.wait_exponential_jitter(_FIRST_WAIT_SECONDS, jitter=_FIRST_WAIT_SECONDS)
    asked = state.outcome.exception().args[1]
    return min(max(backoff(state), int(asked) if asked.isdecimal() else 0), _LONGEST_WAIT_SECONDS)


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
                return self._ask(client, item, prompt)
        return too_long(item)

    def _may_fit(self, prompt: Prompt) -> bool:
        if self._tokenizer is None:
            return True
        with self._tokenizing:
            return len(self._tokenizer.encode(prompt.text, verbose=False)) <= self._max_length

    def _ask(self, client: ServerClient, item: Item, prompt: Prompt) -> Answer:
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
                return generated(item, prompt, choice["text"])
            listed = _top_list(choice.get("logprobs") or {})
            if not listed and not choice["text"] and choice.get("finish_reason") == "stop":
                return likeliest(prompt, [None] * len(item.question.choices))  # it ended at once
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise client.not_understood() from None
        if not listed:
            raise InputError(
                f"{client.url} returns no log-probabilities, which --protocol "
                f"{self._settings.protocol} needs. Use --protocol generate."
            )
        return likeliest(prompt, _letters_in(listed, item.question.letters))


def _top_list(logprobs: dict[str, Any]) -> dict[str, float]:
    """Servers print SentencePiece's "▁A" and "A" alike, and in a dict the rarer one may win.

    So the token that was chosen counts too, and of two with one spelling the likelier is kept.
    """
    if chat_style := logprobs.get("content"):  # llama.cpp's
        entries = [chat_style[0], *chat_style[0]["top_logprobs"]]
        pairs = [(entry.get("token"), entry.get("logprob")) for entry in entries]
        listed = pairs[1:]
    else:
        listed = list(((logprobs.get("top_logprobs") or [None])[0] or {}).items())
        chosen = zip(
            logprobs.get("tokens") or [], logprobs.get("token_logprobs") or [], strict=False
        )
        pairs = [*islice(chosen, 1), *listed]
    known = [(token, value) for token, value in pairs if None not in (token, value) and listed]
    return _keeping_highest([(token.translate(_SPACES), float(value)) for token, value in known])


def _keeping_highest(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in pairs:
        both_numbers = all(isinstance(one, int | float) for one in (kept.get(key), value))
        kept[key] = max(kept[key], value) if both_numbers else value
    return kept


def _letters_in(listed: dict[str, float], letters: Sequence[str]) -> list[float | None]:
    """Bare letters count only where the server strips spaces: "A" is another token than " A"."""
    space = " " if any(token.startswith(" ") and token.strip() for token in listed) else ""
    return [listed.get(space + letter) for letter in letters]
