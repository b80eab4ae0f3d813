"""Requests to an OpenAI-compatible completions server."""

import os
import random
import re
import threading
from typing import Any

import httpx

from ....storage.errors import InputError, NearfieldError, first_line
from ..settings import MmluSettings

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 60
# Servers share no code for it.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too long|max(imum)?[ _](input|model|seq|num)\w*[ _](len|tok)",
    re.IGNORECASE,
)


class PromptTooLong(Exception):
    pass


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
        tries = 0
        while True:
            tries, asked_wait = tries + 1, ""
            try:
                response = self._http.post(self.url, json=body)
            except httpx.RequestError as error:
                slow = isinstance(error, httpx.TimeoutException)
                fault = f"no reply in {self._settings.timeout:g} s" if slow else first_line(error)
            else:
                if response.status_code != 429 and response.status_code < 500:
                    return self._content(response)
                fault, asked_wait = self._said(response), response.headers.get("Retry-After", "")
            if tries > self._settings.retries or self.given_up.wait(_wait(tries, asked_wait)):
                raise NearfieldError(
                    f"{self.url} failed {tries} times, last with: {self._redacted(fault)}. "
                    "The same command goes on from the last finished piece."
                )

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
            return response.json()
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


def _wait(tries: int, asked: str) -> float:
    """With jitter, so that requests that failed together do not come back together."""
    backoff = _FIRST_WAIT_SECONDS * 2 ** (tries - 1) * random.uniform(0.75, 1.25)
    return min(max(backoff, int(asked) if asked.isdecimal() else 0), _LONGEST_WAIT_SECONDS)
