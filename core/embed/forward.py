"""Running any sentence-transformers model on batches that need no padding."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from ...storage.arrays import spans
from ...storage.ragged import Ragged
from ..compute.devices import staged
from .model_input import ModelInput

_MEASURED_CHARACTERS = 1 << 17


@dataclass(frozen=True)
class Batch:
    rows: np.ndarray  # places in the list of texts
    tokens: int
    features: dict[str, Any]
    truncated: np.ndarray  # for each of the rows


class Forward(Protocol):
    def batches(self, texts: Ragged, max_tokens: int) -> list[Batch]:
        """Tokenise, in any thread. A batch exceeds `max_tokens` only if it is a single text."""
        ...

    def run(self, batch: Batch) -> torch.Tensor:
        """The sentence embeddings of `batch.rows`, on the model's device."""
        ...


def to_device(features: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return {
        name: value.to(device, non_blocking=True) if isinstance(value, torch.Tensor) else value
        for name, value in features.items()
    }


def like_lengths(lengths: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Groups of rows, longest first, that hold at most `most` once padded, or are a single row."""
    waiting = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(waiting):
        rows, waiting = np.split(waiting, [max(most // int(lengths[waiting[0]]), 1)])
        yield rows


class ModuleForward:
    """The model's own modules, given texts of one exact token length at a time."""

    def __init__(self, model: Any, prompt: str | None, task: str | None = None) -> None:
        self._model = model
        self._prompt = prompt
        self._task = {"task": task} if task else {}
        self._window = getattr(model[0], f"{task}_length", None) or model.max_seq_length
        self._tokenizing = threading.Lock()  # the model changes its tokenizer's settings as it goes

    def batches(self, texts: Ragged, max_tokens: int) -> list[Batch]:
        with self._tokenizing:
            return self._batches(texts.strings(), max_tokens)

    def _batches(self, texts: list[str], max_tokens: int) -> list[Batch]:
        lengths = self._lengths(texts)
        truncated, batches = self._truncated(texts, lengths), []
        # A text with no tokens has no embedding; its row stays zero.
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows = np.flatnonzero(lengths == length)
            for part in np.array_split(rows, -(-len(rows) // max(max_tokens // length, 1))):
                features = self._model.preprocess(
                    [texts[row] for row in part], self._prompt, **self._task
                )
                batches.append(Batch(part, length * len(part), dict(features), truncated[part]))
        return batches

    def run(self, batch: Batch) -> torch.Tensor:
        features = to_device(batch.features, self._model.device)
        return self._model(features, **self._task)["sentence_embedding"]

    def _truncated(self, texts: list[str], lengths: np.ndarray) -> np.ndarray:
        truncated = lengths >= (self._window or np.inf)
        if full := [(self._prompt or "") + texts[row] for row in np.flatnonzero(truncated)]:
            whole = self._model.tokenizer(full, verbose=False)["input_ids"]
            truncated[truncated.nonzero()] = list(map(len, whole)) > lengths[truncated]
        return truncated

    def _lengths(self, texts: list[str]) -> np.ndarray:
        """A few texts of like size at a time, since the model pads them to the longest."""
        sizes = np.array([len(text) + len(self._prompt or "") + 1 for text in texts], np.int64)
        lengths = np.ones(len(texts), np.int64)  # static embeddings have no mask, and do not pad
        for rows in like_lengths(sizes, _MEASURED_CHARACTERS):
            features = self._model.preprocess([texts[n] for n in rows], self._prompt, **self._task)
            if "attention_mask" in features:
                lengths[rows] = features["attention_mask"].sum(dim=1).numpy()
        return lengths


def is_static(model: Any) -> bool:
    return type(model[0]).__name__ == "StaticEmbedding"


class StaticForward:
    """Word vectors that are only averaged, so that a whole text costs what a token does."""

    def __init__(self, model: Any, prompt: str | None) -> None:
        self._model = model
        self._input = ModelInput(model[0].tokenizer, prompt, special_tokens=False)

    def batches(self, texts: Ragged, max_tokens: int) -> list[Batch]:
        (ids, cut), device, batches = self._input(texts), self._model.device, []
        for rows in spans(len(ids), max(max_tokens, 1)):
            own = ids.part(rows)
            arrays = {"input_ids": own.values, "offsets": own.offsets[:-1]}
            features = {name: staged(a.astype(np.int64), device) for name, a in arrays.items()}
            batches.append(Batch(np.arange(rows.start, rows.stop), len(own), features, cut[rows]))
        return batches

    def run(self, batch: Batch) -> torch.Tensor:
        return self._model(to_device(batch.features, self._model.device))["sentence_embedding"]
