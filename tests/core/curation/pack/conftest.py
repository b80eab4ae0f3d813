import json
from dataclasses import dataclass
from pathlib import Path

import megatron_oracle
import numpy as np
import pyarrow.parquet as pq
import pytest
import tiny


@dataclass
class Packed:
    """A folder, read with NumPy and PyArrow alone."""

    folder: Path
    summary: dict

    def tokens(self, split="train"):
        return np.fromfile(self.folder / f"{split}.bin", self.summary["dtype"])

    def rows(self, split="train"):
        tokens, rows = self.tokens(split), pq.read_table(self.folder / f"{split}.parquet")
        return [r | {"ids": tokens[r["start"] : r["stop"]].tolist()} for r in rows.to_pylist()]

    def names(self, split="train"):
        return [row["document_id"] for row in self.rows(split) if not row["offset"]]

    def documents(self):
        """The ids of each, if none is repeated."""
        found = {}
        for row in sorted(self.rows(), key=lambda row: row["offset"]):
            found.setdefault(row["document_id"], []).extend(row["ids"])
        return found

    def left_out(self):
        rows = pq.read_table(self.folder / "left_out.parquet").to_pylist()
        return {row["document_id"]: row["reason"] for row in rows}

    def files(self):
        paths = (
            path for split in ("train", "validation") for path in self.folder.glob(f"{split}.*")
        )
        return {path.name: path.read_bytes() for path in paths}


@pytest.fixture
def write(tmp_path):
    """A file of records, or of texts by their ids."""

    def write(name, records):
        if isinstance(records, dict):
            records = [{"id": key, "text": text} for key, text in records.items()]
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


@pytest.fixture
def attempt(cli, direct, tokenizer, tmp_path):
    def attempt(*words, out="out"):
        count = next((n for n, word in enumerate(words) if str(word)[:2] == "--"), len(words))
        flags = tiny.merged(["--tokenizer", tokenizer], words[count:])
        return cli("pack", *words[:count], "--out", tmp_path / out, "--json", *flags)

    return attempt


@pytest.fixture
def pack(attempt, tmp_path):
    return lambda *words, out="out": Packed(tmp_path / out, attempt(*words, out=out).json)


@pytest.fixture(scope="session")
def own_ids(tokenizer):
    """Of a text and its end, from transformers."""
    from transformers import AutoTokenizer

    own = AutoTokenizer.from_pretrained(tokenizer)
    return lambda text: [*own.encode(text, split_special_tokens=True), own.eos_token_id]


@pytest.fixture(scope="session")
def megatron():
    if not megatron_oracle.WHEEL:
        pytest.skip("megatron-core's wheel is not there: `make test` fetches it")
    return megatron_oracle.load()
