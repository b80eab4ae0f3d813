"""ModernBERT, Llama, Qwen and Gemma, read as one kind of network.

Each has rotary positions, a norm before each half of a layer, and a gated feed-forward part.
Nothing is copied: the products are the model's own modules.
"""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn

from .attention import UNBOUNDED, Attention
from .packing import architecture

# Only what the tests compare with transformers: a probe cannot see what happens in long texts.
ARCHITECTURES = {
    *("ModernBertModel", "EuroBertModel", "LlamaModel", "MistralModel", "Qwen2Model"),
    *("Qwen3Model", "GemmaModel", "Gemma2Model", "Gemma3TextModel"),
}
_ACTIVATIONS = {"GELUActivation": "gelu", "GELUTanh": "tanh gelu", "SiLUActivation": "silu"}
_WIDEST_WINDOW = 8192  # reading its mask takes the square of this in bytes


class Norm(NamedTuple):
    weight: torch.Tensor  # float32
    epsilon: float
    centers: bool = False  # a layer norm, where the other kind divides by the root mean square
    bias: torch.Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class Layer:
    query_key_value: list[nn.Module]  # one for each, or one for all
    head: int
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    attention: Attention
    attention_out: nn.Module
    attention_out_norm: Norm | None = None
    middle_norm: Norm
    gate_up: list[nn.Module]
    activation: str
    down: nn.Module
    down_norm: Norm | None = None
    next_norm: Norm  # before the next layer, or after the last


def is_rotary(model: Any) -> bool:
    if architecture(model) not in ARCHITECTURES:
        return False
    network = model[0].auto_model
    # With these kinds of position, a vector depends on the longest text of its batch.
    drifts = any(kind in str(network.rotary_emb.rope_type) for kind in ("dynamic", "longrope"))
    return not drifts and _window(network) <= _WIDEST_WINDOW


def _window(network: Any) -> int:
    return getattr(network.config, "sliding_window", None) or 0


class RotaryNetwork:
    def __init__(self, network: Any) -> None:
        own = list(network.layers)
        if type(network).__name__ == "ModernBertModel":
            self.embeddings, read = network.embeddings, _modernbert_layer
            norms = [*(layer.attn_norm for layer in own), network.final_norm]
        else:
            self.embeddings, read = network.embed_tokens, _llama_layer
            norms = [*(layer.input_layernorm for layer in own), network.norm]
        self.first_norm = norms[0]
        self.layers = [read(*one) for one in zip(own, norms[1:], _reaches(network), strict=True)]
        self._rotary = network.rotary_emb
        by_kind = isinstance(self._rotary.rope_type, dict)
        self._kinds = [(network.config.layer_types[n],) if by_kind else () for n in range(len(own))]

    def angles(self, positions: torch.Tensor) -> list[torch.Tensor]:
        """For each layer, the float32 cosines and sines, of the shape (2, tokens, head / 2)."""
        like, found = positions.new_empty(0, dtype=torch.float32), {}
        for kind in set(self._kinds):
            both = self._rotary(like, positions[None], *kind)
            found[kind] = torch.cat([one.chunk(2, dim=2)[0] for one in both])
        return [found[kind] for kind in self._kinds]


def _modernbert_layer(layer: Any, next_norm: Any, reach: tuple[int, int]) -> Layer:
    return Layer(
        query_key_value=[layer.attn.Wqkv],
        head=layer.attn.head_dim,
        attention=Attention(layer.attn.head_dim**-0.5, *reach),
        attention_out=layer.attn.Wo,
        middle_norm=_norm(layer.mlp_norm),
        gate_up=[layer.mlp.Wi],
        activation=_ACTIVATIONS[type(layer.mlp.act).__name__],
        down=layer.mlp.Wo,
        next_norm=_norm(next_norm),
    )


def _llama_layer(layer: Any, next_norm: Any, reach: tuple[int, int]) -> Layer:
    own, mlp = layer.self_attn, layer.mlp
    norms = {"middle_norm": layer.post_attention_layernorm, "next_norm": next_norm}
    if hasattr(own, "q_norm"):
        norms |= {"query_norm": own.q_norm, "key_norm": own.k_norm}
    if hasattr(layer, "pre_feedforward_layernorm"):  # Gemma also norms what each half adds
        norms["attention_out_norm"] = layer.post_attention_layernorm
        norms["middle_norm"] = layer.pre_feedforward_layernorm
        norms["down_norm"] = layer.post_feedforward_layernorm
    # Gemma 3 has this setting too, and ignores it.
    cap = own.attn_logit_softcapping if type(own).__name__ == "Gemma2Attention" else None
    return Layer(
        query_key_value=[own.q_proj, own.k_proj, own.v_proj],
        head=own.head_dim,
        attention=Attention(own.scaling, *reach, cap=cap or 0),
        attention_out=own.o_proj,
        gate_up=[mlp.gate_proj, mlp.up_proj],
        activation=_ACTIVATIONS[type(mlp.act_fn).__name__],
        down=mlp.down_proj,
        **{name: _norm(norm) for name, norm in norms.items()},
    )


def _norm(norm: Any) -> Norm:
    weight = norm.weight.detach().float()
    if isinstance(norm, nn.LayerNorm):
        bias = None if norm.bias is None else norm.bias.detach().float()
        return Norm(weight, norm.eps, True, bias)
    if type(norm).__name__.startswith("Gemma"):
        return Norm(1 + weight, norm.eps)
    return Norm(weight, norm.variance_epsilon)


def _reaches(network: Any) -> list[tuple[int, int]]:
    """How far each layer sees to the left and the right, from the masks that the network makes.

    They are for a text longer than any window, which as a probe could take minutes.
    """
    tokens = _window(network) + 4
    masks, reaches, whole = _masks(network, tokens), {}, slice(0, tokens)
    for name, mask in {id(mask): mask for mask in masks}.items():
        if mask is None or mask.dim() != 4:
            raise TypeError("this implementation of attention takes no mask")
        seen = (mask if mask.dtype == torch.bool else mask == 0)[0, 0, whole, whole]
        counts = (int(seen[row].sum()) for row in (-1, 0))
        reaches[name] = tuple(UNBOUNDED if count == tokens else count - 1 for count in counts)
        if not torch.equal(seen, Attention(1, *reaches[name]).mask(whole, whole, seen.device)):
            raise TypeError("the network's mask is not a band")
    return [reaches[id(mask)] for mask in masks]


@torch.inference_mode()
def _masks(network: Any, tokens: int) -> list[Any]:
    """Runs a twin of the network whose layers only note the mask that they are given."""
    masks = []

    def note(hidden: torch.Tensor, attention_mask: Any, **_: Any) -> torch.Tensor:
        masks.append(attention_mask)
        return hidden

    twin, layers = copy.copy(network), nn.ModuleList(map(copy.copy, network.layers))
    for layer in layers:
        layer.forward = note
    twin._modules = {**network._modules, "layers": layers}
    # With no padding at all, transformers would leave a plain mask out.
    real = torch.arange(tokens + 1, device=network.device)[None] < tokens
    twin(input_ids=torch.zeros_like(real, dtype=torch.long), attention_mask=real, use_cache=False)
    return masks
