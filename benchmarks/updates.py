"""What an update costs beside a full build, as whole commands with the server already up."""

import sys

import numpy as np
from support.common import (
    nearfield,
    pep_documents,
    pep_vectors,
    print_table,
    print_target,
    timed,
    workspace,
    write_corpus,
)

SHARE = 0.01


def with_changes(documents: list[dict[str, str]]) -> list[dict[str, str]]:
    """A new first line in random documents, which shifts and so changes every chunk of theirs."""
    sizes, changed = np.bincount(pep_vectors()[1]), list(documents)
    left = SHARE * sizes.sum()
    for number in np.random.default_rng(0).permutation(len(documents)):
        if left > 0 and sizes[number] < left + 20:
            changed[number] = documents[number] | {"text": "Revised.\n" + documents[number]["text"]}
            left -= sizes[number]
    return changed


def main(keep: list[str]) -> None:
    """`keep` may name a new folder for the map, which other benchmarks can then read."""
    documents = pep_documents()
    versions = {"Full build": documents, "Nothing to do": documents}
    versions["1% of the chunks changed"] = with_changes(documents)
    seconds, rows = {}, []
    with workspace() as folder:
        nearfield("server", "start")
        corpus, out = folder / "corpus.jsonl", keep[0] if keep else folder / "map"
        for name, version in versions.items():
            write_corpus(corpus, version)
            seconds[name], summary = timed(lambda: nearfield("knn", corpus, "--out", out))
            searched = summary["chunks"] - summary["reused_rows"]
            share = f"{seconds[name] / seconds['Full build']:.1%}"
            rows.append(
                (name, f"{summary['embedded']:,}", f"{searched:,}", f"{seconds[name]:.1f}", share)
            )
            print(name, summary["seconds"], flush=True)
        print("Recall of the updated map:", nearfield("verify", out, "--sample", 8192)["recall"])
    print_table(["Run", "Texts embedded", "Rows searched in full", "Seconds", "Share"], rows)
    full, idle, changed = seconds.values()
    print_target("share for a 1% change", changed / full, 0.05, at_most=True)
    print_target("share with nothing to do", idle / full, 0.02, at_most=True)


if __name__ == "__main__":
    main(sys.argv[1:])
