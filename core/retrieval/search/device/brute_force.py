"""The plain answer for a few queries on a device. It shares no arithmetic with the searches."""

import numpy as np
import torch
from torch.nn import functional

from .....storage.arrays import spans
from ..join import Join
from ..recall import SCORE_TOLERANCE
from .blocks import Loader


def best_scores(loader: Loader, join: Join, queries: np.ndarray, k: int) -> np.ndarray:
    """As `brute_force.best_scores`, in float32."""
    own = loader.block(join.queries, queries)
    vectors = functional.normalize(own.vectors.float())
    best = torch.full((len(queries), k), -torch.inf, device=loader.device)
    size = max(8 * loader.most_hits // max(vectors.shape), 64)
    for part in spans(len(join.targets), size):
        block = loader.block(join.targets, np.arange(part.start, part.stop))
        scores = vectors @ functional.normalize(block.vectors.float()).T
        scores.masked_fill_(own.groups[:, None] == block.groups, -torch.inf)
        if join.ceiling < np.inf:
            scores.masked_fill_(scores > join.ceiling - SCORE_TOLERANCE, -torch.inf)
        best = torch.cat([best, scores.topk(min(k, len(block))).values], dim=1).topk(k).values
    return best.cpu().numpy()
