"""A record's turns or fields as the messages that a chat template takes."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....storage.errors import Unusable
from ....storage.formats.chats import CHAT_FIELDS, is_chat, read_turn
from ....storage.formats.fields import USUAL_TEXT_FIELDS, leaves, plain

Message = dict[str, Any]

_SPEAKERS = {
    "system": "system developer",
    "user": "user human prompter",
    "assistant": "assistant gpt model bot ai chatgpt bard bing function_call",
    "tool": "tool function observation function_response ipython",
}
_ROLES = {speaker: role for role, speakers in _SPEAKERS.items() for speaker in speakers.split()}
_SYSTEM, _TOOLS = ("system", "system_prompt", "system_message"), ("tools", "functions")
_ASKING = "instruction", "prompt", "question", "query", "problem", "input", "inputs"
_SHOWN = "context", "contexts", "passage", "choices", "options"  # with the question
_REASONING = "reasoning", "rationale", "cot"
_ANSWERING = "output", "response", "completion", "generation", "solution", "answer", "targets"
_ANSWERING += ("chosen",)
_NOT_ASKED = {*_SYSTEM, *_TOOLS, *_REASONING, *_ANSWERING, "rejected", "history"}


class Conversation(NamedTuple):
    messages: list[Message]
    tools: list[Any] | None


def has_turns(record: dict[str, Any]) -> bool:
    return any(map(_are_turns, record.values()))


def own_text(record: dict[str, Any]) -> str | None:
    """Beside a task's fields, a field such as `text` usually has them all, spelled out."""
    name, value = next(iter(record.items()))
    is_text = plain(name) in {"text", *USUAL_TEXT_FIELDS} and isinstance(value, str)
    return value if is_text and value.strip() else None


def conversation_of(record: dict[str, Any], is_named: bool) -> Conversation | None:
    """None if it is neither a chat, nor a question with its answer."""
    fields = {plain(name): value for name, value in record.items() if value not in (None, "", [])}
    chats = [name for name, value in fields.items() if _are_turns(value)]
    if whole := [name for name in chats if name in CHAT_FIELDS]:
        messages = list(map(_message, fields[whole[0]]))
    elif not is_named and own_text(record):
        return None
    elif not (messages := _exchange(fields, is_named)):
        messages = [_message(turn) for name in chats[:1] for turn in fields[name]]
    if not messages:
        return None
    if (system := _texts(fields, _SYSTEM)) and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    tools = next((_parsed(fields[name]) for name in _TOOLS if name in fields), None)
    return Conversation(messages, _listed(tools) or None)


def _are_turns(value: object) -> bool:
    """A list of passages or of answers may look alike, but has no speakers."""
    turns: Any = value
    return is_chat(turns) and any(turn.get("role") or turn.get("from") for turn in turns)


def _exchange(fields: dict[str, Any], is_named: bool) -> list[Message]:
    asked = [fields[name] for name in _ASKING if name in fields]
    answer = next((fields[name] for name in _ANSWERING if name in fields), None)
    if not asked or answer is None:
        return []
    if _are_turns(answer):
        answered = list(map(_message, answer))
        if answered[0]["role"] != "assistant":  # it repeats the question
            return answered
    else:
        answered = [{"role": "assistant", "content": _texts(fields, _REASONING, answer)}]
    if _are_turns(asked[0]):
        return [*map(_message, asked[0]), *answered]
    names = [name for name in fields if name not in _NOT_ASKED]
    for name in (name for name in names if name not in (*_ASKING, *_SHOWN) and not is_named):
        raise Unusable(
            f"its field {name!r} may or may not be part of the question; name those that count, "
            "as in --text-field question,answer"
        )
    question = _texts(fields, names)
    return [*_history(fields.get("history", [])), {"role": "user", "content": question}, *answered]


def _history(earlier: Any) -> Iterator[Message]:
    """Alpaca's has pairs of a question and its answer."""
    if _are_turns(earlier):
        yield from map(_message, earlier)
        return
    for pair in earlier:
        if not isinstance(pair, list) or len(pair) != 2:
            raise Unusable("its history is not a list of questions with their answers")
        for role, said in zip(("user", "assistant"), pair, strict=True):
            yield {"role": role, "content": "\n\n".join(leaves(said))}


def _texts(fields: dict[str, Any], names: Any, last: object = None) -> str:
    return "\n\n".join(leaves([*(fields.get(name) for name in names), last]))


def _message(turn: dict[str, Any]) -> Message:
    speaker = str(turn.get("role") or turn.get("from")).lower()
    if speaker not in _ROLES:
        raise Unusable(f"{speaker!r:.40} is no known role")
    calls = turn.get("tool_calls") or turn.get("function_call")
    read = read_turn(turn | dict.fromkeys(("tool_calls", "function_call")))
    if read.media or read.calls:
        raise Unusable("a message holds media, or a tool's call in another form than OpenAI's")
    message: Message = {"role": _ROLES[speaker], "content": "\n\n".join(read.said)}
    if speaker == "function_call":  # ShareGPT's
        calls, message["content"] = message["content"], ""
    if calls := _listed(_parsed(calls)):
        message["tool_calls"] = list(map(_call, calls))
    if read.reasoning:  # templates differ in its name
        message |= dict.fromkeys(("reasoning_content", "thinking"), "\n\n".join(read.reasoning))
    return message | {name: turn[name] for name in ("name", "tool_call_id") if turn.get(name)}


def _call(call: Any) -> dict[str, Any]:
    function = call.get("function") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or "name" not in function:
        raise Unusable("a tool's call has no name")
    function = {"name": function["name"], "arguments": _parsed(function.get("arguments") or {})}
    return {"type": "function", "function": function} | ({"id": call["id"]} if "id" in call else {})


def _parsed(value: Any) -> Any:
    """Templates take objects, where files often have JSON in a string."""
    try:
        return json.loads(value) if isinstance(value, str) and value else value
    except ValueError:
        raise Unusable(f"{value!r:.40} should be JSON") from None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
