"""Embedding, tokenising included, beside SentenceTransformer.encode and ONNX Runtime."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from support.common import MODEL, TOKENIZER, pep_documents, print_table, print_target, race

from nearfield.core.devices import worker_threads
from nearfield.core.model_files import locate_model, locate_tokenizer
from nearfield.core.retrieval.chunk.chunking import Chunker
from nearfield.core.retrieval.chunk.tokenizer import load_tokenizer
from nearfield.core.retrieval.embed.encoder import Encoder
from nearfield.core.retrieval.embed.loading import load_model

TEXTS = 1024
ROUNDS = 3
PRODUCT_SIZE, PRODUCTS = 2048, 24


def sample_texts() -> list[str]:
    chunker = Chunker(load_tokenizer(locate_tokenizer(TOKENIZER)), 64, 64, False)
    documents = chunker.chunk([document["text"] for document in pep_documents()[::4]])
    texts = [text for document in documents for text in document.texts]
    return [texts[row] for row in np.random.default_rng(0).choice(len(texts), TEXTS, False)]


def onnx_encoder(model: SentenceTransformer) -> Callable[[list[str]], np.ndarray]:
    """Tuned as we are: texts sorted by token count, in batches of about 512 tokens."""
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


def main() -> None:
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


if __name__ == "__main__":
    main()
