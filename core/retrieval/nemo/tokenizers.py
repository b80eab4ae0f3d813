"""The tokenizer that NeMo's flags name, behaving as NeMo's does."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ....storage.errors import InputError, first_line
from ....storage.nemo.datasets import PaddedDataset
from ....storage.ragged import Ragged
from ...models.locating import locate_tokenizer
from ...text.tokenizer import Tokenizer, load_tokenizer, require_vocabulary, wrap_tokenizer
from .flags import Flags

_GPT2, _CASED, _UNCASED = "openai-community/gpt2", "bert-large-cased", "bert-large-uncased"
_MEGATRON = {
    **dict.fromkeys(["GPT2BPETokenizer", "megatron-gpt-345m"], _GPT2),
    **dict.fromkeys(
        ["BertWordPieceCase", "megatron-bert-cased", "megatron-bert-345m-cased"], _CASED
    ),
    **dict.fromkeys(
        ["BertWordPieceLowerCase", "megatron-bert-uncased", "megatron-bert-345m-uncased"], _UNCASED
    ),
}


def named_tokenizer(flags: Flags, need_pad: bool) -> Tokenizer:
    library = flags.tokenizer_library
    if library not in ("huggingface", "megatron", "sentencepiece"):
        problem = f"{library} is not supported" if library else "is needed"
        raise InputError(
            f"--tokenizer-library {problem}. Use huggingface, megatron or sentencepiece."
        )
    used = ["tokenizer_type", "vocab_file", "merge_file"]
    used = ["tokenizer_model"] if library == "sentencepiece" else used
    for name in ("tokenizer_type", "tokenizer_model", "vocab_file", "merge_file", "delimiter"):
        flag, value = f"--{name.replace('_', '-')}", getattr(flags, name)
        if value is not None and name not in used:
            raise InputError(f"{flag} has no meaning with --tokenizer-library {library}.")
        if value is None and name == used[0]:
            raise InputError(f"--tokenizer-library {library} needs {flag}.")
        if value and name != "tokenizer_type" and not Path(value).expanduser().is_file():
            raise InputError(f"{flag} {value} is not a file.")
    return _sentencepiece(flags, need_pad) if flags.tokenizer_model else _wrapped(flags, need_pad)


def tokenizer_of(flags: Flags, *datasets: PaddedDataset) -> Tokenizer:
    """The tokenizer, unless the datasets show that they came from another."""
    tokenizer = named_tokenizer(flags, need_pad=True)
    for dataset in datasets:
        require_vocabulary(tokenizer, dataset.facts, dataset.paths[0])
        if dataset.pad != tokenizer.pad:
            raise InputError(
                f"{dataset.paths[0]} is padded with the id {dataset.pad}, and this tokenizer "
                f"pads with {tokenizer.pad}. Name the tokenizer that the dataset was made with."
            )
    return tokenizer


def _sentencepiece(flags: Flags, need_pad: bool) -> Tokenizer:
    tokenizer = load_tokenizer(Path(flags.tokenizer_model).expanduser())
    if need_pad and tokenizer.pad is None:
        raise InputError(
            f"--tokenizer-model {flags.tokenizer_model} has no pad token, which NeMo's "
            "format needs. Train it with a pad_id, or use `nearfield knn`, which needs none."
        )
    return tokenizer


def _wrapped(flags: Flags, need_pad: bool) -> Tokenizer:
    name: str = flags.tokenizer_type
    if flags.tokenizer_library == "megatron" and name not in _MEGATRON:
        raise InputError(f"--tokenizer-type {name} is not one of {', '.join(_MEGATRON)}.")
    try:
        tokenizer = _hugging_face(flags, _MEGATRON.get(name, name))
    except InputError:
        raise
    except Exception as error:  # the tokenizers library raises bare Exception
        raise InputError(f"Cannot load --tokenizer-type {name}: {first_line(error)}") from error
    if need_pad and tokenizer.pad_token_id is None:
        tokenizer.add_special_tokens({"pad_token": "<pad>"})
    return wrap_tokenizer(tokenizer, special_as_text=False)


def _hugging_face(flags: Flags, name: str) -> Any:
    from transformers import AutoTokenizer, BertTokenizer, GPT2Tokenizer

    if flags.merge_file and not flags.vocab_file:
        raise InputError("--merge-file needs its --vocab-file.")
    if flags.vocab_file and flags.tokenizer_library == "megatron":  # needs no download
        if name == _GPT2:
            return _from_files(flags, GPT2Tokenizer, {})
        return _from_files(flags, BertTokenizer, {"do_lower_case": name == _UNCASED})
    folder = locate_tokenizer(name, "--tokenizer-type")
    named = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not flags.vocab_file:
        return named
    options = {"do_lower_case": named.do_lower_case} if hasattr(named, "do_lower_case") else {}
    return _from_files(flags, type(named), options | named.special_tokens_map)


def _from_files(flags: Flags, kind: Any, options: dict[str, Any]) -> Any:
    """Through a folder of their own, or a `tokenizer.json` would silently win over them."""
    names = kind.vocab_files_names
    if ("merges_file" in names) != bool(flags.merge_file):
        need = "takes no" if flags.merge_file else "needs a"
        raise InputError(f"With --vocab-file, {flags.tokenizer_type} {need} --merge-file.")
    with TemporaryDirectory() as folder:
        for role, path in (("vocab_file", flags.vocab_file), ("merges_file", flags.merge_file)):
            if path:
                shutil.copyfile(Path(path).expanduser(), Path(folder, names[role]))
        return kind.from_pretrained(folder, **options)


def chunk_texts(tokenizer: Tokenizer, dataset: PaddedDataset, chunks: np.ndarray) -> Ragged:
    if len(foreign := chunks[(chunks < 0) | (chunks >= tokenizer.vocabulary_size)]):
        raise InputError(
            f"{dataset.paths[1]} holds the token id {foreign[0]}, which this tokenizer lacks. "
            "Name the tokenizer that the dataset was made with."
        )
    starts = np.arange(len(chunks)) * chunks.shape[1]
    spans = np.column_stack([starts, starts + chunks.shape[1]])
    return tokenizer.decode_packed(chunks.reshape(-1), spans)
