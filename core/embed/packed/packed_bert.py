"""BERT and RoBERTa encoders on packed texts."""

from typing import Any

import torch
from torch.nn import functional

from ...compute.linear import Linear
from .packing import Packed, Runs, architecture, by_run


def is_bert(model: Any) -> bool:
    if architecture(model) not in ("BertModel", "RobertaModel", "XLMRobertaModel"):
        return False
    config = model[0].auto_model.config
    return not config.is_decoder and config.hidden_act == "gelu"


class PackedBert(Packed):
    def __init__(
        self, model: Any, prompt: str | None, batch_tokens: int, task: str | None = None
    ) -> None:
        super().__init__(model, prompt, task)
        bert = model[0].auto_model
        self.embeddings = bert.embeddings
        self.layers = [Layer(layer, batch_tokens) for layer in bert.encoder.layer]
        self._batch_tokens = batch_tokens

    def token_vectors(self, ids: torch.Tensor, runs: Runs) -> torch.Tensor:
        parts = [self.embeddings(input_ids=run).flatten(0, 1) for run in by_run(ids, runs)]
        spare = self._batch_tokens - len(ids)
        if self.device.type == "cpu" and 0 < spare < self._batch_tokens // 10:
            parts.append(parts[0].new_zeros(spare, parts[0].shape[1]))  # reach the packed height
        hidden = torch.cat(parts)
        for layer in self.layers:
            hidden = layer(hidden, runs)
        return hidden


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
        for run in by_run(projected, runs):
            query, key, value = run.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value)
            parts.append(attended.transpose(1, 2).flatten(2).flatten(0, 1))
        if padding := len(projected) - sum(map(len, parts)):
            parts.append(parts[0].new_zeros(padding, parts[0].shape[1]))
        return torch.cat(parts) if len(parts) > 1 else parts[0]
