"""Embedding, tokenising included, beside SentenceTransformer.encode and ONNX Runtime."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from support.common import MODEL, TOKENIZER, pep_documents, print_table, print_target, race
from support.model_shapes import save_shape
from transformers import AutoTokenizer

from nearfield.core.compute.devices import worker_threads
from nearfield.core.embed.encoder import Encoder
from nearfield.core.embed.loading import load_model
from nearfield.core.models.locating import locate_model, locate_tokenizer
from nearfield.core.retrieval.chunk.chunking import Chunker
from nearfield.core.text.tokenizer import load_tokenizer

TEXTS = 1024
ROUNDS = 3
PRODUCT_SIZE, PRODUCTS = 2048, 24
MODERNBERT = "nomic-ai/modernbert-embed-base"
SHORTENED = {"Qwen3-0.6B": 3, "EmbeddingGemma": 6}  # to so many layers
QUANTILES, GROUP_TEXTS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.99), 16
BATCHES = 8, 4, 2  # 16 pads so much that it takes half as long again as the best


def sample_texts() -> list[str]:
    chunker = Chunker(load_tokenizer(locate_tokenizer(TOKENIZER)), 64, 64, False)
    documents = chunker.chunk([document["text"] for document in pep_documents()[::4]])
    texts = [text for document in documents for text in document.texts]
    return [texts[row] for row in np.random.default_rng(0).choice(len(texts), TEXTS, False)]


def onnx_encoder(model: SentenceTransformer) -> Callable[[list[str]], np.ndarray]:
    """Tuned as we are: texts sorted by token count, in batches of about 512 tokens."""
    import onnxruntime

    session = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )

    def encode(texts: list[str]) -> np.ndarray:
        features = model.tokenizer(texts, padding=True, truncation=True, return_tensors="np")
        lengths = features["attention_mask"].sum(axis=1)
        vectors = np.empty((len(texts), 384), np.float32)
        for rows in np.array_split(np.argsort(lengths), lengths.sum() // 512):
            batch = {name: value[rows, : lengths[rows].max()] for name, value in features.items()}
            hidden = np.asarray(session.run(None, batch)[0])
            vectors[rows] = (hidden * batch["attention_mask"][..., None]).sum(axis=1)
        return vectors

    return encode


def lowest_cosine(found: np.ndarray, expected: np.ndarray) -> float:
    pair = (torch.from_numpy(vectors).double() for vectors in (found, expected))
    return torch.cosine_similarity(*pair).min().item()


def minilm() -> None:
    texts = sample_texts()
    peer = SentenceTransformer(MODEL, device="cpu")
    ours = Encoder(load_model(locate_model(MODEL), "float32", "cpu"))
    onnx = onnx_encoder(peer)
    expected = peer.encode(texts)
    cosine = lowest_cosine(ours.encode(texts), expected)
    print(f"ONNX Runtime's lowest cosine: {lowest_cosine(onnx(texts), expected):.6f}")

    matrix = torch.randn(PRODUCT_SIZE, PRODUCT_SIZE)

    def products_on_each_core() -> None:
        with worker_threads() as pool:
            list(pool.map(lambda _: len(matrix @ matrix.T), range(PRODUCTS)))

    encoders = {
        "Nearfield": partial(ours.encode, texts),
        **{f"encode, batch {n}": partial(peer.encode, texts, batch_size=n) for n in (32, 16, 8, 4)},
        "ONNX Runtime": partial(onnx, texts),
    }
    products = {
        "split": lambda: [len(matrix @ matrix.T) for _ in range(PRODUCTS)],
        "side by side": products_on_each_core,
    }
    seconds = race(products | encoders, ROUNDS)
    print_table(
        ["Method", "Chunks/s", "Nearfield is"],
        [
            (name, f"{TEXTS / seconds[name]:.1f}", f"{seconds[name] / seconds['Nearfield']:.2f}×")
            for name in encoders
        ],
    )

    # Only the products that the model needs count: no padding, and no unused pooler.
    config = peer[0].auto_model.config
    lengths = peer.preprocess(texts)["attention_mask"].sum(dim=1).double()
    width = config.hidden_size
    per_token = 8 * width**2 + 4 * width * config.intermediate_size + 4 * width * lengths
    rate = (config.num_hidden_layers * lengths * per_token).sum().item() / seconds["Nearfield"]
    limit = PRODUCTS * 2 * PRODUCT_SIZE**3 / min(seconds[name] for name in products)
    print(f"Nearfield {rate / 1e9:.0f} GFLOP/s, plain products {limit / 1e9:.0f} GFLOP/s")
    print_target("speed-up", seconds["encode, batch 32"] / seconds["Nearfield"], 1.5)
    print_target("lowest cosine", cosine, 0.9999)
    print_target("share of the matrix-product rate", rate / limit, 0.7)


def mixed_texts() -> list[str]:
    """Paragraphs of all lengths, in groups that lie side by side when all are sorted by length.

    So `encode`, which sorts by characters, pads them as little as it would the whole corpus.
    """
    found = (text for document in pep_documents() for text in document["text"].split("\n\n"))
    texts = sorted(dict.fromkeys(filter(str.strip, found)), key=len)
    starts = (int(share * len(texts)) for share in QUANTILES)
    return [text for start in starts for text in texts[start : start + GROUP_TEXTS]]


def beside_encode(folder: Path, texts: list[str]) -> tuple[dict[str, float], float]:
    """Seconds, and the lowest cosine. The best batch and Nearfield then run again."""
    peer = SentenceTransformer(str(folder), device="cpu")
    ours, vectors = Encoder(load_model(folder, "float32", "cpu")), {}
    peer.encode(texts[:4])
    # Twice over: a core takes a whole batch, and of so few an odd one would leave a core idle.
    entrants = {"Nearfield": lambda: vectors.update(found=ours.encode(2 * texts)[: len(texts)])} | {
        f"batch {n}": lambda n=n: vectors.update(expected=peer.encode(texts, batch_size=n))
        for n in BATCHES
    }
    seconds = race(entrants, 1)
    best = min(list(seconds)[1:], key=seconds.__getitem__)
    for name, again in race({name: entrants[name] for name in ("Nearfield", best)}, 1).items():
        seconds[name] = min(seconds[name], again)
    seconds["Nearfield"] /= 2
    return seconds, lowest_cosine(**vectors)


def other_kinds(scratch: Path) -> None:
    texts, trained = mixed_texts(), locate_model(MODERNBERT)
    lengths = list(map(len, AutoTokenizer.from_pretrained(trained)(texts)["input_ids"]))
    print(f"{len(texts)} texts of {min(lengths)} to {max(lengths)} tokens, {sum(lengths):,} in all")
    folders = {MODERNBERT: trained} | {
        f"{name}, {layers} layers": save_shape(
            name, trained, scratch / name, num_hidden_layers=layers
        )
        for name, layers in SHORTENED.items()
    }
    results = {name: beside_encode(folder, texts) for name, folder in folders.items()}
    print_table(
        ["Tokens/s", "Nearfield", *(f"encode, batch {n}" for n in BATCHES)],
        [
            (name, *(f"{sum(lengths) / time:,.0f}" for time in seconds.values()))
            for name, (seconds, _) in results.items()
        ],
    )
    for name, (seconds, cosine) in results.items():
        ours, *peers = seconds.values()
        print_target(f"{name}: speed-up", min(peers) / ours, 1.4)
        print_target(f"{name}: lowest cosine", cosine, 0.9999)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mixed", action="store_true", help="ModernBERT, Qwen3 and Gemma")
    if parser.parse_args().mixed:
        with TemporaryDirectory() as scratch:
            other_kinds(Path(scratch))
    else:
        minilm()
