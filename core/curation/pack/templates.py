"""A chat through its tokenizer's template, and which of the tokens are the assistant's."""

import re
from collections.abc import Callable, Iterator, Mapping
from os.path import commonprefix
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import AddedToken, Tokenizer

from ....storage.errors import InputError, Unusable, first_line
from ....storage.ragged import Ragged
from ...text.tokenizer import load_pretrained
from ...text.word_cache import unpadded_copy
from .conversations import Conversation

Span = tuple[int, int]  # of characters

_PRIVATE = 0x100000  # the first of 65,534 characters for private use
_STAND_IN = "\U000ffffd"  # for an answer
_MARKS_ANSWERS = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")


class Rendered(NamedTuple):
    text: str
    answers: list[Span]


class Template:
    """A special token that a message spells stays text, and one that the template writes does not.

    So each has two aliases of its own length. One hides it in messages while they are rendered,
    and the other is all that the tokenizer takes for it.
    """

    def __init__(
        self, path: Path, file: Path | None, backend: Tokenizer, end: int, parse_special: bool
    ) -> None:
        self._tokenizer = load_pretrained(path)
        self._given = file.read_text("utf-8", errors="replace") if file else None
        self._backend = backend = unpadded_copy(backend)
        backend.encode_special_tokens = True
        special = {n: one for n, one in backend.get_added_tokens_decoder().items() if one.special}
        self._end = backend.id_to_token(end) or ""
        special.setdefault(end, AddedToken(self._end, normalized=False))
        hidden, marked, ids = {}, {}, {}
        for place, (number, token) in enumerate(special.items()):
            name = token.content
            hidden[name], marked[name] = (chr(_PRIVATE + 2 * place + n) + name[1:] for n in (0, 1))
            ids[marked[name]] = number
        flags = "lstrip", "rstrip", "single_word", "normalized"
        each = ((one.content, {f: getattr(one, f) for f in flags}) for one in special.values())
        backend.add_tokens([AddedToken(marked[name], **own) for name, own in each])
        aliases = np.array(list(map(backend.token_to_id, ids)))
        self._ids = np.arange(aliases.max() + 1, dtype=np.int32)
        self._ids[aliases] = list(ids.values())
        self._hide = str if parse_special else _replacer(hidden)
        self._show = _replacer(marked | {alias: name for name, alias in hidden.items()})
        self._closing = re.compile(rf"\s*(?:{_any_of(marked)})")

    def render(self, conversation: Conversation) -> Rendered:
        chat = Conversation(*_with_strings(list(conversation), self._hide))
        template = self._tokenizer.get_chat_template(self._given, chat.tools)
        if chat.tools and "tools" not in template:
            raise Unusable("it lists tools, which the template would drop")
        if any("tool_calls" in one for one in chat.messages) and "tool_calls" not in template:
            raise Unusable("it calls a tool, which the template would drop")
        is_marked = bool(_MARKS_ANSWERS.search(template))
        text, answers = self._render(template, chat, is_marked)
        if not is_marked:
            answers = list(self._answers(template, chat, text))
        if not text.rstrip().endswith(self._end):
            text += self._end
        if not is_marked:  # the model must learn to end its turn
            answers = [(start, self._turn_end(text, stop)) for start, stop in answers]
        return Rendered(self._show(text), answers)

    def _render(self, template: str, chat: Conversation, is_marked: bool = False) -> Rendered:
        from jinja2 import TemplateSyntaxError
        from transformers.utils.chat_template_utils import render_jinja_template

        named = self._tokenizer.special_tokens_map | {"return_assistant_tokens_mask": is_marked}
        render: Any = render_jinja_template
        try:
            texts, spans = render([chat.messages], chat.tools, chat_template=template, **named)
        except TemplateSyntaxError as error:
            raise InputError(f"The chat template, line {error.lineno}: {error.message}") from error
        except Exception as error:  # a template is a program, and may raise anything
            raise Unusable(f"the template says: {first_line(error)}") from error
        return Rendered(texts[0], spans[0] if is_marked else [])

    def _answers(self, template: str, chat: Conversation, text: str) -> Iterator[Span]:
        """What changes when an answer is replaced.

        To render the chat up to each turn would mislead: templates treat the last turn apart.
        """
        for number in (n for n, one in enumerate(chat.messages) if one["role"] == "assistant"):
            messages = chat.messages.copy()
            messages[number] = {"role": "assistant", "content": _STAND_IN}
            other = self._render(template, Conversation(messages, chat.tools)).text
            before, found, after = other.partition(_STAND_IN)
            if found:
                start = _shared_start(text, before)
                yield start, len(text) - _shared_start(text[start:][::-1], after[::-1])

    def _turn_end(self, text: str, stop: int) -> int:
        return closing.end() if (closing := self._closing.match(text, stop)) else stop

    def encode(self, chats: list[Rendered]) -> tuple[Ragged, np.ndarray]:
        """The ids, and for each whether the loss counts it."""
        found = self._backend.encode_batch([chat.text for chat in chats], add_special_tokens=False)
        ids, masks = Ragged.of_ids([one.ids for one in found]), []
        for chat, encoding in zip(chats, found, strict=True):
            starts, stops = np.array(encoding.offsets, np.int64).reshape(-1, 2).T
            masks.append(mask := np.zeros(len(starts), bool))
            for start, stop in chat.answers:
                mask |= (stops > start) & (starts < stop)
        return Ragged(self._ids[ids.values], ids.offsets), np.concatenate(masks)


def _shared_start(text: str, other: str) -> int:
    return len(other if text.startswith(other) else commonprefix([text, other]))  # noqa: RUF071


def _any_of(texts: Mapping[str, str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _replacer(new: Mapping[str, str]) -> Callable[[str], str]:
    pattern = re.compile(_any_of(new))
    return lambda text: pattern.sub(lambda found: new[found[0]], text)


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(name): _with_strings(one, change) for name, one in value.items()}
    if isinstance(value, list):
        return [_with_strings(one, change) for one in value]
    return change(value) if isinstance(value, str) else value
