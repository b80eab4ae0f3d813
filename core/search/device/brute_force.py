"""The plain answer for a few queries on a device. It shares no arithmetic with the searches."""

import numpy as np
import torch
from torch.nn import functional

from ....storage.arrays import spans
from ..brute_force import ranked_scores
from ..join import Join
from ..recall import SCORE_TOLERANCE
from .blocks import Loader


def best_scores(loader: Loader, join: Join, queries: np.ndarray, k: int) -> np.ndarray:
    """As `brute_force.best_scores`. The device picks twice as many, which the host then scores."""
    own = loader.block(join.queries, queries)
    vectors = functional.normalize(own.vectors.float())
    best = torch.full((len(queries), 2 * k + 16), -torch.inf, device=loader.device)
    ids = torch.zeros_like(best, dtype=torch.int64)
    size = max(8 * loader.most_hits // max(vectors.shape), 64)
    for part in spans(len(join.targets), size):
        block = loader.block(join.targets, np.arange(part.start, part.stop))
        scores = vectors @ functional.normalize(block.vectors.float()).T
        scores.masked_fill_(own.groups[:, None] == block.groups, -torch.inf)
        if join.ceiling < np.inf:
            scores.masked_fill_(scores > join.ceiling - SCORE_TOLERANCE, -torch.inf)
        top = scores.topk(min(best.shape[1], len(block)))
        best, places = torch.cat([best, top.values], dim=1).topk(best.shape[1])
        ids = torch.cat([ids, top.indices + part.start], dim=1).gather(1, places)
    return ranked_scores(join, queries, ids.masked_fill(best.isinf(), -1).cpu().numpy())[:, :k]
