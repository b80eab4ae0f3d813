"""How long commands take to start. Those that only read use the map named, or `make demo`'s."""

import compileall
import json
import os
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path
from pydoc_data.topics import topics

from support.common import NEARFIELD, print_target, race, timed, workspace, write_corpus

MAP = Path(sys.argv[1] if sys.argv[1:] else "demo/map")
IMPORTS = [sys.executable, "-c", "import numba, pyarrow.parquet, pydantic"]
LISTING_MODULES = """
import json, sys
from nearfield.cli.main import main
assert not main(sys.argv[1:])
print(json.dumps(list(sys.modules)))
"""
ROUNDS = 11
run = partial(subprocess.run, check=True, capture_output=True, text=True)


def reading() -> None:
    commands = ["--help", *[f"show {MAP} 100"] * MAP.exists(), "knn --help"]
    entrants = {line: partial(run, [NEARFIELD, *line.split()]) for line in commands}
    for line, seconds in race(entrants, ROUNDS).items():
        print_target(f"seconds for nearfield {line}", round(seconds, 2), 1, at_most=True)


def count_imported(arguments: list[object], *packages: str) -> int:
    listed = run([sys.executable, "-c", LISTING_MODULES, *arguments]).stdout.splitlines()[-1]
    return len(set(packages) & set(json.loads(listed)))


def tiny_dedup(corpus: Path) -> None:
    numbers = count()

    def arguments() -> list[object]:
        return ["dedup", corpus, "--out", corpus.parent / f"out-{next(numbers)}", "--no-server"]

    first, said = timed(lambda: run([NEARFIELD, *arguments()]).stderr)
    entrants = {"ours": lambda: run([NEARFIELD, *arguments()]), "imports": lambda: run(IMPORTS)}
    ours, imports = race(entrants, ROUNDS).values()
    print(f"The imports take {imports:.2f} s, a tiny dedup {ours:.2f} s, the first {first:.1f} s")
    print(f"The first takes {first / imports:.1f} times as long as the imports")
    print_target("a tiny dedup, in times the imports", round(ours / imports, 2), 3, at_most=True)
    print_target("seconds of compiling in the first", round(first - ours, 1), 13, at_most=True)
    print_target("notices of compiling in the first", said.count("Compiling"), 1)
    heavy = count_imported(arguments(), "prefect", "torch")
    print_target("imports of Prefect and torch in a dedup", heavy, 0, at_most=True)


def idle_knn(corpus: Path) -> None:
    arguments = ["knn", corpus, "--out", corpus.parent / "map", "--no-server"]
    run([NEARFIELD, *arguments])
    print_target("imports of torch in an idle knn", count_imported(arguments, "torch"), 0, True)


def main() -> None:
    for package in ("cli", "core", "flows", "storage", "tasks"):  # as installing does
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    reading()
    with workspace() as folder:
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
        texts = [text[:1000] for text in topics.values()]
        texts += [f"{texts[0]} {text[:100]}" for text in texts[:9]]  # so that every kernel runs
        write_corpus(corpus := folder / "c.jsonl", ({"text": text} for text in texts))
        tiny_dedup(corpus)
        idle_knn(corpus)


if __name__ == "__main__":
    main()
