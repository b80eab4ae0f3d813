"""A Hugging Face or sentence-transformers folder as the target. Its model is never allocated."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ...storage.checkpoints.model_folder import WEIGHTS
from ...storage.checkpoints.reading import open_checkpoint
from ...storage.checkpoints.tensors import Tensors, dtype_name
from ...storage.errors import InputError, first_line
from ..models.files import files_beside_weights, holds_weights
from .fp8 import with_scales_applied
from .fresh import plain_tensor, seeded
from .saved_layouts import as_in_memory
from .slots import FROM_BASE, Filled, Slot
from .torch_target import TorchTarget, usual_dtype, write_slots

_CONFIG = "config.json"


class HubTarget:
    """The transformer's tensors have their bare names, and those of later modules a number."""

    def __init__(self, folder: Path, architecture: str | None, seed: int) -> None:
        self._folder, self._seed = folder, seed
        self._transformer: tuple[str, TorchTarget, str] | None = None
        self._modules: dict[tuple[str, str], list[Slot]] = {}
        self.slots: list[Slot] = []
        self.network: Any = None
        self.is_embedder = is_embedder = (folder / "modules.json").exists()
        for name, path, kind in _modules_of(folder) if is_embedder else [("", "", "Transformer")]:
            if kind.endswith("Transformer") and not self._transformer:
                self.network = model = _empty_model(folder / path, architecture, is_embedder)
                target = TorchTarget(model, seed, _untied(folder / path, model))
                self._transformer = path, target, type(model).__name__
                self.slots += target.slots
            elif holds_weights(folder / path):
                with open_checkpoint(folder / path) as stored:
                    slots = [Slot(n, one.shape, one.dtype) for n, one in stored.items()]
                self._modules[name, path] = [replace(s, name=f"{name}.{s.name}") for s in slots]
                self.slots += self._modules[name, path]
        has_tokenizer = any("tokenizer" in n or "vocab" in n for n in files_beside_weights(folder))
        self.notes = [] if has_tokenizer else [f"{folder} has no tokenizer to copy."]

    def write(self, filled: Filled, folder: Path, dtype: torch.dtype | None) -> None:
        for name in files_beside_weights(self._folder):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(self._folder / name, folder / name)
        for (name, path), slots in self._modules.items():
            write_slots(folder / path / WEIGHTS, slots, filled, dtype, self._fresh, f"{name}.")
        if self._transformer:
            path, target, architecture = self._transformer
            target.write(filled, folder / path, dtype)
            config = _read_json(folder / path / _CONFIG)
            config.pop("torch_dtype", None)
            config.pop("quantization_config", None)  # the weights are plain now
            config["dtype"] = dtype_name(usual_dtype(filled, dtype))
            config["architectures"] = [architecture]
            (folder / path / _CONFIG).write_text(json.dumps(config, indent=2))

    def own_weights(self, folder: Path) -> Tensors:
        """Those in a whole copy of the target's folder, named as the slots are."""
        weights: Tensors = {}
        places = [("", self._transformer[0])] if self._transformer else []
        for prefix, path in [*places, *((f"{name}.", path) for name, path in self._modules)]:
            with open_checkpoint(folder / path) as stored:
                weights |= {prefix + name: one for name, one in stored.items()}
        weights = {n: replace(one, origins=(FROM_BASE + n,)) for n, one in weights.items()}
        return as_in_memory(with_scales_applied(weights)[0], self.network)

    def _fresh(self, name: str) -> torch.Tensor:
        with seeded(self._seed, name):
            return plain_tensor(name, next(slot.shape for slot in self.slots if slot.name == name))


def _modules_of(folder: Path) -> list[tuple[str, str, str]]:
    try:
        modules = [(m["name"], m["path"], m["type"]) for m in _read_json(folder / "modules.json")]
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / 'modules.json'} does not list modules: {error}.") from error
    for _, path, _ in modules:
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise InputError(f"{folder / 'modules.json'} names {path}, outside its folder.")
    return modules


def _empty_model(folder: Path, architecture: str | None, is_embedder: bool) -> Any:
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # each kind of broken file raises its own type
        raise InputError(f"Cannot read --into {folder}: {first_line(error)}") from error
    saved = (config.architectures or [""])[0]
    # An embedder has no head, whichever model its configuration came from.
    name = architecture or (saved if not is_embedder or saved.endswith("EncoderModel") else "")
    kind: Any = getattr(transformers, name, None) if name else transformers.AutoModel
    if name and not isinstance(config, getattr(kind, "config_class", None) or ()):
        raise InputError(
            f"transformers has no class {name} for a {config.model_type} model. "
            "Name one with --architecture."
        )
    with torch.device("meta"):
        return kind(config) if name else kind.from_config(config)


def _untied(folder: Path, model: Any) -> set[str]:
    """transformers ties the head of a T5 even where its configuration says not to."""
    if _read_json(folder / _CONFIG).get("tie_word_embeddings", True):
        return set()
    head = model.get_output_embeddings()
    return {f"{name}.weight" for name, module in model.named_modules() if module is head}


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error
