"""The packed rotary network on a GPU: six launches a layer besides its products."""

from functools import partial

import torch

from .packed_rotary import PackedRotary, Steps, run_layers
from .packing import Fused, Layout
from .triton_attention import attend
from .triton_rotary import add_norm, gate, rotate


class FusedRotary(Fused):
    def __init__(self, packed: PackedRotary) -> None:
        super().__init__(packed)
        self._network = packed.network

    def token_vectors(self, ids: torch.Tensor, layout: Layout) -> torch.Tensor:
        within_texts = partial(attend, offsets=layout.offsets, longest=layout.longest)
        steps = Steps(rotate, within_texts, gate, add_norm)
        return run_layers(self._network, steps, ids, layout.positions)
