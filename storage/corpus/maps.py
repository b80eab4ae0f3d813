"""The map, the pieces that its search leaves, and which pieces a folder of maps still needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..folder.contents import Array, Fact, File
from ..folder.manifest import MANIFEST, SNAPSHOTS, read_manifest, read_snapshot, snapshot_path
from ..folder.pieces import Piece
from .chunks import ChunkPiece
from .document_table import DocumentTable, Groups
from .kept_fields import FieldsPiece
from .side_pieces import CheckPiece, InputsPiece, side_pieces
from .vectors import FitPiece, VectorPiece, VectorRows

MethodName = Literal["exact", "clustered", "faiss"]


@dataclass(frozen=True)
class SearchTuning:
    """How hard a method searches, and how many rows that allows in a piece."""

    piece_rows: int
    probes: int = 0
    lone_probes: int = 0  # for rows that are searched without all the others
    fetch: int = 0
    description: str = ""
    breadth: int = 0  # the cells in which `probes` lists are sought, if more than is usual


def _tuning(stored: dict[str, Any] | None) -> SearchTuning | None:
    return SearchTuning(**stored) if stored else None


class MapRows(Piece):
    neighbors, scores = Array(), Array()
    copies, copy_scores = Array(), Array()  # each row's best target above the ceiling

    ARRAYS = neighbors, scores, copies, copy_scores

    def arrays(self) -> list[np.ndarray]:
        return [array.read(self) for array in self.ARRAYS]


class ShardPiece(MapRows):
    kind = "shards"
    run, start, stop = Fact[str](), Fact[int](), Fact[int]()


class PartialPiece(MapRows):
    """The best of some targets for some rows. The map is the best of all that is found."""

    kind = "shards"
    rows = Array()  # they ascend between each two of `edges`
    edges = Array()
    unsettled = Array()  # in a repair: the rows that must search all the targets


class FloorsPiece(Piece):
    """For a range of rows, the K-th best score that each has so far."""

    kind = "shards"
    floors = Array()


class MapPiece(MapRows):
    kind = "maps"
    search = Fact[MethodName]()
    homes = Array()  # each target's list, for the next update; not in version 1
    rules, run = Fact[str](), Fact[str]()  # fingerprints of its settings, and of them and the data
    reused_rows = Fact[int]()  # repaired from an earlier map
    attempt = Fact[int]()
    trained = Fact[str | None]()
    effort = Fact(_tuning)  # None for exact search
    # Beside a map that was ranked by precise vectors: the candidates that float16 gave.
    rounded_neighbors, rounded_scores = Array(), Array()
    rounded_copies, rounded_copy_scores = Array(), Array()

    ROUNDED = rounded_neighbors, rounded_scores, rounded_copies, rounded_copy_scores

    def searched_arrays(self) -> list[np.ndarray]:
        """What the search of the float16 vectors found, which is what an update repairs."""
        is_ranked = self.holds(MapPiece.rounded_neighbors)
        return [array.read(self) for array in (self.ROUNDED if is_ranked else self.ARRAYS)]


class ChoicePiece(Piece):
    kind = "choices"
    method, reason, documents = Fact[MethodName](), Fact[str](), Fact[str]()


class TrainedPiece(Piece):
    kind = "trained"
    vectors = Fact[int]()  # how many there were then


class CentroidPiece(TrainedPiece):
    centroids = Array()
    cells = Array()  # the centroids of equal runs of those; without it, they are one run


class TrainedFaissPiece(TrainedPiece):
    index, factory = File("index.faiss"), Fact[str]()


class IndexPiece(Piece):
    """The targets' `homes` among the lists, or a shard of a Faiss index."""

    kind = "indexes"
    homes = Array()
    index = File("index.faiss")


class RoutedPiece(IndexPiece):
    """A range of rows, each once for every region in which it has a list to probe."""

    ids, groups, probed = Array(), Array(), Array()
    vectors = Array()  # unless there is only one region
    starts = Array()  # of region 0's members, of its visitors, of region 1's members, and so on


class TuningPiece(Piece):
    kind = "plans"
    tuning = Fact(lambda stored: SearchTuning(**stored))


class MemoryPiece(Piece):
    """The default of the memory with which a search began. It sizes the search's other pieces."""

    kind = TuningPiece.kind
    memory = Fact[int]()


class RegionsPiece(TuningPiece):
    regions = Array()  # of each list
    routed_rows = Fact[int]()  # in a piece


class MatchesPiece(Piece):
    """Which of an earlier map's rows and targets still stand."""

    kind = "plans"
    old_rows, old_targets = Array(), Array()  # or -1; a self-join has only the first
    new_ids, fresh_targets = Array(), Array()
    kept_rows = Fact[int]()


piece_kinds = ChunkPiece, DocumentTable, VectorPiece, VectorRows, ChoicePiece, TrainedPiece
piece_kinds += IndexPiece, TuningPiece, ShardPiece, MapPiece, FitPiece
piece_kinds += CheckPiece, InputsPiece, Groups, FieldsPiece


def discard_working_pieces(root: Path) -> None:
    """Those that are needed only until a map is published."""
    for kind in (ShardPiece, IndexPiece, TuningPiece):
        for piece in kind.stored(root):
            piece.discard()


def pieces_in_use(root: Path) -> set[str]:
    """Raises for a snapshot that is damaged, since any piece may be one of its own."""
    current = [read_manifest(root)] if MANIFEST.is_in(root) else []
    paths = set(root.glob(f"{SNAPSHOTS}/[!.]*.json"))
    paths -= {snapshot_path(root, manifest.snapshot) for manifest in current}
    manifests = [*current, *map(read_snapshot, paths)]
    used = {name for one in manifests for name in [*one.pieces, *side_pieces(root, one)]}
    choices = ChoicePiece.stored(root)
    used |= {one.name for one in FitPiece.stored(root) if one.is_done() and one.vector_rows in used}
    return used | {piece.name for piece in choices if piece.is_done() and piece.documents in used}
