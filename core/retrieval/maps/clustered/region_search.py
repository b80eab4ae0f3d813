"""One region's search as a stored piece."""

from .....storage.corpus.maps import RegionsPiece, RoutedPiece
from .....storage.progress import Advance
from ....search.clustered.region import Region
from ..partial import partial_piece, write_partial
from ..plan import Plan, Search
from .floors import open_floors
from .routing import travellers


def search_region(
    search: Search, plan: Plan, floors: list[str], region: int, advance: Advance
) -> str:
    """A self-join takes two turns: with no `floors` among the members, and then with the visitors.

    `advance` adds up to the region's share of the rows.
    """
    assert plan.regions
    layout, join = RegionsPiece(search.root, plan.regions), search.open_join()
    share = len(join.queries) / (layout.regions.max() + 1)
    piece = partial_piece(
        search, plan, layout.checksum, region, "visitors" if floors else "members"
    )
    if piece.is_intact():
        advance(share)
        return piece.name
    routed = [RoutedPiece(search.root, name) for name in plan.index]
    members, visitors = travellers(routed, 2 * region, join.targets), None
    if floors or not join.is_self_join:
        visitors = travellers(routed, 2 * region + 1, join.queries)
    effort = search.k, len(layout.regions), plan.tuning.probes
    where = search.open_backend(join), search.device.type
    work = Region(*where, join, *effort, members, visitors, open_floors(search, floors))
    rows = work.rows
    found = work.run(lambda done: advance(share * done / rows))
    write_partial(piece, join, search.k, -1 if floors else rows, found)
    advance(0 if rows else share)
    return piece.name
