from types import SimpleNamespace

import numpy as np
import pytest

from nearfield.core.job.crew import Crew
from nearfield.core.retrieval.maps.merging import Findings, merge_map
from nearfield.core.retrieval.maps.plan import Plan
from nearfield.core.retrieval.maps.question import Choice
from nearfield.core.retrieval.maps.shards import write_shard
from nearfield.core.search.join import TopK
from nearfield.storage import NearfieldError
from nearfield.storage.corpus.document_table import write_group_table
from nearfield.storage.corpus.maps import MapPiece, SearchTuning, ShardPiece

IDS = np.arange(20).reshape(10, 2)


def merge(root, ranges):
    table, plan, names = (
        write_group_table(root, None, len(IDS)),
        Plan(0, None, [], SearchTuning(1), exhaustive=True),
        [],
    )
    asked = {"choice": Choice("exact", 0), "settings": SimpleNamespace(k=2, shards=3), "rules": ""}
    asked |= {"k": 2, "is_precise": False}
    for run, start, stop in ranges:
        search = SimpleNamespace(root=root, run=run, documents=table.name, **asked)
        ids = np.arange(2 * start, 2 * stop).reshape(-1, 2)
        top = TopK(ids, ids.astype(np.float32), ids[:, 0], ids[:, 1])
        piece = ShardPiece.named(root, str(start))
        write_shard(piece, run, slice(start, stop), top)
        names.append(piece.name)
    search.run = "own"
    return root / merge_map(search, Findings(plan, names), Crew())


def test_shards_merge_in_any_order(tmp_path):
    merged = merge(tmp_path, [("own", 4, 10), ("own", 0, 1), ("own", 1, 4)])
    np.testing.assert_array_equal(np.load(merged / "neighbors.npy"), IDS)
    np.testing.assert_array_equal(np.load(merged / "scores.npy"), IDS)


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ([("own", 2, 10)], "gap from row 0 to 1"),
        ([("own", 0, 3), ("own", 5, 10)], "gap from row 3 to 4"),
        ([("own", 0, 9)], "gap from row 9 to 9"),
        ([("own", 0, 6), ("own", 5, 10)], "overlaps"),
        ([("own", 0, 11)], "hold 11 rows"),
        ([("own", 0, 5), ("other", 5, 10)], "another run"),
    ],
)
def test_merge_refuses_a_wrong_cover(tmp_path, ranges, message):
    with pytest.raises(NearfieldError, match=message):
        merge(tmp_path, ranges)
    assert not MapPiece.stored(tmp_path)
