"""`negatives` beside `mine_hard_negatives`, each as a whole job in a fresh process."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from support.common import (
    MODEL,
    nearfield,
    pep_documents,
    print_table,
    print_target,
    timed,
    workspace,
    write_corpus,
)

PAIRS, MARGIN, TIE = 5000, 0.05, 2e-4
PEER = """
import sys
from datasets import Dataset
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import mine_hard_negatives

source, out, model, batch, margin = sys.argv[1:]
pairs = Dataset.from_json(source, cache_dir=out + ".cache")
options = {"relative_margin": float(margin), "batch_size": int(batch), "output_scores": True}
options |= {"cache_folder": out + ".vectors", "verbose": False}
mine_hard_negatives(pairs, SentenceTransformer(model), **options).to_parquet(out)
"""


def pep_pairs() -> list[dict[str, str]]:
    """A paragraph's first sentence, and the rest of it."""
    paragraphs = (
        " ".join(one.split()) for pep in pep_documents() for one in pep["text"].split("\n\n")
    )
    found = filter(
        None, (re.fullmatch(r"([A-Z][^.]{30,200}\.) (.{150,})", text) for text in paragraphs)
    )
    pairs = dict(match.groups() for match in found)
    return [{"query": query, "passage": passage} for query, passage in pairs.items()][:PAIRS]


def best_batch(texts: list[str]) -> int:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MODEL)
    return min(
        (8, 16, 32, 64), key=lambda size: timed(lambda: model.encode(texts, batch_size=size))[0]
    )


def by_query(path: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for row in pq.read_table(path).to_pylist():
        found.setdefault(row["query"], []).append(row["negative"])
    return found


def main(folder: Path) -> None:
    write_corpus(source := folder / "pairs.jsonl", pairs := pep_pairs())
    batch = best_batch([pair["passage"] for pair in pairs[::8]])
    write_corpus(folder / "few.jsonl", pairs[:50])
    nearfield("negatives", folder / "few.jsonl", "--out", folder / "compiles")
    ours, summary = timed(
        lambda: nearfield(
            "negatives", source, "--out", folder / "ours", "--relative-margin", MARGIN
        )
    )
    command = [sys.executable, "-c", PEER, source, folder / "peer", MODEL, str(batch), str(MARGIN)]
    theirs = timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]
    print(summary, f"The peer's best batch is {batch}.")
    found = by_query(Path(summary["negatives_file"])), by_query(folder / "peer")
    full = [{query for query, some in one.items() if len(some) == 3} for one in found]
    rows = zip(("Nearfield", "mine_hard_negatives"), (ours, theirs), full, strict=True)
    print_table(["Method", "Seconds", "Full rows"], ((n, f"{s:.1f}", len(f)) for n, s, f in rows))

    # Brute force on the peer's own float32 vectors.
    asked, passages = (
        np.load(next(folder.glob(f"peer.vectors/{side}_*"))) for side in ("query", "corpus")
    )
    numbers = {text: n for n, text in enumerate(dict.fromkeys(pair["passage"] for pair in pairs))}
    same = tied = 0
    for pair, scores in zip(pairs, asked @ passages.T, strict=True):
        own, scores[numbers[pair["passage"]]] = scores[numbers[pair["passage"]]], -np.inf
        ceiling, mined = (
            own - abs(own) * MARGIN,
            scores[[numbers[n] for n in found[0].get(pair["query"], [])]],
        )
        best, surely = (
            np.sort(scores[scores <= limit])[::-1][:3] for limit in (ceiling, ceiling - TIE)
        )
        same += (is_same := np.array_equal(mined, best))
        tied += (
            not is_same
            and len(mined) == 3
            and ((mined >= surely - TIE) & (mined <= ceiling + TIE)).all()
        )
    agreeing = sum(found[0][query] == found[1][query] for query in full[1])
    print(f"{same:,} rows are brute force's, and {tied} more but for ties within {TIE}.")
    print(f"{agreeing:,} of the peer's {len(full[1]):,} full rows are the same.")
    print_target("rows as by brute force", (same + tied) / len(pairs), 1)
    print_target("speed-up", theirs / ours, 1.5)


if __name__ == "__main__":
    with workspace() as scratch:
        nearfield("server", "start")
        main(scratch)
