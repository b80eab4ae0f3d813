"""Corpora, tokenizers and models small enough to make on the spot."""

import json
import random
import string
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

NEARFIELD = str(Path(sys.executable).with_name("nearfield"))
WORDS = sorted({word for word in topics["types"].lower().split() if word.isalpha()})[::2]


def documents(count, seed=0, words=(10, 80)):
    rng = random.Random(seed)
    return {
        f"doc-{seed}-{number}": " ".join(rng.choices(WORDS, k=rng.randint(*words)))
        for number in range(count)
    }


def topical_vectors(rows, seed=0, dimensions=32):
    """Topics of very uneven size, and groups of ten rows."""
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1, 81)
    chosen = rng.choice(80, rows, p=weights / weights.sum())
    vectors = rng.normal(size=(80, dimensions))[chosen] + 0.8 * rng.normal(size=(rows, dimensions))
    return vectors.astype(np.float32), np.arange(rows) // 10


def write_corpus(path, texts):
    lines = (json.dumps({"id": name, "text": text}) + "\n" for name, text in texts.items())
    path.write_text("".join(lines))
    return path


def merged(defaults, flags):
    """`flags`, after those pairs of `defaults` that they do not replace."""
    pairs = zip(defaults[::2], defaults[1::2], strict=True)
    return [*(item for pair in pairs if pair[0] not in flags for item in pair), *flags]


def byte_level_tokenizer(folder, more_text="漢字 字漢 " * 50, end="<eod>", **options):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=[end],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([*documents(50).values(), more_text], trainer)
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=end, **options).save_pretrained(
        folder
    )
    return folder


def sentencepiece_model(folder):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(documents(100).values()),
        model_prefix=str(folder / "pieces"),
        vocab_size=400,
        byte_fallback=True,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    return folder / "pieces.model"


def byte_fallback_tokenizer(folder):
    """As Llama's: a character outside the vocabulary becomes one token for each byte."""
    from tokenizers import Tokenizer, decoders, models

    symbols = [*string.ascii_letters, " ", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = {symbol: number for number, symbol in enumerate(symbols)}
    backend = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    backend.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def sentence_model(
    folder,
    seed=0,
    architecture="bert",
    pooling="mean",
    dense=False,
    prompt=None,
    shape=None,
    padding_side="right",
    window=48,
    **pool_options,
):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules
    from transformers import AutoConfig, AutoModel, BertTokenizer

    letters = string.ascii_lowercase
    special = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
    symbols = dict.fromkeys([*special, *letters, *(f"##{c}" for c in letters), *WORDS])
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(symbols),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=64,
        max_position_embeddings=window + 18,
        initializer_range=0.2,
        pad_token_id=1,
        **shape or {},
    )
    torch.manual_seed(seed)
    base = folder / "base"
    network = AutoModel.from_config(config)
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):  # zero at first, which would hide a bias left out
            torch.nn.init.normal_(parameter, std=0.05)
        elif "norm.weight" in name:
            parameter.data += 0.2 * torch.randn_like(parameter)  # or all norms would be alike
    network.save_pretrained(base)
    vocabulary = {symbol: n for n, symbol in enumerate(symbols)}
    BertTokenizer(vocab=vocabulary, padding_side=padding_side).save_pretrained(base)
    stack = [
        modules.Transformer(str(base), max_seq_length=window),
        modules.Pooling(32, pooling, **pool_options),
        *([modules.Dense(32, 24)] if dense else []),
    ]
    prompts = {"prompts": {"own": prompt}, "default_prompt_name": "own"} if prompt else {}
    model = SentenceTransformer(modules=stack, device="cpu", **prompts)
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def rotary_model(folder, architecture, shape=None, **options):
    """With shared keys, and windows that its texts pass, where the architecture has them."""
    heads = {"num_key_value_heads": 2, "head_dim": 12}
    sliding = {"sliding_window": 10, "layer_types": ["sliding_attention", "full_attention"]}
    own = {
        "modernbert": {"local_attention": 10, "cls_token_id": 2, "sep_token_id": 3},
        "mistral": heads | {"sliding_window": 10},
        "gemma2": heads | sliding | {"query_pre_attn_scalar": 7, "attn_logit_softcapping": 2.0},
        "gemma3_text": heads | sliding | {"query_pre_attn_scalar": 7},
    }.get(architecture, heads)
    shape = own | {"bos_token_id": 2, "eos_token_id": 3} | (shape or {})
    return sentence_model(folder, architecture=architecture, shape=shape, window=160, **options)


def speech_corpus(folder, count=60):
    """Tones of different lengths, and a NeMo manifest of them."""
    import soundfile

    (folder / "clips").mkdir(parents=True)
    rows = []
    for number, samples in enumerate(np.random.default_rng(0).integers(1600, 8000, count).tolist()):
        soundfile.write(folder / "clips" / f"{number}.wav", np.sin(np.arange(samples)) / 2, 8000)
        row = {"audio_filepath": f"clips/{number}.wav", "duration": samples / 8000, "text": "a"}
        rows.append(json.dumps(row) + "\n")
    (folder / "manifest.json").write_text("".join(rows))
    return folder / "manifest.json"
