"""Pieces that belong to a snapshot and are no part of its id."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..folder.contents import Array, Fact
from ..folder.manifest import Manifest
from ..folder.pieces import Piece
from ..hashing import array_fingerprint, fingerprint
from ..joined_paths import joined_paths, split_paths

# Every reader parses the manifest, so it lists no more.
_LISTED_INPUTS = 1000
_ALL_INPUTS = "all_inputs"


class CheckPiece(Piece):
    """What the check of a snapshot found, kept so that an idle run need not read the snapshot."""

    kind = "checks"
    verification, figures = Fact[dict[str, Any]](), Fact[dict[str, Any] | None]()
    samples = Fact[list[Any]]()  # the report's chunks, each with its neighbours


class InputsPiece(Piece):
    kind = "inputs"
    paths = Array()  # bytes, with a zero after each path


def check_piece(root: Path, manifest: Manifest) -> CheckPiece:
    judged_by = [manifest.settings.get(name) for name in ("recall", "seed")]
    database = manifest.database and manifest.database.snapshot
    return CheckPiece.named(root, fingerprint(manifest.snapshot, database, judged_by))


def record_inputs(root: Path, inputs: Sequence[str]) -> dict[str, Any]:
    """What a manifest's settings say of them."""
    if len(inputs) <= _LISTED_INPUTS:
        return {"inputs": list(inputs)}
    paths = np.frombuffer(joined_paths(inputs), np.uint8)
    if not (piece := InputsPiece.named(root, array_fingerprint(paths))).seems_intact():
        piece.write(paths=paths)
    return {"inputs": list(inputs[:_LISTED_INPUTS]), _ALL_INPUTS: piece.name}


def recorded_inputs(root: Path, manifest: Manifest) -> list[str]:
    if name := manifest.settings.get(_ALL_INPUTS):
        return split_paths(InputsPiece(root, name).paths.tobytes())
    return manifest.settings.get("inputs", [])


def side_pieces(root: Path, manifest: Manifest) -> list[str]:
    names = check_piece(root, manifest).name, manifest.settings.get(_ALL_INPUTS)
    return [name for name in names if name]
