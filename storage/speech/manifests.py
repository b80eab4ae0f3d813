"""From the paths that a user names to listings of utterances."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..inputs.fields import as_id
from ..inputs.finding import glob_matches, plain_suffix, walk_files
from ..inputs.remote import local_path
from .json_manifests import Kind, json_listing, kind_of, lhotse_partner, read_recordings
from .kaldi import is_kaldi_folder, kaldi_listing
from .tables import delimited_listing, parquet_listing
from .utterance import Listing, Utterance, converted

_AUDIO = {".wav", ".flac", ".mp3", ".ogg", ".opus", ".sph", ".aiff", ".aif", ".m4a"}
_JSON = {".json", ".jsonl", ".ndjson"}
_TABLES = {".parquet": parquet_listing, ".pq": parquet_listing}
_TABLES |= dict.fromkeys([".csv", ".tsv"], delimited_listing)


def manifest_paths(names: Sequence[str]) -> list[Path]:
    named = map(local_path, names)
    paths = [one for p in named for one in ([p] if p.exists() else glob_matches(p, "manifest"))]
    if not paths:
        raise InputError("Name a manifest, a Kaldi data folder or a folder of audio.")
    for path in paths:
        if not path.is_dir() and plain_suffix(path) not in _JSON | _TABLES.keys():
            endings = ", ".join(sorted(_JSON | _TABLES.keys()))
            raise InputError(
                f"Cannot tell the format of {path}. Name a folder, or one of {endings}."
            )
    return list(dict.fromkeys(paths))


def listings(names: Sequence[str]) -> Iterator[Listing]:
    """Lhotse's recordings are utterances themselves only where there are no supervisions."""
    paths = manifest_paths(names)
    kinds: dict[Path, Kind] = {
        path: kind_of(path) for path in paths if path.is_file() and plain_suffix(path) in _JSON
    }
    for path, kind in list(kinds.items()):
        for partner in lhotse_partner(path, kind):
            if partner not in kinds:
                kinds[partner] = kind_of(partner)
                paths.append(partner)
    recordings = None
    if "supervisions" in kinds.values() and "recordings" in kinds.values():
        recordings = read_recordings([path for path in kinds if kinds[path] == "recordings"])
    for path in paths:
        if path.is_dir():
            yield kaldi_listing(path) if is_kaldi_folder(path) else _audio_listing(path)
        elif path not in kinds:
            yield _TABLES[plain_suffix(path)](path)
        elif kinds[path] != "recordings" or recordings is None:
            yield json_listing(path, kinds[path], recordings)


def _audio_listing(folder: Path) -> Listing:
    files = [path for path in walk_files(folder) if path.suffix.lower() in _AUDIO]
    if not files:
        raise InputError(
            f"{folder} holds no audio files, and is not a Kaldi data folder. "
            "If it holds manifests, name those."
        )

    def utterance(path: Path) -> Utterance:
        return Utterance(
            as_id(path.relative_to(folder).with_suffix("").as_posix()), None, {"audio": str(path)}
        )

    return Listing(folder, "file", converted(enumerate(files, start=1), utterance))
