"""Audio headers, and utterances as Lhotse cuts. No command runs unless that is allowed."""

import os
import subprocess
from typing import Any

from ..errors import InputError, Unusable, first_line

_SPAN_SECONDS = 0.1
_PATH_FIELDS = ("source", "storage_path", "storage_key")


def audio_header(path: str) -> Any:
    """Through libsndfile alone: Lhotse's other back ends hand the path to a shell."""
    from lhotse.audio.backend import LibsndfileBackend

    if not os.path.isfile(path):
        raise Unusable(f"its audio {path} does not exist")
    try:
        with open(path, "rb") as file:
            return LibsndfileBackend().info(file)  # pyright: ignore[reportArgumentType]
    except (RuntimeError, OSError) as error:
        reason = getattr(error, "error_string", None) or first_line(error)
        raise Unusable(f"the header of {path} cannot be read ({reason.rstrip('.')})") from None


def header_duration(source: dict[str, Any]) -> float:
    if "audio" not in source:
        cause = "its audio comes from a command" if "command" in source else "it names no audio"
        raise Unusable(f"it has no duration, and {cause}; give one, such as in utt2dur")
    duration = audio_header(source["audio"]).duration - source.get("offset", 0)
    if duration <= 0:
        raise Unusable(f"{source['audio']} has no audio after {source.get('offset', 0)} s")
    if abs(source.get("span", duration) - duration) > _SPAN_SECONDS:
        raise Unusable(
            f"its start and end are {source['span']:g} apart, and its audio lasts {duration:g} s; "
            "give a part of a file as offset and duration"
        )
    return duration


def make_cut(name: str, duration: float, source: dict[str, Any], allow_commands: bool) -> Any:
    from lhotse import MonoCut, MultiCut, SupervisionSegment
    from lhotse.cut.set import deserialize_cut
    from lhotse.utils import fastcopy

    if not allow_commands and ("command" in source or _runs_command(source)):
        raise InputError(
            f"The audio of {name} comes from a shell command in the manifest. "
            "If you trust it, pass allow_commands=True."
        )
    if "cut" in source:
        return deserialize_cut(source["cut"])
    recording = _recording(name, source)
    if "supervision" in source:
        segment = SupervisionSegment.from_dict(source["supervision"])
    else:
        channels = recording.channel_ids
        place = source.get("offset", 0), duration, channels if channels[1:] else channels[0]
        labels = {label: source.get(label) for label in ("text", "speaker")}
        segment = SupervisionSegment(name, recording.id, *place, **labels)
    # A manifest's rounded duration may reach a little past the file's end.
    duration = min(duration, recording.duration - segment.start)
    kind: Any = MultiCut if isinstance(segment.channel, list) else MonoCut
    supervisions = [fastcopy(segment, start=0, duration=duration)]
    return kind(name, segment.start, duration, segment.channel, supervisions, recording=recording)


def _recording(name: str, source: dict[str, Any]) -> Any:
    from lhotse import AudioSource, Recording

    if "recording" in source:
        return Recording.from_dict(source["recording"])
    if "command" in source:
        done = subprocess.run(source["command"], shell=True, stdout=subprocess.PIPE)
        if done.returncode:
            raise InputError(
                f"The command for {name} exited {done.returncode}: {source['command']}"
            )
        return Recording.from_bytes(done.stdout, name)
    if "audio" not in source:
        raise InputError(f"The manifest names no audio for {name}. Ask the sampler for indices.")
    try:
        header = audio_header(source["audio"])
    except Unusable as error:
        raise InputError(f"Cannot load {name}: {error}.") from None
    file = AudioSource("file", list(range(header.channels)), source["audio"])
    return Recording(name, [file], header.samplerate, header.frames, header.duration)


def _runs_command(value: Any) -> bool:
    if isinstance(value, dict):
        piped = any(str(value.get(field)).startswith("pipe:") for field in _PATH_FIELDS)
        kaldi = "kaldi" in str(value.get("storage_type")) and "|" in str(value.get("storage_path"))
        return piped or kaldi or value.get("type") == "command" or _runs_command([*value.values()])
    return isinstance(value, list) and any(map(_runs_command, value))
