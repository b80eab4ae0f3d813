"""Given vectors that float16 cannot tell apart, against float64 on the vectors as given."""

import numpy as np
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from backends import GPUS

from nearfield.core.embed import crowding
from nearfield.core.retrieval import nearest
from nearfield.core.search import precise
from nearfield.storage import open_result

pytestmark = pytest.mark.usefixtures("direct")
devices = pytest.mark.parametrize("device", ["cpu", *GPUS])
ROWS, WIDTH = 1500, 32
RNG = np.random.default_rng(0)
NOISE, CENTRES = RNG.normal(size=(2, ROWS, WIDTH))
GROUPS = np.arange(ROWS) // 3


def clusters(sizes, spread):
    """And ordinary rows for the rest."""
    members = np.repeat(np.arange(len(sizes)), sizes)
    centres = CENTRES[np.r_[members, np.arange(len(members), ROWS)]]
    return np.random.default_rng(1).permutation(centres + spread * NOISE)


KINDS = {
    "a mean": (10 + NOISE).astype(np.float32),
    "a large mean": (300 + NOISE).astype(np.float32),
    "float64": (1e5 + NOISE) * 1e200,
    "small clusters": clusters([6] * 250, 1e-4).astype(np.float32),
    "mixed clusters": clusters([100, 60] + [4] * 100, 1e-4).astype(np.float32),
    "integers": (1000 + 3 * NOISE).astype(np.int16),
}


def distances(queries, targets, query_groups, target_groups):
    """From differences, which keep digits that a product loses."""
    scale = np.abs(targets).max().astype(np.float64)
    queries, targets = oracle.unit(queries / scale), oracle.unit(targets / scale)
    found = np.array([((targets - query) ** 2).sum(axis=1) / 2 for query in queries])
    return np.where(query_groups[:, None] == target_groups, np.inf, found)


def share_right(ids, scores, true):
    """Of the slots, those that hold one of the true K nearest. The order must be right."""
    found = np.where(ids >= 0, np.take_along_axis(true, ids, axis=1), np.inf)
    np.testing.assert_allclose(scores, 1 - found, rtol=0, atol=2e-7)
    assert (found[:, :-1] <= found[:, 1:] * (1 + 1e-6) + 1e-14).all()
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in ids)
    return (found <= np.sort(true)[:, ids.shape[1] - 1, None] * (1 + 1e-6) + 1e-15).mean()


def share_in_map(folder, true):
    with open_result(folder) as result:
        return share_right(result.neighbors, result.scores, true)


@devices
@pytest.mark.parametrize("recall", [None, 0.9])
@pytest.mark.parametrize("kind", KINDS)
def test_nearest(kind, recall, device):
    vectors = KINDS[kind]
    given = vectors if device == "cpu" else torch.tensor(vectors, device=device)
    found = nearest(given, 8, groups=GROUPS, recall=recall, device=device)
    ids, scores = (torch.as_tensor(one).cpu().numpy() for one in (found.ids, found.scores))
    share = share_right(ids, scores, distances(vectors, vectors, GROUPS, GROUPS))
    assert share >= (recall or 1) and found.recall == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize("k", [1, 200])
def test_nearest_for_queries(k):
    queries, targets = KINDS["mixed clusters"][:300], KINDS["mixed clusters"][300:]
    found = nearest(targets, k, queries=queries, device="cpu")
    true = distances(queries, targets, np.zeros(300), np.ones(1200))
    assert share_right(found.ids, found.scores, true) == 1


def test_copies_tie_by_id_and_short_rows_end_in_blanks():
    vectors = KINDS["a large mean"][np.arange(300) % 30]
    found = nearest(vectors, 4, device="cpu")
    assert found.ids[[0, 299]].tolist() == [[30, 60, 90, 120], [29, 59, 89, 119]]
    found = nearest(vectors[:30], 40, device="cpu")
    assert (found.ids[:, :29] >= 0).all() and (found.ids[:, 29:] == -1).all()


@devices
@pytest.mark.parametrize("search", ["exact", "clustered", "faiss"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_map(neighbors, cli, tmp_path, kind, search, device):
    if search == "faiss":
        pytest.importorskip("faiss")
    vectors = KINDS[kind]
    summary = neighbors(vectors, GROUPS, "--search", search, "--devices", device).json
    share = share_in_map(tmp_path / "map", distances(vectors, vectors, GROUPS, GROUPS))
    assert share >= (1 if search == "exact" else 0.945) and not summary["warnings"]
    assert summary["recall"] == pytest.approx(share, abs=0.01)
    checked = cli("verify", tmp_path / "map", "--sample", ROWS, "--json").json
    assert checked["recall"] == pytest.approx(share, abs=1e-3)


@devices
@pytest.mark.parametrize("search", ["exact", "clustered"])
def test_updates(neighbors, cli, tmp_path, search, device):
    vectors, flags = KINDS["mixed clusters"], ("--search", search, "--devices", device)
    nudged = vectors[15:] + 5e-6 * NOISE[15:] * (
        GROUPS[15:, None] < 15
    )  # which float16 hardly sees
    steps = [NOISE, KINDS["a large mean"], vectors[:-30], vectors[15:], nudged, NOISE]
    for number, now in enumerate(steps):
        summary = neighbors(now, None, *flags).json
        assert (summary["reused_rows"] > 500) == (number in (3, 4))
        if now is not NOISE:
            rows = np.arange(len(now))
            share = share_in_map(tmp_path / "map", distances(now, now, rows, rows))
            assert share >= (1 if search == "exact" else 0.945)
        assert cli("gc", tmp_path / "map").code == cli("verify", tmp_path / "map").code == 0


@pytest.mark.parametrize("kind", ["a large mean", "mixed clusters"])
def test_a_database(neighbors, cli, tmp_path, kind):
    """Too few queries to be crowded themselves, from a table."""
    queries, targets = KINDS[kind][:1], KINDS[kind][1:]
    pq.write_table(pa.table({"vector": list(targets)}), tmp_path / "targets.parquet")
    assert neighbors(targets, None, out="folder").code == 0
    true = distances(queries, targets, np.zeros(1), np.ones(ROWS - 1))
    for database in "targets.parquet", "folder":
        assert neighbors(queries, None, "--database", tmp_path / database).json["recall"] == 1
        assert share_in_map(tmp_path / "map", true) == 1
        assert cli("verify", tmp_path / "map").code == 0


@pytest.mark.parametrize(("kind", "ceiling"), [("a mean", 0.994), ("mixed clusters", 0.999)])
def test_a_ceiling_in_any_number_of_shards(neighbors, tmp_path, kind, ceiling):
    true = distances(KINDS[kind], KINDS[kind], GROUPS, GROUPS)
    true[true < 1 - ceiling] = np.inf
    for shards in 1, 3:
        flags = "--max-similarity", ceiling, "--shards", shards
        assert neighbors(KINDS[kind], GROUPS, *flags, out=str(shards)).code == 0
    assert share_in_map(tmp_path / "1", true) == 1
    oracle.assert_same_map(open_result(tmp_path / "1"), open_result(tmp_path / "3"))


def test_the_check_sees_what_rounding_hid(neighbors, monkeypatch):
    monkeypatch.setattr(precise, "_in_doubt", lambda kth, *rest: np.zeros(len(kth), bool))
    outcome = neighbors(KINDS["mixed clusters"], None)
    assert outcome.code == 1 and "a nearer chunk left out" in outcome.err


def test_ordinary_vectors_and_exact_copies_are_stored_once(neighbors, tmp_path):
    assert neighbors(NOISE[np.arange(ROWS) % 1000] + 1, None).code == 0
    [stored] = (tmp_path / "map").glob("vectors/*/vectors.npy")
    assert np.load(stored).dtype == np.float16
    assert not list((tmp_path / "map").glob("maps/*/rounded*"))


@pytest.mark.parametrize(("crowd", "is_needed"), [(2, False), (40, True)])
def test_one_crowd_among_many_rows_is_found(crowd, is_needed, monkeypatch):
    monkeypatch.setattr(crowding, "_WINDOW_ROWS", 20_000)
    vectors = np.random.default_rng(2).normal(size=(50_000, WIDTH))
    vectors[30_000 : 30_000 + crowd] = CENTRES[0] + 1e-4 * NOISE[:crowd]
    found = crowding.Crowding(WIDTH)
    for block in np.split(oracle.unit(vectors), 50):
        found.add(block)
    assert found.defeats_float16() == is_needed
