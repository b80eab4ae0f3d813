"""The search methods behind one interface."""

from ....storage.corpus.maps import TuningPiece
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from .clustered.method import ClusteredMethod
from .exact_method import Method
from .faiss.method import FaissMethod
from .join import Join
from .plan import Plan, Search

_METHODS = {"exact": Method, "clustered": ClusteredMethod, "faiss": FaissMethod}


def method_for(search: Search, join: Join, plan: Plan | None = None) -> Method:
    return _METHODS["exact" if plan and plan.exhaustive else search.choice.method](search, join)


def plan_by_rows(search: Search, failed: Plan | None, advance: Advance) -> Plan:
    """For exact search or Faiss: train, index and tune. `failed` had too low a recall."""
    method = method_for(search, search.open_join())
    trained = method.train()
    index = method.build_index(trained, "all", advance)
    attempt = failed.attempt + 1 if failed else 0
    name = fingerprint("tuning", search.run, attempt, search.choice.memory, search.device.type)
    if not (record := TuningPiece.named(search.root, name)).is_done():
        record.write(tuning=method.tune(trained, index, failed))
    return Plan(attempt, trained, index, record.tuning, exhaustive=search.choice.method == "exact")
