"""Utterances as Lhotse cuts. No command runs unless that is allowed."""

import subprocess
from pathlib import Path
from typing import Any

from ..errors import InputError, Unusable
from ..formats.streams import opened
from ..formats.text_files import decoded
from .audio import Source, as_wav, recording_of
from .shar import fill_cut

_PATH_FIELDS = ("source", "storage_path", "storage_key")


def make_cut(name: str, duration: float, source: Source, allow_commands: bool) -> Any:
    from lhotse.cut.set import deserialize_cut

    described = [source.get(key) for key in ("cut", "recording", "supervision")]
    if not allow_commands and ("command" in source or _runs_command(described)):
        raise InputError(
            f"The audio of {name} comes from a shell command in the manifest. "
            "If you trust it, pass allow_commands=True."
        )
    try:
        if "cut" not in source:
            return _new_cut(name, duration, source)
        cut = _with_channel(fill_cut(deserialize_cut(source["cut"]), source), source.get("channel"))
        cut.id = name
        return cut
    except Unusable as error:
        raise InputError(f"Cannot load {name}: {error}.") from None


def _new_cut(name: str, duration: float, source: Source) -> Any:
    from lhotse import MonoCut, MultiCut, SupervisionSegment
    from lhotse.utils import fastcopy

    recording, start = _recording(name, source, duration)
    if "supervision" in source:
        segment = SupervisionSegment.from_dict(source["supervision"])
    else:
        labels = {label: source.get(label) for label in ("speaker", "language")}
        place = start, duration, _channel(source.get("channel"), recording.channel_ids)
        segment = SupervisionSegment(name, recording.id, *place, transcript(source), **labels)
    # A manifest's rounded duration may reach a little past the file's end.
    if (duration := min(duration, recording.duration - segment.start)) <= 0:
        raise Unusable(f"it starts at {segment.start:g} s, in audio of {recording.duration:g} s")
    kind: Any = MultiCut if isinstance(segment.channel, list) else MonoCut
    supervisions = [fastcopy(segment, start=0, duration=duration)]
    cut = kind(name, segment.start, duration, segment.channel, supervisions, recording=recording)
    if "supervision" in source or source.get("channel") == "average":
        cut = _with_channel(cut, source.get("channel")).with_id(name)
    text = {} if supervisions[0].text is None or "supervision" in source else {"text": segment.text}
    cut.custom = text | source.get("custom", {})  # NeMo's adapter has the text here too
    return cut


def _with_channel(cut: Any, chosen: Any) -> Any:
    """As in NeMo, channels count from 0 among the cut's own."""
    from lhotse import MultiCut

    if chosen is None:
        return cut
    places = _channel(chosen, list(range(cut.num_channels or 1)))
    if (cut.num_channels or 1) == 1:
        return cut
    if chosen == "average":
        return _averaged(cut)
    if not isinstance(cut, MultiCut):
        raise Unusable("a channel of a mixed cut cannot be chosen")
    places = places if isinstance(places, list) else [places]
    return cut.with_channels([cut.channel[place] for place in places])


def _averaged(cut: Any) -> Any:
    """Lhotse's own downmix is the sum, which may clip."""
    from lhotse import MonoCut, Recording
    from lhotse.utils import fastcopy

    recording = Recording.from_bytes(as_wav(cut.load_audio().mean(0), cut.sampling_rate), cut.id)
    said = [fastcopy(one, channel=0) for one in cut.supervisions]
    custom = getattr(cut, "custom", None)
    return MonoCut(cut.id, 0, recording.duration, 0, said, recording=recording, custom=custom)


def _channel(chosen: Any, present: list[int]) -> int | list[int]:
    channels = present if chosen in (None, "average") else chosen
    channels = channels if isinstance(channels, list) else [channels]
    if not set(channels) <= set(present):
        raise Unusable(f"it asks for channel {chosen}, and its audio has {present}")
    return channels if channels[1:] else channels[0]


def transcript(source: Source) -> str | None:
    if "text_file" in source:
        with opened(Path(source["text_file"])) as raw:
            return " ".join(decoded(raw, None).read().strip("\n").split("\n"))
    if "cut" in source:
        cuts = [track["cut"] for track in source["cut"].get("tracks", [])] or [source["cut"]]
        texts = [one.get("text") for cut in cuts for one in cut.get("supervisions", [])]
        texts = [text for text in texts if text is not None]
        return " ".join(texts) if texts else None
    return source.get("supervision", source).get("text")


def custom_fields(source: Source) -> dict[str, Any]:
    described = source.get("cut") or source.get("supervision") or source
    holders = [*described.get("supervisions", [])[:1], described]
    found = {n: value for holder in holders for n, value in (holder.get("custom") or {}).items()}
    return found | source.get("fields", {})


def _recording(name: str, source: Source, duration: float) -> tuple[Any, float]:
    from lhotse import Recording

    if "recording" in source:
        return Recording.from_dict(source["recording"]), 0
    if "command" in source:
        done = subprocess.run(source["command"], shell=True, stdout=subprocess.PIPE)
        if done.returncode:
            raise InputError(
                f"The command for {name} exited {done.returncode}: {source['command']}"
            )
        return Recording.from_bytes(done.stdout, name), source.get("offset", 0)
    if "audio" not in source:
        raise InputError(f"The manifest names no audio for {name}. Ask the sampler for indices.")
    return recording_of(name, source, duration)


def _runs_command(value: Any) -> bool:
    if isinstance(value, dict):
        piped = any(str(value.get(field)).startswith("pipe:") for field in _PATH_FIELDS)
        kaldi = "kaldi" in str(value.get("storage_type")) and "|" in str(value.get("storage_path"))
        return piped or kaldi or value.get("type") == "command" or _runs_command([*value.values()])
    return isinstance(value, list) and any(map(_runs_command, value))
