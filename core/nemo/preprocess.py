"""`nemo preprocess`: text to `.bin`/`.idx` datasets."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ...storage.errors import InputError
from ...storage.inputs.documents import BadRecord, Fields, place, read_records
from ...storage.inputs.finding import InputFile
from ...storage.nemo.dataset_writer import Padding, dataset_writer
from ...storage.nemo.side_file import SIDE_MARK
from ...storage.progress import unwatched
from ..retrieval.chunk.tokenizer import Tokenizer
from .stages import Note
from .tokenizers import TokenizerFlags

_BATCH_CHARACTERS = 1 << 19
_BATCH_DOCUMENTS = 4096

Split = Callable[[str], list[str]]


@dataclass(frozen=True, kw_only=True)
class PreprocessFlags:
    input: str
    output_prefix: str
    json_keys: list[str]
    dataset_impl: str
    need_pad_id: bool
    retrieval_db: bool
    append_eod: bool
    chunk_size: int
    chunk_stride_size: int
    text_file: bool
    split_sentences: bool
    keep_newlines: bool
    apply_ftfy: bool
    preproc_folder: bool
    files_filter: str
    log_interval: int


def preprocess(flags: PreprocessFlags, named: TokenizerFlags, note: Note) -> dict[str, Any]:
    padding, files, split = _padding(flags), _input_files(flags), _splitter(flags)
    if flags.text_file and flags.json_keys != ["text"]:
        raise InputError("--json-keys has no meaning with --text_file.")
    tokenizer = named.load(flags.need_pad_id)
    if flags.append_eod and tokenizer.end_of_document is None:
        raise InputError("--append-eod needs a tokenizer with an end-of-sequence token.")
    level = "sentence" if flags.split_sentences else "document"
    written = []
    with ExitStack() as outputs:  # a bad record under any key leaves every earlier dataset whole
        for key in dict.fromkeys(flags.json_keys):
            prefix = Path(f"{flags.output_prefix}_{key}_{level}").expanduser()
            add = outputs.enter_context(dataset_writer(prefix, tokenizer.vocabulary, padding))
            counts = {"documents": 0, "empty_documents": 0, "tokens": 0}
            for number, document in enumerate(_tokenised(files, key, split, tokenizer), start=1):
                if document and flags.append_eod:
                    document[-1].append(tokenizer.end_of_document or 0)
                if document:
                    add(document)
                counts["documents" if document else "empty_documents"] += 1
                counts["tokens"] += sum(map(len, document))
                if number % flags.log_interval == 0:
                    note(f"{key}: {number:,} documents, {counts['tokens']:,} tokens")
            if not counts["documents"]:
                raise InputError(f"{flags.input} has no document with any text under {key!r}.")
            written.append({"prefix": str(prefix), **counts})
    return {"datasets": written}


def _padding(flags: PreprocessFlags) -> Padding | None:
    size, stride = flags.chunk_size, flags.chunk_stride_size
    if flags.dataset_impl == "mmap":
        if flags.retrieval_db or (size, stride) != (64, 64):
            flag = "--retrieval-db" if flags.retrieval_db else "--chunk_size or --chunk_stride_size"
            raise InputError(f"{flag} needs --dataset-impl retmmap.")
        return None
    if flags.dataset_impl != "retmmap":
        raise InputError(
            f"--dataset-impl {flags.dataset_impl} is not supported. Use mmap or retmmap."
        )
    if not flags.need_pad_id:
        raise InputError("--dataset-impl retmmap needs --need-pad-id.")
    if size % stride:
        raise InputError(f"--chunk_stride_size {stride} must divide --chunk_size {size}.")
    return Padding(size, stride, flags.retrieval_db)


def _input_files(flags: PreprocessFlags) -> list[InputFile]:
    path = Path(flags.input).expanduser()
    if not (path.is_dir() if flags.preproc_folder else path.is_file()):
        expected = "a folder" if flags.preproc_folder else "a file; a folder needs --preproc-folder"
        raise InputError(f"--input {path} is not {expected}.")
    paths = [path]
    if flags.preproc_folder:
        found = sorted(path.glob(flags.files_filter))
        paths = [file for file in found if file.is_file() and SIDE_MARK not in file.name]
        if not paths:
            raise InputError(f"No file in {path} matches --files-filter {flags.files_filter}.")
    elif flags.files_filter != "**/*.json*":
        raise InputError("--files-filter needs --preproc-folder.")
    return [InputFile(file, "lines" if flags.text_file else "jsonl", file.name) for file in paths]


def _splitter(flags: PreprocessFlags) -> Split:
    repair = _optional("ftfy", "--apply-ftfy").fix_text if flags.apply_ftfy else str
    if not flags.split_sentences:
        if flags.keep_newlines:
            raise InputError("--keep-newlines needs --split-sentences; documents keep theirs.")
        return lambda text: [repair(text)]
    try:
        punkt = _optional("nltk.tokenize", "--split-sentences").PunktTokenizer("english")
    except LookupError as error:
        raise InputError(
            "--split-sentences needs NLTK's Punkt data. Run `python -m nltk.downloader punkt_tab`."
        ) from error

    def split(text: str) -> list[str]:
        text = repair(text)
        places = list(punkt.span_tokenize(text))
        following = [start for start, _ in places[1:]] + [None]
        return [
            text[start : (after or stop) if flags.keep_newlines else stop]
            for (start, stop), after in zip(places, following, strict=False)
        ]

    return split


def _optional(module: str, flag: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{flag} needs Nearfield's extra [nemo].") from error


def _tokenised(
    files: list[InputFile], key: str, split: Split, tokenizer: Tokenizer
) -> Iterator[list[list[int]]]:
    """Each document's sentences that have any tokens."""
    for batch in _batches(files, key):
        documents = [split(text) for text in batch]
        encoded = iter(tokenizer.encode([part for parts in documents for part in parts]))
        yield from ([ids for _ in parts if (ids := next(encoded))] for parts in documents)


def _batches(files: list[InputFile], key: str) -> Iterator[list[str]]:
    batch, characters = [], 0
    for file in files:
        for record in read_records(file, Fields(key, wants_id=False), unwatched):
            if isinstance(record, BadRecord):
                reason = record.reason.replace("--text-field", "--json-keys")
                raise InputError(f"{place(file, record.line)}: {reason}.")
            batch.append(record.text)
            characters += len(record.text)
            if characters >= _BATCH_CHARACTERS or len(batch) >= _BATCH_DOCUMENTS:
                yield batch
                batch, characters = [], 0
    if batch:
        yield batch
