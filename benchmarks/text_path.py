"""`index` on half a million distinct chunks, beside the time that tokenising alone takes."""

import re
import shutil
import statistics
from collections.abc import Iterator

import numpy as np
from support.common import (
    TOKENIZER,
    nearfield,
    pep_documents,
    print_table,
    print_target,
    save_quick_embedder,
    timed,
    workspace,
    write_corpus,
)
from tokenizers import Tokenizer

from nearfield.core.models.locating import locate_tokenizer
from nearfield.storage.arrays import spans

COPIES = 9
ROUNDS = 3
SWAPPED, COINED = 0.1, 0.01


def varied_texts() -> Iterator[str]:
    """Coined words keep the vocabulary growing, as it does in real text: a cache must not idle."""
    documents = [re.split(r"([A-Za-z]+)", document["text"]) for document in pep_documents()]
    words = [word for parts in documents for word in parts[1::2]]
    distinct, rng = sorted(set(words)), np.random.default_rng(0)
    for original in documents * COPIES:
        parts, chances = original.copy(), rng.random(len(original) // 2)
        for place in np.flatnonzero(chances < SWAPPED + COINED).tolist():
            parts[2 * place + 1] = words[rng.integers(len(words))]
            if chances[place] < COINED:
                parts[2 * place + 1] += distinct[rng.integers(len(distinct))]
        yield "".join(parts)


def main() -> None:
    texts = list(varied_texts())
    peer = Tokenizer.from_file(str(locate_tokenizer(TOKENIZER) / "tokenizer.json"))

    def tokenise() -> None:
        for batch in spans(len(texts), 256):
            peer.encode_batch_fast(texts[batch], add_special_tokens=False)

    rounds = []
    with workspace() as folder:
        save_quick_embedder(folder / "model")
        write_corpus(folder / "corpus.jsonl", ({"text": text} for text in texts))
        for _ in range(ROUNDS):
            flags = "--out", folder / "index", "--model", folder / "model", "--devices", "cpu"
            summary = nearfield("index", folder / "corpus.jsonl", *flags)
            rounds.append({"encode_batch_fast": timed(tokenise)[0]} | summary["seconds"])
            shutil.rmtree(folder / "index")
    seconds = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    print(f"{summary['chunks']:,} chunks, {summary['embedded']:,} distinct")
    print_table(["", "Seconds"], ((name, f"{time:.1f}") for name, time in seconds.items()))
    for stage, goal in (("chunk", 0.25), ("embed", 0.5)):
        share = seconds[stage] / seconds["encode_batch_fast"]
        print_target(f"{stage} stage over tokenising", share, goal, at_most=True)


if __name__ == "__main__":
    main()
