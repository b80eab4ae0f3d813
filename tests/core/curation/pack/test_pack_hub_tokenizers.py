"""Real tokenizers, which are downloaded, against their published `tokenizer.json`."""

from pydoc_data.topics import topics

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer

TEXTS = dict(list(topics.items())[:20]) | {"odd": "x  12345 Déjà  漢字🙂\r\n<|endoftext|> it's  "}


def published(name):
    return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_ids_are_the_tokenizers_own(name, pack, write):
    own = published(name)
    own.encode_special_tokens, end = True, own.token_to_id("<|endoftext|>")
    assert pack(write("a.jsonl", TEXTS), "--tokenizer", name).documents() == {
        key: [*own.encode(text).ids, end] for key, text in TEXTS.items()
    }


def test_a_chats_ids_are_the_templates_own(pack, write):
    own = AutoTokenizer.from_pretrained(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    said = "What is  12 × 3?", "It is 36.", "And assistant?", "A word."
    turns = [{"role": ("user", "assistant")[n % 2], "content": one} for n, one in enumerate(said)]
    packed = pack(write("a.jsonl", [{"messages": turns}]), "--tokenizer", name)
    rendered = own.apply_chat_template(turns, tokenize=False)
    assert packed.tokens().tolist() == published(name).encode(rendered).ids
    learnt = packed.tokens()[np.fromfile(packed.folder / "train.mask", bool)]
    assert own.decode(learnt) == "It is 36.<|im_end|>A word.<|im_end|>"
