"""Which field of a manifest's row means what."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from ..errors import InputError, Unusable
from ..formats.fields import field_named, plain

# A field of one of these names holds the audio's path only if it holds text.
OTHER_AUDIO_FIELDS = "path", "audio", "wav", "file_name"
AUDIO_FIELDS = "audio_filepath", "audio_file", "audio_filename", *OTHER_AUDIO_FIELDS
_USUAL = {
    "id": ("id",),
    "text": ("text", "txt", "transcription", "transcript", "sentence", "wrd"),
    "text_file": ("text_filepath",),
    "duration": ("duration",),
    "offset": ("offset",),
    "start": ("start", "start_time", "begin", "begin_time"),
    "end": ("end", "stop", "end_time"),
    "speaker": ("speaker", "spk_id"),
    "language": ("lang", "language"),
    "channel": ("channel_selector",),
    "shard": ("shard_id",),
    "skip": ("_skipme",),
}
KNOWN_FIELDS = {*AUDIO_FIELDS, *(name for names in _USUAL.values() for name in names)}


class UnnamedColumns(InputError):
    """A table's columns cannot be told without being named."""


class UnexplainedTimes(InputError):
    """Rows share a file, and nothing says what their starts and ends mean."""


@dataclass(frozen=True)
class Layout:
    """What the user has said. A field that is not named is sought under its usual names."""

    id_field: str | None = None
    audio_field: str | None = None
    text_field: str | None = None
    duration_field: str | None = None
    lang_field: str | None = None
    start_field: str | None = None
    end_field: str | None = None
    time_unit: str | None = None  # of the times that are named
    columns: tuple[str, ...] = ()  # of a table that has no header
    audio_pattern: str | None = None  # such as wavs/{id}.wav
    channel_selector: str | None = None  # a number, `average` or a field's name
    tars: tuple[str, ...] = ()
    shar_fields: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each with its files

    @property
    def channel(self) -> int | str | None:
        """The one for every row."""
        given = self.channel_selector or ""
        return int(given) if given.isdecimal() else given if given == "average" else None

    @property
    def named(self) -> dict[str, str]:
        fields = {
            "id": self.id_field,
            "audio": self.audio_field,
            "text": self.text_field,
            "duration": self.duration_field,
            "language": self.lang_field,
            "start": self.start_field,
            "end": self.end_field,
            "channel": self.channel_selector if self.channel is None else None,
        }
        return {role: name for role, name in fields.items() if name}


@lru_cache(maxsize=256)
def roles_of(names: tuple[str, ...], layout: Layout) -> dict[str, str]:
    """The field for each role that has one. The audio's is here only if it was named."""
    roles = {}
    for role, wanted in layout.named.items():
        if (name := field_named(names, wanted)) is None:
            raise Unusable(f"it has no field {wanted!r} among {list(names[:20])}")
        roles[role] = name
    free = [name for name in names if name not in roles.values()]
    for role, usual in _USUAL.items():
        if role not in roles and (name := _first_of(free, usual)):
            roles[role] = name
    if not roles.keys() & {"text", "text_file"} and (name := _first_of(free, ["normalized_text"])):
        roles["text"] = name
    return roles


def _first_of(names: Collection[str], usual: Collection[str]) -> str | None:
    found = {plain(name): name for name in names}
    return next((one if one in names else found[one] for one in usual if one in found), None)
