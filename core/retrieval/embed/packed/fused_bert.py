"""The packed encoder on a GPU: seven launches a layer for any lengths, and no wait for the host."""

import numpy as np
import torch
from torch.nn import functional

from .....storage.ragged import Ragged
from ....devices import staged
from ...chunk.slicing import take
from ..forward import Batch, to_device
from .packed_bert import Layer, PackedBert
from .triton_bert import add_norm, attend


class FusedBert:
    def __init__(self, packed: PackedBert) -> None:
        self._packed = packed
        # Pooling would wait for the device to learn where the prompt lies. Here it comes first.
        excludes = any(not getattr(one, "include_prompt", True) for one in packed.later_modules)
        self._unpooled = int(packed.shared.get("prompt_length", 0)) if excludes else 0

    def batches(self, texts: Ragged, max_tokens: int) -> list[Batch]:
        """Texts of like length, since the model's embeddings and pooling want them padded."""
        (ids, cut), device = self._packed.model_input(texts), self._packed.device
        lengths, batches = ids.lengths, []
        waiting = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        while len(waiting):
            longest = int(lengths[waiting[0]])
            rows, waiting = np.split(waiting, [max(max_tokens // longest, 1)])
            own = take(ids, rows)
            features = {"ids": staged(own.values, device), "offsets": staged(own.offsets, device)}
            batches.append(Batch(rows, longest * len(rows), features, cut[rows]))
        return batches

    def run(self, batch: Batch) -> torch.Tensor:
        features = to_device(batch.features, self._packed.device)
        ids, offsets, longest = (
            features["ids"],
            features["offsets"],
            batch.tokens // len(batch.rows),
        )
        steps, tokens = (torch.arange(n, device=ids.device) for n in (longest, len(ids)))
        places = offsets[:-1, None] + steps
        mask = (places < offsets[1:, None]) & (steps >= self._unpooled)
        places.clamp_(max=len(ids) - 1)
        padded_ids, texts = ids[places].long(), torch.bucketize(tokens, offsets[1:], right=True)
        embedded = self._packed.embeddings(input_ids=padded_ids).flatten(0, 1)
        hidden = functional.embedding(texts * longest + tokens - offsets[texts], embedded)
        del embedded
        with torch.cuda.device_of(hidden):
            for layer in self._packed.layers:
                hidden = _run_layer(layer, hidden, offsets)
        pooled = {"attention_mask": mask.long(), "input_ids": padded_ids}
        return self._packed.pool(
            pooled | {"token_embeddings": functional.embedding(places, hidden)}
        )


def _run_layer(layer: Layer, hidden: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    attended = attend(layer.query_key_value(hidden), offsets, layer.heads)
    hidden = add_norm(layer.attention_out(attended), hidden, layer.attention_norm)
    if hidden.dtype == torch.float32:
        expanded = torch.ops.aten.gelu_(layer.up(hidden))
    else:  # cuBLAS's GELU is the tanh form, which differs by about as much as 16 bits round
        assert layer.up.bias is not None
        expanded = torch.ops.aten._addmm_activation(
            layer.up.bias, hidden, layer.up.weight.T, use_gelu=True
        )
    return add_norm(layer.down(expanded), hidden, layer.output_norm)
