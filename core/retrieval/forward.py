"""Running any sentence-transformers model on batches that need no padding."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch


@dataclass(frozen=True)
class Batch:
    rows: np.ndarray  # places in the list of texts
    tokens: int
    features: dict[str, Any]


class Forward(Protocol):
    def batches(self, texts: list[str], max_tokens: int) -> list[Batch]:
        """Tokenise. A batch exceeds `max_tokens` only if it is a single text."""
        ...

    def run(self, batch: Batch) -> torch.Tensor:
        """The sentence embeddings of `batch.rows`, on the model's device."""
        ...


def to_device(features: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return {
        name: value.to(device, non_blocking=True) if isinstance(value, torch.Tensor) else value
        for name, value in features.items()
    }


class ModuleForward:
    """The model's own modules, given texts of one exact token length at a time."""

    def __init__(self, model: Any, prompt: str | None) -> None:
        self._model = model
        self._prompt = prompt

    def batches(self, texts: list[str], max_tokens: int) -> list[Batch]:
        lengths = self._lengths(texts)
        batches = []
        # A text with no tokens has no embedding; its row stays zero.
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows = np.flatnonzero(lengths == length)
            for part in np.array_split(rows, -(-len(rows) // max(max_tokens // length, 1))):
                features = self._model.preprocess([texts[row] for row in part], self._prompt)
                batches.append(Batch(part, length * len(part), dict(features)))
        return batches

    def run(self, batch: Batch) -> torch.Tensor:
        return self._model(to_device(batch.features, self._model.device))["sentence_embedding"]

    def _lengths(self, texts: list[str]) -> np.ndarray:
        mask = self._model.preprocess(texts, self._prompt).get("attention_mask")
        if mask is None:  # static embeddings do not pad, so any texts can share a batch
            return np.ones(len(texts), np.int64)
        return mask.sum(dim=1).numpy()
