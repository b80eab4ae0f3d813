"""`pack` beside datatrove's tokenising, the ids of both, and the padding of real corpora.

Its argument is the megabytes of text.
"""

import gzip
import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from support.common import (
    TOKENIZER,
    data_file,
    nearfield,
    print_table,
    print_target,
    race,
    workspace,
    write_corpus,
)
from support.pack_peers import datatrove_tokenizer
from support.real_corpus import real_texts, write_shards
from tokenizers import Tokenizer

from nearfield.core.models.locating import locate_tokenizer
from nearfield.storage.arrays import spans
from nearfield.storage.nemo.datasets import open_dataset

TOKENIZERS = TOKENIZER, "HuggingFaceTB/SmolLM2-135M"
CHAT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
CORES = len(os.sched_getaffinity(0))
MEGABYTES, CHECKED_DOCUMENTS, LENGTH = 150, 2000, 2048


def pack(corpus: Path, out: Path, tokenizer: str, *flags: object) -> dict:
    return nearfield("pack", corpus, "--out", out, "--tokenizer", tokenizer, "--no-server", *flags)


def ours(corpus: Path, out: Path, tokenizer: str) -> None:
    shutil.rmtree(out, ignore_errors=True)
    pack(corpus, out, tokenizer)


def theirs(corpus: Path, out: Path, tokenizer: str) -> None:
    """A process of one thread for each core. Its start and its imports are not counted."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader

    shutil.rmtree(out, ignore_errors=True)
    steps = [JsonlReader(str(corpus)), datatrove_tokenizer(out, tokenizer)]
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    LocalPipelineExecutor(steps, CORES, CORES, str(out / "logs"), start_method="fork").run()
    del os.environ["TOKENIZERS_PARALLELISM"]


def documents_in(index: Path) -> list[bytes]:
    dataset = open_dataset(index)
    return [dataset.document(number).tobytes() for number in range(dataset.documents)]


def compare_ids(texts: dict[str, str], out: Path, peer: Path, tokenizer: str) -> None:
    """datatrove gives a special token to a text that spells it, so those are checked apart."""
    own = Tokenizer.from_file(str(locate_tokenizer(tokenizer) / "tokenizer.json"))
    special = [one.content for one in own.get_added_tokens_decoder().values() if one.special]
    names = pq.read_table(out / "train.parquet")["document_id"].to_pylist()
    spelling = [n for n, name in enumerate(names) if any(one in texts[name] for one in special)]
    written = documents_in(out / "train.idx")
    peers = {ids for index in peer.glob("*.idx") for ids in documents_in(index)}
    differing = {n for n, ids in enumerate(written) if ids not in peers} - set(spelling)
    print(f"{len(names):,} documents, of which {len(spelling):,} spell a special token")
    print_target(f"{tokenizer}: documents that differ from datatrove's", len(differing), 0, True)
    own.encode_special_tokens = True
    checked, wrong = sorted({*spelling, *range(len(names))[:CHECKED_DOCUMENTS]}), 0
    dataset, end = open_dataset(out / "train"), own.token_to_id("<|endoftext|>")
    for some in (checked[block] for block in spans(len(checked), 100)):
        found = own.encode_batch_fast([texts[names[n]] for n in some], add_special_tokens=False)
        pairs = zip(some, found, strict=True)
        wrong += sum(dataset.document(n).tolist() != [*one.ids, end] for n, one in pairs)
    print_target(f"{tokenizer}: of {len(checked):,}, not the tokenizer's own ids", wrong, 0, True)


def speeds(folder: Path, texts: dict[str, str]) -> None:
    corpus, seconds = folder / "corpus", {}
    ours(data_file("hplt.jsonl.gz", "web"), folder / "warm", TOKENIZER)  # compiles the kernels
    for number, tokenizer in enumerate(TOKENIZERS):
        runs = {"ours": ours, "theirs": theirs}
        each = {
            n: partial(run, corpus, folder / f"{n}{number}", tokenizer) for n, run in runs.items()
        }
        seconds[tokenizer] = race(each, 1)
    rows = ([name, *(f"{one:.1f}" for one in own.values())] for name, own in seconds.items())
    print_table(["Tokenizer", "`pack`, seconds", "datatrove, seconds"], rows)
    for number, (tokenizer, own) in enumerate(seconds.items()):
        print_target(f"{tokenizer}: times datatrove's speed", own["theirs"] / own["ours"], 4)
        compare_ids(texts, folder / f"ours{number}", folder / f"theirs{number}", tokenizer)


def paddings(folder: Path) -> None:
    with gzip.open(data_file("gsm8k_train.jsonl.gz", "benchmarks")) as lines:
        write_corpus(folder / "tasks.jsonl", map(json.loads, lines))
    corpora = {
        "PEPs and code": (folder / "corpus", folder / "ours0", TOKENIZER),
        "PEPs": (data_file("peps.jsonl.gz"), folder / "peps", TOKENIZER),
        "Web pages": (data_file("hplt.jsonl.gz", "web"), folder / "warm", TOKENIZER),
        "GSM8K as chats": (folder / "tasks.jsonl", folder / "chats", CHAT_TOKENIZER),
    }
    rows, shuffled = [], []
    for name, given in corpora.items():
        flags = "--sequence-length", LENGTH, "--order"
        both = [pack(*given, *flags, order) for order in ("shuffled", "kept")]
        rows.append([name, f"{both[0]['sequences']:,}", *(f"{one['padding']:.2%}" for one in both)])
        shuffled.append(both[0]["padding"])
    print_table(["Corpus", "Sequences", "Padding", "Padding with the order kept"], rows)
    print_target(f"most padding at {LENGTH:,}", max(shuffled), 0.01, at_most=True)


if __name__ == "__main__":
    with workspace() as scratch:
        given = real_texts(int(float(sys.argv[1]) if sys.argv[1:] else MEGABYTES) * 10**6)
        write_shards(scratch / "corpus", given)
        speeds(scratch, given)
        paddings(scratch)
