"""A new clustered search, cut by lists, so that each vector is read a few times at any size.

Train, find a sample's true neighbours, choose the probes and the regions, send each row to its
regions, and search each region.
"""

import math
from dataclasses import replace

import numpy as np

from .....storage.arrays import spans
from .....storage.corpus.maps import CentroidPiece, RegionsPiece, SearchTuning
from .....storage.errors import NearfieldError
from .....storage.hashing import fingerprint
from .....storage.progress import Advance
from ....job.crew import Crew, even_parts
from ....search.centroids import Centroids
from ....search.clustered.region import MEMBER_SHARE
from ....search.clustered.tuning import MOST_SCANNED, ProbeNeeds, more_probes
from ....search.cpu.folding import fold_into
from ....search.join import Join, TopK
from ....search.limits import PIECE_OPERATIONS
from ....search.lists import sampled_vectors
from ..exact_method import exact_tuning, tuning_rows
from ..plan import Plan, Search
from .floors import write_floors
from .method import ClusteredMethod
from .region_search import search_region
from .regions import cut_into_regions
from .routing import Route, route_rows

# Each further region copies some more vectors, so time alone cuts a search into few and long ones.
_PIECES_IN_A_REGION, _MOST_REGIONS_FOR_TIME = 8, 16
_TRAFFIC_POINTS = 2  # for each list, to learn which are probed together


def plan_clustered_search(search: Search, failed: Plan | None, crew: Crew) -> Plan:
    """The map of `failed` had too low a recall."""
    trained, attempt = crew.one("train", _train, search), failed.attempt + 1 if failed else 0
    lists = len(CentroidPiece(search.root, trained).centroids)
    if failed and failed.tuning.probes >= lists:
        raise NearfieldError("Every list was searched, and the recall is still too low.")
    key = search.run, trained, attempt, search.choice.memory, search.device.type
    if not (layout := RegionsPiece.named(search.root, fingerprint("regions", *key))).is_intact():
        join, shards = search.open_join(), crew.shards(search.settings.shards)
        sample, targets = tuning_rows(search, len(join.queries), failed), len(join.targets)
        asked = {"over": even_parts(targets, shards), "total": targets, "unit": "vectors"}
        found = crew.each("sample", _true_neighbours, search, sample, **asked)
        least = more_probes(failed.tuning.probes) if failed else 1
        crew.one("tune", _tune, search, trained, layout, sample, found, least, shards)
        layout = RegionsPiece(search.root, layout.name)
    exhaustive = layout.tuning.probes >= lists
    regions = None if exhaustive else layout.name
    return Plan(attempt, trained, [], layout.tuning, exhaustive=exhaustive, regions=regions)


def search_regions(search: Search, plan: Plan, crew: Crew) -> tuple[Plan, list[str]]:
    assert plan.regions
    layout, join = RegionsPiece(search.root, plan.regions), search.open_join()
    size, own = layout.routed_rows, join.is_self_join
    routes = [Route(rows, True, own) for rows in spans(len(join.targets), size)]
    routes += [] if own else [Route(rows, False, True) for rows in spans(len(join.queries), size)]
    rows = sum(route.rows.stop - route.rows.start for route in routes)
    index = crew.each("index", route_rows, search, plan, over=routes, total=rows, unit="vectors")
    plan, regions = replace(plan, index=index), range(layout.regions.max() + 1)
    asked = {"total": len(join.queries), "unit": "rows"}
    found = crew.each("search", search_region, search, plan, [], over=regions, **asked)
    if own and len(regions) > 1:
        parts = even_parts(len(join.queries), len(regions))
        floors = crew.each("floors", write_floors, search, plan, found, over=parts, **asked)
        found += crew.each("visit", search_region, search, plan, floors, over=regions, **asked)
    return plan, found


def region_count(targets: int, table_rows: int, pieces_of_work: float) -> int:
    by_time = min(pieces_of_work / _PIECES_IN_A_REGION, _MOST_REGIONS_FOR_TIME)
    return math.ceil(max(targets / MEMBER_SHARE / max(table_rows, 1), by_time))


def _train(search: Search) -> str:
    return ClusteredMethod(search, search.open_join()).train()


def _true_neighbours(search: Search, sample: np.ndarray, targets: slice, advance: Advance) -> TopK:
    whole = search.open_join()
    join = Join(whole.queries, whole.targets.part(targets), whole.ceiling)
    top = search.open_backend(join).exact_for_sample(join, sample, search.k)
    advance(len(join.targets))
    return top._replace(ids=np.where(top.ids >= 0, top.ids + targets.start, -1))


def _tune(
    search: Search,
    trained: str,
    layout: RegionsPiece,
    sample: np.ndarray,
    found: list[TopK],
    least: int,
    shards: int,
) -> None:
    join, settings = search.open_join(), search.settings
    backend, centroids = search.open_backend(join), Centroids.stored(search.root, trained)
    lists, truth = len(centroids.lists), TopK.empty(len(sample), search.k)
    for top in found:
        fold_into(truth, np.arange(len(sample)), top)
    needs = ProbeNeeds(backend, join, centroids, sample, truth.ids)
    probes, lone, breadth = needs.probes_for(settings.recall)
    probes, lone, centroids = max(probes, least), max(lone, least), centroids.with_breadth(breadth)
    if (share := needs.scanned(probes)) > MOST_SCANNED or settings.recall == 1 or probes >= lists:
        description = f"all {lists:,} lists, which is exact: fewer would not be faster"
        tuning = exact_tuning(search, backend, join)
        tuning = replace(tuning, probes=lists, lone_probes=lists, description=description)
        layout.write(tuning=tuning, routed_rows=0)
        return
    description = f"{probes:,} of {lists:,} lists, {100 * share:.2g}% of the vectors"
    width, piece = join.dimensions, PIECE_OPERATIONS[search.device.type]
    room = backend.table_rows(width, search.k, probes)
    operations = 2 * width * share * len(join.targets) * len(join.queries)
    count = max(region_count(len(join.targets), room, operations / piece), shards)
    regions = np.zeros(lists, np.int64)
    if count > 1:
        points = sampled_vectors(join.targets.vectors, _TRAFFIC_POINTS * lists, settings.seed)
        probed = backend.nearest_lists(points, centroids, probes)
        regions = cut_into_regions(centroids.lists.astype(np.float32), probed, count)
    # A row's lists are held once for each region that it goes to.
    row_bytes = 2 * width * (count > 1) + 8 * probes + min(count, probes) * (4 * probes + 32)
    most = search.choice.memory // 2 // row_bytes, piece / (2 * width * centroids.scored(probes))
    routed_rows = max(int(min(*most, -(-max(len(join.queries), len(join.targets)) // shards))), 1)
    tuning = SearchTuning(0, probes, lone, description=description, breadth=breadth)
    layout.write(tuning=tuning, regions=regions, routed_rows=routed_rows)
