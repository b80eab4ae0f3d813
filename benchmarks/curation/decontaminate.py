"""`decontaminate` for all of MMLU, beside `decon` and datatrove, with planted leaks."""

import shutil
from pathlib import Path

from support import leak_peers
from support.common import data_file, nearfield, print_table, print_target, race, timed, workspace
from support.planted_questions import plant
from support.real_corpus import ids_in, real_texts, write_shards

from nearfield.core.benchmarks.items.mmlu import flat, read_benchmark

DATA, CHARACTERS, PLANTED = data_file("", "mmlu"), 200_000_000, 1000


def main(folder: Path) -> None:
    questions, texts = flat(read_benchmark(DATA).test), real_texts(CHARACTERS)
    peps = {name for name in texts if not name.startswith("file-")}
    documents = [{"id": name, "text": text} for name, text in texts.items()]
    planted = {place for _, place in plant(questions, documents, PLANTED).values()}
    write_shards(corpus := folder / "corpus", {one["id"]: one["text"] for one in documents})
    leak_peers.write_for_datatrove(questions, folder / "index")
    leak_peers.write_for_decon(questions, folder / "evals")
    gone = {}

    def ours(*flags: str) -> None:
        shutil.rmtree(folder / "ours", ignore_errors=True)
        print(nearfield("decontaminate", corpus, "--data", DATA, "--out", folder / "ours", *flags))

    def decon() -> None:
        gone["decon"] = leak_peers.decon(corpus, folder / "evals", folder / "decon")

    seconds = race({"ours": ours, "decon": decon}, 3)
    gone["ours"] = texts.keys() - ids_in(folder / "ours" / "corpus")
    seconds["datatrove"], gone["datatrove"] = timed(
        lambda: leak_peers.datatrove(corpus, folder / "index", folder / "datatrove")
    )
    rows = (
        (
            name,
            f"{time:.1f}",
            len(gone[name] & planted),
            len(gone[name] - planted),
            len(gone[name] & peps - planted),
        )
        for name, time in seconds.items()
    )
    print_table(
        ["Method", "Seconds", "Planted removed", "Others removed", "PEPs among those"], rows
    )
    print_target("share of the planted removed", len(gone["ours"] & planted) / PLANTED, 0.99)
    print_target("PEPs removed with no leak", len(gone["ours"] & peps - planted), 0, at_most=True)
    print_target("speed-up over datatrove", seconds["datatrove"] / seconds["ours"], 8)
    print_target("speed-up over decon", seconds["decon"] / seconds["ours"], 1)
    ours("--cut")
    again = nearfield("decontaminate", folder / "ours", "--data", DATA, "--out", folder / "again")
    print_target("leaks left after --cut", again["documents"] - again["kept"], 0, at_most=True)


if __name__ == "__main__":
    with workspace() as scratch:
        nearfield("server", "start")
        main(scratch)
