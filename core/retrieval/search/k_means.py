"""Spherical k-means, on the device that holds the points."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from ....storage.arrays import Rows, spans
from ....storage.hashing import short_keys, vector_keys
from .recall import sample_rows

_BLOCK_ROWS = 4096


def training_sample(vectors: Rows, size: int, seed: int) -> np.ndarray:
    """Distinct vectors: copies would crowd the centroids onto one point."""
    rows = sample_rows(len(vectors), size, [seed, 0])
    sample = np.empty((len(rows), vectors.shape[1]), np.float16)
    for part in spans(len(rows), _BLOCK_ROWS):
        sample[part] = vectors[rows[part]]
    return sample[np.sort(np.unique(short_keys(vector_keys(sample)), return_index=True)[1])]


def k_means(
    points: torch.Tensor,
    count: int,
    rounds: int,
    seed: int,
    assign: Callable[[np.ndarray], torch.Tensor],
) -> np.ndarray:
    """`assign` gives each point's nearest centroid. One that loses all its points stays put."""
    first = torch.from_numpy(sample_rows(len(points), count, [seed, 3])).to(points.device)
    centroids = functional.normalize(points[first].float())
    for _ in range(rounds):
        homes, order = assign(centroids.cpu().numpy()).sort(stable=True)
        sizes = torch.bincount(homes, minlength=count)
        # Unlike `index_add_`, this sums in a fixed order on a GPU.
        means = functional.embedding_bag(order, points, sizes.cumsum(0) - sizes, mode="mean")
        centroids = torch.where(sizes[:, None] > 0, functional.normalize(means.float()), centroids)
    return centroids.cpu().numpy()
