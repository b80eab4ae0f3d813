"""Today's kinds of embedding model with random weights, which take as long as trained ones."""

from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoConfig, AutoModel, AutoTokenizer


def _shape(width: int, inner: int, layers: int, heads: int, **more: Any) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    return sizes | {"num_attention_heads": heads} | more


_GEMMA = {"head_dim": 256, "sliding_window": 512, "use_bidirectional_attention": True}
SHAPES = {
    "ModernBERT-base": ("modernbert", _shape(768, 1152, 22, 12, cls_token_id=0, sep_token_id=0)),
    "Qwen3-0.6B": ("qwen3", _shape(1024, 3072, 28, 16, num_key_value_heads=8, head_dim=128)),
    "EmbeddingGemma": ("gemma3_text", _shape(768, 1152, 24, 3, num_key_value_heads=1, **_GEMMA)),
}


def save_shape(name: str, tokenizer: Path, folder: Path, **changes: int) -> Path:
    """With the pooling and the later modules of the model of that name."""
    kind, shape = SHAPES[name]
    words = AutoTokenizer.from_pretrained(tokenizer)
    words.padding_side = "left" if kind == "qwen3" else "right"
    words.pad_token = words.pad_token or words.eos_token
    shape = shape | {"vocab_size": len(words), "pad_token_id": words.pad_token_id}
    shape |= {"bos_token_id": 0, "eos_token_id": 0} | changes
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model(kind, **shape)).save_pretrained(folder / "base")
    words.save_pretrained(folder / "base")
    width = shape["hidden_size"]
    stack = [
        modules.Transformer(str(folder / "base"), max_seq_length=2048),
        modules.Pooling(width, "lasttoken" if kind == "qwen3" else "mean"),
    ]
    if kind == "gemma3_text":
        plain = {"bias": False, "activation_function": torch.nn.Identity()}
        stack += [modules.Dense(*sizes, **plain) for sizes in ((width, 3072), (3072, width))]
    model = SentenceTransformer(modules=stack, device="cpu")
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model"
