"""`nearfield nemo`: NeMo's scripts by their own flags. These run directly, with no server."""

import os
import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, TypeVar

from cyclopts import App, Parameter

from ..core.nemo.tokenizers import TokenizerFlags
from ..storage.errors import InputError
from .nemo_flags import nemo_parser
from .output import print_json, print_rows, printable

_SUMMARIES = {
    "preprocess": "Tokenise a corpus, as preprocess_data_for_megatron.py.",
    "build-index": "Build a Faiss index of a dataset, as build_retrieval_index.py.",
    "build-knn-map": "Find each chunk's neighbours, as build_knn_map_index.py.",
    "exam": "Print chunks beside their neighbours, as exam_knn_map_quality.py.",
    "audit": "Count the faults of an existing map and, given the model, measure its recall.",
}
_FAULTS = {
    "empty_slots": "Empty slots",
    "same_document": "Same-document leaks",
    "all_pad": "All-pad neighbours",
    "out_of_range": "Ids out of range",
    "uncovered_chunks": "Uncovered chunks",
}

Flags = TypeVar("Flags")

app = App(name="nemo", help_flags=[], version_flags=[])


@app.default
def nemo(*words: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    # Before a value, --json stays what it is to NeMo: short for --json-keys.
    following = zip(words, [*words[1:], "-"], strict=False)
    theirs = [word for word, after in following if word != "--json" or not after.startswith("-")]
    given = nemo_parser(_SUMMARIES).parse_args(theirs)
    if workers := getattr(given, "workers", None):
        os.environ["RAYON_NUM_THREADS"] = str(workers)
    work, show = {
        "preprocess": (_preprocess, _print_datasets),
        "build-index": (_build_index, _print_counts),
        "build-knn-map": (_build_map, _print_counts),
        "exam": (_exam, _print_chunks),
        "audit": (_audit, _print_audit),
    }[given.command]
    (print_json if len(theirs) < len(words) else show)(work(given))


def _flags(kind: type[Flags], given: Namespace) -> Flags:
    described: Any = kind
    return kind(**{field.name: getattr(given, field.name) for field in fields(described)})


def _note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def _preprocess(given: Namespace) -> dict[str, Any]:
    from ..core.nemo.preprocess import PreprocessFlags, preprocess

    return preprocess(_flags(PreprocessFlags, given), _flags(TokenizerFlags, given), _note)


def _encoding(given: Namespace) -> tuple[Any, TokenizerFlags]:
    from ..core.nemo.embedder import EncoderFlags

    return _flags(EncoderFlags, given), _flags(TokenizerFlags, given)


def _build_index(given: Namespace) -> dict[str, Any]:
    from ..core.nemo.build_index import IndexFlags, build_index

    return build_index(_flags(IndexFlags, given), *_encoding(given), _note)


def _build_map(given: Namespace) -> dict[str, Any]:
    from ..core.nemo.build_map import MapFlags, build_map

    return build_map(_flags(MapFlags, given), *_encoding(given), _note)


def _files(given: Namespace) -> Any:
    from ..storage.nemo.knn_map import MappedDatasets

    prefixes = given.input_data_prefix, given.input_retrieval_prefix
    return MappedDatasets.open(*prefixes, given.knn_index)


def _exam(given: Namespace) -> dict[str, Any]:
    from ..core.nemo.inspection import examine

    files = _files(given)
    tokenizer = _flags(TokenizerFlags, given).load_for(files.train, files.database)
    chunks = given.chunk_ids or files.covered[1:8:2] or files.covered
    return {"chunks": [examine(files, tokenizer, chunk, given.neighbors) for chunk in chunks]}


def _audit(given: Namespace) -> dict[str, Any]:
    from ..core.nemo.inspection import count_faults

    files = _files(given)
    if not given.sentence_transformer_model:
        if given.faiss_index or given.devices:
            raise InputError("--faiss_index and --devices need --sentence_transformer_model.")
        return count_faults(files) | {"recall": None}
    from ..core.nemo.map_recall import measure_recall

    index = Path(given.faiss_index).expanduser() if given.faiss_index else None
    return count_faults(files) | measure_recall(
        files, *_encoding(given), index, given.sample, _note
    )


def _print_counts(counts: dict[str, Any]) -> None:
    print_rows(
        (name.replace("_", " ").capitalize(), f"{value:,}" if isinstance(value, int) else value)
        for name, value in counts.items()
    )


def _print_datasets(written: dict[str, Any]) -> None:
    for dataset in written["datasets"]:
        _print_counts(dataset)


def _print_chunks(shown: dict[str, Any]) -> None:
    for chunk in shown["chunks"]:
        for role, one in [("chunk", chunk), *(("  neighbour", one) for one in chunk["neighbors"])]:
            print(f"{role} {one['chunk_id']}, document {one['document']}")
            print(indent(printable(one["text"]).strip("\n"), "    "), end="\n\n")


def _print_audit(found: dict[str, Any]) -> None:
    from ..core.retrieval.summary import recall_text

    rows = [("Chunks", f"{found['chunks']:,}, with {found['k']} slots each")]
    rows += [(label, f"{found[n]:,} ({found['shares'][n]:.2%})") for n, label in _FAULTS.items()]
    if found["surplus_rows"]:
        rows.append(("Rows past the dataset", f"{found['surplus_rows']:,}"))
    recall = "not measured: give --sentence_transformer_model and the tokenizer"
    if found["recall"] is not None:
        recall = recall_text(found["recall"], found["recall_interval"], found["recall_rows"])
    print_rows([*rows, ("Recall", recall)])
