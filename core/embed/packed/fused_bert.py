"""The packed BERT on a GPU, in seven launches a layer."""

import torch
from torch.nn import functional

from .attention import Attention
from .packed_bert import Layer, PackedBert
from .packing import Fused, Layout
from .triton_attention import attend
from .triton_bert import add_norm


class FusedBert(Fused):
    def __init__(self, packed: PackedBert) -> None:
        super().__init__(packed)
        self._embeddings, self._layers = packed.embeddings, packed.layers

    def token_vectors(self, ids: torch.Tensor, layout: Layout) -> torch.Tensor:
        embedded = self._embeddings(input_ids=layout.padded_ids).flatten(0, 1)
        hidden = functional.embedding(layout.texts * layout.longest + layout.positions, embedded)
        del embedded
        for layer in self._layers:
            hidden = _run_layer(layer, hidden, layout)
        return hidden


def _run_layer(layer: Layer, hidden: torch.Tensor, layout: Layout) -> torch.Tensor:
    query, key, value = layer.query_key_value(hidden).unflatten(1, (3, layer.heads, -1)).unbind(1)
    rule = Attention(query.shape[2] ** -0.5)
    attended = attend(query, key, value, rule, layout.offsets, layout.longest)
    del query, key, value
    hidden = add_norm(layer.attention_out(attended), hidden, layer.attention_norm)
    if hidden.dtype == torch.float32:
        expanded = torch.ops.aten.gelu_(layer.up(hidden))
    else:  # cuBLAS's GELU is the tanh form, which differs by about as much as 16 bits round
        assert layer.up.bias is not None
        expanded = torch.ops.aten._addmm_activation(
            layer.up.bias, hidden, layer.up.weight.T, use_gelu=True
        )
    return add_norm(layer.down(expanded), hidden, layer.output_norm)
