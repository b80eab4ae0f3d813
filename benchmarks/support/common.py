"""What the benchmarks share: the data, fair timing and printing."""

import gzip
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, run
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZER = "openai-community/gpt2"
K = 16
NEARFIELD = str(Path(sys.executable).with_name("nearfield"))


def data_file(name: str, kind: str = "text") -> Path:
    folder = os.environ.get("NEARFIELD_TEST_DATA")
    if not folder:
        sys.exit("Set NEARFIELD_TEST_DATA to the data folder that docs/benchmarks.md describes.")
    return Path(folder, kind, name)


def pep_documents() -> list[dict[str, str]]:
    with gzip.open(data_file("peps.jsonl.gz")) as lines:
        return [json.loads(line) for line in lines]


def pep_vectors() -> tuple[np.ndarray, np.ndarray]:
    """Float16 unit vectors, as Nearfield stores them, and each one's document."""
    stored = np.load(data_file("peps-minilm.npz"))
    vectors = stored["vectors"].astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors.astype(np.float16), stored["documents"].astype(np.int64)


def write_corpus(path: Path, documents: Iterable[dict[str, str]]) -> None:
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))


def edit_corpus(path: Path, one_in: int = 1000) -> None:
    """A new first word shifts, and so changes, every chunk of its document."""
    with path.open() as lines, path.with_suffix(".new").open("w") as edited:
        for number, line in enumerate(lines):
            if number % one_in == one_in // 2:
                record = json.loads(line)
                line = json.dumps(record | {"text": "Revised " + record["text"]}) + "\n"
            edited.write(line)
    path.with_suffix(".new").replace(path)


def save_quick_embedder(folder: Path) -> None:
    """Random word vectors, for what does not depend on the embeddings."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from transformers import AutoTokenizer

    words = StaticEmbedding(AutoTokenizer.from_pretrained(TOKENIZER), embedding_dim=32)
    SentenceTransformer(modules=[words], device="cpu").save(str(folder), create_model_card=False)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def race(entrants: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Median seconds. The entrants take turns, because a shared machine's speed drifts."""
    seconds: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, work in entrants.items():
            seconds[name].append(timed(work)[0])
    return {name: statistics.median(times) for name, times in seconds.items()}


def nearfield(*arguments: object) -> dict[str, Any]:
    command = [NEARFIELD, *map(str, arguments), "--json"]
    return json.loads(run(command, check=True, stdout=PIPE).stdout)


@contextmanager
def workspace() -> Iterator[Path]:
    """A scratch folder with a Nearfield home of its own, whose server is stopped afterwards."""
    with TemporaryDirectory() as folder:
        os.environ["NEARFIELD_HOME"] = str(Path(folder, "home"))
        try:
            yield Path(folder)
        finally:
            nearfield("server", "stop")


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def print_target(name: str, figure: float, goal: float, at_most: bool = False) -> None:
    met = figure <= goal if at_most else figure >= goal
    bound = "at most" if at_most else "at least"
    print(f"{'met' if met else 'MISSED'}: {name}: {figure:.6g} ({bound} {goal:g})", flush=True)
