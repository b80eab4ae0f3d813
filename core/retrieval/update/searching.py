"""Getting a map: by a repair of the published one, or else by a new search."""

from collections.abc import Callable
from typing import TypeVar

from ...job.crew import Crew
from ..maps.clustered.planning import plan_clustered_search, search_regions
from ..maps.merging import Findings, stored_map
from ..maps.methods import plan_by_rows, plan_in_float64
from ..maps.plan import Plan, Search
from ..maps.shards import search_in_shards
from .repair import repair_map
from .repair_plan import MOSTLY_NEW, map_to_repair, plan_repair

Outcome = TypeVar("Outcome")


def find_neighbours(search: Search, failed: Plan | None, crew: Crew) -> Findings:
    """The map of `failed` had too low a recall."""
    if search.is_precise and (plan := crew.one("plan-precision", plan_in_float64, search, failed)):
        crew.progress.note("The vectors are too close for float16: scoring every pair in float64.")
        done = stored_map(search, plan).is_intact()
        return Findings(plan, shards=[] if done else search_in_shards(search, plan, crew))
    if not failed and map_to_repair(search) and (found := _repaired(search, crew)):
        return found
    # After a repair the old lists have drifted, so this is a first attempt anew.
    failed = None if failed and failed.repair else failed
    if search.choice.method == "clustered":
        plan = plan_clustered_search(search, failed, crew)
    else:
        plan = _indexing(search, crew, "plan-search", plan_by_rows, search, failed)
    if plan.tuning.description:
        crew.progress.note(f"Searching {plan.tuning.description}.")
    if stored_map(search, plan).is_intact():
        return Findings(plan)
    if plan.regions:
        plan, partials = search_regions(search, plan, crew)
        return Findings(plan, partials=partials)
    return Findings(plan, shards=search_in_shards(search, plan, crew))


def _repaired(search: Search, crew: Crew) -> Findings | None:
    plan = _indexing(search, crew, "plan-repair", plan_repair, search)
    if isinstance(plan, Plan):
        crew.progress.note("Repairing the earlier map.")
        if stored_map(search, plan).is_intact():
            return Findings(plan)
        if found := repair_map(search, plan, crew):
            return found
    reason = MOSTLY_NEW if isinstance(plan, Plan) else plan
    crew.progress.note(f"The earlier map gives way to a new search, as {reason}.")
    return None


def _indexing(
    search: Search, crew: Crew, name: str, work: Callable[..., Outcome], *arguments: object
) -> Outcome:
    """A step that shows its progress where it builds a Faiss index."""
    total = len(search.open_join().targets) if search.choice.method == "faiss" else 0
    *shared, last = arguments
    return crew.each(name, work, *shared, over=[last], total=total, unit="vectors")[0]
