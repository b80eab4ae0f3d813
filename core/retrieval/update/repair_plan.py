"""Whether the current map can be repaired, and with what."""

from dataclasses import replace

import numpy as np

from ....storage.arrays import Computed, Rows
from ....storage.corpus.maps import CentroidPiece, MapPiece, MatchesPiece, TrainedPiece
from ....storage.corpus.result import Result
from ....storage.errors import DamagedError, InputError
from ....storage.folder.ownership import current_manifest
from ....storage.progress import Advance, unwatched
from ...search.join import Join
from ...search.lists import list_count
from ..maps.clustered.method import ClusteredMethod
from ..maps.exact_method import exact_tuning, piece_rows
from ..maps.methods import method_for
from ..maps.plan import Plan, Repair, Search
from .matching import match_chunks

# Lists trained for a corpus this much smaller are too long to search quickly.
_MAX_GROWTH = 4
# With fewer new targets for each list, finding a row's lists costs as much as scoring them all.
_INDEXED_PER_LIST = 4
MOSTLY_NEW = "over half of it has changed"


def map_to_repair(search: Search) -> Result | None:
    """The current result, if its map was made under the same settings."""
    manifest = current_manifest(search.root)
    if manifest is None or manifest.map is None:
        return None
    earlier = Result(search.root, manifest, search.job.database and search.job.database.path)
    made = earlier.map_piece
    return None if made.is_done() and made.rules != search.rules else earlier


def plan_repair(search: Search, advance: Advance) -> Plan | str:
    """Or the reason for a new search."""
    earlier, join = map_to_repair(search), search.open_join()
    assert earlier
    old = earlier.map_piece
    if not old.is_intact() or (
        old.trained and not TrainedPiece(search.root, old.trained).is_intact()
    ):
        return "it is damaged"
    if search.is_precise and not old.holds(MapPiece.rounded_neighbors):
        return "it was searched in float64 alone"
    if (
        old.trained
        and len(join.targets) > _MAX_GROWTH * TrainedPiece(search.root, old.trained).vectors
    ):
        return f"its lists were trained for under 1/{_MAX_GROWTH} of the vectors"
    try:
        matches = match_chunks(search, join, earlier)
    except (DamagedError, InputError):
        return "what it was made from is damaged or gone"
    kept_targets = len(join.targets) - len(matches.fresh_targets)
    if 2 * matches.kept_rows < len(join.queries) or 2 * kept_targets < len(matches.new_ids):
        return MOSTLY_NEW
    return _plan(search, join, old, matches, advance)


def _plan(
    search: Search, join: Join, old: MapPiece, matches: MatchesPiece, advance: Advance
) -> Plan:
    method, fresh, k = method_for(search, join), matches.fresh_targets, search.k
    tuning = exact_tuning(search, method.backend, join)
    searched_rows, exhaustive, index, fresh_index = tuning.piece_rows, not old.effort, [], []
    if old.effort:
        probes = f", {old.effort.lone_probes:,} probes" if old.effort.lone_probes else ""
        tuning = replace(old.effort, description=f"an earlier index{probes}")
    if isinstance(method, ClusteredMethod):
        assert old.trained
        exhaustive = tuning.probes >= len(CentroidPiece(search.root, old.trained).centroids)
        if not exhaustive:
            index = method.build_index(old.trained, "all", advance, _kept_homes(old, matches))
            searched_rows = max(
                method.backend.table_rows(join.dimensions, k, tuning.lone_probes) // 2, 1
            )
    elif not exhaustive:
        index = method.build_index(old.trained, "all", advance)
        searched_rows = tuning.piece_rows
    plan = Plan(0, old.trained, index, tuning, exhaustive=exhaustive)
    operations = 0 if meets_both_ways(search, plan) else 2 * join.dimensions * len(fresh)
    if (
        index
        and old.trained
        and operations
        and len(fresh) > _INDEXED_PER_LIST * list_count(len(join.targets))
    ):
        fresh_index = method_for(search, fresh_join(join, fresh)).build_index(
            old.trained, matches.name, unwatched
        )
        operations *= 0.1
    rows = piece_rows(
        search, method.backend, operations, 4 * join.dimensions + 8 * tuning.lone_probes + 32 * k
    )
    return replace(plan, repair=Repair(old.name, matches.name, fresh_index, rows, searched_rows))


def meets_both_ways(search: Search, plan: Plan) -> bool:
    """Whether the new rows' own search also brings them to the old rows."""
    return search.choice.method == "clustered" and not plan.exhaustive and not search.job.database


def fresh_join(join: Join, fresh: np.ndarray) -> Join:
    return replace(join, targets=join.targets.subset(fresh))


def _kept_homes(old: MapPiece, matches: MatchesPiece) -> Rows | None:
    if not old.holds(MapPiece.homes):
        return None
    homes = old.homes
    places = matches.old_targets if matches.holds(MatchesPiece.old_targets) else matches.old_rows
    return Computed(len(places), lambda ids: np.where(places[ids] >= 0, homes[places[ids]], -1))
