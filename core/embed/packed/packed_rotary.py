"""Networks with rotary positions on packed texts: one layer stack, and its steps in PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import Attention, attend
from .packing import Packed, Runs
from .rotary_network import Layer, Norm, RotaryNetwork

_IN_PLACE: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": torch.ops.aten.gelu_,
    "tanh gelu": partial(torch.ops.aten.gelu_, approximate="tanh"),
    "silu": torch.ops.aten.silu_,
}


class Steps(NamedTuple):
    """All that a layer does besides its products. A step may write over its arguments."""

    rotate: Callable[[Tensor, Norm | None, Tensor], Tensor]
    attend: Callable[[Tensor, Tensor, Tensor, Attention], Tensor]
    gate: Callable[[Tensor, Tensor, str], Tensor]
    add_norm: Callable[[Tensor, Tensor, Norm | None, Norm], Tensor]


def run_layers(network: RotaryNetwork, steps: Steps, ids: Tensor, positions: Tensor) -> Tensor:
    embedded = network.embeddings(ids)
    # The sum over the layers stays in float32, where 16 bits would round or overflow.
    residual, hidden = embedded.float(), network.first_norm(embedded)
    for layer, angles in zip(network.layers, network.angles(positions), strict=True):
        update = layer.attention_out(_attended(layer, steps, hidden, angles))
        hidden = steps.add_norm(residual, update, layer.attention_out_norm, layer.middle_norm)
        update = layer.down(_gated(layer, steps, hidden))
        hidden = steps.add_norm(residual, update, layer.down_norm, layer.next_norm)
    return hidden


def _attended(layer: Layer, steps: Steps, hidden: Tensor, angles: Tensor) -> Tensor:
    products = _products(layer.query_key_value, hidden, 3)
    query, key, value = (one.unflatten(1, (-1, layer.head)) for one in products)
    query = steps.rotate(query, layer.query_norm, angles)
    key = steps.rotate(key, layer.key_norm, angles)
    return steps.attend(query, key, value, layer.attention)


def _gated(layer: Layer, steps: Steps, hidden: Tensor) -> Tensor:
    gate, up = _products(layer.gate_up, hidden, 2)
    return steps.gate(gate, up, layer.activation)


def _products(linears: list[nn.Module], hidden: Tensor, count: int) -> list[Tensor]:
    return [part for linear in linears for part in linear(hidden).chunk(count // len(linears), 1)]


class PackedRotary(Packed):
    def __init__(self, model: Any, prompt: str | None, task: str | None = None) -> None:
        super().__init__(model, prompt, task)
        self.network = RotaryNetwork(model[0].auto_model)

    def token_vectors(self, ids: Tensor, runs: Runs) -> Tensor:
        positions = torch.cat([torch.arange(tokens).repeat(texts) for texts, tokens in runs])
        steps = Steps(_rotate, partial(attend, runs=runs), _gate, _add_norm)
        return run_layers(self.network, steps, ids, positions.to(ids.device, non_blocking=True))


def _rotate(heads: Tensor, norm: Norm | None, angles: Tensor) -> Tensor:
    """Norm each head, and turn the pairs that its two halves make."""
    exact = heads.float() if norm is None else _normed(heads, norm, reuse=True)
    (first, second), (cosines, sines) = exact.chunk(2, dim=2), angles[:, :, None]
    share = first * sines
    first.mul_(cosines).addcmul_(second, sines, value=-1)
    torch.addcmul(share, second, cosines, out=second)
    return exact.to(heads.dtype)


def _gate(gate: Tensor, up: Tensor, activation: str) -> Tensor:
    return _IN_PLACE[activation](gate.contiguous()).mul_(up)  # GELU is slow on strided rows


def _add_norm(residual: Tensor, update: Tensor, update_norm: Norm | None, norm: Norm) -> Tensor:
    """Add the update to the residual, and return that normed."""
    residual += update if update_norm is None else _normed(update, update_norm, reuse=True)
    return _normed(residual, norm).to(update.dtype)


def _normed(values: Tensor, norm: Norm, reuse: bool = False) -> Tensor:
    values = values.float()
    if norm.centers:
        return functional.layer_norm(
            values, values.shape[-1:], norm.weight, norm.bias, norm.epsilon
        )
    squares = torch.linalg.vector_norm(values, dim=-1, keepdim=True).square_()
    scales = squares.div_(values.shape[-1]).add_(norm.epsilon).rsqrt_()
    return torch.mul(values, scales, out=values if reuse else None).mul_(norm.weight)
