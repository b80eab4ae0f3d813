"""The search methods behind one interface."""

import numpy as np

from ....storage.corpus.maps import SearchTuning, TuningPiece
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ...search.join import Join, TopK
from ...search.precise import is_mostly_blurred
from .clustered.method import ClusteredMethod
from .exact_method import ExactMethod, precise_piece_rows
from .faiss_method import FaissMethod
from .plan import Plan, Search

_METHODS = {"exact": ExactMethod, "clustered": ClusteredMethod, "faiss": FaissMethod}


class _InFloat64(ExactMethod):
    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        return self._search.open_precise(self._search.device).exact(queries, advance)


def method_for(search: Search, join: Join, plan: Plan | None = None) -> ExactMethod:
    if plan and plan.in_float64:
        return _InFloat64(search, join)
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


def plan_in_float64(search: Search, failed: Plan | None) -> Plan | None:
    """None where a search of the rounded vectors will settle most rows."""
    join, thorough = search.open_join(), search.choice.method == "exact" or failed is not None
    backend = search.open_backend(join)
    if not is_mostly_blurred(backend, join, search.settings.k, thorough):
        return None
    tuning = SearchTuning(precise_piece_rows(search, backend, join))
    return Plan(0, None, [], tuning, exhaustive=True, in_float64=True)
