"""What a back end says to one question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ...storage.evaluation.questions import LETTERS
from ...storage.progress import Advance
from .prompts import Item, Prompt, parse_reply


@dataclass(frozen=True)
class Answer:
    status: Literal["answered", "too_long", "unparsed", "no_letter"]
    prediction: str | None = None
    logprobs: Sequence[float | None] = (None,) * len(LETTERS)
    reply: str | None = None
    shots: int = 0
    passages: int = 0


class Backend(Protocol):
    def answer(self, items: list[Item], advance: Advance) -> list[Answer]: ...


def likeliest(prompt: Prompt, logprobs: Sequence[float | None]) -> Answer:
    """A tie goes to the earlier letter. None stands for a letter that a server did not list."""
    known = {a: value for a, value in zip(LETTERS, logprobs, strict=True) if value is not None}
    letter = max(known, key=known.__getitem__, default=None)
    status = "answered" if letter else "no_letter"
    return Answer(status, letter, logprobs, None, prompt.shots, prompt.passages)


def generated(prompt: Prompt, reply: str) -> Answer:
    letter = parse_reply(reply)
    status = "answered" if letter else "unparsed"
    return Answer(status, letter, reply=reply, shots=prompt.shots, passages=prompt.passages)
