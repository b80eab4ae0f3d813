"""The search methods behind one interface."""

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.maps import TuningPiece
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from .clustered_method import ClusteredMethod
from .exact_method import Method, exact_tuning
from .faiss.method import FaissMethod
from .join import Join, TopK
from .plan import Plan, Search

_METHODS = {"exact": Method, "clustered": ClusteredMethod, "faiss": FaissMethod}


def method_for(search: Search, join: Join) -> Method:
    return _METHODS[search.choice.method](search, join)


def full_rows(
    search: Search, join: Join, method: Method, plan: Plan, queries: np.ndarray, advance: Advance
) -> TopK:
    """The method's answer, with any row that it left short searched exactly."""
    top = method.top_k(plan, queries, advance)
    if search.choice.method != "exact":
        short, backend = np.flatnonzero(top.ids[:, -1] < 0), method.backend
        for part in spans(len(short), exact_tuning(search, backend, join).piece_rows):
            top.put(short[part], backend.exact(join, queries[short[part]], search.settings.k))
    return top


def plan_new_search(search: Search, join: Join, failed: Plan | None, advance: Advance) -> Plan:
    """Train, index and tune. The map of `failed` had too low a recall."""
    method = method_for(search, join)
    trained = method.train()
    index = method.build_index(trained, "all", advance)
    attempt = failed.attempt + 1 if failed else 0
    name = fingerprint("tuning", search.run, attempt, search.choice.memory, search.device.type)
    if not (record := TuningPiece.named(search.root, name)).is_done():
        record.write(tuning=method.tune(trained, index, failed))
    return Plan(attempt, trained, index, record.tuning)
