"""Importing PyTorch checkpoints, with an account of every tensor."""

from typing import TYPE_CHECKING

from ...storage.lazy import lazy_exports

if TYPE_CHECKING:
    from .account import IncompleteImport
    from .flax_cells import GRUCell
    from .flax_rules import Fill, flax_rule
    from .flax_target import restore_flax
    from .importing import import_checkpoint, load_checkpoint
    from .inspection import inspect_checkpoint
    from .settings import ImportSettings

__all__ = [
    "Fill",
    "GRUCell",
    "ImportSettings",
    "IncompleteImport",
    "flax_rule",
    "import_checkpoint",
    "inspect_checkpoint",
    "load_checkpoint",
    "restore_flax",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "account": ["IncompleteImport"],
        "flax_cells": ["GRUCell"],
        "flax_rules": ["Fill", "flax_rule"],
        "flax_target": ["restore_flax"],
        "importing": ["import_checkpoint", "load_checkpoint"],
        "inspection": ["inspect_checkpoint"],
        "settings": ["ImportSettings"],
    },
)
