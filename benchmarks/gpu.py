"""Embedding and exact search on one GPU. Needs no Prefect, pydantic, Faiss, download or install.

`--trial` runs the same code on small CPU tensors, to check the script; its times mean nothing.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from types import ModuleType

import numpy as np
import torch
from common import K, print_target, race, timed
from sentence_transformers import SentenceTransformer
from tokenizers.implementations import BertWordPieceTokenizer
from transformers import BertConfig, BertModel, BertTokenizer

# The checkout's top-level folders are the package, whether or not it is installed.
sys.modules["nearfield"] = ModuleType("nearfield")
sys.modules["nearfield"].__path__ = [str(Path(__file__).resolve().parent.parent)]

from nearfield.core.devices import attention_for_any_shape
from nearfield.core.retrieval.encoder import Encoder, load_model
from nearfield.core.retrieval.search.device_exact import search_exact_on_device
from nearfield.core.retrieval.search.device_top_k import Tiling
from nearfield.core.retrieval.search.join import Join, Side

TRIAL = "--trial" in sys.argv
DEVICE = torch.device("cpu" if TRIAL else "cuda:0")
TEXTS, COMPARED_ROWS, LARGE_ROWS = (16, 600, 900) if TRIAL else (100_000, 1_000_000, 10_000_000)
ROUNDS = 1 if TRIAL else 3
DIMENSIONS = 384
PIECE_ROWS = 1 << 20


def save_random_minilm(folder: str) -> None:
    """The shape of all-MiniLM-L6-v2, with random weights and a vocabulary made here."""
    words = BertWordPieceTokenizer()
    words.train_from_iterator(topics.values(), show_progress=False)
    BertTokenizer(vocab=words.get_vocab()).save_pretrained(folder)
    shape = {"hidden_size": DIMENSIONS, "num_hidden_layers": 6, "intermediate_size": 1536}
    BertModel(BertConfig(**shape)).save_pretrained(folder)


def embedding() -> None:
    reference = " ".join(topics.values())
    starts = np.random.default_rng(0).integers(len(reference) - 300, size=TEXTS)
    texts = [reference[start : start + 260] for start in starts]
    with TemporaryDirectory() as folder:
        save_random_minilm(folder)
        peer = SentenceTransformer(folder, device=str(DEVICE)).half()
        ours = Encoder(load_model(Path(folder), "float16", str(DEVICE)))
    pair = ours.encode(texts[:4096]), peer.encode(texts[:4096])
    cosines = torch.cosine_similarity(*(torch.from_numpy(vectors).float() for vectors in pair))
    print_target("lowest cosine", cosines.min().item(), 0.999)
    peers = {f"batch {n}": lambda n=n: peer.encode(texts, batch_size=n) for n in (32, 256, 1024)}
    seconds = race({"Nearfield": lambda: ours.encode(texts), **peers}, ROUNDS)
    print({name: f"{TEXTS / time:,.0f} texts/s" for name, time in seconds.items()})
    best = min(seconds[name] for name in peers)
    print_target("embedding speed-up over encode's best batch", best / seconds["Nearfield"], 2)


def random_join(rows: int) -> Join:
    vectors = np.empty((rows, DIMENSIONS), np.float16)
    for part in np.array_split(vectors, max(rows // 100_000, 1)):
        fresh = torch.randn(part.shape, device=DEVICE)
        part[:] = torch.nn.functional.normalize(fresh).half().cpu().numpy()
    side = Side(vectors, np.arange(rows) // 64)
    return Join(side, side)


def our_scores(join: Join) -> np.ndarray:
    rows = np.arange(len(join.queries))
    pieces = np.array_split(rows, -(-len(rows) // PIECE_ROWS))
    found = [search_exact_on_device(join, piece, K, DEVICE, Tiling()) for piece in pieces]
    return np.concatenate([top.scores for top in found])


def plain_scores(join: Join, height: int) -> np.ndarray:
    """Tiled mm + topk in float16. It masks only the columns near the queries' own documents."""
    vectors = torch.from_numpy(join.targets.vectors[:]).to(DEVICE)
    groups = torch.from_numpy(join.targets.groups[:]).to(DEVICE)
    found = []
    for start in range(0, len(vectors), height):
        rows, near = slice(start, start + height), slice(max(start - 64, 0), start + height + 64)
        tile = vectors[rows] @ vectors.T
        tile[:, near].masked_fill_(groups[rows, None] == groups[near], -torch.inf)
        found.append(tile.topk(K).values)
    return torch.cat(found).float().cpu().numpy()


def search() -> None:
    join = random_join(COMPARED_ROWS)
    difference = np.abs(our_scores(join) - plain_scores(join, 1024)).max()
    print_target("largest difference from mm + topk", difference, 2e-3, at_most=True)
    peers = {f"{n} rows": lambda n=n: plain_scores(join, n) for n in (1024, 4096)}
    seconds = race({"Nearfield": lambda: our_scores(join), **peers}, ROUNDS)
    print({name: f"{time:.2f} s" for name, time in seconds.items()})
    print_target("search speed-up", min(seconds[n] for n in peers) / seconds["Nearfield"], 2)
    large = random_join(LARGE_ROWS)
    time, _ = timed(lambda: our_scores(large))
    print_target(f"seconds for {LARGE_ROWS:,} vectors", time, 300, at_most=True)


if __name__ == "__main__":
    if not TRIAL and not torch.cuda.is_available():
        sys.exit("No CUDA device. --trial checks the script on the CPU.")
    print("CPU trial" if TRIAL else torch.cuda.get_device_name(DEVICE))
    with attention_for_any_shape(DEVICE):  # the peer gains from it too
        embedding()
    search()
