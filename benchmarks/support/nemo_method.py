"""NeMo's RETRO method written plainly, as the peer of whole_command.py.

It embeds a training sample, embeds the corpus to index it, and embeds it again to query.
"""

import json
import math
import sys
from pathlib import Path

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer
from support.common import MODEL, TOKENIZER, K
from transformers import AutoTokenizer

CHUNK_SIZE, BATCH_SIZE, CODE_BYTES, PROBES, MARGIN = 64, 32, 8, 10, 2


def main(corpus: str, out: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    texts, owners = [], []
    for number, line in enumerate(Path(corpus).read_text().splitlines()):
        ids = tokenizer(json.loads(line)["text"], verbose=False)["input_ids"]
        for start in range(0, len(ids), CHUNK_SIZE):
            texts.append(tokenizer.decode(ids[start : start + CHUNK_SIZE]))
            owners.append(number)
    documents = np.array(owners)

    model = SentenceTransformer(MODEL, device="cpu")
    dimensions = model.get_embedding_dimension()
    lists = int(4 * math.sqrt(len(texts)))
    index = faiss.IndexIVFPQ(faiss.IndexFlatIP(dimensions), dimensions, lists, CODE_BYTES, 8)
    # The smallest training sample that NeMo's script accepts.
    sample = np.random.default_rng(0).choice(len(texts), 30 * lists + 1)
    index.train(model.encode([texts[row] for row in sample], batch_size=BATCH_SIZE))
    index.add(model.encode(texts, batch_size=BATCH_SIZE))
    index.nprobe = PROBES
    _, found = index.search(model.encode(texts, batch_size=BATCH_SIZE), K + MARGIN)

    neighbors = np.full((len(texts), K), -1)
    for row, ids in enumerate(found):
        kept = ids[(ids >= 0) & (documents[ids] != documents[row])][:K]
        neighbors[row, : len(kept)] = kept
    np.save(out, neighbors)


if __name__ == "__main__":
    main(*sys.argv[1:])
