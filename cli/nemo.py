"""`nearfield nemo`: NeMo's scripts by their own flags. These run directly, with no server."""

import os
import sys
from pkgutil import resolve_name
from textwrap import indent
from typing import Annotated, Any

from cyclopts import App, Parameter

from ..core.retrieval.nemo.flags import Flags
from .nemo_flags import nemo_parser
from .output import print_json, print_rows, printable

_FAULTS = {
    "empty_slots": "Empty slots",
    "same_document": "Same-document leaks",
    "all_pad": "All-pad neighbours",
    "out_of_range": "Ids out of range",
    "uncovered_chunks": "Uncovered chunks",
}

app = App(name="nemo", help_flags=[], version_flags=[])


@app.default
def nemo(*words: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    # Before a value, --json stays what it is to NeMo: short for --json-keys.
    following = zip(words, [*words[1:], "-"], strict=False)
    theirs = [word for word, after in following if word != "--json" or not after.startswith("-")]
    given = nemo_parser().parse_args(theirs, Flags())
    if workers := getattr(given, "workers", None):
        os.environ["RAYON_NUM_THREADS"] = str(workers)
    work, show = {  # by name, since each imports what only it needs
        "preprocess": ("preprocess:preprocess", _print_datasets),
        "build-index": ("build_index:build_index", _print_counts),
        "build-knn-map": ("build_map:build_map", _print_counts),
        "exam": ("inspection:exam", _print_chunks),
        "audit": ("inspection:audit", _print_audit),
    }[given.command]
    done = resolve_name(f"nearfield.core.retrieval.nemo.{work}")(given, _note)
    (print_json if len(theirs) < len(words) else show)(done)


def _note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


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
