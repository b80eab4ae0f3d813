"""BERT and RoBERTa encoders on texts packed end to end.

Every product then has the same full height whatever the texts' lengths. Only the layer stack is
ours: the tokenizer, the embeddings, the pooling and all later modules are the model's own.
"""

from bisect import bisect_right
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .....storage.ragged import Ragged
from ....devices import staged
from ....linear import Linear
from ...chunk.slicing import take
from ..forward import Batch
from ..model_input import ModelInput

Runs = list[tuple[int, int]]  # (texts, tokens in each), for consecutive texts of one length

_ARCHITECTURES = {"BertModel", "RobertaModel", "XLMRobertaModel"}


def can_pack(model: Any) -> bool:
    bert = getattr(model[0], "auto_model", None)
    return (
        bert is not None
        and type(bert).__name__ in _ARCHITECTURES
        and type(bert).__module__.startswith("transformers.")  # not a model's own code
        and not bert.config.is_decoder
        and bert.config.hidden_act == "gelu"
        and model.tokenizer.is_fast
    )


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


class PackedBert:
    def __init__(
        self, model: Any, prompt: str | None, batch_tokens: int, task: str | None = None
    ) -> None:
        bert = model[0].auto_model
        self.device = model.device
        self.embeddings = bert.embeddings
        self.layers = [Layer(layer, batch_tokens) for layer in bert.encoder.layer]
        self.later_modules = list(model)[1:]
        self._batch_tokens = batch_tokens
        # This call also leaves the model's truncation on the tokenizer that is copied below.
        sample = model.preprocess(["a"], prompt, task=task)
        self.shared = {name: sample[name] for name in ("prompt_length",) if name in sample}
        self.model_input = ModelInput(
            model.tokenizer.backend_tokenizer, prompt, special_tokens=True
        )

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
        all_ids = _by_run(batch.features["input_ids"].to(self.device, non_blocking=True), runs)
        parts = [self.embeddings(input_ids=ids).flatten(0, 1) for ids in all_ids]
        spare = self._batch_tokens - batch.tokens
        if self.device.type == "cpu" and 0 < spare < self._batch_tokens // 10:
            parts.append(parts[0].new_zeros(spare, parts[0].shape[1]))  # reach the packed height
        hidden = torch.cat(parts)
        for layer in self.layers:
            hidden = layer(hidden, runs)
        return torch.cat(list(map(self._pool_run, all_ids, _by_run(hidden, runs))))

    def pool(self, features: dict[str, Any]) -> torch.Tensor:
        for module in self.later_modules:
            features = module(features)
        return features["sentence_embedding"]

    def _pool_run(self, ids: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        mask = {"attention_mask": torch.ones_like(ids)}
        return self.pool({"input_ids": ids, "token_embeddings": hidden, **mask, **self.shared})


class Layer:
    def __init__(self, layer: Any, rows: int) -> None:
        def fused(*linears: torch.nn.Linear) -> Linear:
            weights = [linear.weight.detach() for linear in linears]
            weight = torch.cat(weights) if len(weights) > 1 else weights[0]
            return Linear(weight, torch.cat([linear.bias.detach() for linear in linears]), rows)

        attention = layer.attention.self
        self.heads = attention.num_attention_heads
        self.query_key_value = fused(attention.query, attention.key, attention.value)
        self.attention_out = fused(layer.attention.output.dense)
        self.attention_norm = layer.attention.output.LayerNorm
        self.up = fused(layer.intermediate.dense)
        self.down = fused(layer.output.dense)
        self.output_norm = layer.output.LayerNorm

    def __call__(self, hidden: torch.Tensor, runs: Runs) -> torch.Tensor:
        attended = self._attend(self.query_key_value(hidden), runs)
        hidden = self.attention_norm(self.attention_out(attended).add_(hidden))
        expanded = torch.ops.aten.gelu_(self.up(hidden))
        return self.output_norm(self.down(expanded).add_(hidden))

    def _attend(self, projected: torch.Tensor, runs: Runs) -> torch.Tensor:
        parts = []
        for run in _by_run(projected, runs):
            query, key, value = run.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value)
            parts.append(attended.transpose(1, 2).flatten(2).flatten(0, 1))
        if padding := len(projected) - sum(map(len, parts)):
            parts.append(parts[0].new_zeros(padding, parts[0].shape[1]))
        return torch.cat(parts) if len(parts) > 1 else parts[0]


def _by_run(packed: torch.Tensor, runs: Runs) -> list[torch.Tensor]:
    """Views of shape (texts, tokens, ...), one for each run."""
    sizes = [texts * tokens for texts, tokens in runs]
    parts = packed[: sum(sizes)].split(sizes)
    return [part.unflatten(0, run) for part, run in zip(parts, runs, strict=True)]
