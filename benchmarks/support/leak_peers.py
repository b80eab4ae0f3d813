"""AI2's `decon` and datatrove's filter, each returning the ids of the documents that it removes.

`decon` needs Python 3.12: `DECON_PYTHON` names one that has the package `decontaminate`.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from support import copy_peers
from support.common import write_corpus
from support.real_corpus import ids_in

from nearfield.storage.evaluation.questions import Question

_DECON = """
import decon, sys
corpus, evals, reports, cleaned = sys.argv[1:]
decon.detect(decon.Config(corpus, evals, reports, cleaned_output_dir=cleaned, purify=True))
"""


def write_for_decon(items: Sequence[Question], folder: Path) -> None:
    """As its own scripts do, with an entry for each choice."""
    folder.mkdir(exist_ok=True)
    entries = (
        {"eval_key": item.subject, "eval_instance_index": item.index, "split": "test"}
        | {"doc_id": number, "fingerprint": f"{number}-{place}", "question": item.text}
        | {"answer": answer, "is_correct": answer in (*item.right_choices, *item.answers)}
        | ({"passage": item.context} if item.context else {})
        for number, item in enumerate(items)
        for place, answer in enumerate(item.choices or item.answers[:1])
    )
    write_corpus(folder / "items.jsonl", entries)


def decon(corpus: Path, evals: Path, out: Path) -> set[str]:
    shutil.rmtree(out, ignore_errors=True)
    command = [
        os.environ["DECON_PYTHON"],
        "-c",
        _DECON,
        corpus,
        evals,
        out / "reports",
        out / "kept",
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    gone = set()
    for report in (out / "reports").rglob("*.jsonl"):
        places = [json.loads(line) for line in report.read_text().splitlines()]
        for name in {place["training_file"] for place in places}:
            lines = (corpus / Path(name).name).read_bytes().splitlines()
            own = (one["training_line"] for one in places if one["training_file"] == name)
            gone |= {json.loads(lines[line])["id"] for line in own}
    return gone


def write_for_datatrove(items: Sequence[Question], folder: Path) -> None:
    pairs = ((q.text, " ".join(q.choices or q.answers[:1])) for q in items)
    copy_peers.datatrove_index(pairs, folder)


def datatrove(corpus: Path, index: Path, out: Path) -> set[str]:
    for folder in (out, out.with_suffix(".work")):
        shutil.rmtree(folder, ignore_errors=True)
    copy_peers.datatrove_filter(corpus, index, out)
    return ids_in(corpus) - ids_in(out)
