"""Texts packed end to end, so that every product has the full height whatever their lengths.

Only the layer stack is ours: the tokenizer, the embeddings, the pooling and all later modules are
the model's own.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ....storage.ragged import Ragged
from ...compute.devices import staged
from ...compute.slicing import take
from ..forward import Batch, like_lengths, to_device
from ..model_input import ModelInput

Runs = list[tuple[int, int]]  # (texts, tokens in each), for consecutive texts of one length


def architecture(model: Any) -> str | None:
    """The class of the model's network, unless its code or its tokenizer is of its own make."""
    kind = type(getattr(model[0], "auto_model", None))
    known = kind.__module__.startswith("transformers.") and getattr(model.tokenizer, "is_fast", 0)
    return kind.__name__ if known else None


def fill_batches(lengths: np.ndarray, max_tokens: int) -> list[np.ndarray]:
    """Rows for each batch, which keeps taking the longest text that still fits."""
    waiting: dict[int, list[int]] = {}
    for row in np.flatnonzero(lengths)[::-1].tolist():
        waiting.setdefault(int(lengths[row]), []).append(row)
    sizes = sorted(waiting)
    batches = []
    while sizes:
        rows: list[int] = []
        room = max(max_tokens, sizes[-1])
        while place := bisect_right(sizes, room):
            size = sizes[place - 1]
            rows.append(waiting[size].pop())
            room -= size
            if not waiting[size]:
                del sizes[place - 1]
        batches.append(np.array(rows))
    return batches


def by_run(packed: torch.Tensor, runs: Runs) -> list[torch.Tensor]:
    """Views of shape (texts, tokens, ...), one for each run."""
    sizes = [texts * tokens for texts, tokens in runs]
    parts = packed[: sum(sizes)].split(sizes)
    return [part.unflatten(0, run) for part, run in zip(parts, runs, strict=True)]


class Packed(ABC):
    """In plain PyTorch, where attention and pooling take a call for each length."""

    def __init__(self, model: Any, prompt: str | None, task: str | None) -> None:
        self.device = model.device
        self.later_modules = list(model)[1:]
        # This call also leaves the model's truncation on the tokenizer that is copied below.
        sample = model.preprocess(["a"], prompt, task=task)
        self.shared = {name: sample[name] for name in ("prompt_length",) if name in sample}
        self.model_input = ModelInput(
            model.tokenizer.backend_tokenizer, prompt, special_tokens=True
        )

    @abstractmethod
    def token_vectors(self, ids: torch.Tensor, runs: Runs) -> torch.Tensor: ...

    def batches(self, texts: Ragged, max_tokens: int) -> list[Batch]:
        ids, cut = self.model_input(texts)
        lengths, batches = ids.lengths, []
        for rows in fill_batches(lengths, max_tokens):
            runs = [(len(list(same)), size) for size, same in groupby(lengths[rows].tolist())]
            flat = staged(take(ids, rows).values.astype(np.int64), self.device)
            batches.append(Batch(rows, len(flat), {"input_ids": flat, "runs": runs}, cut[rows]))
        return batches

    def run(self, batch: Batch) -> torch.Tensor:
        runs = batch.features["runs"]
        ids = batch.features["input_ids"].to(self.device, non_blocking=True)
        hidden = self.token_vectors(ids, runs)
        return torch.cat(list(map(self._pool_run, by_run(ids, runs), by_run(hidden, runs))))

    def pool(self, features: dict[str, Any]) -> torch.Tensor:
        for module in self.later_modules:
            features = module(features)
        return features["sentence_embedding"]

    def _pool_run(self, ids: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        mask = {"attention_mask": torch.ones_like(ids)}
        return self.pool({"input_ids": ids, "token_embeddings": hidden, **mask, **self.shared})


class Layout(NamedTuple):
    """Where the tokens of a batch lie, on the device."""

    offsets: torch.Tensor  # of the texts
    texts: torch.Tensor  # each token's text
    positions: torch.Tensor  # each token's place in its text
    padded_ids: torch.Tensor  # a row for each text

    @property
    def longest(self) -> int:
        return self.padded_ids.shape[1]


class Fused(ABC):
    """On a GPU: the same few launches for any lengths, and no wait for the host."""

    def __init__(self, packed: Packed) -> None:
        self._packed = packed
        # Pooling would wait for the device to learn where the prompt lies. Here it comes first.
        excludes = any(not getattr(one, "include_prompt", True) for one in packed.later_modules)
        self._unpooled = int(packed.shared.get("prompt_length", 0)) if excludes else 0

    @abstractmethod
    def token_vectors(self, ids: torch.Tensor, layout: Layout) -> torch.Tensor: ...

    def batches(self, texts: Ragged, max_tokens: int) -> list[Batch]:
        """Texts of like length, since the model's pooling wants them padded."""
        (ids, cut), device = self._packed.model_input(texts), self._packed.device
        lengths, batches = ids.lengths, []
        for rows in like_lengths(lengths, max_tokens):
            own, longest = take(ids, rows), int(lengths[rows[0]])
            features = {"ids": staged(own.values, device), "offsets": staged(own.offsets, device)}
            batches.append(Batch(rows, longest * len(rows), features, cut[rows]))
        return batches

    def run(self, batch: Batch) -> torch.Tensor:
        features = to_device(batch.features, self._packed.device)
        ids, offsets = features["ids"].long(), features["offsets"]
        longest = batch.tokens // len(batch.rows)
        steps, tokens = (torch.arange(n, device=ids.device) for n in (longest, len(ids)))
        places = offsets[:-1, None] + steps
        mask = (places < offsets[1:, None]) & (steps >= self._unpooled)
        places.clamp_(max=len(ids) - 1)
        texts = torch.bucketize(tokens, offsets[1:], right=True)
        layout = Layout(offsets, texts, tokens - offsets[texts], ids[places])
        with torch.cuda.device_of(ids):
            hidden = functional.embedding(places, self.token_vectors(ids, layout))
        pooled = {"attention_mask": mask.long(), "input_ids": layout.padded_ids}
        return self._packed.pool(pooled | {"token_embeddings": hidden})
