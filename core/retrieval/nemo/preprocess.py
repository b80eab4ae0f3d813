"""`nemo preprocess`: text to `.bin`/`.idx` datasets."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ....storage.curation.listing import listing_around
from ....storage.errors import InputError
from ....storage.formats.documents import BadRecord, Fields
from ....storage.inputs.finding import InputFile, find_input_files, is_own_work, place
from ....storage.inputs.parts import read_documents
from ....storage.nemo.dataset_writer import Padding, dataset_writer
from ....storage.nemo.datasets import dataset_paths
from ....storage.nemo.side_file import SIDE_MARK, is_described
from ....storage.progress import unwatched
from ...compute.background import Background
from ...compute.threads import thread_count
from ...job.output_folder import require_not_input
from ...text.tokenizer import Tokenizer
from .flags import Flags, Note
from .tokenizers import named_tokenizer

_BATCH_CHARACTERS = 1 << 19
_BATCH_DOCUMENTS = 4096
_ANY_JSON = "**/*.json*"  # the default of --files-filter

Split = Callable[[str], list[str]]


def preprocess(flags: Flags, note: Note) -> dict[str, Any]:
    padding, files, split = _padding(flags), _input_files(flags), _splitter(flags)
    if flags.text_file and flags.json_keys != ["text"]:
        raise InputError("--json-keys has no meaning with --text_file.")
    tokenizer = named_tokenizer(flags, flags.need_pad_id)
    if flags.append_eod and tokenizer.end_of_document is None:
        raise InputError("--append-eod needs a tokenizer with an end-of-sequence token.")
    level = "sentence" if flags.split_sentences else "document"
    written, threads = [], flags.workers or thread_count()
    # A bad record under any key leaves every earlier dataset whole.
    with ExitStack() as outputs:
        for key in dict.fromkeys(flags.json_keys):
            prefix = Path(f"{flags.output_prefix}_{key}_{level}").expanduser()
            _require_replaceable(prefix, files)
            add = outputs.enter_context(dataset_writer(prefix, tokenizer.vocabulary, padding))
            counts = {"documents": 0, "empty_documents": 0, "tokens": 0}
            documents = _tokenised(_batches(files, key), split, tokenizer, threads)
            for number, document in enumerate(documents, start=1):
                if document and flags.append_eod:
                    document[-1] = np.append(document[-1], tokenizer.end_of_document or 0)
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


def _require_replaceable(prefix: Path, files: list[InputFile]) -> None:
    for path in (paths := dataset_paths(prefix)):
        require_not_input(path, "--output-prefix", [file.path for file in files])
        if path.is_file() and path.stat().st_size and not is_described(*paths):
            raise InputError(
                f"--output-prefix would write over {path}, which is no dataset that Nearfield "
                "wrote. Name another place, or remove it first."
            )


def _padding(flags: Flags) -> Padding | None:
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


def _input_files(flags: Flags) -> list[InputFile]:
    path = Path(flags.input).expanduser()
    if listing_around(path.resolve()):
        return _cleaned_files(path.resolve(), flags)
    if not (path.is_dir() if flags.preproc_folder else path.is_file()):
        expected = "a folder" if flags.preproc_folder else "a file; a folder needs --preproc-folder"
        raise InputError(f"--input {path} is not {expected}.")
    paths = [path]
    if flags.preproc_folder:
        found = sorted(path.glob(flags.files_filter))
        files = (file for file in found if file.is_file() and SIDE_MARK not in file.name)
        paths = [file for file in files if not is_own_work(file.parent)]
        if not paths:
            raise InputError(f"No file in {path} matches --files-filter {flags.files_filter}.")
    elif flags.files_filter != _ANY_JSON:
        raise InputError("--files-filter needs --preproc-folder.")
    kind = "lines" if flags.text_file else "jsonl"
    return [InputFile(file, kind, file.name, flags.encoding) for file in paths]


def _cleaned_files(folder: Path, flags: Flags) -> list[InputFile]:
    """All that the result's record lists, in any format, unless a filter of the user's chooses."""
    files = find_input_files([str(folder)], flags.text_file, flags.encoding).files
    if flags.files_filter != _ANY_JSON:
        wanted = {path.resolve() for path in folder.glob(flags.files_filter)}
        if not (files := [file for file in files if file.path.resolve() in wanted]):
            raise InputError(f"No file in {folder} matches --files-filter {flags.files_filter}.")
    if flags.text_file and (other := next((f for f in files if f.format != "text"), None)):
        raise InputError(f"--text_file is for plain text, and {other.path} holds records.")
    return [replace(file, format="lines") if flags.text_file else file for file in files]


def _splitter(flags: Flags) -> Split:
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
    batches: Iterable[list[str]], split: Split, tokenizer: Tokenizer, threads: int
) -> Iterator[list[np.ndarray]]:
    """Each document's sentences that have any tokens."""

    def tokenise(batch: list[str]) -> list[list[np.ndarray]]:
        documents = [split(text) for text in batch]
        packed = tokenizer.encode_packed([part for parts in documents for part in parts])
        encoded = map(packed.__getitem__, range(len(packed)))
        return [[ids for _ in parts if len(ids := next(encoded))] for parts in documents]

    with Background(threads) as background:
        for batch in batches:
            yield from chain.from_iterable(background.run(tokenise, batch))
        yield from chain.from_iterable(background.finish())


def _batches(files: list[InputFile], key: str) -> Iterator[list[str]]:
    batch, characters = [], 0
    for file in files:
        for record in read_documents(file, Fields(key, None, False, "--json-keys"), unwatched):
            if isinstance(record, BadRecord):
                raise InputError(f"{place(file, record.line)}: {record.reason}.")
            batch.append(record.text)
            characters += len(record.text)
            if characters >= _BATCH_CHARACTERS or len(batch) >= _BATCH_DOCUMENTS:
                yield batch
                batch, characters = [], 0
    if batch:
        yield batch
