"""The text of a record that has turns, several text fields or media, and which fields those are."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from ..hashing import Checksum
from .chats import CHAT_FIELDS, is_chat, read_turn
from .fields import USUAL_TEXT_FIELDS, leaves, plain

SEVERAL = ","  # as the text field: all of a record's fields that have a task's usual names
TASK_PART, SETTING_PART = b"\xff", b"\xfe"  # no UTF-8 holds either

_SETTING_FIELDS = ["system", "system_prompt", "system_message", "tools", "functions"]
_TASK_FIELDS = """
    history instruction context contexts passage premise sentence1 sentence2 hypothesis prompt
    question query problem input inputs messages conversations conversation choices options endings
    reasoning rationale cot output outputs targets response responses completion generation solution
    answer answers chosen rejected response_a response_b positive negative
""".split()  # noqa: SIM905
_ASKING_FIELDS = {"question", "query", "hypothesis", "instruction"}
_OPTION_FIELD = re.compile(r"[a-j]|(op|opt|option|choice|ans|answer|ending|sol)[_ ]?([a-j]|\d+)")
_DESCRIBING_FIELD = re.compile(
    r"(.*[_ ])?(id|source|dataset|origin|url|path|file|date|time|timestamp|at|split|subset|category"
    r"|subject|topic|domain|type|level|language|licen[cs]e|author|model|name|meta|metadata|tag)s?"
)
_PHRASE = re.compile(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\x00-\u0dff]{4}")  # or a script without spaces
_MEDIA_FIELD = re.compile(
    r"(.*[_ ])?(image|img|picture|photo|audio|wav|video)s?"
    r"([_ ]?(path|file|filepath|url|id|name|bytes|\d+)s?)?"
)
FILE_FIELDS = {"file", "file_name", "filename", "path", "url"}
MEDIA_FILE = re.compile(r"\.(jpe?g|png|gif|webp|bmp|tiff?|wav|flac|mp[34]|ogg|opus|m4a|webm)$")
STRETCH_FIELDS = {"offset", "start", "end", "duration"}  # of one long recording


class Layout(NamedTuple):
    """A record's fields, by what they are to its text."""

    own: list[str]
    more: list[str]  # a task's, beside the one text field
    others: list[str]  # that are not read, and usually hold text
    media: list[str]  # that may tell which image or audio it is about
    describes: bool  # what is `more` is read, and yet makes no other record


class JoinedText(str):
    """It is made of turns or of several fields, or is about an image or audio."""

    packed: bytes  # for each part a mark, its place, a line break and its text
    made_of: dict[str, Any] | None = None  # those fields
    own_bytes: int | None = None  # at its start, if the rest only describes those
    is_one_field = False


def task_fields(names: Collection[str]) -> list[str]:
    """In the order in which a prompt would have them."""
    usual = [*_SETTING_FIELDS, *_TASK_FIELDS]
    return sorted((n for n in names if plain(n) in usual), key=lambda n: usual.index(plain(n)))


def settled_text(names: Collection[str]) -> str:
    """The text field of records with these fields, where none was named."""
    if "text" in map(plain, names):
        return "text"
    usual = [name for name in names if plain(name) in USUAL_TEXT_FIELDS]
    usual = usual or [name for name in names if plain(name) in CHAT_FIELDS]
    if usual:
        return usual[0] if len(usual) == 1 else "text"
    return SEVERAL if sum(plain(name) in _TASK_FIELDS for name in names) > 1 else "text"


@lru_cache(256)
def layout_of(names: tuple[str, ...], text: str, with_more: bool) -> Layout:
    tasks = task_fields(names)
    if text == SEVERAL:
        own = [*(n for n in names if plain(n) in {"text", *USUAL_TEXT_FIELDS}), *tasks] or ["text"]
    else:
        own = [text] if text in names else [name.strip() for name in text.split(",")]
    unread = [name for name in names if plain(name) not in map(plain, own)]
    more = [name for name in tasks if name in unread] if with_more else []
    # One alone, such as the prompt that a text was written for, only describes the text.
    is_chatting = not CHAT_FIELDS.isdisjoint(map(plain, [*own, *more]))
    describes = len(more) < 2 and not is_chatting and _ASKING_FIELDS.isdisjoint(map(plain, more))
    usual = {"text", *USUAL_TEXT_FIELDS, *_TASK_FIELDS}
    others = [name for name in unread if plain(name) in usual and (describes or name not in more)]
    media = [n for n in unread if _MEDIA_FIELD.fullmatch(plain(n)) or plain(n) in FILE_FIELDS]
    if media:
        media += [name for name in unread if plain(name) in STRETCH_FIELDS]
    if with_more and (not describes or text == SEVERAL):
        rest = (name for name in unread if name not in (*more, *others, *media))
        more += sorted(name for name in rest if not _DESCRIBING_FIELD.fullmatch(plain(name)))
    return Layout(own, more, others, sorted(media), describes and text != SEVERAL)


def media_of(row: dict[str, Any], names: list[str]) -> list[object]:
    held = {
        name: value
        for name in names
        if (value := row[name]) not in (None, "", [])
        and (plain(name) not in FILE_FIELDS or MEDIA_FILE.search(str(value).lower()))
    }
    return [] if STRETCH_FIELDS.issuperset(map(plain, held)) else list(held.values())


def joined_text(
    own: Iterable[tuple[str, Any]], more: Iterable[tuple[str, Any]], media: list[object]
) -> JoinedText:
    """From the names and values of fields."""
    parts, own = _Parts(media), list(own)
    more = [(name, value) for name, value in more if _is_of_the_task(plain(name), value)]
    for name, value in own:
        parts.add_field(value, "system" if plain(name) in _SETTING_FIELDS else "part")
    for name, value in more:
        parts.add_field(value, "system" if plain(name) in _SETTING_FIELDS else plain(name))
    text = parts.joined()
    text.made_of = dict(own + more)
    return text


def _is_of_the_task(name: str, value: Any) -> bool:
    """Under a name that says nothing, a phrase is. A word or a number is likelier a tag."""
    if name in _SETTING_FIELDS or name in _TASK_FIELDS or _OPTION_FIELD.fullmatch(name):
        return True
    return isinstance(value, str | list) and any(map(_PHRASE.search, leaves(value)))


def described_text(text: str, more: Iterable[tuple[str, Any]], media: list[object]) -> str:
    """With what describes it, though it is compared without."""
    said = [one for _, value in more for one in leaves(value)] if text.strip() else []
    if not (said or media):
        return text
    whole = JoinedText("\n\n".join([text, *said]))
    whole.packed = joined_text([("", text)], [], media).packed if media else text.encode()
    whole.own_bytes, whole.is_one_field = len(text.encode(errors="replace")), not said
    return whole


class _Parts:
    """Each has a place, such as `part 2`, and is compared only with what stands in that place."""

    def __init__(self, media: list[object]) -> None:
        self._media, self._counts = list(media), Counter[str]()
        self._texts: dict[str, str] = {}

    def add_field(self, value: Any, kind: str) -> None:
        if not is_chat(value):
            self._add(kind, {"": list(leaves(value))})
            return
        for turn in map(read_turn, value):
            self._media += turn.media
            texts = {", reasoning": turn.reasoning, "": turn.said, ", tools": turn.calls}
            self._add("system" if turn.is_system else kind, texts)

    def _add(self, kind: str, texts: dict[str, list[str]]) -> None:
        self._counts[kind] += any(texts.values())
        for suffix, some in texts.items():
            if some:
                self._texts[f"{kind} {self._counts[kind]}{suffix}"] = "\n\n".join(some)

    def joined(self) -> JoinedText:
        text = JoinedText("\n\n".join(self._texts.values()))
        if all(place.startswith("system") for place in self._texts):
            self._texts["part 1"] = ""  # or a system turn alone would make a copy
        media = Checksum()
        for one in leaves(self._media, lambda data: Checksum(data).hexdigest()):
            media.update(one.encode(errors="surrogatepass") + TASK_PART)
        about = f"\t{media.hexdigest()}" * bool(self._media)
        text.packed = b"".join(
            (SETTING_PART if place.startswith("system") else TASK_PART)
            # The first place has no name, so that it is the place of a plain text.
            + f"{place * (place != 'part 1')}{about}\n{said}".encode(errors="replace")
            for place, said in self._texts.items()
        )
        return text
