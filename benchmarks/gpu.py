"""The whole job on one GPU, from text to a checked map. Needs no Prefect, Faiss or install."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from support.common import MODEL, TOKENIZER, K, edit_corpus, print_table, print_target, race, timed

# The checkout's top-level folders are the package, whether or not it is installed.
sys.modules["nearfield"] = ModuleType("nearfield")
sys.modules["nearfield"].__path__ = [str(Path(__file__).resolve().parent.parent)]

from support.core_job import TimedCrew, run_knn
from support.model_shapes import save_shape
from support.source_corpus import SourceCorpus
from tokenizers import Tokenizer

from nearfield.core.compute.devices import attention_for_any_shape
from nearfield.core.compute.working_memory import DEFAULT_WORKING_MEMORY
from nearfield.core.embed.embedding import resolve_embedding
from nearfield.core.embed.loaded import load_encoder
from nearfield.core.models.locating import locate_model, locate_tokenizer
from nearfield.core.retrieval import KnnSettings, Summary, nearest
from nearfield.core.search.backend import open_backend
from nearfield.core.search.join import Join, Side
from nearfield.storage import Result, open_result
from nearfield.storage.atomic import sync
from nearfield.storage.progress import StageTimes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default=MODEL)
parser.add_argument("--tokenizer", default=TOKENIZER)
parser.add_argument("--rows", type=int, default=10_000_000, help="the clustered job has half")
parser.add_argument("--device", default="cuda:0", help="cpu only checks this script")
OPTIONS = parser.parse_args()
ON_GPU = OPTIONS.device != "cpu"
PRODUCT_SIZE = 8192 if ON_GPU else 64


def product_rate() -> float:
    """Float16 operations a second, kept up for long enough that the card's power limit counts."""
    matrix = torch.randn(PRODUCT_SIZE, PRODUCT_SIZE, device=OPTIONS.device).half()

    def multiply(count: int) -> float:
        for _ in range(count):
            product = matrix @ matrix.T
        return float(product[0, 0])

    multiply(10)
    return 1000 * 2 * PRODUCT_SIZE**3 / timed(lambda: multiply(1000))[0]


def write_rate(folder: Path) -> float:
    """Bytes a second, until they are on the disk."""
    data, path = os.urandom(50 * OPTIONS.rows), folder / "probe"
    seconds = timed(lambda: (path.write_bytes(data), sync(path)))[0]
    path.unlink()
    return len(data) / seconds


@contextmanager
def sampled_use(shares: list[float]) -> Iterator[None]:
    """The share of each tenth of a second in which a kernel ran, as the driver counts it."""
    card = f"--id=GPU-{torch.cuda.get_device_properties(OPTIONS.device).uuid}"
    query = "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"
    with subprocess.Popen(["nvidia-smi", card, *query], stdout=subprocess.PIPE) as sampler:
        try:
            yield
        finally:
            sampler.terminate()
        shares += [int(line) / 100 for line in sampler.communicate()[0].split()]


def run_job(
    source: SourceCorpus, folder: Path, rows: int | None, search: str, **more: int
) -> tuple[Summary, dict[str, float], list[float]]:
    """With no `rows`, on the corpus that is there."""
    times, busy, crew = StageTimes(), [], TimedCrew()

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        with sampled_use(busy) if ON_GPU and name == "embed" else nullcontext(), times(name):
            yield

    folder.mkdir(exist_ok=True)
    if rows:
        source.write(folder / "corpus.jsonl", rows)
    names = {"model": OPTIONS.model, "tokenizer": OPTIONS.tokenizer, "devices": OPTIONS.device}
    settings = KnnSettings(**names, k=K, stride=source.stride, search=search, **more)
    summary = run_knn(folder / "corpus.jsonl", folder / "map", settings, stage, crew)
    print(f"{summary.chunks:,} chunks, {summary.embedded:,} embedded, {search} search", end=" ")
    recall = summary.recall and f"{summary.recall:.4f}"  # None if all text is in one document
    print(f"({summary.search_effort or 'everything'}), recall {recall}")
    print(
        ", ".join(f"{step} {time:.1f}" for step, time in crew.times.seconds.items() if time > 0.05)
    )
    print_table(list(times.seconds), [[f"{time:.1f} s" for time in times.seconds.values()]])
    return summary, times.seconds, busy


def tokenizer_seconds(source: SourceCorpus, rows: int) -> float:
    """Timed on a tenth of the documents."""
    peer = Tokenizer.from_file(str(locate_tokenizer(OPTIONS.tokenizer) / "tokenizer.json"))
    texts = source.first(rows)
    seconds = timed(lambda: peer.encode_batch_fast(texts[::10], add_special_tokens=False))[0]
    return seconds * sum(map(len, texts)) / sum(map(len, texts[::10]))


def encode_rate(result: Result) -> float:
    """Texts a second of `SentenceTransformer.encode` in float16, at its best batch."""
    rows = np.linspace(0, len(result) - 1, OPTIONS.rows // 400, dtype=int)
    texts = result.corpus.texts(rows)
    peer = SentenceTransformer(str(locate_model(OPTIONS.model)), device=OPTIONS.device).half()
    with attention_for_any_shape(peer.device):  # the peer gains from it too
        pair = peer.encode(texts), result.vectors(rows)
        peers = {f"{n}": lambda n=n: peer.encode(texts, batch_size=n) for n in (128, 512, 2048)}
        seconds = race(peers, 1)
    cosines = torch.cosine_similarity(*(torch.from_numpy(vectors).float() for vectors in pair))
    print_target("lowest cosine with encode", cosines.min().item(), 0.999)
    print_table(
        ["encode's batch", *seconds],
        [["Texts/s", *(round(len(texts) / s) for s in seconds.values())]],
    )
    return len(texts) / min(seconds.values())


def mixed_texts(source: SourceCorpus) -> list[str]:
    """Of 50 to 2,000 characters, with as many in each doubling."""
    rng, count = np.random.default_rng(0), max(OPTIONS.rows // 1000, 4)
    files = [text for text in source.texts if len(text) >= 4000] or source.texts
    chosen = (files[n] for n in rng.integers(len(files), size=count))
    sizes = np.geomspace(50, 2000, count).astype(int)
    return [text[len(text) // 2 :][:size] for text, size in zip(chosen, sizes, strict=True)]


def shape_beside_encode(name: str, texts: list[str], folder: Path) -> None:
    """A model of that shape with random weights, in float16, tokenising included."""
    small = {} if ON_GPU else {"num_hidden_layers": 2, "hidden_size": 48, "intermediate_size": 64}
    small |= {"head_dim": 4} if small else {}
    model = str(save_shape(name, locate_tokenizer(OPTIONS.tokenizer), folder / name, **small))
    ours = load_encoder(resolve_embedding(model, None, "float16", OPTIONS.device))
    peer = SentenceTransformer(model, device=OPTIONS.device, model_kwargs={"dtype": "float16"})
    with attention_for_any_shape(peer.device):
        pair = ours.encode(texts[::16]), peer.encode(texts[::16])
        peers = {f"encode, {n}": partial(peer.encode, texts, batch_size=n) for n in (32, 128, 512)}
        seconds = race({"Nearfield": partial(ours.encode, texts), **peers}, 1)
    rates = (round(len(texts) / time) for time in seconds.values())
    print_table([f"{name}, {type(ours.forward).__name__}", *seconds], [["Texts/s", *rates]])
    cosines = torch.cosine_similarity(*(torch.from_numpy(vectors).float() for vectors in pair))
    print_target(f"{name}: lowest cosine with encode", cosines.min().item(), 0.999)
    print_target(f"{name}: speed-up", min(seconds[n] for n in peers) / seconds["Nearfield"], 3)


def plain_scores(side: Side, height: int) -> np.ndarray:
    """Tiled mm + topk in float16. It masks only the columns of the queries' own documents."""
    vectors = torch.from_numpy(side.vectors[:]).to(OPTIONS.device)
    groups, found = torch.tensor(side.groups[:], device=OPTIONS.device), []
    for start in range(0, len(vectors), height):
        rows, own = slice(start, start + height), side.groups[start : start + height]
        near = slice(*np.searchsorted(side.groups[:], [own[0], own[-1] + 1]))
        tile = vectors[rows] @ vectors.T
        tile[:, near].masked_fill_(groups[rows, None] == groups[near], -torch.inf)
        found.append(tile.topk(K).values)
    return torch.cat(found).float().cpu().numpy()


def exact_beside_plain(result: Result) -> None:
    rows = np.arange(OPTIONS.rows // 10)
    side, found = Side(result.chunk_vectors[rows], result.corpus.chunk_documents[rows]), {}

    def ours() -> None:
        backend = open_backend(OPTIONS.device, side.vectors.shape[1], DEFAULT_WORKING_MEMORY)
        found["ours"] = backend.exact(Join(side, side), rows, K).scores

    peers = {
        f"mm + topk, {n} rows": lambda n=n: found.update(plain=plain_scores(side, n))
        for n in (1024, 4096)
    }
    seconds = race({"Nearfield": ours, **peers}, 1)
    print_table([f"{len(rows):,} rows", "Seconds"], ((n, f"{s:.2f}") for n, s in seconds.items()))
    difference = np.abs(found["ours"] - found["plain"]).max()
    print_target("largest difference from mm + topk", difference, 2e-3, at_most=True)
    print_target("exact speed-up", min(seconds[n] for n in peers) / seconds["Nearfield"], 4)


def nearest_on_a_tensor(result: Result) -> None:
    """Its recall is measured here too, in float64 on a sample of the rows."""
    vectors = torch.from_numpy(result.chunk_vectors[:]).to(OPTIONS.device).float()
    groups = torch.tensor(result.corpus.chunk_documents[:], device=OPTIONS.device)
    lines = []
    for rows, recall in (len(vectors) // 5, None), (len(vectors), 0.95):
        given, labels = vectors[:rows], groups[:rows]
        seconds, found = timed(partial(nearest, given, K, groups=labels, recall=recall))
        unit, hits = torch.nn.functional.normalize(given.double()), []
        for sample in torch.linspace(0, rows - 1, 2048).long().split(64):
            scores = (unit[sample] @ unit.T).masked_fill_(labels[sample, None] == labels, -2)
            least = scores.topk(K).values[:, -1:] - 1e-9
            hits.append(scores.gather(1, found.ids[sample].clamp(min=0)) >= least)
        measured = torch.cat(hits).double().mean()
        figures = f"{seconds:.2f}", f"{found.recall:.4f}", f"{measured:.4f}"
        lines.append([f"{rows:,}", recall or "exact", *figures])
    print_table(["nearest, rows", "Asked", "Seconds", "Its recall", "In float64"], lines)


def main(folder: Path) -> None:
    card = torch.cuda.get_device_name(OPTIONS.device) if ON_GPU else "no GPU"
    rate, cores = product_rate(), len(os.sched_getaffinity(0))
    print(f"{card}, {rate / 1e12:.0f} TFLOP/s in plain products, {cores} cores")
    print(f"The disk writes {write_rate(folder) / 1e6:,.0f} MB/s")
    source = SourceCorpus(OPTIONS.tokenizer, OPTIONS.rows)
    print(f"{len(source.texts):,} files, {source.tokens.sum():,} tokens, stride {source.stride}\n")

    for name in ("ModernBERT-base", "Qwen3-0.6B"):
        shape_beside_encode(name, mixed_texts(source), folder)

    print("\nA small job first, whose times include compiling the kernels:")
    run_job(source, folder / "small", OPTIONS.rows // 100, "clustered")
    load_encoder.cache_clear()

    half, seconds, busy = run_job(source, folder, OPTIONS.rows // 2, "clustered")
    print(f"encode_batch_fast alone would take {tokenizer_seconds(source, half.chunks):.1f} s")
    with open_result(half.out) as result:
        ours = half.embedded / seconds["embed"]
        print_target("texts embedded a second", ours, 250_000)
        print_target("embedding speed-up", ours / encode_rate(result), 4)
        if busy:
            print_target("share of the embed stage with the device busy", np.mean(busy), 0.8)
        print_target("seconds for clustered search", seconds["search"], 5, at_most=True)
        whole_job = sum(seconds[stage] for stage in ("chunk", "embed", "search", "merge", "verify"))
        print_target("seconds from text to a checked map", whole_job, 40, at_most=True)
        exact_beside_plain(result)
        nearest_on_a_tensor(result)
        width = result.chunk_vectors.shape[1]

    print("\nAfter an edit of one document in a thousand:")
    edit_corpus(folder / "corpus.jsonl")
    run_job(source, folder, None, "clustered")
    print("Searched anew in four regions, as a corpus that outgrows the card would be:")
    run_job(source, folder, None, "clustered", seed=1, shards=4)

    whole, seconds, _ = run_job(source, folder, OPTIONS.rows, "exact")
    share = width * whole.chunks**2 / seconds["search"] / rate  # each product is made once
    print(f"Exact search ran at {share:.0%} of the rate of plain products")
    print_target("seconds for exact search", seconds["search"], 120, at_most=True)


if __name__ == "__main__":
    if ON_GPU and not torch.cuda.is_available():
        sys.exit("No CUDA device. --device cpu --rows 2000 checks the script without one.")
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
