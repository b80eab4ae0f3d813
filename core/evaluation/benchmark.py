"""Finding MMLU's files in a folder, in a tar or on the Hugging Face hub."""

import io
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from ...storage.errors import InputError, first_line, warn_once
from ...storage.evaluation.questions import Question, csv_questions, parquet_questions
from ...storage.inputs.finding import walk_files
from ...storage.inputs.remote import local_path
from ...storage.inputs.streams import TAR_FAULTS, files_in, opened
from ...storage.inputs.text_files import reading_as

_HUB_DATASET = "cais/mmlu"
_EVERY_SUBJECT = "all"
_CSV = re.compile(r"(?i)(?P<subject>[^.].*)_(?P<split>test|dev)\.[ct]sv(\.(gz|zst|xz|bz2))?")
_PARQUET = re.compile(r"(?:mmlu-)?(?P<split>test|dev)(-\d+-of-\d+.*)?\.parquet", re.IGNORECASE)
_NEAR_MISS = re.compile(r"[_ -]test(?![a-z])", re.IGNORECASE)

Split = dict[str, list[Question]]
Opener = Callable[[str], AbstractContextManager[BinaryIO]]


@dataclass(frozen=True)
class Benchmark:
    test: Split
    dev: Split

    def questions(self, subjects: str | None = None, limit: int | None = None) -> Split:
        """The first `limit` test questions of each subject in a list such as `a,b`."""
        names = {"_".join(name.lower().split()) for name in (subjects or "").split(",")} - {""}
        for name in sorted(names - self.test.keys()):
            near = get_close_matches(name, self.test, cutoff=0.5) or list(self.test)[:5]
            raise InputError(f"--subjects: the data has no {name}. It has {', '.join(near)}.")
        return {name: self.test[name][:limit] for name in sorted(names or self.test)}


def locate_benchmark(data: str | None) -> Path:
    if data is None:
        return _from_hub()
    if not (path := local_path(data)).exists():
        raise InputError(f"--data {data} does not exist.")
    return path


def read_benchmark(path: Path, encoding: str | None = None) -> Benchmark:
    with reading_as(encoding, "--encoding"), _files(path) as (names, open_file):
        test, dev = (_read_split(split, names, open_file) for split in ("test", "dev"))
    if not test:
        raise InputError(
            f"--data {path} holds no questions. It needs files such as test/anatomy_test.csv, "
            "or all/test-00000-of-00001.parquet."
        )
    for name in (PurePosixPath(name).name for name in names if not _match(name)):
        if _NEAR_MISS.search(name):
            warn_once(f"{name!a} is passed over: a subject's file is named SUBJECT_test.csv.")
    return Benchmark(test, dev)


@contextmanager
def _files(path: Path) -> Iterator[tuple[list[str], Opener]]:
    if path.is_dir():
        yield [str(file) for file in walk_files(path)], lambda name: opened(Path(name))
        return
    if _CSV.fullmatch(path.name) or _PARQUET.fullmatch(path.name):
        raise InputError(f"--data {path} is one file. Name the folder with test and dev files.")
    try:
        with opened(path) as raw, tarfile.open(fileobj=raw) as archive:
            members = [one for one in files_in(archive, path.stat().st_size) if _match(one.name)]
            contents = {  # in memory: nothing is unpacked
                f"{path}/{member.name}": file.read()
                for member in members
                if (file := archive.extractfile(member))
            }
    except TAR_FAULTS as error:
        raise InputError(
            f"--data {path} is neither a folder nor a whole tar file: {first_line(error)}"
        ) from error
    yield sorted(contents), lambda name: io.BufferedReader(io.BytesIO(contents[name]))


def _match(name: str) -> re.Match[str] | None:
    last = PurePosixPath(name).name
    return _CSV.fullmatch(last) or _PARQUET.fullmatch(last)


def _read_split(split: str, names: list[str], open_file: Opener) -> Split:
    files: dict[str, list[str]] = {}
    for name in names:
        if (match := _match(name)) and match["split"].lower() == split:
            subject = match.groupdict().get("subject") or PurePosixPath(name).parent.name
            files.setdefault(subject.lower(), []).append(name)
    if _EVERY_SUBJECT in files:  # the hub has every question twice
        files = {_EVERY_SUBJECT: files[_EVERY_SUBJECT]}
    found: Split = {}
    for subject, parts in files.items():
        shards = all(name.lower().endswith(".parquet") for name in parts)
        if len({PurePosixPath(name).parent for name in parts} if shards else parts) > 1:
            raise InputError(f"--data has {subject} twice: {parts[0]} and {parts[-1]}. Name one.")
        for name in parts:
            for question in _read_file(name, subject, open_file):
                so_far = found.setdefault(question.subject, [])
                so_far.append(replace(question, index=len(so_far)))
    return dict(sorted(found.items()))


def _read_file(name: str, subject: str, open_file: Opener) -> list[Question]:
    with open_file(name) as raw:
        if _CSV.fullmatch(PurePosixPath(name).name):
            questions = list(csv_questions(raw, name, subject))
        else:
            own = None if subject == _EVERY_SUBJECT else subject
            questions = list(parquet_questions(raw, name, own))
    if not questions:
        raise InputError(f"{name} holds no questions. Fetch it again, or remove it.")
    return questions


def _from_hub() -> Path:
    from huggingface_hub import snapshot_download

    patterns = [f"{_EVERY_SUBJECT}/{split}-*.parquet" for split in ("test", "dev")]

    def fetch(cached: bool) -> Path:
        options = {"repo_type": "dataset", "allow_patterns": patterns, "local_files_only": cached}
        folder = Path(str(snapshot_download(_HUB_DATASET, **options)))
        if not all(any(folder.glob(pattern)) for pattern in patterns):
            raise FileNotFoundError("the download is incomplete")
        return folder

    with suppress(OSError):
        return fetch(cached=True)
    try:
        return fetch(cached=False)
    except Exception as error:  # the hub's client and its HTTP library share no base class
        raise InputError(
            f"MMLU could not be fetched from the Hugging Face hub as {_HUB_DATASET} "
            f"({first_line(error).rstrip('.')}). Check the network, or point --data at the "
            "authors' data.tar, its unpacked folder, or a copy of that data set."
        ) from error
