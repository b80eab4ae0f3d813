"""Stored vectors made ready for float32 products."""

from concurrent.futures import Executor

import numpy as np
import torch
from torch.nn import functional

from ....storage.arrays import Rows, spans

TILE = 512


def unit_vectors(stored: np.ndarray, multiple: int = 1) -> torch.Tensor:
    """Rows whose products are cosines, with zero rows added up to a multiple of `multiple`."""
    vectors = torch.from_numpy(np.require(stored, requirements="W")).to(torch.float32, copy=True)
    vectors /= torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_(min=1e-12)
    missing = -len(vectors) % multiple
    return functional.pad(vectors, (0, 0, 0, missing)) if missing else vectors


def load_queries(stored: Rows, ids: np.ndarray, pool: Executor) -> torch.Tensor:
    """`unit_vectors` of many rows, in whole tiles, with no second copy of them all."""
    vectors = torch.empty(len(ids) + -len(ids) % TILE, stored.shape[1])

    def load(rows: slice) -> None:
        vectors[rows] = unit_vectors(stored[ids[rows]], TILE)

    list(pool.map(load, spans(len(vectors), TILE)))
    return vectors
