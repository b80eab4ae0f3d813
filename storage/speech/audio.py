"""An utterance's audio: its header, and its recording as Lhotse describes one."""

import io
import os
from typing import Any

from ..errors import Unusable, first_line
from .tars import Member, opened_member, read_members
from .times import placed
from .utterance import SPAN_SECONDS

# Of a member above this size, only the part that a cut needs is read.
_WHOLE_BYTES = 2 << 20

Source = dict[str, Any]


def audio_header(path: str) -> Any:
    if not os.path.isfile(path):
        raise Unusable(f"its audio {path} does not exist")
    try:
        with open(path, "rb") as file:
            return _header(file, path)
    except OSError as error:
        raise Unusable(f"the header of {path} cannot be read ({error.strerror})") from None


def _header(file: Any, name: str) -> Any:
    """Through libsndfile alone: Lhotse's other back ends hand the path to a shell."""
    from lhotse.audio.backend import LibsndfileBackend

    try:
        return LibsndfileBackend().info(file)
    except (RuntimeError, OSError) as error:
        reason = getattr(error, "error_string", None) or first_line(error)
        raise Unusable(f"the header of {name} cannot be read ({reason.rstrip('.')})") from None


def _paths(source: Source) -> list[str]:
    return source["audio"] if isinstance(source["audio"], list) else [source["audio"]]


def start_of(source: Source, header: Any) -> float:
    if "times" in source:
        return _placed(source, header)[0]
    return source.get("offset", 0) + source.get("samples", [0])[0] / header.samplerate


def _placed(source: Source, header: Any) -> tuple[float, float]:
    return placed(source["times"], source["offset"], header.duration, header.samplerate)


def header_duration(source: Source) -> float:
    if "audio" not in source:
        cause = "its audio comes from a command" if "command" in source else "it names no audio"
        raise Unusable(f"it has no duration, and {cause}; give one, such as in utt2dur")
    if "tar" in source:
        with opened_member(source["tar"], Member(*source["member"])) as file:
            header = _header(file, source["audio"])
    else:
        header = audio_header(_paths(source)[0])
    start = start_of(source, header)
    if (duration := header.duration - start) <= 0:
        raise Unusable(f"{source['audio']} has no audio after {start:g} s")
    first, end = source.get("samples", [0, None])
    if end is not None:
        if (end - first) / header.samplerate > duration + SPAN_SECONDS:
            raise Unusable(f"it ends at sample {end}, and its audio has {header.frames}")
        return min((end - first) / header.samplerate, duration)
    return _placed(source, header)[1] if "times" in source else duration


def recording_of(name: str, source: Source, duration: float) -> tuple[Any, float]:
    """With the place in it where the utterance starts."""
    from lhotse import AudioSource, Recording

    if "tar" in source:
        data, is_cut_out = _member_audio(source, duration)
        parts = [("memory", data, _header(io.BytesIO(data), source["audio"]))]
    else:
        parts, is_cut_out = [("file", path, audio_header(path)) for path in _paths(source)], False
    if len(shapes := {(header.samplerate, header.frames) for *_, header in parts}) > 1:
        raise Unusable(f"its channels' files differ in rate or length: {sorted(shapes)}")
    [(rate, frames)], files, channels = shapes, [], 0
    for kind, place, header in parts:
        files.append(AudioSource(kind, list(range(channels, channels + header.channels)), place))
        channels += header.channels
    start = 0.0 if is_cut_out else start_of(source, parts[0][2])
    return Recording(name, files, rate, frames, frames / rate), start


def _member_audio(source: Source, duration: float) -> tuple[bytes, bool]:
    """The member, or a WAV file of the utterance alone, and which of the two."""
    import soundfile
    from lhotse.utils import compute_num_samples

    member = Member(*source["member"])
    if member.size > _WHOLE_BYTES:
        with opened_member(source["tar"], member) as file:
            header = _header(file, source["audio"])
            rate, start = header.samplerate, start_of(source, header)
            if duration < header.duration / 2 and start < header.duration:
                file.seek(0)
                first, count = (compute_num_samples(time, rate) for time in (start, duration))
                return as_wav(soundfile.read(file, count, first, dtype="float32")[0], rate), True
    return read_members(source["tar"], [member])[0], False


def as_wav(samples: Any, rate: int) -> bytes:
    import soundfile

    soundfile.write(file := io.BytesIO(), samples, rate, "FLOAT", format="WAV")
    return file.getvalue()
