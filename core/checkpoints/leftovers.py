"""Which of a checkpoint's unused tensors are trained weights of the model's body.

A checkpoint does not say what is a head. That is told from where a name branches off those that
were used, from the name and from the shapes. What cannot be told counts as the body.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from ...storage.checkpoints.tensors import Tensors
from .names import prefixes_of, unwrapped
from .prefixes import Prefixes
from .slots import Target

# Constants, counters, and what only training or quantised arithmetic reads.
_NO_WEIGHT = re.compile(
    r"(.*_)?(inv_freq|freqs|freqs_cis|cached|cache|mask|ids|index|indices)"
    r"|masked_bias|tril|pe|cos|sin|window|fb|mel_filters|_float_tensor|version|_extra_state"
    r"|total_ops|total_params|mask_token|mask_emb|masked_spec_embed|(input|output|[qkv]|kv)_scale"
)
_HEAD = re.compile(
    r"(?!pre_)((.*_)?(heads?|classifiers?|logits?|pooler|ema|teacher|loss(es)?|criterion|metrics?)"
    r"\d*|(head|logit|ema|teacher|loss|aux)_.*|auxlogits|seq_relationship)"
)
# Deeper in a model, these names may be anything.
_OUTERMOST_HEAD = re.compile(
    r"(decoder|vocab|momentum|queue|optimi[sz]er|project)(_.*)?|cls|joint|ctc|crf|quantizer|center"
    r"|(.*_)?(scores?|predictions?|predictor|regressor|discriminator|temperature)|qa_outputs"
    r"|embed_out|(class|pos)_weights?|log_vars?"
)
# These may as well lead to another head.
_LAST_LAYER = re.compile(
    r"(?!(in|input|patch|embed|embedding)_)(.*_)?"
    r"(fc|linear|dense|out|outputs?|proj|projection|projector|logits|classifier)\d*"
)
_ADAPTER = re.compile(r"(.*_)?(adapters?|experts?)(_.*)?|(prompt|prefix)_(encoder|embeddings?)")


def body_among(
    unused: Sequence[str],
    used: Collection[str],
    tensors: Tensors,
    pair: Prefixes,
    chosen: str,
    target: Target,
) -> list[str]:
    """`chosen` is the prefix that the user gave. What stands outside it was not asked for."""
    loaded, known = _Loaded(used, tensors, pair.source, target.is_embedder), _known_to(target)
    branches = defaultdict(list)
    for name in unused:
        in_model = pair.target + name.removeprefix(pair.source)
        if name.startswith(chosen) and _is_trained(name, tensors) and not known.search(in_model):
            branches[loaded.branch_of(name)].append(name)
    body = set()
    for (module, part), names in branches.items():
        if loaded.lacks(module, part, names):
            body.update(names)
    return [name for name in unused if name in body]


def _known_to(target: Target) -> re.Pattern[str]:
    """The buffers that the model computes itself, and what its class says that it can spare."""
    patterns = [*(getattr(target.network, "_keys_to_ignore_on_load_unexpected", None) or ())]
    if target.network is not None:
        buffers = target.network.named_buffers(remove_duplicate=False)
        patterns += [f"^{re.escape(unwrapped(name))}$" for name, _ in buffers]
    # Only from the start of a part: GPT-2's `attn.bias` does not mean its `c_attn.bias`.
    return re.compile(rf"((?<![^.])|(?=\.))({'|'.join(patterns) or '(?!)'})")


def _is_trained(name: str, tensors: Tensors) -> bool:
    leaf, stored = name.rpartition(".")[2], tensors[name]
    is_causal_mask = leaf == "bias" and len(stored.shape) == 4 and stored.shape[:2] == (1, 1)
    holds_weights = stored.dtype.is_floating_point or stored.dtype.is_complex or "weight" in leaf
    return holds_weights and stored.size > 0 and not (is_causal_mask or _NO_WEIGHT.fullmatch(leaf))


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "#", name)


class _Loaded:
    """The part of the checkpoint that the model has. Its `root` is the checkpoint's prefix."""

    def __init__(
        self, names: Collection[str], tensors: Tensors, root: str, is_embedder: bool
    ) -> None:
        self._names, self._tensors, self._root = names, tensors, root
        self._is_embedder = is_embedder
        self._modules = {"", *(prefix for name in names for prefix in prefixes_of(name))}
        self._patterns = set(map(_unnumbered, names))
        self._places = {tensors[name].place for name in names}
        self._widths = self._widths_taken(names)
        outermost = {name.removeprefix(root).partition(".")[0].lower() for name in names}
        self._has_head = any(map(_HEAD.fullmatch, outermost))

    def branch_of(self, name: str) -> tuple[str, str]:
        """The deepest module that the model has too, and the part of the name after it."""
        module = next(one for one in reversed(prefixes_of(name)) if one in self._modules)
        return module, name.removeprefix(module).partition(".")[0]

    def lacks(self, module: str, part: str, names: list[str]) -> bool:
        """Whether the body is incomplete without this branch."""
        word, is_tensor = part.lower(), names == [module + part]
        if any(_unnumbered(name) in self._patterns for name in names) or _ADAPTER.fullmatch(word):
            return True
        if module != self._root and self._root.startswith(module):  # beside the whole model
            return self._is_embedder and part.isdecimal()  # a later module of the embedder
        if part.isdecimal():
            return True
        if module == self._root:
            return not self._stands_apart(word, names, is_tensor)
        if is_tensor or any(map(str.isdecimal, module.removeprefix(self._root).split("."))):
            return word != "pooler"
        return not (_HEAD.fullmatch(word) or word == "fc")

    def _stands_apart(self, word: str, names: list[str], is_tensor: bool) -> bool:
        """For what is outermost in the model: a head, a loss, a counter or another copy."""
        if _HEAD.fullmatch(word) or _OUTERMOST_HEAD.fullmatch(word):
            return True
        if _LAST_LAYER.fullmatch(word) and not self._has_head:
            return True
        if is_tensor:
            return not self._tensors[names[0]].shape
        return 2 * sum(map(self._is_copy, names)) > len(names) or self._leads_out(names)

    def _is_copy(self, name: str) -> bool:
        stored = self._tensors[name]
        twins = (self._root + name.removeprefix(prefix) for prefix in prefixes_of(name))
        return stored.place in self._places or any(
            twin in self._names and self._tensors[twin].shape == stored.shape for twin in twins
        )

    def _leads_out(self, names: list[str]) -> bool:
        """A layer gives a width that no layer takes. An embedding has that shape, and no bias."""
        weights = [name for name in names if len(self._tensors[name].shape) > 1]
        taken = self._widths | self._widths_taken(weights)
        layers = (name for name in weights if name.removesuffix("weight") + "bias" in names)
        return any(self._tensors[name].shape[0] not in taken for name in layers)

    def _widths_taken(self, names: Collection[str]) -> set[int]:
        shapes = (self._tensors[name].shape for name in names)
        return {shape[:2][-1] for shape in shapes if shape}
