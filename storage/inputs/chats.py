"""A conversation as one text, in OpenAI's form of messages or in ShareGPT's."""

from typing import Any

from ..errors import Unusable, warn_once

CHAT_FIELDS = {"messages", "conversations", "conversation"}
_SAID = "content", "value", "text", "parts"


class ChatText(str):
    """It stands in no one field of its record."""

    __slots__ = ()


def is_chat(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(turn, dict) and not turn.keys().isdisjoint([*_SAID, "role"]) for turn in value
    )


def chat_text(turns: list[dict[str, Any]]) -> str:
    """What was said, with a blank line between turns, and without the speakers' names."""
    said = []
    for turn in turns:
        content = next((turn[name] for name in _SAID if turn.get(name) is not None), [])
        parts = content if isinstance(content, list) else [content]
        texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
        if not all(isinstance(text, str | None) for text in texts):
            raise Unusable(f"a message holds {content!r:.40}, not text")
        if None in texts or turn.get("tool_calls") or turn.get("function_call"):
            warn_once("Parts of messages that are not text, such as tool calls, are left out.")
        said += filter(None, texts)
    return ChatText("\n\n".join(said))
