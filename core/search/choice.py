"""Whether exact search is worth its cost."""

from dataclasses import dataclass

from ...storage.corpus.maps import MethodName
from .limits import PIECE_OPERATIONS

# Exact search is worth this share of the embedding's time.
_EXACT_SHARE = 0.25
# On a GPU the search's large products run at about twice the rate of a small model's.
_SEARCH_SPEED = {"cpu": 1.0, "cuda": 2.0}
_PIECES_A_MINUTE = {"cpu": 2, "cuda": 0.5}


@dataclass(frozen=True)
class Workload:
    queries: int
    targets: int
    dimensions: int
    embedding_operations: float  # for the whole corpus, so that a resumed run decides alike


def choose_automatically(work: Workload, device: str) -> tuple[MethodName, str]:
    kind = device.partition(":")[0]
    operations = 2 * work.dimensions * work.queries * work.targets
    size = f"{work.queries:,} by {work.targets:,} vectors"
    if operations <= _PIECES_A_MINUTE[kind] * PIECE_OPERATIONS[kind]:
        return "exact", f"{size} take about a minute at most on {device}"
    if work.embedding_operations:
        share = operations / _SEARCH_SPEED[kind] / work.embedding_operations
        cost = f"exact search of {size} costs about {share:.0%} of the embedding on {device}"
        if share <= _EXACT_SHARE:
            return "exact", cost
    else:
        cost = f"exact search of {size} would take minutes or more on {device}"
    return "clustered", cost
