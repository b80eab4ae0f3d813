"""Flax layers that load and may still differ from PyTorch's. A checkpoint cannot tell."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from .flax_library import nnx


def traps_in(layers: Mapping[str, Any], flattened: Container[str]) -> Iterator[str]:
    convolutions = {
        n: one for n, one in layers.items() if isinstance(one, nnx.Conv | nnx.ConvTranspose)
    }
    linears = {name: layer for name, layer in layers.items() if isinstance(layer, nnx.Linear)}
    for name, layer in convolutions.items():
        if layer.padding == "SAME" and np.max(layer.strides or 1) > 1:
            yield f"{name}: strided SAME padding differs from PyTorch's. Give it as numbers."
    norms = [
        n
        for n, one in layers.items()
        if isinstance(one, nnx.LayerNorm | nnx.GroupNorm) and one.epsilon == 1e-6
    ]
    if norms:
        yield f"{', '.join(norms[:3])}: epsilon is Flax's 1e-6, and PyTorch's default is 1e-5."
    channels = {layer.out_features for layer in convolutions.values()}
    for name, layer in linears.items():
        fed = channels | {other.out_features for other in linears.values() if other is not layer}
        could_be_flat = any(layer.in_features % count == 0 for count in channels)
        if could_be_flat and layer.in_features not in fed and name not in flattened:
            yield f"{name}: if it follows a flatten, pass --flatten {name}=CHANNELS."
