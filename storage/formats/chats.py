"""What a conversation holds, in the forms of OpenAI, Anthropic, Gemini and ShareGPT."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from ..errors import Unusable
from .fields import leaves

CHAT_FIELDS = {"messages", "conversations", "conversation"}
_SAID = "content", "value", "text", "parts"
_REASONING = "reasoning_content", "reasoning", "thinking"
_CALLS = "tool_calls", "function_call", "function_calls"
_MEDIA = "image", "images", "audio", "video", "attachments"
_SYSTEM = "system", "developer"
# Each copy of a call gets another id.
_BOOKKEEPING = {"id", "call_id", "tool_call_id", "tool_use_id", "type", "index", "signature"}


class Turn(NamedTuple):
    is_system: bool
    reasoning: list[str]
    said: list[str]
    calls: list[str]  # of tools, and their results
    media: list[object]


def is_chat(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(turn, dict) and not turn.keys().isdisjoint([*_SAID, "role"]) for turn in value
    )


def chat_text(turns: list[dict[str, Any]]) -> str:
    """With a blank line between turns, and without the speakers' names."""
    read = map(read_turn, turns)
    return "\n\n".join(text for one in read for text in (*one.reasoning, *one.said, *one.calls))


def read_turn(message: dict[str, Any]) -> Turn:
    role = str(message.get("role") or message.get("from")).lower()
    turn = Turn(role in _SYSTEM, [], [], [], [message[n] for n in _MEDIA if message.get(n)])
    turn.reasoning.extend(leaves(_first(message, _REASONING)))
    content = _first(message, _SAID)
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            _add_part(turn, {name: value for name, value in part.items() if value is not None})
        elif not isinstance(part, str | None):
            raise Unusable(f"a message holds {content!r:.40}, not text")
        elif part:
            turn.said.append(part)
    turn.calls.extend(_call_texts(_first(message, _CALLS)))
    return turn


def _first(holder: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((holder[name] for name in names if holder.get(name) is not None), None)


def _add_part(turn: Turn, part: dict[str, Any]) -> None:
    kind = str(part.get("type") or next(iter(part), "")).lower()
    if "text" in part:
        if not isinstance(part["text"], str):
            raise Unusable(f"a message holds {part!r:.40}, not text")
        turn.said.extend(leaves(part["text"]))
        turn.media.extend(part[name] for name in _MEDIA if name in part)
    elif kind in _REASONING:
        turn.reasoning.extend(leaves(_first(part, (*_REASONING, *_SAID))))
    elif any(word in kind for word in ("tool", "function", "code")):
        turn.calls.extend(_call_texts(part))
    elif any(word in kind for word in ("image", "audio", "video", "file", "document", "data")):
        turn.media.append(part)
    else:
        turn.said.extend(_call_texts(part))


def _call_texts(call: Any) -> Iterator[str]:
    if isinstance(call, list):
        yield from (text for one in call for text in _call_texts(one))
    elif isinstance(call, dict):
        # Sorted, so that the order in which a file spells them counts for nothing.
        for name in sorted(call.keys() - _BOOKKEEPING, key=lambda name: (name != "name", name)):
            is_wrapper = name in ("function", "functionCall", "functionResponse")
            yield from _call_texts(call[name]) if is_wrapper else leaves(_parsed(call[name]))
    else:
        yield from leaves(call)


def _parsed(arguments: Any) -> Any:
    """OpenAI's are JSON inside a string, whose escapes would run into the words."""
    if isinstance(arguments, str) and arguments.startswith("{"):
        with suppress(ValueError, TypeError):
            return from_json(arguments)
    return arguments
