"""The text that a model is given, and what is left out when it does not fit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...storage.evaluation.questions import LETTERS, Question

PROMPT_END = "\nAnswer:"
DEFAULT_LENGTH = 2048
GENERATED_TOKENS = 2
# A letter on its own, so that "Answer" is not an A.
_REPLY = re.compile(r"[\s(\[*]*([A-D])(?![^\W_])")


class Prompt(NamedTuple):
    text: str
    shots: int
    passages: int


@dataclass(frozen=True)
class Item:
    question: Question
    shots: Sequence[Question]
    passages: Sequence[str]
    protocol: str

    def prompts(self) -> Iterator[Prompt]:
        """The whole prompt, then ever shorter ones: the last shot goes first, passages last."""
        for shots in range(len(self.shots), -1, -1):
            yield self._prompt(shots, len(self.passages))
        for passages in reversed(range(len(self.passages))):
            yield self._prompt(0, passages)

    def _prompt(self, shots: int, passages: int) -> Prompt:
        gap = "" if self.protocol == "lm-eval" else " "
        subject = gap + self.question.subject.replace("_", " ")
        parts = [
            f"The following are multiple choice questions (with answers) about {subject}.",
            *(f"{self._asked(shot)} {shot.label}" for shot in self.shots[:shots]),
            *(f"Context: {passage}" for passage in self.passages[:passages]),
            self._asked(self.question),
        ]
        return Prompt("\n\n".join(parts), shots, passages)

    def _asked(self, question: Question) -> str:
        text = question.text.strip() if self.protocol == "lm-eval" else question.text
        lines = (f"\n{a}. {choice}" for a, choice in zip(LETTERS, question.choices, strict=True))
        return "".join([text, *lines, PROMPT_END])


def parse_reply(reply: str) -> str | None:
    match = _REPLY.match(reply)
    return match[1] if match else None
