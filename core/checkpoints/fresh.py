"""A seeded initialisation for one tensor that a checkpoint lacks."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ...storage.checkpoints.tensors import Shape
from ...storage.hashing import fingerprint


@contextmanager
def seeded(seed: int, name: str) -> Iterator[None]:
    """By name, so that a tensor's values do not depend on which others are missing."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(fingerprint(seed, name)[:15], 16))
        yield


def fresh_tensor(model: torch.nn.Module, name: str, seed: int) -> torch.Tensor:
    """From the model's own initialiser, else the layer's, else its constructor's value."""
    path, _, leaf = name.rpartition(".")
    owner = model.get_submodule(path)
    current = getattr(owner, leaf).detach()
    with seeded(seed, name), torch.no_grad():
        if current.is_floating_point():
            for initialise in _initialisers(model, path):
                blank = copy.deepcopy(owner).to_empty(device="cpu")
                getattr(blank, leaf).fill_(torch.nan)
                initialise(blank)
                if not (values := getattr(blank, leaf).detach()).isnan().any():
                    return values
        return plain_tensor(name, current.shape).to(current.dtype) if current.is_meta else current


def plain_tensor(name: str, shape: Shape) -> torch.Tensor:
    if len(shape) > 1:
        return torch.empty(shape).uniform_(-1, 1) / math.sqrt(math.prod(shape[1:]))
    return torch.full(shape, float(name.endswith(("weight", "running_var"))))


def _initialisers(model: torch.nn.Module, path: str) -> Iterator[Any]:
    parts = path.split(".") if path else []
    for depth in range(len(parts), -1, -1):
        parent = model.get_submodule(".".join(parts[:depth]))
        if hasattr(parent, "config_class"):  # a model of transformers
            yield parent._init_weights
    if hasattr(model.get_submodule(path), "reset_parameters"):
        yield lambda layer: layer.reset_parameters()
